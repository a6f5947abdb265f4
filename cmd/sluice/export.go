package main

import (
	"bytes"
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sluice/sluice/internal/results"
	"github.com/sluice/sluice/internal/table"
)

type exportCommand struct {
	out    outFlags
	format string
}

func newExportCommand() *cobra.Command {
	var c exportCommand
	cmd := &cobra.Command{
		Use:   "export JOB",
		Short: "Write a job's results in another form",
		Long: `Export writes a job's results as they stand, also while it runs. It makes no
call and does not need the input. It replaces no file or table that the job did
not write.

` + jobHelp,
		Example: `  sluice export reviews.db --out reviews-labelled.xlsx
  sluice export reviews.db --out postgres://localhost/shop --table sentiment
  sluice export reviews.db --format csv | head`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return viewJob(args[0], func(v viewedJob) error {
				if c.out.dest == "" || c.out.dest == standardStream {
					return c.print(cmd.OutOrStdout(), v)
				}
				if cmd.Flags().Changed("format") {
					return usagef("--format is for standard output; the name of a file gives its format")
				}
				return c.write(cmd.Context(), v)
			})
		},
	}
	c.out.register(cmd.Flags(), "(default: standard output)")
	cmd.Flags().StringVar(&c.format, "format", "jsonl", "`format` for standard output: jsonl, csv, tsv or xlsx")
	return cmd
}

func (c *exportCommand) print(w io.Writer, v viewedJob) error {
	format, err := table.ParseFormat(c.format)
	if err != nil {
		return usagef("--format: %w", err)
	}
	if file, is := w.(*os.File); is && term.IsTerminal(int(file.Fd())) {
		if format == table.XLSX {
			return usagef("a workbook cannot be shown on a terminal; give --out")
		}
		w = terminal{w}
	}
	report, err := results.Write(w, v.Job, v.Layout, results.Format{Format: format, Unguarded: c.out.unguarded})
	noteChanges(report)
	return err
}

// A terminal is a writer through which text cannot send escape sequences.
type terminal struct {
	w io.Writer
}

func (t terminal) Write(p []byte) (int, error) {
	_, err := t.w.Write(bytes.ReplaceAll(p, []byte("\x1b"), []byte("␛")))
	return len(p), err
}

func (c *exportCommand) write(ctx context.Context, v viewedJob) error {
	dest, err := c.out.destination(v.Source)
	if err != nil {
		return err
	}
	defer dest.close()
	own, _ := os.Stat(v.path)
	if target, _ := os.Stat(dest.dest); isSQLite(dest.dest) && !results.IsPostgres(dest.dest) && !os.SameFile(own, target) {
		if dest.db, err = results.OpenSQLite(dest.dest, dest.table); err != nil {
			return dest.unusable(err)
		}
	}
	if err := dest.ready(ctx, v.Job, v.Layout); err != nil {
		return err
	}
	if err := dest.follow(ctx, 0)(); err != nil {
		return err
	}
	notef("wrote %s to %v", count(v.status.Rows, "row"), dest)
	return nil
}
