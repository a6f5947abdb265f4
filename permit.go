package sluice

import (
	"time"

	"github.com/sluice/sluice/internal/ledger"
)

// A Permit is an admitted call. It ends with the first of [Permit.Settle],
// [Permit.Release] and [Permit.Cancel]; after that its methods do nothing, so
// a deferred Release is always safe. It is safe for concurrent use.
type Permit struct {
	limiter     *Limiter
	grant       grant
	model, user string
	ended       bool // guarded by limiter.mu
}

// Settle ends the permit and corrects its charge to the real usage. Use beyond
// the charge is booked even if it does not fit.
func (p *Permit) Settle(u Usage) { p.end(ledger.Settle, u) }

// Release ends the permit and keeps its charge, for a call whose usage is unknown.
func (p *Permit) Release() { p.end(ledger.Release, Usage{}) }

// Cancel ends the permit and gives back its charge, for a call that was never made.
func (p *Permit) Cancel() { p.end(ledger.Cancel, Usage{}) }

// Sent says that the call has just left, some time after its admission.
// Windows count it from now, as the provider will.
func (p *Permit) Sent() {
	if p.limiter.now()-p.grant.at >= int64(time.Millisecond) { // less is lost in the margin
		p.submit(&ledger.Op{Kind: ledger.OpSent})
	}
}

// Report tells an adaptive limiter what the provider replied. Call it when
// the reply begins, and again if a stream then fails.
func (p *Permit) Report(f Feedback) {
	p.submit(&ledger.Op{Kind: ledger.OpReport, Feedback: toFeedback(f)})
}

func (p *Permit) end(how ledger.Ending, u Usage) {
	p.submit(&ledger.Op{Kind: ledger.OpEnd, Ending: how, Usage: toUsage(u)})
}

func (p *Permit) submit(op *ledger.Op) {
	l := p.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.ended {
		return
	}
	op.Permit = p.grant.permit
	if p.ended = op.Kind == ledger.OpEnd; p.ended && l.shared != nil {
		l.shared.open--
	}
	if l.queue.Len() > 0 && op.Kind != ledger.OpSent {
		l.queue.WakeModel(p.model)
		l.queue.WakeUser(p.user)
	}
	l.submit(op)
}
