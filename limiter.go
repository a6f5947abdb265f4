package sluice

import (
	"context"
	"errors"

	"github.com/sluice/sluice/internal/limiter"
	"github.com/sluice/sluice/internal/limiter/quota"
)

// A Limiter admits calls within a set of limits. It is safe for concurrent use.
//
// Waiting calls hold no quota. They stand in one queue, so a cancellation, a
// refund or a new limit takes effect at once, and small calls cannot starve a
// large one.
type Limiter struct {
	core     *limiter.Limiter
	account  string
	adaptive bool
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
	core := limiter.New(limiter.Config{
		Store: config.Store, Account: config.Account, Name: config.Name, Adaptive: config.Adaptive,
		MaxWaiting: config.MaxWaiting, MaxWait: config.MaxWait, Logger: config.Logger,
	}, limits)
	return &Limiter{core: core, account: config.Account, adaptive: config.Adaptive}, nil
}

// Allow charges the call and returns true if it can go now. It does not wait
// for quota or pass calls that do. It takes no [InFlight] slot, but needs one
// to be free.
//
// With a store it takes a round trip, which is given up after two seconds. To
// bound that, or to learn why a call was refused, use [Limiter.Decide].
func (l *Limiter) Allow(r Request) bool {
	if r.valid() && l.core.Spend(int64(r.Input), int64(r.Output)) {
		return true
	}
	a := limiter.Ask{Try: true}
	return l.ask(context.Background(), &r, &a, nil) == nil && a.Admitted
}

// Decide is like [Limiter.Allow], and explains itself. The call was charged if
// the error is nil and the hold is zero. Either way, Decide appends to limits
// the state of each of the limiter's declared limits that covers the call.
//
// The error is [*TooLargeError], [ErrClosed], [ErrBadRequest] or the context's.
func (l *Limiter) Decide(ctx context.Context, r Request, limits []LimitStatus) (Hold, []LimitStatus, error) {
	a := limiter.Ask{Try: true}
	all := limits
	err := l.ask(ctx, &r, &a, func(s quota.LimitStatus) { all = append(all, fromStatus(&s)) })
	if err != nil {
		return Hold{}, limits, err
	}
	return fromHold(&a.Hold), all, nil
}

// Wait blocks until the call is charged, which is final. It takes no
// [InFlight] slot, but needs one to be free.
//
// If it returns an error, the call must not be made: [*TooLargeError],
// [*WaitError], [ErrQueueFull], [ErrClosed], [ErrBadRequest] or the context's.
func (l *Limiter) Wait(ctx context.Context, r Request) error {
	if ctx.Err() == nil && r.valid() && l.core.Spend(int64(r.Input), int64(r.Output)) {
		return nil
	}
	return l.admit(ctx, &r, &limiter.Ask{})
}

// Acquire is like [Limiter.Wait], but returns a permit that holds the charge and
// an [InFlight] slot. The caller must end it.
func (l *Limiter) Acquire(ctx context.Context, r Request) (*Permit, error) {
	return l.acquire(ctx, &r, &limiter.Ask{WantsPermit: true})
}

// TryAcquire is like [Limiter.Acquire], but returns a [*WaitError] instead of
// waiting for quota or behind other calls.
func (l *Limiter) TryAcquire(ctx context.Context, r Request) (*Permit, error) {
	return l.acquire(ctx, &r, &limiter.Ask{WantsPermit: true, Try: true})
}

func (l *Limiter) acquire(ctx context.Context, r *Request, a *limiter.Ask) (*Permit, error) {
	if err := l.admit(ctx, r, a); err != nil {
		return nil, err
	}
	return &Permit{core: l.core.PermitFor(a), held: fromHold(&a.Hold)}, nil
}

// admit returns an error unless the call was admitted.
func (l *Limiter) admit(ctx context.Context, r *Request, a *limiter.Ask) error {
	if err := l.ask(ctx, r, a, nil); err != nil {
		return err
	}
	return refusal(a)
}

// ask returns no error for a call that only a wait would have helped.
func (l *Limiter) ask(ctx context.Context, r *Request, a *limiter.Ask, describe func(quota.LimitStatus)) error {
	if !r.valid() {
		return ErrBadRequest
	}
	a.Call = l.toCall(r)
	if err := l.core.Admit(ctx, a, describe); err != nil {
		return err
	}
	return oversize(&a.Hold)
}

// SetLimits replaces the declared limits. Waiting calls follow them at once.
// What was spent carries over, so a change gives no free burst.
func (l *Limiter) SetLimits(limits ...Limit) error {
	next, err := toLimits(limits, l.adaptive)
	if err != nil {
		return err
	}
	return l.core.SetLimits(next)
}

// Sync waits until the store has this limiter's changes and the limiter has
// everyone else's. If it has no changes, it only reads. Without a store it returns nil.
func (l *Limiter) Sync(ctx context.Context) error { return l.core.Sync(ctx) }

// Forget drops the account's learned limits and pauses, for all who share it.
// The spend under declared limits stays.
func (l *Limiter) Forget(ctx context.Context) error { return l.core.Forget(ctx) }

// Close fails waiting and later calls with [ErrClosed]. With a store, it writes
// what is outstanding and gives up its slots; it does not close the store.
func (l *Limiter) Close() error { return l.core.Close() }
