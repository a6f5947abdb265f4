package sluice

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/waitq"
)

// A Limiter admits calls within a set of limits. It is safe for concurrent use.
//
// Waiting calls hold no quota. They stand in one queue, so a cancellation, a
// refund or a new limit takes effect at once, and small calls cannot starve a
// large one.
type Limiter struct {
	config Config
	epoch  time.Time
	member uint64
	shared *replica // nil without a store
	empty  emptyNote

	mu      sync.Mutex
	limits  []ledger.Limit
	ledger  *ledger.Ledger
	queue   *waitq.Queue[*ticket]
	permits uint64
	timer   *time.Timer
	timerAt int64
	closed  bool
	// plain is set if the ledger's shortcut applies.
	plain bool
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
		member:  rand.Uint64(),
		ledger:  ledger.New(),
		queue:   waitq.New[*ticket](),
		timerAt: waitq.Never,
	}
	l.setLimits(limits)
	if config.Store != nil {
		l.shared = newReplica(config)
	} else {
		l.ledger.Declare(l.now(), l.member, limits)
	}
	return l, nil
}

// now reads the monotonic clock, as the positive number that a ledger needs.
func (l *Limiter) now() int64 { return int64(time.Since(l.epoch) + time.Hour) }

// Allow charges the call and returns true if it can go now. It does not wait
// for quota or pass calls that do; with a store it takes one round trip.
// It takes no [InFlight] slot, but needs one to be free.
func (l *Limiter) Allow(r Request) bool {
	now := l.now()
	if l.empty.refuses(now, &r) {
		return false
	}
	if l.spend(now, &r) {
		return true
	}
	_, err := l.admit(context.Background(), now, &r, try)
	return err == nil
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
	_, err := l.admit(ctx, now, &r, wait)
	return err
}

// Acquire is like [Limiter.Wait], but returns a permit that holds the charge and
// an [InFlight] slot. The caller must end it.
func (l *Limiter) Acquire(ctx context.Context, r Request) (*Permit, error) {
	g, err := l.admit(ctx, l.now(), &r, acquire)
	if err != nil {
		return nil, err
	}
	return &Permit{limiter: l, grant: g, model: r.Model, user: r.User}, nil
}

// Delay says what limit or pause would refuse the call now, and for how long.
// It charges nothing and does not count calls that wait. With a store, it
// answers from what the limiter last heard.
func (l *Limiter) Delay(r Request) (Hold, error) {
	if !r.valid() {
		return Hold{}, ErrBadRequest
	}
	call := r.call(l.config.Adaptive)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return Hold{}, ErrClosed
	}
	if h := l.ledger.Oversize(l.limits, &call); h.Cause == ledger.TooLarge {
		return Hold{}, tooLarge(&h)
	}
	return l.holdOf(&call), nil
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
	l.setLimits(next)
	for _, w := range l.queue.All() {
		if h := l.ledger.Oversize(next, &w.Value.call); h.Cause == ledger.TooLarge {
			l.finish(w.Value, tooLarge(&h))
		}
	}
	l.queue.WakeAll()
	l.submit(&ledger.Op{Kind: ledger.OpDeclare, Limits: next})
	return nil
}

func (l *Limiter) setLimits(limits []ledger.Limit) {
	l.limits = limits
	l.plain = l.config.Store == nil && !l.config.Adaptive &&
		!slices.ContainsFunc(limits, func(limit ledger.Limit) bool { return limit.PerUser || limit.Model != "" })
}

// Forget drops the account's learned limits and pauses, for all who share it.
// The spend under declared limits stays.
func (l *Limiter) Forget(ctx context.Context) error {
	l.mu.Lock()
	l.queue.WakeAll()
	l.submit(&ledger.Op{Kind: ledger.OpForget})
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
	for _, w := range l.queue.All() {
		l.finish(w.Value, ErrClosed)
	}
	l.closed, l.plain = true, false
	l.arm(waitq.Never)
	left := l.leave()
	l.mu.Unlock()
	if left == nil {
		return nil
	}
	return <-left
}
