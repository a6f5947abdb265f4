package limiter

import (
	"cmp"

	"github.com/sluice/sluice/internal/limiter/learn"
	"github.com/sluice/sluice/internal/limiter/quota"
)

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
func (l *Limiter) queuedHoldLocked(t *ticket) quota.Hold {
	h := l.holdLocked(&t.Call)
	if blocker := l.queue.Blocker(&t.place); h.Cause == quota.NotHeld && blocker != nil {
		return l.holdLocked(blocker.Call)
	}
	return h
}

// oversizeLocked returns a hold if a call can never fit the declared limits.
func (l *Limiter) oversizeLocked(c *quota.Call) quota.Hold {
	least := quota.CostOf(c.Input, c.Output)
	if c.Adaptive && len(l.limits) > 0 {
		least = l.adviseLocked(l.stateNowLocked(), *c).Least
	}
	return quota.Oversize(l.limits, c, &least)
}
