//go:build unix

package main_test

import (
	"bytes"
	"compress/gzip"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/sluicetest"
)

// unpack gives the user a job that a release left behind. testdata/journals/README.md describes them.
func (u *user) unpack(name string) {
	paths, err := filepath.Glob(filepath.Join("testdata", "journals", name, "*"))
	u.check(err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		u.check(err)
		name, compressed := strings.CutSuffix(filepath.Base(path), ".gz")
		if compressed {
			reader, err := gzip.NewReader(bytes.NewReader(content))
			u.check(err)
			content, err = io.ReadAll(reader)
			u.check(err)
		}
		u.write(name, string(content))
	}
}

// levels are the figures of a job that an upgrade must keep.
func (u *user) levels(name string) string {
	u.Helper()
	status := u.status(name)
	const counts = "[answered,skipped,failed,pending,duplicates," +
		"calls_sent,calls_possibly_billed,input_tokens,output_tokens]"
	return fmt.Sprintf("%s %.4f", status.Get(counts).Raw, status.Get("cost").Num)
}

const halfDoneLevels = "[17,1,3,19,1,20,0,225,404] 0.1841"

func halfDoneJob(url string, more ...string) []string {
	return append([]string{"run", "in.csv", "--provider", "groq", "--model", "m", "--base-url", url,
		"--system", "Briefly", "--prompt", "Say {{text}}", "--temperature", "0.5", "--param", "seed=1",
		"--field", "good:yes|no", "--field", "why:text", "--max-tokens", "64",
		"--price-in", "100", "--price-out", "400"}, more...)
}

func TestAHalfDoneJobOfTheFirstReleaseContinues(t *testing.T) {
	u := newUser(t, 0)
	u.unpack("v1-half-done")
	s := u.serve(sluicetest.Config{Dialect: sluicetest.Groq})
	equal(t, "levels", u.levels("in.db"), halfDoneLevels)
	u.run(exitOK, "failed", "in.db").says("too-long: 1 row", "cut-off: 1 row", "invalid-answer: 1 row", "not JSON")
	before := u.results("in.db")

	u.run(exitStopped, halfDoneJob(s.url, "--budget", "0.19")...).says("budget")
	equal(t, "levels after a run that had no budget left", u.levels("in.db"), halfDoneLevels)

	u.run(exitFailedRows, halfDoneJob(s.url)...)
	equal(t, "calls", s.Stats().Calls, 19)
	for i, row := range u.results("in.db") {
		if before[i].Get("status").Str != "pending" {
			equal(t, "an earlier result", row.Raw, before[i].Raw)
		} else {
			equal(t, "a new answer", row.Get("why").Str, s.Answer("Say "+row.Get("text").Str))
		}
	}
}

func TestRetryKnowsTheFlagsOfTheFirstRelease(t *testing.T) {
	u := newUser(t, 0)
	u.unpack("v1-half-done")
	s := u.serve(sluicetest.Config{Dialect: sluicetest.Groq, Script: func(c sluicetest.Call) sluicetest.Reply {
		equal(t, "request", gjson.Get(c.Body, "[model,temperature,seed]").Raw, `["m",0.5,1]`)
		equal(t, "system prompt", strings.HasPrefix(gjson.Get(c.Body, "messages.0.content").Str, "Briefly\n"), true)
		equal(t, "cap", c.MaxTokens, 64)
		return sluicetest.Reply{}
	}})
	u.start("retry", "in.db", "--base-url", s.url).wait()
	for _, text := range []string{"OVERLONG", "RAMBLE", "GARBLE"} {
		equal(t, "calls for "+text, s.Served("Say "+text), 1)
	}
	stats, status := s.Stats(), u.status("in.db")
	equal(t, "calls", stats.Calls, 3)
	equal(t, "answered and failed", status.Get("[answered,failed]").Raw, "[20,0]")
	cost := 0.1841 + float64(100*stats.Input+400*stats.Output)/1e6
	equal(t, "cost at the recorded prices", fmt.Sprintf("%.4f", status.Get("cost").Num), fmt.Sprintf("%.4f", cost))
}

func TestAHigherCapRetriesWhatTheFirstReleaseCutOff(t *testing.T) {
	u := newUser(t, 0)
	u.unpack("v1-half-done")
	s := u.serve(sluicetest.Config{Dialect: sluicetest.Groq})
	u.run(exitFailedRows, halfDoneJob(s.url, "--max-tokens", "500")...)
	equal(t, "calls, and those for the row that was cut off", fmt.Sprint(s.Stats().Calls, s.Served("Say RAMBLE")), "20 1")
}

