package learn

import (
	"math"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// A hypothesis is one way in which a provider may be counting: a shape, a period and a charging rule.
type hypothesis struct {
	Meter
	Rule quota.Charging
	// Flexible is set if the period is a guess that follows the provider's reset times.
	Flexible bool
	// Loss is how much worse it has predicted than the best hypothesis.
	Loss float64
	// Corrected is the total that readings have added to the meter, and Foreign their mean for each call.
	Corrected, Foreign float64
	// Peak is the most by which a recent call found more spent than was believed when it left.
	Peak float64
	// Error is the net shortfall of the present round, and Surplus the least surplus in it.
	// Mistimed is set if one of the round's times did not fit.
	Error, Surplus float64
	Mistimed       bool
	// Misfits counts all the times that did not fit.
	Misfits int64
	// Held is what the calls in flight have taken, and Owed what they will add when they end.
	Held, Owed float64
}

// A mark is the state of a hypothesis just before a call was charged.
type mark struct{ Used, Corrected float64 }

func (h *hypothesis) mark() mark { return mark{h.used(), h.Corrected} }

// An observation is a reading, with what is known of the call that brought it.
type observation struct {
	quota.Reading
	*flight
	// scale is the size of a typical call, in which misses are measured.
	scale float64
	// doubt is by how much the estimate of the call's cost may be off.
	doubt float64
	// previous is when the last call that brought a reading was sent, and born when the limit was first read.
	previous, born int64
	// open counts the calls in flight. A round is that many readings.
	open                    int64
	opensRound, closesRound bool
	// first is set for a limit's first reading, and sentBeforeFirst if the call left before that.
	first, sentBeforeFirst bool
	// sentBeforePause is set for a refusal that only repeats the one with which the present pause began.
	sentBeforePause bool
}

// costs returns what a call takes when it arrives, and what it adds when it ends.
func (h *hypothesis) costs(r *Record, unit quota.Unit) (held, owed float64) {
	if unit == quota.Requests {
		return 1, 0
	}
	held = min(r.held(h.Rule, unit), h.N)
	return held, max(min(r.final(h.Rule, unit), h.N)-held, 0)
}

// observe corrects the hypothesis by a reading, and returns what that adds to its loss.
func (h *hypothesis) observe(o *observation, k mark) (loss float64) {
	held, owed := h.costs(&o.Record, o.Unit)
	least, most := h.bounds(o, held)
	most += h.uncertain(o)
	// A provider writes its headers when a call arrives or when it ends, so the prediction is a range.
	then, present := k.Used+h.Corrected-k.Corrected+held, h.used()
	if o.Fate != charged {
		then, owed = present, 0
	}
	shortfall := least - o.doubt - max(then, present+2*owed) // An answer may be twice as long as expected.
	surplus := min(then, present) - o.doubt - most
	// This is the most that it can move a reading if calls overtake each other.
	reordered := float64(max(o.open, int64(o.Open))-1) * max(held, h.Held/float64(o.open))
	if !o.sentBeforeFirst {
		h.Peak = max(h.Peak-h.Peak/memory, shortfall+h.Corrected-k.Corrected)
	}

	var miss float64
	// A reading that lacks the call's own charge may only show that the rule is wrong, unless far more has vanished.
	vanished := surplus - reordered
	dropped := vanished > dropRatio*(most-held) && (most+o.doubt >= held || vanished > dropRatio*held)
	switch {
	case shortfall > 0 && o.Fate != charged:
		h.charge(least - present)
		if h.Shape != bucket || o.Reset == 0 { // Others may have emptied a bucket, whose reset time then fits.
			miss = shortfall
		}
	case shortfall > 0 && o.first:
		h.addShortfall(o, least-then, held)
	case shortfall > 0:
		h.addShortfall(o, shortfall, held)
	case dropped && h.Shape == fixed && h.phaseUnknown() && !o.sentBeforeFirst && o.Sent > o.previous:
		// The count has fallen to a small part, so a period has ended since the last reading.
		h.Earliest, h.Latest = o.previous-jitter, o.Sent+jitter
		h.advance(h.Now)
		surplus = 0
	}
	if o.sentBeforeFirst && shortfall > 0 { // Others may have spent anything, but are unlikely to have left a debt.
		miss = max(least-max(h.N, present)-held, 0)
	}
	h.takeSurplus(o, surplus, reordered)
	h.Corrected += h.used() - present
	if !o.sentBeforeFirst && o.Fate == charged {
		h.Foreign += ((h.used()-present)/o.scale - h.Foreign) / memory
	}

	// The rest of the round cannot make up for a surplus of more calls than are in flight.
	if o.closesRound || -h.Error > float64(o.open)*o.scale {
		miss += max(h.Error*h.shortfallWeight(o), -h.Error)
		h.Error = 0
	}
	if o.Refusing { // By some rules, the call would have fitted.
		miss += max(h.N-most-held-o.doubt, 0)
	}
	h.Mistimed = h.Mistimed && !o.opensRound
	explained := h.fitTimes(o)
	if !explained && !h.Mistimed {
		miss, h.Mistimed = max(miss, timeMiss*o.scale), true
	}
	if !explained {
		h.Misfits++
	}
	return math.Log2(1 + miss/o.scale)
}

// shortfallWeight says how much a count above the prediction tells against the hypothesis. A bucket of calls whose
// reset times fit has only been drawn on by others: under a window that would be a coincidence each time.
func (h *hypothesis) shortfallWeight(o *observation) float64 {
	if h.Shape == bucket && o.Unit == quota.Requests && o.Reset > 0 && !h.Mistimed {
		return 0
	}
	return shortfallWeight
}

func (h *hypothesis) phaseUnknown() bool { return h.Latest == 0 || h.Latest-h.Earliest > h.Per/2 }

// addShortfall counts spend that the hypothesis did not know of. In a short window, one call is only rounding.
func (h *hypothesis) addShortfall(o *observation, shortfall, held float64) {
	if !o.sentBeforeFirst {
		h.Error += shortfall
	}
	if !h.hasLog() || h.Per > shortPeriod || shortfall > held {
		h.amend(o.Sent, shortfall)
	}
}

// takeSurplus frees what is surely not spent: what reordering cannot explain, or what
// a whole round of readings shows, since the last call to arrive sees all the others.
func (h *hypothesis) takeSurplus(o *observation, surplus, reordered float64) {
	if o.opensRound || surplus < h.Surplus {
		h.Surplus = surplus
	}
	sure := max(surplus-reordered, 0)
	if o.closesRound {
		sure = max(sure, h.Surplus)
	}
	h.Error -= sure
	if o.Unit == quota.Requests { // Calls are counted exactly, so only what readings have added can be too much.
		sure = min(sure, max(h.Corrected, 0))
	}
	h.release(sure)
	h.Surplus -= sure
}

// uncertain is what the meter still counts only because it does not know just when the provider frees it.
func (h *hypothesis) uncertain(o *observation) float64 {
	amount := h.Previous * float64(2*o.Resolution) / float64(h.Per)
	for _, e := range h.Log {
		if e.At > h.Now-h.Per+moment/2 || h.Per <= shortPeriod {
			break
		}
		amount += e.Amount
	}
	return amount
}

// bounds returns the least and the most that the reading says was spent.
func (h *hypothesis) bounds(o *observation, held float64) (least, most float64) {
	least, most = 0, math.Inf(1)
	if o.Used >= 0 {
		least = float64(min(o.Used, 2*o.N) - o.Rounding)
	}
	if o.Used >= 0 && (o.Used+o.Rounding < o.N || o.Used > o.N || o.Unit == quota.Requests && !o.Refusing) {
		most = float64(o.Used + o.Rounding) // A provider shows a debt as "none left".
	}
	if o.Refusing && o.Used < 0 && o.Unit != quota.OutputTokens {
		most = h.N
	}
	if !h.hasLog() {
		least-- // It rounds what remains down.
	}
	if o.Refusing && (o.Used < 0 || o.Used+o.Rounding >= o.N) {
		least = max(least, h.N-max(held, 1)/2)
	}
	return least, most
}
