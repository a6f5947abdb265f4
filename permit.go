package sluice

import (
	"time"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// minSentDelay is the least delay that Sent records. A window's margin covers less.
const minSentDelay = int64(time.Millisecond)

// A Permit is an admitted call. It ends with the first of [Permit.Settle],
// [Permit.Release] and [Permit.Cancel]; after that its methods do nothing, so
// a deferred Release is always safe. It is safe for concurrent use.
type Permit struct {
	limiter    *Limiter
	call       quota.Call
	number     uint64
	admittedAt int64
	held       *Hold
	ended      bool // The limiter's lock guards it.
}

func (l *Limiter) newPermit(a *answer) *Permit {
	p := &Permit{limiter: l, call: a.call, number: a.permit, admittedAt: a.admittedAt}
	if a.hold.Cause != quota.NotHeld {
		p.held = new(fromHold(&a.hold))
	}
	return p
}

// Held returns what the call last waited for, or the zero Hold if it did not wait for quota.
func (p *Permit) Held() Hold {
	if p.held == nil {
		return Hold{}
	}
	return *p.held
}

// Settle ends the permit and corrects its charge to the real usage. Use beyond
// the charge is booked even if it does not fit.
func (p *Permit) Settle(u Usage) { p.end(quota.Settle, u) }

// Release ends the permit and keeps its charge, for a call whose usage is unknown.
func (p *Permit) Release() { p.end(quota.Release, Usage{}) }

// Cancel ends the permit and gives back its charge, for a call that was never made.
func (p *Permit) Cancel() { p.end(quota.Cancel, Usage{}) }

// Sent says that the call has just left, some time after its admission.
// Windows count it from now, as the provider will.
func (p *Permit) Sent() {
	if p.limiter.now()-p.admittedAt >= minSentDelay {
		p.submit(&quota.Op{Kind: quota.OpSent})
	}
}

// Report tells an adaptive limiter what the provider replied. Call it when
// the reply begins, and again if a stream then fails.
func (p *Permit) Report(f Feedback) {
	p.submit(&quota.Op{Kind: quota.OpReport, Feedback: toFeedback(f)})
}

func (p *Permit) end(how quota.Ending, u Usage) {
	p.submit(&quota.Op{Kind: quota.OpEnd, End: quota.End{How: how, Usage: toUsage(u)}})
}

func (p *Permit) submit(op *quota.Op) {
	l := p.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.ended {
		return
	}
	op.Permit = p.number
	if op.Kind == quota.OpEnd {
		p.endLocked(&op.End)
	}
	if l.queue.Len() > 0 && op.Kind != quota.OpSent {
		l.queue.WakeModel(p.call.Model)
		l.queue.WakeUser(p.call.User)
	}
	l.submitLocked(op)
}

// endLocked marks the permit as ended, and works out the final cost of a call that is settled.
func (p *Permit) endLocked(end *quota.End) {
	p.ended = true
	if r := p.limiter.replica; r != nil {
		r.openPermits--
	}
	switch {
	case end.How != quota.Settle:
	case p.call.Adaptive:
		end.Cost = p.limiter.learner.Final(&p.call, end.Usage)
	default:
		end.Cost = quota.CostOf(end.Usage.Input, end.Usage.Output)
	}
}
