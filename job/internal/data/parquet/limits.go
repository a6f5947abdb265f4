package parquet

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sluice/sluice/job/internal/data/table"
)

// maxPageItems is the most items of lists that fit into a row, where each takes a character and a comma.
const maxPageItems = table.MaxRowBytes / 2

// checkChunks refuses what a sound file may hold and the reader cannot take, before any page is decoded.
func checkChunks(f *parquet.File) error {
	for _, group := range f.Metadata().RowGroups {
		for _, column := range group.Columns {
			chunk := &column.MetaData
			if _, err := parquet.LookupCompressionCodec(chunk.Codec).Encode(nil, nil); err != nil {
				return unsupported(fmt.Sprintf("the compression %v", chunk.Codec))
			}
			hasLongLists := chunk.NumValues > group.NumRows && chunk.NumValues > maxPageItems
			if !hasLongLists {
				continue
			}
			if err := checkPages(f, chunk); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkPages reads the headers of a chunk's pages. A page is decoded whole, and a few bytes can stand for any
// number of equal items.
func checkPages(file io.ReaderAt, chunk *format.ColumnMetaData) error {
	start := chunk.DataPageOffset
	if chunk.DictionaryPageOffset > 0 {
		start = min(start, chunk.DictionaryPageOffset)
	}
	in := bufio.NewReader(io.NewSectionReader(file, start, chunk.TotalCompressedSize))
	decoder := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(in))
	for {
		var header format.PageHeader
		if decoder.Decode(&header) != nil {
			return nil // The chunk ends here, or is damaged, which reading it reports.
		}
		if max(header.DataPageHeader.V.NumValues, header.DataPageHeaderV2.V.NumValues) > maxPageItems {
			return table.Fault(table.ErrLimit, 0, "shorten its lists, or write the file with smaller row groups",
				"a row or a page of column %.60q is larger than %d MiB", chunk.PathInSchema[0], table.MaxRowBytes>>20)
		}
		if _, err := in.Discard(int(header.CompressedPageSize)); err != nil {
			return damaged(err)
		}
	}
}

func unsupported(feature string) error {
	return table.Fault(table.ErrKind, 0, "write it again with the default settings of pandas, Polars or DuckDB",
		"the file uses a part of Parquet that is not supported: %.200s", feature)
}

// damaged words an error of the library.
func damaged(cause error) error {
	if errors.Is(cause, encoding.ErrNotSupported) {
		return unsupported(cause.Error())
	}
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
