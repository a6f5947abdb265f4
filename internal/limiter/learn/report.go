package learn

import (
	"cmp"
	"math"
	"slices"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// report learns from the reply to a call.
func (m *model) report(now int64, f *flight, fb *quota.Feedback, declared []quota.Limit) {
	retryAfter := min(max(fb.RetryAfter, 0), maxPause)
	if fb.Outcome == quota.Accepted {
		m.Latency.add(float64(now - f.Sent))
	} else if fb.Outcome.Refused() {
		m.void(now, f)
	}
	if fb.Outcome == quota.Throttled {
		m.Pause.RefusalTime.add(float64(now - f.Sent))
	}
	cause := m.read(now, f, fb, retryAfter)
	nth := int64(f.Open)
	if records := m.History.from(f.Number); len(records) > 0 {
		nth = int64(records[0].Open)
	}
	bare := fb.Outcome == quota.Throttled && cause == nil && retryAfter == 0

	switch {
	case fb.Outcome == quota.Accepted:
		m.accepted(now, f, nth)
	case fb.Outcome == quota.Throttled && cause == nil && m.isStray(now, f, retryAfter):
		m.ignore(now, f, retryAfter)
	case bare && m.Slots.exceeded(max(nth, m.Open)): // A later call may have overtaken it.
		m.Slots.endTrial()
	case bare && m.guessedSlots() > 0 && isNear(nth-1, m.guessedSlots()): // Luck had raised the belief a little.
		m.Slots.N = nth - 1
		m.Slots.endTrial()
	case fb.Outcome == quota.Throttled:
		m.throttled(now, f, retryAfter, cause, declared)
	case fb.Outcome == quota.Down, fb.Outcome == quota.Overloaded && m.Pause.Down:
		news := m.Pause.failed(now, f.Number, m.History.Calls, true)
		if news {
			m.Pause.extend(now, min(max(int64(minShare*float64(now-m.Pause.Since)), moment), maxBackoff))
		}
		m.Pause.extend(now, min(retryAfter, recheck)) // A server that is failing cannot know for how long it will.
	case fb.Outcome == quota.Overloaded:
		switch {
		case m.Slots.Source == quota.FromHeaders:
			m.Slots.lagged(int64(m.Latency.Value))
		case f.Number > m.Slots.Stale && m.Slots.exceeded(nth):
			m.Slots.endTrial()
		default:
			m.Slots.full(f.Number, m.History.Calls, min(nth, m.Open)-1)
		}
		m.Pause.extend(now, min(retryAfter, recheck))
	case fb.Outcome == quota.TimedOut && m.Latency.Samples > 0:
		// A server that queues can clear no more calls within the timeout than it ended while this one waited.
		if ended := m.History.Calls - f.Number + nth - m.Open; ended/2 < nth && f.Number > m.Slots.Stale {
			m.Slots.full(f.Number, m.History.Calls, max(ended/2, 1))
		}
	}
}

func (m *model) accepted(now int64, f *flight, nth int64) {
	recovered := m.Pause.accepted(f.Number)
	if recovered {
		m.Pace.restart(0)
		if m.Slots.Source == quota.Probed { // What the outage seemed to say about load was noise.
			m.Slots = slots{}
		}
	}
	m.Slots.accepted(nth)
	if guessed := m.guessedSlots(); guessed > 0 && !isNear(guessed, m.Slots.N) { // The limit was on something else.
		m.Inference.Guess, m.Slots = guess{}, slots{}
		m.Pace.restart(m.History.rate(0))
	}
	if f.Number <= m.Pause.Stale {
		return
	}
	m.Noise.Repeats = 0
	m.dropDisproved()
	// A slow start may double with each round trip, and with each answer once headers state the rate.
	rate := m.Pace.Rate + min(float64(second)/float64(max(2*(now-f.Sent), 1))-rampStep, 2*m.Pace.Rate)
	if stated := m.statedBurst(f); stated > 0 && now > m.Inference.Resume+longWait {
		rate = max(rate, min(2*m.Pace.Rate, stated))
	}
	m.Pace.hasten(rate)
}

// statedBurst returns the calls a second that would spend the tightest short limit in headers within a
// moment, or zero if none is on requests. Whoever states only other limits has one on requests too.
func (m *model) statedBurst(f *flight) float64 {
	rate, onRequests := math.Inf(1), false
	for _, l := range m.Limits {
		if h := l.best(); l.Source == quota.FromHeaders && h.Per <= minute {
			held, owed := h.costs(&f.Record, l.Unit)
			rate = min(rate, h.N/max(held+owed, 1)*float64(second)/float64(moment))
			onRequests = onRequests || l.Unit == quota.Requests
		}
	}
	if !onRequests {
		return 0
	}
	return rate
}

// throttled pauses the model after a refusal by a rate limit. Cause is that limit, if it is a stated one.
func (m *model) throttled(now int64, f *flight, retryAfter int64, cause *limit, declared []quota.Limit) {
	news := m.Pause.failed(now, f.Number, m.History.Calls, false)
	switch {
	case !news:
		m.Pause.extend(now, retryAfter)
		if cause == nil && !m.Inference.Excused {
			m.refuse(now, f, retryAfter)
			m.Inference.Resume = max(m.Inference.Resume, m.Pause.Until)
		}
	case cause != nil:
		m.Pause.Limit, m.Pause.Source = cause.describe(f.Call.Model), cause.Source
		m.excuse(now, retryAfter)
		if cause.Surprises > 0 || cause.best().Shape == bucket { // It may be wrong again, which should cost few calls.
			m.Pace.restart(min(m.Pace.Rate, m.History.rate(0)))
		}
	case m.blamesKeptCap(now, declared):
		m.excuse(now, retryAfter)
	default:
		m.unexplained(now, f, retryAfter, m.declaredRate(f, declared))
	}
}

// excuse pauses for a refusal that is no evidence of an unstated limit.
func (m *model) excuse(now, retryAfter int64) {
	m.Inference.Excused = true
	m.Pause.extend(now, m.Pause.backoff(now, 0, retryAfter, 1))
}

// declaredRate is the most calls a second, like this one, that the declared limits allow for long, or zero.
func (m *model) declaredRate(f *flight, declared []quota.Limit) (rate float64) {
	cost := m.reserve(&f.Record)
	for _, d := range declared {
		if paces(&d, &f.Call) && d.Per > 0 {
			own := float64(d.N) * float64(second) / float64(d.Per) / float64(max(cost[d.Unit], 1))
			rate = min(own, cmp.Or(rate, own))
		}
	}
	return rate
}

// blamesKeptCap supposes that the provider keeps the cap, if a declared limit on tokens is spent by that rule and no
// header says otherwise. It reports whether that explains a refusal.
func (m *model) blamesKeptCap(now int64, declared []quota.Limit) bool {
	if m.Charging.Kept || slices.ContainsFunc(m.Limits, func(l *limit) bool { return l.Unit == quota.Tokens }) {
		return false
	}
	kept := quota.Charging{Basis: m.Charging.Basis, Kept: true}
	for _, d := range declared {
		spent := 0.0
		for _, r := range m.History.Records[len(m.History.Records)-m.History.since(now-d.Per):] {
			if r.Fate == charged {
				spent += r.final(kept, quota.Tokens)
			}
		}
		if d.Unit == quota.Tokens && !d.PerUser && spent > float64(d.N)*(1-alike) {
			m.Charging, m.SupposesKept = kept, true
			m.RefundTrial.confirm(now, minute)
			// The declared limit has been refunded too much. A short one is full again after a period, as the provider's is.
			m.Pause.extend(now, min(d.Per, settle))
			return true
		}
	}
	return false
}

// dropDisproved forgets the limits that nothing states, once the calls that were accepted have gone far beyond them.
func (m *model) dropDisproved() {
	m.Limits = slices.DeleteFunc(m.Limits, func(l *limit) bool {
		h := l.best()
		return l.Source != quota.FromHeaders && l.Trial.Calls > m.Open && h.used()-h.Held > disproof*h.N
	})
	if m.Pace.Goal > 0 && m.Pace.Rate > disproof*m.Pace.Goal {
		m.Pace.Goal = 0
	}
}
