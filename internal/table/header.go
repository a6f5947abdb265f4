package table

import (
	"slices"
	"strconv"
	"strings"
)

// A layout is the columns of a file.
type layout struct {
	names  []string
	index  map[string]int // of names
	needed []int          // the column of each of Options.Need
	line   int            // of the header; 0 if there is none
}

// newLayout names the columns after header, whose unnamed last columns come
// into being only when a row fills them.
func newLayout(header []string, line int, need []string) (*layout, error) {
	for len(header) > 0 && isBlank(header[len(header)-1]) {
		header = header[:len(header)-1]
	}
	l := &layout{index: make(map[string]int), line: line}
	for i, name := range header {
		name = strings.TrimSpace(name)
		if _, taken := l.index[name]; !taken && name != "" {
			l.index[name] = i
		}
		l.names = append(l.names, name)
	}
	// Names that the user wrote are all reserved before any is made up.
	for i, name := range l.names {
		if name == "" || l.index[name] != i {
			l.rename(i)
		}
	}
	if lacking := missing(l.names, need); len(lacking) > 0 {
		return nil, &ColumnError{Missing: lacking, Columns: l.names, Line: line}
	}
	for _, name := range need {
		l.needed = append(l.needed, Match(l.names, name))
	}
	return l, nil
}

// rename tells an empty or repeated name apart by the column's position.
func (l *layout) rename(i int) {
	name := l.names[i]
	if name == "" {
		name = "column"
	}
	for taken := true; taken; _, taken = l.index[name] {
		name += "_" + strconv.Itoa(i+1)
	}
	l.names[i], l.index[name] = name, i
}

// complete fits a row's cells to the columns and picks out the needed values.
func (l *layout) complete(row *Row) {
	for len(row.Cells) > len(l.names) && isBlank(row.Cells[len(row.Cells)-1].Value) {
		row.Cells = row.Cells[:len(row.Cells)-1]
	}
	for len(l.names) < len(row.Cells) {
		l.names = append(l.names, "")
		l.rename(len(l.names) - 1)
	}
	for len(row.Cells) < len(l.names) {
		row.Cells = append(row.Cells, Cell{Kind: Text})
	}
	for i, column := range l.needed {
		row.Needed[i] = row.Cells[column].Value
	}
}

// A candidate is one of the first rows of a file, which may be its header.
type candidate struct {
	line   int
	values []string
	filled int  // how many values are not blank
	spaced bool // its separators are followed by spaces, as in a sentence
}

func newCandidate(line int, cells []Cell) candidate {
	c := candidate{line: line}
	for _, cell := range cells {
		c.values = append(c.values, cell.Value)
		if !isBlank(cell.Value) {
			c.filled++
		}
	}
	return c
}

func (c candidate) has(need []string) bool { return len(missing(c.values, need)) == 0 }

func (c candidate) hasNumber() bool { return slices.ContainsFunc(c.values, isNumber) }

// findHeader returns the layout of a file that starts with rows, and how many
// of them come before the data.
func findHeader(rows []candidate, opts Options) (l *layout, skip int, err error) {
	if len(rows) == 0 {
		return nil, 0, errEmpty
	}
	if len(opts.Columns) > 0 {
		if slices.EqualFunc(rows[0].values, opts.Columns, func(a, b string) bool { return fold(a) == fold(b) }) {
			l, err = newLayout(opts.Columns, rows[0].line, opts.Need)
			return l, 1, err
		}
		l, err = newLayout(opts.Columns, 0, opts.Need)
		return l, 0, err
	}
	i := headerIndex(rows, opts.Need)
	if i < 0 {
		// The needed names may be made-up ones, such as column_3. Otherwise
		// newLayout reports what this row lacks.
		i = likeliestHeader(rows, opts.Need)
	}
	l, err = newLayout(rows[i].values, rows[i].line, opts.Need)
	return l, i + 1, err
}

// headerIndex returns the first row that has the needed columns, or -1. It
// passes over a title and a row of data that happen to hold those words.
func headerIndex(rows []candidate, need []string) int {
	for i, row := range rows {
		if row.has(need) && !isTitle(rows[i:], need) && !isData(row, rows[:i]) {
			return i
		}
	}
	return -1
}

// isTitle reports whether rows[0] is a lone cell shortly above a wider table,
// and is set apart from it by a blank row or repeated in its header.
func isTitle(rows []candidate, need []string) bool {
	if rows[0].filled > 1 {
		return false
	}
	for i := 1; i < min(len(rows)-1, 5); i++ {
		header, below := rows[i], rows[i+1]
		if header.filled < 2 || len(below.values) != len(header.values) {
			continue
		}
		setApart := header.line > rows[i-1].line+1 && i == 1 && !header.spaced && !header.hasNumber()
		if setApart || len(need) > 0 && header.has(need) {
			return true
		}
	}
	return false
}

// isData reports whether row holds a number and stands below a row that is as
// full and holds none.
func isData(row candidate, above []candidate) bool {
	return row.hasNumber() && slices.ContainsFunc(above, func(c candidate) bool {
		return c.filled >= row.filled && !c.hasNumber()
	})
}

// likeliestHeader returns the row whose names come nearest to the needed ones,
// or else the first that is as full as most rows are.
func likeliestHeader(rows []candidate, need []string) int {
	best, bestScore := -1, 0
	var fullness []int
	for i, row := range rows {
		fullness = append(fullness, row.filled)
		score := 0
		for _, name := range need {
			if resembling(row.values, name) >= 0 {
				score++
			}
		}
		if score > bestScore && (i == 0 || row.filled > 1) && !isTitle(rows[i:], need) && !isData(row, rows[:i]) {
			best, bestScore = i, score
		}
	}
	if best >= 0 {
		return best
	}
	slices.Sort(fullness)
	return slices.IndexFunc(rows, func(c candidate) bool { return c.filled >= fullness[len(fullness)/2] })
}
