package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/demo"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider/codec"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/internal/stores"
	"github.com/sluice/sluice/job/internal/buy"
	"github.com/sluice/sluice/job/internal/data/formats"
	"github.com/sluice/sluice/job/internal/data/table"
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

// A purchase is the part of a session that makes calls.
type purchase struct {
	*session
	// isRetry is set if it works only on the rows that were selected.
	isRetry bool
	// cancelling is set if it only ends the job's batches.
	cancelling bool
	executor   *buy.Executor
	// opts are those of each pass over the rows. Their Earlier adds up the passes so far.
	opts engine.Options
	// shownBatches is set while it waits for batches.
	shownBatches atomic.Pointer[[]BatchStatus]
}

// engineOptions returns the scheduler's options for a whole run.
func (s *setup) engineOptions(selection engine.Selection) engine.Options {
	opts := engine.Options{
		Selection: selection, Attempts: s.spec.Attempts,
		// Each call may need a connection, and a connection that was dialled for a call may find none.
		Concurrency: max(1, min(maxCalls, (openFileLimit()-otherFiles)*3/4)),
		Price:       s.price(), Drain: s.Drain, SaveWait: s.spec.MaxWait, Logger: s.Logger,
	}
	if s.spec.Budget.PerRun {
		opts.RunBudget = s.spec.Budget.Amount
	} else {
		opts.Budget = s.spec.Budget.Amount
	}
	return opts
}

// buyConfig says what the session buys, with packs of a size.
func (s *session) buyConfig(pack Pack) *buy.Config {
	spec := &s.spec
	config := &buy.Config{
		Task: s.task, Secrets: s.secrets, MaxTokens: spec.MaxTokens, Pack: int(pack), IgnoreCheck: spec.KeepGoing,
		Structured: codec.Structured(spec.Structured), Attempts: spec.Attempts, Priority: *spec.Priority,
		Timeout:      spec.Timeout,
		WantsVariety: spec.KeepDuplicates || spec.Repeat > 1, Details: spec.Details,
		Budgeted: spec.Budget.Amount > 0, Job: s.job, Sample: spec.Sample,
		CheckVector: s.checkVector, Logger: s.Logger,
	}
	for _, t := range s.targets {
		config.Targets = append(config.Targets, t.Target)
	}
	return config
}

// checkVector returns an error if the results could not hold a vector.
func (s *session) checkVector(vector string) error {
	format, cell := formats.Named(s.dest.format), table.Cell{Kind: table.Vector, Value: vector}
	if format == nil || format.Fits == nil || format.Fits(1, []table.Cell{cell.Printable()}) {
		return nil
	}
	return stoppedf(table.ErrLimit, "stopped, because a vector of %d dimensions does not fit in a cell of %v",
		len(cell.Floats()), s.dest).Hint("give another `out`, or ask for fewer with `param` dimensions=1024")
}

// connect gives each target a sender. Targets at one address share theirs, and so count the job's limits together if
// they are on one account.
func (s *setup) connect(rows int) (done func() error, err error) {
	base := s.Base
	if s.targets[0].simulated {
		s.Logger.Info("the demo provider is simulated: its answers are synthetic, and nothing leaves this machine")
		base = cmp.Or[http.RoundTripper](base, demo.New(rows))
	}
	store, closeStore, err := s.openStore()
	if err != nil {
		return nil, err
	}
	senders, limits := map[string]*send.Sender{}, map[string][]sluice.Limit{}
	for _, t := range s.targets {
		for _, limit := range t.Limits {
			if !slices.Contains(limits[t.address()], limit) {
				limits[t.address()] = append(limits[t.address()], limit)
			}
		}
	}
	for i := range s.targets {
		t := &s.targets[i]
		address := t.address()
		if senders[address] == nil {
			senders[address] = send.New(send.Config{
				Base: base, Limits: limits[address], Store: store,
				Account: s.spec.Account, Name: "job " + filepath.Base(s.inputName()),
				MaxAttempts: 1, MaxWait: s.spec.MaxWait, Timeout: s.spec.Timeout,
				Logger: s.Logger, WholeReplies: true, Redact: s.secrets.Redact,
			})
		}
		t.Sender = senders[address]
	}
	return func() error {
		var errs []error
		for _, sender := range senders {
			errs = append(errs, sender.Close())
		}
		return errors.Join(append(errs, closeStore())...)
	}, nil
}

