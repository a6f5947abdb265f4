package xlsx

import (
	"archive/zip"
	"bufio"
	"compress/flate"
	"encoding/xml"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/mattn/go-runewidth"

	"github.com/sluice/sluice/job/internal/data/table"
)

// What a sheet holds.
const (
	maxRows      = 1 << 20
	maxCellChars = 32_767 // in UTF-16 units
)

// Widths stand before the rows in the file, so they are judged from the first
// rows, which are held back until then. They are in characters.
const (
	previewRows  = 200
	previewBytes = 4 << 20
	minWidth     = 8
	maxWidth     = 60 // Several columns of long text still fit on a screen.
	widthMargin  = 3  // The header needs room for the filter's button.
)

const otherFormats = "write CSV, JSON Lines or SQLite instead"

// A writer writes a workbook of one sheet.
type writer struct {
	archive *zip.Writer
	out     *bufio.Writer // into the sheet; nil while rows are held back
	columns []string
	letters []string // of each column
	widths  []int
	line    int
	row     []byte // the XML that is not written yet
}

// Create starts a workbook with a frozen header, a filter and columns as
// wide as their values.
func Create(out io.Writer, o table.Output) (table.Writer, error) {
	columns := o.Names
	if len(columns) > table.MaxColumns {
		return nil, table.Fault(table.ErrLimit, 0, otherFormats, "a sheet holds at most %d columns", table.MaxColumns)
	}
	w := &writer{archive: zip.NewWriter(out), columns: columns, widths: make([]int, len(columns))}
	w.archive.RegisterCompressor(zip.Deflate, func(out io.Writer) (io.WriteCloser, error) {
		return flate.NewWriter(out, flate.BestSpeed)
	})
	for _, part := range fixedParts {
		if err := w.addPart(part.name, part.content); err != nil {
			return nil, err
		}
	}
	var header []table.Cell
	for i, name := range columns {
		letters := ""
		for n := i + 1; n > 0; n = (n - 1) / 26 {
			letters = string(rune('A'+(n-1)%26)) + letters
		}
		w.letters = append(w.letters, letters)
		header = append(header, table.TextCell(name))
	}
	return w, w.Write(header)
}

func (w *writer) addPart(name, content string) error {
	part, err := w.archive.Create(name)
	if err != nil {
		return err
	}
	_, err = io.WriteString(part, xml.Header+content)
	return err
}

// Fits reports whether cells can be written as the nth row, from 1, below a sheet's header.
func Fits(n int, cells []table.Cell) bool {
	return n < maxRows && !slices.ContainsFunc(cells, func(c table.Cell) bool { return overflowsCell(c.Value) })
}

func overflowsCell(text string) bool {
	return len(text) > maxCellChars && len(utf16.Encode([]rune(text))) > maxCellChars
}

func (w *writer) Write(cells []table.Cell) error {
	w.line++
	if w.line > maxRows {
		return table.Fault(table.ErrLimit, w.line, otherFormats, "a sheet holds at most %d rows", maxRows)
	}
	number := strconv.Itoa(w.line)
	w.add(`<row r="`, number, `">`)
	for i, cell := range cells {
		cell = cell.Printable()
		if cell.Value == "" {
			continue
		}
		if overflowsCell(cell.Value) {
			return table.Fault(table.ErrLimit, w.line, otherFormats,
				"the value in column %.60q is longer than the %d characters that a cell holds",
				w.columns[i], maxCellChars)
		}
		if w.out == nil && w.widths[i] < maxWidth {
			w.widths[i] = max(w.widths[i], runewidth.StringWidth(cell.Value)+widthMargin)
		}
		w.add(`<c r="`, w.letters[i], number, `"`)
		w.addValue(cell)
		w.add(`</c>`)
	}
	w.add(`</row>`)
	if w.out == nil && w.line < previewRows && len(w.row) < previewBytes {
		return nil
	}
	return w.flush()
}

