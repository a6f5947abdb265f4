package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/batchapi"
	"github.com/sluice/sluice/job/internal/buy"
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
	return &RefusedError{Cause: cause, Message: r.Redact(err.Error())}
}

// A RefusedError reports that the Batch API cannot be used as it is, for one of package wire's causes.
type RefusedError struct{ Cause, Message string }

func (e *RefusedError) Error() string {
	return fmt.Sprintf("the Batch API cannot be used (%s): %s", e.Cause, e.Message)
}

// A NoBatchAPIError reports a server that has no Batch API. No row was sent to it.
type NoBatchAPIError struct{ Target string }

func (e *NoBatchAPIError) Error() string {
	return "the server of " + e.Target + " has no Batch API; nothing was sent"
}

// A LostError reports a batch, or its results, that the provider no longer knows.
type LostError struct{ ID string }

func (e *LostError) Error() string {
	return "the provider does not know the batch " + e.ID + " or its results"
}

// An EndedError reports batches that ended with nothing to show, or that somebody else cancelled.
type EndedError struct{ Message string }

func (e *EndedError) Error() string { return e.Message }
