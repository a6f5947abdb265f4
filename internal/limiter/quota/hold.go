package quota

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

// Includes reports whether a call must stay behind one that is held in this scope.
func (s Scope) Includes(held, c *Call) bool {
	return s == AccountScope || held.Model == c.Model && (s == ModelScope || held.User == c.User)
}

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
	// Age is how long the refusals or the outage behind a pause have gone on.
	Age int64
	// Cost is the call's cost under Limit, if the call is too large.
	Cost int64
}

// UntilPermitEnds is the wait for an obstacle that only the end of a permit removes.
const UntilPermitEnds = -1

// Add notes an obstacle, unless its wait is zero.
func (h *Hold) Add(wait int64, scope Scope, cause Cause, source Source, limit *Limit) {
	if wait == 0 {
		return
	}
	wait = max(wait, 0)
	h.note(wait, scope, wait, cause, source, limit)
}

// Merge adds the obstacles of another hold.
func (h *Hold) Merge(other *Hold) {
	switch other.Cause {
	case NotHeld:
	case TooLarge:
		*h = *other
	default:
		if h.Cause == NotHeld || other.Wait > h.Wait {
			h.Guessed = other.Guessed
		}
		h.note(other.Retry, other.Scope, other.Wait, other.Cause, other.Source, &other.Limit)
		h.Age = max(h.Age, other.Age)
	}
}

func (h *Hold) note(retry int64, scope Scope, wait int64, cause Cause, source Source, limit *Limit) {
	if h.Cause == TooLarge {
		return
	}
	first := h.Cause == NotHeld
	if first || scope > h.Scope || scope == h.Scope && retry > h.Retry {
		h.Scope, h.Retry = scope, retry
	}
	if first || wait > h.Wait {
		h.Cause, h.Source, h.Limit, h.Wait = cause, source, *limit, wait
	}
}
