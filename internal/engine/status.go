package engine

import (
	"database/sql"
	"fmt"

	"github.com/sluice/sluice"
)

// Counts say where a job's rows stand. Answered, Skipped, Failed and Pending add up to Rows.
type Counts struct {
	Rows     int `json:"rows"`
	Answered int `json:"answered"`
	Skipped  int `json:"skipped"`
	Failed   int `json:"failed"`
	Pending  int `json:"pending"`
	// Retrying counts the pending rows that have failed before.
	Retrying int `json:"retrying"`
	// Duplicates counts the rows that share the call of an earlier row.
	Duplicates int `json:"duplicates"`
	// Outdated counts the answered rows that a job with a key has kept from earlier settings.
	Outdated int `json:"outdated"`
}

// add counts so many rows, or so many fewer, whose item is in a state.
func (c *Counts) add(state itemState, rows int) {
	switch state {
	case stateAnswered:
		c.Answered += rows
	case stateDead:
		c.Failed += rows
	case stateRetrying:
		c.Pending += rows
		c.Retrying += rows
	default:
		c.Pending += rows
	}
}

// move counts the rows of an item whose state changes.
func (c *Counts) move(from, to itemState, rows int) {
	c.add(from, -rows)
	c.add(to, rows)
}

// A Tally says what was sent and spent.
type Tally struct {
	Sent     int `json:"calls_sent"`
	InFlight int `json:"calls_in_flight"`
	// Abandoned counts calls that were sent and whose reply was never seen or
	// saved: they timed out, were cut short by the connection or a gateway, or
	// were in flight at a crash. They may have been billed.
	Abandoned int `json:"calls_possibly_billed"`
	// Answers counts the calls that brought an answer.
	Answers     int `json:"calls_answered"`
	InputTokens int `json:"input_tokens"`
	// CachedTokens is the part of InputTokens that came from the provider's cache.
	CachedTokens int `json:"cached_tokens"`
	OutputTokens int `json:"output_tokens"`
	// Cost is at the prices of each run. A call whose usage is not known, or
	// not yet, counts at the most that it can cost.
	Cost float64 `json:"cost"`
}

// Plus returns the sum of two tallies.
func (t Tally) Plus(u Tally) Tally {
	t.Sent += u.Sent
	t.InFlight += u.InFlight
	t.Abandoned += u.Abandoned
	t.Answers += u.Answers
	t.InputTokens += u.InputTokens
	t.CachedTokens += u.CachedTokens
	t.OutputTokens += u.OutputTokens
	t.Cost += u.Cost
	return t
}

// A Status describes a job as its file has it. The tally covers all the runs of its journal.
type Status struct {
	// ID stays the same for the life of the job. It starts with JournalID, which is random.
	ID        string `json:"id"`
	JournalID string `json:"-"`
	// Revision rises whenever a result changes.
	Revision int64 `json:"revision"`
	// Loaded is the revision at which the rows were last loaded, with these Settings and this Description.
	Loaded      int64  `json:"-"`
	Settings    string `json:"-"`
	Description string `json:"-"`
	Running     bool   `json:"running"`
	Counts
	// Marked counts the answered rows that are to be asked again.
	Marked int `json:"to_ask_again"`
	// EarlierFailed counts the failed rows that were not in the input of the last load.
	EarlierFailed int `json:"-"`
	// Causes counts the failed rows by cause.
	Causes map[string]int `json:"causes"`
	// RetryCauses counts the pending rows that have failed before, by their latest cause.
	RetryCauses map[string]int `json:"retry_causes"`
	Tally

	// unpriced has the tokens of the runs that had no prices, and lastRun the highest ID of a run.
	unpriced sluice.Usage
	lastRun  int64
}

// Spent is what counts against a budget: the Cost, and at price the tokens of the runs that had none.
func (s Status) Spent(price Price) float64 { return s.Cost + price.Of(s.unpriced) }

