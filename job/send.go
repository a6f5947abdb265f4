package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/internal/demo"
	"github.com/sluice/sluice/internal/provider/codec"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/internal/stores"
	"github.com/sluice/sluice/job/internal/buy"
	"github.com/sluice/sluice/job/internal/sink"
)

const (
	// maxCalls is more than any quota needs in flight.
	maxCalls = 20_000
	// otherFiles is how many open files are left for the journal, the input and the store.
	otherFiles = 64
	// canaryCalls is how many calls may fail before any is answered.
	canaryCalls = 10
	// In a job that has answers, fewer than canaryRows failing rows say nothing about its settings.
	canaryRows = 5 * canaryCalls
)

// batchOptions returns the scheduler's options for a whole run.
func (r *runner) batchOptions() batch.Options {
	s := &r.spec
	opts := batch.Options{
		Attempts: s.Attempts,
		// Each call may need a connection, and a connection that was dialled for a call may find none.
		Concurrency: max(1, min(maxCalls, (openFileLimit()-otherFiles)*3/4)),
		Sample:      s.Sample, Random: s.Random, Shuffle: s.Pack != 0,
		Price: r.batchPrice(), Drain: r.Drain, SaveWait: s.MaxWait, Logger: r.Logger,
	}
	if s.Budget.PerRun {
		opts.RunBudget = s.Budget.Amount
	} else {
		opts.Budget = s.Budget.Amount
	}
	return opts
}

// batchPrice prices the tokens of earlier runs that had no prices.
func (r *runner) batchPrice() batch.Price {
	return batch.Price{Input: r.targets[0].Price.Input, Output: r.targets[0].Price.Output}
}

// newExecutor returns the executor for the job's targets. Status is nil before the job is loaded.
func (r *runner) newExecutor(
	status *batch.Status, pack Pack, memory string, left func() int,
) (*buy.Executor, error) {
	s := &r.spec
	config := buy.Config{
		Task: r.task, Secrets: r.secrets, MaxTokens: s.MaxTokens, Pack: int(pack), IgnoreCheck: s.KeepGoing,
		Structured: codec.Structured(s.Structured), Attempts: s.Attempts, Priority: *s.Priority, Timeout: s.Timeout,
		WantsVariety: s.KeepDuplicates, Budgeted: s.Budget.Amount > 0, Left: left, Memory: memory, Logger: r.Logger,
	}
	if status != nil {
		config.JobID, config.Rows = status.ID, cmp.Or(min(s.Sample, status.Rows), status.Rows)
	}
	if status != nil && status.Answered > 0 && s.Embed != "" {
		for result, err := range r.job.Results() {
			if err != nil {
				return nil, err
			}
			if config.VectorBytes = len(result.Output); config.VectorBytes > 0 {
				break
			}
		}
	}
	for _, t := range r.targets {
		config.Targets = append(config.Targets, t.Target)
	}
	e, err := buy.New(config)
	return e, invalid(err)
}

// memoryNote names the note in which the executor keeps what it has learned under the job's present settings.
func (r *runner) memoryNote() string { return "learned " + r.task.Settings() }

// connect gives each target a sender. Targets that have the same limits share one, and so count them together
// if they are on one account.
func (r *runner) connect(rows int) (done func() error, err error) {
	base := r.Base
	if r.targets[0].simulated {
		r.Logger.Info("the demo provider is simulated: its answers are synthetic, and nothing leaves this machine")
		base = cmp.Or[http.RoundTripper](base, demo.New(rows))
	}
	store, closeStore, err := r.openStore()
	if err != nil {
		return nil, err
	}
	senders := map[string]*send.Sender{}
	for i := range r.targets {
		t := &r.targets[i]
		limits := fmt.Sprint(t.Limits)
		if senders[limits] == nil {
			senders[limits] = send.New(send.Config{
				Base: base, Limits: t.Limits, Store: store, Account: r.spec.Account, Name: "job " + filepath.Base(r.inputName()),
				MaxAttempts: 1, MaxWait: r.spec.MaxWait, Timeout: r.spec.Timeout,
				Logger: r.Logger, WholeReplies: true, Redact: r.secrets.Redact,
			})
		}
		t.Sender = senders[limits]
	}
	return func() error {
		var errs []error
		for _, sender := range senders {
			errs = append(errs, sender.Close())
		}
		return errors.Join(append(errs, closeStore())...)
	}, nil
}

