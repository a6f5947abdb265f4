package learn

import (
	"math"
	"slices"
)

// A guess is a limit that may explain refusals. The zero value stands for a plain rate.
type guess struct {
	Shape  shape
	N, Per int64
	// Boundary is the end of any one period.
	Boundary int64
	// CountsRefusals is set if refused calls use up the limit too.
	CountsRefusals bool
	// Punishes is set if the provider goes on refusing calls that the window has room for.
	Punishes bool
}

func (g *guess) isShort() bool { return g.Per > 0 && g.Per <= shortPeriod }

func (g *guess) hasBoundary() bool { return g.Shape == fixed || g.Shape == counter }

// size returns the limit with which the guess explains the evidence, or zero if there is none. Every refusal must
// have found at least that many calls, and every accepted call fewer, if calls may arrive slop early or late.
func (g *guess) size(e *evidence, slop int64) int64 {
	from := min(e.from, e.latest()-max(episodes*g.Per, fittedSpan))
	// The size lies between atLeast and atMost. Refused and accepted are what calls found if all came on time.
	var atLeast, accepted float64
	atMost, refused := math.Inf(1), math.Inf(1)
	for _, r := range e.refusals {
		if r.at <= from || !g.mustExplain(e, r) {
			continue
		}
		found := g.found(e, r.at, r.back+1, slop)
		if g.CountsRefusals && r.sent {
			found-- // It did not find itself.
		}
		atMost, refused = min(atMost, found), min(refused, g.found(e, r.at, r.at+1, 0))
	}
	if math.IsInf(atMost, 1) {
		return 0
	}
	for _, at := range slices.Backward(e.sample) {
		if at <= from {
			break
		}
		atLeast = max(atLeast, g.found(e, at, at+1, -slop))
		if atLeast > atMost+g.tolerance(atMost) {
			return 0
		}
		accepted = max(accepted, g.found(e, at, at+1, 0))
	}
	if g.Shape != anyWindow {
		refused = max(refused, atLeast)
	}
	return int64(math.Round(min(refused, accepted, atMost)))
}

// mustExplain reports whether a refusal bears on the size.
func (g *guess) mustExplain(e *evidence, r refusal) bool {
	switch {
	case e.forgotten > max(r.at-g.Per, 0), g.Punishes && !r.first:
		return false
	case g.Shape == anyWindow: // So vague a guess must be able to rise as well as fall.
		return r.at >= e.starts[len(e.starts)-1]
	}
	return true
}

// tolerance is how many more than n calls an accepted one may have found.
func (g *guess) tolerance(n float64) float64 {
	switch g.Shape {
	case counter: // Implementations round differently, and the boundary is only near the true one.
		return 1 + n/phases
	case anyWindow: // A fixed window lets twice its size into one period's time.
		return n
	}
	return 0
}

// found returns how many of the calls that left before a time were counted when one arrived. A positive slop
// gives the most that it can have found, and a negative one the least.
func (g *guess) found(e *evidence, at, before, slop int64) float64 {
	times := e.accepted
	if g.CountsRefusals {
		times = e.all
	}
	switch g.Shape {
	case concurrent:
		return between(times, 0, before) - between(e.ended, 0, at-slop+1)
	case sliding, anyWindow:
		return between(times, at-g.Per-slop, before)
	case anchored:
		return between(times, e.anchor(at, g.Per, slop), before)
	}
	elapsed := g.elapsed(at - slop)
	start := at - slop - elapsed
	if g.Shape == fixed {
		return between(times, start-slop, before)
	}
	return between(times, start, before) + between(times, start-g.Per, start)*(1-float64(elapsed)/float64(g.Per))
}

// elapsed returns how far a time lies into its period.
func (g *guess) elapsed(at int64) int64 { return ((at-g.Boundary)%g.Per + g.Per) % g.Per }

// meter returns an empty meter that is safe under the guess, for calls from a time on.
func (g *guess) meter(from int64) Meter {
	m := Meter{Shape: sliding, N: float64(g.N), Per: g.Per}
	if !g.hasBoundary() {
		return m
	}
	m.Shape, m.Latest = g.Shape, from+g.Per-g.elapsed(from)
	if g.Shape == counter { // The fit tolerates a boundary that is this much too early.
		m.Latest += g.Per/phases + g.Per/g.N/2
	}
	m.Earliest = m.Latest
	return m
}
