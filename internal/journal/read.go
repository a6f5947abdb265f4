package journal

import (
	"database/sql"
	"iter"
	"time"
)

// Labels are what the caller says about a load.
type Labels struct {
	Version, Settings, Description string
}

// Counts are the sizes of a job. Rows that are not counted otherwise are pending.
type Counts struct {
	Rows, Skipped, Answered, Failed int
	Calls, PendingCalls             int
}

// A Job is the journal's summary.
type Job struct {
	ID       string
	Revision int64
	Loaded   int64 // the revision of the last load
	Labels
	Counts
}

// Job reads the summary, in constant time.
func (j *Journal) Job() (job Job, err error) {
	err = j.readers.QueryRow(`SELECT id, revision, loaded, version, settings, description,
		total, skipped, answered, failed, calls, pending_calls FROM sluice_job`).Scan(
		&job.ID, &job.Revision, &job.Loaded, &job.Version, &job.Settings, &job.Description,
		&job.Rows, &job.Skipped, &job.Answered, &job.Failed, &job.Calls, &job.PendingCalls)
	return job, err
}

// Runs lists the runs that made calls, oldest first.
func (j *Journal) Runs() iter.Seq2[Run, error] {
	return query(j.readers, func(rows *sql.Rows) (r Run, err error) {
		var started int64
		err = rows.Scan(&r.ID, &started, &r.Sent, &r.InFlight, &r.Abandoned, &r.Answers, &r.Input, &r.Output, &r.Cost)
		r.Started = time.UnixMilli(started)
		return r, err
	}, `SELECT id, started, sent, in_flight, abandoned, answers, input_tokens, output_tokens, cost FROM sluice_runs ORDER BY id`)
}

// A Cause counts the rows whose latest attempt failed in one way.
type Cause struct {
	Name  string
	State State // Retrying or Dead
	Rows  int
}

// Causes lists the retry queue and the dead letters by cause.
func (j *Journal) Causes() iter.Seq2[Cause, error] {
	return query(j.readers, func(rows *sql.Rows) (c Cause, err error) {
		err = rows.Scan(&c.Name, &c.State, &c.Rows)
		return c, err
	}, `SELECT cause, state, count(*) FROM sluice_calls CROSS JOIN sluice_rows ON call = id WHERE state <> 1 GROUP BY cause, state`)
}

// A Row is a row of the input, with its call. A skipped row's call has ID 0.
type Row struct {
	Position int
	Line     int
	Data     []byte
	Call
}

// Unanswered lists the first row of each call that has no answer, among the
// positions above after and up to last. Text and Raw are left unset.
func (j *Journal) Unanswered(after, last int) iter.Seq2[Row, error] {
	var n struct{ position, line, copies, state, attempts, due int64 }
	var key sql.RawBytes
	var r Row
	into := []any{&n.position, &n.line, &r.Data, &r.ID, &key, &n.copies, &n.state, &n.attempts, &n.due, &r.Cause}
	return query(j.readers, func(rows *sql.Rows) (Row, error) {
		err := rows.Scan(into...)
		r.Position, r.Line, r.Copies, r.Attempts = int(n.position), int(n.line), int(n.copies), int(n.attempts)
		r.Key, r.State, r.Due = toKey(key), State(n.state), time.UnixMilli(n.due)
		return r, err
	}, `SELECT position, line, data, call, r.key, copies, ifnull(state, 0), ifnull(attempts, 0), ifnull(due, 0), ifnull(cause, '')
		FROM sluice_rows r LEFT JOIN sluice_calls ON id = call
		WHERE position > ? AND position <= ? AND copies > 0 AND state IS NOT 1 ORDER BY position`, after, last)
}

// Nth returns the position of the nth row that is not skipped, or of the last
// such row if there are fewer.
func (j *Journal) Nth(n int) (position int, err error) {
	err = j.readers.QueryRow(`SELECT ifnull(max(position), 0) FROM
		(SELECT position FROM sluice_rows WHERE call <> 0 ORDER BY position LIMIT ?)`, n).Scan(&position)
	return position, err
}

// Rows lists all rows in order, as of one moment.
func (j *Journal) Rows() iter.Seq2[Row, error] {
	return j.outcomes(`sluice_rows LEFT JOIN sluice_calls ON id = call ORDER BY position`)
}

// Changed lists the rows whose call has had an outcome since a revision.
func (j *Journal) Changed(since int64) iter.Seq2[Row, error] {
	return j.outcomes(`sluice_calls CROSS JOIN sluice_rows ON call = id WHERE revision > ?`, since)
}

// DeadLetters lists, in order, the rows that have failed for a cause.
func (j *Journal) DeadLetters(cause string) iter.Seq2[Row, error] {
	return j.outcomes(`sluice_calls CROSS JOIN sluice_rows ON call = id
		WHERE state <> 1 AND state = 3 AND cause = ? ORDER BY position`, cause) // the first term selects the index
}

// outcomes leaves Key, Copies and Due unset.
func (j *Journal) outcomes(from string, args ...any) iter.Seq2[Row, error] {
	var n struct{ position, line, state, attempts int64 }
	var r Row
	into := []any{&n.position, &n.line, &r.Data, &r.ID, &n.state, &n.attempts, &r.Cause, &r.Raw, &r.Text}
	return query(j.readers, func(rows *sql.Rows) (Row, error) {
		err := rows.Scan(into...)
		r.Position, r.Line, r.State, r.Attempts = int(n.position), int(n.line), State(n.state), int(n.attempts)
		return r, err
	}, `SELECT position, line, data, call, ifnull(state, 0), ifnull(attempts, 0), ifnull(cause, ''), raw, ifnull(text, '') FROM `+from, args...)
}

func query[T any](db *sql.DB, scan func(*sql.Rows) (T, error), text string, args ...any) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var zero T
		rows, err := db.Query(text, args...)
		if err != nil {
			yield(zero, err)
			return
		}
		defer rows.Close()
		for rows.Next() {
			if value, err := scan(rows); !yield(value, err) || err != nil {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(zero, err)
		}
	}
}
