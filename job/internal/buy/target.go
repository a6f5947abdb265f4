package buy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/codec"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/job/internal/task"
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

// memoryName tells apart two servers that have the same model.
func (t *Target) memoryName() string {
	if u, err := url.Parse(t.BaseURL); err == nil && u.Host != "" {
		return fmt.Sprintf("%s at %.4x", t.Name, sha256.Sum256([]byte(u.Host)))
	}
	return t.Name
}

// A target is a Target with what has been learned about it.
type target struct {
	Target
	config      *Config
	concurrency *send.Concurrency

	// mu is the executor's, and guards the rest.
	mu *sync.Mutex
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

	// These are as in a [TargetStatus].
	answers, refused int
	controls         int
	controlCost      float64
	message          string

	// stopped says why the target is out of use, or is nil.
	stopped error
	// lastAnswered is the last request of a custom task that worked.
	lastAnswered *url.URL
}

func (e *Executor) newTarget(given Target, remembered targetMemory, rows int) (*target, error) {
	t := &target{
		Target: given, config: &e.Config, mu: &e.mu,
		concurrency: send.NewConcurrency(e.Timeout, len(given.Limits) > 0),
		codecs:      map[codec.Form]*codecs{}, markup: 1,
		caps: capChooser{
			closedRow: e.closedOutput(), budgeted: e.Budgeted, reasons: remembered.Reasons,
			lengths: [2]lengths{{samples: remembered.Single}, {samples: remembered.Packed}},
		},
	}
	t.quota.declare(&given)
	t.quota.left = rows

	form := &t.suspects.search.form
	*form = remembered.Form
	form.Structured = cmp.Or(e.Structured, form.Structured)
	c, err := t.codecsOf(*form)
	if err != nil || e.Task.Kind != task.Prompt {
		return t, err
	}
	t.caps.selfHosted = c.single.SelfHosted()
	t.cache = newCache(c.single.Caching(), c.sizes[rowOrPack(e.packs())].tokens, rows)
	if t.cache.on {
		t.concurrency.StartAlone()
	}
	return t, nil
}

// What is learned about calls for one row is kept apart from what is learned about packs, under these indexes.
const (
	forRow = iota
	forPack
)

func rowOrPack(packed bool) int {
	if packed {
		return forPack
	}
	return forRow
}

// observe notes what an attempt says about the target.
func (t *target) observe(event send.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.quota.account = event.Account
	if !slices.Contains(t.quota.models, event.Model) {
		t.quota.models = append(t.quota.models, event.Model)
		t.quota.read = time.Time{}
	}
	t.message = event.Message
	isRefusal := event.Outcome == sluice.Throttled || event.Outcome == sluice.Overloaded
	if isRefusal || event.Status == http.StatusTooManyRequests {
		t.refused++
	}
}

// ceiling returns the highest cap that the model and the limits allow beside a prompt.
func (t *target) ceiling(input int) int {
	return max(min(MaxCap, cmp.Or(t.suspects.search.form.MaxCap, MaxCap), t.quota.capRoom(input)), leastCap)
}

func (t *target) newCall(req *http.Request, body []byte, info provider.Call) *send.Call {
	return &send.Call{
		Sender: t.Sender, Request: req, Body: body, Info: info,
		Cost: sluice.Request{
			Input: info.Input, Output: info.Output, Model: info.Model,
			Priority: t.config.Priority, Charging: info.Provider.Charging,
		},
		Observe: t.observe,
	}
}
