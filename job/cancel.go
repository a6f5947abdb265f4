package job

import (
	"context"

	"github.com/sluice/sluice/job/internal/buy/remote"
)

// Cancel ends the batches that a job has out, waits until the provider has stopped them, and saves what they had
// finished. The other rows stay pending. Name and change are as for [Retry].
//
// The summary is nil if no batch was out.
func Cancel(ctx context.Context, name string, change func(*Spec) error, opts Options) (s *Summary, err error) {
	job, path, err := openNamed(name)
	if err != nil {
		return nil, err
	}
	defer closeNamed(job, &err)
	_, d, err := describe(job)
	if err != nil {
		return nil, err
	}
	if d.simulated() {
		return nil, remote.Forget(ctx, job, false) // The demo's batches ended with its process.
	}
	if out, err := job.RemoteBatches(); err != nil || len(out) == 0 {
		return nil, err
	}
	spec, _, err := retrySpec(name, path, &d, change)
	if err != nil {
		return nil, err
	}
	spec.BatchAPI = true
	r, err := newRunnerWithTargets(spec, opts, true)
	if err != nil {
		return nil, err
	}
	r.job, r.cancelling = job, true
	defer r.close()
	if err := r.prepareRetry(ctx, path, d, false); err != nil {
		return nil, err
	}
	options := r.batchOptions()
	options.OnlyRetry = true // It sets out to do no row of its own.
	return r.send(ctx, options)
}

// Forget drops the batches that a job has out without a word to the provider, and returns how many there were. It is
// for batches that can no longer be reached. Their calls count as possibly billed, and their rows are pending again.
func Forget(ctx context.Context, name string) (batches int, err error) {
	job, _, err := openNamed(name)
	if err != nil {
		return 0, err
	}
	defer closeNamed(job, &err)
	out, err := job.RemoteBatches()
	if err != nil {
		return 0, err
	}
	return len(out), remote.Forget(ctx, job, true)
}
