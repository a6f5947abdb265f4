package engine

import (
	"container/heap"
	"math/rand/v2"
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
