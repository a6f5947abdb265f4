package main

import (
	"bytes"
	"compress/gzip"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/sluicetest"
)

func init() {
	scriptCommands["simulate"] = simulate
	scriptCommands["calls"] = assertCalls
	scriptCommands["sql"] = querySQLite
	scriptCommands["rows"] = writeRows
	scriptCommands["bytes"] = writeBytes
}

const testKey = "sk-test-0123456789abcdef"

// misbehave lets a word in a prompt choose what the simulated provider does.
func misbehave(c sluicetest.Call) sluicetest.Reply {
	switch {
	case strings.Contains(c.Body, `"temperature":7`):
		return sluicetest.Reply{Status: 400, Body: `{"error":{"message":"'temperature' must be at most 2"}}`}
	case c.Model == "unknown":
		return sluicetest.Reply{Status: 404, Body: `{"error":{"message":"No such model","code":"model_not_found"}}`}
	case strings.Contains(c.Prompt, "OVERLONG"):
		const body = `{"error":{"message":"Too long \u001b[31mfor ` + testKey + `","code":"context_length_exceeded"}}`
		return sluicetest.Reply{Status: 400, Body: body}
	case strings.Contains(c.Prompt, "BANNED"):
		return sluicetest.Reply{Status: 403, Body: "blocked"}
	case strings.Contains(c.Prompt, "ASTRAY"):
		return sluicetest.Reply{Status: 404, Body: "no such page"}
	case strings.Contains(c.Prompt, "FLOOD"):
		return sluicetest.Reply{Text: strings.Repeat("on ", 12000)}
	case strings.Contains(c.Prompt, "GARBLE"):
		return sluicetest.Reply{Text: "not JSON"}
	case strings.Contains(c.Prompt, "RAMBLE") && c.MaxTokens < 2000:
		return sluicetest.Reply{Text: strings.Repeat("on ", 2000)}
	}
	return sluicetest.Reply{}
}

var simulations = map[string]sluicetest.Config{
	"":      {Dialect: sluicetest.Groq},
	"daily": {Dialect: sluicetest.Groq, Limits: []sluicetest.Limit{{N: 5, Per: 24 * time.Hour, Burst: 5}}},
	// Instant answers would come in a few bursts, which say too little about how calls are charged.
	"kept-cap": {Dialect: sluicetest.OpenAI, MinLatency: 100 * time.Millisecond, Limits: []sluicetest.Limit{
		{N: 1_200_000, Unit: sluice.Tokens, Per: time.Minute, Burst: 1_200_000, Spent: 1_198_000},
	}},
}

type simulation struct {
	*sluicetest.Provider
	counted int
}

var simulationOf sync.Map // by script

// simulate [NAME] starts one of the simulations and points the providers' variables at it.
func simulate(ts *testscript.TestScript, _ bool, args []string) {
	config := simulations[strings.Join(args, "")]
	config.Key, config.Script = testKey, misbehave
	sim := &simulation{Provider: sluicetest.New(config)}
	server := httptest.NewServer(sim)
	ts.Defer(server.Close)
	simulationOf.Store(ts, sim)
	for _, name := range []string{"GROQ_API_KEY", "OPENAI_API_KEY", "API_KEY"} {
		ts.Setenv(name, testKey)
	}
	for _, name := range []string{"GROQ_BASE_URL", "OPENAI_BASE_URL", "API_URL"} {
		ts.Setenv(name, server.URL)
	}
}

// calls N asserts how many calls the provider has had since it was last asked, and calls N M that they
// are from N to M.
func assertCalls(ts *testscript.TestScript, _ bool, args []string) {
	value, _ := simulationOf.Load(ts)
	sim := value.(*simulation)
	got := sim.Stats().Calls - sim.counted
	sim.counted += got
	least, err := strconv.Atoi(args[0])
	ts.Check(err)
	most, err := strconv.Atoi(args[len(args)-1])
	ts.Check(err)
	if got < least || got > most {
		ts.Fatalf("%d calls, want %s", got, args)
	}
}

// sql FILE QUERY prints the rows of a query that has one column.
func querySQLite(ts *testscript.TestScript, _ bool, args []string) {
	db, err := sql.Open("sqlite", ts.MkAbs(args[0]))
	ts.Check(err)
	defer db.Close()
	rows, err := db.Query(args[1])
	ts.Check(err)
	for out := ts.Stdout(); rows.Next(); {
		var value string
		ts.Check(rows.Scan(&value))
		fmt.Fprintln(out, value)
	}
	ts.Check(rows.Err())
}

// rows FILE N [TEXT]... writes a CSV file of N numbered rows and then the texts.
func writeRows(ts *testscript.TestScript, _ bool, args []string) {
	n, err := strconv.Atoi(args[1])
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), csvOf(append(numberedTexts(n), args[2:]...)), 0o600))
}

// bytes FILE TEXT writes a file from text with Go's escapes.
func writeBytes(ts *testscript.TestScript, _ bool, args []string) {
	text, err := strconv.Unquote(`"` + args[1] + `"`)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}

func numberedTexts(n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprint("row ", i+1))
	}
	return texts
}

func csvOf(texts []string) []byte { return []byte("text\n" + strings.Join(texts, "\n") + "\n") }

// runScript runs a script in a directory that holds files.
func runScript(t *testing.T, script string, files map[string][]byte) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "script.txtar"), []byte(script), 0o600); err != nil {
		t.Fatal(err)
	}
	params := scriptParams(dir)
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		for name, data := range files {
			path := filepath.Join(env.WorkDir, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
				return err
			}
		}
		return setup(env)
	}
	testscript.Run(t, params)
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Each journal was written by a release, and is never written again. It has
// the script's first two rows answered, the third failed and the fourth pending.
func TestJournalsOfEarlierReleasesContinue(t *testing.T) {
	paths, _ := filepath.Glob("testdata/journals/*.db.gz")
	if len(paths) == 0 {
		t.Fatal("there are no journals")
	}
	for _, path := range paths {
		unzipped, err := gzip.NewReader(bytes.NewReader(readFile(t, path)))
		if err != nil {
			t.Fatal(err)
		}
		journal, err := io.ReadAll(unzipped)
		if err != nil {
			t.Fatal(err)
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			runScript(t, `simulate
exec sluice status in.db
stdout '4: 2 answered, 0 skipped, 1 failed, 1 pending'
exec sluice failed in.db
stdout 'too-long: 1 row\n  line 4'
exec sluice export in.db --format csv
stdout '^row 2,.*,answered,,(yes|no)$'
rows in.csv 2 OVERLONG last
exits 3 sluice run in.csv --provider groq --model m --system Briefly --temperature 0.5 `+
				`--param seed=1 --field good:yes|no --prompt 'Say {{text}}'
calls 1
sql in.db 'SELECT count(good) FROM results'
stdout '^3$'
`, map[string][]byte{"in.db": journal})
		})
	}
}
