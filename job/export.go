package job

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"os"
	"slices"

	"github.com/sluice/sluice/batch"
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
	// Columns names the columns to write, in their order, and States the states of the rows. The default is all.
	Columns []string
	States  []batch.State
	// Logger is told of values that had to be changed. Nil is [slog.Default].
	Logger *slog.Logger
}

var states = []batch.State{batch.Answered, batch.Failed, batch.Pending, batch.Skipped}

// Export writes the job's results as they stand, and says where unless that is Writer. It makes no call, and
// replaces no file or table that the job did not write.
func (j *Job) Export(ctx context.Context, opts ExportOptions) (where string, err error) {
	d, err := j.exportDestination(opts)
	if err != nil {
		return "", err
	}
	defer d.close()
	if err := d.ready(ctx, j.Job, j.description.Layout); err != nil {
		return "", err
	}
	if d.out != standardStream {
		where = d.String()
	}
	return where, d.follow(ctx, 0)()
}

func (j *Job) exportDestination(opts ExportOptions) (*destination, error) {
	out, err := task.NewSecrets(os.Getenv).Expand(cmp.Or(opts.Out, standardStream), nil)
	if err != nil {
		return nil, invalid(err)
	}
	d := &destination{
		out: out, table: cmp.Or(opts.Table, DefaultTable),
		stdout: cmp.Or[io.Writer](opts.Writer, os.Stdout), logger: cmp.Or(opts.Logger, slog.Default()),
	}
	d.format.Unguarded = opts.NoFormulaGuard
	d.format.Selection = sink.Selection{Columns: opts.Columns, States: opts.States}
	if opts.Format != "" && out == standardStream {
		format, err := formats.ForOutput(opts.Format)
		if err != nil {
			return nil, invalidf("`format`: %w", err)
		}
		d.format.Format = format.Name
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
	names := j.description.Names()
	for _, name := range opts.Columns {
		if table.Match(names, name) < 0 {
			return nil, invalid(&table.ColumnError{Missing: []string{name}, Columns: names})
		}
	}
	ownTable := sameFile(d.out, j.Path) && d.table == cmp.Or(j.description.Spec.Table, DefaultTable)
	if ownTable && len(opts.Columns)+len(opts.States) > 0 {
		return nil, withRemedy(invalidf("the job's own table holds all its results"), "choose another `table`")
	}
	return d, nil
}

// ErrLimit reports data that is past a limit of its format.
var ErrLimit = table.ErrLimit

// IsBinaryFormat reports whether results in the named format are anything but text.
func IsBinaryFormat(name string) bool {
	format := formats.Named(table.Format(name))
	return format != nil && format.Binary
}

// InputFormats lists the formats of an input for a help text, as in "csv, tsv or xlsx".
func InputFormats() string { return formats.InputNames() }

// OutputExtensions lists those of a file of results, as in ".csv, .tsv or .xlsx".
func OutputExtensions() string { return formats.OutputExtensions() }
