package engine

import (
	"context"
	"time"

	"github.com/sluice/sluice"
)

// An Executor buys the answers to items, possibly several in one call.
type Executor interface {
	// Take says how many of the ready items, from the first on, go into the next call. Zero puts that off until
	// a call leaves or ends. The run waits for Take, so it must be quick, and must not call the job.
	Take(ready []*Item, activity Activity) int
	// Do makes a call, and returns one outcome for each of its items. It is called from many goroutines.
	//
	// It calls [Call.Reserve] before it waits for quota, [Call.Send] as the call leaves, and [Call.Bill] when
	// it is back. After an error the items are as they were. Unless ctx is done, an error also ends the run.
	Do(ctx context.Context, call *Call) ([]Outcome, error)
}

// An Activity counts the calls that are under way.
type Activity struct {
	Waiting, InFlight int
	// Running also counts those that are back and have yet to give their outcomes.
	Running int
	// Left counts the rows that the run has yet to finish.
	Left int
}

// An Item is a request, which all the rows that ask the same have in common. An [Executor] must not change it.
type Item struct {
	Key Key
	// Line and Data are those of its first row.
	Line int
	Data []byte
	// Attempt counts from 1, across runs.
	Attempt int
	// Round counts the times that the item was given new attempts, after it had failed for good or been answered.
	Round int
	// Hint is what the latest [Outcome] left for the next call.
	Hint string
	// Answered is set if the item is asked again although it has an answer.
	Answered bool

	// The run's mutex guards these.
	stored itemRecord // It is as the journal has it, or soon will.
	// exempt marks an item that may be tried while the canary holds back the others.
	exempt bool
	// failed and finished are set once the item has failed, or had its final outcome, in this run.
	failed, finished bool
}

// An Outcome is what a call brought for one item. It is one of these:
//
//   - Answered: the item is done. With Again, the answer is saved as marked, and is asked once more.
//   - Failure: the item is retried while it has attempts. With Again, it is asked at once and uses none.
//   - Again alone: nothing is recorded, and the item is asked at once.
//   - The zero value: the item stays as it is for this run, but that an answer loses its mark.
type Outcome struct {
	// Answered says that Output is the item's answer.
	Answered bool
	Output   string
	// Details is kept with the answer.
	Details string
	// Failure uses up an attempt, unless Again is set. It never replaces an answer.
	Failure *Failure
	// Again asks for another call at once, which uses no attempt.
	Again bool
	// First puts such an item ahead of all others.
	First bool
	// Hint is stored with a failure or an answer, and is handed to the item's next call.
	Hint string
}

// A Receipt says where a call was bought and what it cost. It is stored with the answers.
type Receipt struct {
	Target string
	// Cap is the most output that the call allowed.
	Cap   int
	Usage sluice.Usage
	// Cached is the part of the input that came from the provider's cache.
	Cached int
	Cost   float64
	// Took is the time from the sending to the reply, or 0 if that is not known.
	Took time.Duration
}

// A Failure is an attempt that went wrong.
type Failure struct {
	// Cause is a short name by which failures are grouped, such as "too-long".
	Cause   string
	Message string
	// Raw is the reply as it came.
	Raw []byte
	// Permanent makes the row a dead letter at once.
	Permanent bool
	// RetryAfter is the least time to wait before the next attempt.
	RetryAfter time.Duration
}

func (f *Failure) Error() string { return f.Cause + ": " + f.Message }

// A StopError reports that no row can succeed for now, as with a wrong key. Calls in flight finish, the row
// stays pending, and the run returns the error.
type StopError struct {
	Err error
	// LetOthersGo lets the calls that have started leave, since some may hold the last of a quota.
	LetOthersGo bool
}

func (e *StopError) Error() string { return e.Err.Error() }

func (e *StopError) Unwrap() error { return e.Err }
