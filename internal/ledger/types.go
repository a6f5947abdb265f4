package ledger

// The enumerations here have the values of their namesakes in package sluice,
// which documents them. They are also written to stores, so they never change.

// A Unit is what a limit counts.
type Unit uint8

// The units.
const (
	Requests Unit = iota
	Tokens
	InputTokens
	OutputTokens
	InFlight
	unitCount
)

// amounts is a cost in every unit.
type amounts [unitCount]int64

func amountsOf(input, output int64) amounts { return amounts{1, input + output, input, output, 1} }

// A Rate is the size and shape of a limit: a bucket if Burst is set, else a
// window if Per is set, else a cap on open permits.
type Rate struct {
	N, Per, Burst int64
	// Margin is how much later than it is charged a call may reach whoever
	// enforces the same limit.
	Margin int64
}

// A Limit is a rate and what it applies to.
type Limit struct {
	Rate
	Unit    Unit
	PerUser bool
	Model   string
}

func (l *Limit) covers(model string) bool { return l.Model == "" || l.Model == model }

// A Call asks for admission.
type Call struct {
	Input, Output int64
	Model, User   string
	Priority      int64
	// Adaptive calls obey what was learned about their model. Their Input is an
	// estimate, their Output a cap, and Charging the rule to start from.
	Adaptive bool
	Charging Charging
	// Followed is set if more calls like it wait than its record asks for.
	Followed bool
}

// A Permit names an admitted call that has not ended.
type Permit struct{ Member, ID uint64 }

// Usage is what a call really used.
type Usage struct{ Input, Output int64 }

// Feedback is what a reply says about the quota.
type Feedback struct {
	Outcome    Outcome
	RetryAfter int64
	Readings   []Reading
}

// An Outcome says how the provider treated a call.
type Outcome uint8

// The outcomes.
const (
	Accepted Outcome = iota
	Failed
	Throttled
	Overloaded
	TimedOut
	Down
	Rejected
)

// A Reading is a provider's statement about one limit.
type Reading struct {
	Unit                    Unit
	N, Per, Used, Rounding  int64
	Reset, Wait, Resolution int64
	Assumed, Refusing       bool
}

// A Source says how a limit is known.
type Source uint8

// The sources.
const (
	Declared Source = iota
	FromHeaders
	FromRefusal
	Probed
)

// A Cause is the kind of a hold.
type Cause uint8

// The causes. TooLarge is permanent. Undeclared asks a member to declare its
// limits and try again.
const (
	NotHeld Cause = iota
	AtLimit
	Paused
	Outage
	Ramping
	Yielding
	StoreDown
	TooLarge
	Undeclared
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
	// Scope is that of the narrowest obstacle, and Retry is its wait. Once it
	// is gone, the call may hold up a wider scope.
	Scope Scope
	Retry int64
	// Age is how long the refusals or the outage behind a pause have gone on.
	Age int64
	// Cost is the call's cost under Limit, if the call is too large.
	Cost int64
}

// onEvent is the wait for an obstacle that only the end of a permit removes.
const onEvent = -1

// add notes an obstacle, unless its wait is zero.
func (h *Hold) add(wait int64, scope Scope, cause Cause, source Source, limit *Limit) {
	if wait == 0 {
		return
	}
	wait = max(wait, 0)
	first := h.Cause == NotHeld
	if first || scope > h.Scope || scope == h.Scope && wait > h.Retry {
		h.Scope, h.Retry = scope, wait
	}
	if first || wait > h.Wait {
		h.Cause, h.Source, h.Limit, h.Wait = cause, source, *limit, wait
	}
}
