package quota

import "strings"

// A Unit is what a limit counts. Like the other enumerations here, it has the
// values of its namesake in package sluice. They are stored, so they never change.
type Unit uint8

// The units.
const (
	Requests Unit = iota
	Tokens
	InputTokens
	OutputTokens
	InFlight
	UnitCount
)

// Amounts holds one figure for each unit.
type Amounts [UnitCount]int64

// CostOf returns the cost of one call with these tokens.
func CostOf(input, output int64) Amounts {
	return Amounts{Requests: 1, Tokens: input + output, InputTokens: input, OutputTokens: output, InFlight: 1}
}

// A Rate is the size and shape of a limit. It is a token bucket if Burst is
// set, a sliding window if only Per is set, and otherwise a cap on open permits.
type Rate struct {
	N, Per, Burst int64
	// Margin is how long after its charge a call may reach whoever else enforces the limit.
	Margin int64
}

func (r *Rate) isBucket() bool { return r.Burst > 0 }
func (r *Rate) isWindow() bool { return r.Burst == 0 && r.Per > 0 }

// Capacity returns the largest cost that can ever fit.
func (r *Rate) Capacity() int64 {
	if r.isBucket() {
		return r.Burst
	}
	return r.N
}

// memory returns how long a charge that fits can have an effect.
func (r *Rate) memory() int64 { return mul(r.Capacity(), r.Per).ceil(r.N) + r.Margin }

// Margin returns how much the arrival times of calls at a remote provider are
// allowed to vary under a limit with this period. It is 2% of the period, but
// enough for a network's jitter and no more than a new connection takes.
func Margin(period int64) int64 { return min(max(period/50, 25*millisecond), 500*millisecond) }

// A Limit is a rate and the calls that it applies to.
type Limit struct {
	Rate
	Unit    Unit
	PerUser bool
	// Model is a name, a pattern in which * stands for any text, or empty for all models.
	Model string
	Tier  string
}

// Covers reports whether the limit applies to a call. A call with no tier is
// covered by the limits of every tier.
func (l *Limit) Covers(c *Call) bool {
	inTier := l.Tier == "" || c.Tier == "" || l.Tier == c.Tier
	return inTier && (l.Model == "" || matches(l.Model, c.Model))
}

// matches differs from path.Match in that a star also covers the slashes in a model's name.
func matches(pattern, name string) bool {
	prefix, pattern, more := strings.Cut(pattern, "*")
	if !more {
		return name == prefix
	}
	name, found := strings.CutPrefix(name, prefix)
	for found {
		var part string
		part, pattern, more = strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(name, part)
		}
		_, name, found = strings.Cut(name, part)
	}
	return false
}

func (l *Limit) scope() Scope {
	switch {
	case l.PerUser:
		return UserScope
	case l.Model != "":
		return ModelScope
	}
	return AccountScope
}
