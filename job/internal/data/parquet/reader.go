// Package parquet reads and writes Parquet files as rows of cells.
package parquet

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sluice/sluice/job/internal/data/table"
)

// rowsAtOnce is how many rows are decoded together. More are no faster.
const rowsAtOnce = 64

// A page is decoded whole, and DuckDB writes pages of up to 100 MB. Go would let
// as much garbage gather again, and keep the last page while it reads the next,
// which more than doubles a job's memory. So while a large page is held, garbage
// is collected early.
const (
	largePageBytes = 16 << 20
	collectEvery   = 4 << 20 // bytes of rows
)

type reader struct {
	header *table.Header
	fields []*field
	groups []parquet.RowGroup // those that are not begun yet
	rows   parquet.Rows       // of the current group
	buffer []parquet.Row
	unread []parquet.Row // the rest of buffer
	values leaves
	row    table.Row

	largePages  bool
	uncollected int // bytes of rows since the last collection
}

// Open is [NewReader] for a [table.File].
func Open(file table.File, opts table.Options) (table.Reader, error) {
	whole, size, err := file.Whole()
	if err != nil {
		return nil, err
	}
	return NewReader(whole, size, opts.Need)
}

// NewReader opens a file. Lists, maps and structs are read as JSON.
func NewReader(file io.ReaderAt, size int64, need []string) (_ table.Reader, err error) {
	if size == 0 {
		return nil, table.EmptyFile()
	}
	defer catchDamage(&err)
	f, err := parquet.OpenFile(file, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, damaged(err)
	}
	r := &reader{
		groups: slices.DeleteFunc(slices.Clone(f.RowGroups()), isEmpty),
		buffer: make([]parquet.Row, rowsAtOnce),
		values: make(leaves, len(f.Schema().Columns())),
	}
	r.largePages = slices.ContainsFunc(f.Metadata().RowGroups, mayHaveLargePages)
	var names []string
	var types []table.Type
	for _, column := range f.Root().Columns() {
		field := newField(column)
		r.fields = append(r.fields, field)
		names = append(names, field.name)
		types = append(types, field.columnType())
	}
	r.header, err = table.NewTypedHeader(names, types, need)
	if err != nil {
		return nil, err
	}
	return r, nil
}

// isEmpty finds the group that pyarrow writes for a table without rows, whose pages are nowhere.
func isEmpty(group parquet.RowGroup) bool { return group.NumRows() == 0 }

// mayHaveLargePages goes by the mean size of a column's pages. A file that does
// not count them may have only one.
func mayHaveLargePages(group format.RowGroup) bool {
	return slices.ContainsFunc(group.Columns, func(c format.ColumnChunk) bool {
		var pages int64
		for _, stats := range c.MetaData.EncodingStats {
			pages += int64(stats.Count)
		}
		return c.MetaData.TotalUncompressedSize/max(pages, 1) > largePageBytes
	})
}

func damaged(cause error) error {
	return table.Fault(table.ErrSyntax, 0, "write or copy it again",
		"the file is damaged, encrypted or not Parquet (%.200q)", cause.Error())
}

// catchDamage turns a panic into an error. The library trusts the lengths and
// types that a file declares, and panics where they are wrong.
func catchDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = damaged(fmt.Errorf("%v", cause))
	}
}

func (r *reader) Header() *table.Header { return r.header }

func (r *reader) Read() (_ table.Row, err error) {
	defer catchDamage(&err)
	for len(r.unread) == 0 {
		if err := r.fill(); err != nil {
			return table.Row{}, err
		}
	}
	r.unread[0].Range(func(column int, values []parquet.Value) bool {
		r.values[column] = values
		return true
	})
	r.unread = r.unread[1:]
	r.row.Line++
	r.row.Cells = r.row.Cells[:0]
	for _, field := range r.fields {
		cell := field.read(r.values)
		r.row.Cells = append(r.row.Cells, cell)
		r.uncollected += len(cell.Value)
	}
	if r.largePages && r.uncollected > collectEvery {
		r.uncollected = 0
		runtime.GC()
	}
	r.header.Complete(&r.row)
	return r.row, table.CheckSize(r.row)
}

// fill decodes more rows, or moves on to the next group of them.
func (r *reader) fill() error {
	if r.rows == nil {
		if len(r.groups) == 0 {
			return io.EOF
		}
		r.rows, r.groups = r.groups[0].Rows(), r.groups[1:]
	}
	n, err := r.rows.ReadRows(r.buffer)
	r.unread = r.buffer[:n]
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return damaged(err)
	case n == 0:
		// Rows point into their group's pages, so it is closed only once they are used.
		return r.Close()
	}
	return nil
}

func (r *reader) Close() error {
	if r.rows == nil {
		return nil
	}
	rows := r.rows
	r.rows, r.unread = nil, nil
	clear(r.buffer)
	clear(r.values)
	err := rows.Close()
	if r.largePages {
		debug.FreeOSMemory()
	}
	return err
}
