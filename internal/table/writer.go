package table

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"
)

// WriteOptions say how to write a file.
type WriteOptions struct {
	Format  Format
	Columns []string
	// Unguarded writes CSV and TSV text as it is, even if a spreadsheet would
	// run it as a formula.
	Unguarded bool
}

// A sink is the part of a Writer that knows one format.
type sink interface {
	// write adds the row that has the given line number, and a cell for each column.
	write(line int, cells []Cell) error
	finish() error
}

// A Writer streams rows to a file. It buffers, and is not safe for concurrent use.
type Writer struct {
	sink    sink
	columns []string
	cells   []Cell
	guards  bool
	guarded int
	line    int
	err     error
}

// NewWriter starts a file on out, with a header if the format has one.
func NewWriter(out io.Writer, opts WriteOptions) (*Writer, error) {
	format, err := ParseFormat(string(opts.Format))
	if err != nil {
		return nil, err
	}
	w := &Writer{columns: opts.Columns, cells: make([]Cell, len(opts.Columns))}
	buffered := bufio.NewWriterSize(out, 64<<10)
	switch format {
	case JSONL:
		w.sink = newJSONSink(buffered, opts.Columns)
		return w, nil
	case XLSX:
		if w.sink, err = newSheetSink(out, opts.Columns); err != nil {
			return nil, err
		}
	default:
		s := &separatedSink{out: csv.NewWriter(buffered)} // which adopts the buffer
		if format == TSV {
			s.out.Comma = '\t'
		}
		w.sink, w.guards = s, !opts.Unguarded
	}
	var header []Cell
	for _, name := range opts.Columns {
		header = append(header, Cell{Text, name})
	}
	if err := w.Write(header); err != nil {
		return nil, err
	}
	return w, nil
}

// Write adds a row. Cells missing at its end are Absent. What the format cannot
// hold is an [*Error], never cut. Every error is final.
func (w *Writer) Write(cells []Cell) error {
	if w.err == nil {
		w.err = w.write(cells)
	}
	return w.err
}

func (w *Writer) write(cells []Cell) error {
	w.line++
	if len(cells) > len(w.columns) {
		return fmt.Errorf("row %d has %d cells for %d columns", w.line, len(cells), len(w.columns))
	}
	clear(w.cells[copy(w.cells, cells):])
	for i, cell := range cells {
		switch {
		case cell.Kind == Absent || cell.Kind == Null:
			w.cells[i].Value = ""
		case cell.Kind == JSON && !validJSON(cell.Value):
			return fault(ErrSyntax, w.line, "write it as text", "the value in column %.60q is not valid JSON", w.columns[i])
		case w.guards && isFormula(cell.Value):
			w.cells[i].Value = "'" + cell.Value
			w.guarded++
		}
	}
	return w.sink.write(w.line, w.cells)
}

// isFormula reports whether a spreadsheet may run text that it finds in a CSV
// file. Some trim spaces first, and some take the full-width signs too.
func isFormula(text string) bool {
	trimmed := strings.TrimLeftFunc(text, func(r rune) bool { return r == 0 || unicode.IsSpace(r) })
	switch first, _ := utf8.DecodeRuneInString(trimmed); first {
	case '=', '@', '＝', '＠', '＋', '－':
		return true
	case '+', '-':
		return !isNumber(strings.TrimSpace(trimmed))
	}
	return strings.HasPrefix(text, "\t") || strings.HasPrefix(text, "\r")
}

// Close completes the file, and leaves out open. After a failed Write it
// returns that error, and the file is incomplete.
func (w *Writer) Close() error {
	if w.err != nil {
		return w.err
	}
	w.err = os.ErrClosed
	return w.sink.finish()
}

// Guarded returns how many cells were given a leading apostrophe to keep a
// spreadsheet from running them.
func (w *Writer) Guarded() int { return w.guarded }

type separatedSink struct {
	out    *csv.Writer
	fields []string
}

func (s *separatedSink) write(_ int, cells []Cell) error {
	s.fields = s.fields[:0]
	for _, cell := range cells {
		s.fields = append(s.fields, cell.Value)
	}
	return s.out.Write(s.fields)
}

func (s *separatedSink) finish() error {
	s.out.Flush()
	return s.out.Error()
}

type jsonSink struct {
	out     *bufio.Writer
	keys    []string // quoted, with the colon
	line    bytes.Buffer
	encoder *json.Encoder // into line
}

func newJSONSink(out *bufio.Writer, columns []string) *jsonSink {
	s := &jsonSink{out: out}
	s.encoder = json.NewEncoder(&s.line)
	s.encoder.SetEscapeHTML(false)
	for _, name := range columns {
		s.line.Reset()
		s.quote(&name)
		s.keys = append(s.keys, s.line.String()+":")
	}
	return s
}

func (s *jsonSink) quote(text *string) {
	_ = s.encoder.Encode(text) // a string into memory cannot fail
	s.line.Truncate(s.line.Len() - len("\n"))
}

func (s *jsonSink) write(_ int, cells []Cell) error {
	s.line.Reset()
	s.line.WriteByte('{')
	for i, cell := range cells {
		if cell.Kind == Absent {
			continue
		}
		if s.line.Len() > 1 {
			s.line.WriteByte(',')
		}
		s.line.WriteString(s.keys[i])
		switch {
		case cell.Kind == Null:
			s.line.WriteString("null")
		case cell.Kind != JSON:
			s.quote(&cells[i].Value)
		case strings.ContainsAny(cell.Value, "\r\n"):
			if err := json.Compact(&s.line, []byte(cell.Value)); err != nil {
				return err
			}
		default:
			s.line.WriteString(cell.Value)
		}
	}
	s.line.WriteString("}\n")
	_, err := s.out.Write(s.line.Bytes())
	return err
}

func (s *jsonSink) finish() error { return s.out.Flush() }