func (s *setup) openStore() (sluice.Store, func() error, error) {
	name, err := s.storeName()
	if err != nil {
		return nil, nil, invalid(err)
	}
	if s.targets[0].simulated {
		name = stores.Memory // Its quota ends with this process.
	}
	store, done, err := stores.Open(name, s.Logger)
	switch {
	case errors.Is(err, stores.ErrName):
		err = invalidf("`store`: %w", err)
	case err != nil:
		err = fmt.Errorf("cannot open the shared quota: %w", err)
		err = &Error{Err: err, Remedy: "`store` memory runs without sharing it"}
	}
	return store, done, err
}

// run makes the calls of a job whose rows are loaded, and writes its results.
func (p *purchase) run(ctx context.Context, selection engine.Selection) (*Summary, error) {
	p.opts = p.engineOptions(selection)
	before, err := p.job.Status()
	if err != nil {
		return nil, err
	}
	disconnect, err := p.connect(min(before.Pending, cmp.Or(p.spec.Sample, before.Pending)))
	if err != nil {
		return nil, err
	}
	if p.executor, err = buy.New(p.buyConfig(p.spec.Pack)); err != nil {
		return nil, errors.Join(err, disconnect())
	}
	if !p.isRetry {
		p.opts.Reopen = p.executor.Reopen
		if !p.spec.KeepGoing && (before.Answered == 0 || before.Pending >= canaryRows) {
			p.opts.Canary = canaryCalls
		}
	}

	// A call would take the context's deadline for its caller's patience, and give up well before it.
	parent := ctx
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	defer cancel()
	defer context.AfterFunc(parent, cancel)()

	start := time.Now()
	finishResults := p.dest.follow(ctx, p.spec.MaxWait)
	stopWatching := p.watch(before)
	runErr := p.execute(ctx)
	summary := &Summary{
		Run: p.opts.Earlier, Took: time.Since(start), Targets: p.executor.Status(), Pack: p.executor.Check.Status(),
	}
	stopWatching()

	disconnected := make(chan error)
	go func() { disconnected <- disconnect() }()
	report, writeErr := finishResults()
	if err := <-disconnected; err != nil {
		p.Logger.Warn("cannot close the store", "error", err)
	}
	if summary.Job, err = p.job.Status(); err != nil {
		return nil, cmp.Or(runErr, err)
	}
	summary.Unanswered = report.Unanswered
	if err := p.completeSummary(summary, writeErr == nil); err != nil {
		return nil, cmp.Or(runErr, err)
	}
	if errors.Is(runErr, engine.ErrDrained) && summary.Job.Pending+summary.Job.Marked == 0 && !p.isRetry {
		runErr = nil // The last calls were already in flight.
	}
	return summary, p.conclude(runErr, writeErr)
}

// execute makes the calls. It goes over the job again for as long as the spot check has answers asked again. Those
// are marked however a pass ends, so a stop leaves them to the next run.
func (p *purchase) execute(ctx context.Context) error {
	check := p.executor.Check
	if !p.isRetry {
		if _, err := check.Condemn(); err != nil {
			return err
		}
	}
	for {
		passErr := p.buy(ctx)
		if passErr == nil && p.opts.Earlier.Sent > 0 {
			passErr = check.Err()
		}
		marked, err := check.Review()
		if err := cmp.Or(passErr, err); err != nil || marked == 0 || p.cancelling {
			return err
		}
		p.opts.Reopen = nil // The failed rows have had their new attempts.
	}
}

// live makes one pass of live calls.
func (p *purchase) live(ctx context.Context) error {
	progress, err := p.job.Execute(ctx, p.executor, p.opts)
	p.opts.Earlier = p.opts.Earlier.Plus(progress.Tally)
	return err
}

// conclude returns the error of a run whose results have been written, or not.
func (p *purchase) conclude(runErr, writeErr error) error {
	cancelled := errors.Is(writeErr, context.Canceled)
	switch {
	case runErr != nil || cancelled:
		if writeErr != nil && !cancelled {
			p.Logger.Warn(writeErr.Error())
		}
		return p.explain(cmp.Or(runErr, writeErr))
	case writeErr == nil:
		return nil
	}
	err := &Error{Err: writeErr, Remedy: "the answers are safe in " + p.dest.journal}
	switch {
	case errors.Is(writeErr, sink.ErrUnreachable):
		err.Kind = Stopped
	case errors.Is(writeErr, table.ErrLimit):
		err.Remedy = "the answers are safe; 'sluice export " + p.dest.jobName() + " --out FILE.csv' writes them all"
	default:
		err.Remedy += "; the same command continues, or use 'sluice export'"
	}
	return err
}
