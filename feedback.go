package sluice

import (
	"time"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// Feedback is what a provider's reply says about its quota. An adaptive
// [Limiter] learns from it through [Permit.Report]. Package sluicehttp does
// this for HTTP APIs; use it directly only for another protocol. The zero
// value says that the call was accepted.
type Feedback struct {
	Outcome Outcome
	// RetryAfter is the wait that a refusal asks for, or zero.
	RetryAfter time.Duration
	Readings   []Reading
}

// An Outcome says how the provider treated a call.
type Outcome uint8

// The outcomes of a call.
const (
	Accepted   Outcome = iota // it was served, or charged and then found wanting
	Failed                    // it went wrong in a way that says nothing about load
	Throttled                 // a rate limit refused it
	Overloaded                // the server had no room for it
	TimedOut                  // the server took it and did not answer in time
	Down                      // it failed, as all calls now do
	Rejected                  // it was turned away for good before it was charged
)

// A Reading is what a header or a refusal says about one limit. One of
// unit [InFlight] has no period.
type Reading struct {
	Unit Unit
	N    int
	Per  time.Duration
	// Assumed marks a period that the provider did not state. Reset may overrule it.
	Assumed bool

	// Used is how much of N was spent when the call arrived, or -1 if unknown.
	// Zero says that nothing was spent. It includes the call itself unless that was refused.
	Used int
	// Rounding is how far Used may be from the truth in either direction.
	Rounding int

	// Reset is the time from the call's arrival until all of N is free, or zero if unknown.
	Reset time.Duration
	// Wait is the time until the refused call would fit this limit, or zero if unknown.
	Wait time.Duration
	// Resolution is how far Reset and Wait may be from the truth.
	Resolution time.Duration

	// Refusing marks the limit that a refusal names as its cause.
	Refusing bool
}

func toFeedback(f Feedback) quota.Feedback {
	out := quota.Feedback{Outcome: quota.Outcome(f.Outcome), RetryAfter: int64(f.RetryAfter)}
	if f.Outcome > Rejected {
		out.Outcome = quota.Failed
	}
	out.Readings = make([]quota.Reading, len(f.Readings))
	for i, r := range f.Readings {
		out.Readings[i] = quota.Reading{
			Unit: quota.Unit(r.Unit), N: int64(r.N), Per: int64(r.Per),
			Used: int64(r.Used), Rounding: int64(r.Rounding),
			Reset: int64(r.Reset), Wait: int64(r.Wait), Resolution: int64(r.Resolution),
			Assumed: r.Assumed, Refusing: r.Refusing,
		}
	}
	return out
}
