package table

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
	"unicode/utf16"
)

const (
	schemas       = "http://schemas.openxmlformats.org/"
	sheetSchema   = schemas + "spreadsheetml/2006/main"
	relationTypes = schemas + "officeDocument/2006/relationships"
	contentTypes  = "application/vnd.openxmlformats-officedocument.spreadsheetml."
	relationsOpen = `<Relationships xmlns="` + schemas + `package/2006/relationships">`
)

// workbookParts are the files of a workbook with one sheet, up to its first row.
var workbookParts = []struct{ name, content string }{
	{"[Content_Types].xml", `<Types xmlns="` + schemas + `package/2006/content-types">` +
		`<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>` +
		`<Default Extension="xml" ContentType="application/xml"/>` +
		`<Override PartName="/xl/workbook.xml" ContentType="` + contentTypes + `sheet.main+xml"/>` +
		`<Override PartName="/xl/styles.xml" ContentType="` + contentTypes + `styles+xml"/>` +
		`<Override PartName="/xl/worksheets/sheet1.xml" ContentType="` + contentTypes + `worksheet+xml"/></Types>`},
	{"_rels/.rels", relationsOpen +
		`<Relationship Id="rId1" Type="` + relationTypes + `/officeDocument" Target="xl/workbook.xml"/></Relationships>`},
	{"xl/workbook.xml", `<workbook xmlns="` + sheetSchema + `" xmlns:r="` + relationTypes + `">` +
		`<sheets><sheet name="results" sheetId="1" r:id="rId1"/></sheets></workbook>`},
	{"xl/_rels/workbook.xml.rels", relationsOpen +
		`<Relationship Id="rId1" Type="` + relationTypes + `/worksheet" Target="worksheets/sheet1.xml"/>` +
		`<Relationship Id="rId2" Type="` + relationTypes + `/styles" Target="styles.xml"/></Relationships>`},
	// Style 1 is the format Text, which keeps a cell that is edited from becoming a formula.
	{"xl/styles.xml", `<styleSheet xmlns="` + sheetSchema + `">` +
		`<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>` +
		`<fills count="2"><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>` +
		`<borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs>` +
		`<cellXfs count="2"><xf xfId="0"/><xf xfId="0" numFmtId="49" applyNumberFormat="1"/></cellXfs>` +
		`<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>`},
	{"xl/worksheets/sheet1.xml", `<worksheet xmlns="` + sheetSchema + `"><sheetData>`},
}

const otherFormats = "write CSV, JSON Lines or SQLite instead"

// A sheetSink writes a workbook of one sheet.
//
// It writes the XML itself because excelize replaces control characters and
// builds the finished file in memory.
type sheetSink struct {
	archive *zip.Writer
	out     *bufio.Writer // into the sheet
	columns []string
	letters []string // of each column
	row     []byte
}

func newSheetSink(out io.Writer, columns []string) (*sheetSink, error) {
	if len(columns) > maxColumns {
		return nil, fault(ErrLimit, 0, otherFormats, "a sheet holds at most %d columns", maxColumns)
	}
	s := &sheetSink{archive: zip.NewWriter(out), columns: columns}
	s.archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) {
		return flate.NewWriter(w, flate.BestSpeed)
	})
	var last io.Writer
	for _, part := range workbookParts {
		var err error
		if last, err = s.archive.Create(part.name); err != nil {
			return nil, err
		}
		if _, err = io.WriteString(last, xml.Header+part.content); err != nil {
			return nil, err
		}
	}
	s.out = bufio.NewWriterSize(last, 64<<10)
	for i := range columns {
		letters := ""
		for n := i + 1; n > 0; n = (n - 1) / 26 {
			letters = string(rune('A'+(n-1)%26)) + letters
		}
		s.letters = append(s.letters, letters)
	}
	return s, nil
}

// FitsSheet reports whether a row can be written as the nth, from 1, below a sheet's header.
func FitsSheet(n int, row Row) bool {
	return n < maxSheetRows && !slices.ContainsFunc(row.Cells, func(c Cell) bool { return overflowsCell(c.Value) })
}

func overflowsCell(text string) bool {
	return len(text) > maxCellChars && len(utf16.Encode([]rune(text))) > maxCellChars
}

func (s *sheetSink) write(line int, cells []Cell) error {
	if line > maxSheetRows {
		return fault(ErrLimit, line, otherFormats, "a sheet holds at most %d rows", maxSheetRows)
	}
	number := strconv.Itoa(line)
	s.row = s.row[:0]
	s.add(`<row r="`, number, `">`)
	for i, cell := range cells {
		text := cell.Value
		if text == "" {
			continue
		}
		if overflowsCell(text) {
			return fault(ErrLimit, line, otherFormats, "the value in column %.60q is longer than the %d characters that a cell holds", s.columns[i], maxCellChars)
		}
		s.add(`<c r="`, s.letters[i], number, `"`)
		switch {
		case cell.Kind == JSON && text == "true":
			s.add(` t="b"><v>1</v></c>`)
		case cell.Kind == JSON && text == "false":
			s.add(` t="b"><v>0</v></c>`)
		case cell.Kind == JSON && fitsNumberCell(text):
			s.add(`><v>`, text, `</v></c>`)
		default:
			if isFormula(text) {
				s.add(` s="1"`)
			}
			s.add(` t="inlineStr"><is><t xml:space="preserve">`)
			s.addText(text)
			s.add(`</t></is></c>`)
		}
	}
	s.add(`</row>`)
	_, err := s.out.Write(s.row)
	return err
}

func (s *sheetSink) add(pieces ...string) {
	for _, piece := range pieces {
		s.row = append(s.row, piece...)
	}
}

func (s *sheetSink) addText(text string) {
	for i, r := range text {
		switch {
		case r == '<':
			s.add("&lt;")
		case r == '>':
			s.add("&gt;")
		case r == '&':
			s.add("&amp;")
		case r == '\r':
			s.add("&#13;")
		case r < ' ' && r != '\n' && r != '\t', r == 0xfffe, r == 0xffff, r == '_' && startsEscape(text[i:]):
			s.row = fmt.Appendf(s.row, "_x%04X_", r)
		default:
			s.row = append(s.row, string(r)...)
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
	return formatNumber(n) == text || len(text) <= 15 && (math.Abs(n) > 1e-300 || !strings.ContainsAny(text, "eE"))
}

func (s *sheetSink) finish() error {
	_, _ = s.out.WriteString(`</sheetData></worksheet>`) // Flush reports it
	if err := s.out.Flush(); err != nil {
		return err
	}
	return s.archive.Close()
}
