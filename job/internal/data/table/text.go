package table

import (
	"bytes"
	"io"
	"regexp"
)

// bufferBytes is how much of a file is read or written at a time.
const bufferBytes = 64 << 10

// A textReader reads one of the text formats.
type textReader struct {
	next   func(*Row) error // It fills in the next row that is not blank.
	header *Header
	row    Row
	err    error
}

// NewReader reads a text format, and finds its header. Without opts.Format, the
// first characters tell JSON from separated text. They always tell an array from
// JSON Lines, since both are saved as .json. A needed key that no object has is
// reported by Read, in place of io.EOF.
func NewReader(in io.Reader, opts Options) (Reader, error) {
	text, err := decode(in, opts.Encoding)
	if err != nil {
		return nil, err
	}
	start, _ := text.Peek(bufferBytes) // Reading reports an error again.
	start = bytes.TrimSpace(start)
	isJSON := opts.Format == JSONL || opts.Format == JSONArray || opts.Format == "" && jsonStart.Match(start)
	r := &textReader{row: Row{Needed: make([]string, len(opts.Need))}}
	if !isJSON {
		s, err := openSeparated(newLines(text), opts)
		if err != nil {
			return nil, err
		}
		r.next, r.header = s.next, s.header
		return r, nil
	}
	next := jsonLines{newLines(text)}.next
	if bytes.HasPrefix(start, []byte("[")) {
		next = (&jsonArray{text: text, line: 1}).next
	}
	j, err := openObjects(next, opts)
	if err != nil {
		return nil, err
	}
	r.next, r.header = j.next, j.header
	return r, nil
}

// Open is [NewReader] for a [File].
func Open(file File, opts Options) (Reader, error) { return NewReader(file, opts) }

// jsonStart matches an object or an array of them, and no header such as "[id],[text]".
var jsonStart = regexp.MustCompile(`^(\{|\[\s*[{\]])`)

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
