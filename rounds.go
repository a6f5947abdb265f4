package sluice

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/waitq"
)

// With a store, dispatching happens in rounds. Each sends all that callers have
// asked since the last as one record, so a busy limiter makes few round trips.

const (
	minBatch = 2
	maxBatch = 1024
	// fullRound is how many operations make the cost of a round trip negligible.
	fullRound = 64
	// minRecheck is how soon a waiter asks whether another process has freed quota.
	minRecheck = int64(25 * time.Millisecond)
	// linger is how long routine news waits to share a round with the next call.
	linger = int64(time.Millisecond)
)

// post puts a change in the next record.
func (r *replica) post(now int64, op *ledger.Op) {
	if len(r.outbox) == 0 {
		r.sendBy = now + linger
	}
	if routine := op.Kind == ledger.OpEnd || op.Kind == ledger.OpReport && op.Feedback.Outcome == ledger.Accepted; !routine {
		r.sendBy = now
	}
	r.outbox = append(r.outbox, *op)
}

// kick makes sure that a round follows, if there is anything to do.
func (l *Limiter) kick() {
	l.refuseTries()
	if r := l.shared; !r.running && l.pending(l.now()) {
		r.running = true
		go l.runRounds()
	} else if !r.running {
		l.armShared()
	}
}

func (l *Limiter) pending(now int64) bool {
	r := l.shared
	if r.failure != nil { // wait for the timer
		return r.due && (!l.closed || len(r.listeners) > 0)
	}
	if r.due || len(r.outbox) > 0 && (now >= r.sendBy || l.queue.Len() > 0) {
		return true
	}
	w := l.queue.Next(now)
	return w != nil && (w.Value != r.blocked || now >= r.blockedTo)
}

func (l *Limiter) runRounds() {
	for more := true; more; {
		l.gather()
		l.mu.Lock()
		if more = l.pending(l.now()); more {
			l.round()
		} else {
			l.shared.running = false
			l.armShared()
		}
		l.mu.Unlock()
	}
}

// gather lets other callers ask first and share the round, for as long as they
// keep coming. On an idle processor it returns at once.
func (l *Limiter) gather() {
	for asked, before := 0, -1; asked > before && asked < fullRound; {
		runtime.Gosched()
		l.mu.Lock()
		asked, before = l.queue.Len()+len(l.shared.outbox), asked
		l.mu.Unlock()
	}
}

func (l *Limiter) armShared() {
	r, at := l.shared, int64(waitq.Never)
	switch {
	case l.closed:
	case r.failure != nil:
		if at = l.timerAt; at == waitq.Never {
			at = l.now() + min(max((l.now()-r.failedAt)/4, minRecheck), ledger.Heartbeat)
		}
	default:
		at = l.queue.WakeAt()
		if r.blocked != nil && r.blocked.place.Queued() {
			at = min(at, r.blockedTo)
		}
		if len(r.outbox) > 0 {
			at = min(at, r.sendBy)
		}
		if r.open > 0 {
			at = min(at, r.heardAt+ledger.Heartbeat)
		}
	}
	l.arm(at)
}

// refuseTries refuses the Allow calls that stand behind a call which is held back.
func (l *Limiter) refuseTries() {
	r := l.shared
	if len(r.tries) == 0 {
		return
	}
	if w := l.queue.Next(l.now()); r.failure == nil && w != nil && w.Value != r.blocked {
		return
	}
	r.tries = slices.DeleteFunc(r.tries, func(t *ticket) bool {
		if t.place.Queued() {
			l.finish(t, errRefused)
		}
		return t.decided
	})
}

