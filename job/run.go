package job

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job/internal/task"
	"github.com/sluice/sluice/job/internal/task/attach"
)

// Options connect a job to the program that runs it. None of them changes what the job is, and the zero value is
// ready to use.
type Options struct {
	// Drain ends the run gently when it is closed: calls in flight finish and are saved. Cancelling the context
	// abandons them.
	Drain <-chan struct{}
	// Progress, if set, is called before the first call is made, and then up to five times a second.
	Progress func(Progress)
	// Logger is told what the job finds out and why it waits. Nil is [slog.Default].
	Logger *slog.Logger
	// Base sends the calls. A test can put a sluicetest.Provider here.
	Base http.RoundTripper
	// Getenv looks up keys and secrets. Nil is [os.Getenv].
	Getenv func(name string) string
	// Stdin and Stdout are what "-" stands for. Nil is that of the process.
	Stdin  io.Reader
	Stdout io.Writer
}

// Run does the job, or continues it. It returns a nil error when no row is left to do, even if some have failed.
//
// The summary is nil if the job did not get as far as its calls. An error is an [*Error], unless it is unexpected.
func Run(ctx context.Context, spec Spec, opts Options) (summary *Summary, err error) {
	r, err := newRunner(spec, opts, true)
	if err != nil {
		return nil, err
	}
	defer r.close()
	if err := r.dest.connect(ctx); err != nil {
		return nil, err
	}
	_, statErr := os.Lstat(r.dest.journal)
	if r.job, err = openJournal(r.dest.journal); err != nil {
		return nil, err
	}
	isNew := errors.Is(statErr, fs.ErrNotExist)
	if isNew && r.spec.Embed != "" {
		err = useLargePages(r.job)
	}
	if err == nil {
		err = r.prepare(ctx)
	}
	if err != nil && isNew {
		defer os.Remove(r.dest.journal) // A job that never began leaves nothing behind.
	}
	defer func() { err = r.closeJournal(err) }()
	if err != nil {
		return nil, err
	}
	return r.send(ctx, r.batchOptions())
}

// A runner is one use of a [Spec].
type runner struct {
	Options
	spec    Spec
	secrets *task.Secrets
	targets []target
	id      identity
	task    *task.Task
	dest    *destination
	// files gives access to the attachments, which lie in the folders attachFrom.
	files      *attach.Files
	attachFrom []string

	job *batch.Job
	// description is that of this run, once the input is loaded.
	description description
	// earlierFailed counts the failed rows that a job with a key has kept from earlier inputs.
	earlierFailed int
	// started is when the run began, and cancelling is set if it only ends the job's batches.
	started    time.Time
	cancelling bool
	// shownBatches is set while the run waits for batches.
	shownBatches atomic.Pointer[[]BatchStatus]
}

// newRunner checks the Spec and finds the job's journal. It changes nothing.
func newRunner(spec Spec, opts Options, needKeys bool) (*runner, error) {
	r, err := newRunnerWithTargets(spec, opts, needKeys)
	if err != nil {
		return nil, err
	}
	if r.attachFrom, err = r.attachFolders(); err != nil {
		return nil, err
	}
	if r.dest, err = r.newDestination(); err != nil {
		return nil, err
	}
	if err := r.openAttachments(); err != nil {
		return nil, err
	}
	if err := r.chooseJournal(); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func newRunnerWithTargets(spec Spec, opts Options, needKeys bool) (*runner, error) {
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	opts.Stdin = cmp.Or[io.Reader](opts.Stdin, os.Stdin)
	opts.Stdout = cmp.Or[io.Writer](opts.Stdout, os.Stdout)
	r := &runner{Options: opts, spec: spec, started: time.Now()}
	r.secrets = task.NewSecrets(r.getenv)
	if err := r.spec.complete(); err != nil {
		return nil, err
	}
	return r, r.resolveTargets(needKeys)
}

func (r *runner) getenv(name string) string {
	if r.Getenv != nil {
		return r.Getenv(name)
	}
	return os.Getenv(name)
}

func (r *runner) openAttachments() (err error) {
	if len(r.attachFrom) > 0 {
		r.files, err = attach.Open(r.attachFrom...)
	}
	return invalid(err)
}

func (r *runner) close() {
	if r.dest != nil {
		r.dest.close()
	}
	if r.files != nil {
		r.files.Close()
	}
}

// closeJournal returns the run's error, unless the journal was moved: that matters more.
func (r *runner) closeJournal(runErr error) error {
	err := r.job.Close()
	if moved, is := errors.AsType[*batch.MovedError](err); is {
		return explainMove(err, moved)
	}
	return explainStorage(cmp.Or(runErr, err), r.job.Path())
}

// prepare loads the input and readies the destination. It sends nothing.
func (r *runner) prepare(ctx context.Context) error {
	if err := r.dest.check(ctx, r.job); err != nil {
		return err
	}
	if err := r.load(ctx, false); err != nil {
		return err
	}
	return r.dest.open(ctx, r.job, r.description.Layout)
}

// load brings the job's rows up to date. A dry run goes ahead although answers are outdated, and says so.
func (r *runner) load(ctx context.Context, dryRun bool) error {
	_, before, err := describe(r.job)
	if err != nil {
		return err
	}
	if err := r.chooseTask(&before); err != nil {
		return err
	}
	// A request that no target takes must be found out before the journal is changed.
	if _, err := r.newExecutor(nil, r.spec.Pack, "", func() int { return 0 }); err != nil {
		return err
	}
	if err := r.checkBatches(ctx, &before, dryRun); err != nil {
		return err
	}
	r.description = r.describe(&before)
	now := &r.description
	err = r.loadInput(ctx, func(e *batch.OutdatedError) bool {
		if r.spec.Redo || now.harmless(&before, e) {
			return true
		}
		if dryRun {
			r.Logger.Warn(now.loss(&before, e) + "; a run needs `redo`")
		}
		return dryRun
	})
	e, outdated := errors.AsType[*batch.OutdatedError](err)
	if !outdated {
		return err
	}
	remedy := "give this input another `out`, or add `redo` to replace the results; the old answers are kept"
	if e.NewSettings {
		remedy = "add `redo` to buy them again; the old answers are kept, so going back to the old settings is free"
	}
	return &Error{Kind: Invalid, Err: &restated{now.loss(&before, e) + "; nothing was sent", e}, Remedy: remedy}
}
