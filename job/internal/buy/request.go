package buy

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/codec"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/job/internal/data/record"
	"github.com/sluice/sluice/job/internal/task"
)

const perMillion = 1e6

// A question is what one call asks, whichever target it goes to.
type question struct {
	items  []*engine.Item
	values [][]string
	// hint joins those of the items.
	hint hint
	// content is all of a request to a model but its cap. Ids are set if it is a pack.
	content codec.Request
	ids     []string
	// budgetLeft is what the budget could give to this call.
	budgetLeft float64
	// requests has the question as it would go to each target that may take it.
	requests []*request
}

// A request is a question in one target's format.
type request struct {
	*question
	target *target
	// prices are those of the way that it goes: live, or in a batch.
	prices Price
	shape
	codecs *codecs
	// codec and sent are what made the body, if the task is for a model.
	codec *codec.Codec
	sent  codec.Request
	http  *http.Request
	body  []byte
	info  provider.Call
	call  *send.Call
	made  time.Time

	outputCap int
	// ownCap is set if the cap is that of a ready-made request.
	ownCap bool
	// hasOwnKey is set if it carries an idempotency key that Sluice made.
	hasOwnKey bool
	// returnsRefusals is set if a 429 comes back to the executor, since the request may be at fault.
	returnsRefusals bool
	// estimate is the size of the prompt in tokens, of which the provider's limits do not count free.
	estimate, free int
	// worst is the most that the request can cost.
	worst float64
}

