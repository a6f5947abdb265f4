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

// CreateCSV starts a CSV file with its header.
func CreateCSV(out io.Writer, o Output) (Writer, error) { return createSeparated(out, ',', o) }

// CreateTSV starts a TSV file with its header.
func CreateTSV(out io.Writer, o Output) (Writer, error) { return createSeparated(out, '\t', o) }

func createSeparated(out io.Writer, separator rune, o Output) (Writer, error) {
	w := &SeparatedWriter{out: csv.NewWriter(bufio.NewWriterSize(out, bufferBytes)), guard: !o.Unguarded}
	w.out.Comma = separator
	var header []Cell
	for _, name := range o.Names {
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

// CreateJSONLines starts a file of JSON Lines.
func CreateJSONLines(out io.Writer, o Output) (Writer, error) {
	w := &jsonWriter{out: bufio.NewWriterSize(out, bufferBytes), columns: o.Names}
	for _, name := range o.Names {
		w.keys = append(w.keys, append(Cell{Text, name}.AppendJSON(nil), ':'))
	}
	return w, nil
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
