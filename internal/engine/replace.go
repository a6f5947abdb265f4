package engine

import "database/sql"

// A replacement loads the rows of a job that has no key, in place of all that it had.
//
// Keys are matched in memory, at about 28 bytes an item. An index on them would make every commit of a run write
// pages all over the file.
type replacement struct {
	*load
	insert *Inserter
	ids    keyIndex
	// items is indexed by ID.
	items   []loadedItem
	repeats map[Key]uint32
}

type loadedItem struct {
	state itemState
	// wasUsed is set if the item was an answer to the old rows, and isUsed if a new row has it.
	wasUsed, isUsed bool
}

func (l *load) replaceRows() error {
	r := &replacement{load: l, items: make([]loadedItem, 1), repeats: map[Key]uint32{}}
	r.insert = NewInserter(l.tx, l.job.sql(`INSERT OR FAIL INTO {rows} (position, line, item, key, data)`), 5, "")
	if err := r.readItems(); err != nil {
		return err
	}
	if err := l.exec(`DELETE FROM {rows}`); err != nil {
		return err
	}
	for row, err := range l.rows {
		if err == nil {
			err = r.add(row)
		}
		if err != nil {
			return err
		}
	}
	if err := r.insert.Flush(); err != nil {
		return err
	}
	return r.checkOutdated()
}

func (r *replacement) readItems() error {
	type stored struct {
		id  int32
		key Key
		loadedItem
	}
	items := query(r.tx, func(rows *sql.Rows) (s stored, err error) {
		err = rows.Scan(&s.id, &s.key, &s.state, &s.wasUsed)
		return s, err
	}, r.job.sql(`SELECT id, key, state, state = 1 AND id IN (SELECT item FROM {rows}) FROM sluice_items ORDER BY id`))
	for item, err := range items {
		if err != nil {
			return err
		}
		r.ids.set(item.key, item.id)
		r.items = append(r.items, make([]loadedItem, int(item.id)-len(r.items))...)
		r.items = append(r.items, item.loadedItem)
	}
	return nil
}

func (r *replacement) add(row Row) error {
	counts := &r.after.Counts
	counts.Rows++
	if row.Skip {
		counts.Skipped++
		return r.insert.Add(int64(counts.Rows), int64(row.Line), int64(0), "", blob(row.Data))
	}
	var repeats uint32
	if r.KeepDuplicates && r.items[r.ids.find(row.Key)].isUsed {
		r.repeats[row.Key]++
		repeats = r.repeats[row.Key]
	}
	key := row.Key.repetition(repeats)
	id := r.ids.find(key)
	for i := 0; id == 0 && i < len(row.Formers); i++ {
		id = r.ids.find(row.Formers[i].repetition(repeats))
		if id == 0 {
			continue
		}
		r.ids.set(key, id)
		if err := r.rekey(int64(id), key); err != nil {
			return err
		}
	}
	if id == 0 {
		id = int32(len(r.items))
		r.ids.set(key, id)
		r.items = append(r.items, loadedItem{})
	}
	item := &r.items[id]
	if item.isUsed {
		counts.Duplicates++
	}
	item.isUsed = true
	counts.add(item.state, 1)
	return r.insert.Add(int64(counts.Rows), int64(row.Line), int64(id), key[:], blob(row.Data))
}

func (r *replacement) checkOutdated() error {
	e := &OutdatedError{NewSettings: r.isNew}
	for _, item := range r.items {
		if item.wasUsed {
			e.Total++
		}
		if item.wasUsed && !item.isUsed {
			e.Answers++
		}
	}
	outdated := 2*e.Answers > e.Total
	if r.isNew {
		goesBack := r.isKnown && r.after.Answered > 0
		outdated = e.Answers > 0 && r.after.Pending > 0 && !goesBack
	}
	if !outdated {
		return nil
	}
	return r.consent(e)
}
