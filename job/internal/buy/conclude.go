package buy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/job/internal/task"
)

// maxRowWait bounds how long a server error may put off one row.
const maxRowWait = time.Minute

// A conclusion is what a reply means for a call's items and for the job.
type conclusion struct {
	outcomes []batch.Outcome
	receipt  batch.Receipt
	// err ends the run.
	err error
	// valid is set if an item was answered, and recall if the calls that wait should be formed anew.
	valid, recall bool
}

// conclude reads the last attempt at a request.
func (e *Executor) conclude(r *request, result *send.Result) (c conclusion) {
	switch {
	case result.Err != nil:
		c = e.concludeNoReply(r, result)
	case result.Reply.Class != provider.Answered:
		c = e.concludeRejection(r, result)
	default:
		c = e.concludeAnswer(r, result.Body)
	}
	if c.err == nil && len(r.items) == 1 && e.packs() {
		c.recall = e.continueCheck(r.items[0], &c.outcomes[0]) || c.recall
	}
	return c
}

func (e *Executor) concludeNoReply(r *request, result *send.Result) conclusion {
	err, cause := result.Err, provider.CauseConnection
	switch {
	case result.Unjudged:
		return conclusion{outcomes: r.again()}
	case errors.As(err, new(*send.UnreachableError)) && !result.ProviderFault:
		unreachable := &send.UnreachableError{Host: e.Secrets.RedactKnown(r.info.Account.Host)}
		unreachable.Err = errors.New(e.Secrets.Redact(errors.Unwrap(err).Error()))
		return e.giveUpOn(r, unreachable)
	case result.Expired:
		return e.giveUpOn(r, e.waitError(err, r.target))
	case result.ProviderFault:
		return conclusion{outcomes: r.again()}
	case errors.Is(err, send.ErrReplyTooLarge):
		return conclusion{outcomes: e.fail(r.question, r, e.failure(provider.CauseTooLarge, err.Error(), nil, true))}
	case errors.As(err, new(*send.TimeoutError)):
		cause = provider.CauseTimeout
	}
	return conclusion{outcomes: e.fail(r.question, r, e.failure(cause, err.Error(), nil, false))}
}

// giveUpOn takes the request's target out of use, and ends the run if it was the last.
func (e *Executor) giveUpOn(r *request, reason error) conclusion {
	if err := e.stop(r.target, reason); err != nil {
		return conclusion{err: &batch.StopError{Err: err}}
	}
	return conclusion{outcomes: r.again(), recall: true}
}

// concludeRejection deals with a reply that is no answer.
func (e *Executor) concludeRejection(r *request, result *send.Result) (c conclusion) {
	reply := &result.Reply
	message := cmp.Or(reply.Message, result.Response.Status)
	if u := r.http.URL; reply.Cause == provider.CauseWrongPath && e.Task.Kind != task.Custom {
		// The user has seen only part of this address.
		message += fmt.Sprintf(" (at %s://%s%s)", u.Scheme, u.Host, u.EscapedPath())
	}
	permanent := reply.Class == provider.BadCall || reply.Class == provider.BadAccount
	failure := e.failure(reply.Cause, message, result.Body, permanent)
	failure.RetryAfter = min(reply.RetryAfter, maxRowWait)

	switch {
	case result.Unjudged:
		c.outcomes = r.again()
	case result.Expired:
		expired := errors.New("the provider has been failing for longer than the longest wait allowed")
		c = e.giveUpOn(r, e.waitError(expired, r.target))
	case e.concernsAccount(r, result):
		c = e.giveUpOn(r, &AccountError{Target: r.target.Name, Cause: reply.Cause, Message: failure.Message})
	case result.ProviderFault:
		c.outcomes = r.again()
	case reply.Cause == provider.CauseCutOff:
		c.outcomes = e.cutOff(r, &provider.Answer{Usage: reply.Usage}, failure)
	default:
		changed := e.adapt(r, reply, result.Body) || reply.Cause == provider.CauseTooLarge && e.lowerCap(r)
		c.outcomes, c.recall = r.again(), changed || len(r.items) > 1
		if !changed {
			c.outcomes = e.fail(r.question, r, failure)
		}
	}
	// A provider that rejects its model's own output has generated it, and may bill it without saying how much.
	generated := reply.Cause == provider.CauseCutOff || reply.Cause == provider.CauseInvalidOutput
	if reply.UsageKnown || generated {
		c.receipt = r.receipt(&provider.Answer{Usage: reply.Usage})
	}
	return c
}

