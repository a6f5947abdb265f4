package buy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/codec"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/job/internal/task"
	"github.com/sluice/sluice/job/internal/task/schema"
)

// A Target is a place where answers are bought.
type Target struct {
	// Name is what users see, such as "groq/llama". It holds no secret.
	Name string
	// Provider is nil for a task that has a URL of its own.
	Provider       *provider.Provider
	BaseURL, Model string
	// Header has the key.
	Header http.Header
	// Extra is the task's, with its secrets filled in.
	Extra    []byte
	Fallback bool
	Price    Price
	// Limits are those that the Sender was told to obey.
	Limits []sluice.Limit
	// Sender is nil where nothing is to be sent.
	Sender *send.Sender
}

// A Price is the cost of a million tokens.
type Price struct {
	Input, Cached, Output float64
}

// memoryName tells apart two servers that have the same model.
func (t *Target) memoryName() string {
	if u, err := url.Parse(t.BaseURL); err == nil && u.Host != "" {
		return fmt.Sprintf("%s at %.4x", t.Name, sha256.Sum256([]byte(u.Host)))
	}
	return t.Name
}

// A target is a Target with what has been learned about it. The executor's mutex guards all that changes.
type target struct {
	Target
	concurrency *send.Concurrency
	observe     func(send.Event)

	// batched is set while its calls go to its Batch API.
	batched bool

	// codecs has those of each form that has been used.
	codecs   map[codec.Form]*codecs
	suspects suspects
	quota    quota
	caps     capChooser
	cache    cache
	// markup is the most by which the provider's own figure for a call's cost has exceeded the prices.
	markup float64

	answers, refused int
	controls         int
	controlCost      float64
	// message is what the provider said when it last gave no answer, and stopped why the target is not used.
	message string
	stopped error
	// lastAnswered is the last request of a custom task that worked.
	lastAnswered *url.URL
}

// codecs write a target's requests in one form. They never change.
type codecs struct {
	// single is for one row or for texts to embed, and packed for several rows. Either may be nil.
	single, packed *codec.Codec
	// http and info describe all their requests, and sizes the part that these have in common.
	http  *http.Request
	info  provider.Call
	sizes [2]requestSize
}

// A requestSize is that of a request with no row in it.
type requestSize struct {
	bytes, tokens int
}

func (e *Executor) newTarget(config Target, remembered targetMemory, rows int) (*target, error) {
	t := &target{
		Target: config, concurrency: send.NewConcurrency(e.Timeout, len(config.Limits) > 0),
		codecs: map[codec.Form]*codecs{}, markup: 1,
		caps: capChooser{
			closedRow: e.closedOutput(), budgeted: e.Budgeted, reasons: remembered.Reasons,
			lengths: [2]lengths{{samples: remembered.Single}, {samples: remembered.Packed}},
		},
	}
	t.observe = func(event send.Event) { e.observe(t, event) }
	t.quota.declare(&config)
	t.quota.left = rows

	form := &t.suspects.search.form
	*form = remembered.Form
	form.Structured = cmp.Or(e.Structured, form.Structured)
	c, err := e.codecsOf(t, *form)
	if err != nil || e.Task.Kind != task.Prompt {
		return t, err
	}
	t.caps.selfHosted = c.single.SelfHosted()
	t.cache = newCache(c.single.Caching(), c.sizes[kindOf(e.packs())].tokens, rows)
	if t.cache.on {
		t.concurrency.StartAlone()
	}
	return t, nil
}

// usual returns the codecs of the target's present form.
func (t *target) usual() *codecs { return t.codecs[withoutMaxCap(t.suspects.search.form)] }

// withoutMaxCap leaves out the one part of a form that codecs do not depend on.
func withoutMaxCap(form codec.Form) codec.Form {
	form.MaxCap = 0
	return form
}

// shared estimates the tokens that all the target's requests of a kind have in common, with their schema.
func (t *target) shared(packed bool) int { return t.usual().sizes[kindOf(packed)].tokens }

// codecsOf returns the codecs that write a target's requests in a form.
func (e *Executor) codecsOf(t *target, form codec.Form) (c *codecs, err error) {
	form = withoutMaxCap(form)
	if t.codecs[form] == nil {
		t.codecs[form], err = e.newCodecs(&t.Target, form)
	}
	return t.codecs[form], err
}

// What is learned about calls for one row is kept apart from what is learned about packs, under these indexes.
const (
	forRow = iota
	forPack
)

func kindOf(packed bool) int {
	if packed {
		return forPack
	}
	return forRow
}

