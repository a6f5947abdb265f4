package buy

import (
	"net/http"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/codec"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/job/internal/task"
)

// A request is a question in one target's format.
type request struct {
	*question
	config *Config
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
	// estimate is the size of the prompt in tokens.
	estimate int
	// free is the part of it that is cached, where the provider's limits do not count that.
	free int
	// worst is the most that the request can cost.
	worst float64
}

func (t *target) newRequest(q *question, prices Price) *request {
	return &request{question: q, config: t.config, target: t, prices: prices, made: time.Now()}
}

// encode writes a question in the target's format.
func (t *target) encode(q *question, prices Price) (*request, error) {
	r := t.newRequest(q, prices)
	t.mu.Lock()
	r.shape = t.suspects.shapeFor(q.items[0].Key)
	r.size, r.packed = len(q.items), q.ids != nil
	var err error
	r.codecs, err = t.codecsOf(r.written())
	t.mu.Unlock()
	if err != nil {
		return nil, err
	}
	switch t.config.Task.Kind {
	case task.Custom:
		err = r.encodeCustom()
	case task.Ready:
		err = r.encodeReady()
	default:
		err = r.encodeForModel()
	}
	return r, err
}

// setBody takes a request that is spelt out, and reads its size and its cap from it.
func (r *request) setBody(from task.Request) {
	r.http = &http.Request{Method: from.Method, URL: from.URL, Header: r.target.Header}
	r.body = from.Body
	r.info = provider.Inspect(r.http, r.body)
	r.estimate, r.outputCap = r.info.Input, r.info.Output
	r.worst = r.prices.most(max(r.estimate, len(r.body)), r.outputCap, 1)
}

func (r *request) extent() extent { return extent{input: r.estimate, cap: r.outputCap} }

// capFor returns the cap for a request whose prompt can cost up to inputCost.
func (r *request) capFor(inputCost float64) int {
	t, rows := r.target, len(r.items)
	var outputCap int
	switch {
	case r.config.MaxTokens > 0 && r.packed:
		return min(rows*(r.config.MaxTokens+pack.IDTokens)+pack.IDTokens, max(t.ceiling(r.estimate), r.config.MaxTokens))
	case r.config.MaxTokens > 0:
		return r.config.MaxTokens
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

// higherCap returns the cap with which to ask again for an answer that was cut off, or 0 if more would not help.
func (r *request) higherCap(usage sluice.Usage) int {
	// An answer that ends well short of its cap has met the end of the context instead.
	if r.chosenCap == 0 || usage.Output > 0 && usage.Output < r.chosenCap/2 {
		return 0
	}
	t := r.target
	t.mu.Lock()
	defer t.mu.Unlock()
	higher := t.caps.higher(r.hint, usage, r.packed, len(r.items), r.chosenCap)
	if higher > r.chosenCap && len(r.items) == 1 {
		t.suspects.doubtMaxCap(r.chosenCap)
	}
	higher = min(higher, t.ceiling(r.estimate))
	if higher <= r.chosenCap {
		return 0
	}
	return higher
}
