package quota

import "strings"

// A Source says how a limit is known.
type Source uint8

// The sources.
const (
	Declared Source = iota
	FromHeaders
	FromRefusal
	Probed
)

// A Cause is the kind of a [Hold].
type Cause uint8

// The causes. Those after StoreDown never reach a caller as holds.
const (
	NotHeld Cause = iota
	AtLimit
	Paused
	Outage
	Ramping
	Yielding
	StoreDown
	// TooLarge means that the call can never fit.
	TooLarge
	// Stale means that the member must look at the present state and ask again.
	Stale
)

// A Scope says which other calls must stay behind a call that is held.
type Scope uint8

// The scopes, from the widest to the narrowest.
const (
	AccountScope Scope = iota
	ModelScope
	UserScope
)

// A Hold says why a call was not admitted. The zero value is an admission.
type Hold struct {
	// Cause, Source, Limit and Wait describe the obstacle that lasts longest.
	// Wait is zero if time alone will not remove it.
	Cause  Cause
	Source Source
	Limit  Limit
	Wait   int64
	// Guessed is set if the wait follows from a period that nobody has stated.
	Guessed bool
	// Scope is that of the narrowest obstacle, and Retry is its wait. Once it
	// is gone, the call may hold up a wider scope.
	Scope Scope
	Retry int64
	// narrowest is that obstacle, if it is a declared limit. Any other concerns the call's own model.
	narrowest *Limit
	// Age is how long the refusals or the outage behind a pause have gone on.
	Age int64
	// Cost is the call's cost under Limit, if the call is too large.
	Cost int64
}

// Blocks reports whether a call needs what the held one waits for, and so must stay behind it.
func (h *Hold) Blocks(held, c *Call) bool {
	switch {
	case h.Scope == AccountScope:
		return true
	case h.narrowest == nil:
		return held.Model == c.Model
	}
	return h.narrowest.Covers(c) && (h.Scope == ModelScope || held.User == c.User)
}

// SpansModels reports whether the hold may block calls for other models than that of the held one.
func (h *Hold) SpansModels() bool {
	return h.narrowest != nil && (h.narrowest.Model == "" || strings.Contains(h.narrowest.Model, "*"))
}

// UntilPermitEnds is the wait for an obstacle that only the end of a permit removes.
const UntilPermitEnds = -1

// Add notes an obstacle to the call's own model, unless its wait is zero.
func (h *Hold) Add(wait int64, cause Cause, source Source, limit Limit) {
	if wait != 0 {
		wait = max(wait, 0)
		h.Merge(&Hold{Cause: cause, Source: source, Limit: limit, Wait: wait, Scope: ModelScope, Retry: wait})
	}
}

// Merge adds the obstacles of another hold.
func (h *Hold) Merge(other *Hold) {
	switch {
	case other.Cause == NotHeld:
	case h.Cause == NotHeld, other.Cause == TooLarge:
		*h = *other
	case h.Cause != TooLarge:
		if other.Scope > h.Scope || other.Scope == h.Scope && other.Retry > h.Retry {
			h.Scope, h.Retry, h.narrowest = other.Scope, other.Retry, other.narrowest
		}
		if other.Wait > h.Wait {
			h.Cause, h.Source, h.Limit = other.Cause, other.Source, other.Limit
			h.Wait, h.Guessed = other.Wait, other.Guessed
		}
		h.Age = max(h.Age, other.Age)
	}
}
