package batch

import (
	"context"
	"errors"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
)

// A Func makes one attempt at one row. It is called from many goroutines.
//
// An error sends the row to the retry queue and, when its attempts are used up, to the dead letters. A
// [*Failure] says more about it, and a [*StopError] ends the run instead. The answer's Usage counts also with
// an error.
type Func func(ctx context.Context, call *Call) (Answer, error)

// An Answer is what a [Func] bought.
type Answer struct {
	Output string
	// Usage is zero if it is not known.
	Usage sluice.Usage
}

// A Failure is an attempt that went wrong. It has a short Cause by which failures are grouped, a Message, and the Raw
// reply. Permanent makes the row a dead letter at once, and RetryAfter is the least wait before the next attempt.
type Failure = engine.Failure

// A StopError wraps an Err for which no row can succeed for now, as with a wrong key. Calls in flight finish, the row
// stays pending, and [Job.Run] returns the error.
type StopError = engine.StopError

// A Call is one attempt at a row. It is valid until the [Func] returns.
type Call struct {
	Line int
	Data []byte
	// Attempt counts from 1, across runs.
	Attempt int

	call *engine.Call
}

// Send tells the job that the call stops waiting and leaves now, and returns once that is on record. If it returns an
// error, do not send, and return that error: the row keeps its attempt. It is needed only with [Options.Waiting].
func (c *Call) Send() error { return c.call.Send() }

// Landed tells the job that a call that was sent is no longer in flight, and may wait to be sent again. Set lost if
// it may have been served but its reply did not arrive. A [Func] that is about to return need not call it otherwise.
func (c *Call) Landed(lost bool) { c.call.Landed(lost) }

// Run calls f for the rows that have no answer, in input order, with retries that are due going first. It
// returns a nil error when none is left, even if some have become dead letters.
//
// Cancelling ctx cancels all calls; [Options.Drain] is the gentler way to stop. However it ends, Run returns
// once every f has and all outcomes are saved.
func (j *Job) Run(ctx context.Context, f Func, opts Options) (Progress, error) {
	if (opts.Budget > 0 || opts.RunBudget > 0) && (opts.Estimate == nil || opts.Price == Price{}) {
		return Progress{}, errors.New("batch: a Budget needs a Price and an Estimate")
	}
	return j.job.Execute(ctx, funcExecutor{f, opts}, opts.forEngine())
}

// A funcExecutor makes a call of each item.
type funcExecutor struct {
	f    Func
	opts Options
}

func (e funcExecutor) Take(_ []*engine.Item, activity engine.Activity) int {
	if e.opts.Waiting > 0 && activity.Waiting >= e.opts.Waiting {
		return 0
	}
	return 1
}

func (e funcExecutor) Do(ctx context.Context, c *engine.Call) ([]engine.Outcome, error) {
	item := c.Items[0]
	var worst float64
	if e.opts.Estimate != nil && e.opts.Price != (Price{}) {
		worst = e.opts.Price.Of(e.opts.Estimate(item.Data))
	}
	err := c.Reserve(ctx, worst)
	if err == nil && e.opts.Waiting == 0 {
		err = c.Send()
	}
	if err != nil {
		return nil, err
	}

	answer, err := e.f(ctx, &Call{Line: item.Line, Data: item.Data, Attempt: item.Attempt, call: c})
	failure, explained := errors.AsType[*Failure](err)
	cancelled := err != nil && !explained && ctx.Err() != nil
	if cancelled || errors.Is(err, context.DeadlineExceeded) {
		c.Landed(true)
	}
	receipt := engine.Receipt{Usage: answer.Usage, Cost: e.opts.Price.Of(answer.Usage)}
	if err == nil && answer.Usage == (sluice.Usage{}) {
		receipt.Cost = worst
	}
	c.Bill(receipt)
	switch {
	case err == nil:
		return []engine.Outcome{{Answered: true, Output: answer.Output}}, nil
	case cancelled, errors.As(err, new(*StopError)):
		return nil, err
	case !explained:
		failure = &Failure{Cause: "error", Message: err.Error()}
	}
	return []engine.Outcome{{Failure: failure}}, nil
}
