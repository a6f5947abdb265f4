package job

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"os"
	"slices"

	"github.com/sluice/sluice/batch"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/data/formats"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/sink"
	"github.com/sluice/sluice/job/internal/task"
)

// ExportOptions say where and how to write a job's results.
type ExportOptions struct {
	// Out is a file or a postgres:// URL, and Table a table in a database. With no Out, the results go to Writer
	// in Format. By default those are standard output and "jsonl".
	Out, Table     string
	Writer         io.Writer
	Format         string
	NoFormulaGuard bool
	// OnlyText refuses a binary Format, as for a terminal.
	OnlyText bool
	// Details adds the columns of Spec.Details.
	Details bool
	// Columns names the columns to write, in their order, and States the states of the rows. The default is all.
	Columns []string
	States  []batch.State
	// Logger is told of values that had to be changed. Nil is [slog.Default].
	Logger *slog.Logger
}

var states = []engine.State{engine.Answered, engine.Failed, engine.Pending, engine.Skipped}

// Export writes the job's results as they stand, and says where unless that is Writer. It makes no call, and
// replaces no file or table that the job did not write.
func (j *Job) Export(ctx context.Context, opts ExportOptions) (where string, err error) {
	layout := j.description.Layout
	layout.Details = layout.Details || opts.Details
	d, err := j.exportDestination(opts, layout)
	if err != nil {
		return "", err
	}
	defer d.close()
	if err := d.reach(ctx, j.job.Journal); err != nil {
		return "", err
	}
	how := sink.Options{
		Selection: sink.Selection{Columns: opts.Columns, States: opts.States}, Unguarded: opts.NoFormulaGuard,
		Key: layout.Key, Settings: []string{j.description.Settings}, Logger: d.logger,
	}
	if err := d.sink.Check(ctx, j.job, layout, how); err != nil {
		return "", d.unusable(err)
	}
	if err := d.open(ctx, j.job, layout, how); err != nil {
		return "", err
	}
	if d.out != standardStream {
		where = d.String()
	}
	_, err = d.follow(ctx, 0)()
	return where, err
}

func (j *Job) exportDestination(opts ExportOptions, layout sink.Layout) (*destination, error) {
	out, err := task.NewSecrets(os.Getenv).Expand(cmp.Or(opts.Out, standardStream), nil)
	if err != nil {
		return nil, invalid(err)
	}
	d := &destination{
		out: out, table: cmp.Or(opts.Table, DefaultTable),
		stdout: cmp.Or[io.Writer](opts.Writer, os.Stdout), logger: cmp.Or(opts.Logger, slog.Default()),
	}
	if opts.Format != "" && out == standardStream {
		format, err := formats.ForOutput(opts.Format)
		if err != nil {
			return nil, invalidf("`format`: %w", err)
		}
		if format.Binary && opts.OnlyText {
			return nil, invalidf("%s cannot be shown on a terminal; give `out`", format.Name)
		}
		d.format = format.Name
	}
	if err := d.locate(j.description.Source); err != nil {
		return nil, err
	}
	d.journal = j.Path

	for _, state := range opts.States {
		if !slices.Contains(states, state) {
			return nil, invalidf("a row's status is answered, failed, pending or skipped, not %q", state)
		}
	}
	names := layout.Names()
	for _, name := range opts.Columns {
		if table.Match(names, name) < 0 {
			return nil, invalid(&table.ColumnError{Missing: []string{name}, Columns: names})
		}
	}
	ownTable := sameFile(d.out, j.Path) && d.table == cmp.Or(j.description.Spec.Table, DefaultTable)
	if ownTable && (len(opts.Columns)+len(opts.States) > 0 || layout.Details != j.description.Details) {
		return nil, invalidf("the job's own table holds all its results").Hint("choose another `table`")
	}
	return d, nil
}
