package sluice

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/waitq"
)

// A verb is one of the three ways to ask for admission.
type verb uint8

const (
	try verb = iota
	wait
	acquire
)

var errRefused = errors.New("refused") // never leaves Allow

// A ticket is a call that could not be decided on the spot.
type ticket struct {
	place waitq.Waiter[*ticket]
	verb  verb
	call  ledger.Call
	grant
	// since is when it arrived, and stuck when it first waited, in its turn, for a permit to end.
	since, stuck int64
	// The outcome is written once, under the limiter's lock; then done is closed.
	decided bool
	err     error
	done    chan struct{}
}

// spend makes a final charge if that is a simple matter. It takes half the time of admit.
func (l *Limiter) spend(now int64, r *Request) bool {
	l.mu.Lock()
	ok := l.plain && l.queue.Len() == 0 && r.valid() && l.ledger.Spend(now, int64(r.Input), int64(r.Output))
	l.mu.Unlock()
	return ok
}

// A grant is a permit's number, and a time no later than its charge.
type grant struct {
	permit uint64
	at     int64
}

// admit decides any call.
func (l *Limiter) admit(ctx context.Context, now int64, r *Request, v verb) (g grant, err error) {
	if !r.valid() {
		return g, ErrBadRequest
	}
	if v != try && ctx.Err() != nil {
		return g, ctx.Err()
	}
	call := r.call(l.config.Adaptive)
	l.mu.Lock()
	if v == acquire {
		l.permits++
		g = grant{l.permits, now}
	}
	if l.shared == nil && l.queue.Len() == 0 && !l.closed {
		h := l.ledger.Admit(now, ledger.Permit{Member: l.member, ID: g.permit}, &call)
		if h.Cause == ledger.NotHeld {
			l.mu.Unlock()
			return g, nil
		}
		if v == try {
			l.empty.note(l.ledger.Now, r, &h)
			l.mu.Unlock()
			return g, errRefused
		}
	}
	t := &ticket{verb: v, call: call, grant: g, since: now, done: make(chan struct{})}
	t.place = waitq.Waiter[*ticket]{Value: t, Model: r.Model, User: r.User, Priority: r.Priority}
	l.enqueue(t)
	l.mu.Unlock()
	if err := l.await(ctx, t); err != nil {
		return g, err
	}
	return t.grant, nil
}

func (l *Limiter) enqueue(t *ticket) {
	switch h := l.ledger.Oversize(l.limits, &t.call); {
	case l.closed:
		l.finish(t, ErrClosed)
	case h.Cause == ledger.TooLarge:
		l.finish(t, tooLarge(&h))
	default:
		if l.queue.Push(&t.place); l.shared != nil && t.verb == try {
			l.shared.tries = append(l.shared.tries, t)
		}
		l.dispatch()
	}
	switch {
	case !t.place.Queued():
		return
	case t.verb == try && l.shared == nil:
		l.finish(t, errRefused)
	case t.verb != try && l.config.MaxWaiting > 0 && l.waiting() > l.config.MaxWaiting:
		l.finish(t, ErrQueueFull)
	default:
		return
	}
	l.dispatch()
}

func (l *Limiter) await(ctx context.Context, t *ticket) error {
	select {
	case <-t.done:
		return t.err
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !t.decided { // a grant that won the race stands
		l.finish(t, ctx.Err())
		l.dispatch()
	}
	return t.err
}

// finish decides a ticket, unless that has been done.
func (l *Limiter) finish(t *ticket, err error) {
	if t.place.Queued() {
		l.queue.Remove(&t.place)
	}
	if !t.decided {
		t.decided, t.err = true, err
		close(t.done)
	}
}

// dispatch admits waiting calls in turn while they fit, and sets the timer for
// the next. It runs after every event that can let a call go.
func (l *Limiter) dispatch() {
	if l.shared != nil {
		l.kick()
		return
	}
	now, wakeAt := l.now(), int64(waitq.Never)
	for w := l.queue.Next(now); w != nil; w = l.queue.Next(now) {
		t := w.Value
		h := l.ledger.Admit(now, ledger.Permit{Member: l.member, ID: t.permit}, &t.call)
		if h.Cause == ledger.NotHeld {
			l.queue.Take(w, l.ledger.Weight(&t.call))
			t.at = now
			l.finish(t, nil)
			continue
		}
		retryAt := int64(waitq.Never)
		if wait := cmp.Or(h.Retry, int64(l.config.MaxWait)); wait > 0 {
			retryAt = now + min(wait, retryAt-now)
		}
		if l.holdBack(t, &h, retryAt) {
			wakeAt = retryAt
			break
		}
	}
	l.arm(min(wakeAt, l.queue.WakeAt()))
}

// holdBack deals with a queued ticket that the ledger refused, and reports
// whether all other calls must stay behind it.
func (l *Limiter) holdBack(t *ticket, h *ledger.Hold, retryAt int64) (blocksAll bool) {
	switch {
	case h.Cause == ledger.TooLarge:
		l.finish(t, tooLarge(h))
	case l.outwaited(t, h):
		l.finish(t, &WaitError{fromHold(h)})
	case h.Scope == ledger.UserScope:
		l.queue.ParkUser(&t.place, retryAt)
	case h.Scope == ledger.ModelScope:
		l.queue.ParkModel(&t.place, retryAt)
	default:
		return true
	}
	return false
}

// outwaited reports whether a hold is, or has been, longer than MaxWait.
func (l *Limiter) outwaited(t *ticket, h *ledger.Hold) bool {
	now, most := l.now(), int64(l.config.MaxWait)
	if h.Wait == 0 && h.Cause == ledger.AtLimit {
		t.stuck = cmp.Or(t.stuck, now)
		return most > 0 && now-t.stuck >= most
	}
	return most > 0 && h.Wait+min(h.Age, now-t.since) > most
}

// arm sets the limiter's one timer.
func (l *Limiter) arm(at int64) {
	if at == l.timerAt {
		return
	}
	switch l.timerAt = at; {
	case at == waitq.Never:
		l.timer.Stop()
	case l.timer == nil:
		l.timer = time.AfterFunc(time.Duration(at-l.now()), l.onTimer)
	default:
		l.timer.Reset(time.Duration(at - l.now()))
	}
}

func (l *Limiter) onTimer() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timerAt = waitq.Never
	if l.shared != nil {
		l.shared.due = true
	}
	l.dispatch()
}

// submit changes the ledger, here or through the store, and lets waiting calls
// see the result.
func (l *Limiter) submit(op *ledger.Op) {
	switch {
	case l.closed:
		return
	case l.shared != nil:
		l.shared.post(l.now(), op)
	default:
		l.empty.clear()
		if l.ledger.Apply(l.now(), l.member, op); l.queue.Len() == 0 {
			return
		}
	}
	l.dispatch()
}
