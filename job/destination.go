package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sluice/sluice/internal/engine"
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
	// format is empty for a database, and database identifies one in PostgreSQL.
	format   table.Format
	database string
	stdout   io.Writer
	logger   *slog.Logger

	sink sink.Sink
}

// newDestination returns where the job's results go, and where its journal is by default.
func (s *setup) newDestination() (*destination, error) {
	out, err := s.secrets.Expand(s.spec.Out, nil)
	if err != nil {
		return nil, invalid(err)
	}
	d := &destination{out: out, table: s.spec.Table, stdout: s.Stdout, logger: s.Logger}
	if err := d.locate(s.inputName()); err != nil {
		return nil, err
	}
	if s.spec.Journal != "" && sameFile(s.spec.Input, s.spec.Journal) {
		return nil, invalidf("`journal` cannot be the input")
	}
	if d.isFile() && s.spec.Journal == d.out {
		return nil, invalidf("`journal` cannot be the same file as `out`")
	}
	return d, nil
}

// locate completes the destination of a job over input.
func (d *destination) locate(input string) (err error) {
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
		d.journal, d.format = stdoutJournal(input), cmp.Or(d.format, table.JSONL)
		return nil
	case postgres.IsURL(d.out):
		d.journal = postgresJournal(input)
		d.database, err = postgres.Identify(d.out)
		return d.unusable(err)
	case strings.Contains(d.out, "://") || format == nil && !isSQLite(d.out):
		return invalidf("`out` must be a .db, %s file, a postgres:// URL, or -", formats.OutputExtensions())
	case format != nil:
		d.journal, d.format = d.out+journalExt, format.Name
	}
	if sameFile(input, d.out) {
		return invalidf("the results would replace the input, %s", input).Hint("choose another `out`")
	}
	return nil
}

// isFile is also true of standard output.
func (d *destination) isFile() bool { return d.format != "" }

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

// name is what a journal knows the destination's result set by. It holds no secret, and stays the same when the
// journal and the results are moved together.
func (d *destination) name() string {
	switch {
	case postgres.IsURL(d.out):
		return fmt.Sprintf("postgres %s, table %s", d.database, d.table)
	case d.isFile():
		return "file " + d.relativeOut()
	}
	return fmt.Sprintf("sqlite %s, table %s", d.relativeOut(), strings.ToLower(d.table))
}

// findJob returns the destination's result set, or nil if the journal has none yet. One that no run has claimed will
// do if it is empty, or if an earlier format wrote it to this place, as far as that can be told.
func (d *destination) findJob(journal *engine.Journal) (*engine.Job, error) {
	if job, err := journal.FindJob(d.name()); job != nil || err != nil {
		return job, err
	}
	job, err := journal.FindJob("")
	if job == nil || err != nil {
		return nil, err
	}
	status, last, err := describe(job)
	switch {
	case err != nil || status.Loaded == 0:
		return job, err
	case !d.isFile() && !strings.EqualFold(cmp.Or(last.Spec.Table, DefaultTable), d.table):
		return nil, nil
	case postgres.IsURL(d.out) != last.wroteToServer():
		return nil, nil
	case !postgres.IsURL(d.out) && last.Spec.Out != d.relativeOut():
		return nil, nil
	}
	return job, nil
}

// connect reaches a database server.
func (d *destination) connect(ctx context.Context) error {
	if d.sink != nil || !postgres.IsURL(d.out) {
		return nil
	}
	t, err := sink.OpenPostgres(ctx, d.out, d.table)
	if err == nil {
		d.sink = t
	}
	return d.unusable(err)
}

// reach makes the sink, and changes nothing.
func (d *destination) reach(ctx context.Context, journal *engine.Journal) error {
	switch {
	case d.sink != nil:
	case postgres.IsURL(d.out):
		return d.connect(ctx)
	case d.out == standardStream:
		d.sink = &sink.Stream{Writer: d.stdout, Format: d.format}
	case d.isFile():
		d.sink = &sink.File{Path: d.out, Stream: sink.Stream{Format: d.format}}
	case d.out == d.journal || sameFile(d.out, d.journal):
		d.sink = sink.InJournal(journal, d.table)
	default:
		t, err := sink.OpenSQLite(d.out, d.table)
		if err != nil {
			return d.unusable(err)
		}
		d.sink = t
	}
	return nil
}

// check claims the destination for a run, before its job loads new rows.
func (d *destination) check(ctx context.Context, job *engine.Job, layout sink.Layout, opts sink.Options) error {
	if err := d.reach(ctx, job.Journal); err != nil {
		return err
	}
	if err := d.sink.Claim(ctx); err != nil {
		return d.unusable(err)
	}
	return d.unusable(d.sink.Check(ctx, job, layout, opts))
}

// holdings returns what the destination has of a job with a key and this layout. It changes nothing.
func (d *destination) holdings(ctx context.Context, job *engine.Job, layout sink.Layout) (sink.Holdings, error) {
	if err := d.reach(ctx, job.Journal); err != nil {
		return sink.Holdings{}, err
	}
	held, err := d.sink.Holdings(ctx, job, layout)
	return held, d.unusable(err)
}

// open readies the destination for a job's present rows.
func (d *destination) open(ctx context.Context, job *engine.Job, layout sink.Layout, opts sink.Options) error {
	return d.unusable(d.sink.Open(ctx, job, layout, opts))
}

// unusable names the destination in an error.
func (d *destination) unusable(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, context.Canceled) {
		return interrupted(err)
	}
	if e, is := errors.AsType[*Error](err); is {
		return invalidf("cannot write %v: %w", d, e.Err).Hint("%s", e.Remedy)
	}
	return invalidf("cannot write %v: %w", d, err)
}

// follow writes the results in the background. Finish writes the rest, and waits up to patience for a database that
// is down.
func (d *destination) follow(ctx context.Context, patience time.Duration) (finish func() (sink.Report, error)) {
	var report sink.Report
	var err error
	last, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		report, err = d.sink.Follow(ctx, last, patience)
	}()
	return func() (sink.Report, error) {
		close(last)
		<-done
		d.note(report)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return report, fmt.Errorf("cannot write %v: %w", d, err)
		}
		return report, nil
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
	if d.sink != nil {
		d.sink.Close() // Every write was confirmed or reported.
	}
}
