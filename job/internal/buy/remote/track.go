package remote

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/provider/batchapi"
)

const (
	// A batch that has been absent from the provider's list for listLag was never made. No provider says how far its
	// list may lag. A needless wait costs minutes of a job that may take a day, and too short a one pays twice.
	listLag = 10 * time.Minute
	// The provider's clock is known to within clockSlack.
	clockSlack = 10 * time.Minute
	// A provider may deny for a while that a live batch exists. After lostAfter it is believed.
	lostAfter = 5 * time.Minute
)

// find looks for a batch whose creation may have worked. It sets RemoteID if the batch is found, and clears Creating
// if it certainly does not exist.
func (r *runner) find(ctx context.Context, b *tracked) error {
	started := time.Now()
	doubtful := false
	var previous time.Time
	for listed, err := range r.Client.List(ctx) {
		if err != nil {
			return &callError{err}
		}
		descends := listed.Created.Before(previous)
		previous = listed.Created
		if !listed.Created.IsZero() && listed.Created.Before(b.Creating.Add(-clockSlack)) {
			if descends { // Lists have the newest first, but a miss here would buy the batch twice.
				break
			}
			continue
		}
		verdict, err := r.identify(ctx, b, listed)
		if err != nil {
			return &callError{err}
		}
		if verdict == ours {
			return r.adopt(b, listed)
		}
		doubtful = doubtful || verdict == unknown
	}
	if b.Account != "" && b.Account != r.Client.Account() { // Its absence from another account's list proves nothing.
		return lostf("a batch may have been made with another key or address, and this one does not show it")
	}
	if b.absentSince.IsZero() {
		b.absentSince = started
		r.Logger.Info("a batch may have been made, so it is looked for at the provider before it is sent again",
			"for", listLag)
	}
	if doubtful {
		if !b.warnedOfLookalike {
			b.warnedOfLookalike = true
			r.Logger.Warn("the reply to a batch's creation was lost; one in the provider's list may be it, which " +
				"only its results can show, so it is neither cancelled nor made again until it ends")
		}
		return nil
	}
	if started.Sub(b.absentSince) < listLag {
		return nil
	}
	b.Creating, b.absentSince = time.Time{}, time.Time{}
	return r.save(b)
}

type verdict uint8

const (
	another verdict = iota
	ours
	unknown
)

// identify tells whether a batch in the provider's list is b.
func (r *runner) identify(ctx context.Context, b *tracked, listed batchapi.Batch) (verdict, error) {
	if r.Client.UsesFiles() {
		if listed.Input == b.File {
			return ours, nil
		}
		return another, nil
	}
	taken := slices.ContainsFunc(r.batches, func(other *tracked) bool { return other.RemoteID == listed.ID })
	switch {
	case taken || b.foreignIDs[listed.ID] || listed.Requests != b.Requests:
		return another, nil
	case listed.State != batchapi.Ended:
		return unknown, nil
	}
	for result, err := range r.Client.Results(ctx, listed) {
		if err != nil {
			return unknown, err
		}
		if strings.HasPrefix(result.ID, b.Label) {
			return ours, nil
		}
		break
	}
	if b.foreignIDs == nil {
		b.foreignIDs = map[string]bool{}
	}
	b.foreignIDs[listed.ID] = true
	return another, nil
}

// poll reads a batch, cancels it if that is wanted, and collects it if it has ended.
func (r *runner) poll(ctx context.Context, b *tracked) error {
	remote, err := r.Client.Get(ctx, b.RemoteID)
	if err == nil && r.Cancel && remote.State != batchapi.Ended && remote.State != batchapi.Cancelling {
		if err := r.cancel(ctx, b, &remote); err != nil {
			return err
		}
	}
	if err != nil {
		return r.retryOrGiveUp(b, err)
	}
	before := b.encode()
	r.note(b, remote)
	if b.encode() != before {
		if err := r.save(b); err != nil {
			return err
		}
	}
	switch {
	case remote.State != batchapi.Ended:
		b.absentSince = time.Time{}
		return nil
	case remote.Failure != nil && len(remote.Outputs) == 0:
		return r.turnedAway(b, remote.Failure)
	}
	return r.collect(ctx, b, remote)
}

func (r *runner) cancel(ctx context.Context, b *tracked, remote *batchapi.Batch) error {
	b.Cancelled, b.interval = true, 0
	if err := r.save(b); err != nil {
		return err
	}
	after, err := r.Client.Cancel(ctx, b.RemoteID)
	switch batchapi.KindOf(err) {
	case batchapi.Rejected, batchapi.NotFound:
		// It has most likely ended since the poll. If not, the next poll asks again.
		r.Logger.Debug("a batch was not cancelled", "id", b.RemoteID, "error", r.Redact(err.Error()))
	default:
		if err != nil {
			return &callError{err}
		}
		*remote = after
	}
	return nil
}

// note takes in what the provider says about a batch.
func (r *runner) note(b *tracked, remote batchapi.Batch) {
	wasRunning := b.running()
	b.State, b.Done, b.Outputs = remote.State, remote.Done, remote.Outputs
	if !wasRunning && (b.running() || b.State == batchapi.Ended && remote.Failure == nil) {
		r.queue.accepted(b)
	}
}

// retryOrGiveUp returns the error of a call about a batch that exists.
func (r *runner) retryOrGiveUp(b *tracked, err error) error {
	switch {
	case batchapi.KindOf(err) != batchapi.NotFound:
		return &callError{err}
	case b.absentSince.IsZero():
		b.absentSince = time.Now()
		r.Logger.Info("the provider does not find a batch, which happens now and then; asking again", "id", b.RemoteID)
	case time.Since(b.absentSince) > lostAfter:
		return unknownBatch(b.RemoteID)
	}
	b.interval = min(b.interval, lostAfter/30) // Enough polls must fail that it cannot be chance.
	return nil
}
