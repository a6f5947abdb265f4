package engine

import (
	"context"
	"slices"
	"time"
)

const (
	// maxBytes bounds the rows that are under way, with their answers. The process needs several times as much,
	// for the replies that they are read from and the collector's headroom.
	maxBytes = 32 << 20
	// maxUnsaved keeps a quick function from outrunning the disk, which bounds both the length of a commit and
	// what a crash can lose.
	maxUnsaved = 8192

	untilWoken = time.Hour
)

// supervise reads items and keeps time. It returns when no call is running and none will start.
func (r *run) supervise() {
	timer := time.NewTimer(untilWoken)
	defer timer.Stop()
	done, drain := r.ctx.Done(), r.Drain
	for {
		r.read()
		r.mu.Lock()
		over := r.reviewLocked()
		wait := time.Until(r.alarm)
		if r.needsItemsLocked() {
			wait = 0
		}
		r.mu.Unlock()

		if over {
			return
		}
		if wait > 0 {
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

// needsItemsLocked reports whether the supervisor is to read from the journal.
func (r *run) needsItemsLocked() bool {
	if r.stopped != nil || r.canary.tripped() {
		return r.stopped == nil && r.canary.probing
	}
	isIdle := r.running == 0 && len(r.retries) == 0 && r.due.len() == 0
	return !r.allRead && !r.fresh.isFull() && (r.hasMemoryLocked() || isIdle)
}

func (r *run) hasMemoryLocked() bool { return r.bytes+r.due.bytes+r.unsaved.bytes < maxBytes }

// read takes the next page of items, or the canary's probes, if they are needed.
func (r *run) read() {
	r.mu.Lock()
	needed, probing := r.needsItemsLocked(), r.canary.probing
	r.mu.Unlock()
	if !needed {
		return
	}
	next := r.cursor.nextPage
	if probing {
		next = r.cursor.farItems
	}
	items, err := next()

	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.stopLocked(err)
	}
	r.allRead = r.cursor.done()
	if probing {
		r.canary.probing = false
	}
	for _, item := range items {
		switch {
		case probing:
			r.probeLocked(item)
		case item.stored.State == stateRetrying && time.Until(item.stored.Due) > 0:
			r.requeueLocked(item)
		default:
			r.fresh.push(item)
		}
	}
}

// reviewLocked starts what can start, sets the alarm, and reports whether the run is over.
func (r *run) reviewLocked() (over bool) {
	r.alarm = r.startAllLocked()
	if r.closing != nil && r.running == 0 {
		r.stopLocked(r.closing)
	}
	if r.stopped != nil || r.running > 0 {
		return r.running == 0
	}
	awaited := func(item *Item) bool { return item.exempt || !r.canary.tripped() }
	awaitsSaver := len(r.unsaved.changes) > 0 && r.hasReadyLocked()
	if r.needsItemsLocked() || slices.ContainsFunc(r.retries, awaited) || awaitsSaver {
		return false
	}
	r.judgeCanaryLocked()
	return true
}

func (r *run) hasReadyLocked() bool {
	return r.due.len() > 0 || r.fresh.len() > 0 && !r.canary.tripped()
}

// dispatchLocked follows every event that can let a call start. It leaves the supervisor asleep if it can,
// since waking it costs more than a start.
func (r *run) dispatchLocked() {
	next := r.startAllLocked()
	if next.Before(r.alarm) || r.needsItemsLocked() || r.running == 0 {
		signal(r.wake)
	}
}

// startAllLocked starts calls while there is room, and returns when the next retry is due.
func (r *run) startAllLocked() time.Time {
	if r.ctx.Err() != nil {
		r.stopLocked(context.Cause(r.ctx))
	}
	select {
	case <-r.Drain:
		r.stopLocked(ErrDrained)
	default:
	}
	now := time.Now()
	for len(r.retries) > 0 && !r.retries[0].stored.Due.After(now) {
		r.due.push(r.dequeueLocked())
	}
	if r.canary.tripped() {
		r.parkLocked()
	}
	for r.hasRoomLocked() && r.hasReadyLocked() {
		items := r.takeLocked()
		if len(items) == 0 {
			break
		}
		r.startLocked(items)
	}
	if len(r.retries) > 0 {
		return r.retries[0].stored.Due
	}
	return now.Add(untilWoken)
}

func (r *run) hasRoomLocked() bool {
	unsaved := len(r.unsaved.changes)
	if r.stopped != nil || r.closing != nil || r.running >= r.Concurrency || unsaved >= maxUnsaved {
		return false
	}
	// Retries that wait must not keep everything from running.
	return r.hasMemoryLocked() || r.running == 0 && unsaved == 0
}

// takeLocked removes the items of the next call from their queue.
func (r *run) takeLocked() []*Item {
	queue := &r.due
	if r.due.len() == 0 {
		queue = &r.fresh
	}
	activity := Activity{Waiting: len(r.waiting), InFlight: r.tally.InFlight, Running: r.running, Left: r.left}
	n := r.executor.Take(queue.items, activity)
	if r.running == 0 {
		n = max(n, 1) // Nothing would end the wait.
	}
	if queue == &r.fresh && n >= queue.len() && r.needsItemsLocked() {
		return nil // The call may take more than has been read.
	}
	return queue.take(min(n, queue.len()))
}

func (r *run) startLocked(items []*Item) {
	c := &Call{Items: items, run: r}
	for _, item := range items {
		item.Attempt++
		c.bytes += len(item.Data) + r.answerBytes
	}
	c.ctx, c.cancel = context.WithCancel(r.ctx)
	r.running++
	r.waiting[c] = struct{}{}
	r.bytes += c.bytes
	select {
	case r.idle <- c:
	default:
		go r.work(c)
	}
}
