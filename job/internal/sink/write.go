package sink

import (
	"cmp"
	"io"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job/internal/data/parquet"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/xlsx"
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
	out, err := v.newWriter(w, format)
	if err != nil {
		return Report{}, err
	}
	if err := v.each(out.Write); err != nil {
		return Report{}, err
	}
	var report Report
	if separated, ok := out.(*table.SeparatedWriter); ok {
		report.Guarded = separated.Guarded
	}
	return report, out.Close()
}

func (v view) newWriter(w io.Writer, format Format) (table.Writer, error) {
	names := namesOf(v.columns)
	switch format.Format {
	case table.JSONL:
		return table.NewJSONWriter(w, names), nil
	case table.XLSX:
		return xlsx.NewWriter(w, names)
	case table.Parquet:
		return v.newParquetWriter(w)
	}
	return table.NewSeparatedWriter(w, cmp.Or(format.Format, table.CSV), names, !format.Unguarded)
}

// newParquetWriter reads the results once, to find a type for each column.
func (v view) newParquetWriter(w io.Writer) (table.Writer, error) {
	columns := make([]parquet.Column, len(v.columns))
	for i, c := range v.columns {
		columns[i] = parquet.Column{Name: c.name, Type: c.typ}
	}
	err := v.each(func(cells []table.Cell) error {
		for i, cell := range cells {
			columns[i].Observe(cell)
		}
		return nil
	})
	return parquet.NewWriter(w, columns), err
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
