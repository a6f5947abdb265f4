package sink

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A storedRow is a row of the table, with its row of the companion.
type storedRow struct {
	position int64
	values   []any // one for each slot; nil if the slot has no column
	// annotated is set if a column that a user added has a value.
	annotated bool

	// These are zero for a row that the job did not write.
	identity identity
	sent     int64
	request  []byte
	base     fingerprint

	bindings []binding
}

// edited reports whether a cell is not what the job left there.
func (r *storedRow) edited(slot int) bool {
	return r.bindings[slot].typeName != "" && hashValue(r.values[slot]) != r.base.at(slot)
}

// holdsWork reports whether a user has written anything in the row.
func (r *storedRow) holdsWork() bool {
	for slot := range r.values {
		if r.edited(slot) {
			return true
		}
	}
	return r.annotated
}

// scan calls use with each row that meets a condition on t, or with all, in the
// order of their positions. It reuses the row.
func (m *Mirror) scan(ctx context.Context, tx *sql.Tx, condition string, use func(*storedRow) error) error {
	r := &storedRow{values: make([]any, len(m.bindings)), bindings: m.bindings}
	expressions := []string{
		m.position(), m.annotated(), "coalesce(w.identity, 0)", "coalesce(w.sent, 0)", "w.request", "w.cells",
	}
	targets := []any{&r.position, &r.annotated, (*int64)(&r.identity), &r.sent, &r.request, (*[]byte)(&r.base)}
	for i, b := range m.bindings {
		if b.typeName != "" {
			expressions = append(expressions, m.table.dialect.stored("t."+quoteName(b.name)))
			targets = append(targets, &r.values[i])
		}
	}
	query := fmt.Sprintf("SELECT %s FROM %s AS t LEFT JOIN %s AS w ON w.position = %s",
		strings.Join(expressions, ", "), m.table.name, m.table.companion, m.position())
	order := " ORDER BY " + m.position()
	if condition == "" {
		query += order
	} else {
		query += " WHERE " + condition + order + " " + m.table.dialect.rowLock()
	}
	return eachRow(ctx, tx, query, nil, targets, func() error { return use(r) })
}

// position is the expression for the position of a row of t.
func (m *Mirror) position() string { return "t." + quoteName(m.stamp.Position) }

// annotated is the expression for [storedRow.annotated]. A column's default is
// nobody's work. One that calls a function is not evaluated, and so counts as work.
func (m *Mirror) annotated() string {
	conditions := []string{"1 = 0"}
	for _, c := range m.userColumns {
		condition := "t." + quoteName(c.name) + " IS NOT NULL"
		if c.byDefault != "" && !strings.Contains(c.byDefault, "(") {
			condition += fmt.Sprintf(" AND CAST(t.%s AS text) IS DISTINCT FROM CAST((%s) AS text)",
				quoteName(c.name), c.byDefault)
		}
		conditions = append(conditions, condition)
	}
	return "(" + strings.Join(conditions, " OR ") + ")"
}

// among returns a condition that an expression is one of some positions.
func among(expression string, positions []int64) string {
	first, last := slices.Min(positions), slices.Max(positions)
	if last-first+1 == int64(len(positions)) {
		return fmt.Sprintf("%s BETWEEN %d AND %d", expression, first, last)
	}
	var list []byte
	for _, position := range positions {
		list = strconv.AppendInt(append(list, ','), position, 10)
	}
	return fmt.Sprintf("%s IN (%s)", expression, list[1:])
}

// inputHashes returns one hash of the row's input cells as they are, and one as
// the job wrote them.
func (m *Mirror) inputHashes(r *storedRow) (now, written uint64) {
	for i, s := range m.stamp.Slots {
		if s.Role == inputRole {
			now = mix(now, uint64(hashValue(r.values[i])))
			written = mix(written, uint64(r.base.at(i)))
		}
	}
	return now, written
}

// audit refuses a table whose rows have been renumbered, as a program does
// that sorts a table and saves it anew. Such a row holds the input of another
// position, and that position no longer does. It calls use with each row.
func (m *Mirror) audit(ctx context.Context, tx *sql.Tx, use func(*storedRow) error) error {
	strays, vacated := map[uint64]bool{}, map[uint64]bool{}
	err := m.scan(ctx, tx, "", func(r *storedRow) error {
		if now, written := m.inputHashes(r); now != written {
			strays[now], vacated[written] = true, true
		}
		return use(r)
	})
	if err == nil && len(strays) > 0 {
		err = m.addDeleted(ctx, tx, vacated)
	}
	if err != nil {
		return err
	}
	for hash := range strays {
		if vacated[hash] {
			return conflict(ErrUntraceable, "its rows were renumbered, so your changes cannot be told from the job's")
		}
	}
	m.audited = true
	return nil
}

// addDeleted adds the hash of the input of each position that has no row any more.
func (m *Mirror) addDeleted(ctx context.Context, tx *sql.Tx, hashes map[uint64]bool) error {
	r := &storedRow{values: make([]any, len(m.bindings))}
	query := fmt.Sprintf("SELECT cells FROM %s AS w WHERE NOT EXISTS (SELECT 1 FROM %s AS t WHERE %s = w.position)",
		m.table.companion, m.table.name, m.position())
	return eachRow(ctx, tx, query, nil, []any{(*[]byte)(&r.base)}, func() error {
		_, written := m.inputHashes(r)
		hashes[written] = true
		return nil
	})
}
