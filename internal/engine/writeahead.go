package engine

import (
	"sync"
	"time"
)

const (
	// busyCalls is how many calls must leave between two commits before a run stops waiting for the disk.
	busyCalls = 32
	// On a disk whose commits take longer than slowDisk, no run waits for it: calls would leave late and in bursts.
	slowDisk = 20 * time.Millisecond
	// commitWeight makes the time of a commit follow about the last four.
	commitWeight = 4
)

// A writeAhead makes sure that every call is on record before it leaves, so that after a kill the count of
// possibly billed calls, and their cost, are never too low.
//
// A call normally waits for the next commit, which it brings forward. Where that would slow the run down, each
// commit records in advance the calls that are expected to leave before the one after it.
type writeAhead struct {
	// lastSeq numbers the calls as they ask to leave.
	lastSeq int
	// The calls up to durableSeq are on record.
	durableSeq int
	// The commit that is under way reaches to committingSeq.
	committingSeq int
	committed     *sync.Cond
	// awaiting counts the calls that wait for their record. The tally has them as sent and in flight.
	awaiting int
	// postponed counts the calls that stay on record although the tally no longer has them.
	postponed     int
	postponedCost float64
	// costliest is the most that any call so far can cost.
	costliest float64
	// allowance is the cost that is on record for each call in advance.
	allowance float64
	// recent counts the calls since intervalStart, and previous those of the interval before.
	recent, previous int
	intervalStart    time.Time
	// commitTime is about how long commits have lately taken.
	commitTime time.Duration
}

// awaitRecordLocked waits until a call is on record. It returns false if the run stops first.
func (r *run) awaitRecordLocked(worst float64) bool {
	w := &r.writeAhead
	if worst > w.allowance { // What is on record, or on its way there, is too little for this call.
		w.durableSeq, w.committingSeq = min(w.durableSeq, w.lastSeq), min(w.committingSeq, w.lastSeq)
	}
	w.lastSeq++
	w.recent++
	number := w.lastSeq
	w.awaiting++
	for number > w.durableSeq && r.stopped == nil {
		signal(r.urgent)
		w.committed.Wait()
	}
	w.awaiting--
	signal(r.dirty)
	return number <= w.durableSeq
}

// keepPostponed keeps a call on record while it waits for quota again.
func (w *writeAhead) keepPostponed(c *Call) {
	c.postponed = true
	w.postponed++
	w.postponedCost += c.worst
}

// dropPostponedLocked undoes keepPostponed, if need be, for a call that leaves or ends.
func (r *run) dropPostponedLocked(c *Call) {
	if !c.postponed {
		return
	}
	c.postponed = false
	r.writeAhead.postponed--
	r.writeAhead.postponedCost -= c.worst
	signal(r.dirty)
}

// totalsLocked is the tally as it would stand if the process died now.
func (r *run) totalsLocked() Tally {
	t := r.tally
	if t.InFlight > 0 {
		t.Cost += r.atRisk
	}
	return t
}

// expectedCalls returns how many calls are likely to leave between two commits.
func (w *writeAhead) expectedCalls() int {
	interval := commitGap + w.commitTime
	if elapsed := time.Since(w.intervalStart); elapsed >= interval {
		w.previous = int(time.Duration(w.recent) * interval / elapsed)
		w.recent, w.intervalStart = 0, time.Now()
	}
	return max(w.recent, w.previous)
}

// beginRecordLocked decides how many calls a commit records in advance, and returns its totals.
func (r *run) beginRecordLocked() Tally {
	w := &r.writeAhead
	advance, expected := 0, w.expectedCalls()
	// After a kill, what was recorded in advance is lost to a budget, so speed alone does not justify it.
	switch {
	case r.stopped != nil || r.running == 0:
	case w.commitTime > slowDisk:
		advance = 2*expected + len(r.waiting)
	case expected >= busyCalls && !r.budget.isSet():
		advance = 2 * expected
	}
	if advance > 0 && expected > 0 {
		signal(r.dirty) // A later commit takes back what was not used.
	}
	return w.beginCommit(r.totalsLocked(), advance)
}

// beginCommit adds to a run's totals the calls that are on record although they have not left.
func (w *writeAhead) beginCommit(totals Tally, advance int) Tally {
	totals.Sent += advance
	totals.InFlight += advance
	totals.Cost += float64(advance) * w.costliest
	if w.postponed > 0 {
		totals.Sent += w.postponed
		totals.InFlight += w.postponed
		totals.Cost += w.postponedCost
	}
	// This record replaces the last, so what that covered in advance is good only as far as this one reaches.
	w.committingSeq = w.lastSeq + advance
	w.durableSeq = min(w.durableSeq, w.committingSeq)
	if w.costliest > w.allowance {
		w.durableSeq, w.allowance = min(w.durableSeq, w.lastSeq), w.costliest
	}
	return totals
}

// endCommit lets the calls go that a commit has put on record.
func (w *writeAhead) endCommit(took time.Duration) {
	w.durableSeq = w.committingSeq
	w.commitTime += (took - w.commitTime) / commitWeight
	w.committed.Broadcast()
}
