// Package batch runs a function over many rows so that no answer is paid for
// twice. It is the engine of the "sluice run" command.
//
// A [Job] lives in one SQLite file. [Job.Load] gives it rows, [Job.Run] calls
// the function for those without an answer, and [Job.Results] returns them in
// order. Each answer is on disk moments after it arrives, so after a crash the
// same three steps continue where the job stopped.
//
// An answer belongs to its request, not to a row's position: equal rows share
// one call, and rows can be added, edited or reordered between runs.
//
//	pending ──► answered
//	  │ ▲  └──► failed (a dead letter; see Options.Retry)
//	  ▼ │
//	retry queue
//
// The package does not pace calls. Let the function wait on a sluice.Limiter,
// or send through a sluicehttp.Transport whose MaxAttempts is 1.
package batch

import (
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/journal"
)

var (
	// ErrRunning is returned by [Open] if the job is open elsewhere.
	ErrRunning = journal.ErrLocked
	// ErrNotJob is returned for a file that holds something other than a job.
	ErrNotJob = journal.ErrForeign
	// ErrReadOnly is returned for a change to a job from [OpenReadOnly].
	ErrReadOnly = errors.New("batch: the job was opened read-only")
)

// A Job is a set of rows and their answers, kept in a file. It is safe for
// concurrent use; calls of Load and Run take turns.
type Job struct {
	path    string
	journal *journal.Journal
	unlock  func() error // nil if the job is read-only

	turn sync.Mutex
	run  atomic.Pointer[run] // the one in progress
}

// Open opens or creates the job at path, and holds it until Close or the end
// of the process.
func Open(path string) (*Job, error) {
	unlock, err := journal.Lock(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	j, err := journal.Open(path, true)
	if err != nil {
		return nil, errors.Join(err, unlock())
	}
	return &Job{path: path, journal: j, unlock: unlock}, nil
}

// OpenReadOnly opens a job to look at it, also while another process runs it.
func OpenReadOnly(path string) (*Job, error) {
	j, err := journal.Open(path, false)
	if err != nil {
		return nil, err
	}
	return &Job{path: path, journal: j}, nil
}

// DB returns the job's database, for tables of the caller's own. Names that
// start with "sluice_" are reserved. It has one connection, through which
// answers are saved too, so keep transactions short.
func (j *Job) DB() *sql.DB { return j.journal.DB() }

// Close releases the job. Call it after Run has returned.
func (j *Job) Close() error {
	err := j.journal.Close()
	if j.unlock != nil {
		err = errors.Join(err, j.unlock())
	}
	return err
}
