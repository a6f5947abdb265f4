package engine

import (
	"cmp"
	"database/sql"
	"slices"
	"time"
)

const (
	// commitGap is the rest between two commits, unless a call waits for one. It lets a busy run share each
	// sync among many outcomes, and delays none by much.
	commitGap = 40 * time.Millisecond
	// A commit that takes slowCommit is most likely waiting for another program's lock.
	slowCommit = 2 * time.Second
	// saveRetry is the wait after a commit that failed.
	saveRetry = 250 * time.Millisecond
	// idleSaveWait is how long a run tries to save when it holds nothing that could be lost.
	idleSaveWait = time.Minute
)

// An outbox holds what a run has yet to commit.
type outbox struct {
	changes []change
	calls   []callRecord
	// bytes adds up the texts of the changes.
	bytes int
	// savingSince is when the saver began the commit that it is trying to make, or zero between commits.
	savingSince time.Time
	// saveErr is why that commit last failed.
	saveErr error
}

func (o *outbox) add(c change) {
	o.changes = append(o.changes, c)
	o.bytes += c.size()
}

// drop forgets what a commit has saved.
func (o *outbox) drop(saved *commit) {
	for i := range saved.changes {
		o.bytes -= saved.changes[i].size()
	}
	o.changes = slices.Delete(o.changes, 0, len(saved.changes))
	o.calls = slices.Delete(o.calls, 0, len(saved.calls))
	o.savingSince, o.saveErr = time.Time{}, nil
}

// stall returns nil while saving works.
func (o *outbox) stall() *Stall {
	if o.savingSince.IsZero() || o.saveErr == nil && time.Since(o.savingSince) < slowCommit {
		return nil
	}
	stall := &Stall{Err: cmp.Or(o.saveErr, errSlowCommit)}
	for _, change := range o.changes {
		if change.State == stateAnswered {
			stall.Unsaved += change.Copies
		}
	}
	return stall
}

// save commits outcomes in groups until finished is closed, and then the rest.
func (r *run) save(finished <-chan struct{}) error {
	var saved Tally
	for {
		last := false
		select {
		case <-finished:
			last = true
		case <-r.dirty:
		case <-r.urgent:
		}
		r.mu.Lock()
		idle := len(r.unsaved.changes) == 0 && (r.tally == saved || r.tally.Sent == 0 && saved.Sent == 0)
		r.mu.Unlock()
		if last && idle {
			return nil
		}
		totals, err := r.commitPatiently()
		if err != nil {
			return r.giveUp(finished, saved, err)
		}
		if last {
			return nil
		}
		saved = totals
		select {
		case <-finished:
		case <-r.urgent:
			signal(r.urgent)
		case <-time.After(commitGap):
		}
	}
}

// commitPatiently tries until the commit succeeds. No call can leave meanwhile, since none gets on record.
func (r *run) commitPatiently() (Tally, error) {
	start := time.Now()
	r.noteSaving(start, nil)
	slow := time.AfterFunc(slowCommit, func() {
		r.Logger.Warn("cannot save, probably because another program has locked the job's file; " +
			"no more calls are made until that ends")
	})
	totals, err := r.commit()
	warned := !slow.Stop()
	if err != nil {
		r.Logger.Warn("cannot save; no more calls are made, and the answers are kept until it works", "error", err)
		warned = true
	}
	for err != nil {
		r.noteSaving(start, err)
		r.mu.Lock()
		// Calls that wait for this commit count as in flight, and have cost nothing yet.
		holdsAnswers := len(r.unsaved.changes) > 0 || r.stopped == nil && r.tally.InFlight > r.writeAhead.awaiting
		stopping := r.stopped != nil
		r.mu.Unlock()
		waited := time.Since(start)
		if waited >= r.SaveWait || r.ctx.Err() != nil || !holdsAnswers && (waited >= idleSaveWait || stopping) {
			return totals, err
		}
		time.Sleep(saveRetry)
		totals, err = r.commit()
	}
	if warned {
		r.Logger.Info("saving works again")
	}
	return totals, nil
}

// noteSaving keeps for the run's progress since when a commit has been tried, and why it last failed.
func (r *run) noteSaving(since time.Time, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unsaved.savingSince, r.unsaved.saveErr = since, err
}

// commit saves what is unsaved. If it fails, that stays for the next one.
func (r *run) commit() (Tally, error) {
	r.mu.Lock()
	totals := r.beginRecordLocked()
	unsaved := r.commitLocked(totals)
	r.mu.Unlock()
	start := time.Now()
	if err := transact(r.job.writer, func(tx *sql.Tx) error { return r.job.save(tx, unsaved) }); err != nil {
		return totals, err
	}
	moved := r.job.CheckPlace()

	r.mu.Lock()
	defer r.mu.Unlock()
	r.unsaved.drop(unsaved)
	if moved != nil {
		r.stopLocked(moved)
	} else {
		r.writeAhead.endCommit(time.Since(start))
	}
	signal(r.wake)
	return totals, nil
}

// commitLocked returns what is unsaved, with the totals to record.
func (r *run) commitLocked(totals Tally) *commit {
	return &commit{
		run: r.id, started: r.started, tally: totals, counts: r.counts,
		calls: r.unsaved.calls, changes: r.unsaved.changes,
	}
}

// giveUp ends the run, tries once more when no call is left, and takes what cannot be saved out of the counts.
func (r *run) giveUp(finished <-chan struct{}, saved Tally, cause error) error {
	r.mu.Lock()
	r.stopLocked(&SaveError{Err: cause})
	r.mu.Unlock()
	<-finished
	_, err := r.commit()
	if err == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	lost := r.tally.Answers - saved.Answers
	r.tally.Answers -= lost
	r.tally.Abandoned += lost
	for _, change := range r.unsaved.changes {
		r.counts.move(change.State, change.Was, change.Copies)
	}
	return &SaveError{Lost: lost, Err: err}
}
