package remote

import (
	"cmp"
	"context"
	"time"

	"github.com/sluice/sluice/internal/provider/batchapi"
)

const (
	// liveMargin allows for a forecast of the live calls that is too hopeful.
	liveMargin = 1.25
	// A provider may take ten minutes to cancel a batch, and the last live calls need time to be answered. A short
	// deadline gives at most slackShare of itself to that, or its batches would get no chance.
	slack      = 15 * time.Minute
	slackShare = 0.4
	// A guess never takes more than this share of the time from the batches.
	guessedShare = 0.75
)

// A Deadline is when a job must be done.
type Deadline struct {
	At time.Time `json:"at"`
	// Span is the time that the job was given.
	Span time.Duration `json:"span"`
	// PerRow is the time in seconds that a row would take live.
	PerRow float64 `json:"-"`
	// Guessed is set if no known limit stands behind that.
	Guessed bool `json:"-"`

	// inReach is set once live calls could have met it.
	inReach bool
	// liveAtFirst is how long they would have taken at the start.
	liveAtFirst time.Duration
}

// never is later than any wait of a run.
func never() time.Time { return time.Now().Add(batchapi.Window) }

// switchTime returns when live calls must start, if so many rows are left for them.
func (d *Deadline) switchTime(rows float64) time.Time {
	const century = 100 * 365 * 24 * time.Hour
	live := time.Duration(min(rows*d.PerRow, century.Seconds()) * float64(time.Second))
	d.liveAtFirst = cmp.Or(d.liveAtFirst, live)
	d.inReach = d.inReach || live <= time.Until(d.At)
	switch {
	case rows <= 0:
		return never() // Only results are awaited, and cancelling would bring them no sooner.
	case d.inReach:
		reserve := time.Duration(liveMargin*float64(live)) + min(slack, time.Duration(slackShare*float64(d.Span)))
		if d.Guessed {
			reserve = min(reserve, time.Duration(guessedShare*float64(d.Span)))
		}
		return d.At.Add(-reserve)
	case d.liveAtFirst < batchapi.Window:
		return d.At // Only the batches can still be in time, so they get all of it.
	}
	return never() // Live calls would take longer than the slowest batch.
}

// switchTime returns when to cancel the batches, as far as they have come.
func (r *runner) switchTime() time.Time {
	if r.Deadline == nil || r.Cancel || r.stopped != nil {
		return never()
	}
	rows := float64(r.Run.Progress().Left)
	for _, b := range r.batches {
		if !b.Collected {
			rows -= float64(b.Rows) * float64(min(b.Done, b.Requests)) / float64(b.Requests)
		}
	}
	return r.Deadline.switchTime(rows)
}

// goLive tells each batch to end, and collects those that do so at once.
func (r *runner) goLive(ctx context.Context) error {
	r.Logger.Info("the rest is done with live calls, at the full price, to meet the deadline")
	r.Cancel = true
	for _, b := range r.batches {
		b.next = time.Time{}
	}
	if err := r.stepAll(ctx); err != nil {
		return err
	}
	if r.stopped != nil {
		return r.stopped
	}
	return ErrGoLive
}
