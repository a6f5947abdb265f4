package main

import (
	"bytes"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job"
)

func newExportCommand() *cobra.Command {
	var opts job.ExportOptions
	var states []string
	cmd := &cobra.Command{
		Use:   "export JOB",
		Short: "Write a job's results in another form",
		Long: `Export writes a job's results as they stand, also while it runs. It makes no
call and does not need the input. It replaces no file or table that the job did
not write.

` + jobHelp,
		Example: `  sluice export reviews.db --out reviews-labelled.xlsx
  sluice export reviews.db --out postgres://localhost/shop --table sentiment
  sluice export reviews.db --format csv --columns id,sentiment --status answered | head`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if opts.Out == standardStream {
				opts.Out = ""
			}
			if opts.Out != "" && opts.Format != "" {
				return usagef("--format is for standard output; the name of a file gives its format")
			}
			for _, state := range states {
				opts.States = append(opts.States, batch.State(state))
			}
			opts.Writer = cmd.OutOrStdout()
			if file, is := opts.Writer.(*os.File); is && opts.Out == "" && term.IsTerminal(int(file.Fd())) {
				opts.Writer, opts.OnlyText = terminal{file}, true
			}
			return viewJob(args[0], func(j *job.Job, status job.Status) error {
				where, err := j.Export(cmd.Context(), opts)
				if err == nil && where != "" {
					notef("wrote %s to %s", count(rowsIn(status.Counts, opts.States), "row"), where)
				}
				return err
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&opts.Out, "out", "o", "",
		"`destination`: a .db, .jsonl, .csv, .tsv, .xlsx or .parquet file, or a postgres:// URL "+
			"(default: standard output)")
	flags.StringVar(&opts.Table, "table", job.DefaultTable, "`name` of the table in a database")
	flags.BoolVar(&opts.NoFormulaGuard, "no-formula-guard", false,
		"write CSV text as it is, even if a spreadsheet would run it as a formula")
	flags.StringVar(&opts.Format, "format", "",
		"`format` for standard output: jsonl, csv, tsv, xlsx or parquet (default jsonl)")
	flags.BoolVar(&opts.Details, "details", false, "add columns with the model, time, tokens and cost of each answer")
	flags.StringSliceVar(&opts.Columns, "columns", nil, "write only these `columns`, separated by commas")
	flags.StringSliceVar(&states, "status", nil,
		"write only rows with this `status`: answered, failed, pending or skipped; several are separated by commas")
	return cmd
}

// rowsIn counts the rows that are in one of the states, or all rows if there is none.
func rowsIn(c batch.Counts, states []batch.State) int {
	rows := 0
	for state, n := range map[batch.State]int{
		batch.Answered: c.Answered, batch.Failed: c.Failed, batch.Pending: c.Pending, batch.Skipped: c.Skipped,
	} {
		if len(states) == 0 || slices.Contains(states, state) {
			rows += n
		}
	}
	return rows
}

// A terminal is a writer through which text cannot send escape sequences.
type terminal struct {
	w io.Writer
}

func (t terminal) Write(p []byte) (int, error) {
	_, err := t.w.Write(bytes.ReplaceAll(p, []byte("\x1b"), []byte("␛")))
	return len(p), err
}
