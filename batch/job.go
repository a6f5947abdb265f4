// Package batch runs a function over many rows so that no answer is paid for twice. It knows nothing about models.
//
// A [Job] lives in one SQLite file. [Job.Load] gives it rows, [Job.Run] calls the function for those without an
// answer, and [Job.Results] returns them in order. Each answer is on disk moments after it arrives, so after a crash
// the same three steps continue where the job stopped.
//
// An answer belongs to its request, not to a row's position: equal rows share one call, and rows can be added, edited
// or reordered between runs.
//
//	pending ──► answered
//	  │ ▲  └──► failed (a dead letter; see Options.Retry)
//	  ▼ │
//	retry queue
//
// The package does not pace calls. Let the function wait on a sluice.Limiter, or send through a sluicehttp.Transport
// whose MaxAttempts is 1.
package batch

import (
	"database/sql"
	"errors"

	"github.com/sluice/sluice/internal/engine"
)

var (
	// ErrRunning is returned by [Open] if the job is open elsewhere.
	ErrRunning = engine.ErrLocked
	// ErrNotJob is returned for a file that holds something other than a job.
	ErrNotJob = engine.ErrForeign
	// ErrReadOnly is returned for a change to a job from [OpenReadOnly].
	ErrReadOnly = engine.ErrReadOnly
)

// A MovedError reports that the job's file was deleted or renamed while it was open. The run stops, and
// [Job.Close] writes the file again. Its fields are the Path, and where the contents were Restored. A file that
// moved WithFolder is whole, and is not written again.
type MovedError = engine.MovedError

// A Job is a set of rows and their answers, kept in a file. It is safe for concurrent use; calls of Load and
// Run take turns.
type Job struct {
	job *engine.Job
}

// Open opens or creates the job at path, and holds it until Close or the end of the process.
func Open(path string) (*Job, error) { return jobIn(engine.Open(path)) }

// OpenReadOnly opens a job to look at it, also while another process runs it. It leaves a file of an earlier
// release as it is.
func OpenReadOnly(path string) (*Job, error) { return jobIn(engine.OpenReadOnly(path)) }

func jobIn(journal *engine.Journal, err error) (*Job, error) {
	if err != nil {
		return nil, err
	}
	job, err := journal.LastJob()
	if err != nil {
		return nil, errors.Join(err, journal.Close())
	}
	return &Job{job}, nil
}

// DB returns the job's database, for tables of the caller's own. Names that start with "sluice_" are reserved.
// Answers are saved through it too, so keep transactions short.
func (j *Job) DB() *sql.DB { return j.job.DB() }

// Close releases the job. Call it after Run has returned.
func (j *Job) Close() error { return j.job.Close() }
