package engine

import (
	"database/sql"
	"encoding/hex"
	"slices"
)

// findItems returns the ID and the key of each row's item, which it adds if there is none. A skipped row's are zero.
func (u *upsert) findItems(group []Row, kept map[string]keptRow) ([]itemRecord, error) {
	if err := u.addFormat2Keys(group); err != nil {
		return nil, err
	}
	items := make([]itemRecord, len(group))
	var keys []Key
	for i, row := range group {
		if row.Skip {
			continue
		}
		items[i].Key = row.Key
		if u.KeepDuplicates {
			items[i].Key = row.Key.forRow(row.ID)
		}
		keys = append(append(keys, items[i].Key), row.Formers...)
	}
	known, err := u.itemsByKey(keys)
	if err != nil {
		return nil, err
	}
	if err := u.recall(keys, known); err != nil {
		return nil, err
	}
	// With OR FAIL, SQLite need not copy each page that a statement changes in order to undo it.
	untried := NewInserter(u.tx, `INSERT OR FAIL `+intoUntried, 9, "")
	for i, row := range group {
		if row.Skip {
			continue
		}
		key := items[i].Key
		id := known[key].ID
		if id == 0 {
			id, err = u.adopt(&row, key, kept[row.ID], known)
		}
		if err == nil && id == 0 {
			u.lastItem++
			id = u.lastItem
			err = untried.Add(id, key[:], int64(0), int64(stateUntried), int64(0), int64(0), "", "", "")
		}
		if err != nil {
			return nil, err
		}
		items[i].ID, known[key] = id, itemRecord{ID: id}
	}
	return items, untried.Flush()
}

// addFormat2Keys finds the answers of rows that are kept apart, which that format numbered in the order of the rows.
func (u *upsert) addFormat2Keys(group []Row) error {
	if !u.KeepDuplicates || u.Keyed.Format2Keys == nil {
		return nil
	}
	ids := make([]string, len(group))
	for i, row := range group {
		ids[i] = row.ID
	}
	keys, err := u.Keyed.Format2Keys(ids)
	for i, row := range group {
		if key, found := keys[row.ID]; found && key.isRepetitionOf(row.Key) {
			group[i].Formers = append(group[i].Formers, key)
		}
	}
	return err
}

// itemsByKey returns the ID and the state of the items that exist.
func (u *upsert) itemsByKey(keys []Key) (map[Key]itemRecord, error) {
	texts := make([]string, len(keys))
	for i := range keys {
		texts[i] = hex.EncodeToString(keys[i][:])
	}
	items := query(u.tx, func(rows *sql.Rows) (item itemRecord, err error) {
		err = rows.Scan(&item.ID, &item.Key, &item.State)
		return item, err
	}, `SELECT i.id, i.key, state FROM json_each(?) p CROSS JOIN sluice_items i ON i.key = unhex(p.value)`,
		jsonList(texts))
	known := make(map[Key]itemRecord, len(keys))
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		known[item.Key] = item
	}
	return known, nil
}

// adopt files under a row's key the item that it had under another, and returns the ID, or 0 if there is none.
func (u *upsert) adopt(row *Row, key Key, old keptRow, known map[Key]itemRecord) (int64, error) {
	// Either it is to have its own answer from now on, or it has had its own so far.
	if old.item != 0 && (u.KeepDuplicates && old.key.isRepetitionOf(row.Key) || old.key == row.Key.forRow(row.ID)) {
		return u.copyOwnAnswer(old, key)
	}
	for _, former := range row.Formers {
		if id := known[former].ID; id != 0 {
			delete(known, former)
			return id, u.rekey(id, key)
		}
	}
	return 0, nil
}

// copyOwnAnswer lets a row keep its answer when [Input.KeepDuplicates] changes, unless an earlier row shares it. The
// original stays for other jobs.
func (u *upsert) copyOwnAnswer(old keptRow, key Key) (int64, error) {
	const columns = `revision, state, attempts, round, due, cause, raw, text, details, call, slot, hint, marked`
	result, err := u.tx.Exec(u.job.sql(`INSERT INTO sluice_items (id, key, `+columns+`)
		SELECT ?1, ?2, `+columns+` FROM sluice_items WHERE id = ?3 AND state = 1
		AND NOT EXISTS (SELECT 1 FROM {rows} WHERE item = ?3 AND position < ?4)`),
		u.lastItem+1, key[:], old.item, old.position)
	if err != nil {
		return 0, err
	}
	if copied, err := result.RowsAffected(); err != nil || copied == 0 {
		return 0, err
	}
	u.lastItem++
	return u.lastItem, nil
}

// recall takes the answers that the journal lacks from where else they are kept, and adds them to known.
func (u *upsert) recall(keys []Key, known map[Key]itemRecord) error {
	missing := slices.DeleteFunc(slices.Clone(keys), func(key Key) bool { return known[key].State == stateAnswered })
	if u.Keyed.Recall == nil || len(missing) == 0 {
		return nil
	}
	answers, err := u.Keyed.Recall(missing)
	if err != nil {
		return err
	}
	lastCall, err := lastCallID(u.tx)
	if err != nil {
		return err
	}
	var calls []callRecord
	var changes []change
	for key, a := range answers {
		id := known[key].ID
		if id == 0 {
			u.lastItem++
			id = u.lastItem
		}
		lastCall++
		calls = append(calls, a.call(lastCall))
		known[key] = itemRecord{
			ID: id, Key: key, State: stateAnswered, Text: a.Output, Details: a.Details, Marked: a.Marked, CallID: lastCall,
		}
		changes = append(changes, change{itemRecord: known[key]})
	}
	const noRun = 0
	if err := saveCalls(u.tx, calls, noRun); err != nil {
		return err
	}
	return saveItems(u.tx, changes, u.after.loaded)
}