// flush writes the XML that has gathered, after the start of the sheet if that is still due.
func (w *writer) flush() error {
	if w.out == nil {
		sheet, err := w.archive.Create(sheetPart)
		if err != nil {
			return err
		}
		// A bufio.Writer keeps its first error for the next write.
		w.out = bufio.NewWriterSize(sheet, 64<<10)
		fmt.Fprint(w.out, xml.Header, sheetStart, `<cols>`)
		for i, width := range w.widths {
			width = min(max(width, minWidth), maxWidth)
			fmt.Fprintf(w.out, `<col min="%[1]d" max="%[1]d" width="%d" customWidth="1"/>`, i+1, width)
		}
		fmt.Fprint(w.out, `</cols><sheetData>`)
	}
	_, err := w.out.Write(w.row)
	w.row = w.row[:0]
	return err
}

// addValue continues a cell's element from its attributes to its content.
func (w *writer) addValue(cell table.Cell) {
	text := cell.Value
	days, style, isTime := serial(cell)
	switch {
	case isTime:
		w.add(style, `><v>`, strconv.FormatFloat(days, 'f', -1, 64), `</v>`)
	case cell.Kind == table.JSON && text == "true":
		w.add(` t="b"><v>1</v>`)
	case cell.Kind == table.JSON && text == "false":
		w.add(` t="b"><v>0</v>`)
	case cell.Kind == table.JSON && fitsNumberCell(text):
		w.add(`><v>`, text, `</v>`)
	default:
		if w.line == 1 {
			w.add(headerStyle)
		} else if table.IsFormula(text) {
			w.add(textStyle)
		}
		w.add(` t="inlineStr"><is><t xml:space="preserve">`)
		w.addText(text)
		w.add(`</t></is>`)
	}
}

// serial returns a date or time as the count of days that a sheet stores.
// Spreadsheets disagree about dates before March 1900, so those stay text.
func serial(cell table.Cell) (days float64, style string, ok bool) {
	if cell.Kind != table.Time {
		return 0, "", false
	}
	t, scalar, ok := table.ParseTime(cell.Value)
	epoch := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
	switch {
	case !ok:
		return 0, "", false
	case scalar == table.ClockScalar:
		epoch, style = time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC), clockStyle
	case t.Before(time.Date(1900, 3, 1, 0, 0, 0, 0, time.UTC)):
		return 0, "", false
	case scalar == table.DateScalar:
		style = dateStyle
	default:
		style = timestampStyle
	}
	const day = 24 * time.Hour / time.Microsecond
	return float64(t.UnixMicro()-epoch.UnixMicro()) / float64(day), style, true
}

func (w *writer) add(pieces ...string) {
	for _, piece := range pieces {
		w.row = append(w.row, piece...)
	}
}

func (w *writer) addText(text string) {
	for i, r := range text {
		switch {
		case r == '<':
			w.add("&lt;")
		case r == '>':
			w.add("&gt;")
		case r == '&':
			w.add("&amp;")
		case r == '\r':
			w.add("&#13;")
		case r < ' ' && r != '\n' && r != '\t', r == 0xfffe, r == 0xffff, r == '_' && startsEscape(text[i:]):
			w.row = fmt.Appendf(w.row, "_x%04X_", r)
		default:
			w.row = append(w.row, string(r)...)
		}
	}
}

// startsEscape reports whether text starts as _x000A_ does. The closing
// underscore is not asked for, because the next escape may supply it.
func startsEscape(text string) bool {
	return len(text) > 6 && text[1] == 'x' && strings.Trim(text[2:6], "0123456789abcdefABCDEF") == ""
}

// fitsNumberCell reports whether JSON text is a number that a spreadsheet keeps.
func fitsNumberCell(text string) bool {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || math.Abs(n) >= 1e15 {
		return false
	}
	return table.FloatCell(n, 64).Value == text ||
		len(text) <= 15 && (math.Abs(n) > 1e-300 || !strings.ContainsAny(text, "eE"))
}

func (w *writer) Close() error {
	last := w.letters[len(w.letters)-1]
	w.add(`</sheetData><autoFilter ref="A1:`, last, strconv.Itoa(w.line), `"/></worksheet>`)
	if err := w.flush(); err != nil {
		return err
	}
	if err := w.out.Flush(); err != nil {
		return err
	}
	filter := fmt.Sprintf("$A$1:$%s$%d", last, w.line)
	if err := w.addPart(mainPart, fmt.Sprintf(mainFormat, filter)); err != nil {
		return err
	}
	return w.archive.Close()
}
