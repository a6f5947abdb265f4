// Package remote buys a job's answers through a provider's Batch API. It forms batches that fit the provider's
// sizes and queue, submits them, polls them, collects their results and deletes their files.
//
// A batch goes through these steps, and each is in the journal before its effect at the provider:
//
//	formed ──► creating ──► created ──► collected ──► (forgotten)
//	   │          │ ▲                      ▲
//	   │          └─┘ look for it          │
//	   └──────────┴────────────────────────┘ it was never made
//
// Creation has no idempotency key. So a batch whose creation may have worked is looked for in the provider's list,
// and is made again only once it has stayed absent from that. Every other step can safely be repeated.
//
// One goroutine does all of this, a step at a time. A batch takes hours, so nothing is gained by more.
package remote

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider/batchapi"
	"github.com/sluice/sluice/job/internal/buy"
	"github.com/sluice/sluice/job/internal/problem"
)

const (
	// A batch is polled after firstPoll, and then less and less often. Azure asks for no more than once a minute.
	firstPoll, lastPoll = time.Second, time.Minute
	pollGrowth          = 1.3

	// A large job that has no answer yet first sends a trial of trialRows, so that wrong settings cost little.
	// The rest follows when that has brought an answer, or after trialWait, since a batch may take a day.
	trialRows  = 200
	trialAbove = 5 * trialRows
	trialWait  = 15 * time.Minute

	// maxEmptyBatches is how many batches in a row may end without an outcome for any row.
	maxEmptyBatches = 10
)

// Config says what to buy, and where.
type Config struct {
	Run      *engine.Remote
	Batches  []engine.RemoteBatch // These are out from earlier runs.
	Executor *buy.Batched
	Client   *batchapi.Client
	// Target names the provider and the model in errors.
	Target string

	// Trial allows a small first batch.
	Trial bool
	// Deadline, if set, cancels the batches when the rest would just have time to be done live.
	Deadline *Deadline
	// Cancel ends the batches that are out, and submits none.
	Cancel bool

	// MaxWait bounds how long the provider may fail, or its queue stay full.
	MaxWait time.Duration
	// Drain ends the run between two steps when it is closed. The batches stay out.
	Drain <-chan struct{}
	// Changed is called whenever the batches may have changed.
	Changed func()
	// Redact removes secrets from a message.
	Redact func(string) string
	// Remedy says what to do about one of package provider's causes.
	Remedy func(cause, message string) string
	Logger *slog.Logger
}

// ErrGoLive ends a run whose batches have been told to end, so that the rest is done before the deadline. Some may
// not have ended yet; a run with [Config.Cancel] waits for them.
var ErrGoLive = errors.New("the rest must be done live")

// A runner is one call of [Run].
type runner struct {
	Config
	batches []*tracked
	queue   queue
	// stopped says why no more batches are submitted. Those that are out are still collected.
	stopped error
	// overBudget is set while the next call must wait for a batch to end.
	overBudget error
	// heldBack is set while it must wait for what the batches that are out will show.
	heldBack bool
	// tinyBatches counts the batches in a row that the budget has kept tiny.
	tinyBatches int
	// trialUntil is zero unless only the trial's rows may be sent.
	trialUntil time.Time
	// emptyBatches counts the batches in a row that have ended with no outcome.
	emptyBatches int
	// failingSince is zero unless the last call to the provider failed.
	failingSince time.Time
}

// Run returns when no row is left to buy and no batch is out, or with the reason why it stopped before that.
func Run(ctx context.Context, config Config) error {
	r := &runner{Config: config, queue: newQueue()}
	defer r.closeDrafts()
	for _, stored := range config.Batches {
		b, err := resume(stored)
		if err != nil {
			return err
		}
		r.batches = append(r.batches, b)
	}
	if err := r.begin(ctx); err != nil {
		return err
	}
	for {
		r.Changed()
		if err := r.stepAll(ctx); err != nil {
			return err
		}
		r.Changed()
		if !time.Now().Before(r.switchTime()) {
			return r.goLive(ctx)
		}
		more, err := r.submit(ctx)
		if err != nil {
			return err
		}
		if more {
			continue
		}
		if over, err := r.over(); over || err != nil {
			return err
		}
		if err := r.sleep(ctx, r.nextEvent()); err != nil {
			return err
		}
	}
}

