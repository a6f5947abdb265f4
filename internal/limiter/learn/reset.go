package learn

import (
	"slices"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// fitTimes moves the period and the boundary to the reset or the wait in a reading. It reports whether those agreed
// with what was believed.
func (h *hypothesis) fitTimes(o *observation) bool {
	if h.Shape == bucket {
		return o.Reset == 0 || o.Used < 0 || h.fitRefill(o)
	}
	given := max(o.Reset, o.Wait)
	if given == 0 {
		return true
	}
	// No wait is longer than the period, and the first call of one waits for all of it.
	per := roundUp(given - o.Resolution)
	if h.Flexible && (per > h.Per || per < h.Per && o.Used == 1 && o.Sent > o.previous+per) {
		h.setPeriod(per)
	}
	earliest, latest := o.Sent+given-o.Resolution, h.Now+given+o.Resolution
	switch {
	case h.Shape == sliding:
		// Nothing is freed before the oldest charge expires. That may be someone else's.
		othersFirst := o.first && o.Used > 1 && o.Fate == charged
		return len(h.Log) == 0 || othersFirst || latest >= h.oldest(o)+h.Per
	case h.Shape == counter && o.Reset == 0, 2*o.Resolution >= h.Per:
		return true
	case o.Sent < h.Latest-h.Per-h.Drift+jitter && latest < h.Earliest:
		return true // It is about the period that has just ended.
	}
	// The period had begun when the call left, unless that was so early that the reply may be about the next one.
	begun := max(o.Sent, min(h.Now, o.born))
	if h.Latest != 0 && (earliest > h.Latest || o.Sent < h.Latest-h.Per-h.Drift-jitter) {
		begun = h.Now
	}
	if h.Latest != 0 && earliest > h.Latest && o.Sent >= h.Earliest-jitter { // The next period has begun already.
		h.Latest = max(h.Now, h.Earliest)
		h.advance(h.Latest)
		h.Unopened = false
	}
	agrees := h.narrow(earliest-jitter, min(latest+jitter, begun+h.keeps()))
	h.advance(h.Now)
	return agrees
}

// oldest is the time of the first charge that the call can have found in the window.
func (h *hypothesis) oldest(o *observation) int64 {
	if h.Now-o.Sent > h.Log[0].From+h.Per-h.Now { // Older ones may have expired while it was in flight.
		return o.Sent - h.Per
	}
	return h.Log[0].From
}

// setPeriod replaces a period that was guessed wrongly.
func (h *hypothesis) setPeriod(per int64) {
	h.Per, h.Earliest, h.Latest = per, 0, 0
	if h.Shape == fixed {
		h.Drift = quota.Margin(per)
	}
}

// fitRefill is fitTimes for a bucket. It reports whether a reset is the time until that is full, or until it has more.
func (h *hypothesis) fitRefill(o *observation) bool {
	if refillsIn(&o.Reading, h.Per) || !h.Flexible && float64(o.Reset-o.Resolution) <= 1/h.rate() {
		return true
	}
	if h.Flexible && o.Used+o.Rounding < o.N {
		h.Per = bucketPeriod(&o.Reading, h.Per)
	}
	return false
}

// refillsIn reports whether a bucket with this period would be full again at the reading's reset.
func refillsIn(r *quota.Reading, per int64) bool {
	each := float64(per) / float64(r.N)
	least, most := float64(r.Used-r.Rounding-1)*each, float64(r.Used+r.Rounding)*each
	slack := float64(r.Resolution + r.Reset/100)
	mayOwe := r.Used >= r.N && r.Unit != quota.Requests
	return float64(r.Reset)+slack >= least && (float64(r.Reset)-slack <= most || mayOwe)
}

// bucketPeriod returns the period of a bucket that explains a reset. It keeps the given one unless another is better.
func bucketPeriod(r *quota.Reading, per int64) int64 {
	i := slices.IndexFunc(roundPeriods[:], func(round int64) bool { return refillsIn(r, round) })
	if i < 0 || refillsIn(r, per) {
		return per
	}
	return roundPeriods[i]
}

// roundUp returns the shortest round period that is at least d.
func roundUp(d int64) int64 {
	for _, per := range roundPeriods {
		if per >= d {
			return per
		}
	}
	return d
}
