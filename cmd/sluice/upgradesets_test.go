//go:build unix

package main_test

import (
	"database/sql"
	"fmt"
	"os"
	"testing"

	"github.com/sluice/sluice/sluicetest"
)

// outputs returns those in a table of a SQLite file.
func (u *user) outputs(file, table string) (all string) {
	u.Helper()
	db, err := sql.Open("sqlite", u.path(file))
	u.check(err)
	defer db.Close()
	u.check(db.QueryRow(`SELECT group_concat(output, ', ') FROM ` + table).Scan(&all))
	return all
}

func TestAKeyedJobOfTheSecondReleaseKeepsEachAnswerAndKnowsWhichAreOutdated(t *testing.T) {
	const newAnswers = "New c #5, New same #6, New same #4"
	for _, journalIsLost := range []bool{false, true} {
		t.Run(fmt.Sprint("the journal is lost: ", journalIsLost), func(t *testing.T) {
			u := newUser(t, 0)
			u.unpack("v2-keyed")
			s := u.serve(sluicetest.Config{Model: sluicetest.Model{Answer: func(prompt string) string { return prompt }}})
			if journalIsLost {
				u.check(os.Remove(u.path("job.sluice")))
			}
			run := u.run(exitOK, "run", "in.csv", "--provider", "groq", "--model", "m", "--base-url", s.url, "--key", "id",
				"--keep-duplicates", "--out", "out.db", "--journal", "job.sluice", "--prompt", "New {{text}}")
			equal(t, "calls", s.Stats().Calls, 0)
			equal(t, "outputs", u.outputs("out.db", "results"), "corrected, Old b #2, "+newAnswers)
			if journalIsLost {
				return
			}
			run.says("2 answers from earlier settings")
			u.run(exitOK, "retry", "job.sluice", "--cause", "outdated").neverSays("earlier settings")
			equal(t, "calls of the retry", s.Stats().Calls, 2)
			equal(t, "outputs after it", u.outputs("out.db", "results"), "corrected, New b, "+newAnswers)
		})
	}
}

func TestAJobOfTheSecondReleaseAdoptsTheHeadersOfItsNextRun(t *testing.T) {
	u := newUser(t, 0)
	u.unpack("v2-header")
	// Nothing is sent, so the server need not be there.
	inLanguage := func(language string, more ...string) []string {
		return append([]string{"run", "in.csv", "--url", "http://127.0.0.1:18431/t", "--body", `{"q": "{{text}}"}`,
			"--extract", "answer", "--header", "Accept-Language: " + language}, more...)
	}
	u.run(exitOK, inLanguage("de")...).says("none sent")
	u.run(exitUsage, inLanguage("fr")...).says("outdates 3 answers", `\{\{env:NAME`)
	u.run(exitOK, inLanguage("fr", "--dry-run")...).says("3 to make")
	equal(t, "outputs", u.outputs("in.db", "results"), "de a, de b, de c")
}

func TestBothTablesOfTheFirstReleaseGoOn(t *testing.T) {
	u := newUser(t, 0)
	u.unpack("v1-two-tables")
	s := u.serve(sluicetest.Config{})
	before := u.outputs("in.db", "first")
	for _, table := range []string{"first", "second", "third", "first"} {
		u.run(exitOK, "run", "./in.csv", "--provider", "groq", "--model", "m", "--base-url", s.url,
			"--prompt", "Say {{text}}", "--table", table)
		equal(t, "outputs in "+table, u.outputs("in.db", table), before)
	}
	equal(t, "calls", s.Stats().Calls, 0)
}