// groups reports whether a call may have several items.
func (c *Config) groups() bool { return c.packs() || c.Task.Kind == task.Embedding }

func (c *Config) packs() bool { return c.Pack > 1 || c.Pack == AutoPack }

func (c *Config) newCodecs(t *Target, form codec.Form) (cs *codecs, err error) {
	cs = new(codecs)
	asked := c.Task
	if asked.Kind != task.Prompt && asked.Kind != task.Embedding {
		return cs, nil
	}
	settings := codec.Settings{
		BaseURL: t.BaseURL, Model: t.Model, System: asked.SystemText(), Temperature: asked.Temperature,
		Greedy: c.closedOutput() > 0 && !c.WantsVariety,
		Schema: asked.Schema, Extra: t.Extra, Embed: asked.Kind == task.Embedding, Form: form,
	}
	if asked.Kind == task.Prompt {
		settings.Shared = asked.SharedText()
	}
	if cs.single, err = codec.New(t.Provider, settings); err != nil {
		return nil, err
	}
	if c.packs() {
		settings.System, settings.Shared, settings.Schema = c.packInstructions(), "", schema.Rows(asked.Schema)
		if cs.packed, err = codec.New(t.Provider, settings); err != nil {
			return nil, err
		}
	}
	address, err := task.ParseURL(cs.single.URL)
	if err != nil {
		return nil, err
	}
	cs.http = &http.Request{Method: http.MethodPost, URL: address, Header: t.Header}
	empty := codec.Request{Cap: 1, Texts: []string{""}}
	for kind, writer := range []*codec.Codec{cs.single, cs.packed} {
		if writer != nil {
			body := writer.Encode(empty)
			cs.info = provider.Inspect(cs.http, body)
			cs.sizes[kind] = requestSize{len(body), cs.info.Input}
		}
	}
	return cs, nil
}

func (c *Config) packInstructions() string {
	outline := c.Task.Outline(pack.Columns(c.Task.Columns()))
	return pack.Instructions(c.Task.SystemText(), outline)
}

// observe notes what an attempt says about the target.
func (e *Executor) observe(t *target, event send.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	t.quota.account = event.Account
	if !slices.Contains(t.quota.models, event.Model) {
		t.quota.models = append(t.quota.models, event.Model)
		t.quota.read = time.Time{}
	}
	t.message = event.Message
	switch {
	case event.Outcome == sluice.Throttled, event.Outcome == sluice.Overloaded:
		t.refused++
	case event.Status == http.StatusTooManyRequests:
		t.refused++
	}
}

// stop takes a target out of use. It returns an error once none is left.
func (e *Executor) stop(t *target, reason error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	first := t.stopped == nil
	if first {
		t.stopped = reason
	}
	if !slices.ContainsFunc(e.targets, func(t *target) bool { return t.stopped == nil }) {
		return e.targets[0].stopped
	}
	if first {
		e.Logger.Warn("going on without "+t.Name, "reason", strings.TrimPrefix(reason.Error(), "sluice: "))
	}
	return nil
}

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
func (e *Executor) Status() []TargetStatus {
	e.refreshQuotas(true)
	e.mu.Lock()
	defer e.mu.Unlock()
	all := make([]TargetStatus, len(e.targets))
	for i, t := range e.targets {
		s := TargetStatus{
			Name: t.Name, Fallback: t.Fallback, Answers: t.answers, Refused: t.refused,
			Hold: t.quota.hold, Message: e.Secrets.Redact(t.message), Limits: t.quota.limits,
			Longest: t.caps.lengths[forRow].longest(), Controls: t.controls, ControlCost: t.controlCost,
		}
		s.Concurrency, s.Binds = t.concurrency.Limit()
		if t.stopped != nil {
			s.Stopped = t.stopped.Error()
		}
		if e.Task.Kind == task.Prompt && e.MaxTokens == 0 && !e.packs() {
			s.Cap = min(t.caps.usual(&t.quota, false, 1), t.ceiling(0))
		} else if e.Task.Kind == task.Prompt && !e.packs() && t.answers > 0 {
			s.Advice, s.Gain = t.caps.advise(&t.quota, e.MaxTokens)
		}
		all[i] = s
	}
	return all
}

// ceiling returns the highest cap that the model and the limits allow beside a prompt.
func (t *target) ceiling(input int) int {
	return max(min(MaxCap, cmp.Or(t.suspects.search.form.MaxCap, MaxCap), t.quota.capRoom(input)), leastCap)
}
