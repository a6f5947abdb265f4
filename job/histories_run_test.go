package job_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/job"
)

// This file runs the commands of a history, and lets mishaps befall them.

// A command is the settings of a run.
type command struct {
	question
	place                                    place
	keyed, keepDuplicates, details, batchAPI bool
	chunk                                    bool
	pack, repeat                             int
	// These are for one run only.
	redo   bool
	sample int
	budget job.Budget
}

// A question is the settings that shape the answers, with the models that are asked.
type question struct {
	prompt, fields, models string
	messages               bool
}

const (
	openFields = "echo:text"
	// closedFields are those that the spot check of packs can compare.
	closedFields = "echo:text urgent:boolean"
	bothModels   = "ant bee"
	otherModel   = "cow"
)

func familyOf(model string) string {
	if model == otherModel {
		return otherModel
	}
	return bothModels
}

// valid returns the command without the settings that others rule out.
func (c command) valid() command {
	if c.keyed {
		c.repeat, c.chunk = 0, false
	}
	if c.messages {
		c.pack, c.chunk = 0, false
	}
	c.batchAPI = c.batchAPI && c.models != bothModels
	return c
}

func (c command) String() string {
	parts := []string{fmt.Sprintf("into %v: %q of %s", c.place, c.prompt, c.models)}
	for _, setting := range []struct {
		name  string
		value any
	}{
		{"fields", c.fields}, {"messages", c.messages}, {"key", c.keyed}, {"keep-duplicates", c.keepDuplicates},
		{"details", c.details}, {"batch-api", c.batchAPI}, {"chunk", c.chunk}, {"pack", c.pack}, {"repeat", c.repeat},
		{"redo", c.redo}, {"sample", c.sample}, {"budget", c.budget},
	} {
		if !slices.Contains([]any{"", false, 0, job.Budget{}}, setting.value) {
			parts = append(parts, fmt.Sprintf("%s %v", setting.name, setting.value))
		}
	}
	return strings.Join(parts, ", ")
}

// spec writes the input, and returns the job.
func (h *history) spec(c command) job.Spec {
	var targets []job.Target
	for model := range strings.FieldsSeq(c.models) {
		targets = append(targets, job.Target{
			Provider: "openai", Model: model, BaseURL: "http://provider.test",
			PriceIn: &historyPrice.Input, PriceCached: &historyPrice.Cached, PriceOut: &historyPrice.Output,
		})
	}
	first := targets[0]
	spec := job.Spec{
		Input: h.dir + oneOf(h, "/", "/./") + "in.csv", Out: c.place.out, Table: c.place.table, Journal: h.journal,
		Provider: first.Provider, Model: first.Model, BaseURL: first.BaseURL, Store: "memory",
		PriceIn: first.PriceIn, PriceCached: first.PriceCached, PriceOut: first.PriceOut, MaxTokens: 100,
		System: h.system, Prompt: c.prompt, Fields: strings.Fields(c.fields), Pack: job.Pack(c.pack),
		KeepDuplicates: c.keepDuplicates, BatchAPI: c.batchAPI, Redo: c.redo, Sample: c.sample, Budget: c.budget,
		Details: c.details, Repeat: c.repeat,
	}
	spec.Targets = append(spec.Targets, targets[1:]...)
	if c.place.isPostgres() {
		spec.Out = "{{env:DATABASE_URL}}"
	}
	if c.keyed {
		spec.Key = "id"
	}
	if c.messages {
		spec.Messages = "chat"
	}
	if c.chunk {
		spec.Chunk = "text=10"
	}
	if h.inParts {
		spec.Input = h.path("parts")
		writeInput(h.T, h.path("parts/0.csv"), h.rows[:len(h.rows)/2])
		writeInput(h.T, h.path("parts/1.csv"), h.rows[len(h.rows)/2:])
	} else {
		writeInput(h.T, spec.Input, h.rows)
	}
	return spec
}

