//go:build unix

package main_test

import (
	"database/sql"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/sluicetest"
)

func TestAJobStopsBuyingWhileAnotherProgramLocksItsFile(t *testing.T) {
	const rows = 3000
	u := newUser(t, rows)
	script, open := gate(t, 0)
	s := u.serve(sluicetest.Config{Script: script})
	p := u.start(runArgs(s.url)...)
	s.awaitCalls(t, 1)

	db, err := sql.Open("sqlite", "file:"+u.path("in.db")+"?_txlock=immediate&_pragma=busy_timeout(60000)")
	u.check(err)
	defer db.Close()
	lock, err := db.Begin()
	u.check(err)
	open()
	p.await("in flight; .*in.db: another program seems to have locked the file; close the program")
	if calls := s.Stats().Calls; calls > 100 {
		t.Errorf("%d calls were bought while none could be saved", calls)
	}
	u.check(lock.Rollback())
	p.expect(exitOK)
	u.checkAnswers("in.db", s, numbered(rows))
	equal(t, "calls", s.Stats().Calls, rows)
}

func TestLosingTheJournalOrItsLockGivesNoFalseSuccessAndNoSecondRun(t *testing.T) {
	t.Parallel()
	const rows = 200
	for name, lose := range map[string]func(u *user) (journal string){
		"the lock is deleted": func(u *user) string {
			_ = os.Remove(u.path("in.db.lock")) // There need not be such a file.
			return "in.db"
		},
		"the journal is deleted": func(u *user) string {
			u.check(os.Remove(u.path("in.db")))
			return "in.db"
		},
		"the journal is renamed": func(u *user) string {
			u.check(os.Rename(u.path("in.db"), u.path("moved.db")))
			return "moved.db"
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, rows)
			script, open := gate(t, 20)
			s := u.serve(sluicetest.Config{Script: script})
			args := runArgs(s.url, "--limit", "4 concurrent", "--store", "memory")
			first := u.start(args...)
			s.awaitCalls(t, 24)
			journal := lose(u)

			u.run(exitUsage, append(args, "--out", journal)...).says("running")
			equal(t, "calls of the second run", s.Stats().Calls, 24)
			open()
			if first.wait() == exitOK {
				u.checkAnswers("in.db", s, numbered(rows))
			} else {
				first.says("(?i)deleted|renamed|moved")
			}
		})
	}
}

func TestRenamingAJobsFolderIsExplainedAndLosesNothing(t *testing.T) {
	const rows = 200
	u := newUser(t, rows)
	script, open := gate(t, 20)
	s := u.serve(sluicetest.Config{Script: script})
	u.check(os.Mkdir(u.path("old"), 0o700))
	args := runArgs(s.url, "--limit", "4 concurrent", "--store", "memory")
	p := u.start(append(args, "--out", "old/in.db")...)
	s.awaitCalls(t, 24)
	u.check(os.Rename(u.path("old"), u.path("new")))
	open()
	p.expect(exitUnexpected).says("the folder of old/in.db was renamed.* all the answers\nhint: move the folder back")

	u.run(exitOK, append(args, "--out", "new/in.db")...)
	u.checkAnswers("new/in.db", s, numbered(rows))
	equal(t, "calls", s.Stats().Calls, rows)
}

func TestTwoTablesOfOneDatabaseAreTwoJobs(t *testing.T) {
	u := newUser(t, 20)
	s := u.serve(sluicetest.Config{})
	database := testserver.StartPostgres(t).URL
	for range 2 {
		u.run(exitOK, runArgs(s.url, "--out", database, "--table", "first")...)
		u.run(exitOK, runArgs(s.url, "--out", database, "--table", "second", "--system", "Be brief")...)
		equal(t, "calls", s.Stats().Calls, 40)
	}
}

func TestClosingTheTerminalSavesTheCallsInFlight(t *testing.T) {
	u := newUser(t, 500)
	script, open := gate(t, 0)
	s := u.serve(sluicetest.Config{Script: script, MinLatency: 200 * time.Millisecond})
	terminal, output, err := os.Pipe()
	u.check(err)
	p := u.command(runArgs(s.url, "--limit", "3 concurrent")...)
	p.Stdout, p.Stderr = output, output
	p.start()
	s.awaitCalls(t, 3)

	terminal.Close()
	output.Close()
	u.check(p.Process.Signal(syscall.SIGHUP))
	open()
	p.wait()
	status := u.status("in.db")
	equal(t, "ended by itself", p.ProcessState.Exited(), true)
	equal(t, "rows saved", int(status.Get("answered").Int()), s.Stats().Calls)
	equal(t, "rows are left", status.Get("pending").Int() > 0, true)
}
