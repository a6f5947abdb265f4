package sluice

import (
	"cmp"

	"github.com/sluice/sluice/internal/limiter/learn"
	"github.com/sluice/sluice/internal/limiter/quota"
)

// A decision has two parts. The learner, which is this limiter's own, advises on
// an adaptive call. The state, which may be shared, then compares integers.

// adviseLocked asks the learner about an adaptive call. It takes the call by
// value, so that other calls need not be allocated.
func (l *Limiter) adviseLocked(now int64, c quota.Call) learn.Advice {
	advice := l.learner.Advise(now, &c, l.state.Ahead(now, l.member, &c))
	advice.Hold.Merge(new(quota.Oversize(l.limits, &c, &advice.Least)))
	return advice
}

// termsOf turns advice into the figures that the state needs, apart from a guard.
func termsOf(advice *learn.Advice) quota.Terms {
	terms := quota.Terms{Cost: advice.Cost, Headroom: advice.Headroom}
	if advice.Hold.Cause != quota.NotHeld {
		terms.Wait = cmp.Or(advice.Hold.Retry, quota.UntilPermitEnds)
	}
	return terms
}

// decideLocked admits a call to a limiter that has no store, or says in h why
// not. For an adaptive call it also fills in terms, if that is not nil.
func (l *Limiter) decideLocked(now int64, a *answer, terms *quota.Terms, h *quota.Hold) bool {
	id := quota.PermitID{Member: l.member, Number: a.permit}
	if !a.call.Adaptive {
		return l.state.Admit(now, id, &a.call, nil, h)
	}
	now = max(now, l.state.Now())
	advice := l.adviseLocked(now, a.call)
	if terms == nil {
		terms = new(quota.Terms)
	}
	*terms = termsOf(&advice)
	admitted := l.state.Admit(now, id, &a.call, terms, h)
	h.Merge(&advice.Hold)
	return admitted
}

// holdLocked says what would hold a call back if it were its turn, and changes nothing.
func (l *Limiter) holdLocked(c *quota.Call) quota.Hold {
	if l.replica != nil && l.replica.failure != nil {
		return quota.Hold{Cause: quota.StoreDown}
	}
	now := l.stateNowLocked()
	if !c.Adaptive {
		return l.state.Check(now, l.member, c, nil)
	}
	advice := l.adviseLocked(now, *c)
	h := l.state.Check(now, l.member, c, new(termsOf(&advice)))
	h.Merge(&advice.Hold)
	return h
}

// queuedHoldLocked says what a call in the queue waits for: a hold of its own, or that of a call ahead.
func (l *Limiter) queuedHoldLocked(c *quota.Call) quota.Hold {
	h := l.holdLocked(c)
	switch {
	case h.Cause != quota.NotHeld:
		return h
	case l.blocker != nil && l.blocker.place.Queued():
		return l.holdLocked(&l.blocker.call)
	}
	if first := l.queue.Parked(c.Model, c.User); first != nil {
		return l.holdLocked(&first.Value.call)
	}
	return h
}

// holdAheadLocked returns the last hold of any waiter, if a call had to stay behind that one.
func (l *Limiter) holdAheadLocked(c *quota.Call) quota.Hold {
	if t := l.lastHeld; t != nil && t.hold.Scope.Includes(&t.call, c) {
		return t.hold
	}
	return quota.Hold{}
}

// oversizeLocked returns an error if a call can never fit the declared limits.
func (l *Limiter) oversizeLocked(c *quota.Call) error {
	least := quota.CostOf(c.Input, c.Output)
	if c.Adaptive && len(l.limits) > 0 {
		least = l.adviseLocked(l.stateNowLocked(), *c).Least
	}
	if h := quota.Oversize(l.limits, c, &least); h.Cause == quota.TooLarge {
		return tooLarge(&h)
	}
	return nil
}

// takeLocked takes the first waiter out of the queue, and counts its cost against its user's fair share.
func (l *Limiter) takeLocked(t *ticket, terms *quota.Terms) {
	weight := l.state.Weight(&t.call, terms)
	if t.call.Adaptive {
		weight = max(weight, l.learner.Weight(&t.call))
	}
	l.queue.Take(&t.place, max(weight, 1))
}

// stateNowLocked returns the present on the state's clock. With a store that
// is the store's clock, and the estimate is never ahead of it.
func (l *Limiter) stateNowLocked() int64 {
	if l.replica == nil {
		return l.now()
	}
	return l.replica.logTime + l.now() - l.replica.heardAt
}
