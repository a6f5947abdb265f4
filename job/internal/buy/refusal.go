package buy

import (
	"cmp"
	"math"
	"net/http"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/job/internal/task"
)

// askAnotherWay returns the outcomes of a refused request whose fault may lie in something that Sluice chose, and
// otherwise nil. It counts a refusal that may be chance in the request's hint.
func (e *Executor) askAnotherWay(r *request, reply *provider.Reply, status int) []engine.Outcome {
	cause := reply.Cause
	aboutSize := cause == provider.CauseTooLarge || cause == provider.CauseTooLong || status == http.StatusPaymentRequired
	mayPass := cause == provider.CauseRateLimit || cause == provider.CauseServerError
	unexplained := cause == provider.CauseBadRequest || cause == provider.CauseInvalidOutput
	if e.Task.Kind == task.Custom || !aboutSize && !mayPass && !unexplained {
		return nil
	}
	if cause == provider.CauseTooLarge && r.fitsLimitNow() {
		return r.again()
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	t := r.target
	if cause == provider.CauseTooLong && !r.isTrial && r.extent().fitsWithin(t.suspects.longest) {
		return nil // The context has room for this cap, so a lower one would not help.
	}
	if mayPass && e.hasSuspect(r) && r.hint.Refusals < refusalsInARow {
		r.hint.Refusals++
		// The plainest forms are each tried once, since nothing is given up for their refusal.
		oneIsEnough := r.isTrial && t.suspects.search.state == simplifying
		usesAttempt := cause == provider.CauseServerError && !r.isTrial && r.items[0].Attempt < e.Attempts
		switch {
		case r.hint.Refusals == refusalsInARow || oneIsEnough:
		case usesAttempt:
			return nil
		default:
			return r.againWith(r.hint)
		}
	}
	userCapTooLong := cause == provider.CauseTooLong && r.chosenCap == 0 && !r.isTrial
	if cause != provider.CauseInvalidOutput && !userCapTooLong {
		if t.suspects.refuse(r.shape, r.items[0].Key, r.codec, e.Structured != "", reply.Message) {
			r.hint.Refusals = 0
			return r.againWith(r.hint)
		}
	}

	switch {
	case cause == provider.CauseRateLimit && r.returnsRefusals && (r.isTrial || len(r.items) == 1):
		t.suspects.limited = t.suspects.limited || r.isTrial
		return r.againWith(r.hint)
	case r.chosenCap == 0:
	case aboutSize && len(r.items) == 1 && t.caps.lowerFor(&r.hint, r.estimate, r.chosenCap):
		return r.againWith(r.hint)
	case unexplained && t.caps.raiseOnce(&r.hint, r.chosenCap, t.ceiling(r.estimate)):
		return r.againWith(r.hint)
	}
	return nil
}

// hasSuspect reports whether a request has a form, a cap or a size that its target has never accepted.
func (e *Executor) hasSuspect(r *request) bool {
	if e.Task.Kind == task.Custom || r.codec == nil && r.chosenCap == 0 {
		return false
	}
	return r.target.suspects.inDoubt(r.shape) || len(r.items) > max(e.grouper.good, 1)
}

// fitsLimitNow reports whether a request that was too large for a limit would now get a cap that fits it.
func (r *request) fitsLimitNow() bool {
	if r.chosenCap == 0 {
		return false
	}
	r.target.refreshQuota(true)
	r.target.mu.Lock()
	defer r.target.mu.Unlock()
	room := r.target.quota.capRoom(r.estimate)
	return leastCap <= room && room < r.chosenCap
}

// noteAccepted notes that the server has taken a request, and reports whether the form has changed.
func (r *request) noteAccepted() bool {
	t := r.target
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.hint.LowCap {
		t.caps.lowFrom = min(cmp.Or(t.caps.lowFrom, r.estimate), r.estimate)
	}
	if r.extent().total() > t.suspects.longest.total() {
		t.suspects.longest = r.extent()
	}
	r.hint.Refusals = 0
	notes := t.suspects.accept(r.shape)
	_, _ = t.codecsOf(t.suspects.search.form) // A request has been written in this form, so they can be made.
	for _, note := range notes {
		r.config.Logger.Info(t.Name + ": " + note)
	}
	return len(notes) > 0
}

// followSearchRow keeps the row of a search at the head of the queue, or else lets the search take another.
func (e *Executor) followSearchRow(row engine.Key, outcomes []engine.Outcome) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, t := range e.targets {
		switch s := &t.suspects; {
		case !s.searching() || s.row != row:
		case outcomes[0].Again:
			for i := range outcomes {
				outcomes[i].First = true
			}
		default:
			s.release(row)
		}
	}
}

// takeForSearch returns the most items for the next call, as far as searches bound that. While a target is being
// searched it gets no other call, so with no other target the job waits.
func (e *Executor) takeForSearch(first engine.Key, activity engine.Activity) (most int) {
	anyFree, anySearching := false, false
	for _, t := range e.targets {
		s := &t.suspects
		switch {
		case t.stopped != nil:
		case !s.searching():
			anyFree = anyFree || !t.Fallback
		case len(e.targets) == 1 && activity.InFlight > 0:
			return 0 // A call that is in flight may yet show that nothing is wrong.
		default:
			anySearching = true
			if n := s.take(first, activity.Running == 0); n > 0 {
				return n
			}
		}
	}
	if anySearching && !anyFree {
		return 0
	}
	return math.MaxInt
}
