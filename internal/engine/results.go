package engine

import (
	"database/sql"
	"iter"
	"time"

	"github.com/sluice/sluice"
)

// A State is where a row stands.
type State string

// The states of a row.
const (
	Pending  State = "pending" // It is untried, or in the retry queue.
	Answered State = "answered"
	Skipped  State = "skipped"
	Failed   State = "failed" // It is a dead letter.
)

// An Answer is what was bought for an item, with the facts of its purchase. Tables hold answers as JSON.
type Answer struct {
	Output string `json:"output,omitzero"`
	// Details is what else the executor has kept of the reply.
	Details string `json:"details,omitzero"`
	// Target is where it was bought, and Shared how many items were in that call.
	Target string `json:"target,omitzero"`
	Shared int    `json:"shared,omitzero"`
	// Marked is set if it is to be asked again.
	Marked bool `json:"marked,omitzero"`
	// At is when the call ended, and Took how long it took. They are zero if that is not known.
	At   time.Time     `json:"at,omitzero"`
	Took time.Duration `json:"took,omitzero"`
	// These are the item's share of the call.
	InputTokens  int     `json:"in,omitzero"`
	OutputTokens int     `json:"out,omitzero"`
	Cost         float64 `json:"cost,omitzero"`
}

// call returns a call of which the answer's figures are the share.
func (a *Answer) call(id int64) callRecord {
	n := max(a.Shared, 1)
	usage := sluice.Usage{Input: n * a.InputTokens, Output: n * a.OutputTokens}
	receipt := Receipt{Target: a.Target, Usage: usage, Cost: float64(n) * a.Cost, Took: a.Took}
	return callRecord{ID: id, Items: n, Ended: a.At, Receipt: receipt}
}

// shareOfCall divides a call among its items so that the shares of its tokens add up exactly.
const shareOfCall = `ifnull((input_tokens + c.items - 1 - slot) / c.items, 0) AS input_share,
	ifnull((output_tokens + c.items - 1 - slot) / c.items, 0) AS output_share, ifnull(cost / c.items, 0) AS cost_share`

// A Result is a row and what became of it.
type Result struct {
	// Position counts the rows from 1, in their order.
	Position int
	Line     int
	Data     []byte
	State    State
	Attempts int
	// Key identifies the row's request. It is zero for a skipped row.
	Key Key
	// Settings are those that the row was loaded with, or "" if these are not known.
	Settings string
	// Duplicate is set if an earlier row has the same request.
	Duplicate bool
	Answer
	// Failure is set if the latest attempt failed.
	Failure *Failure
}

const (
	allRows      = `{rows} r LEFT JOIN sluice_items i ON i.id = item`
	rowsOfItems  = `sluice_items i CROSS JOIN {rows} r ON item = i.id`
	inOrderOfRow = `ORDER BY position`
)

// Results lists all rows in order, as of one moment.
func (j *Job) Results() iter.Seq2[Result, error] {
	return prefetch(j.results(allRows, inOrderOfRow), func(r Result) int { return len(r.Data) + len(r.Output) })
}

// Changes lists the results that may differ from what they were at a [Status.Revision], each once. It serves to keep
// a copy of them up to date.
func (j *Job) Changes(since int64) iter.Seq2[Result, error] {
	h, err := j.readHeader(j.readers)
	switch {
	case err != nil:
		return failed[Result](err)
	case since == 0, since > h.revision, since < h.loaded && !h.keyed:
		return j.Results()
	case since >= h.loaded:
		return j.results(rowsOfItems, `WHERE revision > ?3`, since)
	}
	return func(yield func(Result, error) bool) {
		for r, err := range j.results(allRows, `WHERE load > ?3 ORDER BY load, rank`, since) {
			if !yield(r, err) || err != nil {
				return
			}
		}
		j.results(rowsOfItems, `WHERE revision > ?3 AND +load <= ?3`, since)(yield)
	}
}

// DeadLetters lists the rows that have failed for a cause, in order. [Status.Causes] has the causes.
func (j *Job) DeadLetters(cause string) iter.Seq2[Result, error] { return j.failures(stateDead, cause) }

// Retries lists the pending rows whose latest attempt failed for a cause, in order. [Status.RetryCauses] has those.
func (j *Job) Retries(cause string) iter.Seq2[Result, error] { return j.failures(stateRetrying, cause) }

