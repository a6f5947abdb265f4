package sink

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/data/table"
)

// upgrade brings a table of an older format up to date. A user's changes to one of format 1 show only against the
// rows that it was written from, so the job must still have those, in this layout.
func (m *mirror) upgrade(ctx context.Context, tx *sql.Tx, found catalog, status engine.Status) (err error) {
	switch {
	case m.stamp.Version == 1 && m.stamp.Job == status.ID:
		err = m.upgradeFormat1(ctx, tx, found, status)
	case m.stamp.Version == 2 && found.hasCompanion:
		m.stamp.Version, err = stampVersion, m.table.addAnswerColumns(ctx, tx)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return m.table.dialect.setStamp(ctx, tx, m.stamp.String())
}

// upgradeFormat1 makes the companion of a table of format 1, by comparing it with the job's results.
func (m *mirror) upgradeFormat1(ctx context.Context, tx *sql.Tx, found catalog, status engine.Status) error {
	if err := m.table.dialect.lock(ctx, tx); err != nil {
		return err
	}
	// Format 1 had no types in the input and no column for the model.
	released := Layout{Input: m.layout.Input, Fields: m.layout.Fields, Ready: m.layout.Ready}
	old := newMirror(m.table, m.job, released, Options{})
	columns := released.columns(m.table.dialect.fit, "", nil)
	old.stamp.Position = m.table.dialect.positionOf(namesOf(columns))
	for _, c := range columns {
		typeName, err := m.table.dialect.typeName(ctx, tx, c.typ)
		if err != nil {
			return err
		}
		old.addSlot(c, typeName)
	}
	old.bindSlots(found)
	for i := range columns {
		old.bindings[i].typ, old.bindings[i].index = columns[i].typ, i
	}
	if err := m.table.createCompanion(ctx, tx); err != nil {
		return err
	}
	// A stamp of 0 is from a first run that never ended.
	current := m.stamp.Revision >= status.Loaded || m.stamp.Revision == 0
	write := func(group []row) error { return old.writeFormat1Hashes(ctx, tx, group, current) }
	if err := old.sync(write); err != nil {
		return err
	}

	// Loaded is left out, so that the rows are aligned before any is written.
	m.stamp = stamp{
		Version: stampVersion, Job: status.ID, Loaded: -1,
		Position: old.stamp.Position, Input: released.Input, Slots: old.stamp.Slots,
	}
	m.bindSlots(found)
	return nil
}

// writeFormat1Hashes writes the companion's rows for a group. A cell that differs from the
// results is a user's, unless its row was still waiting for an answer. If the
// table is not current, the cell could as well be left from an earlier input.
func (m *mirror) writeFormat1Hashes(ctx context.Context, tx *sql.Tx, group []row, current bool) error {
	byPosition := map[int64][]table.Cell{}
	var positions []int64
	for _, r := range group {
		byPosition[r.position] = r.cells
		positions = append(positions, r.position)
	}
	input := m.inputIndexes(m.layout.Input)
	status := len(input) + statusOffset
	var values []any
	err := m.scan(ctx, tx, among(m.position(), positions), func(r *storedRow) error {
		cells := byPosition[r.position]
		waiting := slices.Contains([]engine.State{engine.Pending, engine.Failed}, engine.State(textOf(r.values[status])))
		var base fingerprint
		for i, b := range m.bindings {
			ours, _ := m.table.dialect.encode(cells[i], b.typ, b.typeName)
			theirs := r.values[i]
			lags := waiting && (i == status || i == len(input)+errorOffset || i >= len(input) && theirs == nil)
			switch {
			case lags || b.typeName == "" || sameValue(ours, theirs, b.typ):
				base = base.add(hashValue(theirs))
			case current:
				base = base.add(hashValue(ours))
			default:
				return conflict(errUntraceable, "its row %d differs from the job's results, and it was last written "+
					"before the input changed, so your changes cannot be told from the job's", r.position)
			}
		}
		values = append(values, r.position, int64(identify(cells, input)), int64(0), nil, []byte(base), nil, nil)
		return nil
	})
	if err != nil {
		return err
	}
	return m.table.writeCompanion(ctx, tx, values)
}

// textOf returns a stored value if it is text, and "" otherwise.
func textOf(value any) string {
	text, _ := value.(string)
	return text
}

// sameValue compares a value that was sent with one that was read back.
// PostgreSQL writes a float in its own way.
func sameValue(sent, stored any, t table.Type) bool {
	a, sentText := sent.(string)
	b, storedText := stored.(string)
	if t.Scalar != table.FloatScalar || !sentText || !storedText {
		return hashValue(sent) == hashValue(stored)
	}
	x, _ := strconv.ParseFloat(a, 64)
	y, _ := strconv.ParseFloat(b, 64)
	return x == y
}

func (s *storedTable) format2Keys(ctx context.Context, tx *sql.Tx, ids []string) (map[string]engine.Key, error) {
	i := slices.IndexFunc(s.bindings, func(b binding) bool { return s.table.dialect.sameName(b.name, s.stamp.Key) })
	if i < 0 {
		return nil, nil
	}
	values := make([]any, len(ids))
	for n, id := range ids {
		values[n] = id
	}
	relation, argument := s.table.dialect.keys(values, s.bindings[i].typeName)
	query := fmt.Sprintf(`SELECT k.n, w.request FROM %s AS k JOIN %s AS t ON t.%s = k.key
		JOIN %s AS w ON w.position = %s WHERE %s IS NULL`,
		relation, s.table.name, quoteName(s.bindings[i].name), s.table.companion, s.position(), s.answerColumn())
	keys := map[string]engine.Key{}
	var n int
	var key engine.Key
	return keys, eachRow(ctx, tx, query, []any{argument}, []any{&n, &key}, func() error {
		keys[ids[n]] = key
		return nil
	})
}
