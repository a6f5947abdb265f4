// Package keyed gives the rows of a job that has a key their IDs, and lays their cells out by the columns that the
// job has accumulated: those of earlier runs first, and then any new ones.
package keyed

import (
	"iter"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/data/record"
	"github.com/sluice/sluice/job/internal/data/table"
)

// MaxBytes is the longest key. PostgreSQL cannot index one of 2,700 bytes.
const MaxBytes = 2000

const remedy = "give each row its own, or choose another {option}"

// Columns are those of all the rows that a job has had.
type Columns struct {
	// Names and Types are as in a [table.Header]. Types are complete once [Columns.Finish] has returned.
	Names []string
	Types []table.Type
	// Key is the name of the key's column.
	Key string

	// earlier counts the columns of earlier runs, and places says where each of the input's is among all.
	earlier int
	places  []int
	// keyInInput is the index of the key among the input's columns.
	keyInInput int
}

// New starts from the columns of earlier runs. Rows without the key cannot be told apart, so those count as none.
func New(names []string, types []table.Type, key string) *Columns {
	i := table.Match(names, key)
	if i < 0 {
		return &Columns{Key: key, keyInInput: -1}
	}
	return &Columns{
		Names: slices.Clone(names), Types: slices.Clone(types), Key: names[i], earlier: len(names), keyInInput: -1,
	}
}

// Place returns a row of the input with its cells in their places, and its ID.
func (c *Columns) Place(header *table.Header, row table.Row) (table.Row, string, error) {
	if err := c.extend(header); err != nil {
		return row, "", err
	}
	id := row.Cells[c.keyInInput].Value
	switch {
	case strings.TrimSpace(id) == "":
		return row, "", table.Fault(table.ErrKey, row.Line, remedy, "the key %.60q is empty", c.Key).WithOption("key")
	case len(id) > MaxBytes:
		return row, "", table.Fault(table.ErrKey, row.Line, "choose another {option}",
			"the key %.60q has %d bytes, and the most is %d", c.Key, len(id), MaxBytes).WithOption("key")
	}
	cells := make([]table.Cell, len(c.Names))
	for i, cell := range row.Cells {
		cells[c.places[i]] = cell
	}
	row.Cells = cells
	return row, id, nil
}

// extend finds places for the columns that the input has gained.
func (c *Columns) extend(header *table.Header) error {
	for _, name := range header.Names[len(c.places):] {
		place := table.Place(c.Names[:c.earlier], name, header.Names, c.places)
		if place < 0 {
			place = len(c.Names)
			c.Names = append(c.Names, name)
		}
		c.places = append(c.places, place)
	}
	if c.keyInInput >= 0 {
		return nil
	}
	if c.keyInInput = table.Match(header.Names, c.Key); c.keyInInput < 0 {
		return &table.ColumnError{Missing: []string{c.Key}, Columns: header.Names}
	}
	c.Key = c.Names[c.places[c.keyInInput]]
	return nil
}

// Repeated describes two rows that have one ID.
func (c *Columns) Repeated(e *engine.RepeatedIDError) error {
	return table.Fault(table.ErrKey, e.Line, remedy, "the key %.60q is %.60q, as it is on line %d",
		c.Key, e.ID, e.FirstLine).WithOption("key")
}

// Reread returns a stored row, whose Needed has the named columns, and its ID. That is empty if it has none.
func (c *Columns) Reread(data []byte, need []string) (table.Row, string, error) {
	row, err := record.Decode(data)
	valueOf := func(name string) string {
		if i := table.Match(c.Names, name); i >= 0 && i < len(row.Cells) {
			return row.Cells[i].Value
		}
		return ""
	}
	row.Needed = make([]string, len(need))
	for i, name := range need {
		row.Needed[i] = valueOf(name)
	}
	if strings.TrimSpace(valueOf(c.Key)) == "" {
		return row, "", err
	}
	return row, valueOf(c.Key), err
}

// Finish takes the types of an input that has been read. Header is nil if it had not even columns. A column whose
// type changes becomes text if the new type does not hold its earlier values.
func (c *Columns) Finish(header *table.Header, earlier iter.Seq2[engine.Result, error]) error {
	if header == nil {
		return c.extend(&table.Header{Names: []string{c.Key}})
	}
	if err := c.extend(header); err != nil || header.Types == nil && c.Types == nil {
		return err
	}
	c.Types = append(c.Types, make([]table.Type, len(c.Names)-len(c.Types))...)
	var changed []int
	for i, place := range c.places {
		switch {
		case header.Types == nil:
			c.Types[place] = table.Type{}
		case header.Types[i].Scalar != table.UntypedScalar && !reflect.DeepEqual(c.Types[place], header.Types[i]):
			c.Types[place] = header.Types[i]
			if place < c.earlier {
				changed = append(changed, place)
			}
		}
	}
	return c.widen(changed, earlier)
}

func (c *Columns) widen(changed []int, earlier iter.Seq2[engine.Result, error]) error {
	if len(changed) == 0 {
		return nil
	}
	for result, err := range earlier {
		if err != nil {
			return err
		}
		cells, err := record.Cells(nil, result.Data)
		if err != nil {
			return err
		}
		changed = slices.DeleteFunc(changed, func(i int) bool {
			misfits := i < len(cells) && !c.Types[i].Holds(cells[i])
			if misfits {
				c.Types[i] = table.Type{Scalar: table.TextScalar}
			}
			return misfits
		})
		if len(changed) == 0 {
			break
		}
	}
	return nil
}
