package sink

import (
	"iter"
	"strings"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/data/record"
	"github.com/sluice/sluice/job/internal/data/table"
)

// A source is the results that go into a table.
type source struct {
	job       *engine.Job
	layout    Layout
	selection Selection
}

// A row is a result on its way into a table.
type row struct {
	position int64
	cells    []table.Cell
	size     int // It is in bytes.
	// request and answer are what the companion of a keyed table keeps of an answered row.
	request engine.Key
	answer  string
	marked  bool
	// lacksFiles is set if the row has no answer, and its attachments cannot be read.
	lacksFiles bool
}

// groups lists the selected results that have changed since a revision.
func (s source) groups(since int64) iter.Seq2[[]row, error] {
	width := len(s.layout.Names())
	rows := func(yield func(row, error) bool) {
		for r, err := range s.job.Changes(since) {
			if err != nil {
				yield(row{}, err)
				return
			}
			if s.selection.includes(r) && !yield(s.rowOf(r, width)) {
				return
			}
		}
	}
	return engine.Groups(rows, groupRows, groupBytes, func(r row) int { return r.size })
}

func (s source) rowOf(r engine.Result, width int) (next row, err error) {
	next.position, next.size = int64(r.Position), len(r.Data)+len(r.Output)+len(r.Details)
	next.cells, err = s.layout.Cells(make([]table.Cell, 0, width), r)
	switch {
	case err != nil || s.layout.Key == "":
	case r.State == engine.Answered:
		next.request, next.answer, next.marked = r.Key, encodeAnswer(r.Answer, s.layout), r.Marked
	default:
		stored, _ := record.Decode(r.Data) // Its cells have been read.
		next.lacksFiles = strings.Contains(stored.FileHashes, table.UnreadableFile)
	}
	return next, err
}

// inputIndexes returns where the results have each of the named input columns.
func (s source) inputIndexes(names []string) []int {
	indexes := make([]int, len(names))
	for i, name := range names {
		indexes[i] = table.Match(s.layout.Input, name)
	}
	return indexes
}

// identities returns the identity of each row of the results, or 0 for a row
// that is not selected. They are made from the columns that the table was
// written with, so a column that the input has gained changes none.
func (s source) identities(columns []string) ([]identity, error) {
	indexes := s.inputIndexes(columns)
	var identities []identity
	var cells []table.Cell
	for r, err := range s.job.Results() {
		if err != nil {
			return nil, err
		}
		cells, err = s.layout.inputCells(cells, r)
		if err != nil {
			return nil, err
		}
		var id identity
		if s.selection.includes(r) {
			id = identify(cells, indexes)
		}
		identities = append(identities, id)
	}
	return identities, nil
}
