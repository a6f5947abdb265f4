package sink

import (
	"io"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/data/formats"
	"github.com/sluice/sluice/job/internal/data/table"
)

// A view is the rows and columns that go into a file.
type view struct {
	job     *engine.Job
	layout  Layout
	format  table.Format
	options Options
	columns []column
	cellsOf func([]table.Cell, engine.Result) ([]table.Cell, error)
}

func newView(job *engine.Job, layout Layout, format table.Format, opts Options) (v *view, err error) {
	v = &view{job: layout.jobFor(job), layout: layout, format: format, options: opts}
	v.columns, v.cellsOf = layout.columns(nil, "", nil), layout.Cells
	if layout.Ready && format == table.JSONL && len(opts.Selection.Columns) == 0 && !layout.Details {
		v.columns, v.cellsOf = batchColumns, layout.batchCells
	}
	v.columns, err = opts.Selection.pick(v.columns)
	return v, err
}

// write writes the results to w, in their order.
func (v *view) write(w io.Writer) (Report, error) {
	contents := table.Output{Metadata: v.layout.Metadata, Unguarded: v.options.Unguarded, Each: v.each}
	for _, c := range v.columns {
		contents.Names, contents.Types = append(contents.Names, c.name), append(contents.Types, c.typ)
	}
	guarded, err := formats.Named(v.format).Write(w, contents)
	return Report{Guarded: guarded}, err
}

// each calls use with the cells of each row.
func (v *view) each(use func([]table.Cell) error) error {
	var all []table.Cell
	picked := make([]table.Cell, len(v.columns))
	for r, err := range v.job.Results() {
		if err != nil {
			return err
		}
		if !v.options.Selection.includes(r) {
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
