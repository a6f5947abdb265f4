package learn

import "github.com/sluice/sluice/internal/limiter/quota"

// These are the kinds of window that an unstated limit may be, the simpler ones first.
var (
	plainKinds = []guess{
		{Shape: sliding}, {Shape: anchored}, {Shape: sliding, CountsRefusals: true}, {Shape: fixed},
		{Shape: counter}, {Shape: counter, CountsRefusals: true},
	}
	punishingKinds = []guess{
		{Shape: sliding, Punishes: true}, {Shape: anchored, Punishes: true},
		{Shape: sliding, Punishes: true, CountsRefusals: true},
	}
	vagueKinds = []guess{{Shape: anyWindow}, {Shape: anyWindow, Punishes: true}}
)

// fit returns a limit that explains the evidence, or the zero guess. It prefers the more generous: a refusal soon
// corrects a belief that allows too much, and nothing corrects one that allows too little.
// A limit that needs calls to have arrived much earlier or later than they left is only a second choice.
func fit(e *evidence) guess {
	for _, strictness := range []int64{strictFit, 1} {
		if g := fitSlots(e, strictness); g.N > 0 {
			return g
		}
		for _, kinds := range [][]guess{plainKinds, punishingKinds} {
			for _, per := range guessedPeriods {
				if g := fitWindow(e, kinds, per, quota.Margin(per)/strictness); g.N > 0 {
					return g
				}
			}
		}
	}
	if e.lastPause > moment { // The mean rate, which includes such pauses, would be too low.
		return fitWindow(e, vagueKinds, second, jitter)
	}
	return guess{}
}

// fitSlots returns the limit on calls in flight that explains the evidence, if any.
func fitSlots(e *evidence, strictness int64) guess {
	if e.latency == 0 {
		return guess{}
	}
	g := guess{Shape: concurrent}
	g.N = g.size(e, e.latency/travelShare/strictness)
	if g.N > firstBurst && len(e.starts) == 1 && e.dry < moment {
		return guess{} // The first refusal of any limit comes when the most calls are in flight.
	}
	return g
}

// fitWindow returns the first kind of window that explains the evidence, unless a later one allows clearly more.
func fitWindow(e *evidence, kinds []guess, per, slop int64) (best guess) {
	for _, kind := range kinds {
		kind.Per = per
		if e.disproved.Per != 0 && per >= e.disproved.Per && !kind.Punishes {
			continue
		}
		g := kind.resize(e, slop)
		if !isNear(best.N, g.N) {
			best = g
		}
	}
	return best
}

// isNear reports whether one size of a limit is at least about as large as another.
func isNear(n, other int64) bool { return n >= other-other/nearShare }

// resize returns the guess with the largest size that explains the evidence, and the latest boundary that allows it.
func (g guess) resize(e *evidence, slop int64) (best guess) {
	if !g.isNeeded(e, historyCalls) {
		return guess{}
	}
	tries := int64(1)
	if g.hasBoundary() {
		tries = phases
	}
	for i := range tries {
		g.Boundary = e.latest() - slop - i*g.Per/tries
		g.N = g.size(e, slop)
		if g.N > best.N && g.isNeeded(e, g.N) {
			best = g
		}
	}
	return best
}

// isNeeded reports whether the evidence calls for this window, with a size of n, rather than for a plain rate.
func (g *guess) isNeeded(e *evidence, n int64) bool {
	// A few calls that left together may have been too close rather than too many.
	few := n <= firstBurst
	switch {
	case few && g.Shape == counter:
		return false
	case e.dry > min(g.Per/dryShare, second) && e.dry > g.Per/n: // A bucket would have had room again sooner.
		return true
	case g.Per != second || few || g.Punishes:
		return false
	}
	// Some boundary fits almost any evidence, so it takes a second pause, and one that a bucket would not need.
	return !g.hasBoundary() || len(e.starts) > 1 && e.lastPause > moment
}
