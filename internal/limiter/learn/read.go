package learn

import (
	"slices"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// read passes a reply's readings to their limits. Of a refusal, it returns the limit that caused it.
func (m *model) read(now int64, f *flight, fb *quota.Feedback, retryAfter int64) (cause *limit) {
	named := slices.ContainsFunc(fb.Readings, func(r quota.Reading) bool { return r.Refusing })
	for _, r := range fb.Readings {
		if r.Unit == quota.InFlight && r.N > 0 && r.N <= maxAmount {
			m.Slots = slots{N: r.N, Source: quota.FromHeaders, Lag: m.Slots.Lag, Freed: m.Slots.Freed}
		}
		if !plausible(&r) {
			continue
		}
		most := f.held(quota.Charging{}, r.Unit) + m.doubt(f, r.Unit) // No rule holds more.
		spent := r.Used >= 0 && r.Used+r.Rounding+max(int64(most), 1) > r.N
		r.Refusing = fb.Outcome == quota.Throttled && (r.Refusing || !named && spent)
		if r.Refusing && r.Wait == 0 && r.Reset == 0 && retryAfter > 0 {
			r.Wait, r.Resolution = retryAfter, second
		}
		l := m.limitFor(now, &r, f.Cap)
		if l == nil {
			continue
		}
		o := m.observation(f, &r)
		o.sentBeforePause = r.Refusing && f.Number <= m.Pause.Stale
		best := l.Best
		surprised := r.Refusing && !o.sentBeforePause && l.Trial.Calls == 0 && f.Number >= l.FirstCall
		l.observe(now, &o)
		if surprised {
			l.Surprises++
		}
		if surprised && best == l.Best {
			l.best().Peak = min(2*l.best().Peak+o.scale, l.best().N)
		}
		if o.first {
			l.Tally = tally{Since: f.Sent, Room: float64(r.N-max(r.Used, 0)) + o.scale}
		}
		switch {
		case r.Refusing:
			cause = l
			if !o.sentBeforePause {
				l.Refusals++
			}
			if l.Source == quota.FromHeaders {
				l.Trial.confirm(now, recheck)
			} else {
				l.Trial.confirm(now, min(nanoseconds(patienceGrowth*trustedRun*o.scale/l.best().rate()), recheck))
				l.Trial.From += min(r.Wait, recheck)
			}
		case r.Used >= 0 || o.first:
			l.Source = quota.FromHeaders
			l.Trial.From, l.Trial.Calls = now+recheck, 0
		}
		if r.Unit == quota.Tokens && l.Source == quota.FromHeaders {
			m.adopt(l)
		}
	}
	return cause
}

// adopt takes a limit's charging rule for the model's, once the evidence against the model's is strong.
func (m *model) adopt(l *limit) {
	tenable := func(h hypothesis) bool { return h.Rule == m.Charging && h.Loss < maxLoss }
	if !slices.ContainsFunc(l.Hypotheses, tenable) {
		m.Charging = l.best().Rule
	}
}

func (m *model) observation(f *flight, r *quota.Reading) observation {
	o := observation{Reading: *r, flight: f, open: m.Open, doubt: m.doubt(f, r.Unit)}
	o.scale = float64(max(quota.CostOf(f.Usage.Input, f.Usage.Output)[r.Unit], 1))
	return o
}

// doubt is by how much the estimate of a call's cost may be off.
func (m *model) doubt(f *flight, unit quota.Unit) float64 {
	if unit != quota.Tokens && unit != quota.InputTokens {
		return 0
	}
	return m.Estimate.doubt(1, f.Usage.Input)
}

// plausible reports whether a reading describes a limit on a rate, with figures that can be meant.
func plausible(r *quota.Reading) bool {
	within := func(n, most int64) bool { return n >= 0 && n <= most }
	return r.Unit < quota.InFlight && r.N > 0 && r.N <= maxAmount && r.Per >= millisecond && r.Per <= 32*day &&
		within(r.Used+1, 4*maxAmount) && within(r.Rounding, maxAmount) &&
		within(r.Reset, 64*day) && within(r.Wait, 64*day) && within(r.Resolution, day)
}

// limitFor finds or adds the limit that a reading is about.
func (m *model) limitFor(now int64, r *quota.Reading, outputCap int64) *limit {
	for _, l := range m.Limits {
		samePeriod := l.Assumed && r.Assumed || !r.Assumed && l.best().Per == r.Per
		sameSize := l.Assumed != r.Assumed && l.N == r.N && (r.Assumed || l.Per == r.Per)
		if l.Source != quota.Probed && l.Unit == r.Unit && (samePeriod || sameSize) {
			return l
		}
	}
	if len(m.Limits) >= maxLimits {
		return nil
	}
	source := quota.FromHeaders
	if r.Refusing {
		source = quota.FromRefusal
	}
	l := newLimit(now, r, source, m.Charging, outputCap)
	l.replay(&m.History)
	m.Limits = append(m.Limits, l)
	return l
}
