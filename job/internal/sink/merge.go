package sink

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// An update is a row to be written, with what the table has in its place.
type update struct {
	row
	sent int64
	// kept has the cells that stay, by slot: those that a user has edited, and a retired column's part of the answer.
	kept  map[int]any
	edits int
	// base has the hashes of what the job last wrote.
	base fingerprint
}

// write merges a group of rows into the table. It takes each cell from the
// results, unless the cell in the table is no longer what the job left there.
func (m *mirror) write(ctx context.Context, tx *sql.Tx, group []row) error {
	if m.key != nil {
		if err := m.locate(ctx, tx, group); err != nil {
			return err
		}
	}
	updates, err := m.compare(ctx, tx, group)
	if err != nil || len(updates) == 0 {
		return err
	}

	names := []string{m.stamp.Position}
	for _, b := range m.bindings {
		if b.typeName != "" {
			names = append(names, b.name)
		}
	}
	values := make([]any, 0, len(names)*len(updates))
	var positions []int64
	for _, r := range group {
		if u := updates[r.position]; u != nil {
			values = m.appendValues(append(values, r.position), u)
			positions = append(positions, r.position)
		}
	}
	if err := m.table.upsert(ctx, tx, m.table.name, names, values); err != nil {
		return err
	}
	return m.writeHashes(ctx, tx, positions, updates)
}

// compare returns the rows that differ from what was last sent, by position.
func (m *mirror) compare(ctx context.Context, tx *sql.Tx, group []row) (map[int64]*update, error) {
	shape := xxhash.Sum64String(fmt.Sprint(m.stamp.Slots, m.layout.Input, m.layout.Key))
	updates := make(map[int64]*update, len(group))
	positions := make([]int64, len(group))
	for i, r := range group {
		sent := mix(shape, xxhash.Sum64(r.request[:]))
		if r.answer != "" {
			sent = mix(sent, xxhash.Sum64String(r.answer))
		}
		for _, cell := range r.cells {
			sent = mix(sent+uint64(cell.Kind), xxhash.Sum64String(cell.Value))
		}
		updates[r.position] = &update{row: r, sent: int64(sent)}
		positions[i] = r.position
	}

	suspect := false
	err := m.scan(ctx, tx, among(m.position(), positions), func(r *storedRow) error {
		if r.base == nil && m.key == nil {
			return conflict(errOrphans, "its row %d was added by hand, where the input has another", r.position)
		}
		now, written := m.inputHashes(r)
		suspect = suspect || now != written
		u := updates[r.position]
		// An answer that only the table has outlasts the files that it was about.
		if u.sent == r.sent || u.lacksFiles && r.request != nil {
			delete(updates, r.position)
			return nil
		}
		for slot, value := range r.values {
			if r.edited(slot) {
				u.edits++
			} else if m.stamp.Slots[slot].Role != retiredRole || !r.hasAnswerOf(&u.row) {
				continue
			}
			if u.kept == nil {
				u.kept, u.base = map[int]any{}, slices.Clone(r.base)
			}
			u.kept[slot] = value
		}
		return nil
	})
	// A changed input cell is a correction, unless it is the sign of rows that have moved.
	if err == nil && suspect && !m.positionsChecked {
		err = m.checkPositions(ctx, tx, func(*storedRow) error { return nil })
	}
	return updates, err
}

// appendValues appends a row's value for each column that the job writes.
func (m *mirror) appendValues(values []any, u *update) []any {
	report := Report{Kept: u.edits}
	for slot, b := range m.bindings {
		value, kept := u.kept[slot]
		if b.typeName == "" {
			continue
		}
		if !kept && b.index >= 0 {
			var cleaned bool
			value, cleaned = m.table.dialect.encode(u.cells[b.index], b.typ, b.typeName)
			if cleaned {
				report.Cleaned++
			}
		}
		values = append(values, value)
	}
	delete(m.changes, u.position)
	if report != (Report{}) {
		m.changes[u.position] = report
	}
	return values
}

// writeHashes writes the companion's rows. It reads the cells back, because a
// database stores a value in its own form: 1.50 may become 1.5.
func (m *mirror) writeHashes(ctx context.Context, tx *sql.Tx, positions []int64, updates map[int64]*update) error {
	input := m.inputIndexes(m.layout.Input)
	var values []any
	err := m.scan(ctx, tx, among(m.position(), positions), func(r *storedRow) error {
		u := updates[r.position]
		cells := make(fingerprint, 0, len(r.values)*cellHashBytes)
		for slot, value := range r.values {
			hash := hashMeaning(value, m.bindings[slot].typeName)
			if _, kept := u.kept[slot]; kept {
				hash = u.base.at(slot)
			}
			cells = cells.add(hash)
		}
		var request, answer, marked any
		if u.answer != "" {
			request, answer = u.request[:], u.answer
		}
		if u.marked {
			marked = int64(1)
		}
		values = append(values, r.position, int64(identify(u.cells, input)), u.sent, request, []byte(cells), answer, marked)
		return nil
	})
	if err != nil {
		return err
	}
	return m.table.writeCompanion(ctx, tx, values)
}

// locate gives each row the position of its key, or else a new one at the end.
func (m *mirror) locate(ctx context.Context, tx *sql.Tx, group []row) error {
	keys := make([]any, len(group))
	for i, r := range group {
		keys[i], _ = m.table.dialect.encode(r.cells[m.key.index], m.key.typ, m.key.typeName)
		group[i].position = 0
	}
	relation, argument := m.table.dialect.keys(keys, m.key.typeName)
	query := fmt.Sprintf("SELECT k.n, %s FROM %s AS k JOIN %s AS t ON t.%s = k.key",
		m.position(), relation, m.table.name, quoteName(m.key.name))
	var n int
	var position int64
	err := eachRow(ctx, tx, query, []any{argument}, []any{&n, &position}, func() error {
		group[n].position = position
		return nil
	})
	if err != nil {
		return err
	}
	query = fmt.Sprintf("SELECT coalesce(max(%s), 0) FROM %s AS t", m.position(), m.table.name)
	if err := tx.QueryRowContext(ctx, query).Scan(&position); err != nil {
		return err
	}
	taken := make(map[int64]bool, len(group))
	for i := range group {
		if group[i].position == 0 {
			position++
			group[i].position = position
		}
		if taken[group[i].position] {
			return conflict(errColumn, "two keys are the same in its column %.60q, of type %s", m.key.name, m.key.typeName)
		}
		taken[group[i].position] = true
	}
	return nil
}
