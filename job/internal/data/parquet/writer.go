package parquet

import (
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/sluice/sluice/job/internal/data/table"
)

// groupBytes bounds a row group, which is held in memory until it is complete.
const groupBytes = 16 << 20

type writer struct {
	out    *parquet.GenericWriter[struct{}]
	fields []*field
	// exact tells of each field whether its values were found to read back as they are.
	exact  []bool
	values *leaves
	row    parquet.Row
	line   int
	size   int // of the values in the current row group
}

// Create starts a file. It goes through the rows once, to find a type for each column.
func Create(out io.Writer, o table.Output) (table.Writer, error) {
	columns, err := observe(o)
	if err != nil {
		return nil, err
	}
	w, root, metadata := new(writer), newGroup(), newMetadata(o.Metadata)
	for i, c := range columns {
		node, unchanged := c.settle()
		if unchanged {
			node = metadata.keep(o.Names[i], c.Parquet, node)
		}
		root.add(o.Names[i], node)
		w.exact = append(w.exact, c.preferred != nil && c.Parquet != "")
	}
	w.fields, w.values = newFields(root.fields...)
	// Snappy and the first version of data pages are what every reader takes.
	options := []parquet.WriterOption{
		parquet.NewSchema("results", root),
		parquet.Compression(&parquet.Snappy), parquet.DataPageVersion(1), parquet.DefaultEncoding(&parquet.Plain),
	}
	for key, value := range metadata.forFile(root.fields) {
		options = append(options, parquet.KeyValueMetadata(key, value))
	}
	w.out = parquet.NewGenericWriter[struct{}](out, append(options, withoutFloat16Bounds(root, nil)...)...)
	return w, nil
}

func observe(o table.Output) ([]*column, error) {
	columns := make([]*column, len(o.Names))
	types := make([]table.Type, len(o.Names))
	copy(types, o.Types)
	for i, t := range types {
		columns[i] = newColumn(t)
	}
	return columns, o.Each(func(cells []table.Cell) error {
		for i, cell := range cells {
			columns[i].observe(cell)
		}
		return nil
	})
}

// withoutFloat16Bounds keeps the library from stating the least and the greatest of such values. It would compare
// them as bytes, and a query would then pass over rows that it wants.
func withoutFloat16Bounds(node parquet.Node, path []string) (options []parquet.WriterOption) {
	if _, is := node.Type().(float16Type); is {
		return []parquet.WriterOption{parquet.SkipPageBounds(path...), parquet.SkipPageStatistics(path...)}
	}
	for _, child := range node.Fields() {
		options = append(options, withoutFloat16Bounds(child, append(slices.Clip(path), child.Name()))...)
	}
	return options
}

func (w *writer) Write(cells []table.Cell) error {
	w.line++
	w.values.reset()
	for i, cell := range cells {
		w.values.misfit = false
		w.fields[i].write(w.values, cell, 0)
		if w.values.misfit && !w.exact[i] {
			return table.Fault(table.ErrSyntax, w.line, "write the file again",
				"column %.60q changed while it was being written", w.fields[i].name)
		}
		w.size += len(cell.Value) + 1
	}
	w.row = w.row[:0]
	for _, leaf := range w.values.all {
		w.row = append(w.row, leaf.values...)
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

func (w *writer) Close() error { return w.out.Close() }
