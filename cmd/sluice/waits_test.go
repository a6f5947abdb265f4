//go:build unix

package main_test

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/sluicetest"
)

func TestALongWaitShowsTheProvidersWordsAtOnce(t *testing.T) {
	u := newUser(t, 5)
	s := u.serve(sluicetest.Config{Script: func(sluicetest.Call) sluicetest.Reply {
		return sluicetest.Reply{
			Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"7200"}},
			Body: `{"error":{"message":"Your plan rests on Sundays"}}`,
		}
	}})
	u.start(runArgs(s.url)...).await("Your plan rests on Sundays")
}

func TestAHeldJobGivesOneCauseAndOneTimeOfWakingEverywhere(t *testing.T) {
	u := newUser(t, 100)
	s := u.serve(sluicetest.Config{})
	u.run(exitOK, runArgs(s.url, "--limit", "3/d", "--sample", "3")...)

	p := u.start(runArgs(s.url, "--limit", "3/d", "--sample", "5")...)
	waking := regexp.MustCompile(`until [^\n]*?\d\d:\d\d`)
	p.await(waking.String())
	p.says("3/d", `of [25] rows`).neverSays("of 100 rows:")
	var status *process
	testserver.Eventually(t, "the status to name the limit", func() bool {
		status = u.run(exitOK, "status", "in.db")
		return strings.Contains(status.output(), "3/d")
	})
	status.says(regexp.QuoteMeta(waking.FindString(p.output())))
	u.check(p.Process.Signal(os.Interrupt))
	p.wait()
	p.neverSays(`\b0% used`)
}

func TestADryRunSaysWhatItCannotSeeAndWhichRowsCanNeverFit(t *testing.T) {
	u := newUser(t, 0)
	u.writeRows(append(numbered(20), strings.Repeat("word ", 20_000))...)
	s := u.serve(sluicetest.Config{Dialect: sluicetest.Groq, Limits: []sluicetest.Limit{
		{N: 1000, Per: 24 * time.Hour, Burst: 1000},
		{N: 8000, Unit: sluice.Tokens, Per: time.Minute, Burst: 8000},
		{N: 200_000, Unit: sluice.Tokens, Per: 24 * time.Hour, Burst: 200_000},
	}})
	args := runArgs(s.url, "--provider", "groq", "--max-tokens", "50")
	u.run(exitOK, append(args, "--sample", "5")...)
	u.run(exitOK, append(args, "--dry-run")...).says(`tokens (a|per) day|tokens/d`, `lines? 22\b`)
}

func TestAJobThatMayNotWaitUsesItsWholeDailyLimit(t *testing.T) {
	u := newUser(t, 100)
	s := u.serve(sluicetest.Config{MinLatency: 10 * time.Millisecond, MaxLatency: 50 * time.Millisecond})
	for range 2 {
		u.run(exitStopped, runArgs(s.url, "--limit", "30/d", "--max-wait", "1s")...).says("30/d")
		equal(t, "calls", s.Stats().Calls, 30)
		equal(t, "status", u.status("in.db").Get("[answered,calls_sent,calls_possibly_billed]").Raw, "[30,30,0]")
	}
}
