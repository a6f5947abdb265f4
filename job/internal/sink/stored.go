package sink

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A storedTable is a table as it stands in its database.
type storedTable struct {
	table *Table
	stamp stamp
	// bindings has one for each slot of the stamp.
	bindings []binding
	// userColumns are those that the job does not write.
	userColumns []storedColumn
	// positionsChecked is set once the rows have been found to be where the companion has them.
	positionsChecked bool
}

// A binding ties a slot to a column of the results and to one of the table.
type binding struct {
	column          // Its index is -1 if the results no longer have it, and its name "" if the table has not.
	typeName string // It is the type in the table.
}

// bindSlots finds the stamp's slots in the table. They are not yet tied to the
// results. A slot whose column a user has removed is given up.
func (s *storedTable) bindSlots(found catalog) {
	others := slices.Clone(found.columns)
	take := func(name string) (c storedColumn) {
		i := slices.IndexFunc(others, func(c storedColumn) bool { return s.table.dialect.sameName(c.name, name) })
		if i >= 0 && name != "" {
			c = others[i]
			others = slices.Delete(others, i, i+1)
		}
		return c
	}
	take(s.stamp.Position)
	s.bindings = nil
	for i, known := range s.stamp.Slots {
		stored := take(known.Name)
		if stored.name == "" {
			s.stamp.Slots[i] = slot{}
		}
		s.bindings = append(s.bindings, binding{column{name: stored.name, index: -1}, stored.typeName})
	}
	s.userColumns = others
}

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
	answer   sql.NullString
	base     fingerprint

	bindings []binding
}

// edited reports whether a cell is not what the job left there.
func (r *storedRow) edited(slot int) bool {
	return r.bindings[slot].typeName != "" && r.hashAt(slot) != r.base.at(slot)
}

// hashAt returns the hash of a cell. Format 2 hashed all texts as they were spelt.
func (r *storedRow) hashAt(slot int) uint32 {
	hash := hashValue(r.values[slot])
	if hash == r.base.at(slot) {
		return hash
	}
	return hashMeaning(r.values[slot], r.bindings[slot].typeName)
}

// hasAnswerOf reports whether a row of a keyed table was written with the answer that it is to have. Format 2 kept
// only the request.
func (r *storedRow) hasAnswerOf(next *row) bool {
	return next.answer != "" && bytes.Equal(r.request, next.request[:]) &&
		(!r.answer.Valid || r.answer.String == next.answer)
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
func (s *storedTable) scan(ctx context.Context, tx *sql.Tx, condition string, use func(*storedRow) error) error {
	r := &storedRow{values: make([]any, len(s.bindings)), bindings: s.bindings}
	expressions := []string{
		s.position(), s.annotated(), "coalesce(w.identity, 0)", "coalesce(w.sent, 0)",
		"w.request", s.answerColumn(), "w.cells",
	}
	targets := []any{
		&r.position, &r.annotated, (*int64)(&r.identity), &r.sent,
		&r.request, &r.answer, (*[]byte)(&r.base),
	}
	for i, b := range s.bindings {
		if b.typeName != "" {
			expressions = append(expressions, s.table.dialect.stored("t."+quoteName(b.name)))
			targets = append(targets, &r.values[i])
		}
	}
	query := fmt.Sprintf("SELECT %s FROM %s AS t LEFT JOIN %s AS w ON w.position = %s",
		strings.Join(expressions, ", "), s.table.name, s.table.companion, s.position())
	order := " ORDER BY " + s.position()
	if condition == "" {
		query += order
	} else {
		query += " WHERE " + condition + order + " " + s.table.dialect.rowLock()
	}
	return eachRow(ctx, tx, query, nil, targets, func() error { return use(r) })
}

// position is the expression for the position of a row of t.
func (s *storedTable) position() string { return "t." + quoteName(s.stamp.Position) }

// annotated is the expression for [storedRow.annotated]. A column's default is
// nobody's work. One that calls a function is not evaluated, and so counts as work.
func (s *storedTable) annotated() string {
	conditions := []string{"1 = 0"}
	for _, c := range s.userColumns {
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
func (s *storedTable) inputHashes(r *storedRow) (now, written uint64) {
	for i, slot := range s.stamp.Slots {
		if slot.Role == inputRole {
			now = mix(now, uint64(r.hashAt(i)))
			written = mix(written, uint64(r.base.at(i)))
		}
	}
	return now, written
}

// checkPositions refuses a table whose rows have been renumbered, as a program does
// that sorts a table and saves it anew. Such a row holds the input of another
// position, and that position no longer does. It calls use with each row.
func (s *storedTable) checkPositions(ctx context.Context, tx *sql.Tx, use func(*storedRow) error) error {
	changed, vacated := map[uint64]bool{}, map[uint64]bool{}
	err := s.scan(ctx, tx, "", func(r *storedRow) error {
		if now, written := s.inputHashes(r); now != written {
			changed[now], vacated[written] = true, true
		}
		return use(r)
	})
	if err == nil && len(changed) > 0 {
		err = s.addDeleted(ctx, tx, vacated)
	}
	if err != nil {
		return err
	}
	for hash := range changed {
		if vacated[hash] {
			return conflict(errUntraceable, "its rows were renumbered, so your changes cannot be told from the job's")
		}
	}
	s.positionsChecked = true
	return nil
}

// addDeleted adds the hash of the input of each position that has no row any more.
func (s *storedTable) addDeleted(ctx context.Context, tx *sql.Tx, hashes map[uint64]bool) error {
	r := &storedRow{values: make([]any, len(s.bindings))}
	query := fmt.Sprintf("SELECT cells FROM %s AS w WHERE NOT EXISTS (SELECT 1 FROM %s AS t WHERE %s = w.position)",
		s.table.companion, s.table.name, s.position())
	return eachRow(ctx, tx, query, nil, []any{(*[]byte)(&r.base)}, func() error {
		_, written := s.inputHashes(r)
		hashes[written] = true
		return nil
	})
}
