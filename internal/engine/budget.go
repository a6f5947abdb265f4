package engine

import (
	"context"
	"math"
	"slices"
)

// budgetSlack allows for sums of floating-point numbers, which are not exact.
const budgetSlack = 1 + 1e-9

// A budget says what a run may still spend. Its methods take the cost of the run so far.
type budget struct {
	// total bounds all the journal's runs unless it is zero, and before is what the others have spent.
	total, before float64
	// perRun bounds this run unless it is zero, and earlier is what its earlier passes have spent.
	perRun, earlier float64
	// inBatches is the most that the remote batches can cost.
	inBatches float64

	// reserved is the most that the live calls under way can cost, and holders is their number.
	reserved float64
	holders  int
	// queue has the calls that wait for room, in order.
	queue []reservation
}

func (b *budget) isSet() bool { return b.total > 0 || b.perRun > 0 }

func (b *budget) left(cost float64) float64 {
	left := math.Inf(1)
	if b.total > 0 {
		left = b.total*budgetSlack - b.before - cost
	}
	if b.perRun > 0 {
		left = min(left, b.perRun*budgetSlack-b.earlier-cost)
	}
	return left - b.inBatches
}

// refusal describes a call that can cost next, and does not fit.
func (b *budget) refusal(cost, next float64) *BudgetError {
	if b.perRun > 0 && b.earlier+cost+next > b.perRun {
		return &BudgetError{Spent: b.earlier + cost, Next: next}
	}
	return &BudgetError{Spent: b.before + cost, Next: next}
}

// A reservation is a call that waits for room in the budget.
type reservation struct {
	call    *Call
	granted chan struct{}
}

// Reserve sets aside the most that one sending of the call can cost. It waits while that does not fit the
// budget beside the other calls under way. If it never will, the run ends with a [*BudgetError].
func (c *Call) Reserve(ctx context.Context, worst float64) error {
	r := c.run
	r.mu.Lock()
	r.releaseLocked(c)
	c.worst = worst
	if len(r.budget.queue) == 0 && r.fitsLocked(c) {
		r.reserveLocked(c)
		r.mu.Unlock()
		return nil
	}
	granted := make(chan struct{})
	r.budget.queue = append(r.budget.queue, reservation{c, granted})
	r.grantLocked()
	r.mu.Unlock()

	select {
	case <-granted:
		return nil
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.budget.queue = slices.DeleteFunc(r.budget.queue, func(w reservation) bool { return w.call == c })
	r.grantLocked()
	return ctx.Err()
}

// BudgetLeft returns what the budget would have left if no call were under way. Without one it is infinite.
// An executor may size its call by that.
func (c *Call) BudgetLeft() float64 {
	c.run.mu.Lock()
	defer c.run.mu.Unlock()
	c.sizedFor = c.run.budgetLeftLocked()
	return c.sizedFor
}

func (r *run) budgetLeftLocked() float64 { return r.budget.left(r.tally.Cost) }

func (r *run) fitsLocked(c *Call) bool { return r.budget.reserved+c.worst <= r.budgetLeftLocked() }

func (r *run) reserveLocked(c *Call) {
	c.reserved = true
	r.budget.reserved += c.worst
	r.budget.holders++
	r.writeAhead.costliest = max(r.writeAhead.costliest, c.worst)
}

func (r *run) releaseLocked(c *Call) {
	if !c.reserved {
		return
	}
	c.reserved = false
	r.budget.reserved -= c.worst
	r.budget.holders--
	r.grantLocked()
}

// grantLocked serves the reservations in order, and stops the run if the first can never fit.
func (r *run) grantLocked() {
	for len(r.budget.queue) > 0 {
		next := r.budget.queue[0]
		if !r.fitsLocked(next.call) {
			if r.budget.holders == 0 && next.call.ctx.Err() == nil {
				r.refuseLocked(next.call)
			}
			return
		}
		r.reserveLocked(next.call)
		close(next.granted)
		r.budget.queue = r.budget.queue[1:]
	}
}

// refuseLocked deals with a call that does not fit the budget even alone. One that was sized for more than is now
// left is formed anew.
func (r *run) refuseLocked(c *Call) {
	if c.sizedFor > r.budgetLeftLocked() {
		c.cancel()
	} else {
		r.stopLocked(r.budget.refusal(r.tally.Cost, c.worst))
	}
}
