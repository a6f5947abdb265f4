package sluice

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/ledger"
)

// The ledger has its own plain types, so that it imports nothing and its
// encoding does not follow this package's API. Enumerations have equal values.

func toLimits(limits []Limit, adaptive bool) ([]ledger.Limit, error) {
	var out []ledger.Limit
	for _, l := range limits {
		if err := l.validate(); err != nil {
			return nil, &LimitError{Limit: l.String(), Err: err}
		}
		rate := ledger.Rate{N: int64(l.N), Per: int64(l.Per), Burst: int64(l.Burst)}
		if adaptive && l.Unit != InFlight {
			rate.Margin = ledger.Margin(rate.Per)
		}
		limit := ledger.Limit{Rate: rate, Unit: ledger.Unit(l.Unit), PerUser: l.PerUser, Model: l.Model}
		if !slices.Contains(out, limit) {
			out = append(out, limit)
		}
	}
	return out, nil
}

func fromLimit(l *ledger.Limit) Limit {
	return Limit{N: int(l.N), Unit: Unit(l.Unit), Per: time.Duration(l.Per), Burst: int(l.Burst), Model: l.Model, PerUser: l.PerUser}
}

func (r *Request) valid() bool {
	return uint64(r.Input) <= maxAmount && uint64(r.Output) <= maxAmount && r.Charging.Basis <= PromptOnly
}

func (r *Request) call(adaptive bool) ledger.Call {
	return ledger.Call{
		Input: int64(r.Input), Output: int64(r.Output),
		Model: r.Model, User: r.User, Priority: int64(r.Priority),
		Adaptive: adaptive,
		Charging: ledger.Charging{Basis: ledger.Basis(r.Charging.Basis), Kept: r.Charging.Kept},
	}
}

func toUsage(u Usage) ledger.Usage {
	clamp := func(n int) int64 { return min(max(int64(n), 0), maxAmount) }
	return ledger.Usage{Input: clamp(u.Input), Output: clamp(u.Output)}
}

func toFeedback(f Feedback) ledger.Feedback {
	out := ledger.Feedback{Outcome: ledger.Outcome(f.Outcome), RetryAfter: int64(f.RetryAfter)}
	if f.Outcome > Rejected {
		out.Outcome = ledger.Failed
	}
	out.Readings = make([]ledger.Reading, len(f.Readings))
	for i, r := range f.Readings {
		out.Readings[i] = ledger.Reading{
			Unit: ledger.Unit(r.Unit), N: int64(r.N), Per: int64(r.Per),
			Used: int64(r.Used), Rounding: int64(r.Rounding),
			Reset: int64(r.Reset), Wait: int64(r.Wait), Resolution: int64(r.Resolution),
			Assumed: r.Assumed, Refusing: r.Refusing,
		}
	}
	return out
}

func fromHold(h *ledger.Hold) Hold {
	if h.Cause == ledger.TooLarge { // it is about to be told so
		return Hold{Cause: AtLimit, Limit: fromLimit(&h.Limit)}
	}
	return Hold{Cause: Cause(h.Cause), Limit: fromLimit(&h.Limit), Source: Source(h.Source), Wait: time.Duration(h.Wait)}
}

func tooLarge(h *ledger.Hold) error {
	return &TooLargeError{Limit: fromLimit(&h.Limit), Cost: int(h.Cost)}
}