// concernsAccount reports whether no call to the target can work.
func (e *Executor) concernsAccount(r *request, result *send.Result) bool {
	switch result.Reply.Cause {
	case provider.CauseForbidden, provider.CauseWrongPath: // A firewall may turn away one text, or all.
		return result.ProviderFault
	case provider.CauseUnknownModel: // A row that spells out its request names its own model.
		return r.codec != nil
	}
	ownAddress := r.codec == nil && result.Response.StatusCode == http.StatusNotFound
	return result.Reply.Class == provider.BadAccount && !ownAddress
}

// receipt prices a reply. One that does not say what it used counts at its worst.
func (r *request) receipt(a *provider.Answer) batch.Receipt {
	t := r.target
	receipt := batch.Receipt{Target: t.Name, Cap: r.outputCap, Usage: a.Usage, Cached: a.Cached, Cost: r.worst}
	if a.Usage.Input == 0 {
		return receipt
	}
	input := float64(a.Usage.Input - a.Cached)
	if r.codec != nil {
		input += float64(a.CacheWrites) * (max(r.codec.Caching().WriteFactor, 1) - 1)
	}
	cost := t.Price.Input*input + t.Price.Cached*float64(a.Cached) + t.Price.Output*float64(a.Usage.Output)
	receipt.Cost = cost / perMillion
	return receipt
}

// fail returns the outcomes of a call that brought no answer. R is nil if it was not sent.
//
// Only an item that was asked alone can fail: a call of several is split in two. And an item fails for good only
// when no other target is left to try.
func (e *Executor) fail(q *question, r *request, f *batch.Failure) []batch.Outcome {
	n := len(q.items)
	if r != nil && e.groups() {
		e.mu.Lock()
		e.grouper.failed(n)
		e.mu.Unlock()
	}
	h := q.hint
	if n > 1 {
		h.Group = (n + 1) / 2
		return slices.Repeat([]batch.Outcome{{Failure: f, Again: true, Hint: h.encode()}}, n)
	}
	if e.groups() {
		h.Group = 1
	}
	again := r != nil && e.moveOn(r, f, &h)
	return []batch.Outcome{{Failure: f, Again: again, Hint: h.encode()}}
}

// moveOn reports whether a failed item is to be asked again at another target, and notes which in h.
func (e *Executor) moveOn(r *request, f *batch.Failure, h *hint) bool {
	if len(e.targets) == 1 {
		return false
	}
	if !f.Permanent {
		if r.items[0].Attempt < e.Attempts {
			return false
		}
		// Its attempts are used up, so a further target's tries are counted here.
		h.Tries++
		if len(h.Skip) > 0 && h.Tries < e.Attempts {
			return true
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	skip, left := slices.Clone(h.Skip), false
	for _, t := range e.targets {
		switch {
		case slices.Contains(skip, t.Name):
		case t == r.target, !f.Permanent && !t.Fallback: // The attempts were spread over all of those.
			skip = append(skip, t.Name)
		case t.stopped == nil:
			left = true
		}
	}
	if left {
		*h = hint{Group: h.Group, Skip: skip}
	}
	return left
}

// cutOff returns the outcomes of an answer that ended at its cap.
func (e *Executor) cutOff(r *request, a *provider.Answer, f *batch.Failure) []batch.Outcome {
	higher := e.higherCap(r, a)
	r.hint.Cap = max(r.hint.Cap, higher)
	if higher > 0 && len(r.items) == 1 {
		return []batch.Outcome{{Failure: f, Again: true, Hint: r.hint.encode()}}
	}
	r.hint.AtCeiling = e.MaxTokens == 0 && len(r.items) == 1
	return e.fail(r.question, r, f)
}
