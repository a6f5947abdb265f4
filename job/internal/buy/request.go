package buy

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/job/internal/data/record"
	"github.com/sluice/sluice/job/internal/task"
)

const perMillion = 1e6

// A question is what one call asks, whichever target it goes to.
type question struct {
	items  []*batch.Item
	values [][]string
	// hint joins those of the items.
	hint hint
	// content is all of a request to a model but its cap. Ids are set if it is a pack.
	content provider.Request
	ids     []string
	packed  bool
	// budgetLeft is what the budget could give to this call.
	budgetLeft float64
	// requests has the question as it would go to each target that may take it.
	requests []*request
}

// A request is a question in one target's format.
type request struct {
	*question
	target *target
	codecs *codecs
	// codec and sent are what made the body, if the task is for a model.
	codec *provider.Codec
	sent  provider.Request
	http  *http.Request
	body  []byte
	info  provider.Call
	call  *send.Call
	made  time.Time

	outputCap int
	// capChosen is set if the cap is the executor's own, and ownCap if it is that of a ready-made request.
	capChosen, ownCap bool
	// estimate is the size of the prompt in tokens, of which the provider's limits do not count free.
	estimate, free int
	// worst is the most that the request can cost.
	worst float64
}

// newQuestion reads the items. A [*batch.Failure] concerns only them.
func (e *Executor) newQuestion(items []*batch.Item) (*question, error) {
	asked := e.Task
	q := &question{items: items, hint: decodeHint(items[0].Hint), budgetLeft: math.Inf(1)}
	for _, item := range items {
		values, err := asked.Values(item.Data)
		if _, unreadable := errors.AsType[*record.FaultError](err); unreadable {
			return q, e.failure(CauseUnreadable, err.Error(), nil, true)
		}
		if err != nil {
			return q, &batch.StopError{Err: err}
		}
		q.values = append(q.values, values)
		q.hint.Cap = max(q.hint.Cap, decodeHint(item.Hint).Cap)
	}
	switch {
	case asked.Kind == task.Embedding:
		for _, values := range q.values {
			q.content.Texts = append(q.content.Texts, asked.Text(values))
		}
	case asked.Kind == task.Prompt && len(items) > 1:
		q.packed = true
		q.content.Text, q.ids = pack.Encode(pack.Columns(asked.Columns()), q.values)
	case asked.Kind == task.Prompt:
		q.content.Text = asked.Text(q.values[0])[len(asked.SharedText()):]
		var err error
		if q.content.Media, err = asked.Media(items[0].Key, items[0].Data); err != nil {
			return q, e.failure(CauseAttachment, err.Error(), nil, true)
		}
	}
	return q, nil
}

// encodeAll makes a request for each target that is in use and has not failed these items.
func (e *Executor) encodeAll(q *question) error {
	e.mu.Lock()
	usable := slices.DeleteFunc(slices.Clone(e.targets), func(t *target) bool { return t.stopped != nil })
	stopped := e.targets[0].stopped
	e.mu.Unlock()
	if len(usable) == 0 {
		return &batch.StopError{Err: stopped}
	}
	skipped := func(t *target) bool { return slices.Contains(q.hint.Skip, t.Name) }
	if untried := slices.DeleteFunc(slices.Clone(usable), skipped); len(untried) > 0 {
		usable = untried
	}
	var failure error
	for _, t := range usable {
		r, err := e.encode(q, t)
		if err != nil {
			failure = err
			continue
		}
		q.requests = append(q.requests, r)
	}
	if len(q.requests) == 0 {
		return failure
	}
	return nil
}

// encode makes the request for one target.
func (e *Executor) encode(q *question, t *target) (*request, error) {
	r := &request{question: q, target: t, made: time.Now()}
	var err error
	switch e.Task.Kind {
	case task.Custom:
		err = e.encodeCustom(r)
	case task.Ready:
		err = e.encodeReady(r)
	default:
		err = e.encodeForModel(r)
	}
	return r, err
}

func (r *request) setBody(from task.Request) {
	r.http = &http.Request{Method: from.Method, URL: from.URL, Header: r.target.Header}
	r.body = from.Body
	r.info = provider.Inspect(r.http, r.body)
	r.estimate, r.outputCap = r.info.Input, r.info.Output
	r.worst = r.target.Price.most(max(r.estimate, len(r.body)), r.outputCap, 1)
}

// most returns the cost of so many tokens, with all the input written to a cache.
func (p Price) most(input, output int, writeFactor float64) float64 {
	return (max(p.Input*max(writeFactor, 1), p.Cached)*float64(input) + p.Output*float64(output)) / perMillion
}

