package table

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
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

// A source is the part of a Reader that knows one format.
type source interface {
	// next fills in the next row that is not blank, or returns io.EOF.
	next(*Row) error
}

// A Reader streams the rows of a file. It is not safe for concurrent use.
type Reader struct {
	source source
	layout *layout
	format Format
	sheet  string
	row    Row
	err    error
	opened []io.Closer
}

// Open opens the file at path and finds its header. A fault in the file is an
// [*Error] or a [*ColumnError]; neither names the file.
func Open(path string, opts Options) (*Reader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	named, _ := FormatOf(path)
	r := &Reader{format: named, opened: []io.Closer{file}}
	return r.start(file, opts)
}

// NewReader is like [Open] for a stream, such as standard input.
func NewReader(in io.Reader, opts Options) (*Reader, error) {
	return new(Reader).start(in, opts)
}

func (r *Reader) start(in io.Reader, opts Options) (*Reader, error) {
	if err := r.openSource(in, opts); err != nil {
		r.Close()
		return nil, err
	}
	r.row.Needed = make([]string, len(opts.Need))
	return r, nil
}

func (r *Reader) openSource(in io.Reader, opts Options) error {
	buffered := bufio.NewReader(in)
	magic, err := buffered.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	switch {
	case bytes.Equal(magic, []byte("\xd0\xcf\x11\xe0")):
		return fault(ErrSyntax, 0, "save it as .xlsx without a password", "this is an old .xls workbook, or one with a password")
	case opts.Format != "":
		if r.format, err = ParseFormat(string(opts.Format)); err != nil {
			return err
		}
	case bytes.Equal(magic, []byte("PK\x03\x04")):
		r.format = XLSX
	}
	if r.format == XLSX {
		return r.openWorkbook(in, buffered, opts)
	}
	if opts.Sheet != "" {
		return fault(ErrOption, 0, "leave out --sheet", "only a workbook has sheets")
	}

	text, err := newLines(buffered, opts.Encoding)
	if err != nil {
		return err
	}
	if _, err := text.peek(0); errors.Is(err, io.EOF) {
		return errEmpty
	}
	if r.format == "" {
		r.format = CSV
		if startsAsJSON(text) {
			r.format = JSONL
		}
	}
	if r.format == JSONL {
		r.source, r.layout, err = openJSONLines(text, opts)
	} else {
		r.source, r.layout, err = openSeparated(text, r.format, opts)
	}
	return err
}

func (r *Reader) openWorkbook(in, buffered io.Reader, opts Options) error {
	// A zip archive is read from its end, so a stream has to be kept whole first.
	file, size, ok := regularFile(in)
	if !ok {
		spool, err := newTempFile()
		if err != nil {
			return err
		}
		r.opened = append(r.opened, spool)
		if size, err = io.Copy(spool, io.LimitReader(buffered, maxUnzipped+1)); err != nil {
			return err
		}
		if size > maxUnzipped {
			return errWorkbookSize
		}
		file = spool.File
	}
	book, err := openWorkbook(file, size)
	if err != nil {
		return err
	}
	r.opened = append(r.opened, &book.texts)
	sheet, err := book.choose(opts)
	if err != nil {
		return err
	}
	r.source, r.layout, r.sheet = sheet, sheet.layout, sheet.name
	return nil
}

func regularFile(in io.Reader) (file *os.File, size int64, ok bool) {
	if file, ok = in.(*os.File); !ok {
		return nil, 0, false
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, 0, false
	}
	return file, info.Size(), true
}

// Columns returns the names of the columns. No two are equal, but they may
// differ only in case. A later row can add columns at the end, so the list is
// complete only after Read has returned io.EOF.
func (r *Reader) Columns() []string { return slices.Clip(r.layout.names) }

// HeaderLine returns the line of the header, or 0 if the file has none. What
// stands above it is not read.
func (r *Reader) HeaderLine() int { return r.layout.line }

// Sheet returns the name of the sheet that is being read, if any.
func (r *Reader) Sheet() string { return r.sheet }

// Read returns the next row that is not blank, or io.EOF. A fault in the file
// is an [*Error]. A needed key that no JSON line has is a [*ColumnError] in
// place of io.EOF; in the other formats Open reports it. Every error is final.
func (r *Reader) Read() (Row, error) {
	if r.err == nil {
		r.err = r.source.next(&r.row)
	}
	if r.err != nil {
		return Row{}, r.err
	}
	return r.row, nil
}

// Close releases what the Reader opened.
func (r *Reader) Close() error {
	var errs []error
	for _, c := range r.opened {
		errs = append(errs, c.Close())
	}
	r.opened, r.err = nil, os.ErrClosed
	return errors.Join(errs...)
}