func (r *runner) openStore() (sluice.Store, func() error, error) {
	name, err := r.secrets.Expand(r.spec.Store, nil)
	if err != nil {
		return nil, nil, invalid(err)
	}
	if r.targets[0].simulated {
		name = stores.Memory // Its quota ends with this process.
	}
	store, done, err := stores.Open(name, r.Logger)
	switch {
	case errors.Is(err, stores.ErrName):
		err = invalidf("`store`: %w", err)
	case err != nil:
		err = withRemedy(fmt.Errorf("cannot open the shared quota: %w", err), "`store` memory runs without sharing it")
	}
	return store, done, err
}

// send makes the calls of a job whose rows are loaded, and writes its results.
func (r *runner) send(ctx context.Context, opts batch.Options) (*Summary, error) {
	before, err := r.job.Status()
	if err != nil {
		return nil, err
	}
	memory, err := r.job.Note(r.memoryNote())
	if err != nil {
		return nil, err
	}
	rows := min(before.Pending, cmp.Or(r.spec.Sample, before.Pending))
	disconnect, err := r.connect(rows)
	if err != nil {
		return nil, err
	}
	e, err := r.newExecutor(&before, r.spec.Pack, memory, func() int {
		if p, running := r.job.Progress(); running {
			return p.Left
		}
		return rows
	})
	if err != nil {
		return nil, errors.Join(err, disconnect())
	}
	if !opts.OnlyRetry {
		opts.Reopen = e.Reopen
		if !r.spec.KeepGoing && (before.Answered == 0 || before.Pending >= canaryRows) {
			opts.Canary = canaryCalls
		}
	}

	// A call would take the context's deadline for its caller's patience, and give up well before it.
	parent := ctx
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	defer cancel()
	defer context.AfterFunc(parent, cancel)()

	start := time.Now()
	finishResults := r.dest.follow(ctx, r.spec.MaxWait)
	stopWatching := r.watch(e, before)
	tally, runErr := r.execute(ctx, e, opts)
	summary := &Summary{Run: tally, Took: time.Since(start), Targets: e.Status(), Pack: e.PackStatus()}
	stopWatching()

	disconnected := make(chan error)
	go func() { disconnected <- disconnect() }()
	writeErr := finishResults()
	if err := <-disconnected; err != nil {
		r.Logger.Warn("cannot close the store", "error", err)
	}
	if summary.Job, err = r.job.Status(); err != nil {
		return nil, cmp.Or(runErr, err)
	}
	r.completeSummary(summary, writeErr == nil)
	if errors.Is(runErr, batch.ErrDrained) && summary.Job.Pending == 0 && !opts.OnlyRetry && e.MaxShared() == 0 {
		runErr = nil // The last calls were already in flight.
	}
	return summary, r.conclude(runErr, writeErr)
}

// execute makes the calls. If packs have had to shrink, it goes over the job again for the answers in doubt.
func (r *runner) execute(ctx context.Context, e *buy.Executor, opts batch.Options) (total batch.Tally, err error) {
	for {
		if !opts.OnlyRetry {
			opts.MaxShared = e.MaxShared()
		}
		progress, err := r.buy(ctx, e, opts)
		total = total.Plus(progress.Tally)
		if err == nil && (progress.Sent > 0 || e.MaxShared() > 0) { // A failed check stands until it is dealt with.
			err = e.CheckFailed()
		}
		if err != nil || opts.OnlyRetry || e.MaxShared() == opts.MaxShared {
			return total, err
		}
		opts.Canary = 0
		if opts.RunBudget > 0 {
			opts.RunBudget = max(opts.RunBudget-progress.Cost, math.SmallestNonzeroFloat64)
		}
	}
}

// conclude returns the error of a run whose results have been written, or not.
func (r *runner) conclude(runErr, writeErr error) error {
	cancelled := errors.Is(writeErr, context.Canceled)
	switch {
	case runErr != nil || cancelled:
		if writeErr != nil && !cancelled {
			r.Logger.Warn(writeErr.Error())
		}
		return r.explain(cmp.Or(runErr, writeErr))
	case writeErr == nil:
		return nil
	}
	err := &Error{Err: writeErr, Remedy: "the answers are safe in " + r.dest.journal}
	if errors.Is(writeErr, sink.ErrUnreachable) {
		err.Kind = Stopped
	}
	return err
}
