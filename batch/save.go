package batch

import (
	"time"

	"github.com/sluice/sluice/internal/journal"
)

// commitGap is the rest between two commits. It lets a busy run share each
// sync among many outcomes, and delays none by much.
const commitGap = 40 * time.Millisecond

// record queues the outcome of c's attempt for the journal.
func (r *run) record(c *Call, outcome journal.Call) {
	was := c.stored
	outcome.ID, outcome.Key, outcome.Copies, outcome.Attempts = was.ID, was.Key, was.Copies, c.Attempt
	change := journal.Change{Call: outcome, Was: was.State}
	c.stored.State, c.stored.Due = outcome.State, outcome.Due
	if was.State == journal.Retrying {
		r.retrying -= was.Copies
	}
	if outcome.State == journal.Retrying {
		r.retrying += was.Copies
	}
	r.counts.Apply(change)
	r.unsaved = append(r.unsaved, change)
	r.bytes += size(change)
	signal(r.dirty)
}

func size(c journal.Change) int { return len(c.Text) + len(c.Raw) }

// totals is the tally as it would stand if the process died now.
func (r *run) totals() journal.Run {
	t := r.tally
	if t.InFlight > 0 {
		t.Cost += r.atRisk
	}
	return t
}

// save commits outcomes in groups until finished is closed.
func (r *run) save(finished <-chan struct{}) error {
	var saved journal.Run
	rest := time.NewTimer(commitGap)
	defer rest.Stop()
	for {
		select {
		case <-finished:
			return r.saveLast(saved)
		case <-r.dirty:
		}
		totals, err := r.commit()
		if err != nil {
			r.mu.Lock()
			r.stop(&SaveError{Err: err})
			r.mu.Unlock()
		} else {
			saved = totals
		}
		rest.Reset(commitGap)
		select {
		case <-finished:
		case <-rest.C:
		}
	}
}

// commit saves what is unsaved. If it fails, that stays for the next one.
func (r *run) commit() (journal.Run, error) {
	r.mu.Lock()
	changes, totals := r.unsaved, r.totals()
	r.mu.Unlock()
	if err := r.journal.Commit(changes, totals); err != nil {
		return totals, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, change := range changes {
		r.bytes -= size(change)
	}
	kept := copy(r.unsaved, r.unsaved[len(changes):])
	clear(r.unsaved[kept:])
	r.unsaved = r.unsaved[:kept]
	signal(r.wake)
	return totals, nil
}

// saveLast runs when no call does. It takes what cannot be saved out of the counts.
func (r *run) saveLast(saved journal.Run) error {
	if len(r.unsaved) == 0 && (r.tally == saved || r.tally.Sent == 0) {
		return nil
	}
	_, err := r.commit()
	if err == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	lost := r.tally.Answers - saved.Answers
	r.tally.Answers -= lost
	r.tally.Abandoned += lost
	for _, change := range r.unsaved {
		change.State, change.Was = change.Was, change.State
		r.counts.Apply(change)
	}
	return &SaveError{Lost: lost, Err: err}
}
