package job_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

var (
	firstHistory = flag.Int("first-history", 0, "the seed of the first history in TestHistories")
	historyCount = flag.Int("histories", 60, "how many histories TestHistories goes through")
)

const (
	stepsInHistory = 8
	// One history in so many writes to PostgreSQL, and so takes real time.
	postgresEvery = 20
	// batchTime is how long a batch takes in fake time.
	batchTime = 3 * time.Second
)

// TestHistories does what users do to a job over time, drawn by a seed: it changes the settings, the input and the
// destination, works in the table, loses the journal, stops, kills, retries and follows hints. After each run it
// checks what the manual promises. The model of those promises is in histories_model_test.go.
//
// To go through one history again, give -first-history SEED -histories 1.
func TestHistories(t *testing.T) {
	t.Parallel()
	var inRealTime []int
	for seed := *firstHistory; seed < *firstHistory+*historyCount; seed++ {
		if seed%postgresEvery == 0 {
			inRealTime = append(inRealTime, seed)
			continue
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { newHistory(t, seed, nil).live() })
		})
	}
	if inRealTime == nil {
		return
	}
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		first := testserver.StartPostgres(t).URL
		place{out: first}.exec(t, "CREATE DATABASE second")
		second := strings.Replace(first, "/postgres?", "/second?", 1)
		for _, seed := range inRealTime {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				var databases []string
				for _, url := range []string{first, second} {
					place{out: url}.exec(t, "CREATE SCHEMA seed%d", seed)
					databases = append(databases, fmt.Sprintf("%s&schema=seed%d", url, seed))
				}
				newHistory(t, seed, databases).live()
			})
		}
	})
}

// A history is one user's dealings with one job.
type history struct {
	*testing.T
	*rand.Rand
	seed   int
	dir    string
	seller *seller
	steps  []string

	// These stay the same throughout. The journal is empty for the default, and databases is nil in fake time.
	journal, system, soloModel string
	inParts                    bool
	databases                  []string
	places                     []place
	// habits are what the user does between runs.
	habits []func()

	// next is what the user would run now, on these rows.
	next   command
	rows   []inputRow
	lastID int
	// last is what a retry would go on with, if anything.
	last *attempt
	model
}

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

func newHistory(t *testing.T, seed int, databases []string) *history {
	h := &history{T: t, Rand: rand.New(rand.NewPCG(uint64(seed), 0)), seed: seed, dir: t.TempDir(), databases: databases}
	h.model = newModel()
	c := config{Seed: uint64(seed), Batches: &sluicetest.Batches{}}
	if databases == nil {
		c.MinLatency, c.MaxLatency, c.Batches.Duration = 50*time.Millisecond, 400*time.Millisecond, batchTime
	}
	h.seller = newSeller(c)
	h.soloModel, h.inParts = oneOf(h, "ant", "bee"), h.oneIn(5)
	if !h.oneIn(3) {
		h.journal = h.path("job.sluice")
	}
	if h.oneIn(5) {
		h.system = words(150) // It is long enough to be cached.
	}
	h.places = []place{{h.path("a.db"), "results"}, {h.path("a.db"), "other"}, {h.path("b.db"), "results"}}
	if databases != nil {
		h.places = []place{{databases[0], "results"}, {databases[0], "other"}, {databases[1], "results"}}
	}
	h.places = append(h.places, place{out: h.path(oneOf(h, "out.jsonl", "out.csv"))})
	h.next = command{
		question: question{prompt: "First: {{text}}", models: h.soloModel},
		place:    oneOf(h, h.places...), keyed: !h.oneIn(3),
	}
	// A user who does a few things often comes to rarer states than one who does everything now and then.
	h.habits = []func(){h.changeInput}
	for range 3 {
		oneOf(h, h.changesOfCommand()...)()
		h.habits = append(h.habits, oneOf(h, h.changesOfCommand()...),
			oneOf(h, h.changeInput, h.changePlace, h.workInTable, h.loseJournal, h.runElsewhere))
	}
	h.addRows(3 + h.IntN(10))
	return h
}

func (h *history) oneIn(n int) bool        { return h.IntN(n) == 0 }
func (h *history) path(name string) string { return filepath.Join(h.dir, name) }

func oneOf[T any](h *history, choices ...T) T { return choices[h.IntN(len(choices))] }

func (h *history) note(format string, args ...any) {
	h.steps = append(h.steps, strings.ReplaceAll(fmt.Sprintf(format, args...), h.dir+string(filepath.Separator), ""))
}

// broken ends the history, because a promise was not kept.
func (h *history) broken(promise, format string, args ...any) {
	h.Helper()
	h.Fatalf("broken promise: %s: %s", promise, fmt.Sprintf(format, args...))
}

func (h *history) live() {
	defer func() {
		if h.Failed() {
			h.Logf("seed %d, journal %q, in parts %t, cached %t:\n%s",
				h.seed, filepath.Base(h.journal), h.inParts, h.system != "", strings.Join(h.steps, "\n"))
		}
	}()
	for range stepsInHistory {
		if h.last != nil && h.oneIn(5) {
			h.retry(oneOf(h, "", job.CausePacked, job.CauseOutdated, job.EveryRow))
			continue
		}
		for range h.IntN(5) {
			oneOf(h, h.habits...)()
		}
		h.runAndFollowHints()
	}
}

