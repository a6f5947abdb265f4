package batch

import (
	"context"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/journal"
)

// A Func makes one attempt at one row. It is called from many goroutines, and
// its context may outlive it.
//
// An error sends the row to the retry queue and, when its attempts are used
// up, to the dead letters. A [*Failure] says more about it, and a [*StopError]
// ends the run instead. The answer's Usage counts also with an error.
type Func func(ctx context.Context, call *Call) (Answer, error)

// An Answer is what a [Func] bought.
type Answer struct {
	Output string
	// Usage is zero if it is not known.
	Usage sluice.Usage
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
	// Doubtful marks a failure that may hold for every row, as a timeout or a
	// 403 may. See [Options.Stall].
	Doubtful bool
	// RetryAfter is the least time to wait before the next attempt.
	RetryAfter time.Duration
}

func (f *Failure) Error() string { return f.Cause + ": " + f.Message }

// A StopError reports that no row can succeed for now, as with a wrong key.
// Calls in flight finish, the row stays pending, and [Job.Run] returns the error.
type StopError struct {
	Err error
}

func (e *StopError) Error() string { return e.Err.Error() }

func (e *StopError) Unwrap() error { return e.Err }

// A Call is a row that is being worked on. It is valid until the [Func] returns.
type Call struct {
	Line int
	// Data is the row's. It must not be changed.
	Data []byte
	// Attempt counts from 1, across runs.
	Attempt int

	run    *run
	stored journal.Call // as the journal has it, or soon will
	worst  float64      // the most that one send can cost

	// The run's mutex guards the rest.
	worker  *worker // while it runs
	flying  bool
	lost    bool // a send of this attempt was
	retried bool // it has failed in this run
	send    int  // the number of its latest send
	suspect bool // it had a doubtful failure that may not be its own
	guilty  bool // its doubtful failures are its own
}

// Send tells the job that the call stops waiting and leaves now. If it returns
// an error, do not send, and return that error: the row keeps its attempt. It
// is needed only with [Options.Waiting].
func (c *Call) Send() error {
	r := c.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.worker == nil { // the Func has returned
		return context.Canceled
	}
	// A send that was lost has used up what the budget had set aside.
	if r.stopped != nil || r.parks(c) || c.lost && r.overBudget(0) {
		c.worker.cancel()
		return context.Canceled
	}
	if !c.flying {
		r.stall.sends++
		c.flying, c.send = true, r.stall.sends
		delete(r.waiting, c)
		r.tally.Sent++
		r.tally.InFlight++
		r.atRisk += c.worst
		r.dispatch()
		signal(r.dirty)
	}
	return nil
}

// Landed tells the job that a call that was sent is no longer in flight, and
// may wait to be sent again. Set lost if it may have been served but its reply
// did not arrive. A [Func] that is about to return need not call it otherwise.
func (c *Call) Landed(lost bool) {
	r := c.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.flying {
		r.land(c, lost)
		r.waiting[c] = struct{}{}
		if r.stopped != nil {
			c.worker.cancel()
		}
	}
}

func (r *run) land(c *Call, lost bool) {
	c.flying = false
	r.tally.InFlight--
	r.atRisk -= c.worst
	if lost {
		c.lost = true
		r.tally.Abandoned++
		r.tally.Cost += c.worst
	}
	signal(r.dirty)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
