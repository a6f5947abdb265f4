//go:build unix

package main_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

// saved returns how often each prompt with an answer in the journal has been served.
// It reads the journal in this process, which is quicker than a command.
func (u *user) saved(out string, s *server) map[string]int {
	u.Helper()
	saved := map[string]int{}
	path, _ := job.Find(u.path(out))
	if path == "" {
		return saved
	}
	journal, err := job.Open(path)
	if errors.Is(err, batch.ErrNotJob) { // The kill came before the file had any content.
		return saved
	}
	u.check(err)
	defer journal.Close()
	var lines bytes.Buffer
	_, err = journal.Export(u.Context(), job.ExportOptions{Writer: &lines, States: []batch.State{batch.Answered}})
	u.check(err)
	for line := range bytes.Lines(lines.Bytes()) {
		text := gjson.GetBytes(line, "text").Str
		saved[text] = s.Served(text)
	}
	var integrity string
	file, err := batch.OpenReadOnly(path)
	u.check(err)
	defer file.Close()
	u.check(file.DB().QueryRow(`PRAGMA integrity_check`).Scan(&integrity))
	equal(u, "integrity", integrity, "ok")
	return saved
}

// finish runs the job to its end, and checks that each row is beside its own
// answer and that no saved answer was bought again.
func (u *user) finish(out string, s *server, texts []string) {
	u.Helper()
	saved := u.saved(out, s)
	u.run(exitOK, runArgs(s.url, "--out", out)...)
	u.checkAnswers(out, s, texts)
	for text, before := range saved {
		equal(u, "times served for "+text, s.Served(text), before)
	}
}

// limited prepares a command that runs under one of the shell's ulimits.
func (u *user) limited(ulimit string, args ...string) *process {
	p := u.command(args...)
	shell, err := exec.LookPath("sh")
	u.check(err)
	p.Path, p.Args = shell, append([]string{"sh", "-c", "ulimit " + ulimit + ` && exec "$@"`, "sh"}, p.Args...)
	return p
}

// Each round adds rows, so kills fall while the input is read, calls are made,
// answers are saved and results are written.
func TestAHundredKillsLoseNoSavedAnswer(t *testing.T) {
	t.Parallel()
	const rounds, rowsPerRound = 50, 8
	for _, out := range []string{"out.db", "out.jsonl"} {
		t.Run(out, func(t *testing.T) {
			u := newUser(t, 0)
			s := u.serve(sluicetest.Config{MaxLatency: 5 * time.Millisecond})
			random, saved := rand.New(rand.NewPCG(1, 2)), map[string]int{}
			span := 30 * time.Millisecond // It adapts to the length of a run.
			for round := 1; round <= rounds; round++ {
				u.writeRows(numbered(rowsPerRound * round)...)
				p := u.start(runArgs(s.url, "--out", out, "--store", "memory")...)
				time.Sleep(time.Duration(random.Int64N(int64(span))))
				_ = p.Process.Kill() // It may have ended.
				<-p.exited
				if p.ProcessState.Exited() {
					p.expect(exitOK)
					span = span * 2 / 3
				} else {
					span = span * 9 / 8
				}
				now := u.saved(out, s)
				for text, served := range saved {
					if now[text] != served {
						t.Fatalf("after kill %d, %q is lost or was bought again", round, text)
					}
				}
				saved = now
			}
			if len(saved) == 0 {
				t.Fatal("no run lived to save an answer")
			}
			u.finish(out, s, numbered(rowsPerRound*rounds))
		})
	}
}

func TestAJobThatWasKilledAndReshuffledBuysOnlyItsNewRows(t *testing.T) {
	u := newUser(t, 1000)
	s := u.serve(sluicetest.Config{MinLatency: 20 * time.Millisecond, MaxLatency: 60 * time.Millisecond})
	for range 3 {
		equal(t, "killed", u.killAtCall(s, 150, runArgs(s.url, "--limit", "32 concurrent", "--store", "memory")...), true)
	}
	u.run(exitOK, "status", "in.db").says("is stopped", "possibly billed")
	u.finish("in.db", s, numbered(1000))

	texts, before := numbered(1010), s.Stats().Calls
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(texts), func(i, j int) { texts[i], texts[j] = texts[j], texts[i] })
	u.writeRows(texts...)
	u.finish("in.db", s, texts)
	equal(t, "calls of the last run", s.Stats().Calls-before, 10)
}

func TestOneInterruptDrainsAndASecondRunIsRefused(t *testing.T) {
	u := newUser(t, 50)
	script, open := gate(t, 0)
	s := u.serve(sluicetest.Config{Script: script})
	args := runArgs(s.url, "--out", "out.jsonl", "--limit", "3 concurrent", "--store", "memory")
	p := u.start(args...)
	s.awaitCalls(t, 3)
	u.run(exitUsage, args...).says("already running")
	equal(t, "running", u.status("out.jsonl").Get("running").Bool(), true)

	u.check(p.Process.Signal(os.Interrupt))
	p.await("press Ctrl-C again")
	open()
	p.expect(exitInterrupted).says("3 answered, 0 skipped, 0 failed, 47 pending", "the same command continues")
	u.finish("out.jsonl", s, numbered(50))
	equal(t, "calls", s.Stats().Calls, 50)
}

