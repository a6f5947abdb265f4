package batch

// minTrial is the fewest failures that can say something about a job's settings.
const minTrial = 3

// A trial holds back dead letters until it is clear that the rows are at fault
// and not the job: until a row is answered, or fails for another cause.
type trial struct {
	size    int // 0 once it is over
	failing int // rows that have failed at least once
	held    []verdict
}

type verdict struct {
	call    *Call
	failure *Failure
}

// suspends reports whether fresh rows must wait for the outcome of those that
// have started. These may still end the trial: failures often return first.
func (t *trial) suspends() bool { return t.size > 0 && t.failing >= t.size }

// parks reports whether c must wait for the outcome of a trial or a stall. In a
// job that has no answer, a suspect's retry waits for the first.
func (r *run) parks(c *Call) bool {
	return r.trial.suspends() && !c.retried || r.stalled() || c.suspect && r.counts.Answered == 0
}

// unpark queues the parked calls. Those that must still wait are parked again.
func (r *run) unpark() {
	if !r.stalled() {
		for _, c := range r.parked {
			r.requeue(c)
		}
		r.parked = nil
	}
}

// noteFailing counts a row's first failure.
func (r *run) noteFailing() {
	if r.trial.failing++; r.trial.failing == r.trial.size {
		r.recall()
	}
}

// recall takes back the calls that wait and must not be sent for now.
func (r *run) recall() {
	for c := range r.waiting {
		if r.parks(c) {
			c.worker.cancel()
		}
	}
}

// hold keeps a final failure if it is like all the others.
func (t *trial) hold(c *Call, f *Failure) bool {
	if t.size == 0 || len(t.held) > 0 && t.held[0].failure.Cause != f.Cause {
		return false
	}
	t.held = append(t.held, verdict{c, f})
	return true
}

// endTrial lets the run go on, and the failures stand.
func (r *run) endTrial() {
	for _, v := range r.trial.held {
		r.bury(v.call, v.failure)
	}
	r.trial = trial{}
	r.unpark()
}

// judge decides what is still open when no call is left to wait for.
func (r *run) judge() {
	if r.judgeStall(); r.stopped != nil {
		return
	}
	if held := r.trial.held; len(held) > 0 && len(held) >= min(minTrial, r.trial.size) {
		r.stop(&TrialError{Rows: len(held), Failure: held[0].failure})
	} else {
		r.endTrial()
	}
}
