package table

import (
	"slices"
	"strconv"
	"strings"
)

// A Header describes the columns of an input.
type Header struct {
	// Names has no two equal names, but two may differ only in case.
	Names []string
	// Types has the type of each column, or is nil if the input has no types.
	Types []Type
	// Line is where the header is, or 0 if it is not on a line. What stands
	// above it is not read.
	Line int
	// Sheet is the name of the sheet that is being read, if any.
	Sheet string
	// Metadata has the keys and values that a Parquet file holds beside its
	// columns, such as the index of a pandas frame.
	Metadata map[string]string

	index  map[string]int // of Names
	needed []int          // the column of each of Options.Need
}

// NewHeader makes names distinct and finds the needed ones among them. Unnamed
// last columns come into being only when a row fills them.
func NewHeader(header []string, line int, need []string) (*Header, error) {
	for len(header) > 0 && isBlank(header[len(header)-1]) {
		header = header[:len(header)-1]
	}
	h := distinctNames(header)
	h.Line = line
	return h, h.find(need)
}

func distinctNames(header []string) *Header {
	h := &Header{index: make(map[string]int)}
	for i, name := range header {
		name = strings.TrimSpace(name)
		if _, taken := h.index[name]; !taken && name != "" {
			h.index[name] = i
		}
		h.Names = append(h.Names, name)
	}
	// Names that the user wrote are all reserved before any is made up.
	for i, name := range h.Names {
		if name == "" || h.index[name] != i {
			h.rename(i)
		}
	}
	return h
}

// find locates the needed columns.
func (h *Header) find(need []string) error {
	if lacking := missing(h.Names, need); len(lacking) > 0 {
		return &ColumnError{Missing: lacking, Columns: h.Names, Line: h.Line}
	}
	for _, name := range need {
		h.needed = append(h.needed, Match(h.Names, name))
	}
	return nil
}

// rename tells an empty or repeated name apart by the column's position.
func (h *Header) rename(i int) {
	name := h.Names[i]
	if name == "" {
		name = "column"
	}
	for {
		name += "_" + strconv.Itoa(i+1)
		if _, taken := h.index[name]; !taken {
			break
		}
	}
	h.Names[i], h.index[name] = name, i
}

// Needs reports whether a column is one of the needed ones.
func (h *Header) Needs(column int) bool { return slices.Contains(h.needed, column) }

// Complete fits a row's cells to the columns and picks out the needed values.
func (h *Header) Complete(row *Row) {
	for len(row.Cells) > len(h.Names) && isBlank(row.Cells[len(row.Cells)-1].Value) {
		row.Cells = row.Cells[:len(row.Cells)-1]
	}
	for len(h.Names) < len(row.Cells) {
		h.Names = append(h.Names, "")
		h.rename(len(h.Names) - 1)
	}
	for len(row.Cells) < len(h.Names) {
		row.Cells = append(row.Cells, Cell{Kind: Text})
	}
	row.Needed = row.Needed[:0]
	for _, column := range h.needed {
		row.Needed = append(row.Needed, row.Cells[column].Value)
	}
}

// NewTypedHeader is like [NewHeader], for a source whose every column exists
// from the start and has a type.
func NewTypedHeader(names []string, types []Type, need []string) (*Header, error) {
	if len(names) > MaxColumns {
		return nil, TooManyColumns(0)
	}
	h := distinctNames(names)
	h.Types = types
	return h, h.find(need)
}

// CheckSize refuses a row of more than [MaxRowBytes].
func CheckSize(row Row) error {
	size := 0
	for _, cell := range row.Cells {
		size += len(cell.Value)
	}
	if size > MaxRowBytes {
		return RowTooLarge(row.Line)
	}
	return nil
}
