// Package parquet reads and writes Parquet files as rows of cells.
package parquet

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sluice/sluice/job/internal/data/garbage"
	"github.com/sluice/sluice/job/internal/data/table"
)

type reader struct {
	header *table.Header
	fields []*field
	values *leaves
	groups []parquet.RowGroup // those that are not begun yet
	unread int64              // rows of the current group
	row    table.Row

	// A page is decoded whole, and DuckDB writes pages of up to 100 MB.
	pageBytes int
	pacer     garbage.Pacer
}

// Open reads a file. Lists, maps and structs are read as JSON.
func Open(file table.File, opts table.Options) (_ table.Reader, err error) {
	whole, size, err := file.Whole()
	if err != nil {
		return nil, err
	}
	if size == 0 {
		return nil, table.EmptyFile()
	}
	defer catchDamage(&err)
	f, err := parquet.OpenFile(whole, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, damaged(err)
	}
	if err := checkChunks(f); err != nil {
		return nil, err
	}
	r := &reader{groups: slices.DeleteFunc(slices.Clone(f.RowGroups()), isEmpty), pageBytes: pageBytes(f.Metadata())}
	columns := columnsOf(f)
	r.fields, r.values = newFields(columns...)
	names, types := make([]string, len(columns)), make([]table.Type, len(columns))
	for i, field := range r.fields {
		names[i], types[i] = field.name, field.columnType()
		if types[i].Parquet, err = columns[i].(*fileNode).encode(); err != nil {
			return nil, damaged(err)
		}
	}
	if r.header, err = table.NewTypedHeader(names, types, opts.Need); err != nil {
		return nil, err
	}
	r.header.Metadata, err = readMetadata(f, r.header)
	return r, err
}

// isEmpty finds the group that pyarrow writes for a table without rows, whose pages are nowhere.
func isEmpty(group parquet.RowGroup) bool { return group.NumRows() == 0 }

// pageBytes returns the mean size of the pages in the column that has the
// largest. A file that does not count them may have only one.
func pageBytes(file *format.FileMetaData) (largest int) {
	for _, group := range file.RowGroups {
		for _, c := range group.Columns {
			var pages int64
			for _, stats := range c.MetaData.EncodingStats {
				pages += int64(stats.Count)
			}
			largest = max(largest, int(c.MetaData.TotalUncompressedSize/max(pages, 1)))
		}
	}
	return largest
}

func (r *reader) Header() *table.Header { return r.header }

func (r *reader) Read() (_ table.Row, err error) {
	defer catchDamage(&err)
	if r.unread == 0 {
		if err := r.nextGroup(); err != nil {
			return table.Row{}, err
		}
	}
	r.unread--
	r.row.Line++
	r.row.Cells, r.values.size = r.row.Cells[:0], 0
	for _, field := range r.fields {
		r.row.Cells = append(r.row.Cells, field.read(r.values))
	}
	if errors.Is(r.values.err, errTooLarge) {
		return table.Row{}, table.RowTooLarge(r.row.Line)
	}
	if r.values.err != nil {
		return table.Row{}, damaged(r.values.err)
	}
	r.pacer.Made(r.values.size, r.pageBytes)
	r.header.Complete(&r.row)
	return r.row, table.CheckSize(r.row)
}

// nextGroup moves on to the next group of rows, or returns io.EOF.
func (r *reader) nextGroup() error {
	if err := r.Close(); err != nil || len(r.groups) == 0 {
		return cmp.Or(err, io.EOF)
	}
	for i, chunk := range r.groups[0].ColumnChunks() {
		r.values.all[i] = leaf{
			values: make([]parquet.Value, 0, valuesAtOnce),
			source: parquet.NewColumnChunkValueReader(chunk),
		}
	}
	r.unread, r.groups = r.groups[0].NumRows(), r.groups[1:]
	return nil
}

func (r *reader) Close() (err error) {
	for _, leaf := range r.values.all {
		if leaf.source != nil {
			err = cmp.Or(err, leaf.source.Close())
		}
	}
	clear(r.values.all)
	garbage.Free(r.pageBytes)
	return err
}
