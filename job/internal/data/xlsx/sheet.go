package xlsx

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/sluice/sluice/job/internal/data/table"
)

// uncomputed marks, until a row is handed out, a formula saved without its result.
const uncomputed table.Kind = math.MaxUint8

// A sheet reads the rows of one worksheet.
type sheet struct {
	book   *workbook
	part   *part
	header *table.Header
	row    table.Row
	line   int // of the last row that was scanned
}

func (b *workbook) openSheet(entry sheetEntry, opts table.Options) (*sheet, error) {
	preview, err := b.open(entry.part)
	if err != nil {
		return nil, err
	}
	s := &sheet{book: b, part: preview}
	header, skip, err := table.FindHeader(s.scan, opts)
	if lacking, ok := errors.AsType[*table.ColumnError](err); ok {
		lacking.Sheet = entry.Name
	}
	if err != nil {
		return nil, err
	}
	header.Sheet = entry.Name

	// The search has read past the header, so reading starts again.
	s = &sheet{book: b, header: header}
	s.part, err = b.open(entry.part)
	for ; skip > 0 && err == nil; skip-- {
		err = s.scan(&s.row)
	}
	return s, err
}

func (s *sheet) Header() *table.Header { return s.header }

func (s *sheet) Close() error { return s.book.texts.Close() }

func (s *sheet) Read() (table.Row, error) {
	row := &s.row
	if err := s.scan(row); err != nil {
		return table.Row{}, err
	}
	s.header.Complete(row)
	for i, cell := range row.Cells {
		if cell.Kind != uncomputed {
			continue
		}
		if s.header.Needs(i) {
			const remedy = "open the workbook in a spreadsheet and save it again"
			return table.Row{}, table.Fault(table.ErrSyntax, row.Line, remedy,
				"column %.60q holds a formula that was saved without its result", s.header.Names[i])
		}
		row.Cells[i].Kind = table.Text
	}
	return *row, nil
}

// scan reads the next row that is not blank.
func (s *sheet) scan(row *table.Row) error {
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
		row.Cells, err = s.cells(row.Cells[:0])
		if err != nil {
			return s.part.explain(s.line, err)
		}
		if table.AnyFilled(row.Cells) {
			return nil
		}
	}
}

func (s *sheet) cells(cells []table.Cell) ([]table.Cell, error) {
	size := 0
	for column := -1; ; {
		start, ok, err := s.part.child("row")
		if !ok {
			return cells, err
		}
		if start.Name.Local != "c" {
			continue
		}
		column = columnOf(attribute(start, "r"), column+1)
		if column >= table.MaxColumns {
			return nil, table.TooManyColumns(s.line)
		}
		cell, err := s.cell(start)
		if err != nil {
			return nil, err
		}
		size += len(cell.Value)
		if size > table.MaxRowBytes {
			return nil, table.RowTooLarge(s.line)
		}
		if cell.Value == "" {
			continue
		}
		for len(cells) <= column {
			cells = append(cells, table.Cell{Kind: table.Text})
		}
		cells[column] = cell
	}
}

// columnOf returns the index of the column in a reference such as AB12, or next
// if the cell has none.
func columnOf(reference string, next int) int {
	n := 0
	for _, letter := range strings.ToUpper(reference) {
		if letter < 'A' || letter > 'Z' || n > table.MaxColumns {
			break
		}
		n = n*26 + int(letter-'A') + 1
	}
	if n == 0 {
		return next
	}
	return n - 1
}

func (s *sheet) cell(start xml.StartElement) (table.Cell, error) {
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
			return table.Cell{}, err
		}
		if !ok {
			break
		}
	}

	kind := attribute(start, "t")
	switch {
	case kind == "str":
		return table.Cell{Kind: table.Text, Value: unescapeCell(value)}, nil
	case value == "":
		return table.Cell{Kind: uncomputed, Value: formula}, nil
	case kind == "s":
		i, err := strconv.Atoi(strings.TrimSpace(value))
		if err != nil || i < 0 || i >= s.book.texts.len() {
			return table.Cell{}, fmt.Errorf("no shared string %s", value)
		}
		value, err = s.book.texts.get(i)
		return table.Cell{Kind: table.Text, Value: value}, err
	case kind == "b":
		return table.Cell{Kind: table.JSON, Value: strconv.FormatBool(value == "1" || value == "true")}, nil
	case kind == "" || kind == "n":
		var format numberFormat
		if i, _ := strconv.Atoi(attribute(start, "s")); i >= 0 && i < len(s.book.formats) {
			format = s.book.formats[i]
		}
		return format.cell(strings.TrimSpace(value), s.book.date1904), nil
	}
	// What is left is an inline string, an ISO date or an error such as #N/A.
	return table.Cell{Kind: table.Text, Value: value}, nil
}
