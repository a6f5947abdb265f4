package engine

import (
	"database/sql"
	"iter"
)

// presentAnswers selects the answered items of the job's rows, but for those of earlier settings than ?1, which only
// a load can ask anew.
const presentAnswers = `state = 1 AND sluice_items.id IN (SELECT item FROM {rows} WHERE ifnull(settings, ?1) = ?1)`

// Mark marks the job's answers that came in a call of more than so many items, so that they are asked again. It
// returns how many had no mark before.
func (j *Job) Mark(mostItems int) (marked int, err error) {
	return j.setMarks(`marked = 1, round = round + 1, hint = ''`, `NOT marked`, mostItems)
}

// Unmark accepts those answers as they are, unless an [Outcome] has marked them and left a hint.
func (j *Job) Unmark(mostItems int) error {
	_, err := j.setMarks(`marked = 0`, `marked AND hint = ''`, mostItems)
	return err
}

func (j *Job) setMarks(change, condition string, mostItems int) (changed int, err error) {
	return j.changeMarks(func(tx *sql.Tx, h *header) (int64, error) {
		result, err := tx.Exec(j.sql(`UPDATE sluice_items SET revision = ?2, `+change+` WHERE `+condition+`
			AND ifnull((SELECT items FROM sluice_calls WHERE id = call), 1) > ?3 AND `+presentAnswers),
			h.settings, h.revision+1, mostItems)
		if err != nil {
			return 0, err
		}
		return result.RowsAffected()
	})
}

// A Draw selects up to Count answers that have no hint, and came in calls of more than Above and at most UpTo items.
// They are taken in the order of their keys, which is random and fixed.
type Draw struct {
	Count, Above, UpTo int
}

// Drawn describes an answer, which had the place Slot among the Items of a call to Target.
type Drawn struct {
	Answer, Target string
	Items, Slot    int

	id int64
}

// MarkDrawn marks the answers of a draw, and gives each a hint.
func (j *Job) MarkDrawn(d Draw, hint func(Drawn) string) error {
	_, err := j.changeMarks(func(tx *sql.Tx, h *header) (int64, error) {
		all, err := collect(query(tx, func(rows *sql.Rows) (a Drawn, err error) {
			err = rows.Scan(&a.id, &a.Items, &a.Slot, &a.Answer, &a.Target)
			return a, err
		}, j.sql(`SELECT sluice_items.id, items, slot, text, target
			FROM sluice_items JOIN sluice_calls c ON c.id = call
			WHERE NOT marked AND hint = '' AND items > ?2 AND items <= ?3 AND `+presentAnswers+` ORDER BY key LIMIT ?4`),
			h.settings, d.Above, d.UpTo, d.Count))
		if err != nil {
			return 0, err
		}
		for _, a := range all {
			const mark = `UPDATE sluice_items SET marked = 1, hint = ?, revision = ? WHERE id = ?`
			if _, err := tx.Exec(mark, hint(a), h.revision+1, a.id); err != nil {
				return 0, err
			}
		}
		return int64(len(all)), nil
	})
	return err
}

// changeMarks gives the job its next revision if change reports that it has changed an item.
func (j *Job) changeMarks(change func(*sql.Tx, *header) (int64, error)) (int, error) {
	if j.readOnly() {
		return 0, ErrReadOnly
	}
	var changed int64
	err := transact(j.writer, func(tx *sql.Tx) error {
		h, err := j.readHeader(tx)
		if err != nil {
			return err
		}
		if changed, err = change(tx, &h); err != nil || changed == 0 {
			return err
		}
		revision, err := nextRevision(tx)
		if err != nil {
			return err
		}
		return j.saveCounts(tx, h.Counts, revision)
	})
	return int(changed), err
}

// Hints lists the hints that are kept with answers, of any job in the journal.
func (j *Journal) Hints() iter.Seq2[string, error] {
	return query(j.readers, scanOne[string],
		`SELECT hint FROM sluice_items WHERE state = 1 AND (marked OR hint <> '') AND hint <> ''`)
}
