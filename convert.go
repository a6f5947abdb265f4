package sluice

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// Package quota has its own plain types, so that the stored format does not
// follow this package's API. A test checks that the enumerations have equal values.

func toLimits(limits []Limit, adaptive bool) ([]quota.Limit, error) {
	var out []quota.Limit
	for _, l := range limits {
		if err := l.validate(); err != nil {
			return nil, &LimitError{Limit: l.String(), Err: err}
		}
		rate := quota.Rate{N: int64(l.N), Per: int64(l.Per), Burst: int64(l.Burst)}
		if adaptive && l.Unit != InFlight {
			rate.Margin = quota.Margin(rate.Per)
		}
		limit := quota.Limit{Rate: rate, Unit: quota.Unit(l.Unit), PerUser: l.PerUser, Model: l.Model, Tier: l.Tier}
		if !slices.Contains(out, limit) {
			out = append(out, limit)
		}
	}
	return out, nil
}

func fromLimit(l *quota.Limit) Limit {
	return Limit{
		N: int(l.N), Unit: Unit(l.Unit), Per: time.Duration(l.Per), Burst: int(l.Burst),
		Model: l.Model, PerUser: l.PerUser, Tier: l.Tier,
	}
}

func (l *Limiter) toCall(r *Request) quota.Call {
	return quota.Call{
		Input: int64(r.Input), Output: int64(r.Output), Model: r.Model, User: r.User, Tier: r.Tier,
		Priority: int64(r.Priority), Adaptive: l.adaptive, Charging: toCharging(r.Charging),
	}
}

func fromStatus(s *quota.LimitStatus) LimitStatus {
	return LimitStatus{
		Limit: fromLimit(&s.Limit), Source: Source(s.Source),
		Remaining: int(s.Remaining), Reset: time.Duration(s.Reset), Share: s.Share,
	}
}

func fromStatuses(statuses []quota.LimitStatus) []LimitStatus {
	out := make([]LimitStatus, len(statuses))
	for i := range statuses {
		out[i] = fromStatus(&statuses[i])
	}
	return out
}

func toUsage(u Usage) quota.Usage {
	clamp := func(n int) int64 { return min(max(int64(n), 0), maxAmount) }
	return quota.Usage{Input: clamp(u.Input), Output: clamp(u.Output)}
}

func toCharging(c Charging) quota.Charging {
	return quota.Charging{Basis: quota.Basis(c.Basis), Kept: c.Kept}
}

func fromCharging(c quota.Charging) Charging { return Charging{Basis: Basis(c.Basis), Kept: c.Kept} }

func fromHold(h *quota.Hold) Hold {
	switch h.Cause {
	case quota.NotHeld:
		return Hold{}
	case quota.TooLarge: // The call is about to be told so.
		return Hold{Cause: AtLimit, Limit: fromLimit(&h.Limit)}
	}
	return Hold{Cause: Cause(h.Cause), Limit: fromLimit(&h.Limit), Source: Source(h.Source), Wait: time.Duration(h.Wait)}
}