func (h *history) options(c command) job.Options {
	env := map[string]string{"OPENAI_API_KEY": apiKey, "DATABASE_URL": c.place.out}
	return job.Options{Base: h.seller, Logger: slog.New(slog.DiscardHandler), Getenv: func(name string) string {
		return env[name]
	}}
}

// A mishap is what befalls a run at one of its requests.
type mishap string

const (
	noMishap mishap = ""
	drained  mishap = "stopped"
	dropped  mishap = "cancelled"
	killed   mishap = "killed"
	rivalled mishap = "joined by a second run"
)

// An attempt is a run or a retry, and what came of it.
type attempt struct {
	command
	// cause is that of a retry.
	isRetry bool
	cause   string
	mishap  mishap
	summary *job.Summary
	err     error
	// hadBatches is set if an earlier attempt may have left some out.
	hadBatches bool
	// firstSale and firstBill are the indexes of its first.
	firstSale, firstBill int
}

type starter func(context.Context, job.Options) (*job.Summary, error)

// A tripwire calls trip before one of the requests that it passes on.
type tripwire struct {
	base http.RoundTripper
	left atomic.Int64
	trip func()
}

func (w *tripwire) RoundTrip(req *http.Request) (*http.Response, error) {
	if w.left.Add(-1) == 0 {
		w.trip()
	}
	return w.base.RoundTrip(req)
}

// perform makes an attempt, and may let a mishap befall it.
func (h *history) perform(a *attempt, start starter) {
	a.firstSale, a.firstBill = len(h.seller.sold()), len(h.seller.Bills())
	ctx, cancel := context.WithCancel(h.Context())
	defer cancel()
	planned, at := noMishap, 1+h.Int64N(6)
	// After a mishap, a run may look for a batch for ten minutes.
	if h.oneIn(3) && (h.databases == nil || !a.batchAPI) {
		planned = oneOf(h, drained, drained, dropped, killed, killed, rivalled)
	}
	opts, drain := h.options(a.command), make(chan struct{})
	var rival job.Spec
	var rivalErr error
	if planned == rivalled {
		rival = h.rivalOf(a)
	}
	wire := &tripwire{base: h.seller, trip: func() {
		a.mishap = planned
		switch planned {
		case drained:
			close(drain)
		case rivalled:
			_, rivalErr = job.Run(ctx, rival, h.options(a.command))
		case dropped, killed:
			cancel()
		case noMishap:
		}
	}}
	wire.left.Store(at)
	opts.Base, opts.Drain = wire, drain
	if planned == killed && h.databases == nil {
		h.kill(a, start, &cutOff{base: h.seller, at: at, seen: h.oneIn(2), hit: make(chan struct{})})
	} else {
		a.summary, a.err = start(ctx, opts)
	}
	if a.mishap != noMishap {
		h.note("    %s at request %d", a.mishap, at)
	}
	if a.mishap == rivalled && kindOf(rivalErr) != job.Invalid {
		h.broken("a second run is refused", "with the journal %q it ended with %v", rival.Journal, rivalErr)
	}
	if a.summary != nil {
		h.note("    %+v, %d sales, error %v", a.summary.Job.Counts, len(h.seller.sold())-a.firstSale, a.err)
	}
	if a.err != nil && h.databases == nil {
		// The provider finishes what it still has, and does so when it is next looked at.
		time.Sleep(2 * batchTime)
		h.seller.BatchStats()
	}
}

// rivalOf returns the same job, or that of another container which writes the same table.
func (h *history) rivalOf(a *attempt) job.Spec {
	spec := h.spec(a.command)
	if a.keyed && !a.place.isFile() && (h.journal != "" || a.place.isPostgres()) {
		spec.Journal = h.path("rival.sluice")
	}
	return spec
}

// kill is like [rig.killAt].
func (h *history) kill(a *attempt, start starter, cut *cutOff) {
	ctx, cancel := context.WithCancel(h.Context())
	defer cancel()
	opts, ended := h.options(a.command), make(chan struct{})
	opts.Base, cut.over = cut, ctx.Done()
	go func() {
		defer close(ended)
		a.summary, a.err = start(ctx, opts)
	}()
	select {
	case <-ended:
		return
	case <-cut.hit:
	}
	synctest.Wait()
	restore := freeze(h.T, h.dir)
	cancel()
	<-ended
	restore()
	a.mishap = killed
}

