package engine

import (
	"database/sql"
	"strings"
)

// A statement costs as much as several rows, so rows are inserted in groups.
const (
	groupRows   = 32
	groupValues = 2000
)

// An Inserter adds rows to a table within one transaction.
type Inserter struct {
	tx         *sql.Tx
	head, tail string
	width      int
	group      int // rows in one statement
	stmt       *sql.Stmt
	values     []any
}

// NewInserter prepares to run "head VALUES (...) tail" for rows of width values.
func NewInserter(tx *sql.Tx, head string, width int, tail string) *Inserter {
	return &Inserter{tx: tx, head: head, tail: tail, width: width, group: max(1, min(groupRows, groupValues/width))}
}

// Add adds one row. It may not reach the table before Flush. Integers other
// than int64 are converted by reflection, which is slow.
func (in *Inserter) Add(values ...any) (err error) {
	in.values = append(in.values, values...)
	if len(in.values) < in.group*in.width {
		return nil
	}
	if in.stmt == nil {
		if in.stmt, err = in.tx.Prepare(in.query()); err != nil {
			return err
		}
	}
	_, err = in.stmt.Exec(in.values...)
	in.values = in.values[:0]
	return err
}

// Flush inserts the rows that Add has held back.
func (in *Inserter) Flush() error {
	if len(in.values) == 0 {
		return nil
	}
	_, err := in.tx.Exec(in.query(), in.values...)
	in.values = in.values[:0]
	return err
}

func (in *Inserter) query() string {
	row := ",(?" + strings.Repeat(",?", in.width-1) + ")"
	return in.head + " VALUES " + strings.Repeat(row, len(in.values)/in.width)[1:] + " " + in.tail
}
