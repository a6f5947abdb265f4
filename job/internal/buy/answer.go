package buy

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/codec"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/job/internal/task"
)

var errEmpty = errors.New("the answer is empty")

// concludeAnswer reads a reply that the provider calls a success.
func (e *Executor) concludeAnswer(r *request, reply *provider.Reply, body []byte) (c conclusion) {
	var a codec.Answer
	var dropped string
	if r.codec != nil {
		a = r.codec.Read(r.sent, body)
		dropped = r.codec.Dropped(r.sent, a, reply.Billed.Input)
	} else {
		a = codec.Read(r.info, body)
	}
	c.receipt = r.receipt(reply)
	formChanged, learned := r.noteAccepted(), e.noteReply(r, reply, &a)
	c.recall = formChanged || learned
	fail := func(cause, message string, permanent bool) conclusion {
		c.outcomes = e.fail(r.question, r, e.failure(cause, message, body, permanent))
		return c
	}
	switch {
	case a.Refusal != "":
		return fail(provider.CauseRefused, a.Refusal, true)
	case dropped != "" && len(r.sent.Media) > 0:
		return fail(CauseAttachment, dropped, true)
	case dropped != "":
		return fail(provider.CauseTooLong, dropped, true)
	case r.isCutOff(reply, &a):
		message := "the answer was cut off at the output cap"
		if r.outputCap > 0 {
			message += fmt.Sprintf(" of %d tokens", r.outputCap)
		}
		c.outcomes = e.cutOff(r, reply.Billed, e.failure(provider.CauseCutOff, message, body, true))
		return c
	case a.Unfinished != "":
		message := fmt.Sprintf("the server stopped before the answer was complete (finish reason %q)", a.Unfinished)
		return fail(provider.CauseInvalid, message, false)
	case a.OnlyThoughts && !a.CutOff:
		return fail(provider.CauseInvalid, "the model stopped while it was still thinking, and gave no answer", false)
	}

	outcomes, err := e.read(r, &a, body)
	if err != nil {
		r.hint.Invalid = !errors.Is(err, pack.ErrIDs)
		return fail(provider.CauseInvalid, err.Error(), r.noteInvalid(a.Text))
	}
	if e.Details {
		outcomes[0].Details = e.details(&a)
	}
	c.outcomes, c.valid = outcomes, true
	c.recall = e.noteAnswer(r, reply.Billed, outcomes) || c.recall
	if r.packed {
		e.Check.notePack(r.items[0].Key, r.target.Name, outcomes)
	}
	return c
}

// noteInvalid notes an invalid answer in the request's hint, and reports whether the same bytes got the same answer
// the last time. Such a server does not sample, so further attempts would be in vain. An empty answer may be a
// passing fault, and the bytes of a batch's request are not known.
func (r *request) noteInvalid(answer string) (repeated bool) {
	if r.codec == nil || len(r.items) > 1 || r.body == nil || strings.TrimSpace(answer) == "" {
		return false
	}
	last := r.hint.Exchange
	r.hint.Exchange = xxhash.Sum64(slices.Concat(r.body, []byte(answer)))
	return r.hint.Exchange == last
}

// details returns what is kept of a reply besides its answers.
func (c *Config) details(a *codec.Answer) string {
	if a.Thoughts == "" && a.Logprobs == "" {
		return ""
	}
	text, _ := json.Marshal(struct { // The logprobs are from a reply that is valid JSON.
		Reasoning string          `json:"reasoning,omitzero"`
		Logprobs  json.RawMessage `json:"logprobs,omitempty"`
	}{a.Thoughts, json.RawMessage(a.Logprobs)})
	return c.Secrets.RedactDistinctive(string(text))
}

// isCutOff goes by the figures as well as the finish reason, since a gateway may say that all went well. A ready-made
// request may end at its own cap, and JSON shows by itself that it is whole.
func (r *request) isCutOff(reply *provider.Reply, a *codec.Answer) bool {
	wantsJSON := r.codec != nil && (r.packed || r.config.Task.Answers != nil)
	if r.ownCap || wantsJSON && gjson.Valid(a.Text) && gjson.Parse(a.Text).Type == gjson.JSON {
		return false
	}
	return a.CutOff || r.codec != nil && r.outputCap > 0 && reply.Billed.Output == r.outputCap
}

// read returns the outcomes of a whole answer, of which at least one is valid.
func (e *Executor) read(r *request, a *codec.Answer, body []byte) ([]engine.Outcome, error) {
	switch {
	case r.packed:
		return r.readPack(a.Text, body)
	case e.Task.Kind == task.Embedding:
		e.mu.Lock()
		defer e.mu.Unlock()
		return e.vectors.read(a.Vectors, len(r.items), r.codec.VectorBytes())
	}
	var output string
	var err error
	switch e.Task.Kind {
	case task.Ready:
		output = e.Secrets.RedactDistinctive(string(body))
	case task.Custom:
		output, err = r.readCustom(a, body)
	default:
		output, err = e.checkAnswer(a.Text)
	}
	return []engine.Outcome{{Answered: true, Output: output}}, err
}

// noteReply learns from any reply with an answer in it, and reports whether the calls that wait should be formed anew.
func (e *Executor) noteReply(r *request, reply *provider.Reply, a *codec.Answer) (recall bool) {
	if r.codec == nil {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	t := r.target
	recall = len(r.items) > 1 && e.grouper.noteCount(r.estimate, reply.Billed.Input)
	if e.Task.Kind != task.Prompt {
		return recall
	}
	// No token is shorter than a byte, so more of them than that are thoughts which the reply does not show.
	if a.Thoughts != "" || a.OnlyThoughts || reply.Billed.Output > len(a.Text)+leastCap {
		recall = recall || t.caps.expectsBrief()
		t.caps.reasons = true
	}
	return t.cache.learn(r, reply, t.shared(r.packed)) || recall
}

// noteAnswer learns from a valid answer, and reports whether the calls that wait should be formed anew.
func (e *Executor) noteAnswer(r *request, usage sluice.Usage, outcomes []engine.Outcome) (recall bool) {
	t, rows := r.target, len(r.items)
	e.mu.Lock()
	defer e.mu.Unlock()
	first := t.answers == 0
	for _, o := range outcomes {
		if o.Answered {
			t.answers++
		}
	}
	t.lastAnswered = r.http.URL
	if first && r.hint.Invalid && r.codec != nil && !t.suspects.searching() { // Only the whole schema has worked.
		form := t.suspects.search.form
		form.FullSchema = true
		if _, err := t.codecsOf(form); err == nil {
			t.suspects.search.form = form
		}
	}
	e.grouper.succeeded(rows)
	if usage.Input > 0 && e.Task.Kind != task.Embedding {
		recall = t.caps.noteAnswer(&t.quota, usage, r.packed, rows) && r.chosenCap > 0
	}
	return recall || first && e.Pack == AutoPack
}
