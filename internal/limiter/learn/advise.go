package learn

import (
	"github.com/sluice/sluice/internal/limiter/quota"
)

// A demand is a call that asks to go, and the circumstances that decide how careful to be.
type demand struct {
	*Record
	now, lastCall, latency int64
	// ahead is what must be left for the calls of other processes.
	ahead float64
	// doubt is by how much the estimates of this call and those in flight may be too low.
	doubt float64
	// shared is set if other models are in use, and may draw on the same limit.
	shared bool
}

// advise returns the time until a call fits the best hypothesis, and how many more like it would fit now.
//
// A long wait under a wrong hypothesis would bring no reading to correct it. So until the limit has refused a few
// calls, one goes now and then if a bucket or a shorter period could be right, and would have room.
func (l *limit) advise(d *demand) (wait int64, spare float64) {
	best := l.best()
	wait, spare = l.adviseBy(*best, d)
	if wait <= 0 || l.Refusals >= probeRefusals || l.Source != quota.FromHeaders {
		return wait, spare
	}
	gap := max(second, nanoseconds(2*d.final(best.Rule, l.Unit)/best.rate()))
	for _, h := range l.Hypotheses {
		if h.Shape != bucket && h.Per >= best.Per || h.Mistimed || h.Loss >= maxLoss {
			continue
		}
		if own, _ := l.adviseBy(h, d); own != quota.UntilPermitEnds {
			wait = min(wait, max(own, d.lastCall+gap-d.now))
		}
	}
	return wait, spare
}

// adviseBy is advise for a copy of one hypothesis.
func (l *limit) adviseBy(h hypothesis, d *demand) (wait int64, spare float64) {
	h.advance(d.now)
	held, owed := h.costs(d.Record, l.Unit)
	need := min(max(held, 1)+d.ahead, h.N-h.Floor)
	need += min(l.headroom(&h, d), (h.N-h.Floor-need)/2)
	wait = h.wait(need)
	// Calls that outlast much of a period are paid for by later ones.
	pending := h.Owed * min(1, float64(h.Per)/float64(max(2*d.latency, 1)))
	switch {
	case pending == 0:
	case need+pending > h.N:
		return quota.UntilPermitEnds, 0
	case h.Shape == bucket:
		wait = h.wait(need + pending)
	default:
		wait = max(wait, h.wait(need+pending)-d.latency)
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
func (l *limit) headroom(h *hypothesis, d *demand) float64 {
	// Caution is worth no more than the refill until two more rounds of readings have come.
	bound := h.rate() * float64(2*d.latency+shortPeriod)
	room := min(peakFactor*h.Peak, bound)
	switch {
	case h.hasLog() && (l.Unit == quota.Requests || h.Per <= shortPeriod):
		room = 0 // Unlike a bucket, a window does not keep what is left unused.
	case h.Shape == bucket && d.shared && h.Foreign > foreignShare:
		// Whoever leaves the least room takes all of a shared bucket. So the larger a model's share, the more it leaves.
		room = min(room, bound/(2*fairShare)) + fairShare*bound/(1+h.Foreign)
	}
	if h.Shape == bucket || h.Previous > 0 { // A window has its margin instead.
		room += h.rate() * float64(jitter)
	}
	if l.Unit == quota.Tokens || l.Unit == quota.InputTokens {
		room += d.doubt
	}
	return room
}
