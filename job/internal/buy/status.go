package buy

import (
	"github.com/sluice/sluice"
	"github.com/sluice/sluice/job/internal/task"
)

// A TargetStatus describes a target during or after a run.
type TargetStatus struct {
	Name     string `json:"name"`
	Fallback bool   `json:"fallback,omitzero"`
	// Answers counts the items that it has answered in this run, and Refused the calls that got a rate limit
	// or an overload for a reply.
	Answers int `json:"answers"`
	Refused int `json:"calls_refused"`
	// Controls counts the calls that held no row and only tested whether the target works. They and their
	// ControlCost are part of the run's tally.
	Controls    int     `json:"control_calls,omitzero"`
	ControlCost float64 `json:"control_cost,omitzero"`
	// Stopped says why the target is no longer used, if it is not.
	Stopped string `json:"stopped,omitzero"`
	// Hold is what keeps its calls back, and Message what the provider said if its last reply was no answer.
	Hold    sluice.Hold `json:"hold,omitzero"`
	Message string      `json:"message,omitzero"`
	// Concurrency is the number of calls in flight that the target has earned, and Binds says whether more
	// calls wait only for that.
	Concurrency int  `json:"concurrency"`
	Binds       bool `json:"concurrency_binds"`
	// Cap is the output cap for one row, if it was chosen for the user.
	Cap    int                  `json:"cap,omitzero"`
	Limits []sluice.LimitStatus `json:"limits"`
	// Advice, if set, is a cap below the user's that would be Gain times as fast. Longest is the longest answer.
	Advice  int     `json:"advised_cap,omitzero"`
	Gain    float64 `json:"advised_gain,omitzero"`
	Longest int     `json:"longest_answer,omitzero"`
}

// Status describes the targets.
func (e *Executor) Status() (all []TargetStatus) {
	for _, t := range e.targets {
		t.refreshQuota(true)
		all = append(all, t.status())
	}
	return all
}

func (t *target) status() TargetStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := TargetStatus{
		Name: t.Name, Fallback: t.Fallback, Answers: t.answers, Refused: t.refused,
		Hold: t.quota.hold, Message: t.config.Secrets.Redact(t.message), Limits: t.quota.limits,
		Longest: t.caps.lengths[forRow].longest(), Controls: t.controls, ControlCost: t.controlCost,
	}
	s.Concurrency, s.Binds = t.concurrency.Limit()
	if t.stopped != nil {
		s.Stopped = t.stopped.Error()
	}
	switch {
	case t.config.Task.Kind != task.Prompt || t.config.packs():
	case t.config.MaxTokens == 0:
		s.Cap = min(t.caps.usual(&t.quota, false, 1), t.ceiling(0))
	case t.answers > 0:
		s.Advice, s.Gain = t.caps.advise(&t.quota, t.config.MaxTokens)
	}
	return s
}
