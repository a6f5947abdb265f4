package buy

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/job/internal/task"
)

var errEmpty = errors.New("the answer is empty")

// concludeAnswer reads a reply that the provider calls a success.
func (e *Executor) concludeAnswer(r *request, body []byte) (c conclusion) {
	var a provider.Answer
	var truncation string
	if r.codec != nil {
		a = r.codec.Answer(r.sent, body)
		truncation, _ = r.codec.Truncated(r.sent, a)
	} else {
		a = r.info.Answer(body)
	}
	c.receipt = r.receipt(&a)
	c.recall = e.noteCache(r, &a)

	fail := func(cause, message string, permanent bool) conclusion {
		c.outcomes = e.fail(r.question, r, e.failure(cause, message, body, permanent))
		return c
	}
	switch {
	case a.Refusal != "":
		return fail(provider.CauseRefused, a.Refusal, true)
	case truncation != "":
		return fail(provider.CauseTooLong, truncation, true)
	case a.CutOff && !r.ownCap:
		message := "the answer was cut off at the output cap"
		if r.outputCap > 0 {
			message += fmt.Sprintf(" of %d tokens", r.outputCap)
		}
		c.outcomes = e.cutOff(r, &a, e.failure(provider.CauseCutOff, message, body, true))
		return c
	case a.Unfinished != "":
		message := fmt.Sprintf("the server stopped before the answer was complete (finish reason %q)", a.Unfinished)
		return fail(provider.CauseInvalid, message, false)
	case a.OnlyThoughts && !a.CutOff:
		return fail(provider.CauseInvalid, "the model stopped while it was still thinking, and gave no answer", false)
	}

	outcomes, err := e.read(r, &a, body)
	if err != nil {
		formChanged := !errors.Is(err, pack.ErrIDs) && e.noteInvalid(r)
		if formChanged {
			c.outcomes, c.recall = r.again(), true
			return c
		}
		return fail(provider.CauseInvalid, err.Error(), false)
	}
	c.outcomes, c.valid = outcomes, true
	c.recall = e.noteAnswer(r, &a, outcomes) || c.recall
	if r.packed {
		e.beginChecks(r, outcomes)
	}
	return c
}

// read returns the outcomes of a whole answer, of which at least one is valid.
func (e *Executor) read(r *request, a *provider.Answer, body []byte) ([]batch.Outcome, error) {
	switch {
	case r.packed:
		return e.readPack(r, a.Text, body)
	case e.Task.Kind == task.Embedding:
		if len(a.Vectors) != len(r.items) {
			return nil, errors.New("the reply does not have one vector for each text")
		}
		outcomes := make([]batch.Outcome, len(a.Vectors))
		for i, vector := range a.Vectors {
			outcomes[i] = batch.Outcome{Answered: true, Output: string(vector)}
		}
		return outcomes, nil
	}
	var output string
	var err error
	switch e.Task.Kind {
	case task.Ready:
		output = e.Secrets.RedactDistinctive(string(body))
	case task.Custom:
		output, err = e.readCustom(r, a, body)
	default:
		output, err = e.check(a.Text)
	}
	return []batch.Outcome{{Answered: true, Output: output}}, err
}

// check returns an answer as it is stored, if it is valid.
func (e *Executor) check(text string) (string, error) {
	text = e.Secrets.RedactDistinctive(text)
	switch {
	case strings.TrimSpace(text) == "":
		return "", errEmpty
	case e.Task.Answers != nil:
		return e.Task.Answers.Read(text)
	}
	return text, nil
}

func (e *Executor) readCustom(r *request, a *provider.Answer, body []byte) (string, error) {
	output := a.Text
	if path := e.Task.Extract; path != "" {
		value := gjson.GetBytes(body, path)
		switch {
		case !value.Exists() || !gjson.ValidBytes(body):
			return "", errors.New("the reply has nothing at " + path)
		case value.Type == gjson.String && e.Task.Answers == nil:
			return e.Secrets.RedactKnown(value.Str), nil // Some APIs echo the request.
		}
		output = value.Raw
	} else if r.info.API == provider.Unrecognised && !gjson.ValidBytes(body) {
		return "", errors.New("the reply is not JSON")
	}
	return e.check(e.Secrets.RedactKnown(output))
}

// readPack asks again, alone, for the rows whose answer is invalid.
func (e *Executor) readPack(r *request, text string, body []byte) ([]batch.Outcome, error) {
	answers, err := pack.Decode(text, r.ids)
	if err != nil {
		return nil, err
	}
	outcomes, valid := make([]batch.Outcome, len(answers)), false
	for i, answer := range answers {
		text := answer.Raw
		if answer.Type == gjson.Null || answer.Type == gjson.String && e.Task.Answers == nil {
			text = answer.Str
		}
		var output string
		output, err = e.check(text)
		if err != nil {
			failure := e.failure(provider.CauseInvalid, err.Error(), body, false)
			outcomes[i] = batch.Outcome{Failure: failure, Again: true, Hint: hint{Group: 1}.encode()}
			continue
		}
		outcomes[i], valid = batch.Outcome{Answered: true, Output: output}, true
	}
	if !valid {
		return nil, err
	}
	return outcomes, nil
}

func (e *Executor) noteCache(r *request, a *provider.Answer) (recall bool) {
	if e.Task.Kind != task.Prompt {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return r.target.cache.learn(r, a, e.shared[kindOf(r.packed)])
}

// noteAnswer learns from a valid answer, and reports whether the calls that wait should be formed anew.
func (e *Executor) noteAnswer(r *request, a *provider.Answer, outcomes []batch.Outcome) (recall bool) {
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
	e.proveForm(r)
	e.grouper.succeeded(rows)
	if e.Task.Kind == task.Embedding {
		e.grouper.vectorBytes = len(outcomes[0].Output)
		return false
	}
	if a.Usage.Input == 0 {
		return first && e.Pack == AutoPack
	}
	t.lengthsOf(r.packed).add(a.Usage, rows)
	// A call that waits with several times the cap that it would get now would take as many calls' quota.
	if r.capChosen && t.usualCap(r.packed, rows)*3 < 2*t.offeredCap[kindOf(r.packed)]*rows {
		t.offeredCap[kindOf(r.packed)] = 0
		return true
	}
	return first && e.Pack == AutoPack
}
