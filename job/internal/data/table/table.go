// Package table defines the rows that every source gives and every sink takes,
// and reads and writes the text formats: CSV, TSV, JSON Lines and JSON arrays.
//
// Rows are streamed in both directions and values are kept as written. A file
// that can be read in two ways gives an error that names the line and the
// remedy. docs/files.md states the rules for users.
package table

import "io"

// A Format is a kind of file.
type Format string

// The names of the formats, which package formats describes.
const (
	CSV       Format = "csv"
	TSV       Format = "tsv"
	JSONL     Format = "jsonl"
	JSONArray Format = "json"
	XLSX      Format = "xlsx"
	Parquet   Format = "parquet"
)

// A Row is one record of an input. The next Read reuses its slices; the
// strings in them stay valid.
type Row struct {
	// Line is the line of the file on which the row starts, or its number in a
	// source that has no lines, counted from 1.
	Line int
	// Cells has one cell for each column that the Reader knows so far.
	Cells []Cell
	// Needed has the value of each column in Options.Need, in that order.
	Needed []string
	// Repeat tells apart the copies of a row that is asked several times. It
	// counts from 1, and is 0 in a job without repeats.
	Repeat int
	// Fault says why a needed value could not be read, if that is so. The row
	// then fails alone, and no call is made for it.
	Fault string
	// FileHashes stands for the content of the files that go with the row, as
	// they were when it was read.
	FileHashes string
}

// UnreadableFile stands in [Row.FileHashes] for a file that could not be read.
const UnreadableFile = "unreadable"

// A Reader streams the rows of an input. It is not safe for concurrent use.
type Reader interface {
	// Read returns the next row, or io.EOF. A fault in the input is an
	// [*Error] or a [*ColumnError]. Every error is final.
	Read() (Row, error)
	// Header describes the columns. A later row can add a column or widen its
	// type, so the description is complete only after Read has returned io.EOF.
	Header() *Header
	Close() error
}

// A Writer streams rows to a file. It is not safe for concurrent use.
type Writer interface {
	// Write adds a row, which has one cell for each column. What the format
	// cannot hold is an [*Error], and is never cut.
	Write([]Cell) error
	// Close completes the file. It leaves the underlying writer open.
	Close() error
}

// A File is the content of an input.
type File interface {
	io.Reader
	// Whole gives access to all of it, for a format that is read from its end.
	Whole() (file io.ReaderAt, size int64, err error)
}

// An Output is what a file is to hold.
type Output struct {
	Names []string
	// Types and Metadata are as in a [Header].
	Types    []Type
	Metadata map[string]string
	// Unguarded writes CSV and TSV text as it is, even if a spreadsheet would
	// run it as a formula.
	Unguarded bool
	// Each calls use with the cells of each row, and stops at its first error.
	// It is called twice for a format that states its types before its rows.
	Each func(use func([]Cell) error) error
}

// Options say how to read an input. The zero value reads a file with a header.
type Options struct {
	// Format overrides the file's extension. With neither, the first bytes decide.
	Format Format
	// Need lists the columns that the prompt uses. The header is the first
	// row that has them all, as [Match] compares names.
	Need []string
	// Columns names the columns of a file that has no header.
	Columns []string
	// Encoding names the encoding of a text file. The default is UTF-8, and a
	// byte-order mark overrides it.
	Encoding string
	// Sheet names the sheet of a workbook. By default it is the only visible
	// sheet that has the needed columns.
	Sheet string
	// TrustQuotes takes every quoted CSV field for one value, even if its
	// lines look like rows that an unclosed quote has swallowed.
	TrustQuotes bool
}
