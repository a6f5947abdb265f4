package send

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
)

// awaitEvidence completes the verdict on a failure by the outcome of a call that leaves after it. That is
// usually one of the job's other calls. If these fail too, or there are none, a control call is sent.
func (a *attempt) awaitEvidence(ctx context.Context, v *verdict, failed time.Time, choices []*Call) {
	v.blame = blameCall
	// A target that has never worked is waited for only while there is hope in another.
	patient := slices.ContainsFunc(choices, func(c *Call) bool { return c != a.Call && !c.breaker.neverWorked() })
	if a.unsent() && !a.account.reached.Load() && !patient {
		return
	}
	b := a.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.answered.Before(failed) {
		needsControl := b.trouble.failures >= failuresInTurn || b.trouble.open || b.active == 0
		switch {
		case ctx.Err() != nil:
			v.blame, v.final = blameUnknown, true
			return
		case !b.refuted.Before(failed):
			b.blameProviderLocked(v, failed)
			return
		case needsControl && !b.controlling:
			err := a.sendControlLocked(patient)
			if errors.Is(err, context.Canceled) {
				v.blame, v.final = blameUnknown, true
			}
			if err != nil {
				return // A control that can never be sent leaves the blame with the call.
			}
		default:
			b.awaitChangeLocked(ctx)
		}
	}
	if v.outcome == sluice.Down {
		v.free = true // It failed in an outage that has ended since.
	}
}

// blameProviderLocked completes the verdict on a failure that a control call has shared.
func (b *breaker) blameProviderLocked(v *verdict, failed time.Time) {
	switch {
	case v.outcome == sluice.Rejected && !b.blocked.Before(failed):
		v.blame = blameProvider
	case !b.trouble.open: // The provider has never worked, and so is not waited for.
	case v.outcome == sluice.Rejected: // An outage says nothing about a 403.
		v.blame = blameUnknown
	default:
		v.blame, v.outcome, v.free = blameProvider, sluice.Down, true
		v.lasted = time.Since(b.trouble.since)
	}
}

// awaitChangeLocked lets go of the lock until something has happened that may settle a question.
func (b *breaker) awaitChangeLocked(ctx context.Context) {
	if b.changed == nil {
		b.changed = make(chan struct{})
	}
	changed := b.changed
	b.mu.Unlock()
	defer b.mu.Lock()
	select {
	case <-changed:
	case <-ctx.Done():
	}
}

// A Control is a request that surely works while its provider does.
type Control struct {
	Context context.Context
	Call    *Call
	Hooks   Hooks
	// Done gets the result, which is nil if the call was not sent.
	Done func(*Result)
}

var errControlRefused = errors.New("the control call was refused again and again")

// sendControlLocked lets go of the lock while it makes a control call. Unless there is an error, the breaker
// then knows its outcome.
func (a *attempt) sendControlLocked(patient bool) error {
	b := a.breaker
	b.controlling = true
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		b.controlling = false
		b.notifyLocked()
	}()

	control := a.Control()
	control.Call.isControl, control.Call.patient = true, patient
	control.Call.Cost.Priority++ // The calls that wait depend on it.
	result, err := Do(control.Context, control.Hooks, control.Call)
	control.Done(result)
	if err != nil {
		return err
	}
	result.Done(false)
	if result.Reply.Class == provider.RateLimited {
		return errControlRefused
	}
	return control.Context.Err()
}