func (l *Limiter) round() {
	r := l.shared
	changes, listeners := r.outbox, r.listeners
	r.outbox, r.listeners, r.due, r.blocked = r.spare[:0], nil, false, nil
	var tickets []*ticket
	// After a failure, ask for nothing until the store is back: an admission
	// that it carries out unheard would be wasted.
	for now := l.now(); r.asking < r.batch && r.failure == nil; r.asking++ {
		w := l.queue.Next(now)
		if w == nil {
			break
		}
		l.queue.Take(w, l.ledger.Weight(&w.Value.call))
		w.Value.at, tickets = now, append(tickets, w.Value)
	}

	l.refuseTries()

	ops := r.ops[:0]
	if !l.ledger.Knows(l.member) {
		ops = append(ops, ledger.Op{Kind: ledger.OpDeclare, Limits: l.limits})
	}
	ops = append(ops, changes...)
	next := l.queue.Next(l.now())
	for _, t := range tickets {
		t.call.Followed = next != nil && next.Model == t.place.Model && next.Priority == t.place.Priority
		kind := ledger.OpAdmit
		if t.verb == try {
			kind = ledger.OpTry
		}
		ops = append(ops, ledger.Op{Kind: kind, Permit: t.permit, Call: t.call})
	}
	holds, err := l.exchange(ops)
	if err == nil && len(holds) != len(tickets) && !l.closed {
		err = errors.New("the store's reply lacks the record that was added")
	}
	r.asking, r.ops, r.spare = 0, ops, changes
	if err != nil {
		err = fmt.Errorf("sluice: shared store: %w", err)
		l.failRound(err, changes, tickets)
	} else {
		l.endRound(tickets, holds)
	}
	r.tries = slices.DeleteFunc(r.tries, func(t *ticket) bool { return t.decided })
	l.refuseTries()
	for _, done := range listeners {
		done <- err
	}
}

func (l *Limiter) endRound(tickets []*ticket, holds []ledger.Hold) {
	r, now := l.shared, l.now()
	if r.failure != nil {
		r.failure = nil
		r.logger.Info("the shared store is back", "account", r.account, "after", time.Duration(now-r.failedAt).Round(time.Millisecond))
	}
	granted, blocked := 0, false
	for i, t := range slices.Backward(tickets) {
		switch {
		case l.closed:
			l.finish(t, ErrClosed)
		case holds[i].Cause == ledger.Undeclared && !t.decided:
			l.queue.Return(&t.place)
		case holds[i].Cause != ledger.NotHeld:
			// Asking for more is pointless only if the rest stand behind this one.
			blocked = l.requeue(t) && holds[i].Scope != ledger.UserScope || blocked
		case t.decided: // its caller has gone
			l.cancelOrphan(t)
		default:
			if granted++; t.permit != 0 {
				r.open++
			}
			l.finish(t, nil)
		}
	}
	if blocked {
		r.batch = max(granted+1, minBatch)
	} else {
		r.batch = min(max(r.batch, 2*len(tickets)), maxBatch)
	}
	for i, t := range tickets {
		if !t.place.Queued() || holds[i].Cause == ledger.Undeclared {
			continue
		}
		if retryAt := now + recheck(&holds[i]); l.holdBack(t, &holds[i], retryAt) {
			r.blocked, r.blockedTo = t, retryAt
			break
		}
	}
}

// recheck is when to ask again about a hold, which another process can end
// early without this one hearing of it.
func recheck(h *ledger.Hold) int64 {
	switch {
	case h.Scope == ledger.UserScope: // there may be very many
		return min(cmp.Or(h.Retry, ledger.Recheck), ledger.Heartbeat)
	case h.Retry == 0:
		return minRecheck
	}
	return min(h.Retry, max(h.Retry/4, minRecheck), ledger.Recheck)
}

// requeue gives a ticket that was not admitted its place back, if it wants it.
func (l *Limiter) requeue(t *ticket) bool {
	switch {
	case l.closed:
		l.finish(t, ErrClosed)
	case t.verb == try:
		l.finish(t, errRefused)
	case !t.decided:
		l.queue.Return(&t.place)
	}
	return !t.decided
}

func (l *Limiter) cancelOrphan(t *ticket) {
	if t.permit != 0 {
		l.shared.outbox = append(l.shared.outbox, ledger.Op{Kind: ledger.OpEnd, Permit: t.permit, Ending: ledger.Cancel})
	}
}

// failRound arranges to repeat a round whose record may or may not be in the
// log. Its changes are safe to make twice, and its admissions are taken back.
func (l *Limiter) failRound(err error, changes []ledger.Op, tickets []*ticket) {
	r, now := l.shared, l.now()
	if r.failure == nil {
		r.failedAt = now
		r.logger.Warn("the shared store cannot be reached; calls wait until it is back", "account", r.account, "err", err)
	}
	r.failure, r.batch = err, minBatch
	r.outbox = slices.Concat(changes, r.outbox)
	for _, t := range slices.Backward(tickets) {
		l.cancelOrphan(t)
		l.requeue(t)
	}
	l.arm(waitq.Never)

	if !errors.Is(err, ledger.ErrNewer) {
		if l.config.MaxWait == 0 || now-r.failedAt <= int64(l.config.MaxWait) {
			return
		}
		err = &WaitError{Hold{Cause: StoreDown}}
	}
	for _, w := range l.queue.All() {
		l.finish(w.Value, err)
	}
}
