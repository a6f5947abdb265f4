package quota

// A Call is what a caller asks to send.
type Call struct {
	Input, Output     int64
	Model, User, Tier string
	Priority          int64
	// Adaptive marks a call to a remote provider, which learners are told of. Its Input
	// is an estimate, its Output a cap, and its Charging the rule to assume at first.
	Adaptive bool
	Charging Charging
}

// A PermitID names an admitted call. A Number of zero means that the charge is
// final, so that no report and no end will follow.
type PermitID struct{ Member, Number uint64 }

// Usage is what a call really used.
type Usage struct{ Input, Output int64 }

// An Ending says what becomes of a permit's charge.
type Ending uint8

// The endings.
const (
	Release Ending = iota // The charge stays.
	Settle                // The charge is corrected to the real usage.
	Cancel                // The call was never made, so it costs nothing.
)

// Charging is a provider's rule for what a call takes from a token limit.
type Charging struct {
	Basis Basis
	// Kept is set if what was held is not corrected to the real usage.
	Kept bool
}

// A Basis is what a provider holds when it admits a call.
type Basis uint8

// The bases.
const (
	PromptAndCap Basis = iota
	PromptOrCap
	PromptOnly
)

// Held returns what the provider takes when a call arrives.
func (c Charging) Held(input, outputCap int64) Amounts {
	if c.Basis == PromptOnly {
		outputCap = 0
	}
	held := CostOf(input, outputCap)
	if c.Basis == PromptOrCap {
		held[Tokens] = max(input, outputCap)
	}
	return held
}

// Final returns what the provider has taken once a call has ended. A cap of zero is no cap.
func (c Charging) Final(u Usage, outputCap int64) Amounts {
	noCapToKeep := outputCap == 0 && c.Basis != PromptOnly
	if !c.Kept || noCapToKeep {
		return CostOf(u.Input, u.Output)
	}
	final := c.Held(u.Input, outputCap)
	final[OutputTokens] = max(final[OutputTokens], u.Output)
	return final
}
