package waitq

import (
	"slices"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// A gate is a limit that a waiter is parked at. Until it opens, it stops the waiters behind that one which need the
// same limit. They are set aside with their flows if the limit is a user's, and otherwise with their lanes.
type gate[T any] struct {
	first *Waiter[T]
	hold  quota.Hold
	until int64
	slot  slot
	key   gateKey
	flows []*flow[T]
	lanes []*lane[T]
}

// A gateKey files a gate where the calls that it may stop will look: under their user, their model or neither.
type gateKey struct {
	scope quota.Scope
	name  string
}

// keysOf returns a call's keys by their scopes.
func keysOf(c *quota.Call) [3]gateKey {
	return [...]gateKey{
		quota.AccountScope: {quota.AccountScope, ""},
		quota.ModelScope:   {quota.ModelScope, c.Model},
		quota.UserScope:    {quota.UserScope, c.User},
	}
}

// Park closes a gate in front of a waiter whose turn it was. It opens at a time, when it is woken, or when the
// waiter leaves.
func (q *Queue[T]) Park(w *Waiter[T], h *quota.Hold, until int64) {
	g := &gate[T]{first: w, hold: *h, until: until, key: keysOf(w.Call)[h.Scope]}
	if h.Scope == quota.ModelScope && h.SpansModels() {
		g.key = keysOf(w.Call)[quota.AccountScope]
	}
	// The waiters that it has passed will stand behind it, so they need no gates of their own.
	for _, other := range slices.Clone(q.gates[g.key]) {
		if h.Blocks(w.Call, other.first.Call) && w.isAheadOf(other.first) {
			q.open(other)
		}
	}
	w.holds = g
	q.gates[g.key] = append(q.gates[g.key], g)
	q.opening.put(g)
}

// Wake opens the gates of the limits that a call was charged to, since it may have given something back.
func (q *Queue[T]) Wake(c *quota.Call) {
	for _, key := range keysOf(c) {
		for _, g := range slices.Clone(q.gates[key]) {
			if g.hold.Blocks(g.first.Call, c) {
				q.open(g)
			}
		}
	}
}

// WakeAll opens all gates.
func (q *Queue[T]) WakeAll() { q.Next(Never) }

// WakeAt returns the time at which the next gate opens.
func (q *Queue[T]) WakeAt() int64 {
	if q.opening.Len() == 0 {
		return Never
	}
	return q.opening.items[0].until
}

// Blocker returns the parked waiter that one must stay behind, or nil.
func (q *Queue[T]) Blocker(w *Waiter[T]) *Waiter[T] {
	if g := q.gateBefore(w); g != nil {
		return g.first
	}
	return nil
}

// gateBefore returns the narrowest gate that stops a waiter, or nil.
func (q *Queue[T]) gateBefore(w *Waiter[T]) *gate[T] {
	if w.holds != nil || len(q.gates) == 0 || !w.Queued() {
		return w.holds
	}
	keys := keysOf(w.Call)
	for _, key := range slices.Backward(keys[:]) {
		for _, g := range q.gates[key] {
			if g.hold.Blocks(g.first.Call, w.Call) && g.first.isAheadOf(w) {
				return g
			}
		}
	}
	return nil
}

func (w *Waiter[T]) isAheadOf(other *Waiter[T]) bool {
	a, b := w.flow, other.flow
	switch {
	case a == b:
		return w.arrival < other.arrival
	case a.lane == b.lane:
		return before(a, b, a.start, b.start)
	}
	return before(a, b, a.turn, b.turn)
}

// setAside makes the first waiter of the queue wait at a gate.
func (q *Queue[T]) setAside(w *Waiter[T], g *gate[T]) {
	f, l := w.flow, w.flow.lane
	if g.hold.Scope == quota.UserScope {
		g.flows, f.parkedAt = append(g.flows, f), g
		l.order.remove(f)
		q.reorder(l)
		return
	}
	g.lanes, l.parkedAt, l.parkedFirst = append(g.lanes, l), g, w
	q.order.remove(l)
}

// open removes a gate, and puts what waited at it back in line.
func (q *Queue[T]) open(g *gate[T]) {
	g.first.holds = nil
	q.opening.remove(g)
	q.gates[g.key] = without(q.gates[g.key], g)
	if len(q.gates[g.key]) == 0 {
		delete(q.gates, g.key)
	}
	for _, l := range g.lanes {
		l.parkedAt, l.parkedFirst = nil, nil
		q.reorder(l)
	}
	for _, f := range g.flows {
		f.parkedAt = nil
		q.resume(f)
	}
}

func without[T comparable](items []T, item T) []T {
	return slices.DeleteFunc(items, func(other T) bool { return other == item })
}
