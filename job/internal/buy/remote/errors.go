package remote

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/batchapi"
	"github.com/sluice/sluice/job/internal/buy"
	"github.com/sluice/sluice/job/internal/problem"
)

// A callError marks an error as that of a call to the provider, rather than one of this machine.
type callError struct{ err error }

func (e *callError) Error() string { return e.err.Error() }

func retryAfter(err error) time.Duration {
	if e, ok := errors.AsType[*batchapi.Error](err); ok {
		return min(e.RetryAfter, maxQueueWait)
	}
	return 0
}

// tolerate returns nil if a failed call is worth making again.
func (r *runner) tolerate(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case batchapi.KindOf(err) == batchapi.Rejected:
		return r.refusal(err)
	case r.failingSince.IsZero():
		r.failingSince = time.Now()
		r.Logger.Warn("a call to the Batch API failed, and will be made again", "error", r.Redact(err.Error()))
	case time.Since(r.failingSince) > r.MaxWait:
		const failing = "the Batch API has been failing for longer than the longest wait allowed: "
		return &buy.WaitError{Message: failing + r.Redact(err.Error())}
	}
	return nil
}

// refusal describes an error that no wait will mend.
func (r *runner) refusal(err error) error {
	cause := provider.CauseConnection
	if e, ok := errors.AsType[*batchapi.Error](err); ok {
		cause = e.Cause
	}
	message := r.Redact(err.Error())
	refused := problem.Stoppedf(nil, "the Batch API cannot be used (%s): %s", cause, message)
	if cause == provider.CauseUnknownModel || cause == provider.CauseBadRequest {
		return refused.Hint("check that the provider's Batch API has `model`, or leave out `batch-api`")
	}
	return refused.Hint("%s", r.Remedy(cause, message))
}

// lostf reports a batch that this run cannot reach. Its rows stay reserved.
func lostf(format string, args ...any) error {
	return problem.Stoppedf(nil, format, args...).Hint("use the key and the address that made it; " +
		"if it is gone for good, 'sluice cancel --forget' lets its rows be bought again")
}

func unknownBatch(id string) error {
	return lostf("the provider does not know the batch %s or its results", id)
}

// endedf reports batches that ended with nothing to show, or that somebody else cancelled.
func endedf(format string, args ...any) error {
	return problem.Stoppedf(nil, format, args...).
		Hint("what was done is saved; see the provider's console, or leave out `batch-api`")
}
