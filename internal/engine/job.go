package engine

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

// A Job is one result set of a journal. It is safe for concurrent use; loads and runs take turns.
type Job struct {
	*Journal
	set   int64
	brief bool
}

// sql completes a statement in which {rows} stands for the table of the job's rows.
func (j *Job) sql(statement string) string {
	return strings.ReplaceAll(statement, "{rows}", fmt.Sprint("sluice_rows_", j.set))
}

// LastJob returns the job that was loaded last.
func (j *Journal) LastJob() (*Job, error) {
	job := &Job{Journal: j}
	return job, j.readers.QueryRow(`SELECT id FROM sluice_sets ORDER BY used DESC, id LIMIT 1`).Scan(&job.set)
}

// FindJob returns the job of a destination, or nil. The empty destination finds the job that no run has claimed,
// which is that of a new journal or an older format.
func (j *Journal) FindJob(destination string) (*Job, error) {
	job := &Job{Journal: j}
	err := j.readers.QueryRow(`SELECT id FROM sluice_sets WHERE destination IS nullif(?, '')`, destination).Scan(&job.set)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return job, err
}

// Claim gives the unclaimed job a destination.
func (j *Job) Claim(destination string) error {
	_, err := j.writer.Exec(`UPDATE sluice_sets SET destination = ? WHERE id = ?`, destination, j.set)
	return err
}

// AddJob adds a job with no rows.
func (j *Journal) AddJob(destination string) (*Job, error) {
	job := &Job{Journal: j}
	return job, transact(j.writer, func(tx *sql.Tx) error {
		err := tx.QueryRow(`INSERT INTO sluice_sets (destination) VALUES (?) RETURNING id`, destination).Scan(&job.set)
		if err != nil {
			return err
		}
		_, err = tx.Exec(job.sql(createRows))
		return err
	})
}

// SetDescription replaces what [Input.Describe] gave, and makes this the journal's last job.
func (j *Job) SetDescription(description string) error {
	if j.readOnly() {
		return ErrReadOnly
	}
	_, err := j.writer.Exec(`UPDATE sluice_sets SET description = ?1, used = (SELECT max(used) + 1 FROM sluice_sets)
		WHERE id = ?2 AND (description <> ?1 OR used < (SELECT max(used) FROM sluice_sets))`, description, j.set)
	return err
}

// A header is what the journal keeps about a job, so that a status need not read its rows.
type header struct {
	journalID        string
	revision, loaded int64
	keyed            bool
	// These are as the last load gave them.
	version, settings, description string
	// Retrying and Marked are left unset.
	Counts
}

// readHeader counts again only if another job has had outcomes since, which may have been for the same items.
func (j *Job) readHeader(db querier) (h header, err error) {
	var counted int64
	err = db.QueryRow(`SELECT j.id, revision, loaded, keyed, version, settings, description,
		total, skipped, duplicates, outdated, answered, failed, counted
		FROM sluice_journal j, sluice_sets s WHERE s.id = ?`, j.set).Scan(
		&h.journalID, &h.revision, &h.loaded, &h.keyed, &h.version, &h.settings, &h.description,
		&h.Rows, &h.Skipped, &h.Duplicates, &h.Outdated, &h.Answered, &h.Failed, &counted)
	h.Pending = h.Rows - h.Skipped - h.Answered - h.Failed
	if err != nil || counted == h.revision || h.Pending+h.Failed == 0 {
		return h, err
	}
	return h, j.countUnanswered(db, &h)
}

// unansweredRows is quick however many rows have answers. It leaves out untried items unless the job is keyed.
const unansweredRows = `sluice_items i CROSS JOIN {rows} r ON item = i.id WHERE state <> 1`

// markedRows is as quick, since its first terms select an index. It takes the present settings as ?1.
const markedRows = `sluice_items i CROSS JOIN {rows} r ON item = i.id
	WHERE state = 1 AND (marked OR hint <> '') AND marked AND ifnull(settings, ?1) = ?1`

func (j *Job) countUnanswered(db querier, h *header) error {
	rows := `{rows} LEFT JOIN sluice_items i ON i.id = item WHERE item <> 0 AND state IS NOT 1`
	if h.keyed {
		rows = unansweredRows
	}
	const counts = `SELECT count(*) FILTER (WHERE state = 3), count(*) FILTER (WHERE state IS NOT 3) FROM `
	err := db.QueryRow(j.sql(counts+rows)).Scan(&h.Failed, &h.Pending)
	h.Answered = h.Rows - h.Skipped - h.Failed - h.Pending
	return err
}

// nextRevision starts a change to the results.
func nextRevision(tx *sql.Tx) (revision int64, err error) {
	err = tx.QueryRow(`UPDATE sluice_journal SET revision = revision + 1 RETURNING revision`).Scan(&revision)
	return revision, err
}

// saveCounts writes the counts that outcomes change.
func (j *Job) saveCounts(tx *sql.Tx, c Counts, revision int64) error {
	_, err := tx.Exec(`UPDATE sluice_sets SET answered = ?, failed = ?, counted = ? WHERE id = ?`,
		c.Answered, c.Failed, revision, j.set)
	return err
}
