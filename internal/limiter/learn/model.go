package learn

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// A model is what was learned about the provider's limits for one model.
type model struct {
	// Open counts the calls in flight, and OpenInput totals their estimated input.
	Open, OpenInput int64
	// Latency is the time from sending a call to its acceptance.
	Latency  mean
	Charging quota.Charging
	// SupposesKept is set if only a refusal says that the cap is kept. RefundTrial puts that to the test.
	SupposesKept bool
	RefundTrial  trial
	Estimate     estimator
	History      history

	Limits    []*limit
	Noise     noise
	Inference inference
	Pace      pace
	Slots     slots
	Pause     pause
}

// A flight is a call whose permit is open.
type flight struct {
	Record
	Call   quota.Call
	Number int64
	// Reported has a bit for each outcome that was reported.
	Reported uint8
}

func newModel(c *quota.Call) *model {
	return &model{Charging: c.Charging, Pace: pace{Rate: firstRate, Ceiling: topRate}}
}

// predict returns the record that a call would start with.
func (m *model) predict(now int64, c *quota.Call) Record {
	usage := quota.Usage{Input: m.Estimate.input(c.Input), Output: m.Estimate.output(c.Output)}
	return Record{At: now, Sent: now, Usage: usage, Cap: c.Output, Open: int32(m.Open + 1)}
}

// reserve is what declared limits should hold for a call: what the provider will
// hold, or what the call is expected to cost in the end if that is more.
func (m *model) reserve(r *Record) quota.Amounts {
	cost := m.Charging.Held(r.Usage.Input, r.Cap)
	for unit, amount := range m.Charging.Final(r.Usage, r.Cap) {
		cost[unit] = max(cost[unit], amount)
	}
	return cost
}

// admit counts a call. Unless it has a permit, no feedback will follow.
func (m *model) admit(now int64, c *quota.Call, permit bool) *flight {
	m.Limits = slices.DeleteFunc(m.Limits, func(l *limit) bool { return now > l.expires() })
	if m.SupposesKept && now >= m.RefundTrial.From {
		m.Charging.Kept, m.SupposesKept = false, false
	}
	if m.Inference.Open {
		m.infer(now)
	}
	f := &flight{Record: m.predict(now, c), Call: *c, Number: m.History.Calls + 1}
	alone := m.Pause.probing(m.History.Calls) || now < m.Pause.Until
	even := float64(topRate)
	for _, l := range m.Limits {
		even = min(even, l.evenRate(&f.Record))
		l.charge(now, f.Number, &f.Record)
		if h := l.best(); h.used() > h.N+epsilon && now >= l.Trial.From { // It goes beyond the limit, as a trial.
			l.Trial.Calls++
			if l.Trial.Calls == 1 {
				alone = true
				m.Pace.restart(min(m.Pace.Rate, m.History.rate(0)) / restartShare)
			}
		}
	}
	if alone {
		m.Pause.sendAlone(now, f.Number)
	}
	step := float64(rampStep)
	if permit && m.Latency.Samples == 0 { // Until the first answer, nothing is known to work.
		step = 0
	}
	m.Pace.Ceiling = even
	m.Pace.admit(now, step)
	m.History.add(f.Record)
	m.Open++
	m.OpenInput += f.Usage.Input
	return f
}

// sent dates a call from now.
func (m *model) sent(now int64, f *flight) {
	if now-f.Sent < timerSlack || f.Fate != charged {
		return
	}
	for _, l := range m.Limits {
		if l.Marks[f.Number] != nil {
			l.end(now, f, &Record{Fate: uncharged})
			l.charge(now, f.Number, &f.Record)
		}
	}
	f.Sent = now
	if records := m.History.from(f.Number); len(records) > 0 {
		records[0].Sent = now
	}
}

// setFate says that the provider did not charge a call, and why.
func (m *model) setFate(f *flight, fate fate) {
	later := m.History.from(f.Number)
	if f.Fate == charged {
		// It held no slot, so the calls just after it had less company than it seemed.
		for i := 1; i < min(len(later), memory); i++ {
			later[i].Open = max(later[i].Open-1, 1)
		}
	}
	f.Fate = fate
	if len(later) > 0 {
		later[0].Fate = fate
	}
}

// void takes back the charge of a call that the provider did not count.
func (m *model) void(now int64, f *flight) {
	if f.Fate != charged {
		return
	}
	m.setFate(f, uncharged)
	for _, l := range m.Limits {
		if !l.CountsRefusals {
			l.end(now, f, &f.Record)
		}
	}
}

// giveTurnBack lets the next call take the place of one that has shown nothing, in the pace or as the probe.
func (m *model) giveTurnBack(now int64, f *flight) {
	m.Pace.Next = min(m.Pace.Next, max(m.Pace.Next-m.Pace.interval(), now))
	if f.Number == m.Pause.Stale+1 {
		m.Pause.Stale++
	}
}

// end closes a flight.
func (m *model) end(now int64, f *flight, how quota.Ending, u quota.Usage) {
	if how == quota.Cancel {
		m.void(now, f)
		m.giveTurnBack(now, f)
	}
	m.Open--
	m.Slots.Freed = now
	m.OpenInput -= f.Usage.Input
	m.Pause.ended(f.Number)
	outcome := f.Record
	outcome.Ended = true
	if how == quota.Settle && f.Fate == charged {
		m.Estimate.learn(&f.Call, u)
		outcome.Usage, outcome.Settled = u, true
	}
	if records := m.History.from(f.Number); len(records) > 0 {
		records[0].Usage, records[0].Ended, records[0].Settled = outcome.Usage, true, outcome.Settled
		records[0].Back = cmp.Or(records[0].Back, now)
	}
	for _, l := range m.Limits {
		l.end(now, f, &outcome)
	}
}

func (l *limit) expires() int64 {
	return max(l.LastRead, l.Born, l.Trial.From) + max(lifetime, l.best().Per)
}

// expires is when the model, if left alone, has nothing more to say.
func (m *model) expires() int64 {
	at := max(m.History.lastAt(), m.Pause.Until) + lifetime
	for _, l := range m.Limits {
		at = max(at, l.expires())
	}
	return at
}
