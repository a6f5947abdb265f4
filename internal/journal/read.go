package journal

import (
	"database/sql"
	"iter"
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
		err = rows.Scan(&r.ID, intoTime(&r.Started), &r.Sent, &r.InFlight, &r.Abandoned, &r.Answers, &r.Input, &r.Output, &r.Cost)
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
	var r Row
	columns := []any{intoInt(&r.Position), intoInt(&r.Line), into(&r.Data), intoInt(&r.ID), intoKey(&r.Key), intoInt(&r.Copies),
		intoInt(&r.State), intoInt(&r.Attempts), intoTime(&r.Due), into(&r.Cause)}
	return query(j.readers, r.scan(columns), `SELECT position, line, data, call, r.key, copies, state, attempts, due, cause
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
	var r Row
	columns := []any{intoInt(&r.Position), intoInt(&r.Line), into(&r.Data), intoInt(&r.ID),
		intoInt(&r.State), intoInt(&r.Attempts), into(&r.Cause), into(&r.Raw), into(&r.Text)}
	return query(j.readers, r.scan(columns), `SELECT position, line, data, call, state, attempts, nullif(cause, ''), nullif(raw, ''), text FROM `+from, args...)
}

// scan returns a function that reads each row into columns, which point into r.
func (r *Row) scan(columns []any) func(*sql.Rows) (Row, error) {
	return func(rows *sql.Rows) (Row, error) {
		err := rows.Scan(columns...)
		return *r, err
	}
}
