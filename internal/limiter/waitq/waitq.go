// Package waitq decides which waiting call goes next.
//
// A higher priority always goes first. Each model has a lane. Within a priority,
// users get equal shares by cost (start-time fair queuing), both of a lane and
// of the whole queue, and each user's calls for a model keep their order. A
// waiter that a limit holds back is parked. It holds up the waiters behind it
// that need the same limit, and no others.
//
// The package is pure: time is an argument, and a Queue is not safe for
// concurrent use.
package waitq

import (
	"iter"
	"math"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// Never is a time that does not come.
const Never = math.MaxInt64

// A Waiter is a place in the queue.
type Waiter[T any] struct {
	Value    T
	Call     *quota.Call
	Priority int

	arrival     uint64
	start, turn float64 // These were its flow's when it was taken.
	flow        *flow[T]
	prev, next  *Waiter[T]
	// holds is the gate that it has closed, if any.
	holds *gate[T]
}

// Queued reports whether the waiter is in a queue.
func (w *Waiter[T]) Queued() bool { return w.flow != nil }

type flowKey struct {
	user     string
	priority int
}

// A flow is one user's calls of one priority in a lane. An empty flow lives on
// until its turn, so that leaving and coming back earns nothing.
type flow[T any] struct {
	flowKey
	lane       *lane[T]
	head, tail *Waiter[T]
	waiting    int
	// start is the cost that the flow has been served, on its lane's clock, and
	// turn the same on the queue's. One clock would not do: a quick lane would
	// run it ahead of a slow one's flows, and erase their differences.
	start, turn float64
	ready       slot
	// parkedAt is the gate that it waits at, if any.
	parkedAt *gate[T]
}

type lane[T any] struct {
	model   string
	waiting int
	flows   map[flowKey]*flow[T]
	order   index[*flow[T]]
	// clock is, for each priority, the start of the flow served last.
	clock map[int]float64
	ready slot
	// parkedAt is the gate that it waits at, for as long as parkedFirst is its first waiter.
	parkedAt    *gate[T]
	parkedFirst *Waiter[T]
}

func (l *lane[T]) first() *Waiter[T] { return l.order.items[0].head }

func (l *lane[T]) drop(f *flow[T]) {
	l.order.remove(f)
	delete(l.flows, f.flowKey)
}

// A Queue holds waiters.
type Queue[T any] struct {
	waiting  int
	arrivals uint64
	clock    map[int]float64
	lanes    map[string]*lane[T]
	order    index[*lane[T]]
	gates    map[gateKey][]*gate[T]
	// opening orders the gates by their times.
	opening index[*gate[T]]
}

// New returns an empty queue.
func New[T any]() *Queue[T] {
	return &Queue[T]{
		clock: map[int]float64{},
		lanes: map[string]*lane[T]{},
		gates: map[gateKey][]*gate[T]{},
		order: index[*lane[T]]{
			less: func(a, b *lane[T]) bool {
				x, y := a.order.items[0], b.order.items[0]
				return before(x, y, x.turn, y.turn)
			},
			slot: func(l *lane[T]) *slot { return &l.ready },
		},
		opening: index[*gate[T]]{
			less: func(a, b *gate[T]) bool { return a.until < b.until },
			slot: func(g *gate[T]) *slot { return &g.slot },
		},
	}
}

// before orders two flows by their places on some clock.
func before[T any](a, b *flow[T], aAt, bAt float64) bool {
	switch {
	case a.priority != b.priority:
		return a.priority > b.priority
	case aAt != bAt:
		return aAt < bAt
	}
	return b.head != nil && (a.head == nil || a.head.arrival < b.head.arrival)
}

// Len counts the waiters.
func (q *Queue[T]) Len() int { return q.waiting }

// Push adds a waiter behind its user's other calls.
func (q *Queue[T]) Push(w *Waiter[T]) {
	q.arrivals++
	w.arrival = q.arrivals
	f := q.join(w)
	w.prev = f.tail
	if f.tail != nil {
		f.tail.next, f.tail = w, w
		return
	}
	f.head, f.tail = w, w
	q.resume(f)
}

// Next returns the waiter whose turn it is, or nil if all are parked.
func (q *Queue[T]) Next(now int64) *Waiter[T] {
	for q.opening.Len() > 0 && q.opening.items[0].until <= now {
		q.open(q.opening.items[0])
	}
	for q.order.Len() > 0 {
		w := q.order.items[0].first()
		switch g := q.gateBefore(w); {
		case g == nil:
			return w
		case g.hold.Scope == quota.AccountScope: // All the others are behind it too.
			return nil
		default:
			q.setAside(w, g)
		}
	}
	return nil
}

// Take removes the waiter that [Queue.Next] returned and charges its user.
func (q *Queue[T]) Take(w *Waiter[T], cost float64) {
	f := w.flow
	w.start, w.turn = f.start, f.turn
	q.clock[f.priority] = max(q.clock[f.priority], f.turn)
	f.turn = q.clock[f.priority] + cost
	f.lane.clock[f.priority] = max(f.lane.clock[f.priority], f.start)
	f.start += cost
	q.Remove(w)
}

// Return undoes [Queue.Take]. Several are undone from the last to the first.
func (q *Queue[T]) Return(w *Waiter[T]) {
	f := q.join(w)
	w.next = f.head
	if f.head != nil {
		f.head.prev = w
	} else {
		f.tail = w
	}
	f.head, f.start, f.lane.clock[f.priority] = w, w.start, w.start
	f.turn, q.clock[f.priority] = w.turn, w.turn
	q.resume(f)
}

// Remove takes a waiter out at no cost to its user.
func (q *Queue[T]) Remove(w *Waiter[T]) {
	if w.holds != nil {
		q.open(w.holds)
	}
	f, first := w.flow, w.prev == nil
	if first {
		f.head = w.next
	} else {
		w.prev.next = w.next
	}
	if w.next == nil {
		f.tail = w.prev
	} else {
		w.next.prev = w.prev
	}
	w.flow, w.prev, w.next = nil, nil, nil
	q.waiting--
	f.lane.waiting--
	f.waiting--
	if first {
		q.resume(f)
	}
}

// Front returns the waiter whose turn it is in a model's lane, or nil if no user of it is free to go.
func (q *Queue[T]) Front(model string) *Waiter[T] {
	if l := q.lanes[model]; l != nil && l.order.Len() > 0 {
		return l.first()
	}
	return nil
}

// Flows yields, for each model, user and priority, the first waiter and how many wait.
func (q *Queue[T]) Flows() iter.Seq2[*Waiter[T], int] {
	return func(yield func(*Waiter[T], int) bool) {
		for _, l := range q.lanes {
			for _, f := range l.flows {
				if f.head != nil && !yield(f.head, f.waiting) {
					return
				}
			}
		}
	}
}

// All returns every waiter.
func (q *Queue[T]) All() []*Waiter[T] {
	all := make([]*Waiter[T], 0, q.waiting)
	for _, l := range q.lanes {
		for _, f := range l.flows {
			for w := f.head; w != nil; w = w.next {
				all = append(all, w)
			}
		}
	}
	return all
}

// join counts a waiter into its lane and flow, which it creates if need be.
func (q *Queue[T]) join(w *Waiter[T]) *flow[T] {
	l := q.lanes[w.Call.Model]
	if l == nil {
		l = &lane[T]{model: w.Call.Model, flows: map[flowKey]*flow[T]{}, clock: map[int]float64{}}
		l.order = index[*flow[T]]{
			less: func(a, b *flow[T]) bool { return before(a, b, a.start, b.start) },
			slot: func(f *flow[T]) *slot { return &f.ready },
		}
		q.lanes[w.Call.Model] = l
	}
	key := flowKey{w.Call.User, w.Priority}
	w.flow = l.flows[key]
	if w.flow == nil {
		w.flow = &flow[T]{flowKey: key, lane: l}
		l.flows[key] = w.flow
	}
	q.waiting++
	l.waiting++
	w.flow.waiting++
	return w.flow
}

// resume puts a flow in its place in its lane. A flow that was not competing
// has saved up nothing.
func (q *Queue[T]) resume(f *flow[T]) {
	if g := f.parkedAt; g != nil {
		g.flows, f.parkedAt = without(g.flows, f), nil
	}
	if f.ready == 0 {
		f.start, f.turn = max(f.start, f.lane.clock[f.priority]), max(f.turn, q.clock[f.priority])
	}
	if f.head == nil && f.start <= f.lane.clock[f.priority] { // The flow owes nothing, so it need not be remembered.
		f.lane.drop(f)
	} else {
		f.lane.order.put(f)
	}
	q.reorder(f.lane)
}

// reorder puts a lane in its place after a change within it.
func (q *Queue[T]) reorder(l *lane[T]) {
	for l.order.Len() > 0 && l.first() == nil {
		f := l.order.items[0]
		// Its debt is forgotten, so the clocks move on. Otherwise it could come back ahead of all who wait.
		l.clock[f.priority] = max(l.clock[f.priority], f.start)
		q.clock[f.priority] = max(q.clock[f.priority], f.turn)
		l.drop(f)
	}
	if l.order.Len() > 0 && l.first() == l.parkedFirst {
		return
	}
	if g := l.parkedAt; g != nil {
		g.lanes, l.parkedAt, l.parkedFirst = without(g.lanes, l), nil, nil
	}
	if l.order.Len() > 0 {
		q.order.put(l)
		return
	}
	q.order.remove(l)
	if l.waiting == 0 {
		delete(q.lanes, l.model)
	}
	if len(q.lanes) == 0 {
		clear(q.clock)
	}
}
