package main

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice"
)

// A client is a program with its settings.
type client struct {
	program string // "sluice", or a peer's name in peers.txt
	setting string // "defaults" or "tuned" for a peer, and the value of --pack for Sluice
}

const (
	defaults = "defaults"
	tuned    = "tuned"
)

var peers = []string{"lm-deluge", "curator", "ondine", "docetl", "daft", "data-designer"}

// clientsOf returns the clients that run a job.
func clientsOf(j *job) []client {
	all := []client{{"sluice", "1"}, {"sluice", "auto"}}
	if j.saving == byPacks {
		all = append(all, client{"sluice", fmt.Sprint(tunedPack)})
	}
	for _, peer := range peers {
		all = append(all, client{peer, defaults}, client{peer, tuned})
	}
	return all
}

func (c client) String() string { return c.program + "-" + c.setting }

// packs reports whether the client is meant to send several of a job's rows in one call.
func (c client) packs(j *job) bool {
	if c.program == "sluice" {
		return j.saving == byPacks && c.setting != "1"
	}
	return j.saving == byPacks && c.setting == tuned && (c.program == "ondine" || c.program == "docetl")
}

// A task is what a peer's driver is told.
type task struct {
	URL             string `json:"url"`
	Model           string `json:"model"`
	Instructions    string `json:"instructions"`
	Labels          bool   `json:"labels"`
	RequestsAMinute int    `json:"requests_a_minute"` // 0 for no limit
	TokensAMinute   int    `json:"tokens_a_minute"`

	// The rest is for a tuned peer.
	Tuned       bool `json:"tuned"`
	Pace        int  `json:"pace"` // the calls a minute that the quota allows
	Concurrency int  `json:"concurrency"`
	Pack        int  `json:"pack"`
	Cap         int  `json:"cap"`       // for one row
	Resumable   bool `json:"resumable"` // the job will be killed, so answers are worth saving
	Strays      bool `json:"strays"`    // some refusals mean nothing
}

func newTask(j *job, c client) task {
	t := task{Model: "m", Instructions: j.instructions, Labels: j.hasLabels(), Pack: 1}
	if j.limit.Unit == sluice.Requests {
		t.RequestsAMinute = j.limit.N
	} else {
		t.TokensAMinute = j.limit.N
	}
	if c.setting == tuned {
		if c.packs(j) {
			t.Pack = tunedPack
		}
		t.Tuned = true
		t.Pace = j.pace(t.Pack)
		t.Concurrency = j.concurrency
		t.Cap = j.cap
		t.Resumable = j.killed
		t.Strays = j.strays > 0
	}
	return t
}

// A row is a text with its right answer.
type row struct{ text, answer string }

// DocETL spends milliseconds of processor time on each row, even in a pack. More rows would starve the other clients.
const mostDocETLRows = 3000

// rowsOf returns the rows that a client gets.
func rowsOf(j *job, c client) ([]row, error) {
	if j.trained {
		return readReviews(j.rows)
	}
	n := j.rows
	// Where only the processor counts, the quickest programs need many rows for their start not to.
	quick := j.instant && (c.program == "sluice" || c.program == "lm-deluge")
	if quick || c.packs(j) || j.saving == byCap && c.setting != defaults {
		n = j.manyRows
	}
	if c.program == "docetl" {
		n = min(n, mostDocETLRows)
	}
	rows := make([]row, max(1, int(float64(n)**scale)))
	for i := range rows {
		rows[i] = row{j.text(i), j.answer(i)}
	}
	return rows, nil
}

// readReviews reads the first n lines of a file in which a tab and a 0 or 1 follow each review.
func readReviews(n int) ([]row, error) {
	data, err := os.ReadFile(*reviews)
	if err != nil {
		return nil, err
	}
	var rows []row
	for line := range strings.Lines(string(data)) {
		text, label, _ := strings.Cut(strings.TrimSpace(line), "\t")
		rows = append(rows, row{text, map[string]string{"0": "negative", "1": "positive"}[label]})
	}
	return rows[:min(n, len(rows))], nil
}

// patience is how long a client may take. It is several times what any job's quota needs.
const patience = 5 * time.Minute

// measure runs one client on one job, against a provider of its own.
func measure(j *job, c client) (result, error) {
	rows, err := rowsOf(j, c)
	if err != nil {
		return result{}, err
	}
	p := newProvider(j)
	server := httptest.NewServer(p)
	defer server.Close()
	t := newTask(j, c)
	t.URL = server.URL + "/v1"
	if j.trained {
		t.URL, t.Model = *ollama, *model
	}
	dir := filepath.Join(*work, "runs", j.name, c.String())
	if err := prepare(dir, t, rows); err != nil {
		return result{}, err
	}

	var used usage
	if j.killed {
		halfway := func() bool { return int(p.answered.Load()) >= len(rows)/2 }
		if err := used.run(command(j, c, t, dir), halfway); err != nil {
			return result{}, err
		}
	}
	if err := used.run(command(j, c, t, dir), func() bool { return used.elapsed > patience }); err != nil {
		return result{}, err
	}
	unfinished := used.elapsed > patience
	if j.limit.N > 0 {
		// On a job that is long enough for its quota to matter, the time that a client needs to set out does not.
		used.elapsed = min(used.elapsed, p.sinceFirstCall())
	}
	stats := p.simulated.Stats()
	r := result{
		Job: j.name, Program: c.program, Setting: c.setting, Rows: len(rows),
		Calls: stats.Calls, Refused: stats.Refused, Cost: p.simulated.Spent(),
		Seconds: used.elapsed.Seconds(), Processor: used.processor.Seconds(), Megabytes: used.megabytes, Load: load(),
	}
	refill, err := p.refillTime()
	if err != nil {
		return result{}, err
	}
	r.Refill = max(refill, 0).Seconds()
	r.Lost, r.Wrong, err = grade(filepath.Join(dir, "answers.jsonl"), rows)
	if unfinished { // A slow client is credited with the answers that it was sent.
		r.Unfinished, r.Rows, r.Lost = true, stats.Served*t.Pack, 0
	}
	log.Printf("%s, %s: %.0f rows an hour: %+v", j.name, c, r.rowsAnHour(), r)
	return r, err
}

// prepare makes a fresh folder with a client's input.
func prepare(dir string, t task, rows []row) error {
	records := [][]string{{"text"}}
	for _, r := range rows {
		records = append(records, []string{r.text})
	}
	var table strings.Builder
	settings, err := json.Marshal(t)
	return errors.Join(
		err,
		csv.NewWriter(&table).WriteAll(records),
		os.RemoveAll(dir),
		os.MkdirAll(dir, 0o750),
		os.WriteFile(filepath.Join(dir, "rows.csv"), []byte(table.String()), 0o600),
		os.WriteFile(filepath.Join(dir, "task.json"), settings, 0o600),
	)
}

// grade counts the rows that a client's output gives no answer, and those that it gives a wrong one.
func grade(path string, rows []row) (lost, wrong int, err error) {
	output, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return 0, 0, err
	}
	given := map[string]string{}
	for line := range strings.Lines(string(output)) {
		given[gjson.Get(line, "text").Str] = cmp.Or(
			gjson.Get(line, "label").Str, gjson.Get(line, "output").Str, gjson.Get(line, "answer").Str)
	}
	for _, r := range rows {
		switch given[r.text] {
		case r.answer:
		case "":
			lost++
		default:
			wrong++
		}
	}
	return lost, wrong, nil
}
