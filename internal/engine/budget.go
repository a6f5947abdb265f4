package engine

import (
	"context"
	"math"
	"slices"
)

// budgetSlack allows for sums of floating-point numbers, which are not exact.
const budgetSlack = 1 + 1e-9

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
	if len(r.reservations) == 0 && r.fitsLocked(c) {
		r.reserveLocked(c)
		r.mu.Unlock()
		return nil
	}
	granted := make(chan struct{})
	r.reservations = append(r.reservations, reservation{c, granted})
	r.grantLocked()
	r.mu.Unlock()

	select {
	case <-granted:
		return nil
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reservations = slices.DeleteFunc(r.reservations, func(w reservation) bool { return w.call == c })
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

func (r *run) budgetLeftLocked() float64 {
	left := math.Inf(1)
	if r.Budget > 0 {
		left = r.Budget*budgetSlack - r.spentBefore - r.tally.Cost
	}
	if r.RunBudget > 0 {
		left = min(left, r.RunBudget*budgetSlack-r.Earlier.Cost-r.tally.Cost)
	}
	return left - r.inBatches
}

func (r *run) fitsLocked(c *Call) bool { return r.reserved+c.worst <= r.budgetLeftLocked() }

func (r *run) reserveLocked(c *Call) {
	c.reserved = true
	r.reserved += c.worst
	r.holders++
	r.writeAhead.costliest = max(r.writeAhead.costliest, c.worst)
}

func (r *run) releaseLocked(c *Call) {
	if !c.reserved {
		return
	}
	c.reserved = false
	r.reserved -= c.worst
	r.holders--
	r.grantLocked()
}

// grantLocked serves the reservations in order, and stops the run if the first can never fit.
func (r *run) grantLocked() {
	for len(r.reservations) > 0 {
		next := r.reservations[0]
		if !r.fitsLocked(next.call) {
			if r.holders == 0 && next.call.ctx.Err() == nil {
				r.refuseLocked(next.call)
			}
			return
		}
		r.reserveLocked(next.call)
		close(next.granted)
		r.reservations = r.reservations[1:]
	}
}

// refuseLocked deals with a call that does not fit the budget even alone. One that was sized for more than is now
// left is formed anew.
func (r *run) refuseLocked(c *Call) {
	if c.sizedFor > r.budgetLeftLocked() {
		c.cancel()
	} else {
		r.stopLocked(r.budgetErrorLocked(c.worst))
	}
}

func (r *run) budgetErrorLocked(next float64) *BudgetError {
	if spent := r.Earlier.Cost + r.tally.Cost; r.RunBudget > 0 && spent+next > r.RunBudget {
		return &BudgetError{Spent: spent, Next: next}
	}
	return &BudgetError{Spent: r.spentBefore + r.tally.Cost, Next: next}
}
