package limiter

import (
	"context"
	"math"
	"time"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// minSentDelay is the least delay that Sent records. A window's margin covers less.
const minSentDelay = int64(time.Millisecond)

// A Permit is an admitted call. The limiter's lock guards it.
type Permit struct {
	limiter    *Limiter
	call       quota.Call
	number     uint64
	admittedAt int64
	ended      bool
}

// PermitFor returns the permit of a call that wanted one and was admitted.
func (l *Limiter) PermitFor(a *Ask) Permit {
	return Permit{limiter: l, call: a.Call, number: a.permit, admittedAt: a.admittedAt}
}

// Sent dates the call from now.
func (p *Permit) Sent() {
	l := p.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.now()-p.admittedAt >= minSentDelay {
		p.submitLocked(&quota.Op{Kind: quota.OpSent})
	}
}

// Report passes on what the provider replied.
func (p *Permit) Report(f quota.Feedback) {
	p.limiter.mu.Lock()
	defer p.limiter.mu.Unlock()
	p.submitLocked(&quota.Op{Kind: quota.OpReport, Feedback: f})
}

// End closes the permit, and works out the final cost of a call that is settled.
func (p *Permit) End(how quota.Ending, u quota.Usage) {
	l := p.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	end := quota.End{How: how, Usage: u}
	switch {
	case how != quota.Settle:
	case p.call.Adaptive:
		end.Cost = l.learner.Final(&p.call, u)
	default:
		end.Cost = quota.CostOf(u.Input, u.Output)
	}
	p.submitLocked(&quota.Op{Kind: quota.OpEnd, End: end})
}

// Renew cancels the charge, and has the call admitted again ahead of all that wait. Unless that succeeds, the permit
// has ended.
func (p *Permit) Renew(ctx context.Context) (Ask, error) {
	l := p.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.ended || l.closed {
		return Ask{}, ErrClosed
	}
	l.permits++
	t := l.enqueueLocked(l.now(), &Ask{Call: p.call, permit: l.permits}, p.call.Tier, math.MaxInt)
	p.submitLocked(&quota.Op{Kind: quota.OpEnd, End: quota.End{How: quota.Cancel}})
	err := l.awaitLocked(ctx, t)
	p.number, p.admittedAt, p.ended = t.permit, t.admittedAt, !t.Admitted
	return t.Ask, err
}

func (p *Permit) submitLocked(op *quota.Op) {
	if p.ended {
		return
	}
	op.Permit, p.ended = p.number, op.Kind == quota.OpEnd
	if op.Kind != quota.OpSent {
		p.limiter.queue.Wake(&p.call)
	}
	p.limiter.submitLocked(op)
}
