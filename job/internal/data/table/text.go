package table

import (
	"errors"
	"io"
)

// A textReader reads CSV, TSV or JSON Lines.
type textReader struct {
	next   func(*Row) error // It fills in the next row that is not blank.
	header *Header
	row    Row
	err    error
}

// NewReader reads a text format, and finds its header. Without opts.Format, the
// first line tells JSON Lines from separated text. A needed key that no JSON
// line has is reported by Read, in place of io.EOF.
func NewReader(in io.Reader, opts Options) (Reader, error) {
	text, err := newLines(in, opts.Encoding)
	if err != nil {
		return nil, err
	}
	if _, err := text.peek(0); errors.Is(err, io.EOF) {
		return nil, EmptyFile()
	}
	r := &textReader{row: Row{Needed: make([]string, len(opts.Need))}}
	if opts.Format == JSONL || opts.Format == "" && startsAsJSON(text) {
		j, err := openJSONLines(text, opts)
		if err != nil {
			return nil, err
		}
		r.next, r.header = j.next, j.header
		return r, nil
	}
	s, err := openSeparated(text, opts)
	if err != nil {
		return nil, err
	}
	r.next, r.header = s.next, s.header
	return r, nil
}

func (r *textReader) Read() (Row, error) {
	if r.err == nil {
		r.err = r.next(&r.row)
	}
	if r.err != nil {
		return Row{}, r.err
	}
	return r.row, nil
}

func (r *textReader) Header() *Header { return r.header }

func (r *textReader) Close() error { return nil }
