package learn

import (
	"math"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// A query is a call that asks to go, and the circumstances that decide how careful to be.
type query struct {
	Record
	model string
	// ahead is what must be left for the calls of other processes.
	ahead quota.Amounts
	// paced is set if a declared limit makes a slow start needless.
	paced bool
	// shared is set if other models are in use, and may draw on the same limit.
	shared bool
	// inherited is set if this process has sent the model no call yet, and has only been told of its limits.
	inherited    bool
	firstAskedAt int64

	// The model fills in the rest. Doubt is by how much the estimates of this call and those in flight may be too low.
	lastCall, latency int64
	doubt             float64
}

// advise fills in the hold and the slack.
func (m *model) advise(q *query, a *Advice) {
	now := q.At
	q.lastCall, q.latency = m.History.lastAt(), int64(m.Latency.Value)
	q.doubt = m.Estimate.doubt(m.Open+1, m.OpenInput+q.Usage.Input)
	for unit := range a.Slack {
		a.Slack[unit] = quota.Unlimited
	}
	m.Pause.advise(now, q, &a.Hold)
	if m.Pause.probing(m.History.Calls) || now < m.Pause.Until {
		a.allow(quota.Requests, 0)
	}
	if !q.paced || m.Inference.Refused != 0 && !m.Inference.Excused || m.Pace.Goal > 0 {
		wait, spare := m.Pace.advise(now)
		a.allow(quota.Requests, spare)
		if m.Pace.Goal > 0 {
			a.Hold.Add(wait, quota.AtLimit, quota.Probed, m.Pace.describe(q.model))
		} else {
			a.Hold.Add(wait, quota.Ramping, quota.Probed, quota.Limit{})
		}
	}
	if s := &m.Slots; s.N > 0 {
		a.allow(quota.InFlight, float64(s.N+s.Step-m.Open-1))
		a.Hold.Add(s.advise(now, m.Open, m.History.lastTurnAt(), q.latency), quota.AtLimit, s.Source, s.describe(q.model))
	}
	for _, l := range m.Limits {
		wait, spare := l.advise(q)
		a.allow(l.Unit, spare)
		if l.Assumed && l.FreeAt != 0 && m.Open == 0 && l.LastRead >= q.lastCall {
			wait = min(wait, max(l.FreeAt-now, 0)) // The provider's own reset time outranks a guessed period.
		}
		if wait == 0 || l.isOnTrial(q, wait) {
			continue
		}
		wait = max(wait, 0)
		a.Hold.Merge(&quota.Hold{
			Cause: quota.AtLimit, Source: l.Source, Limit: l.describe(q.model), Scope: quota.ModelScope,
			Wait: wait, Retry: min(wait, l.Trial.From-now), Guessed: l.Assumed && now+wait > l.FreeAt,
		})
	}
}

// allow lowers the slack in a unit to so many calls like the one that is advised.
func (a *Advice) allow(unit quota.Unit, calls float64) {
	a.Slack[unit] = int64(min(float64(a.Slack[unit]/2), max(math.Floor(calls), 0)*float64(a.Cost[unit])))
}

// isOnTrial reports whether a call goes although the limit has no room for it, to test the belief.
func (l *limit) isOnTrial(q *query, wait int64) bool {
	unproven := q.inherited || l.Readings == 1 && l.Refusals == 0
	return q.At >= l.Trial.From || unproven && wait > longWait || q.inherited && l.Source != quota.FromHeaders
}

// advise returns the time until a call fits the best hypothesis, and how many more like it would fit now.
//
// A long wait under a wrong hypothesis would bring no reading to correct it. So until the limit has refused a few
// calls, one goes now and then if a bucket or a shorter period could be right, and would have room.
func (l *limit) advise(q *query) (wait int64, spare float64) {
	best := l.best()
	wait, spare = l.adviseBy(*best, q)
	if wait <= 0 || l.Refusals >= refutations || l.Source != quota.FromHeaders {
		return wait, spare
	}
	gap := max(second, nanoseconds(2*q.final(best.Rule, l.Unit)/best.rate()))
	for _, h := range l.Hypotheses {
		if h.Shape != bucket && h.Per >= best.Per || h.Misfits >= refutations || h.Loss >= maxLoss {
			continue
		}
		if own, _ := l.adviseBy(h, q); own != quota.UntilPermitEnds {
			wait = min(wait, max(own, q.lastCall+gap-q.At))
		}
	}
	return wait, spare
}

// adviseBy is advise for a copy of one hypothesis.
func (l *limit) adviseBy(h hypothesis, q *query) (wait int64, spare float64) {
	h.advance(q.At)
	held, owed := h.costs(&q.Record, l.Unit)
	need := min(max(held, 1)+float64(q.ahead[l.Unit]), h.N-h.Floor)
	need += min(l.headroom(&h, q), (h.N-h.Floor-need)/2)
	wait = h.wait(need)
	// Calls that outlast much of a period are paid for by later ones.
	pending := h.Owed * min(1, float64(h.Per)/float64(max(2*q.latency, 1)))
	switch {
	case pending == 0:
	case need+pending > h.N:
		return quota.UntilPermitEnds, 0
	case h.Shape == bucket:
		wait = h.wait(need + pending)
	default:
		wait = max(wait, h.wait(need+pending)-q.latency)
	}
	return wait, (h.N - h.used() - need - pending) / max(held+owed, 1)
}

// evenRate returns the calls a second to keep to once a short window has refused a burst. It may be a
// sliding counter, which is still full when a window would be empty, and may take one call fewer than it states.
func (l *limit) evenRate(r *Record) float64 {
	h := l.best()
	if h.Per > shortPeriod || l.Surprises == 0 {
		return topRate
	}
	held, owed := h.costs(r, l.Unit)
	calls := h.N/max(held+owed, 1) - min(float64(l.Surprises-1), 1)
	return max(calls, 1) * float64(second) / float64(h.keeps())
}

// headroom is how far the provider's count may be above that of a hypothesis.
func (l *limit) headroom(h *hypothesis, q *query) float64 {
	// Caution is worth no more than the refill until two more rounds of readings have come.
	bound := h.rate() * float64(2*q.latency+shortPeriod)
	room := min(peakFactor*h.Peak, bound)
	switch {
	case h.hasLog() && (l.Unit == quota.Requests || h.Per <= shortPeriod):
		room = 0 // Unlike a bucket, a window does not keep what is left unused.
	case h.Shape == bucket && q.shared && h.Foreign > foreignShare:
		// Whoever leaves the least room takes all of a shared bucket. So the larger a model's share, the more it leaves.
		room = min(room, bound/(2*fairShare)) + fairShare*bound/(1+h.Foreign)
	}
	if h.Shape == bucket || h.Previous > 0 { // A window has its margin instead.
		room += h.rate() * float64(jitter)
	}
	if l.Unit == quota.Tokens || l.Unit == quota.InputTokens {
		room += q.doubt
	}
	return room
}
