package remote

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider/batchapi"
)

const (
	// Results are saved in groups of this many, or this many bytes.
	groupResults = 1000
	groupBytes   = 4 << 20
	// Results that the provider counts and leaves out are paid for, and their file may only be late. They are asked
	// for again until withheldWait has passed, and at least leastDownloads times.
	withheldWait   = 10 * time.Minute
	leastDownloads = 3
	// Files that cannot be deleted must not hold up a job whose answers are saved.
	deletionTries = 4
)

// collect saves the results of an ended batch. What was saved before an interruption is passed over.
func (r *runner) collect(ctx context.Context, b *tracked, remote batchapi.Batch) error {
	succeeded, isFirst := 0, true
	size := func(result batchapi.Result) int { return len(result.Body) }
	for group, broken := range engine.Groups(r.Client.Results(ctx, remote), groupResults, groupBytes, size) {
		if err := r.interrupted(ctx); err != nil && !isFirst {
			return err
		}
		isFirst = false
		for _, result := range group {
			if result.Succeeded {
				succeeded++
			}
		}
		if err := r.settle(b, group); err != nil {
			return err
		}
		if broken != nil {
			return r.retryOrGiveUp(b, broken)
		}
	}
	withheld := remote.Succeeded - succeeded
	switch {
	case withheld <= 0:
	case r.awaitWithheld(b, withheld):
		return nil
	case withheld > succeeded:
		// Most of what was paid for is missing, and another batch might fare no better, so the user decides.
		return unknownBatch(b.RemoteID)
	default:
		r.Logger.Warn("the provider has not given answers that it counts, so their rows are pending again and their "+
			"calls count as possibly billed", "id", b.RemoteID, "missing", withheld)
	}

	r.queue.ended(b)
	r.countEmptyBatch(b)
	if remote.Cancelled && !b.Cancelled && !r.Cancel {
		r.stop(endedf("the batch %s was cancelled at the provider", b.RemoteID))
	}
	r.stop(r.Run.Judge(false))
	r.Logger.Info("collected a batch", "id", b.RemoteID, "requests", b.Requests, "succeeded", succeeded)
	return r.release(b, withheld)
}

// awaitWithheld reports whether to read a batch's results again, since some that were billed are not among them.
func (r *runner) awaitWithheld(b *tracked, withheld int) bool {
	b.absentSince = time.Time{}
	b.shortDownloads++
	if b.shortDownloads == 1 {
		b.shortSince, b.interval = time.Now(), 0
		r.Logger.Info("the provider counts answers that its results lack; asking again",
			"id", b.RemoteID, "missing", withheld)
	}
	b.interval *= 2 // Each try downloads all the results, so it backs off faster than a poll.
	return b.shortDownloads < leastDownloads || time.Since(b.shortSince) < withheldWait
}

// settle saves the outcomes of a group of results.
func (r *runner) settle(b *tracked, results []batchapi.Result) error {
	numbers := make([]int, len(results))
	for i, result := range results {
		digits, isOurs := strings.CutPrefix(result.ID, b.Label+"-")
		number, err := strconv.Atoi(digits)
		if err != nil || !isOurs {
			number = -1
		}
		numbers[i] = number
	}
	calls, err := r.Run.Calls(b.id, numbers)
	if err != nil {
		return err
	}
	for i, result := range results {
		call := calls[numbers[i]]
		if call == nil {
			continue
		}
		delete(calls, numbers[i]) // A result may be repeated.
		var outcomes []engine.Outcome
		var receipt engine.Receipt
		if result.Status != 0 {
			outcomes, receipt, err = r.Executor.Conclude(call, b.Endpoint, result.Status, result.Body)
			r.stop(err)
		}
		if slices.ContainsFunc(outcomes, func(o engine.Outcome) bool { return o.Answered || o.Failure != nil }) {
			b.hadOutcome = true
		}
		r.Run.Settle(call, outcomes, receipt)
	}
	return r.Run.Save()
}

// countEmptyBatch stops a run whose batches keep ending with no outcome, since those use no row's attempts.
func (r *runner) countEmptyBatch(b *tracked) {
	r.emptyBatches++
	if b.hadOutcome {
		r.emptyBatches = 0
	}
	if r.emptyBatches >= maxEmptyBatches && !r.Cancel {
		r.stop(endedf("%d batches in a row ended without an answer", r.emptyBatches))
	}
}

// release gives back the rows of a batch that have had no result. So many of their calls may have been billed.
func (r *runner) release(b *tracked, billed int) error {
	b.closeDraft()
	if _, err := r.Run.Release(b.id, billed); err != nil {
		return err
	}
	r.overBudget = nil
	b.Collected = true
	return r.save(b)
}

// cleanUp deletes what the provider keeps of a batch whose answers are saved, and then forgets it.
func (r *runner) cleanUp(ctx context.Context, b *tracked) error {
	remote := batchapi.Batch{ID: b.RemoteID, Input: b.File, Outputs: b.Outputs}
	var err error
	if b.MayHaveOrphans {
		var orphans []string
		orphans, err = r.Client.FindFiles(ctx, b.Label)
		remote.Outputs = slices.Concat(b.Outputs, orphans)
	}
	if err == nil || batchapi.KindOf(err) == batchapi.NotFound {
		err = r.Client.Delete(ctx, remote)
	}
	if err != nil {
		b.failedDeletions++
		if ctx.Err() != nil || b.failedDeletions < deletionTries && batchapi.KindOf(err) != batchapi.Rejected {
			b.interval = 0
			return &callError{err}
		}
		r.Logger.Warn("cannot delete the files of a batch at the provider", "name", b.Label,
			"error", r.Redact(err.Error()))
	}
	r.batches = slices.DeleteFunc(r.batches, func(other *tracked) bool { return other == b })
	return r.Run.Remove(b.id)
}
