// Package limiter is the machinery behind package sluice: one queue, and one dispatcher that has its calls decided.
//
// A decision has two parts. The learner (package learn), which is this limiter's own, advises on an adaptive call.
// The state (package quota), which may be shared through a store, then compares integers. Calls that cannot go wait
// in package waitq. Package sluice documents the behaviour.
package limiter

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/limiter/learn"
	"github.com/sluice/sluice/internal/limiter/quota"
	"github.com/sluice/sluice/internal/limiter/waitq"
)

// Package sluice exports these errors, and says when each is returned.
var (
	ErrClosed     = errors.New("sluice: the limiter is closed")
	ErrQueueFull  = errors.New("sluice: too many calls are waiting; send fewer at once or raise MaxWaiting")
	ErrNewerStore = errors.New("a newer Sluice has written to this account; upgrade this one")
)

// Config holds the settings of sluice.Config that never change.
type Config struct {
	Store         Store
	Account, Name string
	Adaptive      bool
	MaxWaiting    int
	MaxWait       time.Duration
	Logger        *slog.Logger
}

// A Limiter admits calls within a set of limits. It is safe for concurrent use.
type Limiter struct {
	config Config
	epoch  time.Time
	// member is its name in the shared state. It is never zero.
	member  uint64
	replica *replica // It is nil without a store.

	mu     sync.Mutex
	limits []quota.Limit
	// tiers holds the tiers that the limits name.
	tiers map[string]bool
	// plain is set while every call simply spends from the same few rates in memory.
	plain   bool
	state   *quota.State
	learner *learn.Learner
	// permits counts the permit numbers that were given out.
	permits uint64
	closed  bool

	queue *waitq.Queue[*ticket]
	// tries are the waiters that will not wait for quota.
	tries []*ticket
	batch batch
	// lastHeld is the waiter that was most recently held back, at lastHeldAt.
	lastHeld   *ticket
	lastHeldAt int64
	timer      *time.Timer
	timerAt    int64
}

// New returns a limiter. It does not contact the store.
func New(config Config, limits []quota.Limit) *Limiter {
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
	return l
}

// now reads the monotonic clock, as the positive number that package quota needs.
func (l *Limiter) now() int64 { return int64(time.Since(l.epoch) + time.Hour) }

// stateNowLocked returns the present on the state's clock. With a store that
// is the store's clock, and the estimate is never ahead of it.
func (l *Limiter) stateNowLocked() int64 {
	if l.replica == nil {
		return l.now()
	}
	return l.replica.logTime + l.now() - l.replica.heardAt
}

// SetLimits replaces the declared limits.
func (l *Limiter) SetLimits(limits []quota.Limit) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return ErrClosed
	}
	l.setLimitsLocked(limits)
	for _, w := range l.queue.All() {
		t := w.Value
		t.Call.Tier = l.tierLocked(t.tier)
		if h := l.oversizeLocked(&t.Call); h.Cause == quota.TooLarge {
			l.refuseLocked(t, &h)
		}
	}
	l.queue.WakeAll()
	l.submitLocked(&quota.Op{Kind: quota.OpDeclare, Name: l.config.Name, Limits: limits})
	return nil
}

func (l *Limiter) setLimitsLocked(limits []quota.Limit) {
	l.limits = limits
	special := func(l quota.Limit) bool { return l.PerUser || l.Model != "" || l.Unit == quota.InFlight }
	l.plain = l.config.Store == nil && !l.config.Adaptive && !slices.ContainsFunc(limits, special)
	l.learner.Declare(limits)
	l.tiers = map[string]bool{}
	for _, limit := range limits {
		if limit.Tier != "" {
			l.tiers[limit.Tier] = true
		}
	}
}

// tierLocked turns a tier that the limits do not know into none, which obeys those of every tier.
func (l *Limiter) tierLocked(tier string) string {
	if tier == "" || len(l.tiers) == 0 || l.tiers[tier] {
		return tier
	}
	return ""
}

// Forget drops the account's learned limits and pauses.
func (l *Limiter) Forget(ctx context.Context) error {
	l.mu.Lock()
	l.queue.WakeAll()
	l.submitLocked(&quota.Op{Kind: quota.OpForget})
	l.mu.Unlock()
	return l.Sync(ctx)
}

// Close fails waiting and later calls, and writes what the store has not yet heard.
func (l *Limiter) Close() error {
	l.mu.Lock()
	if l.closed {
		l.mu.Unlock()
		return nil
	}
	for _, w := range l.queue.All() {
		l.finishLocked(w.Value, ErrClosed)
	}
	l.closed, l.plain = true, false
	l.setTimerLocked(waitq.Never)
	left := l.leaveLocked()
	l.mu.Unlock()
	if left == nil {
		return nil
	}
	return <-left
}