// changesOfCommand lists the ways in which a user changes the next command.
func (h *history) changesOfCommand() []func() {
	c := &h.next
	return []func(){
		func() { c.prompt, c.messages = oneOf(h, "First: {{text}}", "Second: {{text}}"), false },
		func() { c.prompt, c.messages = oneOf(h, "", "Third: {{text}}"), true },
		func() { c.fields = oneOf(h, "", openFields, closedFields) },
		func() { c.models = oneOf(h, h.soloModel, otherModel) },
		func() { c.models = oneOf(h, h.soloModel, bothModels) },
		func() { c.question = oneOf(h, append([]question{c.question}, h.asked...)...) },
		func() { c.keyed = !c.keyed },
		func() { c.keepDuplicates = !c.keepDuplicates },
		func() { c.details = !c.details },
		func() { c.batchAPI = !c.batchAPI && (h.databases == nil || h.oneIn(4)) }, // The first poll takes a second.
		func() { c.pack = oneOf(h, 0, 3, 5) },
		func() { c.repeat = oneOf(h, 0, 2, 3) },
		func() { c.chunk = !c.chunk },
	}
}

func (h *history) changePlace() { h.next.place = oneOf(h, h.places...) }

// someText draws from so few texts that rows often have the same.
func (h *history) someText() string {
	n := h.IntN(20)
	switch h.IntN(16) {
	case 0:
		return ""
	case 1:
		return fmt.Sprint(rudeText, " ", n%2)
	case 2, 3:
		return fmt.Sprintf("start %d\n\nfinish %[1]d", n%3)
	}
	return fmt.Sprint("text ", n)
}

func (h *history) addRows(n int) {
	for range n {
		h.lastID++
		h.rows = append(h.rows, inputRow{id: fmt.Sprint("k", h.lastID), text: h.someText(), note: "new"})
	}
}

func (h *history) changeInput() {
	switch h.IntN(6) {
	case 0:
		h.addRows(1 + h.IntN(4))
	case 1:
		h.rows[h.IntN(len(h.rows))].text = h.someText()
	case 2:
		h.rows[h.IntN(len(h.rows))].note = fmt.Sprint("note ", h.IntN(100))
	case 3:
		h.Shuffle(len(h.rows), func(i, j int) { h.rows[i], h.rows[j] = h.rows[j], h.rows[i] })
	default: // It is the next night.
		h.rows = h.rows[h.IntN(len(h.rows)+1):]
		h.addRows(2 + h.IntN(5))
	}
}

// workInTable fills a column of the user's own, corrects an answer or deletes a row.
func (h *history) workInTable() {
	p, d := h.next.place, h.destination(h.next.place)
	if p.isFile() || len(d.seen) == 0 {
		return
	}
	row, value := oneOf(h, d.seen...), fmt.Sprint("work ", len(h.steps))
	where := p.position() + " = " + row["position"]
	column := oneOf(h, "mine", "output", "")
	if _, exists := row[column]; column == "mine" && !exists {
		p.exec(h.T, "ALTER TABLE %s ADD COLUMN mine text", p.table)
	}
	if column == "" {
		h.note("delete %s at %s from %v", row["id"], where, p)
		p.exec(h.T, "DELETE FROM %s WHERE %s", p.table, where)
	} else {
		h.note("set %s of %s at %s in %v to %q", column, row["id"], where, p, value)
		p.exec(h.T, "UPDATE %s SET %s = '%s' WHERE %s", p.table, column, value, where)
	}
	d.seen = p.read(h.T)
}

// loseJournal leaves the user with only the results, as a fresh container does.
func (h *history) loseJournal() {
	if h.journal == "" && h.databases == nil { // A SQLite table is in its journal by default.
		return
	}
	h.note("lose the journal")
	h.removeJournals("*.sluice")
}

func (h *history) removeJournals(pattern string) {
	paths, err := filepath.Glob(h.path(pattern + "*"))
	must(h.T, err)
	for _, path := range paths {
		h.forget(path)
		must(h.T, os.Remove(path))
	}
	h.last = nil
}

// runElsewhere lets another container do one night of a keyed table, which leaves the user's journal behind.
func (h *history) runElsewhere() {
	own, next, d := h.journal, h.next, h.destination(h.next.place)
	if own == "" || next.place.isFile() || d.last == nil || !d.last.keyed || h.batchesOut() != nil {
		return
	}
	h.note("in another container:")
	h.journal, h.last, h.next.keyed = h.path("elsewhere.sluice"), nil, true
	d.rows, d.journal, d.promised = nil, nil, nil
	h.runAndFollowHints()
	h.removeJournals("elsewhere.sluice")
	h.journal, h.next = own, next
	h.note("back in the first container:")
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
	text := fmt.Sprintf("into %v: %q of %s", c.place, c.prompt, c.models)
	for _, setting := range []struct {
		name  string
		value any
	}{
		{"fields", c.fields}, {"messages", c.messages}, {"key", c.keyed}, {"keep-duplicates", c.keepDuplicates},
		{"details", c.details}, {"batch-api", c.batchAPI}, {"chunk", c.chunk}, {"pack", c.pack}, {"repeat", c.repeat},
		{"redo", c.redo}, {"sample", c.sample}, {"budget", c.budget},
	} {
		if !slices.Contains([]any{"", false, 0, job.Budget{}}, setting.value) {
			text += fmt.Sprintf(", %s %v", setting.name, setting.value)
		}
	}
	return text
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
