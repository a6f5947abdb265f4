package ledger

import (
	"cmp"
	"slices"
)

const (
	historySpan = minute + second
	historyStep = 50 * millisecond
)

// A history is a model's recent calls, in steps. When a window is discovered,
// it says what that window already holds.
type history []step

// A step totals the calls up to At. Output starts as the cap and becomes real.
type step struct{ At, Calls, Input, Cap, Output int64 }

func (h *history) add(now, input, limit int64) {
	for len(*h) > 0 && (*h)[0].At < now-historySpan {
		*h = (*h)[1:]
	}
	if n := len(*h); n == 0 || (*h)[n-1].At/historyStep != now/historyStep {
		*h = append(*h, step{})
	}
	s := &(*h)[len(*h)-1]
	*s = step{now, s.Calls + 1, s.Input + input, s.Cap + limit, s.Output + limit}
}

// amend adds change to the step of a call admitted at change.At.
func (h history) amend(change step) {
	i, _ := slices.BinarySearchFunc(h, change.At, func(s step, at int64) int { return cmp.Compare(s.At, at) })
	if i < len(h) && h[i].At/historyStep == change.At/historyStep {
		s := &h[i]
		*s = step{s.At, s.Calls + change.Calls, s.Input + change.Input, s.Cap + change.Cap, s.Output + change.Output}
	}
}

// window returns a meter that has counted the calls of the last period.
func (h history) window(r *Rate, now int64, unit Unit, rule Charging, scale int64) (m meter) {
	for _, s := range h {
		cost := rule.final(s.Input, s.Cap, s.Output)
		cost[Requests] = s.Calls
		m.record(r, s.At, cost[unit]*scale)
	}
	m.advance(r, now)
	return m
}
