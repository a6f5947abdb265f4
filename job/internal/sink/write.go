package sink

import (
	"cmp"
	"io"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job/internal/data/formats"
	"github.com/sluice/sluice/job/internal/data/table"
)

// A Report says what differs between the journal and a copy of its results.
type Report struct {
	// Guarded counts cells that were kept from running as formulas.
	Guarded int
	// Cleaned counts values from which NUL characters were removed.
	Cleaned int
	// Kept counts cells that a user had changed, and that were not overwritten.
	Kept int
}

// A Format is how to write a file.
type Format struct {
	table.Format
	// Unguarded writes CSV and TSV text as it is, even if a spreadsheet would
	// run it as a formula.
	Unguarded bool
	Selection Selection
}

// A view is the rows and columns that go into a file.
type view struct {
	job       *batch.Job
	selection Selection
	columns   []column
	cellsOf   func([]table.Cell, batch.Result) ([]table.Cell, error)
}

// Write writes the job's results to w, in input order.
func Write(w io.Writer, job *batch.Job, layout Layout, format Format) (Report, error) {
	v := view{job: job, selection: format.Selection, columns: layout.columns(nil, ""), cellsOf: layout.Cells}
	if layout.Ready && format.Format == table.JSONL && len(format.Selection.Columns) == 0 {
		v.columns, v.cellsOf = batchColumns, layout.batchCells
	}
	var err error
	v.columns, err = format.Selection.pick(v.columns)
	if err != nil {
		return Report{}, err
	}
	contents := table.Output{Metadata: layout.Metadata, Unguarded: format.Unguarded, Each: v.each}
	for _, c := range v.columns {
		contents.Names, contents.Types = append(contents.Names, c.name), append(contents.Types, c.typ)
	}
	guarded, err := formats.Named(cmp.Or(format.Format, table.CSV)).Write(w, contents)
	return Report{Guarded: guarded}, err
}

// each calls use with the cells of each row.
func (v view) each(use func([]table.Cell) error) error {
	var all []table.Cell
	picked := make([]table.Cell, len(v.columns))
	for r, err := range v.job.Results() {
		if err != nil {
			return err
		}
		if !v.selection.includes(r) {
			continue
		}
		all, err = v.cellsOf(all, r)
		if err != nil {
			return err
		}
		for i, c := range v.columns {
			picked[i] = all[c.index]
		}
		if err := use(picked); err != nil {
			return err
		}
	}
	return nil
}
