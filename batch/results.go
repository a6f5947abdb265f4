package batch

import (
	"iter"

	"github.com/sluice/sluice/internal/engine"
)

// A State is where a row stands.
type State = engine.State

// The states of a row.
const (
	Pending  = engine.Pending // It is untried, or in the retry queue.
	Answered = engine.Answered
	Skipped  = engine.Skipped
	Failed   = engine.Failed // It is a dead letter.
)

type (
	// A Result is a row's Position, Line and Data, with its State, its Output, the Attempts that it took, and the
	// Failure of the latest if that failed.
	Result = engine.Result
	// Counts say how many of a job's Rows are Answered, Skipped, Failed and Pending. Retrying counts the pending rows
	// that have failed before, and Duplicates those that share the call of an earlier row.
	Counts = engine.Counts
	// A Tally counts the calls that were Sent, are InFlight, brought Answers, or were Abandoned and may have been
	// billed. It also has their InputTokens, OutputTokens and Cost.
	Tally = engine.Tally
	// A Status has a job's [Counts], the [Tally] of all its runs, and its failed rows by their Causes.
	Status = engine.Status
	// Progress has a job's [Counts] and the [Tally] of one run, with the rows that it Planned and has Left.
	Progress = engine.Progress
)

// Results lists all rows in input order, as of one moment.
func (j *Job) Results() iter.Seq2[Result, error] { return j.job.Results() }

// Changes lists, in no set order, the results that may differ from what they were at the Revision of a [Status]. It
// serves to keep a copy of them up to date.
func (j *Job) Changes(since int64) iter.Seq2[Result, error] { return j.job.Changes(since) }

// DeadLetters lists the rows that have failed for a cause, in input order.
func (j *Job) DeadLetters(cause string) iter.Seq2[Result, error] { return j.job.DeadLetters(cause) }

// Status reads the job's status. Its cost does not grow with the answered rows.
func (j *Job) Status() (Status, error) { return j.job.Status() }

// Progress reports on the run in progress, if this Job has one.
func (j *Job) Progress() (p Progress, running bool) { return j.job.Progress() }
