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
	for ctx.Err() == nil {
		settled, changed := a.breaker.weigh(v, failed)
		switch {
		case settled:
			return
		case changed != nil:
			select {
			case <-changed:
			case <-ctx.Done():
			}
		default:
			err := a.sendControl(patient)
			if errors.Is(err, context.Canceled) {
				v.blame, v.final = blameUnknown, true
			}
			if err != nil {
				return // A control that can never be sent leaves the blame with the call.
			}
		}
	}
	v.blame, v.final = blameUnknown, true
}

// weigh completes a verdict if a later call has settled it. If not, it returns a channel that is closed when one may
// have, or else nil: the caller must then send the control call.
func (b *breaker) weigh(v *verdict, failed time.Time) (settled bool, changed <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	needsControl := b.trouble.failures >= failuresInTurn || b.trouble.open || b.active == 0
	switch {
	case !b.answered.Before(failed):
		v.free = v.free || v.outcome == sluice.Down // It failed in an outage that has ended since.
		return true, nil
	case !b.refuted.Before(failed):
		b.blameProviderLocked(v, failed)
		return true, nil
	case needsControl && !b.controlling:
		b.controlling = true
		return false, nil
	case b.changed == nil:
		b.changed = make(chan struct{})
	}
	return false, b.changed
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

// A Control is a request that surely works while its provider does.
type Control struct {
	Context context.Context
	Call    *Call
	Hooks   Hooks
	// Done gets the result, which is nil if the call was not sent.
	Done func(*Result)
}

var errControlRefused = errors.New("the control call was refused again and again")

// sendControl makes a control call. Unless there is an error, the breaker then knows its outcome.
func (a *attempt) sendControl(patient bool) error {
	defer func() {
		a.breaker.mu.Lock()
		defer a.breaker.mu.Unlock()
		a.breaker.controlling = false
		a.breaker.notifyLocked()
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
