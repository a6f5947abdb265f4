//go:build unix

package main_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"
	_ "modernc.org/sqlite"

	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/sluicetest"
)

// The tests of this package know the command only as its users do.

const (
	apiKey = "sk-test-0123456789abcdef"

	exitOK          = 0
	exitUnexpected  = 1
	exitUsage       = 2
	exitFailedRows  = 3
	exitStopped     = 4
	exitInterrupted = 130
)

// A user has a home folder with in.csv in it, and runs real processes there.
type user struct {
	*testing.T
	dir string
	env []string
}

func newUser(t *testing.T, rows int) *user {
	t.Parallel()
	u := &user{T: t, dir: t.TempDir()}
	u.env = []string{
		"HOME=" + u.dir, "PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0",
		"OPENAI_API_KEY=" + apiKey, "GROQ_API_KEY=" + apiKey, "ANTHROPIC_API_KEY=" + apiKey,
	}
	u.writeRows(numbered(rows)...)
	return u
}

func numbered(n int) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = fmt.Sprint("row ", i+1)
	}
	return texts
}

func (u *user) check(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u *user) path(name string) string { return filepath.Join(u.dir, name) }

func (u *user) write(name, content string) {
	u.Helper()
	u.check(os.WriteFile(u.path(name), []byte(content), 0o600))
}

func (u *user) writeRows(texts ...string) { u.write("in.csv", "text\n"+strings.Join(texts, "\n")+"\n") }

// filesWith returns the user's files that contain a text.
func (u *user) filesWith(text string) (names []string) {
	u.check(filepath.WalkDir(u.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(text)) {
			names = append(names, entry.Name())
		}
		return err
	}))
	return names
}

// A server is a simulated provider on a socket.
type server struct {
	*sluicetest.Provider
	url string
	// onRequest, if set, is called for each request once it has been read.
	onRequest atomic.Pointer[func()]
}

func (u *user) serve(config sluicetest.Config) *server {
	s := new(server)
	script := config.Script
	config.Record = true
	config.Script = func(c sluicetest.Call) sluicetest.Reply {
		if hook := s.onRequest.Load(); hook != nil {
			(*hook)()
		}
		if script == nil {
			return sluicetest.Reply{}
		}
		return script(c)
	}
	s.Provider = sluicetest.New(config)
	s.url = u.listen(s.Provider)
	return s
}

func (u *user) listen(handler http.Handler) (url string) {
	listener := httptest.NewServer(handler)
	u.Cleanup(listener.Close)
	return listener.URL
}

// runArgs returns the arguments that send each row's text to a server.
func runArgs(url string, more ...string) []string {
	args := []string{"run", "in.csv", "--provider", "openai", "--base-url", url, "--model", "m", "--prompt", "{{text}}"}
	return append(args, more...)
}

// A process is a running command that collects what it prints.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr syncBuffer
	exited         chan struct{}
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// command prepares a process, for a test that changes it before it starts.
func (u *user) command(args ...string) *process {
	p := &process{Cmd: exec.CommandContext(u.Context(), "sluice", args...), t: u.T, exited: make(chan struct{})}
	p.Dir, p.Env, p.Stdout, p.Stderr = u.dir, slices.Clone(u.env), &p.stdout, &p.stderr
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	err := p.Start()
	if err != nil {
		p.t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = p.Wait() // The exit status tells what happened.
	}()
	p.t.Cleanup(func() { <-p.exited })
	return p
}

func (u *user) start(args ...string) *process { return u.command(args...).start() }

// run runs a command to its end, and fails the test unless it exits with the status.
func (u *user) run(status int, args ...string) *process {
	u.Helper()
	return u.start(args...).expect(status)
}

func (p *process) output() string { return p.stdout.String() + p.stderr.String() }

func (p *process) wait() (status int) {
	p.t.Helper()
	testserver.Eventually(p.t, "the command to end", func() bool {
		select {
		case <-p.exited:
			return true
		default:
			return false
		}
	})
	return p.ProcessState.ExitCode()
}

