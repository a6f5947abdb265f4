package send

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice"
)

const (
	// A target is unavailable, so that fallbacks step in, if it holds calls for longer than any per-minute
	// limit would.
	longHold = 75 * time.Second
	// fallbackCheck is how often a waiting call looks whether its fallbacks are needed.
	fallbackCheck = 500 * time.Millisecond
	// rampGrace covers the slow start of a burst of some dozens of calls, and is still a short wait for a person.
	rampGrace = time.Second
)

// An admission lets one call go to its target, or says why it cannot.
type admission struct {
	call   *Call
	permit *sluice.Permit
	slot   *slot // It is nil if the call has no Concurrency.
	err    error
}

// cancel gives back an admission that will not be used.
func (a admission) cancel() {
	if a.err == nil {
		a.permit.Cancel()
		a.call.breaker.leave()
		a.slot.release(false)
	}
}

// admit waits for a slot and then for quota, so that no quota is held while the server is full.
func (c *Call) admit(ctx context.Context) admission {
	if err := c.sitOut(ctx); err != nil {
		return admission{call: c, err: err}
	}
	slot, err := c.Concurrency.acquire(ctx)
	if err != nil {
		return admission{call: c, err: err}
	}
	c.breaker.enter()
	permit, err := c.acquire(ctx)
	if err != nil {
		c.breaker.leave()
		slot.release(false)
	}
	return admission{call: c, permit: permit, slot: slot, err: err}
}

// noteWait makes a refused call keep to the wait that it was asked for. The limiter pauses all calls only if it
// takes the refusal for a limit's, as it does if that names the limit or a long wait.
func (a *attempt) noteWait() {
	if wait := a.reply.RetryAfter; wait <= longHold && !a.namesLimit() {
		a.notBefore = time.Now().Add(wait)
	}
}

// sitOut waits until the call may be sent again.
func (c *Call) sitOut(ctx context.Context) error {
	wait := time.Until(c.notBefore)
	if wait <= 0 {
		return nil
	}
	c.hold = sluice.Hold{Cause: sluice.Paused, Wait: wait}
	switch {
	case !c.deadline.IsZero() && c.notBefore.After(c.deadline):
		return &DeadlineError{Hold: c.hold, Stated: c.deadline.Equal(c.Deadline)}
	case wait > c.Sender.config.MaxWait:
		return &sluice.WaitError{Hold: c.hold}
	}
	return sleep(ctx, wait)
}

// acquire waits for quota, and notes what it waited for.
func (c *Call) acquire(ctx context.Context) (*sluice.Permit, error) {
	permit, err := c.acquireInTime(ctx)
	late, isLate := errors.AsType[*DeadlineError](err)
	long, isLong := errors.AsType[*sluice.WaitError](err)
	switch {
	case err == nil:
		c.hold = permit.Held()
	case isLate:
		c.hold = late.Hold
	case isLong:
		c.hold = long.Hold
	default:
		c.hold, _ = c.account.limiter.Delay(c.Cost)
	}
	return permit, err
}

func (c *Call) acquireInTime(ctx context.Context) (*sluice.Permit, error) {
	limiter := c.account.limiter
	if c.deadline.IsZero() {
		return limiter.Acquire(ctx, c.Cost)
	}
	stated := c.deadline.Equal(c.Deadline)
	hold, _ := limiter.Delay(c.Cost) // Acquire reports the same errors.
	left := time.Until(c.deadline)
	if left > 0 && (hold.Wait <= left || !isFirm(hold, stated)) {
		inTime, cancel := context.WithDeadline(ctx, c.deadline)
		defer cancel()
		permit, err := limiter.Acquire(inTime, c.Cost)
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return permit, err
		}
		hold, _ = limiter.Delay(c.Cost)
	}
	if !stated {
		return nil, &DeadlineError{Hold: hold}
	}
	return c.acquireNow(ctx)
}

// acquireNow is the last chance of a call whose own time is up. To ask the store is not to wait. Nor is the
// call refused for the limiter's slow start, which is no limit, unless that lasts longer than rampGrace.
func (c *Call) acquireNow(ctx context.Context) (*sluice.Permit, error) {
	limiter := c.account.limiter
	permit, err := limiter.TryAcquire(ctx, c.Cost)
	refused, isRefused := errors.AsType[*sluice.WaitError](err)
	if isRefused && refused.Hold.Cause == sluice.Ramping {
		briefly, cancel := context.WithTimeout(ctx, rampGrace)
		defer cancel()
		permit, err = limiter.Acquire(briefly, c.Cost)
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			permit, err = limiter.TryAcquire(ctx, c.Cost)
		}
		refused, isRefused = errors.AsType[*sluice.WaitError](err)
	}
	if isRefused {
		return nil, &DeadlineError{Hold: refused.Hold, Stated: true}
	}
	return permit, err
}

// isFirm reports whether a hold will last as long as it says, so that a call with less time need not wait in
// vain. Nothing shortens a pause. Nor does a call that ends give back a request, as it may tokens; but an SDK
// that has only timed out tries again, so for its calls even that wait is progress.
func isFirm(hold sluice.Hold, statedDeadline bool) bool {
	onRequests := hold.Cause == sluice.AtLimit && hold.Limit.Unit == sluice.Requests && hold.Source != sluice.Probed
	return hold.Cause == sluice.Paused || statedDeadline && onRequests
}

// unavailable reports whether the call's target is in an outage or a long pause.
func (c *Call) unavailable() bool {
	hold, _ := c.account.limiter.Delay(c.Cost)
	return hold.Cause == sluice.Outage || hold.Wait > longHold || c.breaker.isOpen()
}

// admitFirst waits at all the targets at once, and takes the first that admits the call. The call is bound to
// no target while it waits, so a slow or failing one holds nothing up, and no weights are needed.
func admitFirst(ctx context.Context, choices []*Call) admission {
	if len(choices) == 1 {
		return choices[0].admit(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	admissions := make(chan admission, len(choices))
	var waiting, fallbacks []*Call
	join := func(c *Call) {
		waiting = append(waiting, c)
		go func() { admissions <- c.admit(ctx) }()
	}
	for _, c := range choices {
		if c.Fallback {
			fallbacks = append(fallbacks, c)
		} else {
			join(c)
		}
	}

	var best admission
	for {
		var check <-chan time.Time
		if len(fallbacks) > 0 && ctx.Err() == nil {
			if !slices.ContainsFunc(waiting, func(c *Call) bool { return !c.unavailable() }) {
				join(fallbacks[0])
				fallbacks = fallbacks[1:]
				continue
			}
			check = time.After(fallbackCheck)
		}
		if len(waiting) == 0 {
			return best
		}
		select {
		case <-check:
		case a := <-admissions:
			waiting = slices.DeleteFunc(waiting, func(c *Call) bool { return c == a.call })
			switch {
			case best.permit != nil:
				a.cancel()
			case a.err == nil:
				best = a
				cancel()
			case best.call == nil || !errors.As(a.err, new(*sluice.TooLargeError)):
				// A call is too large only if it is so for every target.
				best = a
			}
		}
		if best.call == nil && ctx.Err() != nil {
			best = admission{call: choices[0], err: ctx.Err()}
		}
	}
}
