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

// supervise reads rows and keeps time. It returns when no call is running and
// none will start.
func (r *run) supervise(rows *cursor) {
	timer := time.NewTimer(untilWoken)
	defer timer.Stop()
	for done, drain, hungry := r.ctx.Done(), r.Drain, true; ; {
		var page []*Call
		var err error
		if hungry {
			page, err = rows.nextPage()
		}
		r.mu.Lock()
		if hungry {
			r.fresh, r.allRead = page, len(page) == 0
		}
		if err != nil {
			r.stop(err)
		}
		over := r.review()
		hungry = r.hungry()
		wait := time.Until(r.alarm)
		r.mu.Unlock()

		if over {
			return
		}
		if !hungry && wait > 0 {
			timer.Reset(wait)
			select {
			case <-timer.C:
			case <-r.wake:
			case <-done:
				done = nil
			case <-drain:
				drain = nil
			}
		}
	}
}

// hungry reports whether the run needs the next page of rows.
func (r *run) hungry() bool { return len(r.fresh) == 0 && !r.allRead }

// review starts what can start, sets the alarm, and reports whether the run is over.
func (r *run) review() (over bool) {
	r.alarm = r.startAll()
	if r.stopped == nil && r.running == 0 && len(r.retries) == 0 && !r.hasFresh() && !r.hungry() {
		if r.judge(); len(r.retries) == 0 && len(r.fresh) == 0 {
			return true
		}
		r.alarm = time.Now()
	}
	return r.stopped != nil && r.running == 0
}

// dispatch follows every event that can let a call start. It leaves the
// supervisor asleep if it can, since waking it costs more than a start.
func (r *run) dispatch() {
	if next := r.startAll(); next.Before(r.alarm) || r.hungry() || r.running == 0 {
		signal(r.wake)
	}
}

func (r *run) hasFresh() bool { return len(r.fresh) > 0 && !r.trial.suspends() && !r.stalled() }

// startAll starts calls while there is room, and returns when to look again.
func (r *run) startAll() time.Time {
	if r.ctx.Err() != nil {
		r.stop(context.Cause(r.ctx))
	}
	select {
	case <-r.Drain:
		r.stop(ErrDrained)
	default:
	}
	for now := time.Now(); ; {
		if wait := r.step(now); wait > 0 {
			return now.Add(wait)
		}
	}
}

// step starts or sets aside one call, or says how long to wait.
func (r *run) step(now time.Time) (wait time.Duration) {
	switch {
	case r.stopped != nil:
		return untilWoken
	case len(r.retries) > 0 && r.parks(r.retries[0]):
		r.parked = append(r.parked, r.dequeue())
		return 0
	case r.running >= r.Concurrency, r.Waiting > 0 && len(r.waiting) >= r.Waiting, len(r.unsaved) >= maxUnsaved:
		return untilWoken
	case r.Waiting > 0 && r.running >= freeCalls && r.pace.After(now):
		return r.pace.Sub(now)
	}

	wait = untilWoken
	if len(r.retries) > 0 {
		if wait = r.retries[0].stored.Due.Sub(now); wait <= 0 {
			if !r.affords(r.retries[0]) {
				return untilWoken
			}
			r.start(r.dequeue(), now)
			return 0
		}
	}
	if !r.hasFresh() || r.bytes >= maxBytes {
		return wait
	}
	if c := r.fresh[0]; c.stored.State == journal.Retrying { // from an earlier run
		r.retrying += c.stored.Copies
		r.requeue(c)
	} else if r.affords(c) {
		r.start(c, now)
	} else {
		return wait
	}
	r.fresh[0], r.fresh = nil, r.fresh[1:]
	return 0
}

// affords reports whether c fits the budget. If it never will, the run stops.
func (r *run) affords(c *Call) bool {
	over := r.overBudget(c.worst)
	if over && r.running == 0 {
		r.stop(&BudgetError{Spent: r.spent + r.tally.Cost, Next: c.worst})
	}
	return !over
}

func (r *run) start(c *Call, now time.Time) {
	r.pace = now.Add(max(-startSlack, min(startSlack, r.pace.Sub(now)+startGap)))
	r.running++
	r.waiting[c] = struct{}{}
	r.bytes += len(c.Data)
	r.reserved += c.worst
	c.Attempt++
	c.lost = false
	r.workers.assign(r.ctx, c)
}
