package limiter

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/limiter/quota"
	"github.com/sluice/sluice/internal/limiter/waitq"
)

// minRecheck is how soon a waiter asks whether another process has freed quota.
const minRecheck = int64(25 * time.Millisecond)

// dispatchLocked has waiting calls decided in turn until all must wait, and sets the timer. It runs after every event
// that can let a call go. A batch is taken, decided and concluded. With a store, deciding takes a round trip (see
// rounds.go); without one it is done here, a call at a time.
func (l *Limiter) dispatchLocked() {
	if l.replica != nil {
		l.refuseTriesLocked()
		l.startRoundsLocked()
		return
	}
	for l.takeBatchLocked(1) {
		op := &l.batch.admissions[0]
		id, a := quota.PermitID{Member: l.member, Number: op.Permit}, &op.Admission
		var verdict quota.Hold
		if !l.state.Admit(l.now(), id, &a.Call, &a.Terms, &verdict) && verdict.Cause == quota.NotHeld {
			verdict.Cause = quota.Stale
		}
		l.concludeLocked([]quota.Hold{verdict})
	}
	l.refuseTriesLocked()
	l.setTimerLocked(l.queue.WakeAt())
}

// concludeLocked gives each waiter of the batch its verdict. Those that were not admitted return to their places.
func (l *Limiter) concludeLocked(verdicts []quota.Hold) {
	for i, t := range slices.Backward(l.batch.tickets) {
		admitted := verdicts[i].Cause == quota.NotHeld
		switch {
		case l.closed:
			l.finishLocked(t, ErrClosed)
		case t.decided && admitted: // Its caller has gone.
			l.replica.cancel(t)
		case t.decided:
		case admitted:
			l.grantLocked(t)
		default:
			l.queue.Return(&t.place)
		}
	}
	for i, t := range l.batch.tickets {
		if !t.place.Queued() || l.queue.Blocker(&t.place) != nil {
			continue
		}
		h := verdicts[i]
		if h.Cause == quota.Stale {
			h = quota.Hold{}
		}
		if t.Call.Adaptive { // The learner may have heard more by now, and says for itself why the call must wait.
			h.Merge(new(l.adviseLocked(l.state.Now(), t.Call).Hold))
		}
		if h.Cause != quota.NotHeld {
			l.holdBackLocked(t, &h)
		}
	}
	l.batch.reset()
}

// holdBackLocked deals with a queued ticket that was not admitted in its turn.
func (l *Limiter) holdBackLocked(t *ticket, h *quota.Hold) {
	now := l.now()
	t.Hold = *h
	if t.Try || h.Cause == quota.TooLarge || l.waitsTooLong(now, t) {
		l.refuseLocked(t, h)
		return
	}
	l.lastHeld, l.lastHeldAt = t, now
	l.queue.Park(&t.place, h, now+min(l.retryAfter(h), waitq.Never-now))
}

// refuseTriesLocked refuses the calls that will not wait, once it is plain that their turn has not come.
func (l *Limiter) refuseTriesLocked() {
	if len(l.tries) == 0 {
		return
	}
	stuck := l.replica != nil && l.replica.failure != nil || l.queue.Next(l.now()) == nil
	l.tries = slices.DeleteFunc(l.tries, func(t *ticket) bool {
		if stuck && t.place.Queued() {
			h := l.queuedHoldLocked(t)
			h.Cause = cmp.Or(h.Cause, quota.Yielding)
			l.refuseLocked(t, &h)
		}
		return t.decided
	})
}

// retryAfter returns how soon to ask again about a hold. With a store, another
// process can end the hold early without this one hearing of it.
func (l *Limiter) retryAfter(h *quota.Hold) int64 {
	switch {
	case l.replica == nil:
		return min(cmp.Or(h.Retry, waitq.Never), cmp.Or(int64(l.config.MaxWait), waitq.Never))
	case len(l.replica.outbox) > 0: // The verdict is older than this limiter's own news.
		return 0
	case h.Scope == quota.UserScope: // Very many users may wait, so each asks seldom.
		return min(cmp.Or(h.Retry, quota.Recheck), quota.Heartbeat)
	case h.Retry == 0:
		return minRecheck
	}
	return min(h.Retry, max(h.Retry/4, minRecheck), quota.Recheck)
}

// waitsTooLong reports whether a ticket's hold is, or has been, longer than MaxWait.
func (l *Limiter) waitsTooLong(now int64, t *ticket) bool {
	maxWait, h := int64(l.config.MaxWait), &t.Hold
	if maxWait == 0 || h.Cause == quota.Ramping { // A ramp is the limiter's own caution, not a lack of quota.
		return false
	}
	// No call fails on a guess, or on a wait of unknown length, until it has really waited that long.
	if h.Cause == quota.AtLimit && (h.Wait == 0 || h.Guessed || h.Source == quota.Probed) {
		t.stuckAt = cmp.Or(t.stuckAt, now)
		return now-t.stuckAt >= maxWait
	}
	// The margin is left out, so that a MaxWait of one second covers a limit for each second.
	remaining := h.Wait - h.Limit.Margin
	waited := min(h.Age, now-t.arrivedAt)
	return waited+remaining > maxWait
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
		l.state.Apply(l.now(), l.member, op)
		if l.queue.Len() > 0 {
			l.dispatchLocked()
		}
	}
}
