package table

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// uncomputed marks, until a row is handed out, a formula saved without its result.
const uncomputed = JSON + 1

// A sheet reads the rows of one worksheet.
type sheet struct {
	book   *workbook
	name   string
	part   *part
	layout *layout
	line   int // of the last row that was scanned
	size   int // bytes of text in that row
}

func (b *workbook) openSheet(entry sheetEntry, opts Options) (_ *sheet, err error) {
	s := &sheet{book: b, name: entry.Name}
	if s.part, err = b.open(entry.part); err != nil {
		return nil, err
	}
	var rows []candidate
	var row Row
	for size := 0; len(rows) < headerRows && size < headerBytes; size += s.size {
		if err := s.scan(&row); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		rows = append(rows, newCandidate(row.Line, row.Cells))
	}
	layout, skip, err := findHeader(rows, opts)
	if lacking, ok := errors.AsType[*ColumnError](err); ok {
		lacking.Sheet = entry.Name
	}
	if err != nil {
		return nil, err
	}

	s.layout, s.line = layout, 0
	s.part, err = b.open(entry.part)
	for ; skip > 0 && err == nil; skip-- {
		err = s.scan(&row)
	}
	return s, err
}

func (s *sheet) next(row *Row) error {
	if err := s.scan(row); err != nil {
		return err
	}
	s.layout.complete(row)
	for i, cell := range row.Cells {
		if cell.Kind != uncomputed {
			continue
		}
		if slices.Contains(s.layout.needed, i) {
			return fault(ErrSyntax, row.Line, "open the workbook in a spreadsheet and save it again",
				"column %.60q holds a formula that was saved without its result", s.layout.names[i])
		}
		row.Cells[i].Kind = Text
	}
	return nil
}

// scan reads the next row that is not blank.
func (s *sheet) scan(row *Row) error {
	for {
		start, err := s.part.seek("row", "sheetData")
		if errors.Is(err, io.EOF) {
			return err
		}
		if err != nil {
			return s.part.explain(s.line+1, err)
		}
		if n, err := strconv.Atoi(attribute(start, "r")); err == nil && n > 0 {
			s.line = n
		} else {
			s.line++
		}
		row.Line = s.line
		if row.Cells, err = s.cells(row.Cells[:0]); err != nil {
			return s.part.explain(s.line, err)
		}
		if anyFilled(row.Cells) {
			return nil
		}
	}
}

func (s *sheet) cells(cells []Cell) ([]Cell, error) {
	s.size = 0
	for column := -1; ; {
		start, ok, err := s.part.child("row")
		if !ok {
			return cells, err
		}
		if start.Name.Local != "c" {
			continue
		}
		if column = columnOf(attribute(start, "r"), column+1); column >= maxColumns {
			return nil, tooManyColumns(s.line)
		}
		cell, err := s.cell(start)
		if err != nil {
			return nil, err
		}
		if s.size += len(cell.Value); s.size > maxRowBytes {
			return nil, rowTooLarge(s.line)
		}
		if cell.Value == "" {
			continue
		}
		for len(cells) <= column {
			cells = append(cells, Cell{Kind: Text})
		}
		cells[column] = cell
	}
}

// columnOf returns the index of the column in a reference such as AB12, or next
// if the cell has none.
func columnOf(reference string, next int) int {
	n := 0
	for _, letter := range strings.ToUpper(reference) {
		if letter < 'A' || letter > 'Z' || n > maxColumns {
			break
		}
		n = n*26 + int(letter-'A') + 1
	}
	if n == 0 {
		return next
	}
	return n - 1
}

func (s *sheet) cell(start xml.StartElement) (Cell, error) {
	var value, formula string
	for {
		child, ok, err := s.part.child("c")
		switch child.Name.Local {
		case "v":
			value, err = s.part.text("v")
		case "is":
			value, err = s.part.richText("is")
		case "f":
			formula, err = s.part.text("f")
			formula = "=" + formula
		}
		if err != nil {
			return Cell{}, err
		}
		if !ok {
			break
		}
	}

	switch kind := attribute(start, "t"); {
	case kind == "str":
		return Cell{Text, unescapeCell(value)}, nil
	case value == "":
		return Cell{uncomputed, formula}, nil
	case kind == "s":
		i, err := strconv.Atoi(strings.TrimSpace(value))
		if err != nil || i < 0 || i >= s.book.texts.len() {
			return Cell{}, fmt.Errorf("no shared string %s", value)
		}
		value, err = s.book.texts.get(i)
		return Cell{Text, value}, err
	case kind == "b":
		return Cell{JSON, strconv.FormatBool(value == "1" || value == "true")}, nil
	case kind == "" || kind == "n":
		var format numberFormat
		if i, _ := strconv.Atoi(attribute(start, "s")); i >= 0 && i < len(s.book.formats) {
			format = s.book.formats[i]
		}
		return format.cell(strings.TrimSpace(value), s.book.date1904), nil
	}
	return Cell{Text, value}, nil // an inline string, an ISO date or an error such as #N/A
}
