package send

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// A Concurrency bounds a job's calls in flight to one target, and finds the bound by itself. It is safe for
// concurrent use. A nil Concurrency bounds nothing.
//
// A job always has more to ask, so against a server that queues and never refuses, nothing else would stop it.
// The rule is in [search]; this type hands out the slots and takes the measurements.
type Concurrency struct {
	mu     sync.Mutex
	search search
	// held counts the slots that are taken. InFlight lists those whose call has left and is not back, oldest first.
	held     int
	inFlight list.List
	overdue  overdueWatch
	// lastAnswered is when the call left that was answered last.
	lastAnswered time.Time
	// alone is set while a single call goes ahead of the others.
	alone   bool
	waiters list.List // Each is a chan struct{}, which is closed to hand over a slot.
}

// NewConcurrency returns a bound that starts small. Timeout is the longest wait for a reply. QuotaStated says
// that a limit was declared, which lets the bound start higher and grow faster.
func NewConcurrency(timeout time.Duration, quotaStated bool) *Concurrency {
	return &Concurrency{search: newSearch(timeout, quotaStated)}
}

// StartAlone lets no second call leave until the first is back, so that it can fill the provider's cache.
func (c *Concurrency) StartAlone() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.alone = true
}

// Restart forgets what has been measured, and searches on from the present bound. It is for when calls are about to
// change in size, since larger ones take longer and would look like a queue.
func (c *Concurrency) Restart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &c.search
	s.phase, s.full, s.round = starting, false, newRound(s.limit)
}

func (c *Concurrency) limitLocked() int {
	if c.alone {
		return 1
	}
	return c.search.limit
}

// Limit returns the present bound, and whether it is what holds calls back.
func (c *Concurrency) Limit() (limit int, binds bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	limit = c.limitLocked()
	return limit, c.waiters.Len() > 0 && c.inFlight.Len() >= limit-limit/10
}

// A slot is the right to have one call in flight. The methods of a nil slot do nothing.
type slot struct {
	owner *Concurrency
	left  time.Time
	place *list.Element
	// reclaimed is set once the call is overdue, and the slot has gone to another.
	reclaimed bool
	// round is the measurement that the call is part of, if any, and load the calls in flight as it left.
	round *round
	load  int
	// answersBefore is how many answers the target had given by then.
	answersBefore int
	latency       time.Duration
	quotaStated   bool
}

func (c *Concurrency) acquire(ctx context.Context) (*slot, error) {
	if c == nil {
		return nil, nil
	}
	s := &slot{owner: c}
	c.mu.Lock()
	if c.held < c.limitLocked() && c.waiters.Len() == 0 {
		c.held++
		c.mu.Unlock()
		return s, nil
	}
	granted := make(chan struct{})
	place := c.waiters.PushBack(granted)
	c.mu.Unlock()

	select {
	case <-granted:
		return s, nil
	case <-ctx.Done():
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-granted:
		c.held--
		c.grantLocked()
	default:
		c.waiters.Remove(place)
	}
	return nil, ctx.Err()
}

func (c *Concurrency) grantLocked() {
	for c.held < c.limitLocked() && c.waiters.Len() > 0 {
		c.held++
		close(c.waiters.Remove(c.waiters.Front()).(chan struct{}))
	}
}

// sent notes that the call leaves.
func (s *slot) sent(now time.Time) {
	if s == nil {
		return
	}
	c := s.owner
	c.mu.Lock()
	defer c.mu.Unlock()
	s.place = c.inFlight.PushBack(s)
	s.left, s.load, s.answersBefore = now, c.inFlight.Len(), c.search.answers
	s.round = c.search.round.join(s)
	c.watchLocked()
}

// returned notes that the call is back. TimedOut covers a gateway that gave up on it.
func (s *slot) returned(timedOut, quotaStated bool) {
	if s == nil {
		return
	}
	c := s.owner
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	s.latency, s.quotaStated = now.Sub(s.left), quotaStated
	if timedOut {
		c.search.timedOut(s, now)
	}
	c.inFlight.Remove(s.place) // This does nothing if the slot was reclaimed.
}

// release frees the slot. Valid says that its call brought a valid answer.
func (s *slot) release(valid bool) {
	if s == nil {
		return
	}
	c := s.owner
	c.mu.Lock()
	defer c.mu.Unlock()
	if !s.reclaimed {
		s.freeLocked(valid)
	}
	if valid || s.latency > time.Second { // A quick refusal has filled nothing.
		c.alone = false
	}
	if valid {
		c.search.answered(time.Now(), s.latency, s.quotaStated)
		c.overdue.answered(s.latency)
		c.lastAnswered = s.left
		c.watchLocked()
	}
	c.grantLocked()
}

func (s *slot) freeLocked(valid bool) {
	if s.round != nil {
		s.round.leave(s, valid)
	}
	s.owner.held--
}
