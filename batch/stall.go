package batch

import (
	"math"
	"slices"

	"github.com/sluice/sluice/internal/journal"
)

// A stall tells failures that are a row's own from those that any row would
// have had. A failure is the row's own once a call that left later is answered.
// An answer to an earlier call shows nothing: the trouble may have begun since.
type stall struct {
	sends    int // calls are numbered as they leave
	answered int // the highest number among those that were answered
	suspects []suspect
}

// A suspect is a row whose failure may not be its own.
type suspect struct {
	verdict
	send int
}

// stalled reports whether no call may leave unless one in flight is answered.
func (r *run) stalled() bool { return r.Stall > 0 && len(r.stall.suspects) >= r.Stall }

// doubt notes a doubtful failure, and reports whether it holds back a dead letter.
func (r *run) doubt(c *Call, f *Failure) (held bool) {
	// A dead letter that fails as it did before is no news.
	c.guilty = c.guilty || c.send < r.stall.answered || c.stored.State == journal.Dead && c.stored.Cause == f.Cause
	if c.guilty || c.suspect {
		return false
	}
	c.suspect = true
	if r.stall.suspects = append(r.stall.suspects, suspect{verdict{c, f}, c.send}); len(r.stall.suspects) == r.Stall {
		r.recall()
	}
	return f.Permanent
}

// blame makes the failures of the calls that left before send their rows' own.
func (r *run) blame(send int) {
	r.stall.suspects = slices.DeleteFunc(r.stall.suspects, func(s suspect) bool {
		if s.send >= send {
			return false
		}
		if s.call.suspect, s.call.guilty = false, true; s.failure.Permanent {
			r.bury(s.call, s.failure)
		}
		return true
	})
}

// judgeStall decides about the suspects when no call is left to wait for.
func (r *run) judgeStall() {
	suspects := r.stall.suspects
	if len(suspects) == 0 {
		return
	}
	first := suspects[0].failure
	neverWorked := r.counts.Answered == 0 && (len(suspects) >= minTrial || first.Permanent)
	if (r.stalled() || neverWorked) && (r.counts.PendingCalls > 0 || first.Permanent) {
		r.stop(&TrialError{Rows: len(suspects), Failure: first})
	} else {
		r.blame(math.MaxInt)
	}
}