func (e *Executor) encodeCustom(r *request) error {
	from, err := e.Task.CustomRequest(r.values[0])
	if err != nil {
		return e.failure(provider.CauseBadRequest, err.Error(), nil, true)
	}
	r.setBody(from)
	if from.Method == http.MethodPost && r.http.Header.Get("Idempotency-Key") == "" {
		key := sha256.Sum256(append([]byte(e.JobID), r.items[0].Key[:]...))
		r.http.Header = r.http.Header.Clone()
		// Under its canonical name, the header would make net/http repeat the call unseen when a connection drops.
		r.http.Header["idempotency-key"] = []string{hex.EncodeToString(key[:16])}
	}
	return nil
}

func (e *Executor) encodeReady(r *request) error {
	t := r.target
	from, err := e.Task.ReadyRequest(r.values[0], t.Provider, t.BaseURL, t.Model)
	if err != nil {
		return e.failure(provider.CauseBadRequest, err.Error(), nil, true)
	}
	r.setBody(from)
	r.ownCap = r.outputCap > 0 && e.MaxTokens == 0
	generates := !r.info.API.Embeds() && r.info.API != provider.Unrecognised
	if generates && (e.MaxTokens > 0 || e.Budgeted && !r.ownCap) {
		e.mu.Lock()
		outputCap := e.capFor(r, r.estimate, r.worst)
		e.mu.Unlock()
		from.Body = r.info.WithCap(r.body, outputCap)
		r.capChosen = e.MaxTokens == 0
		r.setBody(from)
	}
	return nil
}

func (e *Executor) encodeForModel(r *request) error {
	t := r.target
	e.mu.Lock()
	r.codecs = t.codecs
	e.mu.Unlock()
	r.codec, r.sent = r.codecs.single, r.content
	if r.packed {
		r.codec = r.codecs.packed
	}

	// Media cost by their pixels and pages. No token of text is shorter than a byte.
	size := r.codecs.sizes[kindOf(r.packed)]
	text := len(r.sent.Text)
	for _, t := range r.sent.Texts {
		text += len(t) + bytesPerToken
	}
	r.estimate = size.tokens + (text+bytesPerToken-1)/bytesPerToken
	most := size.bytes + text
	for _, medium := range r.sent.Media {
		estimate, highest, err := r.codec.MediumTokens(medium)
		if err != nil {
			return e.failure(CauseAttachment, err.Error(), nil, true)
		}
		r.estimate += estimate
		most += highest
	}

	writeFactor := r.codec.Caching().WriteFactor
	if e.Task.Kind == task.Prompt {
		e.mu.Lock()
		r.sent.Cap = e.capFor(r, r.estimate, t.Price.most(most, 0, writeFactor))
		r.sent.Cache, r.free = t.cache.on, t.cache.freeTokens(r.packed)
		e.mu.Unlock()
		r.outputCap = r.codec.Cap(r.sent)
		r.capChosen = e.MaxTokens == 0 && r.outputCap == r.sent.Cap
	}
	r.body = r.codec.Encode(r.sent)
	r.http, r.info = r.codecs.http, r.codecs.info
	r.info.Input, r.info.Output = r.estimate, r.outputCap*size.choices
	r.worst = t.Price.most(most, r.info.Output, writeFactor)
	return nil
}

// dropMedia lets go of the files, which the bodies now hold, and returns the size of those.
func (q *question) dropMedia() (bytes int64) {
	for i := range q.content.Media {
		q.content.Media[i].Data = nil
	}
	for _, r := range q.requests {
		bytes += int64(len(r.body))
	}
	return bytes
}

// sendable returns the request as the attempt loop takes it.
func (e *Executor) sendable(r *request, call *batch.Call) *send.Call {
	t := r.target
	r.call = e.newCall(t, r.http, r.body, r.info)
	r.call.Cost.Input = max(r.estimate-r.free, 1)
	r.call.Concurrency, r.call.Fallback = t.concurrency, t.Fallback
	r.call.CanSpareAttempt = call.Attempt == 1 && e.Attempts >= batch.DefaultAttempts
	if e.hasControl(t) {
		r.call.Control = func() send.Control { return e.control(r, call) }
	}
	return r.call
}

func (e *Executor) newCall(t *target, req *http.Request, body []byte, info provider.Call) *send.Call {
	return &send.Call{
		Sender: t.Sender, Request: req, Body: body, Info: info,
		Cost: sluice.Request{
			Input: info.Input, Output: info.Output, Model: info.Model,
			Priority: e.Priority, Charging: info.Provider.Charging,
		},
		Observe: t.observe,
	}
}

func (q *question) requestOf(call *send.Call) *request {
	return q.requests[slices.IndexFunc(q.requests, func(r *request) bool { return r.call == call })]
}

// again returns the outcomes that ask the same items once more, at no attempt.
func (q *question) again() []batch.Outcome {
	outcomes := make([]batch.Outcome, len(q.items))
	for i, item := range q.items {
		outcomes[i] = batch.Outcome{Again: true, Hint: item.Hint}
	}
	return outcomes
}
