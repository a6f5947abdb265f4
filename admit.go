package sluice

import (
	"context"

	"github.com/sluice/sluice/internal/limiter/quota"
	"github.com/sluice/sluice/internal/limiter/waitq"
)

// A mode says how a call asks for admission. The zero value waits, and its charge is final.
type mode uint8

const (
	noWait mode = 1 << iota
	withPermit
)

// An answer is a call and what became of it.
type answer struct {
	call quota.Call
	// permit is the number of its permit, or zero for a final charge.
	permit uint64
	// admittedAt is no later than its charge, on the limiter's clock.
	admittedAt int64
	// hold is why a call that does not wait was refused, or what one that does has last waited for.
	hold quota.Hold
}

// A ticket is a call that could not be decided on the spot.
type ticket struct {
	answer
	place waitq.Waiter[*ticket]
	mode  mode
	// tier is the one that the caller named, which the limits may not know.
	tier      string
	arrivedAt int64
	// stuckAt is when it first waited, in its turn, for a permit to end.
	stuckAt int64
	// The outcome is written once, under the limiter's lock; then done is closed.
	decided bool
	err     error
	done    chan struct{}
}

// admit decides a call, and waits for the decision if it must. A call that does
// not wait and is refused gets no error, but a hold in its answer.
func (l *Limiter) admit(ctx context.Context, now int64, r *Request, m mode, a *answer) error {
	l.mu.Lock()
	t, err := l.askLocked(ctx, now, r, m, a)
	l.mu.Unlock()
	if t != nil {
		return l.await(ctx, t, a)
	}
	return err
}

// askLocked decides a call on the spot if it can, and otherwise returns its ticket.
func (l *Limiter) askLocked(ctx context.Context, now int64, r *Request, m mode, a *answer) (*ticket, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := l.describeLocked(r, &a.call); err != nil {
		return nil, err
	}
	if m&withPermit != 0 {
		l.permits++
		a.permit, a.admittedAt = l.permits, now
	}
	if l.replica == nil && l.queue.Len() == 0 {
		if l.decideLocked(now, a, nil, &a.hold) {
			return nil, nil
		}
		if m&noWait != 0 && a.hold.Cause != quota.TooLarge {
			l.noteRefusalLocked(&a.hold)
			return nil, nil
		}
	}
	if err := l.oversizeLocked(&a.call); err != nil {
		return nil, err
	}
	return l.enqueueLocked(now, r, m, a), nil
}

// describeLocked checks a request and fills in its call.
func (l *Limiter) describeLocked(r *Request, c *quota.Call) error {
	if !r.valid() {
		return ErrBadRequest
	}
	if l.closed {
		return ErrClosed
	}
	c.Input, c.Output = int64(r.Input), int64(r.Output)
	c.Model, c.User, c.Tier = r.Model, r.User, l.tierLocked(r.Tier)
	c.Priority = int64(r.Priority)
	c.Adaptive, c.Charging = l.config.Adaptive, toCharging(r.Charging)
	return nil
}

// tierLocked turns a tier that the limits do not know into none, which obeys those of every tier.
func (l *Limiter) tierLocked(tier string) string {
	if tier == "" || len(l.tiers) == 0 || l.tiers[tier] {
		return tier
	}
	return ""
}

func (l *Limiter) enqueueLocked(now int64, r *Request, m mode, a *answer) *ticket {
	t := &ticket{answer: *a, mode: m, tier: r.Tier, arrivedAt: now, done: make(chan struct{})}
	t.place = waitq.Waiter[*ticket]{Value: t, Model: r.Model, User: r.User, Priority: r.Priority}
	l.queue.Push(&t.place)
	if m&noWait != 0 && l.replica != nil {
		l.replica.tries = append(l.replica.tries, t)
	}
	l.dispatchLocked()
	switch {
	case !t.place.Queued():
	case m&noWait != 0 && l.replica == nil:
		l.refuseLocked(t)
		l.dispatchLocked()
	case m&noWait == 0 && l.config.MaxWaiting > 0 && l.waitingLocked() > l.config.MaxWaiting:
		l.finishLocked(t, ErrQueueFull)
		l.dispatchLocked()
	}
	return t
}

func (l *Limiter) await(ctx context.Context, t *ticket, a *answer) error {
	select {
	case <-t.done:
	case <-ctx.Done():
		l.mu.Lock()
		defer l.mu.Unlock()
		if !t.decided { // An admission that won the race stands.
			l.finishLocked(t, ctx.Err())
			l.dispatchLocked()
		}
	}
	*a = t.answer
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
	if t.mode&noWait != 0 {
		t.hold = quota.Hold{}
	} else if t.hold.Cause == quota.NotHeld && l.lastHeldAt >= t.arrivedAt {
		t.hold = l.holdAheadLocked(&t.call)
	}
	l.finishLocked(t, nil)
}

// refuseLocked turns away a ticket that will not wait.
func (l *Limiter) refuseLocked(t *ticket) {
	if t.hold.Cause == quota.NotHeld {
		t.hold = l.queuedHoldLocked(&t.call)
	}
	if t.hold.Cause == quota.NotHeld {
		t.hold = quota.Hold{Cause: quota.Yielding}
	}
	l.finishLocked(t, nil)
}

func (l *Limiter) failWaitersLocked(err error) {
	for _, w := range l.queue.All() {
		l.finishLocked(w.Value, err)
	}
}

// waitingLocked counts the calls in the queue and those that the store is deciding.
func (l *Limiter) waitingLocked() int {
	if l.replica == nil {
		return l.queue.Len()
	}
	return l.queue.Len() + len(l.replica.asking)
}
