package sluice

import (
	"context"

	"github.com/sluice/sluice/internal/limiter"
	"github.com/sluice/sluice/internal/limiter/quota"
)

// A Permit is an admitted call. It ends with the first of [Permit.Settle],
// [Permit.Release] and [Permit.Cancel]; after that its methods do nothing, so
// a deferred Release is always safe. It is safe for concurrent use.
type Permit struct {
	core limiter.Permit
	held Hold
}

// Held returns what the call last waited for, or the zero Hold if it did not wait for quota.
func (p *Permit) Held() Hold { return p.held }

// Settle ends the permit and corrects its charge to the real usage. Use beyond
// the charge is booked even if it does not fit.
func (p *Permit) Settle(u Usage) { p.core.End(quota.Settle, toUsage(u)) }

// Release ends the permit and keeps its charge, for a call whose usage is unknown.
func (p *Permit) Release() { p.core.End(quota.Release, quota.Usage{}) }

// Cancel ends the permit and gives back its charge, for a call that was never made.
func (p *Permit) Cancel() { p.core.End(quota.Cancel, quota.Usage{}) }

// Sent says that the call has just left, some time after its admission.
// Windows count it from now, as the provider will.
func (p *Permit) Sent() { p.core.Sent() }

// Renew is for a call that was held up after its admission, as by a slow
// connection, and has not left. Such calls would arrive together, however evenly
// they were admitted. It waits, ahead of all other calls, until the call fits
// again. After an error, which is one of [Limiter.Wait]'s, the permit has ended.
func (p *Permit) Renew(ctx context.Context) error {
	a, err := p.core.Renew(ctx)
	if err != nil {
		return err
	}
	return refusal(&a)
}

// Report tells an adaptive limiter what the provider replied. Call it when
// the reply begins, and again if a stream then fails.
func (p *Permit) Report(f Feedback) { p.core.Report(toFeedback(f)) }