// newQuestion reads the items. A [*engine.Failure] concerns only them.
func (e *Executor) newQuestion(items []*engine.Item) (*question, error) {
	asked := e.Task
	q := &question{items: items, hint: decodeHint(items[0].Hint), budgetLeft: math.Inf(1)}
	for _, item := range items {
		values, err := asked.Values(item.Data)
		if _, unreadable := errors.AsType[*record.FaultError](err); unreadable {
			return q, e.failure(CauseUnreadable, err.Error(), nil, true)
		}
		if err != nil {
			return q, &engine.StopError{Err: err}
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
		q.content.Text, q.ids = pack.Encode(pack.Columns(asked.Columns()), q.values)
	case asked.Kind == task.Prompt:
		var err error
		q.content.History, q.content.Text = asked.Turns(q.values[0])
		if q.content.Media, err = asked.Media(items[0].Key, items[0].Data); err != nil {
			return q, e.failure(CauseAttachment, err.Error(), nil, true)
		}
	}
	return q, nil
}

// errTargetGone ends a spot check.
var errTargetGone = &engine.Failure{Message: "its target is not in use", Permanent: true}

// mayGoTo keeps a spot check at the target that gave the packed answer, since two models differ without packs too.
func (q *question) mayGoTo(t *target) bool {
	return q.hint.Check == nil || q.hint.Check.Target == t.Name
}

// encodeAll makes a request for each target that is in use and has not failed these items.
func (e *Executor) encodeAll(q *question) error {
	e.mu.Lock()
	usable := slices.DeleteFunc(slices.Clone(e.targets), func(t *target) bool { return t.stopped != nil })
	stopped := e.targets[0].stopped
	if len(usable) == 0 {
		e.mu.Unlock()
		return &engine.StopError{Err: stopped}
	}
	usable = slices.DeleteFunc(usable, func(t *target) bool { return !q.mayGoTo(t) })
	// A target that is being searched gets only the search's row, unless no other is left.
	searched := func(t *target) bool { return t.suspects.searching() && t.suspects.row != q.items[0].Key }
	if others := slices.DeleteFunc(slices.Clone(usable), searched); len(others) > 0 {
		usable = others
	}
	e.mu.Unlock()
	skipped := func(t *target) bool { return slices.Contains(q.hint.Skip, t.Name) }
	if untried := slices.DeleteFunc(slices.Clone(usable), skipped); len(untried) > 0 {
		usable = untried
	}
	var failure error = errTargetGone
	for _, t := range usable {
		r, err := e.encode(q, t, t.Price)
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
func (e *Executor) encode(q *question, t *target, prices Price) (*request, error) {
	r := &request{question: q, target: t, prices: prices, made: time.Now()}
	e.mu.Lock()
	r.shape = t.suspects.shapeFor(q.items[0].Key)
	r.size, r.packed = len(q.items), q.ids != nil
	var err error
	r.codecs, err = e.codecsOf(t, r.written())
	e.mu.Unlock()
	if err != nil {
		return nil, err
	}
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
	r.worst = r.prices.most(max(r.estimate, len(r.body)), r.outputCap, 1)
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
		// A server may store its first reply to a key, so each new set of attempts has its own.
		identity := append([]byte(e.jobID), r.items[0].Key[:]...)
		if round := r.items[0].Round; round > 0 {
			identity = strconv.AppendInt(identity, int64(round), 10)
		}
		key := sha256.Sum256(identity)
		r.http.Header, r.hasOwnKey = r.http.Header.Clone(), true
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
		outputCap := e.capFor(r, r.worst)
		e.mu.Unlock()
		from.Body = codec.WithCap(r.info, r.body, outputCap)
		if e.MaxTokens == 0 {
			r.chosenCap = outputCap
		}
		r.setBody(from)
	}
	return nil
}

func (e *Executor) encodeForModel(r *request) error {
	t := r.target
	r.codec, r.sent = r.codecs.single, r.content
	if r.packed {
		r.codec = r.codecs.packed
	}

	// Media cost by their pixels and pages. No token of text is shorter than a byte.
	size := r.codecs.sizes[kindOf(r.packed)]
	text := len(r.sent.OwnText())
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
	e.mu.Lock()
	markup := t.markup
	if e.Task.Kind == task.Prompt {
		r.sent.Cap = e.capFor(r, r.prices.most(most, 0, writeFactor))
		r.sent.Cache, r.free = t.cache.on, t.cache.freeTokens(r.packed)
	}
	e.mu.Unlock()
	r.outputCap = r.codec.Cap(r.sent)
	if e.MaxTokens == 0 && r.outputCap == r.sent.Cap {
		r.chosenCap = r.outputCap
	}
	r.body = r.codec.Encode(r.sent)
	r.http, r.info = r.codecs.http, r.codecs.info
	r.info.Input, r.info.Output = r.estimate, r.outputCap
	r.worst = markup * r.prices.most(most, r.info.Output, writeFactor)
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
func (e *Executor) sendable(r *request, call *engine.Call) *send.Call {
	t := r.target
	r.call = e.newCall(t, r.http, r.body, r.info)
	r.call.Cost.Input = max(r.estimate-r.free, 1)
	// The row of a search goes to another target only if its own is unavailable.
	isElsewhere := !r.isTrial && slices.ContainsFunc(r.requests, func(other *request) bool { return other.isTrial })
	r.call.Concurrency, r.call.Fallback = t.concurrency, t.Fallback && !r.isTrial || isElsewhere
	e.mu.Lock()
	r.returnsRefusals = e.hasSuspect(r) && !t.suspects.limited && r.hint.Refusals < refusalsInARow
	e.mu.Unlock()
	r.call.ReturnRefusals = r.returnsRefusals
	r.call.CanSpareAttempt = call.Items[0].Attempt == 1 && e.Attempts >= engine.DefaultAttempts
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
func (q *question) again() []engine.Outcome {
	outcomes := make([]engine.Outcome, len(q.items))
	for i, item := range q.items {
		outcomes[i] = engine.Outcome{Again: true, Hint: item.Hint}
	}
	return outcomes
}

// capFor returns the cap for a request whose prompt can cost up to inputCost.
func (e *Executor) capFor(r *request, inputCost float64) int {
	t, rows := r.target, len(r.items)
	var outputCap int
	switch {
	case e.MaxTokens > 0 && r.packed:
		return min(rows*(e.MaxTokens+pack.IDTokens)+pack.IDTokens, max(t.ceiling(r.estimate), e.MaxTokens))
	case e.MaxTokens > 0:
		return e.MaxTokens
	case r.isTrial:
		outputCap = max(min(r.chosenCap, t.quota.capRoom(r.estimate)), leastCap)
	default:
		outputCap = t.caps.choose(&t.quota, r.hint, r.packed, rows, r.estimate, t.ceiling(r.estimate))
	}
	if r.prices.Output == 0 {
		return outputCap
	}
	affordable := (r.budgetLeft/t.markup - inputCost) / r.prices.Output * perMillion
	return t.caps.withinBudget(outputCap, affordable, r.hint, r.packed, rows)
}

// againWith is like again, with a new hint for all the items.
func (q *question) againWith(h hint) []engine.Outcome {
	return slices.Repeat([]engine.Outcome{{Again: true, Hint: h.encode()}}, len(q.items))
}

// written returns the form in which the request is written. A model may give the same invalid answer to the same
// request every time, so the next is asked in other words, and by chance.
func (r *request) written() codec.Form {
	form := r.form
	if r.hint.Invalid && !r.isTrial {
		form.FullSchema, form.NoTemperature = true, true
	}
	if r.packed && r.target.caps.selfHosted { // A hosted provider would compile and cache a schema for each size.
		form.PackSize = r.size
	}
	return form
}
