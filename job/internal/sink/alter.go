package sink

import (
	"context"
	"database/sql"
	"slices"

	"github.com/sluice/sluice/job/internal/data/table"
)

// alter gives the table the columns of the results, and ties the slots to them.
//
// A column that the results no longer have is removed, unless that would lose
// something or break a view. It then stays, and is null in each row that gets another answer.
func (m *mirror) alter(ctx context.Context, tx *sql.Tx) error {
	columns, err := m.wanted()
	if err != nil {
		return err
	}
	for _, c := range columns {
		if err := m.ensureColumn(ctx, tx, c); err != nil {
			return err
		}
	}
	for i, b := range m.bindings {
		if b.name == "" || b.index >= 0 {
			continue
		}
		m.stamp.Slots[i].Role = retiredRole
		if _, err := m.dropIfUnused(ctx, tx, i); err != nil {
			return err
		}
	}
	return nil
}

// ensureColumn makes sure that the table has a column for c.
func (m *mirror) ensureColumn(ctx context.Context, tx *sql.Tx, c column) error {
	d := m.table.dialect
	wanted, err := d.typeName(ctx, tx, c.typ)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(m.userColumns, func(u storedColumn) bool { return d.sameName(u.name, c.name) }) {
		return conflict(errColumn, "the results have a column %.60q, and so does one that was added to the table", c.name)
	}
	i := slices.IndexFunc(m.bindings, func(b binding) bool { return b.typeName != "" && d.sameName(b.name, c.name) })
	if i >= 0 {
		kept, err := m.reuseOrDropColumn(ctx, tx, i, c, wanted)
		if kept || err != nil {
			return err
		}
	}
	m.addSlot(c, wanted)
	return exec(ctx, tx, "ALTER TABLE %s ADD COLUMN %s %s", m.table.name, quoteName(c.name), wanted)
}

// reuseOrDropColumn ties a slot to c, or else removes its column to make way for one of the wanted type.
func (m *mirror) reuseOrDropColumn(ctx context.Context, tx *sql.Tx, i int, c column, wanted string) (bool, error) {
	s, stored := &m.stamp.Slots[i], m.bindings[i].typeName
	// A user may have refined the type, and a source may have had no values to tell it by.
	unchanged := wanted == s.Type || wanted == stored ||
		c.typ.Scalar == table.VectorScalar && s.Role == outputRole ||
		c.typ.Scalar == table.UntypedScalar && m.layout.Types != nil
	if !unchanged {
		removed, err := m.dropIfUnused(ctx, tx, i)
		if removed || err != nil {
			return false, err
		}
		if !m.table.dialect.holds(stored, wanted) {
			return false, conflict(errColumn, "its column %.60q is of type %s, and the results now need %s",
				c.name, stored, wanted)
		}
		s.Type = wanted
	}
	s.Role = m.roleOf(c)
	m.bindings[i].column = c
	return true, nil
}

// dropIfUnused drops a slot's column, unless it holds earlier rows' values or a
// user's, or something in the database depends on it.
func (m *mirror) dropIfUnused(ctx context.Context, tx *sql.Tx, i int) (removed bool, err error) {
	if m.layout.Key != "" {
		return false, nil
	}
	edited := false
	err = m.scan(ctx, tx, "", func(r *storedRow) error {
		edited = edited || r.edited(i)
		return nil
	})
	if err != nil || edited {
		return false, err
	}
	removed, err = execInSavepoint(ctx, tx, "ALTER TABLE %s DROP COLUMN %s", m.table.name, quoteName(m.bindings[i].name))
	if removed {
		m.stamp.Slots[i], m.bindings[i] = slot{}, binding{column: column{index: -1}}
	}
	return removed, err
}
