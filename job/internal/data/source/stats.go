package source

import (
	"unicode/utf8"

	"github.com/sluice/sluice/job/internal/data/table"
)

// Stats describe an input that has been read. Journals store them.
type Stats struct {
	// Files is set if each row is a file of a folder. Parts is how many files were read as one table.
	Files bool `json:"files,omitzero"`
	Parts int  `json:"parts,omitzero"`
	// Rows counts the input's own rows, and Chunks the pieces that they were cut into before any was repeated.
	Rows   int `json:"rows,omitzero"`
	Chunks int `json:"chunks,omitzero"`
	// Longest is the most characters that one row or piece gives to its request, and LongestLine is where that is.
	Longest     int `json:"longest,omitzero"`
	LongestLine int `json:"longest_line,omitzero"`
}

func (s *Stats) countRow(table.Row) { s.Rows++ }

// measure takes note of a row as the job gets it.
func (s *Stats) measure(row table.Row) {
	if row.Repeat > 1 {
		return
	}
	s.Chunks++
	characters := 0
	for _, value := range row.Needed {
		if !table.HoldsFile(value) {
			characters += utf8.RuneCountInString(value)
		}
	}
	if characters > s.Longest {
		s.Longest, s.LongestLine = characters, row.Line
	}
}

// observed shows each row to a function as it is read.
type observed struct {
	table.Reader
	observe func(table.Row)
}

func (o observed) Read() (table.Row, error) {
	row, err := o.Reader.Read()
	if err == nil {
		o.observe(row)
	}
	return row, err
}
