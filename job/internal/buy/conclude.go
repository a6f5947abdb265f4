package buy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/job/internal/task"
)

const (
	// maxRowWait bounds how long a server error may put off one row.
	maxRowWait = time.Minute
	// After a conflict under its idempotency key, a row waits so long for each attempt that it has had.
	conflictWait = 15 * time.Second
)

// A conclusion is what a reply means for a call's items and for the job.
type conclusion struct {
	outcomes []engine.Outcome
	receipt  engine.Receipt
	// err ends the run.
	err error
	// valid is set if an item was answered.
	valid bool
	// recall is set if the calls that wait should be formed anew.
	recall bool
}

// A response is what a provider has said to a request, live or in a batch.
type response struct {
	provider.Reply
	status int
	body   []byte
	// These are as in [send.Result].
	providerFault, unjudged, expired bool
}

// concludeLive reads the last attempt at a live request.
func (e *Executor) concludeLive(r *request, result *send.Result) conclusion {
	if result.Err != nil {
		return e.continueCheck(r, e.concludeNoReply(r, result))
	}
	return e.conclude(r, &response{
		Reply: result.Reply, status: result.Response.StatusCode, body: result.Body,
		providerFault: result.ProviderFault, unjudged: result.Unjudged, expired: result.Expired,
	})
}

// conclude reads a response.
func (e *Executor) conclude(r *request, resp *response) conclusion {
	if resp.Class != provider.Answered {
		return e.continueCheck(r, e.concludeRejection(r, resp))
	}
	return e.continueCheck(r, e.concludeAnswer(r, &resp.Reply, resp.body))
}

// continueCheck hands the outcome of a lone row to the spot check. A verdict may change the size of all calls.
func (e *Executor) continueCheck(r *request, c conclusion) conclusion {
	if c.err != nil || len(r.items) > 1 || !e.Check.noteAlone(r.items[0], &c.outcomes[0]) {
		return c
	}
	for _, t := range e.targets {
		t.concurrency.Restart()
	}
	c.recall = true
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
		return e.giveUpOn(r, r.target.waitError(err))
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
		return conclusion{err: &engine.StopError{Err: err}}
	}
	return conclusion{outcomes: r.again(), recall: true}
}

// concludeRejection deals with a reply that is no answer.
func (e *Executor) concludeRejection(r *request, resp *response) (c conclusion) {
	reply := &resp.Reply
	message := cmp.Or(reply.Message, http.StatusText(resp.status))
	if u := r.http.URL; reply.Cause == provider.CauseWrongPath && e.Task.Kind != task.Custom {
		// The user has seen only part of this address.
		message += fmt.Sprintf(" (at %s://%s%s)", u.Scheme, u.Host, u.EscapedPath())
	}
	permanent := reply.Class == provider.BadCall || reply.Class == provider.BadAccount
	failure := e.failure(reply.Cause, message, resp.body, permanent)
	failure.RetryAfter = min(reply.RetryAfter, maxRowWait)
	if r.hasOwnKey && resp.status == http.StatusConflict { // The server may still be at work on an earlier attempt.
		failure.Permanent, failure.RetryAfter = false, min(conflictWait*time.Duration(r.items[0].Attempt), maxRowWait)
	}

	// A provider that rejects its model's own output has generated it, and may bill it without saying how much.
	generated := reply.Cause == provider.CauseCutOff || reply.Cause == provider.CauseInvalidOutput
	if reply.UsageKnown || generated {
		c.receipt = r.receipt(reply)
	}
	if generated {
		c.recall = r.noteAccepted()
	}
	if !resp.unjudged && !resp.expired && !resp.providerFault {
		if c.outcomes = e.askAnotherWay(r, reply, resp.status); c.outcomes != nil {
			// A refusal that may be chance is no reason to disturb the other calls.
			c.recall = r.hint.Refusals == 0
			return c
		}
	}

	isBusy := reply.Class == provider.Overloaded && resp.status == http.StatusTooManyRequests &&
		r.returnsRefusals
	switch {
	case resp.unjudged:
		c.outcomes = r.again()
	case resp.expired:
		expired := errors.New("the provider has been failing for longer than the longest wait allowed")
		return e.giveUpOn(r, r.target.waitError(expired))
	case r.concernsAccount(resp):
		return e.giveUpOn(r, &AccountError{Target: r.target.Name, Cause: reply.Cause, Message: failure.Message})
	case resp.providerFault, isBusy:
		c.outcomes = r.again()
	case reply.Cause == provider.CauseCutOff:
		c.outcomes = e.cutOff(r, reply.Billed, failure)
	default:
		r.hint.Refusals = 0 // The rows may go next in a smaller call, which has its own chances.
		c.outcomes, c.recall = e.fail(r.question, r, failure), len(r.items) > 1
	}
	return c
}

// concernsAccount reports whether no call to the target can work.
func (r *request) concernsAccount(resp *response) bool {
	if resp.status == http.StatusPaymentRequired && len(r.items) > 1 {
		return false // The balance may afford a smaller call.
	}
	switch resp.Cause {
	case provider.CauseForbidden, provider.CauseWrongPath: // A firewall may turn away one text, or all.
		return resp.providerFault
	case provider.CauseUnknownModel: // A row that spells out its request names its own model.
		return r.codec != nil
	}
	ownAddress := r.codec == nil && resp.status == http.StatusNotFound
	return resp.Class == provider.BadAccount && !ownAddress
}

// reject returns the outcomes of items that cannot be sent.
func (e *Executor) reject(items []*engine.Item, f *engine.Failure) []engine.Outcome {
	outcomes := e.fail(&question{items: items, hint: decodeHint(items[0].Hint)}, nil, f)
	e.Check.noteAlone(items[0], &outcomes[0])
	return outcomes
}

// fail returns the outcomes of a call that brought no answer. The request is nil if none could be written.
//
// Only an item that was asked alone can fail: a call of several is split in two. And an item fails for good only
// when no other target is left to try.
func (e *Executor) fail(q *question, r *request, f *engine.Failure) []engine.Outcome {
	n := len(q.items)
	if r != nil && e.groups() {
		e.mu.Lock()
		e.grouper.failed(n)
		e.mu.Unlock()
	}
	h := q.hint
	if n > 1 {
		h.Group = (n + 1) / 2
		return slices.Repeat([]engine.Outcome{{Failure: f, Again: true, Hint: h.encode()}}, n)
	}
	if e.groups() {
		h.Group = 1
	}
	again := r != nil && e.moveOn(r, f, &h)
	return []engine.Outcome{{Failure: f, Again: again, Hint: h.encode()}}
}

// moveOn reports whether a failed item is to be asked again at another target, and notes which in h.
func (e *Executor) moveOn(r *request, f *engine.Failure, h *hint) bool {
	if len(e.targets) == 1 || h.Check != nil {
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
func (e *Executor) cutOff(r *request, usage sluice.Usage, f *engine.Failure) []engine.Outcome {
	higher := r.higherCap(usage)
	r.hint.Cap = max(r.hint.Cap, higher)
	if higher > 0 && len(r.items) == 1 {
		return []engine.Outcome{{Failure: f, Again: true, Hint: r.hint.encode()}}
	}
	r.hint.AtCeiling = e.MaxTokens == 0 && len(r.items) == 1
	return e.fail(r.question, r, f)
}
