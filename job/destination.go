package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job/internal/data/formats"
	"github.com/sluice/sluice/job/internal/data/postgres"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/sink"
)

// A destination is a file, a stream or a database table that receives a job's results.
type destination struct {
	// out has its secrets filled in.
	out, table string
	journal    string
	// format has no Format for a database.
	format sink.Format
	stdout io.Writer
	redo   bool
	logger *slog.Logger

	file   sink.File
	db     *sink.Table
	mirror *sink.Mirror
	// inherited is set once the journal has been given the answers of a table that was ahead of it.
	inherited bool
}

// newDestination returns where the job's results go, and where its journal is by default.
func (r *runner) newDestination() (*destination, error) {
	out, err := r.secrets.Expand(r.spec.Out, nil)
	if err != nil {
		return nil, invalid(err)
	}
	d := &destination{out: out, table: r.spec.Table, stdout: r.Stdout, redo: r.spec.Redo, logger: r.Logger}
	d.format.Unguarded = r.spec.NoFormulaGuard
	if err := d.locate(r.inputName()); err != nil {
		return nil, err
	}
	if r.spec.Journal != "" && sameFile(r.spec.Input, r.spec.Journal) {
		return nil, invalidf("`journal` cannot be the input")
	}
	if d.isFile() && r.spec.Journal == d.out {
		return nil, invalidf("`journal` cannot be the same file as `out`")
	}
	return d, nil
}

// locate completes the destination of a job over input.
func (d *destination) locate(input string) error {
	switch {
	case d.out != "":
	case input == standardStream:
		return invalidf("rows from standard input need `out`, such as `out` results.db")
	case !isPath(input):
		return invalidf("rows from %s need `out`: a file such as results.db, or a postgres:// URL", input)
	default:
		d.out = defaultOut(input)
	}
	d.journal = d.out
	format := formats.OfOutput(d.out)
	switch {
	case strings.HasPrefix(strings.ToLower(d.table), "sluice_"):
		return invalidf("`table` needs a name that does not start with sluice_")
	case d.out == standardStream:
		d.journal, d.format.Format = stdoutJournal(input), cmp.Or(d.format.Format, table.JSONL)
		return nil
	case postgres.IsURL(d.out):
		d.journal = postgresJournal(input)
		return nil
	case strings.Contains(d.out, "://") || format == nil && !isSQLite(d.out):
		return invalidf("`out` must be a .db, %s file, a postgres:// URL, or -", formats.OutputExtensions())
	case format != nil:
		d.journal, d.format.Format = d.out+journalExt, format.Name
	}
	if sameFile(input, d.out) {
		return withRemedy(invalidf("the results would replace the input, %s", input), "choose another `out`")
	}
	return nil
}

// isFile is also true of standard output.
func (d *destination) isFile() bool { return d.format.Format != "" }

// String holds no password.
func (d *destination) String() string {
	switch {
	case postgres.IsURL(d.out):
		return "the PostgreSQL table " + d.table
	case d.out == standardStream:
		return "standard output"
	case d.isFile():
		return d.out
	}
	return fmt.Sprintf("%s, table %s", d.out, d.table)
}

// jobName returns the name by which [Find] finds the job.
func (d *destination) jobName() string {
	if d.out == strings.TrimSuffix(d.journal, journalExt) {
		return d.out
	}
	return d.journal
}

// connect reaches a database server, so that a wrong URL is found first of all.
func (d *destination) connect(ctx context.Context) (err error) {
	if d.db == nil && postgres.IsURL(d.out) {
		d.db, err = sink.OpenPostgres(ctx, d.out, d.table)
	}
	return d.unusable(err)
}

// openSQLite opens the table if it is in a SQLite file.
func (d *destination) openSQLite(job *batch.Job) (err error) {
	switch {
	case d.db != nil || d.isFile() || postgres.IsURL(d.out):
	case sameFile(d.out, d.journal):
		d.db = sink.InJournal(job, d.table)
	default:
		d.db, err = sink.OpenSQLite(d.out, d.table)
	}
	return d.unusable(err)
}

// check comes before a job loads new rows. It refuses a file that the job did not write, and notes what a user has
// changed in a table of the older format, which shows only against the rows that it was written from.
func (d *destination) check(ctx context.Context, job *batch.Job) error {
	if d.out == standardStream || d.db == nil && !exists(d.out) {
		return nil
	}
	if d.isFile() {
		return d.unusable(sink.File{Path: d.out, Job: job}.Check())
	}
	_, before, err := describe(job)
	if err != nil {
		return err
	}
	if err := d.openSQLite(job); err != nil {
		return err
	}
	return d.unusable(d.db.Upgrade(ctx, job, before.Layout))
}

