package job_test

import (
	"cmp"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

// echoing is a provider whose answers reveal their prompts.
var echoing = config{Model: sluicetest.Model{Answer: func(prompt string) string { return prompt }}}

// night runs the job on rows such as "1,text", and checks how many calls that takes.
func (r *rig) night(calls int, rows ...string) *job.Summary {
	r.Helper()
	r.write("in.csv", "id,text\n"+strings.Join(rows, "\n")+"\n")
	summary, err := r.run()
	r.check(err)
	equal(r, fmt.Sprint("calls for ", rows), summary.Run.Sent, calls)
	return summary
}

// refused checks that the job is refused before any call, in some words.
func (r *rig) refused(words string) {
	r.Helper()
	before := r.sim.Stats().Calls
	_, err := job.Run(r.Context(), r.spec, r.options())
	if e, _ := errors.AsType[*job.Error](err); e == nil || e.Kind != job.Invalid {
		r.Fatalf("got %v", err)
	}
	r.checkSays(err.Error(), words)
	equal(r, "calls of a run that was refused", r.sim.Stats().Calls, before)
}

// query runs SQL in a SQLite file or at a URL, and returns the first column of its rows.
func (r *rig) query(database, statement string) string {
	r.Helper()
	driver := "pgx"
	if !strings.Contains(database, "://") {
		driver, database = "sqlite", r.path(database)
	}
	db, err := sql.Open(driver, database)
	r.check(err)
	defer db.Close()
	rows, err := db.Query(statement)
	r.check(err)
	defer rows.Close()
	var values []string
	for rows.Next() {
		var value sql.NullString
		r.check(rows.Scan(&value))
		values = append(values, cmp.Or(value.String, "-"))
	}
	r.check(rows.Err())
	return strings.Join(values, ", ")
}

func (r *rig) wantOutputs(database, want string) {
	r.Helper()
	equal(r, "outputs", r.query(database, "SELECT output FROM results ORDER BY id"), want)
}

// keyed gives the job a key, and a table apart from its journal.
func (r *rig) keyed() {
	r.spec.Key, r.spec.Out, r.spec.Journal = "id", r.path("out.db"), r.path("job.sluice")
}

func (r *rig) loseJournal() { r.check(os.Remove(r.spec.Journal)) }

func (r *rig) retry(name, cause string, calls int) {
	r.Helper()
	summary, err := job.Retry(r.Context(), r.path(name), cause, nil, r.options())
	r.check(err)
	equal(r, "calls of the retry", summary.Run.Sent, calls)
}

func TestAnotherTableBuysNothing(t *testing.T) {
	simulate(t, "after a table that was named, and with the input spelt otherwise", 0, echoing, func(r *rig) {
		r.spec.Table = "first"
		r.night(2, "1,a", "2,b")
		r.spec.Table, r.spec.Input = "", r.dir+"/./in.csv"
		r.night(0, "1,a", "2,b")
		r.wantOutputs("in.db", "a, b")
	})
	simulate(t, "but another question has a journal of its own", 0, echoing, func(r *rig) {
		r.night(1, "1,a")
		r.spec.Prompt = "Say {{text}}"
		r.spec.Table = "second"
		r.night(1, "1,a")
		r.spec.Table = "third"
		equal(r, "journal", r.night(0, "1,a").Name, r.path("in.db.second.sluice"))
		r.wantOutputs("in.db", "a")
	})
}

func TestAKeyedJobKnowsWhatEachAnswerWasAskedWith(t *testing.T) {
	simulate(t, "a retry asks under the present settings", 0, echoing, func(r *rig) {
		r.keyed()
		r.spec.Pack = 2
		r.night(1, "1,a", "2,b")
		r.spec.Prompt, r.spec.Pack = "New {{text}}", 0
		r.refused("outdates 2 answers")
		r.spec.Redo = true
		equal(r, "outdated", r.night(1, "3,c").Job.Outdated, 2)
		r.retry("job.sluice", job.CausePacked, 2)
		r.wantOutputs("out.db", "New a, New b, New c")
		r.spec.Prompt, r.spec.Redo = "{{text}}", false
		equal(r, "outdated", r.night(0, "1,a", "2,b").Job.Outdated, 1)
		r.retry("job.sluice", job.CauseOutdated, 1)
		r.wantOutputs("out.db", "a, b, c")
		r.retry("job.sluice", job.EveryRow, 3)
	})
	var calls atomic.Int64
	counting := config{Script: func(call) reply { return reply{Text: fmt.Sprint(calls.Add(1))} }}
	simulate(t, "each key has its own answer", 0, counting, func(r *rig) {
		r.keyed()
		r.spec.KeepDuplicates = true
		r.night(1, "1,a")
		r.night(1, "2,a")
		r.night(1, "3,a", "2,a", "1,a")
		r.loseJournal()
		r.night(0, "3,a", "1,a")
		r.wantOutputs("out.db", "1, 2, 3")
	})
	simulate(t, "a sample is of this input, and the key stays", 0, echoing, func(r *rig) {
		r.keyed()
		r.night(2, "1,a", "2,b")
		r.spec.Sample = 1
		r.night(1, "3,c", "4,d", "1,a")
		r.wantOutputs("out.db", "a, b, c, -")
		r.spec.Key, r.spec.Sample, r.spec.Redo = "", 0, true
		r.refused("accumulated under `key`")
	})
	simulate(t, "a key that no index could hold", 0, echoing, func(r *rig) {
		r.keyed()
		r.write("in.csv", "id,text\n1,a\n"+strings.Repeat("k", 4000)+",b\n")
		r.refused("4000 bytes")
	})
}

func TestATableHoldsWhatARunWithoutItsJournalNeeds(t *testing.T) {
	simulate(t, "the model's own answer, and rows that wait", 0, echoing, func(r *rig) {
		r.keyed()
		r.spec.Sample = 1
		r.night(1, "1,a", "2,b")
		r.query("out.db", "UPDATE results SET output = 'corrected' WHERE id = '1'")
		r.loseJournal()
		r.spec.Sample = 0
		equal(r, "rows that still wait", r.night(0, "1,a", "3,a").Unanswered, 1)
		r.wantOutputs("out.db", "corrected, -, a")
		equal(r, "rows that still wait", r.night(1, "2,b").Unanswered, 0)
	})
}

func TestAnswersOutlastTheirFiles(t *testing.T) {
	vision := config{Model: sluicetest.Model{Vision: true}}
	for _, key := range []string{"", "text"} {
		simulate(t, "cleaned away, with the key "+key, 3, vision, func(r *rig) {
			r.addPictures(16)
			r.spec.Key = key
			r.finish(0)
			r.check(os.Remove(r.path("row 1.png")))
			equal(r, "calls", r.finish(0).Run.Sent, 0)
		})
	}
	simulate(t, "cleaned away, and the journal lost", 3, vision, func(r *rig) {
		r.addPictures(16)
		r.keyed()
		r.spec.Key = "text"
		r.finish(0)
		r.loseJournal()
		r.check(os.Remove(r.path("row 1.png")))
		_, _ = r.run()
		equal(r, "answered", r.query("out.db", "SELECT count(output) FROM results"), "3")
	})
	simulate(t, "missing for a moment", 3, vision, func(r *rig) {
		pictures := r.addPictures(16)
		options := r.options()
		options.Progress = func(job.Progress) { _ = os.Remove(r.path("row 1.png")) } // The input has been loaded.
		summary, err := job.Run(r.Context(), r.spec, options)
		r.check(err)
		equal(r, "failed", summary.Job.Failed, 1)
		r.write("row 1.png", string(pictures["row 1"]))
		equal(r, "calls", r.finish(0).Run.Sent, 1)
	})
	simulate(t, "names that differ in a space", 2, vision, func(r *rig) {
		pictures := r.addPictures(16)
		r.write(" a.png", string(pictures["row 0"]))
		r.write("a.png", string(pictures["row 1"]))
		r.write("in.csv", "text\n\" a.png\"\na.png\n")
		r.spec.Prompt, r.spec.Attach = "Describe it.", []string{"{{text}}"}
		equal(r, "calls", r.finish(0).Run.Sent, 2)
	})
}

func TestAHeaderIsPartOfWhatAURLIsAsked(t *testing.T) {
	translates := config{Script: func(c call) reply {
		return reply{Body: `{"answer":"` + c.Request.Header.Get("Accept-Language") + `"}`}
	}}
	simulate(t, "unless it is a credential", 0, translates, func(r *rig) {
		r.spec = job.Spec{Input: r.spec.Input, Store: "memory", URL: "http://m.test/t?q={{text}}", Extract: "answer"}
		r.spec.Headers = []string{"Accept-Language: de", "X-Functions-Key: first-0123456789"}
		r.night(1, "1,a")
		r.spec.Headers[1] = "X-Functions-Key: second-0123456789"
		r.night(0, "1,a")
		r.spec.Headers[0] = "Accept-Language: fr"
		r.refused("{{env:NAME}}")
		r.spec.Redo = true
		r.night(2, "1,a", "2,b")
		r.wantOutputs("in.db", "fr, fr")
	})
}

func TestGoingBackIsFreeWhateverTheTargetsWere(t *testing.T) {
	simulate(t, "two, the second alone, another prompt, and back", 0, echoing, func(r *rig) {
		_, second := r.provider("second", echoing)
		r.spec.Targets = []job.Target{second}
		r.night(2, "1,a", "2,b")
		r.spec.Provider, r.spec.Model, r.spec.BaseURL, r.spec.KeyEnv = "", "", "", ""
		r.night(0, "1,a", "2,b")
		r.spec.Prompt, r.spec.Redo = "New {{text}}", true
		r.night(2, "1,a", "2,b")
		r.spec.Prompt, r.spec.Redo = "{{text}}", false
		r.night(0, "1,a", "2,b")
		equal(r, "rows that name their model", r.query("in.db", "SELECT count(model) FROM results"), "2")
	})
}

func TestTablesInPostgreSQL(t *testing.T) {
	server := testserver.StartPostgres(t)
	// newRig returns a keyed job in real time, and a way to make databases for it.
	newRig := func(t *testing.T, c config) (*rig, func() string) {
		r := &rig{T: t, dir: t.TempDir(), hosts: map[string]http.RoundTripper{}}
		c.MinLatency = time.Microsecond
		var target job.Target
		r.sim, target = r.provider("m", c)
		r.spec = job.Spec{Input: r.path("in.csv"), Prompt: "{{text}}", Store: "memory", Targets: []job.Target{target}}
		r.keyed()
		newDatabase := func() string {
			name := "d" + strings.ToLower(rand.Text())
			r.query(server.URL, "CREATE DATABASE "+name)
			return server.URL + "&dbname=" + name
		}
		r.spec.Out = newDatabase()
		return r, newDatabase
	}
	t.Run("get only rows of their own", func(t *testing.T) {
		r, newDatabase := newRig(t, echoing)
		first, second := r.spec.Out, newDatabase()
		r.night(2, "1,a", "2,b")
		r.spec.Out = second
		r.night(1, "2,a", "3,c")
		r.spec.Out = first
		r.night(1, "4,d")
		r.wantOutputs(first, "a, b, d")
		r.wantOutputs(second, "a, c")
	})
	t.Run("have one run at a time", func(t *testing.T) {
		var r *rig
		c := config{Script: func(call) reply {
			other := r.spec
			other.Journal = r.path("other.sluice")
			_, err := job.Run(r.Context(), other, r.options())
			r.checkSays(fmt.Sprint(err), "another run is writing it")
			return reply{}
		}}
		r, _ = newRig(t, c)
		r.night(1, "1,a")
	})
	t.Run("stay right when a type is refined", func(t *testing.T) {
		answers := config{Script: func(c call) reply {
			return reply{Text: `{"zebra":"` + c.Prompt + `","n":3,"l":["x","y"]}`}
		}}
		r, _ := newRig(t, answers)
		r.spec.Fields = []string{"zebra:text", "n:integer", "l:list"}
		r.night(1, "1,a")
		r.query(r.spec.Out, `ALTER TABLE results ALTER output TYPE jsonb USING output::jsonb,
			ALTER l TYPE jsonb, ALTER n TYPE numeric(5,2)`)
		r.loseJournal()
		r.night(1, "1,b")
		equal(r, "output", r.query(r.spec.Out, "SELECT output ->> 'zebra' FROM results"), "b")
	})
	t.Run("take a unique index", func(t *testing.T) {
		r, _ := newRig(t, echoing)
		r.spec.Key = ""
		r.night(2, "1,a", "2,b")
		r.query(r.spec.Out, "CREATE UNIQUE INDEX ON results (id)")
		r.night(1, "0,c", "2,b", "1,a")
		r.wantOutputs(r.spec.Out, "c, a, b")
	})
}
