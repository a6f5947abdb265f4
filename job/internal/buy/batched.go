package buy

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/codec"
	"github.com/sluice/sluice/job/internal/task"
)

// A Batched is an executor that writes calls for its one target's Batch API, and reads their results, perhaps in
// another process. The live limits play no part in it. It is not safe for concurrent use.
type Batched struct {
	e      *Executor
	t      *target
	prices Price
}

// Batched turns the executor to a Batch API until [Batched.Close]. That API charges a share of the live price, and may
// add the discount for cached tokens to that.
func (e *Executor) Batched(share float64, addsDiscounts bool) *Batched {
	t := e.targets[0]
	e.mu.Lock()
	defer e.mu.Unlock()
	b := &Batched{e: e, t: t}
	b.prices = Price{share * t.Price.Input, share * t.Price.Cached, share * t.Price.Output}
	if !addsDiscounts {
		b.prices.Cached = b.prices.Input
	}
	t.batched, t.quota.limits = true, nil
	return b
}

// Close turns the executor back to live calls.
func (b *Batched) Close() {
	b.e.mu.Lock()
	defer b.e.mu.Unlock()
	b.t.batched, b.t.caps.binds = false, false
	b.t.quota.update(&b.t.Target, sluice.Snapshot{})
}

// SaveOnCaps brings a chosen cap down towards the answers seen so far. Each call's cap counts against the budget
// while it is out, so lower ones let more calls go at once.
func (b *Batched) SaveOnCaps(left int) {
	b.e.mu.Lock()
	defer b.e.mu.Unlock()
	b.t.caps.binds, b.t.quota.left = true, left
}

// Proven reports whether a valid answer has come, and no spot check is waiting for another.
func (b *Batched) Proven() bool {
	b.e.mu.Lock()
	defer b.e.mu.Unlock()
	return b.t.answers > 0 && !b.e.Check.isOpen()
}

// Err is [Executor.Err].
func (b *Batched) Err() error { return b.e.Err() }

// A BatchCall is one call of a batch.
type BatchCall struct {
	// Items is how many of the ready items it asks.
	Items int
	// Rejected, if set, has their outcomes, because they cannot be sent.
	Rejected []engine.Outcome

	URL   *url.URL // It is where the call would go live.
	Body  []byte
	Model string
	// Tokens estimates its prompt, and Worst is the most that it can cost.
	Tokens int
	Worst  float64
	// Memo is for [Batched.Conclude].
	Memo string
}

// A memo is what the reading of a result needs to know about its request. Journals hold memos.
type memo struct {
	Form      codec.Form `json:"form,omitzero"`
	Cap       int        `json:"cap,omitzero"`
	CapChosen bool       `json:"chosen,omitzero"`
	OwnCap    bool       `json:"own,omitzero"`
	Tokens    int        `json:"in,omitzero"`
	Trial     bool       `json:"trial,omitzero"`
	// IDs are those of a pack's rows.
	IDs []string `json:"ids,omitzero"`
}

// Encode makes the next call from the first of the ready items. It has no items if the next must wait for one of
// the calls that are out.
func (b *Batched) Encode(ready []*engine.Item, budgetLeft float64, callsOut int) (BatchCall, error) {
	e := b.e
	e.mu.Lock()
	most := e.takeForSearch(ready[0].Key, engine.Activity{Running: callsOut, InFlight: callsOut})
	call := BatchCall{Items: min(e.take(ready, most, 0), len(ready))}
	e.mu.Unlock()
	if call.Items == 0 {
		return call, nil
	}
	q, err := e.newQuestion(ready[:call.Items])
	var r *request
	if err == nil && !q.mayGoTo(b.t) {
		err = errTargetGone
	}
	if err == nil {
		q.budgetLeft = budgetLeft
		r, err = b.t.encode(q, b.prices)
	}
	if failure, is := errors.AsType[*engine.Failure](err); is {
		call.Rejected = e.reject(q.items, failure)
		return call, nil
	} else if err != nil {
		return call, err
	}

	m := memo{Cap: r.outputCap, CapChosen: r.chosenCap > 0, OwnCap: r.ownCap, Tokens: r.estimate, IDs: r.ids}
	m.Form, m.Trial = r.form, r.isTrial
	text, _ := json.Marshal(m) // It holds only texts and numbers.
	call.URL, call.Body, call.Model = r.http.URL, r.body, r.info.Model
	call.Tokens, call.Worst, call.Memo = r.estimate, r.worst, string(text)
	return call, nil
}

// Fail returns the outcomes of items whose call was turned away by itself.
func (b *Batched) Fail(items []*engine.Item, cause, message string) []engine.Outcome {
	return b.e.reject(items, b.e.failure(cause, message, nil, true))
}

// Conclude reads the reply to a call of a batch for an endpoint, such as "/v1/embeddings". An error says that no
// call can work, and comes with no outcomes.
func (b *Batched) Conclude(
	call *engine.RemoteCall, endpoint string, status int, body []byte,
) ([]engine.Outcome, engine.Receipt, error) {
	r, err := b.restore(call, endpoint)
	if err != nil {
		return nil, engine.Receipt{}, err
	}
	resp := &response{Reply: r.info.Read(status, nil, body, time.Now()), status: status, body: body}
	resp.providerFault = resp.Class == provider.RateLimited || resp.Class == provider.Overloaded
	c := b.e.conclude(r, resp)
	if c.err == nil {
		b.e.followSearchRow(call.Items[0].Key, c.outcomes)
	}
	return c.outcomes, c.receipt, c.err
}

// restore returns a request as far as it is needed to read its reply.
func (b *Batched) restore(call *engine.RemoteCall, endpoint string) (*request, error) {
	e := b.e
	var m memo
	if err := json.Unmarshal([]byte(call.Memo), &m); err != nil {
		return nil, errors.New("the journal's record of a batch is damaged")
	}
	q := &question{items: call.Items, hint: decodeHint(call.Items[0].Hint), ids: m.IDs}
	r := b.t.newRequest(q, b.prices)
	r.outputCap, r.ownCap, r.sent.Cap, r.estimate, r.worst = m.Cap, m.OwnCap, m.Cap, m.Tokens, call.Worst
	r.shape = shape{form: m.Form, size: len(call.Items), packed: m.IDs != nil, isTrial: m.Trial}
	if m.CapChosen {
		r.chosenCap = m.Cap
	}
	if e.Task.Kind == task.Ready {
		r.http = &http.Request{Method: http.MethodPost, URL: &url.URL{Path: endpoint}}
		r.info = provider.Call{Provider: b.t.Provider, API: provider.Recognise(r.http)}
		return r, nil
	}

	var err error
	e.mu.Lock()
	r.codecs, err = b.t.codecsOf(m.Form)
	e.mu.Unlock()
	if err != nil {
		return nil, err
	}
	r.codec, r.http, r.info = r.codecs.single, r.codecs.http, r.codecs.info
	if r.packed && r.codecs.packed != nil { // This run need not pack as the one that sent the call did.
		r.codec = r.codecs.packed
	}
	if e.Task.Kind == task.Embedding {
		r.sent.Texts = make([]string, len(call.Items))
	} else if values, err := e.Task.Values(call.Items[0].Data); err == nil && !r.packed {
		r.sent.History, r.sent.Text = e.Task.Turns(values)
	}
	return r, nil
}
