package sluice

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/limiter/learn"
	"github.com/sluice/sluice/internal/limiter/quota"
	"github.com/sluice/sluice/internal/limiter/waitq"
)

// A Limiter admits calls within a set of limits. It is safe for concurrent use.
//
// Waiting calls hold no quota. They stand in one queue, so a cancellation, a
// refund or a new limit takes effect at once, and small calls cannot starve a
// large one.
type Limiter struct {
	config Config
	epoch  time.Time
	// member is its name in the shared state. It is never zero.
	member  uint64
	replica *replica // It is nil without a store.
	// Allow refuses every call until refusesUntil. Any change to the state clears it.
	refusesUntil atomic.Int64

	mu     sync.Mutex
	limits []quota.Limit
	// tiers holds the tiers that the limits name.
	tiers   map[string]bool
	state   *quota.State
	learner *learn.Learner
	queue   *waitq.Queue[*ticket]
	// blocker is the first waiter while a limit that all share holds it back, until blockedUntil.
	blocker      *ticket
	blockedUntil int64
	// lastHeld is the waiter that was most recently held back, at lastHeldAt.
	lastHeld   *ticket
	lastHeldAt int64
	// permits counts the permit numbers that were given out.
	permits uint64
	timer   *time.Timer
	timerAt int64
	closed  bool
	// plain is set if the shortcuts apply; see shortcut.go.
	plain bool
	// statuses is a buffer, so that Decide allocates nothing.
	statuses []quota.LimitStatus
}

// New returns a limiter. It does not contact the store.
func New(config Config) (*Limiter, error) {
	if config.MaxWaiting < 0 || config.MaxWait < 0 {
		return nil, errors.New("sluice: MaxWaiting and MaxWait must not be negative")
	}
	limits, err := toLimits(config.Limits, config.Adaptive)
	if err != nil {
		return nil, err
	}
	l := &Limiter{
		config:  config,
		epoch:   time.Now(),
		member:  rand.Uint64() | 1,
		state:   quota.New(),
		learner: learn.New(),
		queue:   waitq.New[*ticket](),
		timerAt: waitq.Never,
	}
	l.state.Observe(l.learner, l.member)
	l.setLimitsLocked(limits)
	if config.Store != nil {
		l.replica = newReplica(config)
	} else {
		l.state.Declare(l.now(), l.member, config.Name, limits)
	}
	return l, nil
}

// now reads the monotonic clock, as the positive number that package quota needs.
func (l *Limiter) now() int64 { return int64(time.Since(l.epoch) + time.Hour) }

// Allow charges the call and returns true if it can go now. It does not wait
// for quota or pass calls that do. It takes no [InFlight] slot, but needs one
// to be free.
//
// With a store it takes a round trip, which is given up after two seconds. To
// bound that, or to learn why a call was refused, use [Limiter.Decide].
func (l *Limiter) Allow(r Request) bool {
	now := l.now()
	if now < l.refusesUntil.Load() {
		return false
	}
	if l.spend(now, &r) {
		return true
	}
	var a answer
	return l.admit(context.Background(), now, &r, noWait, &a) == nil && a.hold.Cause == quota.NotHeld
}

// Decide is like [Limiter.Allow], and explains itself. The call was charged if
// the error is nil and the hold is zero. Either way, Decide appends to limits
// the state of each of the limiter's declared limits that covers the call.
//
// The error is [*TooLargeError], [ErrClosed], [ErrBadRequest] or the context's.
func (l *Limiter) Decide(ctx context.Context, r Request, limits []LimitStatus) (Hold, []LimitStatus, error) {
	var a answer
	now := l.now()
	l.mu.Lock()
	t, err := l.askLocked(ctx, now, &r, noWait, &a)
	if t != nil {
		l.mu.Unlock()
		err = l.await(ctx, t, &a)
		l.mu.Lock()
		now = l.stateNowLocked()
	}
	defer l.mu.Unlock()
	if err != nil {
		return Hold{}, limits, err
	}
	l.statuses = l.state.AppendLimitsFor(l.statuses[:0], now, l.member, &a.call)
	return fromHold(&a.hold), appendStatuses(limits, l.statuses), nil
}

// Wait blocks until the call is charged, which is final. It takes no
// [InFlight] slot, but needs one to be free.
//
// If it returns an error, the call must not be made: [*TooLargeError],
// [*WaitError], [ErrQueueFull], [ErrClosed], [ErrBadRequest] or the context's.
func (l *Limiter) Wait(ctx context.Context, r Request) error {
	now := l.now()
	if ctx.Err() == nil && l.spend(now, &r) {
		return nil
	}
	var a answer
	return l.admit(ctx, now, &r, 0, &a)
}

// Acquire is like [Limiter.Wait], but returns a permit that holds the charge and
// an [InFlight] slot. The caller must end it.
func (l *Limiter) Acquire(ctx context.Context, r Request) (*Permit, error) {
	var a answer
	if err := l.admit(ctx, l.now(), &r, withPermit, &a); err != nil {
		return nil, err
	}
	return l.newPermit(&a), nil
}

// TryAcquire is like [Limiter.Acquire], but returns a [*WaitError] instead of
// waiting for quota or behind other calls.
func (l *Limiter) TryAcquire(ctx context.Context, r Request) (*Permit, error) {
	var a answer
	if err := l.admit(ctx, l.now(), &r, withPermit|noWait, &a); err != nil {
		return nil, err
	}
	if a.hold.Cause != quota.NotHeld {
		return nil, &WaitError{Hold: fromHold(&a.hold)}
	}
	return l.newPermit(&a), nil
}

// SetLimits replaces the declared limits. Waiting calls follow them at once.
// What was spent carries over, so a change gives no free burst.
func (l *Limiter) SetLimits(limits ...Limit) error {
	next, err := toLimits(limits, l.config.Adaptive)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return ErrClosed
	}
	l.setLimitsLocked(next)
	for _, w := range l.queue.All() {
		t := w.Value
		t.call.Tier = l.tierLocked(t.tier)
		if err := l.oversizeLocked(&t.call); err != nil {
			l.finishLocked(t, err)
		}
	}
	l.queue.WakeAll()
	l.submitLocked(&quota.Op{Kind: quota.OpDeclare, Name: l.config.Name, Limits: next})
	return nil
}

func (l *Limiter) setLimitsLocked(limits []quota.Limit) {
	l.limits = limits
	l.plain = isPlain(&l.config, limits)
	l.learner.Declare(limits)
	l.tiers = map[string]bool{}
	for _, limit := range limits {
		if limit.Tier != "" {
			l.tiers[limit.Tier] = true
		}
	}
}

// Forget drops the account's learned limits and pauses, for all who share it.
// The spend under declared limits stays.
func (l *Limiter) Forget(ctx context.Context) error {
	l.mu.Lock()
	l.queue.WakeAll()
	l.submitLocked(&quota.Op{Kind: quota.OpForget})
	l.mu.Unlock()
	return l.Sync(ctx)
}

// Close fails waiting and later calls with [ErrClosed]. With a store, it writes
// what is outstanding and gives up its slots; it does not close the store.
func (l *Limiter) Close() error {
	l.mu.Lock()
	if l.closed {
		l.mu.Unlock()
		return nil
	}
	l.failWaitersLocked(ErrClosed)
	l.closed, l.plain = true, false
	l.setTimerLocked(waitq.Never)
	left := l.leaveLocked()
	l.mu.Unlock()
	if left == nil {
		return nil
	}
	return <-left
}