// begin checks that the server has a Batch API before it is sent any row, and starts the trial.
func (r *runner) begin(ctx context.Context) error {
	left := r.Run.Progress().Left
	if len(r.batches) > 0 || left == 0 || r.Cancel {
		return nil
	}
	if err := r.checkServer(ctx); err != nil {
		return err
	}
	if !r.Trial || left <= trialAbove {
		return nil
	}
	wait := trialWait
	if r.Deadline != nil {
		wait = min(wait, time.Until(r.switchTime())/10)
	}
	r.trialUntil = time.Now().Add(wait)
	return r.Run.BeginSample(trialRows)
}

// checkServer waits until the server lists its batches, or it is time for live calls.
func (r *runner) checkServer(ctx context.Context) error {
	// A server that has never answered as a Batch API does is more likely a wrong address than an outage.
	const tries = 4
	for try := 1; time.Now().Before(r.switchTime()); try++ {
		err := r.Client.Check(ctx)
		switch {
		case err == nil:
			r.failingSince = time.Time{}
			return nil
		case batchapi.KindOf(err) == batchapi.NotFound, try >= tries && errors.Is(err, batchapi.ErrForeignReply):
			return problem.Invalidf("the server of %s has no Batch API; nothing was sent", r.Target).
				Hint("leave out `batch-api`, or check `base-url`")
		case try >= tries && !errors.As(err, new(*batchapi.Error)):
			return r.refusal(err)
		}
		if err := r.tolerate(ctx, err); err != nil {
			return err
		}
		wait := min(time.Duration(try)*firstPoll, lastPoll, time.Until(r.switchTime()))
		if err := r.sleep(ctx, time.Now().Add(wait)); err != nil {
			return err
		}
	}
	return nil
}

// stepAll moves on each batch whose time has come.
func (r *runner) stepAll(ctx context.Context) error {
	for _, b := range slices.Clone(r.batches) {
		if err := r.interrupted(ctx); err != nil {
			return err
		}
		if time.Now().Before(b.next) {
			continue
		}
		err := r.step(ctx, b)
		b.interval = min(max(time.Duration(pollGrowth*float64(b.interval)), firstPoll), lastPoll)
		b.next = time.Now().Add(b.interval)
		failed, byProvider := errors.AsType[*callError](err)
		switch {
		case err == nil && !b.Creating.IsZero():
			// A list that works does not show that creation does.
		case err == nil:
			r.failingSince = time.Time{}
		case !byProvider:
			return err
		default:
			b.next = b.next.Add(retryAfter(failed.err))
			if err := r.tolerate(ctx, failed.err); err != nil {
				return err
			}
		}
	}
	return r.interrupted(ctx)
}

// step takes a batch as far as it can go now.
func (r *runner) step(ctx context.Context, b *tracked) error {
	if b.RemoteID == "" && !b.Collected {
		if err := r.establish(ctx, b); err != nil || !b.Collected {
			return err
		}
	}
	if !b.Collected {
		if err := r.poll(ctx, b); err != nil || !b.Collected {
			return err
		}
	}
	return r.cleanUp(ctx, b)
}

// over reports whether the run has ended, and why.
func (r *runner) over() (bool, error) {
	switch {
	case len(r.batches) > 0:
		return false, nil
	case r.stopped != nil:
		return true, r.stopped
	case r.overBudget != nil:
		return true, r.overBudget
	case r.Cancel:
		return true, nil
	}
	ready, err := r.Run.Ready()
	if err != nil || len(ready) > 0 {
		return false, err
	}
	return true, r.Run.Judge(true)
}

// stop lets no more batches be submitted. The first reason stands.
func (r *runner) stop(reason error) {
	if r.stopped != nil || reason == nil {
		return
	}
	r.stopped = reason
	if slices.ContainsFunc(r.batches, (*tracked).running) {
		r.Logger.Warn("no more batches will be submitted; those that are out are still collected, unless you "+
			"interrupt this and run 'sluice cancel'", "reason", reason)
	}
}

// nextEvent returns when there is next something to do.
func (r *runner) nextEvent() time.Time {
	now := time.Now()
	next := now.Add(lastPoll)
	for _, b := range r.batches {
		if b.next.Before(next) {
			next = b.next
		}
	}
	for _, at := range []time.Time{r.switchTime(), r.trialUntil, r.queue.retryAt} {
		if !at.Before(now) && at.Before(next) {
			next = at.Add(time.Millisecond)
		}
	}
	return next
}

func (r *runner) sleep(ctx context.Context, until time.Time) error {
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	case <-r.Drain:
	}
	return r.interrupted(ctx)
}

func (r *runner) interrupted(ctx context.Context) error {
	select {
	case <-r.Drain:
		return engine.ErrDrained
	default:
		return ctx.Err()
	}
}
