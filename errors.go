package sluice

import (
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/limiter"
	"github.com/sluice/sluice/internal/limiter/quota"
)

var (
	// ErrClosed is returned by a [Limiter] that was closed.
	ErrClosed = limiter.ErrClosed
	// ErrQueueFull is returned when [Config.MaxWaiting] calls already wait.
	ErrQueueFull = limiter.ErrQueueFull
	// ErrBadRequest is returned for a [Request] with a value out of range.
	ErrBadRequest = errors.New(
		"sluice: a request's token counts must be between 0 and 10^15, and its charging one of the named rules")
	// ErrNewerStore is returned if a later release, whose format this one cannot read, has written to the account.
	ErrNewerStore = limiter.ErrNewerStore
)

// A LimitError reports a limit that cannot be read or enforced.
type LimitError struct {
	Limit string // It is the text that was given.
	Err   error
}

func (e *LimitError) Error() string {
	const examples = `"10/s", "5/s burst 10", "250k tokens/m" or "16 concurrent"`
	return fmt.Sprintf("invalid limit %q: %v; limits look like %s", e.Limit, e.Err, examples)
}

func (e *LimitError) Unwrap() error { return e.Err }

// A TooLargeError reports a call that no amount of waiting would admit.
type TooLargeError struct {
	Limit Limit
	Cost  int // It is in the limit's unit.
}

func (e *TooLargeError) Error() string {
	const remedy = "shorten the prompt, lower the output cap or raise the limit"
	return fmt.Sprintf("sluice: a call that needs %d tokens can never fit the limit %v; %s", e.Cost, e.Limit, remedy)
}

// A WaitError reports a call that would have to wait longer than
// [Config.MaxWait], or at all for [Limiter.TryAcquire]. The call was not charged.
type WaitError struct {
	Hold Hold
	// tried is set if the call would not wait at all.
	tried bool
}

func (e *WaitError) Error() string {
	if e.tried {
		return fmt.Sprintf("sluice: the call cannot go now: %v", e.Hold)
	}
	return fmt.Sprintf("sluice: %v; in all, that is longer than the longest wait allowed", e.Hold)
}

// oversize returns an error if the hold says that a call can never fit.
func oversize(h *quota.Hold) error {
	if h.Cause != quota.TooLarge {
		return nil
	}
	return &TooLargeError{Limit: fromLimit(&h.Limit), Cost: int(h.Cost)}
}

// refusal returns an error unless a call was admitted.
func refusal(a *limiter.Ask) error {
	if err := oversize(&a.Hold); err != nil || a.Admitted {
		return err
	}
	return &WaitError{Hold: fromHold(&a.Hold), tried: a.Try}
}
