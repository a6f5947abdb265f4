package send

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
)

// The wait before a failed call is sent again doubles from firstBackoff up to maxBackoff.
const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 8 * time.Second
)

// shapeBackoff is the least that a 429 is held before it is returned, in case it came from a limit after all.
const shapeBackoff = time.Second

// staleAdmission is how long a call may take to leave once it is admitted. Calls that were held up for longer
// would leave together, however evenly they were admitted. It is above the usual wait for a disk.
const staleAdmission = 50 * time.Millisecond

// Hooks let a caller follow the sendings of a call.
type Hooks interface {
	// Send is called when the call is admitted and about to leave. An error keeps it back, and ends [Do].
	Send() error
	// Landed is called when the call has come back and will wait to be sent again. Lost says that it may
	// have been billed.
	Landed(lost bool)
}

// A Postponer is [Hooks] whose Send may have to wait, as for a disk.
type Postponer interface {
	// Postpone undoes a Send that took too long. The call waits for quota again, and its next Send must be quick.
	Postpone()
}

// A Result is the last attempt at a call.
type Result struct {
	// Call is the choice that was sent.
	Call *Call
	// Either Response and Reply are set, or Err.
	Response *http.Response
	Reply    provider.Reply
	Err      error
	// Body is set with [Config.WholeReplies].
	Body []byte

	// Took is the time from the sending to the reply.
	Took time.Duration
	// Lost says that the attempt may have been billed although no usage was reported.
	Lost bool
	// ProviderFault says that any other call would have failed as well.
	ProviderFault bool
	// Unjudged says that the call failed, and was cancelled before it was known whose fault that is.
	Unjudged bool
	// Expired says that the provider has been failing for longer than [Config.MaxWait].
	Expired bool

	slot   *slot
	memory *replyMemory
}

// Done frees the result's slot and memory. Valid says that the reply held what was asked for; only such
// replies let the number of calls in flight grow.
func (r *Result) Done(valid bool) {
	r.slot.release(valid)
	r.memory.release()
}

// Do sends a call to whichever of its choices admits it first, until there is a result for the caller.
// Hooks may be nil. The caller must call [Result.Done] if the call has a Concurrency or is read whole.
//
// An error says that the call was not sent, or not again, and that none of its attempts brought an answer.
func Do(ctx context.Context, hooks Hooks, choices ...*Call) (*Result, error) {
	waitingSince := time.Now()
	for _, c := range choices {
		if err := c.open(ctx, waitingSince); err != nil {
			return nil, err
		}
		defer c.account.exit()
	}
	for {
		admitted := awaitDeparture(ctx, hooks, choices)
		if admitted.err != nil {
			return nil, admitted.err
		}
		a := newAttempt(admitted, waitingSince)
		a.send(ctx)
		v := a.judge(ctx, choices)
		if a.open {
			a.passThrough(ctx)
			return a.result(v), nil
		}
		waitingSince = time.Now()
		wait, again := a.nextWait(v)
		if !again {
			_ = sleep(ctx, wait) // The result stands although the caller has given up.
			return a.result(v), nil
		}
		a.result(v).Done(false)
		if hooks != nil {
			hooks.Landed(a.lost())
		}
		if v.outcome == sluice.Throttled && v.lasted > a.Sender.config.MaxWait {
			choices = slices.DeleteFunc(slices.Clone(choices), func(c *Call) bool { return c == a.Call })
		}
		if len(choices) == 0 {
			return nil, &sluice.WaitError{Hold: sluice.Hold{Cause: sluice.Paused, Wait: a.reply.RetryAfter}}
		}
		if err := sleep(ctx, wait); err != nil {
			return nil, err
		}
	}
}

// awaitDeparture waits until a call is admitted and its hooks let it go, with no long delay between the two.
func awaitDeparture(ctx context.Context, hooks Hooks, choices []*Call) admission {
	postponer, canPostpone := hooks.(Postponer)
	for {
		admitted := admitFirst(ctx, choices)
		if admitted.err != nil || hooks == nil {
			return admitted
		}
		admittedAt := time.Now()
		if err := hooks.Send(); err != nil {
			admitted.cancel()
			return admission{call: admitted.call, err: err}
		}
		if !canPostpone || time.Since(admittedAt) < staleAdmission {
			return admitted
		}
		postponer.Postpone()
		admitted.cancel()
	}
}

// nextWait says whether to send the call again, and how long it first waits by itself.
func (a *attempt) nextWait(v verdict) (wait time.Duration, again bool) {
	config := &a.Sender.config
	if a.mayBeRefusedForItsShape() {
		// A call that can never fit may be told to wait for a day.
		if a.reply.RetryAfter > longHold {
			return shapeBackoff, false
		}
		return max(a.reply.RetryAfter, shapeBackoff), false
	}
	if v.final {
		return 0, false
	}
	if !v.free {
		a.failures++
		if a.failures >= config.MaxAttempts {
			return 0, false
		}
	}
	a.Sender.logger().Debug("sending a call again", a.logAttrs("failures", a.failures)...)
	// In these two cases the limiter pauses all calls.
	switch v.outcome {
	case sluice.Throttled:
		a.noteWait()
		return 0, true
	case sluice.Down:
		return 0, v.lasted <= config.MaxWait
	}
	doublings := a.sends - 1
	if a.status() == http.StatusTooManyRequests { // Its first refusals may have been bad luck.
		doublings = max(a.sends-luckyRefusals, 0)
	}
	ceiling := min(firstBackoff<<min(doublings, 16), maxBackoff)
	wait = max(ceiling/2+rand.N(ceiling/2), a.reply.RetryAfter)
	if wait > config.MaxWait || !a.deadline.IsZero() && wait > time.Until(a.deadline) {
		return 0, false
	}
	return wait, true
}

func (a *attempt) result(v verdict) *Result {
	r := &Result{
		Call: a.Call, Response: a.resp, Reply: a.reply, Err: a.err, Body: a.body, Took: time.Since(a.sent),
		Lost: a.lost(), ProviderFault: v.blame == blameProvider, Unjudged: v.blame == blameUnknown,
		Expired: v.outcome == sluice.Down && v.lasted > a.Sender.config.MaxWait,
		slot:    a.slot, memory: a.memory,
	}
	switch {
	case a.err == nil || r.Unjudged:
	case a.unsent() && !a.account.reached.Load():
		r.Err = &UnreachableError{Host: a.Info.Account.Host, Err: a.err}
	case r.Expired:
		r.Err = &OutageError{Host: a.Info.Account.Host, Lasted: v.lasted, Err: a.err}
	}
	return r
}

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
