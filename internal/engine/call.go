package engine

import (
	"context"
	"time"
)

// A Call is one purchase. It is valid until [Executor.Do] returns.
type Call struct {
	Items []*Item

	run    *run
	ctx    context.Context
	cancel context.CancelFunc

	// The run's mutex guards the rest.
	state callState
	bytes int
	// worst is the most that one sending can cost. The budget holds it back while reserved is set.
	worst    float64
	reserved bool
	// postponed is set while the call waits again and is still on record.
	postponed bool
	// sizedFor is what [Call.BudgetLeft] returned.
	sizedFor float64
	id       int64 // It is set once the call is billed.
}

type callState uint8

const (
	waiting callState = iota // It has not left, or waits to be sent again.
	flying
	over // It will not be sent, or not again.
)

// Send tells the job that the call stops waiting and leaves now. It returns once that is on record. If it
// returns an error, do not send, and return that error: the row keeps its attempt.
func (c *Call) Send() error {
	r := c.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.state == flying {
		return nil
	}
	if c.state != waiting || r.stopped != nil {
		c.cancel()
	}
	if err := c.ctx.Err(); err != nil {
		return err
	}
	if !c.reserved { // A sending that was lost has used up what the budget had set aside.
		if !r.fitsLocked(c) {
			c.cancel()
			return r.budget.refusal(r.tally.Cost, c.worst)
		}
		r.reserveLocked(c)
	}
	c.state = flying
	delete(r.waiting, c)
	r.tally.Sent++
	r.tally.InFlight++
	r.atRisk += c.worst
	r.dispatchLocked()
	if c.postponed {
		r.dropPostponedLocked(c)
		return nil
	}
	recorded := r.awaitRecordLocked(c.worst)
	if recorded {
		return nil
	}
	r.tally.Sent--
	r.landLocked(c, false)
	c.state = over
	c.cancel()
	return context.Canceled
}

// Postpone undoes [Call.Send] for a call that has not left after all. Use it when Send has taken so long that
// the call should wait for quota again. The call stays on record, so its next Send does not wait for the disk.
func (c *Call) Postpone() {
	r := c.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.state != flying {
		return
	}
	r.tally.Sent--
	r.landLocked(c, false)
	r.writeAhead.keepPostponed(c)
	r.waitLocked(c)
}

// Landed tells the job that a call that was sent is no longer in flight, and may wait to be sent again. Set
// lost if it may have been served but its reply did not arrive.
func (c *Call) Landed(lost bool) {
	r := c.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.state != flying {
		return
	}
	r.landLocked(c, lost)
	r.waitLocked(c)
}

// Bill records what the call has cost. A call whose reply was lost has been counted at its worst already.
func (c *Call) Bill(receipt Receipt) {
	r := c.run
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endLocked(c, false)
	r.tally.InputTokens += receipt.Usage.Input
	r.tally.CachedTokens += receipt.Cached
	r.tally.OutputTokens += receipt.Usage.Output
	r.tally.Cost += receipt.Cost
	r.releaseLocked(c)
	if receipt == (Receipt{}) {
		return
	}
	r.lastCall++
	c.id = r.lastCall
	record := callRecord{ID: c.id, Items: len(c.Items), Ended: time.Now(), Receipt: receipt}
	r.unsaved.calls = append(r.unsaved.calls, record)
}

// RecallOthers cancels the calls that have not left, so that their items are formed into calls anew. An
// executor calls it when it has learned something that changes how to ask.
func (c *Call) RecallOthers() {
	r := c.run
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recallLocked(c)
}

// Extra returns a further call with no items, such as a probe, and the context in which to make it. It is on
// record and within the budget as any other, but [Call.Send] fails rather than wait for the budget. The caller
// must end it with [Call.Bill].
func (c *Call) Extra(worst float64) (*Call, context.Context) {
	r := c.run
	extra := &Call{run: r, worst: worst}
	extra.ctx, extra.cancel = context.WithCancel(c.ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waitLocked(extra)
	return extra, extra.ctx
}

// waitLocked counts a call among those that wait to leave. In a run that has stopped, none may.
func (r *run) waitLocked(c *Call) {
	r.waiting[c] = struct{}{}
	if r.stopped != nil {
		c.cancel()
	}
}

// endLocked notes that a call will not be sent again. Lost applies if it is still in flight.
func (r *run) endLocked(c *Call, lost bool) {
	if c.state == flying {
		r.landLocked(c, lost)
	}
	c.state = over
	delete(r.waiting, c)
	r.dropPostponedLocked(c)
}

// landLocked takes a call out of flight. One that is lost is charged at its worst.
func (r *run) landLocked(c *Call, lost bool) {
	c.state = waiting
	r.tally.InFlight--
	r.atRisk -= c.worst
	if lost {
		r.tally.Abandoned++
		r.tally.Cost += c.worst
		r.releaseLocked(c)
	}
	signal(r.dirty)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
