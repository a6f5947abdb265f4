package table

import (
	"errors"
	"io"
	"regexp"
	"slices"
)

// The header is looked for this far into a file.
const (
	headerRows  = 100
	headerBytes = 4 << 20
)

var numberPattern = regexp.MustCompile(`^[-+]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?%?$`)

// isNumber reports whether s is a number as people write them: -5, 1,234.5, 3%.
func isNumber(s string) bool { return numberPattern.MatchString(s) }

// FindHeader looks for the header among the first rows of a grid, such as a
// sheet. next fills in the next row that is not blank, or returns io.EOF. skip
// is how many of those rows come before the data.
func FindHeader(next func(*Row) error, opts Options) (h *Header, skip int, err error) {
	var rows []candidate
	var row Row
	size := 0
	for len(rows) < headerRows && size < headerBytes {
		err := next(&row)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, 0, err
		}
		rows = append(rows, newCandidate(row.Line, row.Cells))
		for _, cell := range row.Cells {
			size += len(cell.Value)
		}
	}
	return chooseHeader(rows, opts)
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

// chooseHeader returns the header of a file that starts with rows, and how many
// of them come before the data.
func chooseHeader(rows []candidate, opts Options) (h *Header, skip int, err error) {
	if len(rows) == 0 {
		return nil, 0, EmptyFile()
	}
	if len(opts.Columns) > 0 {
		if slices.EqualFunc(rows[0].values, opts.Columns, func(a, b string) bool { return fold(a) == fold(b) }) {
			h, err = NewHeader(opts.Columns, rows[0].line, opts.Need)
			return h, 1, err
		}
		h, err = NewHeader(opts.Columns, 0, opts.Need)
		return h, 0, err
	}
	i := headerIndex(rows, opts.Need)
	if i < 0 {
		// The needed names may be made-up ones, such as column_3. Otherwise
		// NewHeader reports what this row lacks.
		i = likeliestHeader(rows, opts.Need)
	}
	h, err = NewHeader(rows[i].values, rows[i].line, opts.Need)
	return h, i + 1, err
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
