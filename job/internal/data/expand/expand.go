// Package expand makes several rows of each row of an input: one for each piece
// of a long text, and one for each time that a row is to be asked.
package expand

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/job/internal/data/table"
)

// The limits of the steps. docs/files.md repeats them.
const (
	// MaxRepeat is well above what a vote or a pass@k needs, and keeps a slip of the finger from filling the disk.
	MaxRepeat = 1000
	// MaxChunk is more characters than any model's context holds.
	MaxChunk = 10_000_000
)

// Steps say how to make rows. The zero value leaves them as they are.
type Steps struct {
	// Chunk is COLUMN=N, for a row for each piece of at most N characters of that column.
	Chunk string
	// Repeat is how many rows are made of each row or piece.
	Repeat int
}

// Check refuses steps that make no sense for a request that needs the given
// columns. Its errors name settings in backquotes.
func (s Steps) Check(need []string) error {
	if s.Repeat < 0 || s.Repeat > MaxRepeat {
		return fmt.Errorf("`repeat` must be from 1 to %d", MaxRepeat)
	}
	if s.Chunk == "" {
		return nil
	}
	column, size := s.parseChunk()
	if column == "" || size < 1 || size > MaxChunk {
		return fmt.Errorf("`chunk` must be COLUMN=N, such as text=8000, with N from 1 to %d characters", MaxChunk)
	}
	if table.Match(need, column) < 0 {
		return fmt.Errorf("`chunk` cuts %.60q, which the prompt does not use, so all the pieces would ask the same; "+
			"cut one of %s", column, table.List(need))
	}
	return nil
}

// ChunkedColumn returns the name of the column that is cut, or "".
func (s Steps) ChunkedColumn() string {
	column, _ := s.parseChunk()
	return column
}

// parseChunk returns zeros for what cannot be parsed. The name of a column may hold an equals sign.
func (s Steps) parseChunk() (column string, size int) {
	i := strings.LastIndex(s.Chunk, "=")
	size, _ = strconv.Atoi(strings.TrimSpace(s.Chunk[i+1:]))
	return strings.TrimSpace(s.Chunk[:max(i, 0)]), size
}

// Apply returns the rows that the steps make of those of r, which was opened
// with the same needed columns. The steps must have passed [Steps.Check].
func (s Steps) Apply(r table.Reader, need []string) table.Reader {
	if s.Chunk != "" {
		column, size := s.parseChunk()
		r = &chunks{numbered: numbered{Reader: r, name: "chunk"}, need: need, column: table.Match(need, column), size: size}
	}
	if s.Repeat > 0 {
		r = &repeats{numbered: numbered{Reader: r, name: "repeat"}, times: s.Repeat}
	}
	return r
}

// numbered holds a row of its source, with one more column that counts the rows which are made of it.
type numbered struct {
	table.Reader
	name string
	// place is that column's: after those of the first row. Columns that the source gains later follow it.
	place int
	row   table.Row
	count int // of the rows that have been made of row
}

// advance takes the source's next row.
func (n *numbered) advance() error {
	row, err := n.Read()
	if err != nil {
		return err
	}
	if n.row.Cells == nil {
		n.place = len(row.Cells)
	}
	row.Cells = slices.Insert(append(n.row.Cells[:0], row.Cells...), n.place, table.Cell{})
	row.Needed = append(n.row.Needed[:0], row.Needed...)
	n.row, n.count = row, 0
	return nil
}

// next returns the row under its next number.
func (n *numbered) next() table.Row {
	n.count++
	n.row.Cells[n.place] = table.Cell{Kind: table.JSON, Value: strconv.Itoa(n.count)}
	return n.row
}

// Header gives the new column the prefix sluice_ if the source has one of its name.
func (n *numbered) Header() *table.Header {
	h := *n.Reader.Header()
	place := n.place
	if n.row.Cells == nil {
		place = len(h.Names)
	}
	name := n.name
	for slices.ContainsFunc(h.Names, func(taken string) bool { return strings.EqualFold(taken, name) }) {
		name = "sluice_" + name
	}
	types := make([]table.Type, len(h.Names))
	copy(types, h.Types)
	h.Names = slices.Insert(slices.Clone(h.Names), place, name)
	h.Types = slices.Insert(types, place, table.Type{Scalar: table.IntegerScalar})
	return &h
}

// repeats gives each row several times.
type repeats struct {
	numbered
	times int
}

func (r *repeats) Read() (table.Row, error) {
	if r.count == 0 || r.count == r.times {
		if err := r.advance(); err != nil {
			return table.Row{}, err
		}
	}
	row := r.next()
	row.Repeat = r.count
	return row, nil
}
