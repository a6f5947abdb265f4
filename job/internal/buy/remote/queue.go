package remote

import (
	"math"
	"time"

	"github.com/sluice/sluice/internal/provider/batchapi"
)

const (
	// queueShare is the part of a queue of known size that is planned on, since tokens are only estimated.
	queueShare = 0.9
	// A batch waits until a leastShare of the queue is free, so that a job does not crumble into tiny ones.
	leastShare = 0.25
	// A full queue is tried again after firstQueueWait, and then less and less often.
	firstQueueWait, maxQueueWait = 500 * time.Millisecond, 10 * time.Minute
	queueWaitGrowth              = 1.5
)

// A queue is what the provider has shown of the batches that it takes. It states no limit before one is met.
type queue struct {
	// items, bytes and tokens bound the next batch.
	items  int
	bytes  int64
	tokens int
	// size is the tokens that all unfinished batches may have together, or 0 if that is not known.
	size int
	// sized is when that was learned.
	sized time.Time

	// After a refusal the next batch waits until retryAt, or until one of this job's has ended.
	retryAt   time.Time
	wait      time.Duration
	fullSince time.Time
	// warned is set once the user has been told that it is full.
	warned bool
}

const unbounded = math.MaxInt32

func newQueue() queue {
	return queue{items: batchapi.MaxItems, bytes: batchapi.MaxBytes, tokens: unbounded}
}

// room returns the most tokens for the next batch, or 0 if it must wait.
func (q *queue) room(out []*tracked) int {
	if time.Now().Before(q.retryAt) {
		return 0
	}
	if q.size == 0 {
		return q.tokens
	}
	planned := int(queueShare * float64(q.size))
	free := planned
	for _, b := range out {
		if !b.Collected {
			free -= b.Tokens
		}
	}
	if float64(free) < leastShare*float64(planned) {
		return 0
	}
	return max(min(free, q.tokens), 1)
}

// tooLarge halves the batches, since the provider does not say in a fixed form what it takes.
func (q *queue) tooLarge(b *tracked) {
	q.items = min(q.items, max(b.Rows/2, 1))
	q.bytes = min(q.bytes, b.Bytes*2/3)
}

// accepted lets the batches grow again, in case it was somebody else who had filled the queue.
func (q *queue) accepted(b *tracked) {
	q.tokens = max(q.tokens, min(2*b.Tokens, unbounded))
	q.fullSince = time.Time{}
}

// ended notes that a batch has left the queue, so that one like it fits.
func (q *queue) ended(b *tracked) {
	if !q.retryAt.IsZero() {
		q.tokens = max(b.Tokens, 1)
	}
	q.retryAt, q.wait, q.fullSince = time.Time{}, 0, time.Time{}
}

// full decides when to try again, and with how much, after a batch found the queue full. Size is what the provider
// says that the queue holds, or 0. It returns how long the job has waited with no batch of its own running.
func (q *queue) full(b *tracked, size int, ownRunning bool) (waited time.Duration) {
	if q.fullSince.IsZero() {
		q.fullSince = time.Now()
	}
	switch {
	case size > 0 && size != q.size:
		q.size, q.sized = size, time.Now()
		return 0
	case b.Formed.Before(q.sized):
		return 0 // It was formed before the size was known.
	case ownRunning:
		q.wait = maxQueueWait
	default:
		// The batch is larger than the whole queue, or others have filled that.
		q.tokens = min(q.tokens, max(b.Tokens/2, 1))
		q.wait = min(max(time.Duration(queueWaitGrowth*float64(q.wait)), firstQueueWait), maxQueueWait)
		waited = time.Since(q.fullSince)
	}
	q.retryAt = time.Now().Add(q.wait)
	return waited
}
