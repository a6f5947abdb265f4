// Package buy buys the answers of a job. It is the [engine.Executor] that knows about models.
//
// A call takes these steps:
//
//	group.go, packsize.go     how many items go into it
//	question.go               the items are read
//	request.go                they become a request for each target that may take them
//	package send              delivers one of those, to the first target that has room
//	conclude.go, answer.go    the response becomes an outcome for each item
//
// What differs between the kinds of task is in model.go, ready.go and custom.go.
//
// [Batched] has the same requests written and the same responses read for package remote, which uses a Batch API.
//
// On the way, these find out what each target accepts and needs. None of that is part of an answer's key.
//
//	capChooser (cap.go)       the output cap: lower where it is charged or all fields are closed, higher after a cut-off
//	formSearch, suspects      a plainer form of request, when one that has never worked is refused
//	cache                     whether to mark shared text
//	grouper                   the most items that a call may have
//	[SpotCheck]               whether packs change answers, by the rules of package pack
//
// What concerns one item travels in its hint. What concerns a target is kept between runs in the memory, as advice.
package buy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/job/internal/problem"
	"github.com/sluice/sluice/job/internal/task"
)

const (
	// leastWaiting calls keep any limiter fed while few are in flight. More would only be formed early, before
	// what the calls ahead of them teach.
	leastWaiting = 8
	// maxWaiting keeps a limiter fed at any rate, yet lets a retry reach the head of its queue soon.
	maxWaiting = 64
	// mediaMemory bounds the attachments of all calls under way, as they are encoded.
	mediaMemory = 32 << 20
)

// An Executor decides what concerns all targets: the size of calls, where they may go, and what follows a failure.
// It is safe for concurrent use.
type Executor struct {
	Config
	Check      *SpotCheck
	remembered memory
	targets    []*target
	media      *semaphore.Weighted
	// readingMedia lets one call at a time read files for which there may be no room yet.
	readingMedia *semaphore.Weighted
	// diverted counts the calls under way that only some of the targets may take.
	diverted atomic.Int64

	// mu guards what is learned, here and in the targets. The scheduler calls Take with its own lock held, so
	// nothing that holds mu may call the scheduler.
	mu      sync.Mutex
	grouper grouper
	vectors vectors
}

// New returns an executor that goes on from what the job's journal holds.
func New(config *Config) (*Executor, error) {
	e := &Executor{Config: *config, media: semaphore.NewWeighted(mediaMemory), readingMedia: semaphore.NewWeighted(1)}
	status, err := e.Job.Status()
	if err != nil {
		return nil, err
	}
	if e.remembered, err = e.readMemory(); err != nil {
		return nil, err
	}
	e.jobID = status.ID
	inSample := func(rows int) int { return min(rows, cmp.Or(e.Sample, rows)) }
	for _, t := range config.Targets {
		target, err := e.newTarget(t, e.remembered.Targets[t.memoryName()], inSample(status.Pending+status.Marked))
		if err != nil {
			return nil, problem.AsInvalid(err)
		}
		e.targets = append(e.targets, target)
	}
	e.grouper, e.vectors.check = newGrouper(e.Task.Kind), e.CheckVector
	if e.Task.Kind == task.Embedding && status.Answered > 0 {
		if err := e.vectors.recall(e.Job); err != nil {
			return nil, err
		}
	}
	e.Check, err = newSpotCheck(config, inSample(status.Rows))
	return e, err
}

// Err says why no more answers are worth buying, or is nil.
func (e *Executor) Err() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return cmp.Or(e.vectors.unfit, e.Check.Err())
}

// Do implements [engine.Executor].
func (e *Executor) Do(ctx context.Context, call *engine.Call) ([]engine.Outcome, error) {
	outcomes, err := e.do(ctx, call)
	if err == nil {
		e.followSearchRow(call.Items[0].Key, outcomes)
	}
	return outcomes, err
}

func (e *Executor) do(ctx context.Context, call *engine.Call) ([]engine.Outcome, error) {
	e.refreshQuotas(false)
	if err := e.Err(); err != nil {
		return nil, &engine.StopError{Err: err}
	}
	if h := decodeHint(call.Items[0].Hint); len(h.Skip) > 0 || h.Check != nil && len(e.targets) > 1 {
		e.diverted.Add(1)
		defer e.diverted.Add(-1)
	}
	q, release, err := e.prepare(ctx, call)
	if failure, is := errors.AsType[*engine.Failure](err); is {
		return e.reject(call.Items, failure), nil
	} else if err != nil {
		return nil, err
	}
	defer release()

	var worst float64
	choices := make([]*send.Call, len(q.requests))
	for i, r := range q.requests {
		worst = max(worst, r.worst)
		choices[i] = e.sendable(r, call)
	}
	if err := call.Reserve(ctx, worst); err != nil {
		return nil, err
	}
	result, err := send.Do(ctx, call, choices...)
	if err != nil {
		return e.notSent(ctx, call, q, err)
	}
	r := q.requestOf(result.Call)
	if result.Lost {
		call.Landed(true)
	}
	e.mu.Lock()
	firstReplies := r.target.answers == 0
	e.mu.Unlock()
	e.refreshQuotas(firstReplies) // They may have stated the limits that the next calls are shaped for.
	c := e.concludeLive(r, result)
	if c.receipt != (engine.Receipt{}) {
		c.receipt.Took = result.Took
	}
	call.Bill(c.receipt)
	if c.recall {
		call.RecallOthers()
	}
	result.Done(c.valid)
	return c.outcomes, c.err
}