func kindOf(err error) any {
	if e, is := errors.AsType[*job.Error](err); is {
		return e.Kind
	}
	return nil
}

// runAndFollowHints runs the next command. While that is refused, it does what the refusal says.
func (h *history) runAndFollowHints() {
	h.next.redo, h.next.sample, h.next.budget = h.oneIn(8), 0, job.Budget{}
	switch h.IntN(10) {
	case 0:
		h.next.sample = 1 + h.IntN(4)
	case 1:
		h.next.budget = job.Budget{Amount: 0.5 + 2*h.Float64(), PerRun: h.oneIn(2)}
	}
	followed := map[string]bool{}
	for {
		a := &attempt{command: h.next.valid()}
		h.note("run %v\n    on %v", a.command, h.describeRows())
		spec := h.spec(a.command)
		h.perform(a, func(ctx context.Context, opts job.Options) (*job.Summary, error) { return job.Run(ctx, spec, opts) })
		if a.summary != nil {
			h.checkRun(a)
			h.last = a
			return
		}
		refusal, _ := errors.AsType[*job.Error](a.err)
		if refusal == nil || refusal.Kind != job.Invalid {
			h.broken("a run starts or is refused", "%v", a.err)
		}
		h.note("    refused: %v (%s)", refusal.Err, refusal.Remedy)
		h.checkRefusal(a)
		complaint := fmt.Sprint(a.place, a.question, refusal.Err)
		if followed[complaint] {
			h.broken("a hint does what it says", "the run is refused again")
		}
		followed[complaint] = true
		h.follow(refusal.Remedy, a)
	}
}

func (h *history) describeRows() (rows []string) {
	for _, r := range h.rows {
		rows = append(rows, r.id+":"+plain(r.text))
	}
	return rows
}

// follow takes one of the ways out that a hint names.
func (h *history) follow(hint string, refused *attempt) {
	c := &h.next
	var ways []func()
	offer := func(setting string, way func()) {
		if strings.Contains(hint, "`"+setting+"`") {
			ways = append(ways, way)
		}
	}
	offer("redo", func() { c.redo = true })
	offer("key", func() { c.keyed = true })
	offer("out", func() { c.place = place{out: h.path(fmt.Sprint("out", len(h.steps), ".jsonl"))} })
	if !c.place.isFile() {
		offer("table", func() {
			c.place.table = fmt.Sprint("table", len(h.steps))
			if strings.Contains(hint, "not bought again") {
				h.promiseAnswers(refused.place, c.place)
			}
		})
	}
	if strings.Contains(hint, "give that key again") {
		ways = append(ways, func() { c.keyed = true })
	}
	if out := h.batchesOut(); out != nil && len(ways) == 0 {
		ways = append(ways, func() {
			*c = *out
			c.sample, c.budget = 0, job.Budget{}
		})
	}
	if len(ways) == 0 {
		h.broken("a hint does what it says", "it names no way out")
	}
	oneOf(h, ways...)()
}

func (h *history) retry(cause string) {
	a := &attempt{command: h.last.command, isRetry: true, cause: cause}
	a.redo, a.sample, a.budget = false, 0, job.Budget{}
	h.seller.setFilter(h.oneIn(3))
	h.note("retry %q, with the filter %t", cmp.Or(cause, "failed"), h.seller.filters)
	h.perform(a, func(ctx context.Context, opts job.Options) (*job.Summary, error) {
		return job.Retry(ctx, h.last.summary.Name, cause, func(spec *job.Spec) error {
			spec.Budget = job.Budget{}
			return nil
		}, opts)
	})
	switch {
	case a.summary != nil:
		h.checkRun(a)
	case a.err != nil:
		h.broken("a job can be retried", "%v", a.err)
	default:
		h.checkNothingToRetry(a)
	}
}
