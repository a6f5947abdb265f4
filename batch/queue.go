package batch

import (
	"container/heap"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/sluice/sluice/internal/journal"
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

// A retryQueue is a heap of calls with the one that is due first on top.
type retryQueue []*Call

func (q retryQueue) Len() int           { return len(q) }
func (q retryQueue) Less(i, j int) bool { return q[i].stored.Due.Before(q[j].stored.Due) }
func (q retryQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *retryQueue) Push(c any)        { *q = append(*q, c.(*Call)) }

func (q *retryQueue) Pop() any {
	last := len(*q) - 1
	c := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	return c
}

func (r *run) requeue(c *Call) {
	heap.Push(&r.retries, c)
	r.bytes += len(c.Data)
}

func (r *run) dequeue() *Call {
	c := heap.Pop(&r.retries).(*Call)
	r.bytes -= len(c.Data)
	return c
}

// A page is read at once, so that no long read keeps the journal's log from
// being recycled.
const (
	pageRows  = 512
	pageBytes = 1 << 20
)

// A cursor reads the calls that a run is to make from the journal.
type cursor struct {
	run         *run
	after, last int // positions
	page        []*Call
}

// fill leaves the page empty only if no call is left.
func (c *cursor) fill() error {
	if len(c.page) > 0 || c.after >= c.last {
		return nil
	}
	r, size := c.run, 0
	c.page = make([]*Call, 0, pageRows)
	for row, err := range r.journal.Unanswered(c.after, c.last) {
		if err != nil {
			return err
		}
		c.after = row.Position
		call := &Call{Line: row.Line, Data: row.Data, Attempt: row.Attempts, run: r, stored: row.Call}
		if row.State == journal.Dead {
			if r.Retry == nil || !r.Retry(row.Cause) {
				continue
			}
			call.Attempt = 0
		} else if r.OnlyRetry {
			continue
		}
		if r.Estimate != nil && r.Price != (Price{}) {
			call.worst = r.Price.Of(r.Estimate(row.Data))
		}
		c.page = append(c.page, call)
		if size += len(row.Data); len(c.page) == pageRows || size >= pageBytes {
			return nil
		}
	}
	c.after = c.last
	return nil
}

func (c *cursor) pop() (call *Call) {
	call, c.page[0] = c.page[0], nil
	c.page = c.page[1:]
	return call
}

// Plan lists the Data of the calls that [Job.Run] would make with opts.
func (j *Job) Plan(opts Options) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		r, err := j.newRun(nil, opts)
		for err == nil {
			if err = r.fresh.fill(); err == nil && (len(r.fresh.page) == 0 || !yield(r.fresh.pop().Data, nil)) {
				return
			}
		}
		yield(nil, err)
	}
}
