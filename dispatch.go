package sluice

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/internal/limiter/quota"
	"github.com/sluice/sluice/internal/limiter/waitq"
)

// minRecheck is how soon a waiter asks whether another process has freed quota.
const minRecheck = int64(25 * time.Millisecond)

// dispatchLocked has waiting calls decided in turn until one must wait, and sets
// the timer. It runs after every event that can let a call go. Without a store
// each is decided here. With one, a round decides many (see rounds.go).
func (l *Limiter) dispatchLocked() {
	if l.replica != nil {
		l.startRoundsLocked()
		return
	}
	now := l.now()
	l.blocker = nil
	for t := l.nextLocked(now); t != nil; t = l.nextLocked(now) {
		var terms quota.Terms
		var h quota.Hold
		if l.decideLocked(now, &t.answer, &terms, &h) {
			t.admittedAt = now
			l.takeLocked(t, &terms)
			l.grantLocked(t)
		} else {
			l.holdBackLocked(now, t, &h)
		}
	}
	l.setTimerLocked(l.wakeAtLocked())
}

// nextLocked returns the waiter whose turn it is, or nil if there is none worth asking for.
func (l *Limiter) nextLocked(now int64) *ticket {
	w := l.queue.Next(now)
	if w == nil || w.Value == l.blocker && now < l.blockedUntil {
		return nil
	}
	return w.Value
}

// holdBackLocked deals with a queued ticket that was not admitted. It sets aside
// the calls that must stay behind it, and no others.
func (l *Limiter) holdBackLocked(now int64, t *ticket, h *quota.Hold) {
	if h.Cause == quota.TooLarge {
		l.finishLocked(t, tooLarge(h))
		return
	}
	t.hold = *h
	switch {
	case t.mode&noWait != 0:
		l.refuseLocked(t)
		return
	case l.waitsTooLong(now, t):
		l.finishLocked(t, &WaitError{Hold: fromHold(h)})
		return
	}
	l.lastHeld, l.lastHeldAt = t, now
	retryAt := now + min(l.retryAfter(h), waitq.Never-now)
	switch h.Scope {
	case quota.UserScope:
		l.queue.ParkUser(&t.place, retryAt)
	case quota.ModelScope:
		l.queue.ParkModel(&t.place, retryAt)
	case quota.AccountScope:
		l.blocker, l.blockedUntil = t, retryAt
	}
}

// retryAfter returns how soon to ask again about a hold. With a store, another
// process can end the hold early without this one hearing of it.
func (l *Limiter) retryAfter(h *quota.Hold) int64 {
	switch {
	case l.replica == nil:
		return cmp.Or(h.Retry, int64(l.config.MaxWait), waitq.Never)
	case h.Scope == quota.UserScope: // Very many users may wait, so each asks seldom.
		return min(cmp.Or(h.Retry, quota.Recheck), quota.Heartbeat)
	case h.Retry == 0:
		return minRecheck
	}
	return min(h.Retry, max(h.Retry/4, minRecheck), quota.Recheck)
}

// waitsTooLong reports whether a ticket's hold is, or has been, longer than MaxWait.
func (l *Limiter) waitsTooLong(now int64, t *ticket) bool {
	longest, h := int64(l.config.MaxWait), &t.hold
	if longest == 0 || h.Cause == quota.Ramping { // A ramp is the limiter's own caution, not a lack of quota.
		return false
	}
	// No call fails on a guess, or on a wait of unknown length, until it has really waited that long.
	if h.Cause == quota.AtLimit && (h.Wait == 0 || h.Guessed || h.Source == quota.Probed) {
		t.stuckAt = cmp.Or(t.stuckAt, now)
		return now-t.stuckAt >= longest
	}
	// The margin is left out, so that a MaxWait of one second covers a limit for each second.
	return h.Wait-h.Limit.Margin+min(h.Age, now-t.arrivedAt) > longest
}

// wakeAtLocked returns when a waiter is next worth asking for.
func (l *Limiter) wakeAtLocked() int64 {
	if l.blocker != nil && l.blocker.place.Queued() {
		return min(l.queue.WakeAt(), l.blockedUntil)
	}
	return l.queue.WakeAt()
}

// setTimerLocked sets the limiter's one timer.
func (l *Limiter) setTimerLocked(at int64) {
	if at == l.timerAt {
		return
	}
	l.timerAt = at
	switch {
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
	if l.replica != nil && l.replica.failure != nil {
		l.replica.due = true
	}
	l.dispatchLocked()
}

// submitLocked changes the state, here or through the store, and lets waiting calls see the result.
func (l *Limiter) submitLocked(op *quota.Op) {
	switch {
	case l.closed:
	case l.replica != nil:
		l.replica.post(l.now(), op)
		l.dispatchLocked()
	default:
		l.refusesUntil.Store(0)
		l.state.Apply(l.now(), l.member, op)
		if l.queue.Len() > 0 {
			l.dispatchLocked()
		}
	}
}
