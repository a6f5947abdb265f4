package engine

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Execute buys the answers to the selected items, in order, with retries that are due going first. It returns a nil
// error when none is left, even if some have become dead letters.
//
// Cancelling ctx cancels all calls; [Options.Drain] is the gentler way to stop. However it ends, Execute returns once
// every call has and all outcomes are saved.
func (j *Job) Execute(ctx context.Context, executor Executor, opts Options) (Progress, error) {
	r, err := j.startRun(ctx, executor, opts)
	if err != nil {
		return Progress{}, err
	}
	defer j.endRun()

	finished := make(chan struct{})
	saved := make(chan error)
	go func() { saved <- r.save(finished) }()
	r.supervise()
	close(r.idle)
	close(finished)
	if err := <-saved; err != nil {
		return r.progress(), err
	}
	return r.progress(), r.stopped
}

// A run is one call of [Job.Execute]. Its caller supervises, each call has a goroutine, and one more saves
// their outcomes.
type run struct {
	Options
	ctx context.Context
	job *Job
	// id and started identify the run in the journal.
	id       int64
	started  time.Time
	executor Executor
	cursor   *cursor // Only the supervisor uses it.

	// wake tells the supervisor that there may be something to do.
	wake chan struct{}
	// dirty tells the saver so, and urgent tells it that calls wait for its commit.
	dirty, urgent chan struct{}
	// idle hands a call to a goroutine that has finished one.
	idle chan *Call

	// mu guards the rest, and the state of the run's calls and items.
	mu sync.Mutex
	// stopped says why no more calls may be sent.
	stopped error
	// closing, if set, lets no more calls start, and stops the run once those that have are done.
	closing error
	// alarm is when the supervisor wakes by itself.
	alarm time.Time

	// An item is read from the journal into fresh. After a failure it waits in retries, and then in due, which goes first.
	fresh, due itemQueue
	retries    retryQueue
	allRead    bool

	running int
	waiting map[*Call]struct{}
	// atRisk is the most that the calls in flight can cost.
	atRisk float64
	// bytes adds up the items in retries, and those that are running with their expected answers.
	bytes int
	// answerBytes is the recent size of one item's answer.
	answerBytes int
	lastCall    int64

	canary     canary
	budget     budget
	writeAhead writeAhead
	unsaved    outbox

	counts Counts
	tally  Tally
	// planned counts the rows that the run set out to do, and left those of them that it has not finished.
	planned, left int
}

// startRun waits for the journal's turn, which it holds until endRun.
func (j *Job) startRun(ctx context.Context, executor Executor, opts Options) (*run, error) {
	if j.readOnly() {
		return nil, ErrReadOnly
	}
	j.turn.Lock()
	r, err := j.newRun(ctx, executor, opts.withDefaults())
	if err != nil {
		j.turn.Unlock()
		return nil, err
	}
	j.run.Store(r)
	return r, nil
}

func (j *Job) endRun() {
	j.run.Store(nil)
	j.turn.Unlock()
}

func (j *Job) newRun(ctx context.Context, executor Executor, opts Options) (*run, error) {
	status, err := j.Status()
	if err != nil {
		return nil, err
	}
	r := &run{
		Options: opts, ctx: ctx, job: j, executor: executor, id: status.lastRun + 1, started: time.Now(),
		wake: make(chan struct{}, 1), dirty: make(chan struct{}, 1), urgent: make(chan struct{}, 1),
		idle:    make(chan *Call),
		waiting: map[*Call]struct{}{},
		canary:  canary{size: opts.Canary},
		counts:  status.Counts,
		budget: budget{
			total: opts.Budget, before: status.Spent(opts.Price), perRun: opts.RunBudget, earlier: opts.Earlier.Cost,
		},
	}
	r.writeAhead.committed = sync.NewCond(&r.mu)
	if r.lastCall, err = lastCallID(j.readers); err != nil {
		return nil, err
	}
	if r.cursor, err = j.newCursor(&status, opts.Selection); err != nil {
		return nil, err
	}
	if r.planned, err = r.cursor.countRows(&status); err != nil {
		return nil, err
	}
	r.left = r.planned
	return r, r.leaveOutBatches()
}

// stopLocked lets no more calls be sent. The first reason stands.
func (r *run) stopLocked(reason error) {
	if r.stopped != nil {
		return
	}
	r.stopped = reason
	r.recallLocked(nil)
	r.writeAhead.committed.Broadcast()
	signal(r.wake)
}

// recallLocked cancels the calls that have not left, but for one to keep, which may be nil.
func (r *run) recallLocked(keep *Call) {
	for c := range r.waiting {
		if c != keep {
			c.cancel()
		}
	}
}

// work makes one call after another. A new goroutine for each would spend much of its time growing its stack.
func (r *run) work(first *Call) {
	r.attempt(first)
	for c := range r.idle {
		r.attempt(c)
	}
}

// attempt makes a call and deals with its outcomes.
func (r *run) attempt(c *Call) {
	defer c.cancel()
	outcomes, err := r.executor.Do(c.ctx, c)
	if err == nil && len(outcomes) != len(c.Items) {
		err = fmt.Errorf("the executor gave %d outcomes for %d items", len(outcomes), len(c.Items))
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.endLocked(c, err != nil)
	r.running--
	r.bytes -= c.bytes
	if err == nil {
		r.concludeLocked(c, outcomes)
	} else {
		r.takeBackLocked(c, err)
	}
	r.releaseLocked(c)
	r.dispatchLocked()
}
