// Package buy buys the answers of a job. It is the [engine.Executor] that knows about models.
//
// A call takes these steps:
//
//	group.go, packsize.go     how many items go into it
//	request.go                the items become a request for each target that may take them
//	package send              delivers one of those, to the first target that has room
//	conclude.go, answer.go    the response becomes an outcome for each item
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
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/codec"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/job/internal/problem"
	"github.com/sluice/sluice/job/internal/task"
)

const (
	// AutoPack is the [Config.Pack] that lets the executor choose.
	AutoPack = -1

	// leastWaiting calls keep any limiter fed while few are in flight. More would only be formed early, before
	// what the calls ahead of them teach.
	leastWaiting = 8
	// maxWaiting keeps a limiter fed at any rate, yet lets a retry reach the head of its queue soon.
	maxWaiting = 64
	// mediaMemory bounds the attachments of all calls under way, as they are encoded.
	mediaMemory = 32 << 20
)

// Config says what to buy, and where.
type Config struct {
	Task    *task.Task
	Secrets *task.Secrets
	Targets []Target
	// MaxTokens is the cap for one row's answer. Zero lets the executor choose.
	MaxTokens int
	// Pack is the number of rows in a call, or [AutoPack]. Zero is 1.
	Pack int
	// IgnoreCheck keeps packs of a given size going although they change answers.
	IgnoreCheck bool
	Structured  codec.Structured
	Attempts    int
	Priority    int
	Timeout     time.Duration
	// WantsVariety says that equal rows are asked apart, for answers that may differ.
	WantsVariety bool
	// Details keeps the reasoning and the logprobs of each answer.
	Details bool
	// Budgeted says that every request needs a cap, so that its cost is bounded.
	Budgeted bool

	// CheckVector returns an error for a vector that the results could not hold.
	CheckVector func(vector string) error

	// Job is loaded. Sample, if positive, is how many of its rows are bought.
	Job    *engine.Job
	Sample int
	Logger *slog.Logger
}

// An Executor is safe for concurrent use.
type Executor struct {
	Config
	Check *SpotCheck
	// jobID keeps the idempotency keys of two jobs apart.
	jobID      string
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
	// rowTokens is the recent size of a row.
	rowTokens float64
}

// Validate checks that every target can be asked what the task asks. It needs no Job.
func (c *Config) Validate() error {
	for i := range c.Targets {
		if _, err := c.newCodecs(&c.Targets[i], codec.Form{Structured: c.Structured}); err != nil {
			return problem.AsInvalid(err)
		}
	}
	if c.packs() && !c.Task.Answers.HasClosedValues() {
		c.Logger.Warn("packed answers cannot be checked against single ones, as no field has a fixed set of values")
	}
	return nil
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

// notSent deals with a call that no target admitted.
func (e *Executor) notSent(ctx context.Context, call *engine.Call, q *question, err error) ([]engine.Outcome, error) {
	long, isLong := errors.AsType[*sluice.WaitError](err)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.As(err, new(*sluice.TooLargeError)):
		r := q.requests[0]
		lowered := e.fitsLimitNow(r)
		if lowered {
			call.RecallOthers()
			return q.again(), nil
		}
		outcomes := e.fail(q, r, e.failure(provider.CauseTooLarge, err.Error(), nil, true))
		e.Check.noteAlone(q.items[0], &outcomes[0])
		return outcomes, nil
	case isLong:
		return nil, &engine.StopError{Err: e.waitError(long, q.requests[0].target), LetOthersGo: true}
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