func (p *process) expect(status int) *process {
	p.t.Helper()
	if got := p.wait(); got != status {
		p.t.Fatalf("%q: exit status %d, want %d:\n%s", p.Args[1:], got, status, p.output())
	}
	return p
}

// says checks that the output matches each regular expression.
func (p *process) says(patterns ...string) *process {
	p.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(p.output()) {
			p.t.Errorf("%q does not say %q:\n%s", p.Args[1:], pattern, p.output())
		}
	}
	return p
}

func (p *process) neverSays(pattern string) {
	p.t.Helper()
	if regexp.MustCompile(pattern).MatchString(p.output()) {
		p.t.Errorf("%q says %q:\n%s", p.Args[1:], pattern, p.output())
	}
}

// await waits until a running command's output matches a regular expression.
func (p *process) await(pattern string) {
	p.t.Helper()
	matches, found := regexp.MustCompile(pattern).MatchString, false
	defer func() {
		if !found {
			p.t.Log(p.output())
		}
	}()
	testserver.Eventually(p.t, "the words "+pattern, func() bool { return matches(p.output()) })
	found = true
}

// killAtCall starts a command and kills it when its nth call has reached the
// server, before that call is answered. It reports whether the command lived so long.
func (u *user) killAtCall(s *server, n int, args ...string) bool {
	u.Helper()
	var calls atomic.Int64
	p, started := u.command(args...), make(chan struct{})
	s.onRequest.Store(new(func() {
		<-started
		if calls.Add(1) == int64(n) {
			_ = p.Process.Kill() // It may have ended.
		}
	}))
	defer s.onRequest.Store(nil)
	p.start()
	close(started)
	<-p.exited
	return !p.ProcessState.Exited()
}

func (u *user) status(name string) gjson.Result {
	u.Helper()
	return gjson.Parse(u.run(exitOK, "status", name, "--json").stdout.String())
}

// results exports a job's results from its journal.
func (u *user) results(name string) []gjson.Result {
	u.Helper()
	return jsonLines(u.run(exitOK, "export", name, "--format", "jsonl").stdout.String())
}

func jsonLines(text string) (rows []gjson.Result) {
	for line := range strings.Lines(text) {
		rows = append(rows, gjson.Parse(line))
	}
	return rows
}

// written reads the texts and answers that a run left in a .db or .jsonl file.
func (u *user) written(out string) []gjson.Result {
	u.Helper()
	if filepath.Ext(out) == ".jsonl" {
		content, err := os.ReadFile(u.path(out))
		u.check(err)
		return jsonLines(string(content))
	}
	db, err := sql.Open("sqlite", u.path(out))
	u.check(err)
	defer db.Close()
	var rows string
	const query = `SELECT json_group_array(json_object('text', text, 'output', output)) FROM results`
	u.check(db.QueryRow(query).Scan(&rows))
	return gjson.Parse(rows).Array()
}

// checkAnswers checks that a file of results has these rows, each beside its own answer.
func (u *user) checkAnswers(out string, s *server, texts []string) {
	u.Helper()
	results := u.written(out)
	if len(results) != len(texts) {
		u.Fatalf("%d results for %d rows", len(results), len(texts))
	}
	for i, row := range results {
		if row.Get("text").Str != texts[i] || row.Get("output").Str != s.Answer(texts[i]) {
			u.Fatalf("%q has the result %s", texts[i], row.Raw)
		}
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// gate returns a script that holds the calls after the first few until open is called.
func gate(t *testing.T, free int64) (script func(sluicetest.Call) sluicetest.Reply, open func()) {
	opened := make(chan struct{})
	var calls atomic.Int64
	script = func(sluicetest.Call) sluicetest.Reply {
		if calls.Add(1) > free {
			select {
			case <-opened:
			case <-t.Context().Done():
			}
		}
		return sluicetest.Reply{}
	}
	return script, func() { close(opened) }
}

func (s *server) awaitCalls(t *testing.T, n int) {
	t.Helper()
	testserver.Eventually(t, fmt.Sprint("call ", n), func() bool { return s.Stats().Calls >= n })
}