// Status reads the job's status. Its cost does not grow with the answered rows.
func (j *Job) Status() (Status, error) {
	h, err := j.readHeader(j.readers)
	if err != nil {
		return Status{}, err
	}
	s := Status{
		ID: h.journalID, JournalID: h.journalID, Revision: h.revision,
		Loaded: h.loaded, Settings: h.settings, Description: h.description, Counts: h.Counts,
		Running: j.run.Load() != nil || j.readOnly() && Locked(j.path),
	}
	if j.set > 1 {
		s.ID += fmt.Sprint("-", j.set)
	}
	if err := j.readers.QueryRow(j.sql(`SELECT count(*) FROM `+markedRows), h.settings).Scan(&s.Marked); err != nil {
		return Status{}, err
	}
	if err := j.addCauses(&s); err != nil {
		return Status{}, err
	}
	return s, j.addRuns(&s)
}

func (j *Job) addCauses(s *Status) error {
	type cause struct {
		name          string
		state         itemState
		rows, earlier int
	}
	s.Causes, s.RetryCauses = map[string]int{}, map[string]int{}
	causes := query(j.readers, func(rows *sql.Rows) (c cause, err error) {
		err = rows.Scan(&c.name, &c.state, &c.rows, &c.earlier)
		return c, err
	}, j.sql(`SELECT cause, state, count(*), count(*) FILTER (WHERE load < ? OR rank = 0)
		FROM `+unansweredRows+` AND state <> 0 GROUP BY cause, state`), s.Loaded)
	for c, err := range causes {
		if err != nil {
			return err
		}
		if c.state == stateDead {
			s.Causes[c.name] = c.rows
			s.EarlierFailed += c.earlier
		} else {
			s.RetryCauses[c.name] = c.rows
			s.Retrying += c.rows
		}
	}
	return nil
}

// addRuns counts as abandoned the calls that were in flight when a run was killed.
func (j *Job) addRuns(s *Status) error {
	runs := query(j.readers, func(rows *sql.Rows) (t Tally, err error) {
		err = rows.Scan(&s.lastRun, &t.Sent, &t.InFlight, &t.Abandoned, &t.Answers,
			&t.InputTokens, &t.CachedTokens, &t.OutputTokens, &t.Cost)
		return t, err
	}, `SELECT id, sent, in_flight, abandoned, answers, input_tokens, cached_tokens, output_tokens, cost
		FROM sluice_runs ORDER BY id`)
	live := 0
	for run, err := range runs {
		if err != nil {
			return err
		}
		s.Tally = s.Plus(run)
		if run.Cost == 0 {
			s.unpriced.Input += run.InputTokens
			s.unpriced.Output += run.OutputTokens
		}
		if s.Running {
			live = run.InFlight
		}
	}
	s.Abandoned += s.InFlight - live
	s.InFlight = live
	return nil
}

// Progress describes a job during or after one run. The tally is that run's.
type Progress struct {
	Counts
	Tally
	// Planned counts the rows that the run set out to do, and Left those of them that it has not finished.
	Planned int `json:"planned"`
	Left    int `json:"left"`
	// Stall is set while the job's file cannot be written.
	Stall *Stall `json:"-"`
}

// A Stall says that a run cannot save. It makes no more calls, and keeps trying for up to [Options.SaveWait].
type Stall struct {
	// Unsaved counts the answered rows that would be lost if the process ended now.
	Unsaved int
	Err     error
}

// Progress reports on the run in progress, if there is one.
func (j *Job) Progress() (p Progress, running bool) {
	r := j.run.Load()
	if r == nil {
		return p, false
	}
	return r.progress(), true
}

func (r *run) progress() Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := Progress{Counts: r.counts, Tally: r.totalsLocked(), Planned: r.planned, Left: r.left, Stall: r.unsaved.stall()}
	// Calls that wait for their record have not left.
	p.Sent -= r.writeAhead.awaiting
	p.InFlight -= r.writeAhead.awaiting
	return p
}
