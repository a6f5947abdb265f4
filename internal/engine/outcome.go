package engine

import (
	"errors"
	"time"
)

// answerWeight makes the expected size of an answer follow about the last eight.
const answerWeight = 8

// takeBackLocked queues again the items of a call that ended in an error, and stops the run unless it was recalled.
func (r *run) takeBackLocked(c *Call, err error) {
	stop, isStop := errors.AsType[*StopError](err)
	switch {
	case isStop && stop.LetOthersGo:
		r.closing = stop
	case isStop:
		r.stopLocked(stop)
	case c.ctx.Err() == nil:
		r.stopLocked(err)
	}
	for _, item := range c.Items {
		item.Attempt--
	}
	r.due.push(c.Items...)
}

// concludeLocked records the outcomes of a call, and queues the items that are to be asked again.
func (r *run) concludeLocked(c *Call, outcomes []Outcome) {
	answered, first := false, 0
	for i, item := range c.Items {
		o := &outcomes[i]
		item.Hint = o.Hint
		switch {
		case o.Answered:
			answered = true
			r.answerBytes = max(len(o.Output), r.answerBytes-r.answerBytes/answerWeight)
			r.recordLocked(item, itemRecord{
				State: stateAnswered, Text: o.Output, Details: o.Details, Hint: o.Hint, Marked: o.Again, CallID: c.id, Slot: i,
			})
			r.finishedLocked(item)
			item.Answered = true
		case o.Failure != nil && !item.Answered:
			r.failLocked(item, o, c.id)
		case o.Failure != nil && !o.Again:
			r.failAnsweredLocked(item, o.Failure)
		case !o.Again:
			r.leaveLocked(item)
		}
		if !o.Again {
			continue
		}
		item.Attempt--
		if o.First {
			r.due.insert(first, item)
			first++
		} else {
			r.due.push(item)
		}
	}
	if answered {
		r.tally.Answers++
		r.endCanaryLocked()
	} else if outcomes[0].Failure != nil && r.canary.noteFailure(c.Items[0], outcomes[0].Failure) {
		r.tripCanaryLocked()
	}
}

// finishedLocked counts an item's rows as done, the first time that they are.
func (r *run) finishedLocked(item *Item) {
	if !item.finished {
		item.finished = true
		r.left = max(r.left-item.stored.Copies, 0)
	}
}

func (r *run) failLocked(item *Item, o *Outcome, call int64) {
	f := o.Failure
	r.Logger.Debug("attempt failed", "line", item.Line, "attempt", item.Attempt, "error", f)
	failed := itemRecord{
		State: stateRetrying, Attempts: item.Attempt, Due: time.Now(),
		Text: f.Message, Cause: f.Cause, Raw: f.Raw, Hint: o.Hint, CallID: call,
	}
	switch {
	case o.Again:
		failed.Attempts--
		r.recordLocked(item, failed)
	case !f.Permanent && item.Attempt < r.Attempts:
		failed.Due = failed.Due.Add(max(backoff(item.Attempt), f.RetryAfter))
		r.recordLocked(item, failed)
		r.requeueLocked(item)
	case r.canary.size > 0:
		r.holdLocked(item, failed)
	default:
		r.deadLetterLocked(item, failed)
	}
}

// failAnsweredLocked deals with a failure of an item that was asked again. It keeps its answer.
func (r *run) failAnsweredLocked(item *Item, f *Failure) {
	if !f.Permanent && item.Attempt < r.Attempts {
		item.stored.Due = time.Now().Add(max(backoff(item.Attempt), f.RetryAfter))
		r.requeueLocked(item)
		return
	}
	r.Logger.Warn("a row could not be asked again, and keeps its earlier answer", "line", item.Line, "error", f)
	r.leaveLocked(item)
}

// leaveLocked is done with an item for this run. If it has an answer, that is no longer to be asked again.
func (r *run) leaveLocked(item *Item) {
	r.finishedLocked(item)
	if item.Answered {
		kept := itemRecord{ID: item.stored.ID, State: stateAnswered, Hint: item.Hint}
		r.unsaved.add(change{itemRecord: kept, Was: stateAnswered, KeepsAnswer: true})
		signal(r.dirty)
	}
}

func (r *run) deadLetterLocked(item *Item, failed itemRecord) {
	failed.State = stateDead
	r.recordLocked(item, failed)
	r.finishedLocked(item)
}

// recordLocked queues an item's new state for the journal.
func (r *run) recordLocked(item *Item, now itemRecord) {
	was := item.stored
	now.ID, now.Key, now.Copies = was.ID, was.Key, was.Copies
	now.Round = item.Round
	if now.State == stateAnswered {
		now.Attempts = item.Attempt
	}
	item.stored.State, item.stored.Due = now.State, now.Due
	r.counts.move(was.State, now.State, was.Copies)
	r.unsaved.add(change{itemRecord: now, Was: was.State})
	signal(r.dirty)
}
