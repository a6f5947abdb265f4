package parquet

import (
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/sluice/sluice/job/internal/data/table"
)

// groupBytes bounds a row group, which is held in memory until it is complete.
const groupBytes = 16 << 20

// The definition levels of a column. Every column and every item may be null.
const (
	nullLevel     = 0
	presentLevel  = 1 // a scalar, or a list that may be empty
	nullItemLevel = 2
	itemLevel     = 3
)

type writer struct {
	out      *parquet.GenericWriter[struct{}]
	columns  []Column
	types    []table.Type
	encoders []encoder
	row      parquet.Row
	line     int
	size     int // of the values in the current row group
}

// Create starts a file. It goes through the rows once, to find a type for each column.
func Create(out io.Writer, o table.Output) (table.Writer, error) {
	columns := make([]Column, len(o.Names))
	for i, name := range o.Names {
		columns[i].Name = name
		if i < len(o.Types) {
			columns[i].Type = o.Types[i]
		}
	}
	err := o.Each(func(cells []table.Cell) error {
		for i, cell := range cells {
			columns[i].Observe(cell)
		}
		return nil
	})
	return NewWriter(out, columns), err
}

// NewWriter starts a file. The columns must have observed all their values.
func NewWriter(out io.Writer, columns []Column) table.Writer {
	w := &writer{columns: columns}
	root := orderedGroup{Group: parquet.Group{}}
	for _, c := range columns {
		t := c.settled()
		node, encode := leaf(t, c.nanoseconds)
		if t.Scalar == table.VectorScalar {
			node = parquet.Leaf(parquet.FloatType)
		}
		if t.List || t.Scalar == table.VectorScalar {
			node = parquet.List(parquet.Optional(node))
		}
		root.add(c.Name, parquet.Optional(node))
		w.types = append(w.types, t)
		w.encoders = append(w.encoders, encode)
	}
	// Snappy and the first version of data pages are what every reader takes.
	w.out = parquet.NewGenericWriter[struct{}](out, parquet.NewSchema("results", root),
		parquet.Compression(&parquet.Snappy), parquet.DataPageVersion(1),
		parquet.DefaultEncoding(&parquet.Plain))
	return w
}

// An orderedGroup keeps its fields in the order of their adding, where a
// parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g *orderedGroup) add(name string, node parquet.Node) {
	g.Group[name] = node
	g.fields = append(g.fields, parquet.Group{name: node}.Fields()...)
}

func (g orderedGroup) Fields() []parquet.Field { return slices.Clone(g.fields) }

func (w *writer) Write(cells []table.Cell) error {
	w.line++
	w.row = w.row[:0]
	for i, cell := range cells {
		if !w.types[i].Holds(cell) {
			return table.Fault(table.ErrSyntax, w.line, "write the file again",
				"column %.60q changed while it was being written", w.columns[i].Name)
		}
		w.add(i, cell)
		w.size += len(cell.Value) + 1
	}
	if _, err := w.out.WriteRows([]parquet.Row{w.row}); err != nil {
		return err
	}
	if w.size < groupBytes {
		return nil
	}
	w.size = 0
	return w.out.Flush()
}

// add appends the values of one cell to the row.
func (w *writer) add(column int, cell table.Cell) {
	start := len(w.row)
	add := func(value parquet.Value, definition int) {
		repetition := min(len(w.row)-start, 1) // Each item after the first continues the list.
		w.row = append(w.row, value.Level(repetition, definition, column))
	}
	switch {
	case cell.IsNull():
		add(parquet.NullValue(), nullLevel)
	case cell.Kind == table.Vector:
		for _, n := range cell.Floats() {
			add(parquet.FloatValue(n), itemLevel)
		}
	case w.types[column].List:
		items, _ := cell.Items()
		for _, item := range items {
			if item.IsNull() {
				add(parquet.NullValue(), nullItemLevel)
			} else {
				add(w.encoders[column](item), itemLevel)
			}
		}
	default:
		add(w.encoders[column](cell), presentLevel)
	}
	if len(w.row) == start {
		add(parquet.NullValue(), presentLevel)
	}
}

func (w *writer) Close() error { return w.out.Close() }
