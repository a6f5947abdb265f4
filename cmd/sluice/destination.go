package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/internal/results"
	"github.com/sluice/sluice/internal/table"
)

// outFlags say where results go.
type outFlags struct {
	dest, table string
	unguarded   bool
}

func (f *outFlags) register(s *pflag.FlagSet, byDefault string) {
	s.StringVarP(&f.dest, "out", "o", "", "`destination` of the results: a .db, .jsonl, .csv, .tsv or .xlsx file, or a postgres:// URL "+byDefault)
	s.StringVar(&f.table, "table", "results", "`name` of the table in a database")
	s.BoolVar(&f.unguarded, "no-formula-guard", false, "write CSV text as it is, even if a spreadsheet would run it as a formula")
}

// A destination is a file or a database table that receives a job's results.
type destination struct {
	outFlags
	journal string
	format  results.Format // of a file

	file   results.File
	db     results.Table
	mirror *results.Mirror
}

func isSQLite(path string) bool {
	return slices.Contains([]string{".db", ".sqlite", ".sqlite3"}, strings.ToLower(filepath.Ext(path)))
}

func postgresJournal(input string) string {
	if input == standardStream {
		input = "stdin"
	}
	return input + ".postgres" + journalExt
}

// destination returns where the results of a job over input go.
func (f outFlags) destination(input string) (*destination, error) {
	if f.dest == "" {
		if input == standardStream {
			return nil, usagef("rows from standard input need --out, such as --out results.db")
		}
		f.dest = withExt(input, ".db")
	}
	d := &destination{outFlags: f, journal: f.dest}
	format, isFile := table.FormatOf(f.dest)
	switch {
	case f.table == "" || strings.HasPrefix(strings.ToLower(f.table), "sluice_"):
		return nil, usagef("--table needs a name that does not start with sluice_")
	case results.IsPostgres(f.dest):
		d.journal = postgresJournal(input)
		return d, nil
	case strings.Contains(f.dest, "://") || !isFile && !isSQLite(f.dest):
		return nil, usagef("--out must be a .db, .jsonl, .csv, .tsv or .xlsx file, or a postgres:// URL")
	case isFile:
		d.journal, d.format = f.dest+journalExt, results.Format{Format: format, Unguarded: f.unguarded}
	}
	source, _ := os.Stat(input)
	if target, _ := os.Stat(f.dest); os.SameFile(source, target) {
		return nil, withHint(usagef("the results would replace the input, %s", input), "choose another --out")
	}
	return d, nil
}

func (d *destination) isFile() bool { return d.format.Format != "" }

// String holds no password.
func (d *destination) String() string {
	switch {
	case results.IsPostgres(d.dest):
		return "the PostgreSQL table " + d.table
	case d.isFile():
		return d.dest
	}
	return fmt.Sprintf("%s, table %s", d.dest, d.table)
}

// job returns the JOB argument by which other commands find the job.
func (d *destination) job() string {
	if results.IsPostgres(d.dest) {
		return shellWord(d.journal)
	}
	return shellWord(d.dest)
}

// connect reaches a database server, so that a wrong URL is found first of all.
func (d *destination) connect(ctx context.Context) (err error) {
	if results.IsPostgres(d.dest) {
		d.db, err = results.OpenPostgres(ctx, d.dest, d.table)
	}
	return d.unusable(err)
}

// check refuses a file that the job did not write.
func (d *destination) check(job *batch.Job) error {
	if !d.isFile() {
		return nil
	}
	d.file = results.File{Path: d.dest, Job: job, Format: d.format}
	return d.unusable(d.file.Check())
}

// open readies the destination for a job's current rows. It follows connect and check.
func (d *destination) open(ctx context.Context, job *batch.Job, layout results.Layout) (err error) {
	if d.file.Layout = layout; d.isFile() {
		return nil
	}
	if d.db == nil {
		d.db = results.InJournal(job, d.table)
	}
	d.mirror, err = results.NewMirror(ctx, d.db, job, layout, slog.Default())
	return d.unusable(err)
}

// ready takes all three steps, for a job whose rows are loaded.
func (d *destination) ready(ctx context.Context, job *batch.Job, layout results.Layout) error {
	if err := cmp.Or(d.connect(ctx), d.check(job)); err != nil {
		return err
	}
	return d.open(ctx, job, layout)
}

func (d *destination) unusable(err error) error {
	if err == nil {
		return nil
	}
	err = usagef("cannot write %v: %w", d, err)
	switch {
	case !errors.Is(err, results.ErrForeign):
		return err
	case results.IsPostgres(d.dest):
		return withHint(err, "drop or rename the table, or choose another with --table")
	}
	return withHint(err, "rename it, or choose another --out")
}

// follow keeps a table up to date in the background. finish writes the final
// results, and waits up to patience for a database that is down.
func (d *destination) follow(ctx context.Context, patience time.Duration) (finish func() error) {
	var report results.Report
	var err error
	last, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		if d.mirror != nil {
			report, err = d.mirror.Follow(ctx, last, patience)
		} else if <-last; ctx.Err() == nil {
			report, err = d.file.Update()
		}
	}()
	return func() error {
		close(last)
		<-done
		noteChanges(report)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return fmt.Errorf("cannot write %v: %w", d, err)
		}
		return nil
	}
}

func noteChanges(r results.Report) {
	if r.Guarded > 0 {
		notef("guarded %s with a leading ' so that no spreadsheet runs a formula; --no-formula-guard keeps text exact", count(r.Guarded, "cell"))
	}
	if r.Cleaned > 0 {
		notef("removed NUL characters, which PostgreSQL cannot store, from %s; the journal has the exact text", count(r.Cleaned, "value"))
	}
}

func (d *destination) close() {
	if d.db != nil {
		d.db.Close() // every write was confirmed or reported
	}
}
