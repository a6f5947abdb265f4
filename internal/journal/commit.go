package journal

import (
	"database/sql"
	"time"
)

// A State is where a call stands.
type State uint8

// The states of a call. Their values are stored.
const (
	Untried State = iota
	Answered
	Retrying
	Dead
)

// A Call is one request, and the outcome of its latest attempt.
type Call struct {
	ID       int64
	Key      Key
	Copies   int // rows that share it
	State    State
	Attempts int
	Due      time.Time // when to retry
	Text     string    // the answer, or what went wrong
	Cause    string
	Raw      []byte
}

// A Change is a call's new outcome.
type Change struct {
	Call
	// Was is the state that the journal holds once earlier changes are in.
	Was State
}

// Apply updates the counts for a change.
func (c *Counts) Apply(change Change) {
	c.add(change.Was, -change.Copies, -1)
	c.add(change.State, change.Copies, 1)
}

func (c *Counts) add(state State, rows, calls int) {
	switch state {
	case Answered:
		c.Answered += rows
	case Dead:
		c.Failed += rows
	default:
		c.PendingCalls += calls
	}
}

// A Run is what one run has sent and spent.
type Run struct {
	ID        int64
	Started   time.Time
	Sent      int
	InFlight  int
	Abandoned int
	Answers   int
	Input     int // tokens
	Output    int
	Cost      float64
}

// Commit saves changes, in order, and the run's totals, with one sync.
func (j *Journal) Commit(changes []Change, run Run) error {
	return Transact(j.writer, func(tx *sql.Tx) error {
		_, err := tx.Exec(`INSERT OR REPLACE INTO sluice_runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
			run.ID, run.Started.UnixMilli(), time.Now().UnixMilli(),
			run.Sent, run.InFlight, run.Abandoned, run.Answers, run.Input, run.Output, run.Cost)
		if err != nil || len(changes) == 0 {
			return err
		}
		var delta Counts
		for _, c := range changes {
			delta.Apply(c)
		}
		var revision int64
		err = tx.QueryRow(`UPDATE sluice_job SET revision = revision + 1,
			answered = answered + ?, failed = failed + ?, pending_calls = pending_calls + ? RETURNING revision`,
			delta.Answered, delta.Failed, delta.PendingCalls).Scan(&revision)
		if err != nil {
			return err
		}
		calls := NewInserter(tx, `INSERT OR REPLACE INTO sluice_calls`, 9, "")
		for i := range changes {
			c := &changes[i]
			var due int64
			if c.State == Retrying {
				due = c.Due.UnixMilli()
			}
			if err := calls.Add(c.ID, c.Key[:], revision, int64(c.State), int64(c.Attempts), due, c.Cause, blob(c.Raw), c.Text); err != nil {
				return err
			}
		}
		return calls.Flush()
	})
}
