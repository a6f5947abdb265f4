package engine

import (
	"container/heap"
	"math/rand/v2"
	"slices"
	"time"
)

// The first wait is short, because a retry of a job's last row delays its end.
// Outages are for the layer below to sit out.
const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 30 * time.Second
)

// backoff is the wait after an attempt. It triples each time, give or take half.
func backoff(attempt int) time.Duration {
	wait := firstBackoff
	for ; attempt > 1 && wait < maxBackoff; attempt-- {
		wait = min(3*wait, maxBackoff)
	}
	return wait/2 + rand.N(wait)
}

// Items are read ahead until there are enough for the largest call, by number or by size.
const (
	lookahead      = 2048
	lookaheadBytes = 4 << 20
)

// An itemQueue holds items in the order in which they are to be asked, and counts the bytes of their rows.
type itemQueue struct {
	items []*Item
	bytes int
}

func (q *itemQueue) len() int { return len(q.items) }

// isFull reports whether enough items have been read ahead.
func (q *itemQueue) isFull() bool { return q.len() >= lookahead || q.bytes >= lookaheadBytes }

func (q *itemQueue) push(items ...*Item) { q.insert(q.len(), items...) }

func (q *itemQueue) insert(i int, items ...*Item) {
	q.items = slices.Insert(q.items, i, items...)
	for _, item := range items {
		q.bytes += len(item.Data)
	}
}

// take removes the first n items and returns them.
func (q *itemQueue) take(n int) []*Item {
	items := slices.Clone(q.items[:n])
	clear(q.items[:n])
	q.items = q.items[n:]
	for _, item := range items {
		q.bytes -= len(item.Data)
	}
	return items
}

// remove takes out the item at an index.
func (q *itemQueue) remove(i int) *Item {
	item := q.items[i]
	q.items = slices.Delete(q.items, i, i+1)
	q.bytes -= len(item.Data)
	return item
}

// A retryQueue is a heap of items with the one that is due first on top.
type retryQueue []*Item

func (q retryQueue) Len() int           { return len(q) }
func (q retryQueue) Less(i, j int) bool { return q[i].stored.Due.Before(q[j].stored.Due) }
func (q retryQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *retryQueue) Push(item any)     { *q = append(*q, item.(*Item)) }

func (q *retryQueue) Pop() any {
	last := len(*q) - 1
	item := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	return item
}

func (r *run) requeueLocked(item *Item) {
	heap.Push(&r.retries, item)
	r.bytes += len(item.Data)
}

func (r *run) dequeueLocked() *Item {
	item := heap.Pop(&r.retries).(*Item)
	r.bytes -= len(item.Data)
	return item
}
