package table

import (
	"errors"
	"io"
)

// Options say how to read a file. The zero value reads a file with a header.
type Options struct {
	// Format overrides the file's extension. With neither, the first bytes
	// tell a workbook and JSON Lines from separated text.
	Format Format
	// Need lists the columns that the prompt uses. The header is the first
	// row that has them all, as [Match] compares names.
	Need []string
	// Columns names the columns of a file that has no header (--columns).
	Columns []string
	// Encoding names the encoding of a text file (--encoding). The default is
	// UTF-8, and a byte-order mark overrides it.
	Encoding string
	// Sheet names the sheet of a workbook (--sheet). By default it is the only
	// visible sheet that has the needed columns.
	Sheet string
}

// A Reader streams the rows of a file. It is not safe for concurrent use.
type Reader struct{}

// Open opens the file at path and finds its header.
func Open(path string, opts Options) (*Reader, error) { return nil, errors.ErrUnsupported }

// NewReader is like [Open] for a stream, such as standard input.
func NewReader(in io.Reader, opts Options) (*Reader, error) { return nil, errors.ErrUnsupported }

// Columns returns the names of the columns: none is empty, and no two are
// equal. In JSON Lines and workbooks a later row can add columns at the end,
// so the list is complete only after Read has returned io.EOF.
func (r *Reader) Columns() []string { return nil }

// Format returns the format that is being read.
func (r *Reader) Format() Format { return "" }

// Sheet returns the name of the sheet that is being read, if any.
func (r *Reader) Sheet() string { return "" }

// Read returns the next row that is not blank, or io.EOF. A fault in the file
// is an [*Error]. A needed key that no JSON line has is a [*ColumnError] in
// place of io.EOF; in the other formats Open reports it.
func (r *Reader) Read() (Row, error) { return Row{}, io.EOF }

// Close releases what the Reader opened.
func (r *Reader) Close() error { return nil }

// Match returns the index of the column that name stands for, or -1. An exact
// match wins; otherwise case, spaces, hyphens and underscores are ignored.
func Match(columns []string, name string) int { return -1 }

// An Error is a fault in a file, or something that a format cannot hold.
type Error struct {
	Line   int    // 0 if the fault is not on one line
	Err    error  // the kind of fault, for errors.Is
	Cause  string // what is wrong
	Remedy string // what to do about it
}

func (e *Error) Error() string { return e.Cause }

// A ColumnError reports needed columns that a file does not have.
type ColumnError struct {
	Missing []string // the needed columns that were not found
	Columns []string // the columns that the file has
}

func (e *ColumnError) Error() string { return "" }

// WriteOptions say how to write a file.
type WriteOptions struct {
	Format  Format
	Columns []string
	// Unguarded writes CSV and TSV text as it is, even if a spreadsheet would
	// run it as a formula.
	Unguarded bool
}

// A Writer streams rows to a file. It buffers, and is not safe for concurrent use.
type Writer struct{}

// NewWriter starts a file on out, with a header if the format has one.
func NewWriter(out io.Writer, opts WriteOptions) (*Writer, error) { return nil, errors.ErrUnsupported }

// Write adds a row. Cells missing at its end are Absent. What the format cannot
// hold is an [*Error], never cut.
func (w *Writer) Write(cells []Cell) error { return nil }

// Close completes the file, and leaves out open. Call it after a failed Write too.
func (w *Writer) Close() error { return nil }

// Guarded returns how many cells were given a leading apostrophe to keep a
// spreadsheet from running them.
func (w *Writer) Guarded() int { return 0 }