func TestAKilledJobOfTheFirstReleaseContinues(t *testing.T) {
	u := newUser(t, 0)
	u.unpack("v1-killed")
	s := u.serve(sluicetest.Config{Dialect: sluicetest.Groq})
	equal(t, "levels", u.levels("out.jsonl"), "[20,0,0,10,0,30,10,140,100] 0.4030")
	u.run(exitOK, "run", "in.csv", "--provider", "groq", "--model", "m", "--base-url", s.url, "--prompt", "Say {{text}}",
		"--max-tokens", "64", "--price-in", "100", "--price-out", "400", "--budget", "5", "--out", "out.jsonl")
	equal(t, "calls", s.Stats().Calls, 10)
	equal(t, "levels afterwards", u.levels("out.jsonl"), "[30,0,0,0,0,40,10,210,150] 0.4300")
	for _, row := range u.results("out.jsonl") {
		equal(t, "answer", row.Get("output").Str, s.Answer("Say "+row.Get("text").Str))
	}
}

func TestAJobIsNotMigratedUnderARunOfTheFirstRelease(t *testing.T) {
	u := newUser(t, 0)
	u.unpack("v1-half-done")
	s := u.serve(sluicetest.Config{Dialect: sluicetest.Groq})
	db, err := sql.Open("sqlite", u.path("in.db"))
	u.check(err)
	defer db.Close()
	schema := func() (text string) {
		const query = `SELECT group_concat(sql) || (SELECT * FROM pragma_user_version) FROM sqlite_schema`
		u.check(db.QueryRow(query).Scan(&text))
		return text
	}
	before := schema()
	lock := flock.New(u.path("in.db.lock")) // This is how that release claims a job.
	u.check(lock.Lock())
	defer lock.Close()

	equal(t, "levels", u.levels("in.db"), halfDoneLevels)
	equal(t, "running", u.status("in.db").Get("running").Bool(), true)
	equal(t, "results", len(u.results("in.db")), 40)
	u.run(exitOK, "failed", "in.db")
	u.run(exitUsage, halfDoneJob(s.url)...).says("running")
	u.run(exitUsage, "retry", "in.db", "--base-url", s.url).says("running")
	equal(t, "the schema is as it was", schema() == before, true)
	equal(t, "calls", s.Stats().Calls, 0)
}

// resubmit gives a new server the batch that an unpacked job has out. The simulator gives it the same id again.
func (u *user) resubmit(s *server) {
	read := func(name string) []byte {
		content, err := os.ReadFile(u.path(name))
		u.check(err)
		return content
	}
	post := func(path, contentType string, body []byte) {
		resp, err := http.Post(s.url+path, contentType, bytes.NewReader(body))
		u.check(err)
		resp.Body.Close()
		equal(u, "status of "+path, resp.StatusCode, http.StatusOK)
	}
	var upload bytes.Buffer
	form := multipart.NewWriter(&upload)
	file, err := form.CreateFormFile("file", "upload.jsonl")
	u.check(err)
	_, err = file.Write(read("upload.jsonl"))
	u.check(errors.Join(err, form.WriteField("purpose", "batch"), form.Close()))
	post("/files", form.FormDataContentType(), upload.Bytes())
	post("/batches", "application/json", read("creation.json"))
}

func TestAJobInTheSecondFormatCollectsItsBatch(t *testing.T) {
	u := newUser(t, 0)
	u.unpack("v2-batch-out")
	s := u.serve(sluicetest.Config{Dialect: sluicetest.OpenAI, Batches: &sluicetest.Batches{}})
	u.resubmit(s)
	equal(t, "levels", u.levels("in.db"), "[11,0,1,18,0,7,0,620,326] 0.1924")
	equal(t, "rows that are out", u.status("in.db").Get("batches.#.rows").Raw, "[18]")

	u.run(exitFailedRows, runArgs(s.url, "--prompt", "Say {{text}}", "--field", "why:text", "--key", "id",
		"--pack", "4", "--price-in", "100", "--price-out", "400", "--batch-api")...)
	equal(t, "live calls", s.Stats().Calls, 0)
	equal(t, "batches", s.BatchStats(), sluicetest.BatchStats{Created: 1})

	u.run(exitOK, "retry", "in.db", "--base-url", s.url)
	results := u.results("in.db")
	equal(t, "rows", len(results), 30)
	for _, row := range results {
		equal(t, "answer", row.Get("why").Str, s.Answer("Say "+row.Get("text").Str))
	}
}