func (j *Job) failures(state itemState, cause string) iter.Seq2[Result, error] {
	// The first term selects the index.
	return j.results(rowsOfItems, `WHERE state <> 1 AND state = ?3 AND cause = ?4 `+inOrderOfRow, int64(state), cause)
}

// results numbers the arguments of its condition from 3.
func (j *Job) results(from, condition string, args ...any) iter.Seq2[Result, error] {
	h, err := j.readHeader(j.readers)
	if err != nil {
		return failed[Result](err)
	}
	columns := `position, line, data, iif(item = 0, -1, ifnull(state, 0)), text, nullif(cause, ''), nullif(raw, '')`
	if !j.brief {
		columns += `, r.key, ifnull(settings, ?1),
			?2 AND item <> 0 AND position > (SELECT min(position) FROM {rows} WHERE item = r.item), ifnull(attempts, 0),
			ifnull(details, ''), ifnull(marked, 0), ifnull(target, ''), ifnull(c.items, 0), ifnull(ended, 0), ifnull(took, 0),
			` + shareOfCall
		from += ` LEFT JOIN sluice_calls c ON c.id = call`
	}
	text := j.sql(`SELECT ` + columns + ` FROM ` + from + ` ` + condition)
	return query(j.readers, j.scanResult, text, append([]any{h.settings, h.Duplicates > 0}, args...)...)
}

func (j *Job) scanResult(rows *sql.Rows) (Result, error) {
	// The fields have the driver's own types, which it fills in without reflection.
	var s struct {
		position, line, state, duplicate, attempts, marked, shared, ended, took, input, output int64
		text, cause                                                                            sql.NullString
		raw                                                                                    []byte
		Result
	}
	r := &s.Result
	targets := []any{&s.position, &s.line, &r.Data, &s.state, &s.text, &s.cause, &s.raw}
	if !j.brief {
		targets = append(targets, &r.Key, &r.Settings, &s.duplicate, &s.attempts,
			&r.Details, &s.marked, &r.Target, &s.shared, &s.ended, &s.took, &s.input, &s.output, &r.Cost)
	}
	err := rows.Scan(targets...)
	r.Position, r.Line, r.Attempts, r.Duplicate = int(s.position), int(s.line), int(s.attempts), s.duplicate != 0
	switch s.state {
	case int64(stateAnswered):
		r.State, r.Output, r.Marked, r.Shared = Answered, s.text.String, s.marked != 0, int(s.shared)
		r.InputTokens, r.OutputTokens, r.Took = int(s.input), int(s.output), time.Duration(s.took)*time.Millisecond
		if s.ended != 0 {
			r.At = time.UnixMilli(s.ended).UTC()
		}
		return *r, err
	case -1:
		r.State = Skipped
	case int64(stateDead):
		r.State = Failed
	default:
		r.State = Pending
	}
	if s.state >= int64(stateRetrying) {
		r.Failure = &Failure{Cause: s.cause.String, Message: s.text.String, Raw: s.raw}
	}
	r.Answer = Answer{}
	return *r, err
}

// Brief returns the job with results that have only their Position, Line, Data, State, Output and Failure. Those are
// read in half the time.
func (j *Job) Brief() *Job { return &Job{Journal: j.Journal, set: j.set, brief: true} }

// Overhead returns the tokens and the cost of all the journal's calls that are no share of this job's answers: failed
// attempts, checks, lost calls, and answers that were replaced or are not in use. It reads all the job's rows.
func (j *Job) Overhead() (usage sluice.Usage, cost float64, err error) {
	err = j.readers.QueryRow(j.sql(`WITH shares AS (SELECT `+shareOfCall+`
			FROM sluice_items i JOIN sluice_calls c ON c.id = call
			WHERE state = 1 AND run <> 0 AND i.id IN (SELECT item FROM {rows})
			UNION ALL SELECT -input_tokens, -output_tokens, -cost FROM sluice_runs)
		SELECT -ifnull(sum(input_share), 0), -ifnull(sum(output_share), 0), max(-total(cost_share), 0) FROM shares`)).
		Scan(&usage.Input, &usage.Output, &cost)
	return usage, cost, err
}
