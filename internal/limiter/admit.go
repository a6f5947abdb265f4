package limiter

import (
	"context"

	"github.com/sluice/sluice/internal/limiter/quota"
	"github.com/sluice/sluice/internal/limiter/waitq"
)

// An Ask is a call that asks for admission, and what became of it.
type Ask struct {
	Call quota.Call
	// Try is set if the call will not wait. Unless it WantsPermit, its charge is final.
	Try, WantsPermit bool

	Admitted bool
	// Hold is why the call was refused, or what one that was admitted has last waited for.
	Hold quota.Hold

	// permit is the number of its permit, or zero for a final charge.
	permit uint64
	// admittedAt is no later than its charge, on the limiter's clock.
	admittedAt int64
}

// A ticket is a call that could not be decided on the spot.
type ticket struct {
	Ask
	place waitq.Waiter[*ticket]
	// tier is the one that the caller named, which the limits may not know.
	tier      string
	arrivedAt int64
	// stuckAt is when it was first held, in its turn, for a time that is not known.
	stuckAt int64
	// The outcome is written once, under the limiter's lock; then done is closed.
	decided bool
	err     error
	done    chan struct{}
}

// Spend is the fast path for a final charge. If it returns false, [Limiter.Admit] decides.
func (l *Limiter) Spend(input, output int64) bool {
	now := l.now()
	l.mu.Lock()
	spent := l.plain && l.queue.Len() == 0 && l.state.Spend(now, l.member, input, output)
	l.mu.Unlock()
	return spent
}

// Admit decides a call, and waits for the decision if it must. A refusal is no error. If describe is not nil, it is
// then given each declared limit that covers the call.
func (l *Limiter) Admit(ctx context.Context, a *Ask, describe func(quota.LimitStatus)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	now, tier := l.now(), a.Call.Tier
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return ErrClosed
	}
	a.Call.Tier = l.tierLocked(tier)
	if a.WantsPermit {
		l.permits++
		a.permit = l.permits
	}
	if !l.decideAtOnceLocked(now, a) {
		t := l.enqueueLocked(now, a, tier, int(a.Call.Priority))
		l.dispatchLocked()
		if t.place.Queued() && !t.Try && l.config.MaxWaiting > 0 && l.waitingLocked() > l.config.MaxWaiting {
			l.finishLocked(t, ErrQueueFull)
			l.dispatchLocked()
		}
		if err := l.awaitLocked(ctx, t); err != nil {
			return err
		}
		*a, now = t.Ask, l.stateNowLocked()
	}
	if describe != nil {
		l.state.DescribeLimitsFor(now, l.member, &a.Call, describe)
	}
	return nil
}

// decideAtOnceLocked reports whether a call could be decided without a place in the queue.
func (l *Limiter) decideAtOnceLocked(now int64, a *Ask) bool {
	if l.replica == nil && l.queue.Len() == 0 {
		var terms quota.Terms
		var advised quota.Hold
		if a.Call.Adaptive {
			advice := l.adviseLocked(now, a.Call)
			terms, advised = termsOf(&advice), advice.Hold
		}
		a.Admitted = l.state.Admit(now, quota.PermitID{Member: l.member, Number: a.permit}, &a.Call, &terms, &a.Hold)
		a.Hold.Merge(&advised)
		a.admittedAt = now
		return a.Admitted || a.Try
	}
	a.Hold = l.oversizeLocked(&a.Call)
	return a.Hold.Cause == quota.TooLarge
}

func (l *Limiter) enqueueLocked(now int64, a *Ask, tier string, priority int) *ticket {
	t := &ticket{Ask: *a, tier: tier, arrivedAt: now, done: make(chan struct{})}
	t.place = waitq.Waiter[*ticket]{Value: t, Call: &t.Call, Priority: priority}
	l.queue.Push(&t.place)
	if t.Try {
		l.tries = append(l.tries, t)
	}
	return t
}

// awaitLocked lets go of the lock until a ticket is decided, or its caller gives up.
func (l *Limiter) awaitLocked(ctx context.Context, t *ticket) error {
	l.mu.Unlock()
	select {
	case <-t.done:
	case <-ctx.Done():
	}
	l.mu.Lock()
	if !t.decided { // An admission that won the race stands.
		l.finishLocked(t, ctx.Err())
		l.dispatchLocked()
	}
	return t.err
}

// finishLocked decides a ticket, unless that has been done.
func (l *Limiter) finishLocked(t *ticket, err error) {
	if t.place.Queued() {
		l.queue.Remove(&t.place)
	}
	if !t.decided {
		t.decided, t.err = true, err
		close(t.done)
	}
}

// grantLocked tells a ticket's caller that the call was admitted.
func (l *Limiter) grantLocked(t *ticket) {
	t.Admitted = true
	ahead := l.lastHeld
	if t.Hold.Cause == quota.NotHeld && !t.Try && l.lastHeldAt >= t.arrivedAt && ahead.Hold.Blocks(&ahead.Call, &t.Call) {
		t.Hold = ahead.Hold
	}
	l.finishLocked(t, nil)
}

func (l *Limiter) refuseLocked(t *ticket, why *quota.Hold) {
	t.Hold = *why
	l.finishLocked(t, nil)
}

// waitingLocked counts the calls in the queue and those that the store is deciding.
func (l *Limiter) waitingLocked() int { return l.queue.Len() + len(l.batch.tickets) }
