package learn

import (
	"math"
	"slices"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// infer supposes that the call which leaves now will be accepted, and believes the limit that then explains the
// history: a number of calls in flight, a window, or else a rate.
func (m *model) infer(now int64) {
	u := &m.Inference
	u.Open = false
	e := gather(&m.History, now)
	if len(e.starts) == 0 { // The pause has outlasted the history.
		return
	}
	if now < u.Retrial {
		e.disproved = u.Disproved
	}
	if !u.OnRate && m.Slots.Source != quota.FromHeaders && e.disproved.Shape != concurrent {
		e.latency = max(int64(m.Latency.Value), 1)
	}
	u.Guess = fit(e)
	switch {
	case u.Guess.N == 0:
		m.searchRate(e)
	case u.Guess.isShort():
		m.keepEvenPace(e)
	case u.Guess.Shape == concurrent:
		m.Pace.Goal = 0
		m.Pace.restart(u.Rate)
		m.Slots.set(u.Guess.N, m.History.Calls)
	default:
		m.believe(now, u.Guess)
	}
}

// searchRate makes the pace look for the rate of a bucket.
func (m *model) searchRate(e *evidence) {
	u := &m.Inference
	safe, failed := safeRate(e, u.Rate), u.Rate
	refusedEarly := u.Before.Calls < u.Before.Span || m.Pause.Since-u.Start < second
	if u.Before.Goal > 0 && refusedEarly { // The goal was too high, so the next lies half-way to what is safe.
		failed = math.Sqrt(safe * min(failed, max(safe, u.Before.Goal)))
	}
	low, high := fitRate(e, safe, failed)
	m.Pace.search(low, high*goalShare, m.span(low, high*goalShare, false))
}

// keepEvenPace follows a short window, whatever its shape, by spacing calls evenly.
func (m *model) keepEvenPace(e *evidence) {
	u := &m.Inference
	rate := float64(u.Guess.N) * float64(second) / float64(u.Guess.Per+quota.Margin(u.Guess.Per))
	if u.Before.Goal > 0 && m.Pause.Since-u.Start > 2*u.Guess.Per { // An even pace was refused, not a burst.
		rate = min(rate, u.Rate*goalShare)
	}
	sure := u.Guess.Shape != anyWindow && (e.dry > moment || u.OnRate)
	m.Pace.hold(rate, m.span(rate, rate, sure))
}

// span returns how many calls the pace should take to reach a goal. The next refusal comes after about two spans,
// and the time or the calls that it wastes must be earned by then.
// A goal that is new and unsure is tested sooner.
func (m *model) span(rate, goal float64, sure bool) float64 {
	u := &m.Inference
	wasted := rate * float64(max(u.Resume-m.Pause.Since, u.Guess.Per)) / float64(second)
	wasted = max(wasted, refusalCost*float64(m.History.Calls-m.Noise.Began))
	earned := trialCost / 2 * wasted
	if !sure && math.Abs(goal-u.Before.Goal) >= alike*u.Before.Goal {
		return max(min(2*u.Before.Span, earned), wasted, minSpan)
	}
	return max(min(2*u.Before.Span, max(maxSpan, patienceGrowth*earned)), earned, minSpan)
}

// believe makes a window the model's probed limit.
func (m *model) believe(now int64, g guess) {
	u := &m.Inference
	u.Guess, u.Open, m.Pace.Goal = g, false, 0
	m.Pace.restart(u.Rate)
	l := &limit{N: g.N, Per: g.Per, Source: quota.Probed, Born: now, CountsRefusals: g.CountsRefusals}
	l.Hypotheses = []hypothesis{{Meter: g.meter(m.History.Records[0].At)}}
	l.replay(&m.History)
	if g.Shape == fixed {
		l.best().Drift = jitter
	}
	m.Limits = append(m.Limits, l)
	m.schedule(l)
	if g.Per != u.Tested && !g.Punishes {
		// A long period may really be a short one and a penalty. A call in mid-period tells them apart.
		// It goes sooner if the pause was too short to say much about so long a period.
		l.Trial.From = u.Resume + min(g.Per/2, max(u.Resume-m.Pause.Since, patienceGrowth*shortPeriod))
	}
}

// resizeFormer goes back to the window that was believed before the pause, if only its size was a little off.
// It knows better than probes when there is room again.
func (m *model) resizeFormer(now int64) {
	u := &m.Inference
	if u.Former.Per <= shortPeriod || u.Former == u.Disproved {
		return
	}
	g := u.Former.resize(gather(&m.History, 0), quota.Margin(u.Former.Per))
	if g.N > 0 && isNear(g.N, u.Former.N) {
		m.believe(now, g)
	}
}

// schedule sets the next trial of a probed window, so that trials cost few calls and little time.
func (m *model) schedule(l *limit) {
	u := &m.Inference
	patience := max(min(nanoseconds(patienceGrowth*trustedRun/l.best().rate()), trialCost*l.Per), 2*l.Per)
	if u.Guess.Punishes {
		patience = max(patience, trialCost*(u.Resume-m.Pause.Since))
	}
	l.Trial.Patience = max(l.Trial.Patience, min(patience, lifetime))
	l.Trial.From = u.Resume + l.Trial.Patience
}

// probed returns the window that refusals have implied, if any.
func (m *model) probed() *limit {
	i := slices.IndexFunc(m.Limits, isProbed)
	if i < 0 {
		return nil
	}
	return m.Limits[i]
}

func isProbed(l *limit) bool { return l.Source == quota.Probed }

// dropBelief leaves the pause alone to decide when the next call goes.
func (m *model) dropBelief() {
	m.Limits = slices.DeleteFunc(m.Limits, isProbed)
	if m.guessedSlots() > 0 {
		m.Slots = slots{}
	}
	m.Inference.Open = true
}

// guessedSlots returns the limit on calls in flight that bare refusals have implied, or zero.
func (m *model) guessedSlots() int64 {
	if m.Inference.Guess.Shape != concurrent || m.Slots.Source != quota.Probed {
		return 0
	}
	return m.Inference.Guess.N
}