func TestTwoInterruptsAbandonTheCallsInFlight(t *testing.T) {
	u := newUser(t, 50)
	script, open := gate(t, 0)
	s := u.serve(sluicetest.Config{Script: script})
	p := u.start(runArgs(s.url, "--limit", "3 concurrent", "--store", "memory")...)
	s.awaitCalls(t, 3)
	u.check(p.Process.Signal(os.Interrupt))
	p.await("press Ctrl-C again")
	u.check(p.Process.Signal(os.Interrupt))
	p.expect(exitInterrupted).says("50 pending", "3 calls possibly billed")
	open()
	u.finish("in.db", s, numbered(50))
}

func TestADailyLimitIsALongVisibleWait(t *testing.T) {
	u := newUser(t, 10)
	s := u.serve(sluicetest.Config{})
	p := u.start(runArgs(s.url, "--limit", "5/d")...)
	p.await(`to go \(until `)
	s.awaitCalls(t, 5)
	u.check(p.Process.Signal(os.Interrupt))
	p.expect(exitInterrupted).says(`at the limit 5/d \(declared\)`, "5 answered")
}

func TestAWrongAddressStopsTheJobAtOnce(t *testing.T) {
	u := newUser(t, 10)
	u.run(exitStopped, runArgs(fmt.Sprint("http://127.0.0.1:", testserver.Port(t)))...).
		says("10 pending", "check --base-url").neverSays("possibly billed")
}

func TestFewOpenFilesSlowAJobDownWithoutFailingIt(t *testing.T) {
	u := newUser(t, 600)
	s := u.serve(sluicetest.Config{MinLatency: 100 * time.Millisecond})
	u.limited("-n 160", runArgs(s.url, "--limit", "100k/s")...).start().expect(exitOK).says("600 sent")
}

// A limit on the size of files fails writes as a full disk does.
func TestAFullDiskStopsAJobThatThenContinues(t *testing.T) {
	const rows = 600
	u := newUser(t, rows)
	s := u.serve(sluicetest.Config{MinOutput: 600, MaxLatency: 10 * time.Millisecond})
	args := runArgs(s.url, "--out", "out.jsonl", "--limit", "8 concurrent", "--max-wait", "5s", "--store", "memory")
	u.limited("-f 8", args...).start().expect(exitUnexpected).
		says("cannot write out.jsonl.sluice, as the disk is full", "hint: make room")
	u.limited("-f 1600", args...).start().expect(exitUnexpected).
		says(`0 in flight; .*cannot (be saved|save) to out.jsonl.sluice: the disk is full or failing; make room`,
			"cannot save to out.jsonl.sluice, and the answers of", "hint: make room")
	saved, calls := len(u.saved("out.jsonl", s)), s.Stats().Calls
	if saved == 0 || calls-saved > 100 {
		t.Fatalf("%d answers were saved, of %d calls", saved, calls)
	}
	u.finish("out.jsonl", s, numbered(rows))
}

func TestPostgresMayBeDownForPartOfAJob(t *testing.T) {
	const rows = 100
	u := newUser(t, rows)
	database := testserver.StartPostgres(t)
	script, open := gate(t, 0)
	answer := func(prompt string) string { return map[string]string{"row 7": "before\x00after"}[prompt] }
	s := u.serve(sluicetest.Config{Script: script, Model: sluicetest.Model{Answer: answer}})
	url := strings.Replace(database.URL, "@", ":hunter2@", 1)
	p := u.start(runArgs(s.url, "--out", url)...)
	s.awaitCalls(t, 1)
	database.Stop()
	open()
	s.awaitCalls(t, rows)
	p.await("sluice: cannot write to the database")
	database.Start()
	p.expect(exitOK).says("removed NUL characters, which PostgreSQL cannot store, from 1 value").neverSays("hunter2")
	equal(t, "files with the password", fmt.Sprint(u.filesWith("hunter2")), "[]")

	conn, err := pgx.Connect(t.Context(), database.URL)
	u.check(err)
	defer conn.Close(t.Context())
	query, _ := conn.Query(t.Context(), `SELECT output FROM results ORDER BY sluice_row`)
	outputs, err := pgx.CollectRows(query, pgx.RowTo[string])
	u.check(err)
	equal(t, "rows", len(outputs), rows)
	for i, output := range outputs {
		equal(t, "answer", output, cmp.Or(map[int]string{6: "beforeafter"}[i], s.Answer(fmt.Sprint("row ", i+1))))
	}

	stranger := regexp.MustCompile(`//\w+`).ReplaceAllString(strings.Split(url, "?")[0], "//stranger")
	u.run(exitUsage, runArgs(s.url, "--out", stranger)...).says("table results: FATAL: ")

	database.Stop()
	u.writeRows(numbered(rows + 1)...)
	u.run(exitUsage, runArgs(s.url, "--out", url)...).says("cannot write the PostgreSQL table")
	equal(t, "calls", s.Stats().Calls, rows)
}
