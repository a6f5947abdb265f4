package engine

import (
	"database/sql"
	"encoding/hex"
	"errors"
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
		old := kept[row.ID]
		keepsAnswer := known[key].State != stateAnswered && u.changesSharing(&row, old)
		if keepsAnswer {
			row.Formers = nil // They may be those of another row.
		}
		item, err := u.itemFor(&row, key, known)
		if err == nil && item.ID == 0 {
			u.lastItem++
			item.ID = u.lastItem
			err = untried.Add(item.ID, key[:], int64(0), int64(stateUntried), int64(0), int64(0), "", "", "")
		}
		if err == nil && keepsAnswer {
			err = errors.Join(untried.Flush(), u.copyAnswer(old, &item, key))
		}
		if err != nil {
			return nil, err
		}
		items[i].ID, known[key] = item.ID, item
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

// itemFor returns the item that has a row's key or an earlier one. Its ID is 0 if there is none.
func (u *upsert) itemFor(row *Row, key Key, known map[Key]itemRecord) (itemRecord, error) {
	if item, exists := known[key]; exists {
		return item, nil
	}
	for _, former := range row.Formers {
		if item, exists := known[former]; exists {
			delete(known, former)
			return item, u.rekey(item.ID, key)
		}
	}
	return itemRecord{}, nil
}

// changesSharing reports whether a row asks what it did, and has another key only for [Input.KeepDuplicates].
func (u *upsert) changesSharing(row *Row, old keptRow) bool {
	if u.KeepDuplicates {
		return old.item != 0 && old.key.isRepetitionOf(row.Key)
	}
	return old.key == row.Key.forRow(row.ID)
}

// copyAnswer gives an item the answer that a row has had, unless an earlier row shares that. The original stays for
// other jobs.
func (u *upsert) copyAnswer(old keptRow, item *itemRecord, key Key) error {
	const columns = `state, attempts, round, due, cause, raw, text, details, call, slot, hint, marked`
	result, err := u.tx.Exec(u.job.sql(`INSERT OR REPLACE INTO sluice_items (id, key, revision, `+columns+`)
		SELECT ?1, ?2, ?3, `+columns+` FROM sluice_items WHERE id = ?4 AND state = 1
		AND NOT EXISTS (SELECT 1 FROM {rows} WHERE item = ?4 AND position < ?5)`),
		item.ID, key[:], u.after.loaded, old.item, old.position)
	if err != nil {
		return err
	}
	copied, err := result.RowsAffected()
	if copied > 0 {
		item.State = stateAnswered
	}
	return err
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
