package job

import (
	"context"

	"github.com/sluice/sluice/internal/engine"

	"github.com/sluice/sluice/job/internal/buy/remote"
)

// Cancel ends the batches that a job has out, waits until the provider has stopped them, and saves what they had
// finished. The other rows stay pending. Name and change are as for [Retry].
//
// The summary is nil if no batch was out.
func Cancel(ctx context.Context, name string, change func(*Spec) error, opts Options) (_ *Summary, err error) {
	last, err := reopen(name)
	if err != nil {
		return nil, err
	}
	defer func() { err = closeJournal(last.job.Journal, err) }()
	if last.simulated() {
		return nil, remote.Forget(ctx, last.job, false) // The demo's batches ended with its process.
	}
	if out, err := last.job.RemoteBatches(); err != nil || len(out) == 0 {
		return nil, err
	}
	spec, elsewhere, err := last.spec(change)
	if err != nil {
		return nil, err
	}
	spec.BatchAPI = true
	s, err := last.resume(ctx, spec, elsewhere, opts)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := s.openSink(ctx); err != nil {
		return nil, err
	}
	none := engine.Selection{SkipPending: true, SkipMarked: true}
	return (&purchase{session: s, isRetry: true, cancelling: true}).run(ctx, none)
}

// Forget drops the batches that a job has out without a word to the provider, and returns how many there were. It is
// for batches that can no longer be reached. Their calls count as possibly billed, and their rows are pending again.
func Forget(ctx context.Context, name string) (batches int, err error) {
	last, err := reopen(name)
	if err != nil {
		return 0, err
	}
	defer func() { err = closeJournal(last.job.Journal, err) }()
	out, err := last.job.RemoteBatches()
	if err != nil {
		return 0, err
	}
	return len(out), remote.Forget(ctx, last.job, true)
}
