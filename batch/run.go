package batch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/journal"
)

// Run calls f for the rows that have no answer, in input order, with retries
// that are due going first. It returns a nil error when none is left, even if
// some have become dead letters.
//
// Cancelling ctx cancels all calls; [Options.Drain] is the gentler way to stop.
// However it ends, Run returns once every f has and all outcomes are saved.
func (j *Job) Run(ctx context.Context, f Func, opts Options) (Progress, error) {
	if j.unlock == nil {
		return Progress{}, ErrReadOnly
	}
	j.turn.Lock()
	defer j.turn.Unlock()
	r, rows, err := j.newRun(ctx, f, opts)
	if err != nil {
		return Progress{}, err
	}
	j.run.Store(r)
	defer j.run.Store(nil)

	finished := make(chan struct{})
	saved := make(chan error)
	go func() { saved <- r.save(finished) }()
	r.supervise(rows)
	r.workers.dismiss()
	close(finished)
	if err := <-saved; err != nil {
		return r.progress(), err
	}
	return r.progress(), r.stopped
}

// A run is one call of [Job.Run]. Its caller supervises, workers make the
// calls, and one goroutine saves their outcomes.
type run struct {
	Options
	ctx     context.Context
	journal *journal.Journal
	f       Func
	spent   float64 // by earlier runs

	wake  chan struct{} // the supervisor may have something to do
	dirty chan struct{} // the saver has

	mu       sync.Mutex
	stopped  error   // why no more calls may be sent
	fresh    []*Call // read from the journal, and not yet started
	allRead  bool
	alarm    time.Time // when the supervisor wakes by itself
	pace     time.Time // when the next call would start at one every startGap
	workers  crew
	running  int
	waiting  map[*Call]struct{} // running, and not in flight
	retries  retryQueue
	unsaved  []journal.Change
	bytes    int     // of rows that are running or to be retried, and of unsaved outcomes
	reserved float64 // the most that the running calls can cost
	atRisk   float64 // the part of reserved that is in flight
	trial    trial
	stall    stall
	parked   []*Call // taken back unsent
	counts   journal.Counts
	retrying int // rows
	tally    journal.Run
}

func (j *Job) newRun(ctx context.Context, f Func, opts Options) (*run, *cursor, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, nil, err
	}
	job, err := j.journal.Job()
	if err != nil {
		return nil, nil, err
	}
	r := &run{
		Options: opts, ctx: ctx, journal: j.journal, f: f,
		wake: make(chan struct{}, 1), dirty: make(chan struct{}, 1),
		waiting: map[*Call]struct{}{},
		trial:   trial{size: opts.Trial},
		counts:  job.Counts,
		tally:   journal.Run{ID: 1, Started: time.Now()},
	}
	var earlier Status
	for past, err := range j.journal.Runs() {
		if err != nil {
			return nil, nil, err
		}
		earlier.addRun(past)
		r.tally.ID = past.ID + 1
	}
	r.spent = earlier.Spent(opts.Price)
	rows := &cursor{run: r, last: job.Rows}
	if job.PendingCalls == 0 && (opts.Retry == nil || job.Failed == 0) {
		rows.last = 0
	} else if opts.Sample > 0 {
		rows.last, err = j.journal.Nth(opts.Sample)
	}
	return r, rows, err
}

// stop lets no more calls be sent. The first reason stands.
func (r *run) stop(reason error) {
	if r.stopped != nil {
		return
	}
	r.stopped = reason
	for c := range r.waiting {
		c.worker.cancel()
	}
	signal(r.wake)
}

func (r *run) overBudget(more float64) bool {
	return r.Budget > 0 && r.spent+r.tally.Cost+r.reserved+more > r.Budget*(1+1e-9) // the sums are not exact
}

// attempt runs on a worker.
func (r *run) attempt(ctx context.Context, c *Call) {
	var answer Answer
	var err error
	if r.Waiting == 0 {
		err = c.Send()
	}
	if err == nil {
		answer, err = r.f(ctx, c)
	}
	failure, explained := errors.AsType[*Failure](err)
	stop, stopping := errors.AsType[*StopError](err)
	cancelled := err != nil && !explained && ctx.Err() != nil
	if err != nil && !cancelled {
		r.Logger.Debug("attempt failed", "line", c.Line, "attempt", c.Attempt, "error", err)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.workers.release(c)
	if c.flying {
		r.land(c, cancelled || errors.Is(err, context.DeadlineExceeded))
	}
	delete(r.waiting, c)
	r.running--
	r.reserved -= c.worst
	r.bytes -= len(c.Data)
	r.charge(c, answer.Usage, err == nil)
	switch {
	case err == nil:
		r.answer(c, answer.Output)
	case cancelled:
		c.Attempt--
		r.requeue(c)
	case stopping:
		r.stop(stop)
	case explained:
		r.fail(c, failure)
	default:
		r.fail(c, &Failure{Cause: "error", Message: err.Error()})
	}
	r.dispatch()
}

func (r *run) charge(c *Call, usage sluice.Usage, answered bool) {
	r.tally.Input += usage.Input
	r.tally.Output += usage.Output
	r.tally.Cost += r.Price.Of(usage)
	if answered && usage == (sluice.Usage{}) {
		r.tally.Cost += c.worst
	}
}

func (r *run) answer(c *Call, output string) {
	r.stall.answered = max(r.stall.answered, c.send)
	r.blame(c.send)
	r.endTrial()
	r.tally.Answers++
	r.record(c, journal.Call{State: journal.Answered, Text: output})
}

func (r *run) fail(c *Call, f *Failure) {
	doubtful := f.Doubtful && r.Stall > 0
	if !doubtful && !c.retried {
		c.retried = true
		r.noteFailing()
	}
	switch {
	case doubtful && r.doubt(c, f):
	case !f.Permanent && c.Attempt < r.Attempts:
		due := time.Now().Add(max(backoff(c.Attempt), f.RetryAfter))
		r.record(c, journal.Call{State: journal.Retrying, Due: due, Text: f.Message, Cause: f.Cause, Raw: f.Raw})
		r.requeue(c)
	case doubtful:
		r.bury(c, f)
	case !r.trial.hold(c, f):
		r.endTrial()
		r.bury(c, f)
	}
}

// bury makes c a dead letter.
func (r *run) bury(c *Call, f *Failure) {
	r.record(c, journal.Call{State: journal.Dead, Text: f.Message, Cause: f.Cause, Raw: f.Raw})
}