func (e *Executor) refreshQuotas(force bool) {
	for _, t := range e.targets {
		t.refreshQuota(force)
	}
}

// prepare encodes a call for each target that may take it. A [*engine.Failure] concerns only its items.
func (e *Executor) prepare(ctx context.Context, call *engine.Call) (q *question, release func(), err error) {
	if len(e.Task.Attach) > 0 {
		if err := e.readingMedia.Acquire(ctx, 1); err != nil {
			return nil, nil, err
		}
		defer e.readingMedia.Release(1)
	}
	if q, err = e.newQuestion(call.Items); err != nil {
		return nil, nil, err
	}
	q.budgetLeft = call.BudgetLeft()
	if err := e.encodeAll(q); err != nil {
		return nil, nil, err
	}
	if len(e.Task.Attach) == 0 {
		return q, func() {}, nil
	}
	size := min(q.dropMedia(), mediaMemory)
	if err := e.media.Acquire(ctx, size); err != nil {
		return nil, nil, err
	}
	return q, func() { e.media.Release(size) }, nil
}

// encodeAll makes a request for each target that is in use and has not failed these items.
func (e *Executor) encodeAll(q *question) error {
	e.mu.Lock()
	usable := slices.DeleteFunc(slices.Clone(e.targets), func(t *target) bool { return t.stopped != nil })
	stopped := e.targets[0].stopped
	if len(usable) == 0 {
		e.mu.Unlock()
		return &engine.StopError{Err: stopped}
	}
	usable = slices.DeleteFunc(usable, func(t *target) bool { return !q.mayGoTo(t) })
	// A target that is being searched gets only the search's row, unless no other is left.
	searched := func(t *target) bool { return t.suspects.searching() && t.suspects.row != q.items[0].Key }
	if others := slices.DeleteFunc(slices.Clone(usable), searched); len(others) > 0 {
		usable = others
	}
	e.mu.Unlock()
	skipped := func(t *target) bool { return slices.Contains(q.hint.Skip, t.Name) }
	if untried := slices.DeleteFunc(slices.Clone(usable), skipped); len(untried) > 0 {
		usable = untried
	}
	var failure error = errTargetGone
	for _, t := range usable {
		r, err := t.encode(q, t.Price)
		if err != nil {
			failure = err
			continue
		}
		q.requests = append(q.requests, r)
	}
	if len(q.requests) == 0 {
		return failure
	}
	return nil
}

// sendable returns the request as the attempt loop takes it.
func (e *Executor) sendable(r *request, call *engine.Call) *send.Call {
	t := r.target
	r.call = t.newCall(r.http, r.body, r.info)
	r.call.Cost.Input = max(r.estimate-r.free, 1)
	// The row of a search goes to another target only if its own is unavailable.
	isElsewhere := !r.isTrial && slices.ContainsFunc(r.requests, func(other *request) bool { return other.isTrial })
	r.call.Concurrency, r.call.Fallback = t.concurrency, t.Fallback && !r.isTrial || isElsewhere
	e.mu.Lock()
	r.returnsRefusals = e.hasSuspect(r) && !t.suspects.limited && r.hint.Refusals < refusalsInARow
	e.mu.Unlock()
	r.call.ReturnRefusals = r.returnsRefusals
	r.call.CanSpareAttempt = call.Items[0].Attempt == 1 && e.Attempts >= engine.DefaultAttempts
	if t.hasControl() {
		r.call.Control = func() send.Control { return t.control(r, call) }
	}
	return r.call
}

// notSent deals with a call that no target admitted.
func (e *Executor) notSent(ctx context.Context, call *engine.Call, q *question, err error) ([]engine.Outcome, error) {
	long, isLong := errors.AsType[*sluice.WaitError](err)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.As(err, new(*sluice.TooLargeError)):
		r := q.requests[0]
		if r.fitsLimitNow() {
			call.RecallOthers()
			return q.again(), nil
		}
		outcomes := e.fail(q, r, e.failure(provider.CauseTooLarge, err.Error(), nil, true))
		e.Check.noteAlone(q.items[0], &outcomes[0])
		return outcomes, nil
	case isLong:
		return nil, &engine.StopError{Err: q.requests[0].target.waitError(long), LetOthersGo: true}
	}
	return nil, &engine.StopError{Err: err}
}

// Reopen reports whether a dead letter was cut off at a lower cap than it would now get, or lacked a file.
// It serves as [engine.Options.Reopen].
func (e *Executor) Reopen(cause, hintText string, outputCap int) bool {
	switch {
	case cause == CauseAttachment: // Its file may be back, and a look at that costs no call.
		return outputCap == 0
	case cause != provider.CauseCutOff || e.Task.Kind == task.Custom:
		return false
	case e.MaxTokens > 0:
		return outputCap < e.MaxTokens
	}
	return outputCap > 0 && !decodeHint(hintText).AtCeiling
}

// stop takes a target out of use. It returns an error once none is left.
func (e *Executor) stop(t *target, reason error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	first := t.stopped == nil
	if first {
		t.stopped = reason
	}
	if !slices.ContainsFunc(e.targets, func(t *target) bool { return t.stopped == nil }) {
		return e.targets[0].stopped
	}
	if first {
		e.Logger.Warn("going on without "+t.Name, "reason", strings.TrimPrefix(reason.Error(), "sluice: "))
	}
	return nil
}
