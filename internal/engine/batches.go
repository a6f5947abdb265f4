package engine

import "database/sql"

// A batchItem is an item that is out in a call of a batch.
type batchItem struct {
	// Call numbers the calls of a batch, and Slot the items of a call, both from 0.
	Call, Slot int
	ID         int64
	Key        Key
	Attempt    int
	Hint       string
	// Memo and Worst describe the call, and are set in its first item only.
	Memo  string
	Worst float64
}

// addBatch records a batch with its items, and returns its ID.
func (j *Journal) addBatch(b RemoteBatch, items []batchItem) (id int64, err error) {
	err = transact(j.writer, func(tx *sql.Tx) error {
		const add = `INSERT INTO sluice_batches (worst, state) VALUES (?, ?) RETURNING id`
		if err := tx.QueryRow(add, b.Worst, b.State).Scan(&id); err != nil {
			return err
		}
		insert := NewInserter(tx, `INSERT INTO sluice_batch_items
			(batch, call, slot, item, key, attempt, hint, memo, worst)`, 9, "")
		for i := range items {
			item := &items[i]
			err := insert.Add(id, int64(item.Call), int64(item.Slot), item.ID, item.Key[:],
				int64(item.Attempt), item.Hint, item.Memo, item.Worst)
			if err != nil {
				return err
			}
		}
		return insert.Flush()
	})
	return id, err
}

// RemoteBatches lists the batches that are out, oldest first.
func (j *Journal) RemoteBatches() ([]RemoteBatch, error) {
	return collect(query(j.readers, func(rows *sql.Rows) (b RemoteBatch, err error) {
		err = rows.Scan(&b.ID, &b.Worst, &b.State)
		return b, err
	}, `SELECT id, worst, state FROM sluice_batches ORDER BY id`))
}

// itemColumns are those that scanItem reads, for an item whose ID is b.item. If the job has no row for it, it has no
// data and no copies.
const (
	itemColumns = `b.item, ifnull(line, 0), data, (SELECT count(*) FROM {rows} WHERE item = b.item), ifnull(state, 0),
		ifnull(round, 0)`
	itemTables = ` LEFT JOIN {rows} r ON position = (SELECT min(position) FROM {rows} WHERE item = b.item)
		LEFT JOIN sluice_items i ON i.id = b.item `
)

// scanItem reads itemColumns and a key, and then further columns into more.
func scanItem(rows *sql.Rows, more ...any) (*Item, error) {
	item := new(Item)
	stored := &item.stored
	targets := []any{&stored.ID, &item.Line, &item.Data, &stored.Copies, &stored.State, &item.Round, &item.Key}
	err := rows.Scan(append(targets, more...)...)
	stored.Key, item.Answered = item.Key, stored.State == stateAnswered
	return item, err
}

// readItems returns those of the items that have a row.
func (j *Job) readItems(ids []int64) ([]*Item, error) {
	scan := func(rows *sql.Rows) (*Item, error) { return scanItem(rows) }
	return collect(query(j.readers, scan, j.sql(`SELECT `+itemColumns+`, r.key
		FROM (SELECT value AS item FROM json_each(?)) b`+itemTables+`WHERE position IS NOT NULL`), jsonList(ids)))
}

// unsettledCalls returns, by number, those of a batch's calls that are not settled yet.
func (j *Job) unsettledCalls(batch int64, numbers []int) (map[int]*RemoteCall, error) {
	rows := query(j.readers, func(rows *sql.Rows) (*RemoteCall, error) {
		call := &RemoteCall{batch: batch}
		var attempt int
		var hint string
		item, err := scanItem(rows, &attempt, &hint, &call.number, &call.Memo, &call.Worst)
		item.Attempt, item.Hint, item.finished = attempt, hint, item.Answered
		call.Items = []*Item{item}
		return call, err
	}, j.sql(`SELECT `+itemColumns+`, ifnull(i.key, b.key), attempt, b.hint, b.call, memo, worst
		FROM sluice_batch_items b`+itemTables+`
		WHERE batch = ? AND b.call IN (SELECT value FROM json_each(?)) ORDER BY b.call, b.slot`), batch, jsonList(numbers))
	calls := make(map[int]*RemoteCall, len(numbers))
	for part, err := range rows {
		if err != nil {
			return nil, err
		}
		if call := calls[part.number]; call != nil {
			call.Items = append(call.Items, part.Items...)
		} else {
			calls[part.number] = part
		}
	}
	return calls, nil
}

// A settlement takes calls out of a batch.
type settlement struct {
	Batch int64
	Calls []int
	// Worst is the most that they could have cost.
	Worst float64
}

// settle saves outcomes that came from a batch. Their calls leave it in the same transaction, so that no result is
// counted twice.
func (j *Job) settle(s settlement, c *commit) error {
	return transact(j.writer, func(tx *sql.Tx) error {
		_, err := tx.Exec(`DELETE FROM sluice_batch_items WHERE batch = ? AND call IN (SELECT value FROM json_each(?))`,
			s.Batch, jsonList(s.Calls))
		if err != nil {
			return err
		}
		_, err = tx.Exec(`UPDATE sluice_batches SET worst = max(worst - ?, 0) WHERE id = ?`, s.Worst, s.Batch)
		if err != nil {
			return err
		}
		return j.save(tx, c)
	})
}
