package batch

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/journal"
)

const (
	maxBytes = 64 << 20
	// maxUnsaved keeps a quick function from outrunning the disk, which bounds
	// both the length of a commit and what a crash can lose.
	maxUnsaved = 8192

	// Up to freeCalls run at any rate. More start only while calls start less
	// often than every startGap: if replies come faster than that, the
	// processor is the limit, and more connections would only slow it down.
	freeCalls  = 128
	startGap   = time.Second / 6500
	startSlack = 20 * time.Millisecond

	untilWoken = time.Hour
)

// A dispatcher starts calls when there is room for them.
type dispatcher struct {
	*run
	idle chan func() // to workers that have finished a call
	pace time.Time   // when the next call would start at one every startGap
}

// dispatch returns when no call is running and none will start.
func (r *run) dispatch(ctx context.Context) {
	d := dispatcher{run: r, idle: make(chan func())}
	defer close(d.idle)
	timer := time.NewTimer(untilWoken)
	defer timer.Stop()
	for done, drain := ctx.Done(), r.Drain; ; {
		err := r.fresh.fill()
		select {
		case <-done:
			done, err = nil, context.Cause(ctx)
		case <-drain:
			drain, err = nil, ErrDrained
		default:
		}
		wait, over := d.step(ctx, err)
		if over {
			return
		}
		if wait > 0 {
			timer.Reset(wait)
			select {
			case <-timer.C:
			case <-r.wake:
			case <-done:
			case <-drain:
			}
		}
	}
}

// step stops the run for a reason, or starts one call, or says how long to wait.
func (d *dispatcher) step(ctx context.Context, reason error) (wait time.Duration, over bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if reason != nil {
		d.stop(reason)
	}
	hasFresh := len(d.fresh.page) > 0 && !d.trial.suspends() && !d.stalled()
	if d.stopped == nil && d.running == 0 && len(d.retries) == 0 && !hasFresh {
		d.judge()
		return 0, len(d.retries) == 0 && len(d.fresh.page) == 0
	}
	if d.stopped != nil {
		return untilWoken, d.running == 0
	}
	if len(d.retries) > 0 && d.parks(d.retries[0]) {
		d.parked = append(d.parked, d.dequeue())
		return 0, false
	}
	if d.running >= d.Concurrency || d.Waiting > 0 && len(d.waiting) >= d.Waiting || len(d.unsaved) >= maxUnsaved {
		return untilWoken, false
	}
	now := time.Now()
	if d.Waiting > 0 && d.running >= freeCalls && d.pace.After(now) {
		return d.pace.Sub(now), false
	}

	wait = untilWoken
	if len(d.retries) > 0 {
		if wait = d.retries[0].stored.Due.Sub(now); wait <= 0 {
			if !d.affords(d.retries[0]) {
				return untilWoken, false
			}
			d.start(ctx, d.dequeue(), now)
			return 0, false
		}
	}
	if !hasFresh || d.bytes >= maxBytes {
		return wait, false
	}
	if c := d.fresh.page[0]; c.stored.State == journal.Retrying { // from an earlier run
		d.retrying += c.stored.Copies
		d.requeue(d.fresh.pop())
	} else if d.affords(c) {
		d.start(ctx, d.fresh.pop(), now)
	} else {
		return wait, false
	}
	return 0, false
}

// affords reports whether c fits the budget. If it never will, the run stops.
func (d *dispatcher) affords(c *Call) bool {
	over := d.overBudget(c.worst)
	if over && d.running == 0 {
		d.stop(&BudgetError{Spent: d.spent + d.tally.Cost, Next: c.worst})
	}
	return !over
}

func (d *dispatcher) start(ctx context.Context, c *Call, now time.Time) {
	d.pace = now.Add(max(-startSlack, min(startSlack, d.pace.Sub(now)+startGap)))
	d.running++
	d.waiting[c] = struct{}{}
	d.bytes += len(c.Data)
	d.reserved += c.worst
	c.Attempt++
	c.lost = false
	ctx, c.cancel = context.WithCancel(ctx)

	// Workers are kept because growing a new stack costs more than the rest of a dispatch.
	attempt := func() { d.attempt(ctx, c) }
	select {
	case d.idle <- attempt:
	default:
		go func() {
			for ; attempt != nil; attempt = <-d.idle {
				attempt()
			}
		}()
	}
}
