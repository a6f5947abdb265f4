package engine

import (
	"database/sql"
	"iter"
)

// Mark marks the job's answers that came in a call of more than so many items, so that they are asked again. It
// leaves out those of earlier settings, which only a load can ask anew.
func (j *Job) Mark(mostItems int) error { return j.setMarks(true, mostItems) }

// Unmark accepts those answers as they are.
func (j *Job) Unmark(mostItems int) error { return j.setMarks(false, mostItems) }

func (j *Job) setMarks(marked bool, mostItems int) error {
	if j.readOnly() {
		return ErrReadOnly
	}
	return Transact(j.writer, func(tx *sql.Tx) error {
		h, err := j.readHeader(tx)
		if err != nil {
			return err
		}
		result, err := tx.Exec(j.sql(`UPDATE sluice_items SET marked = ?1, round = round + ?1, hint = '', revision = ?2
			WHERE state = 1 AND marked <> ?1 AND ifnull((SELECT items FROM sluice_calls WHERE id = call), 1) > ?3
			AND id IN (SELECT item FROM {rows} WHERE ifnull(settings, ?4) = ?4)`),
			marked, h.revision+1, mostItems, h.settings)
		if err != nil {
			return err
		}
		if changed, err := result.RowsAffected(); err != nil || changed == 0 {
			return err
		}
		revision, err := nextRevision(tx)
		if err != nil {
			return err
		}
		return j.saveCounts(tx, h.Counts, revision)
	})
}

// Hints lists the hints that are kept with answers, of any job in the journal.
func (j *Journal) Hints() iter.Seq2[string, error] {
	return query(j.readers, scanOne[string],
		`SELECT hint FROM sluice_items WHERE state = 1 AND (marked OR hint <> '') AND hint <> ''`)
}
