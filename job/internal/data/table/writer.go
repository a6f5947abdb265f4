package table

import (
	"bufio"
	"encoding/csv"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// A SeparatedWriter is a [Writer] of CSV or TSV.
type SeparatedWriter struct {
	// Guarded counts the cells that were given a leading apostrophe to keep a
	// spreadsheet from running them.
	Guarded int

	out    *csv.Writer
	guard  bool
	fields []string
}

// CreateCSV starts a CSV file.
func CreateCSV(out io.Writer, o Output) (Writer, error) {
	return NewSeparatedWriter(out, CSV, o.Names, !o.Unguarded)
}

// CreateTSV starts a TSV file.
func CreateTSV(out io.Writer, o Output) (Writer, error) {
	return NewSeparatedWriter(out, TSV, o.Names, !o.Unguarded)
}

// CreateJSONLines starts a file of JSON Lines.
func CreateJSONLines(out io.Writer, o Output) (Writer, error) {
	return NewJSONWriter(out, o.Names), nil
}

// NewSeparatedWriter starts a CSV or TSV file with its header. Without guard,
// text is written as it is, even if a spreadsheet would run it as a formula.
func NewSeparatedWriter(out io.Writer, format Format, columns []string, guard bool) (*SeparatedWriter, error) {
	w := &SeparatedWriter{out: csv.NewWriter(bufio.NewWriterSize(out, bufferBytes)), guard: guard}
	if format == TSV {
		w.out.Comma = '\t'
	}
	var header []Cell
	for _, name := range columns {
		header = append(header, Cell{Text, name})
	}
	return w, w.Write(header)
}

// Write adds a row.
func (w *SeparatedWriter) Write(cells []Cell) error {
	w.fields = w.fields[:0]
	for _, cell := range cells {
		text := cell.Printable().Value
		if w.guard && IsFormula(text) {
			text = "'" + text
			w.Guarded++
		}
		w.fields = append(w.fields, text)
	}
	return w.out.Write(w.fields)
}

// Close completes the file.
func (w *SeparatedWriter) Close() error {
	w.out.Flush()
	return w.out.Error()
}

// IsFormula reports whether a spreadsheet may run text that it finds in a CSV
// file. Some trim spaces first, and some take the full-width signs too.
func IsFormula(text string) bool {
	trimmed := strings.TrimLeftFunc(text, func(r rune) bool { return r == 0 || unicode.IsSpace(r) })
	first, _ := utf8.DecodeRuneInString(trimmed)
	switch first {
	case '=', '@', '＝', '＠', '＋', '－':
		return true
	case '+', '-':
		return !isNumber(strings.TrimSpace(trimmed))
	}
	return strings.HasPrefix(text, "\t") || strings.HasPrefix(text, "\r")
}

type jsonWriter struct {
	out     *bufio.Writer
	columns []string
	keys    [][]byte // Each is quoted and ends in a colon.
	line    []byte
	lines   int
}

// NewJSONWriter starts a file of JSON Lines.
func NewJSONWriter(out io.Writer, columns []string) Writer {
	w := &jsonWriter{out: bufio.NewWriterSize(out, bufferBytes), columns: columns}
	for _, name := range columns {
		w.keys = append(w.keys, append(Cell{Text, name}.AppendJSON(nil), ':'))
	}
	return w
}

func (w *jsonWriter) Write(cells []Cell) error {
	w.lines++
	w.line = append(w.line[:0], '{')
	for i, cell := range cells {
		if cell.Kind == Absent {
			continue
		}
		if cell.Kind == JSON && !ValidJSON(cell.Value) {
			return Fault(ErrSyntax, w.lines, "write it as text",
				"the value in column %.60q is not valid JSON", w.columns[i])
		}
		if cell.Kind == JSON && strings.ContainsAny(cell.Value, "\r\n") {
			cell.Value = gjson.Get(cell.Value, "@ugly").Raw
		}
		if len(w.line) > 1 {
			w.line = append(w.line, ',')
		}
		w.line = cell.AppendJSON(append(w.line, w.keys[i]...))
	}
	w.line = append(w.line, "}\n"...)
	_, err := w.out.Write(w.line)
	return err
}

func (w *jsonWriter) Close() error { return w.out.Flush() }
