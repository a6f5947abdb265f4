package job

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/demo"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider/batchapi"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/job/internal/buy/remote"
)

// A BatchStatus describes a batch that is out at a provider, as it was last seen: its ID and State, its Rows, how
// many of its Requests are Done, and the MaxCost that it holds of the budget.
type BatchStatus = remote.Status

const (
	deadlineNote = "deadline"

	// Live calls are taken to go no faster than fastestCalls a second, whatever the limits allow. Where no limit is
	// known they are taken to go at assumedCalls, which is about OpenAI's lowest paid tier.
	fastestCalls = 100
	assumedCalls = 8
)

// checkBatches makes sure, before the input is loaded, that the job can use the Batch API if it is to, and that
// the batches that are out can be collected.
func (s *session) checkBatches(ctx context.Context, dryRun bool) error {
	if s.spec.BatchAPI {
		client, err := s.newBatchClient(nil)
		if err != nil {
			return invalidf("%w", err).Hint("leave out `batch-api`")
		}
		if s.spec.Deadline > 0 && !client.ServesLive() {
			return invalidf("a batch deployment takes no live calls, so it cannot meet a `deadline`").
				Hint("leave that out, and end late batches with 'sluice cancel'")
		}
	}
	// Batches are the journal's, and while they are out no run has other settings.
	lastJob, err := s.job.LastJob()
	if err != nil {
		return err
	}
	_, before, err := describe(lastJob)
	if err != nil {
		return err
	}
	if before.simulated() {
		return remote.Forget(ctx, s.job, false) // The demo's batches ended with its process.
	}
	out, err := s.job.RemoteBatches()
	switch {
	case err != nil || len(out) == 0 || dryRun:
		return err
	case !s.hasSettings(before.Settings):
		return invalidf("the job has batches out that were asked with other settings; nothing was sent").
			Hint("collect them with the old settings, or end them with 'sluice cancel'")
	case !s.spec.BatchAPI:
		return invalidf("the job has batches out, whose rows would be bought twice; nothing was sent").
			Hint("add `batch-api` to collect them, or end them with 'sluice cancel'")
	}
	return nil
}

func (s *session) newBatchClient(transport http.RoundTripper) (*batchapi.Client, error) {
	t := &s.targets[0]
	return batchapi.New(t.Provider, t.BaseURL, t.Header, transport)
}

// buy makes one pass over the job's rows, live or through the Batch API.
func (p *purchase) buy(ctx context.Context) (err error) {
	if !p.spec.BatchAPI {
		return p.live(ctx)
	}
	var deadline *remote.Deadline
	if p.spec.Deadline > 0 && !p.cancelling {
		if deadline, err = p.planDeadline(ctx); err != nil {
			return err
		}
	}
	if err := p.inBatches(ctx, deadline, p.cancelling); !errors.Is(err, remote.ErrGoLive) {
		return err
	}

	// The rows that are in no batch need not wait for the batches to end, which gives back what they hold of the budget.
	if err := p.live(ctx); err != nil && !errors.As(err, new(*engine.BudgetError)) {
		return err
	}
	if err := p.inBatches(ctx, nil, true); err != nil {
		return err
	}
	if err := p.live(ctx); err != nil {
		return err
	}
	if late := time.Since(deadline.At); late > 0 {
		p.Logger.Warn("the deadline was missed", "by", late.Round(time.Second))
	}
	return nil
}

// inBatches makes one pass through the Batch API. With cancel it only ends the batches that are out.
func (p *purchase) inBatches(ctx context.Context, deadline *remote.Deadline, cancel bool) error {
	transport := p.Base
	if transport == nil && p.targets[0].simulated {
		transport = demo.New(0)
	} else if transport == nil {
		own := send.NewBase()
		defer own.CloseIdleConnections()
		transport = own
	}
	client, err := p.newBatchClient(transport)
	if err != nil {
		return invalid(err)
	}
	out, err := p.job.RemoteBatches()
	if err != nil {
		return err
	}
	run, err := p.job.Remote(ctx, p.opts)
	if err != nil {
		return err
	}
	batched := p.executor.Batched(batchapi.Discount, client.AddsDiscounts())
	defer batched.Close()
	err = remote.Run(ctx, remote.Config{
		Run: run, Batches: out, Executor: batched, Client: client, Target: p.targets[0].Name,
		Trial: p.opts.Canary > 0 && run.Progress().Answered == 0, Deadline: deadline, Cancel: cancel,
		Changed: func() { p.shownBatches.Store(new(p.batches())) },
		MaxWait: p.spec.MaxWait, Drain: p.Drain, Redact: p.secrets.Redact, Logger: p.Logger,
		Remedy: func(cause, message string) string { return p.remedy(cause, message, "") },
	})
	p.shownBatches.Store(nil)
	p.opts.Earlier = p.opts.Earlier.Plus(run.Close().Tally)
	return err
}

// batches lists the batches that are out. A journal that cannot be read is reported elsewhere.
func (s *session) batches() []BatchStatus {
	if !s.spec.BatchAPI {
		return nil
	}
	all, _ := remote.Describe(s.job)
	return all
}

// planDeadline fixes when the job must be done, and finds how long its rows would take live. A run that takes over
// batches keeps the deadline that they were sent under, unless it is given another.
func (p *purchase) planDeadline(ctx context.Context) (*remote.Deadline, error) {
	noted, err := p.job.Note(deadlineNote)
	if err != nil {
		return nil, err
	}
	d := new(remote.Deadline)
	if json.Unmarshal([]byte(noted), d) != nil || d.Span != p.spec.Deadline || len(p.batches()) == 0 {
		d.At, d.Span = p.started.Add(p.spec.Deadline), p.spec.Deadline
		text, _ := json.Marshal(d) // It holds only a time and a number.
		if err := p.job.SetNote(deadlineNote, string(text)); err != nil {
			return nil, err
		}
	}
	status, err := p.job.Status()
	if err != nil {
		return nil, err
	}
	f, err := p.forecast(ctx, p.spec.Pack)
	if err != nil || f.Calls == 0 {
		return d, err
	}
	live := liveTime(&f, d.Span)
	d.PerRow = live.Seconds() / float64(max(min(status.Pending, cmp.Or(p.spec.Sample, status.Pending)), 1))
	if d.Guessed = !f.Limited; d.Guessed {
		p.Logger.Warn("no rate limit is known, so the time that is kept for live calls is a guess; `limit` makes "+
			"the deadline safe", "kept", live.Round(time.Second))
	} else if left := time.Until(d.At); live > left {
		p.Logger.Warn("the deadline cannot be met with live calls under the known limits, so it holds only if the "+
			"batches end in time", "live_calls_need", live.Round(time.Second), "left", max(left, 0).Round(time.Second))
	}
	return d, nil
}

// liveTime returns how long a forecast's calls would take. A guess takes at most half of a deadline's span.
func liveTime(f *Forecast, span time.Duration) time.Duration {
	calls := time.Duration(f.Calls) * time.Second
	if f.Limited {
		return max(f.Time, calls/fastestCalls)
	}
	return min(calls/assumedCalls, span/2)
}

// discount gives a forecast, if there is one, the prices of the Batch API.
func discount(f *Forecast) {
	if f != nil {
		f.Cost *= batchapi.Discount
		f.MaxCost *= batchapi.Discount
		f.FirstCost *= batchapi.Discount
	}
}
