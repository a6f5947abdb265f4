package job_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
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
// checks what the manual promises. Those promises are in histories_checks_test.go.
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
	if h.seller.isCareless = h.oneIn(8); h.seller.isCareless {
		h.next.fields, h.next.pack = closedFields, 5
		h.addRows(20) // The spot check needs more rows for a verdict.
	}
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
			h.Logf("seed %d, journal %q, in parts %t, cached %t, careless %t:\n%s", h.seed, filepath.Base(h.journal),
				h.inParts, h.system != "", h.seller.isCareless, strings.Join(h.steps, "\n"))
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
		if errors.As(h.last.err, new(*job.PackError)) && h.oneIn(2) {
			h.next.pack = 0 // That is what its hint says.
		}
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
	before := *d
	d.rows, d.journal, d.promised = nil, nil, nil
	h.runAndFollowHints()
	h.removeJournals("elsewhere.sluice")
	if h.next.place != next.place { // A hint has sent it to another table.
		*d = before
	}
	h.journal, h.next = own, next
	h.note("back in the first container:")
}