// known returns the answers of a keyed table that is ahead of the journal, or nil. It changes nothing.
func (d *destination) known(
	ctx context.Context, job *batch.Job, layout sink.Layout,
) (iter.Seq2[batch.Known, error], error) {
	if !postgres.IsURL(d.out) && (d.isFile() || !exists(d.out) || sameFile(d.out, d.journal)) {
		return nil, nil
	}
	if err := cmp.Or(d.connect(ctx), d.openSQLite(job)); err != nil {
		return nil, err
	}
	answers, err := d.db.Known(ctx, job, layout)
	if answers == nil {
		return nil, d.unusable(err)
	}
	d.inherited = true
	return func(yield func(batch.Known, error) bool) {
		for answer, err := range answers {
			if !yield(answer, d.unusable(err)) {
				return
			}
		}
	}, nil
}

// open readies the destination for a job's current rows. It follows connect and check.
func (d *destination) open(ctx context.Context, job *batch.Job, layout sink.Layout) (err error) {
	d.file = sink.File{Path: d.out, Job: job, Layout: layout, Format: d.format}
	if d.isFile() {
		return nil
	}
	_, now, err := describe(job)
	if err != nil {
		return err
	}
	if err := d.openSQLite(job); err != nil {
		return err
	}
	opts := sink.MirrorOptions{
		Selection: d.format.Selection, Settings: now.Settings, Inherit: d.inherited, Redo: d.redo, Logger: d.logger,
	}
	d.mirror, err = sink.NewMirror(ctx, d.db, job, layout, opts)
	return d.unusable(err)
}

// ready takes all three steps, for a job whose rows are loaded.
func (d *destination) ready(ctx context.Context, job *batch.Job, layout sink.Layout) error {
	if err := d.connect(ctx); err != nil {
		return err
	}
	if err := d.check(ctx, job); err != nil {
		return err
	}
	return d.open(ctx, job, layout)
}

// conflictRemedies say what to do about a table that cannot be updated. None of them loses anything.
var conflictRemedies = map[error]string{
	sink.ErrOrphans: "put those rows back, or name the column that identifies a row with `key`, " +
		"or write to another `table`; no answer is bought again",
	sink.ErrOtherKey:      "give that `key` again, or write to another `table`",
	sink.ErrOtherSettings: "add `redo` to ask this input's rows with the new settings, or write to another `table`",
	sink.ErrColumn:        "rename that column or change its type, or write to another `table`",
	sink.ErrUntraceable:   "write to another `table`; the answers in the journal are not bought again",
}

func (d *destination) unusable(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, context.Canceled) {
		return &Error{Kind: Interrupted, Err: &restated{"interrupted", err}}
	}
	conflict, conflicts := errors.AsType[*sink.ConflictError](err)
	err = invalidf("cannot write %v: %w", d, err)
	switch {
	case conflicts:
		return withRemedy(err, "%s", conflictRemedies[conflict.Err])
	case !errors.Is(err, sink.ErrForeign):
		return err
	case postgres.IsURL(d.out):
		return withRemedy(err, "choose another `table`")
	}
	return withRemedy(err, "rename it, or choose another `out`")
}

// follow keeps a table up to date in the background. finish writes the final
// results, and waits up to patience for a database that is down.
func (d *destination) follow(ctx context.Context, patience time.Duration) (finish func() error) {
	var report sink.Report
	var err error
	last, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		if d.mirror != nil {
			report, err = d.mirror.Follow(ctx, last, patience)
			return
		}
		<-last
		switch {
		case ctx.Err() != nil:
		case d.out == standardStream:
			report, err = sink.Write(d.stdout, d.file.Job, d.file.Layout, d.format)
		default:
			report, err = d.file.Update()
		}
	}()
	return func() error {
		close(last)
		<-done
		d.note(report)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return fmt.Errorf("cannot write %v: %w", d, err)
		}
		return nil
	}
}

// note says where the results differ from the journal.
func (d *destination) note(r sink.Report) {
	if r.Guarded > 0 {
		d.logger.Info(fmt.Sprintf("guarded %s with a leading ' so that no spreadsheet runs a formula; "+
			"`no-formula-guard` keeps text exact", english.Plural(r.Guarded, "cell", "")))
	}
	if r.Cleaned > 0 {
		d.logger.Info(fmt.Sprintf("removed NUL characters, which PostgreSQL cannot store, from %s; "+
			"the journal has the exact text", english.Plural(r.Cleaned, "value", "")))
	}
	if r.Kept > 0 {
		d.logger.Info(fmt.Sprintf("kept %s that you had changed in the table", english.Plural(r.Kept, "cell", "")))
	}
}

func (d *destination) close() {
	if d.db != nil {
		d.db.Close() // Every write was confirmed or reported.
	}
}
