//go:build unix

package main

import (
	"bytes"
	"compress/gzip"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

// A dataUser runs commands in a folder, with a PostgreSQL database and a simulated provider.
type dataUser struct {
	t   *testing.T
	sim *sluicetest.Provider
	db  *sql.DB
	dir string
	env []string
}

func newDataUser(t *testing.T, script func(sluicetest.Call) sluicetest.Reply) *dataUser {
	u := &dataUser{t: t, sim: sluicetest.New(sluicetest.Config{Script: script, Record: true}), dir: t.TempDir()}
	server := httptest.NewServer(u.sim)
	t.Cleanup(server.Close)
	url := testserver.StartPostgres(t).URL
	var err error
	u.db, err = sql.Open("pgx", url)
	must(t, err)
	t.Cleanup(func() { u.db.Close() })
	// The URL is as a hosted database gives it.
	url = strings.Replace(url, "@", ":db-password@", 1) + "&pgbouncer=true&schema=public"
	u.env = append(os.Environ(), "HOME="+t.TempDir(), "DATABASE_URL="+url,
		"OPENAI_API_KEY=k", "OPENAI_BASE_URL="+server.URL, "GORACE=atexit_sleep_ms=0")
	return u
}

// command replaces the shell with the command, so that a kill reaches it.
func (u *dataUser) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(u.t.Context(), "sh", "-c", "exec "+line)
	cmd.Dir, cmd.Env = u.dir, u.env
	return cmd
}

// run checks a command's exit status and how many calls it makes, and returns what it printed.
func (u *dataUser) run(line string, status, calls int) string {
	u.t.Helper()
	before := u.sim.Stats().Calls
	cmd := u.command(line)
	out, _ := cmd.CombinedOutput() // The status tells.
	made := u.sim.Stats().Calls - before
	if cmd.ProcessState.ExitCode() != status || made != calls || bytes.Contains(out, []byte("db-password")) {
		u.t.Fatalf("%s\nwant status %d and %d calls, got %d and %d:\n%s",
			line, status, calls, cmd.ProcessState.ExitCode(), made, out)
	}
	return string(out)
}

func (u *dataUser) exec(statements string) {
	u.t.Helper()
	_, err := u.db.Exec(statements)
	must(u.t, err)
}

func (u *dataUser) value(query string) (value string) {
	u.t.Helper()
	must(u.t, u.db.QueryRow(query).Scan(&value))
	return value
}

func (u *dataUser) write(name string, content []byte) {
	u.t.Helper()
	path := filepath.Join(u.dir, name)
	must(u.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(u.t, os.WriteFile(path, content, 0o600))
}

// checkNoFileHolds checks the files directly in the folder.
func (u *dataUser) checkNoFileHolds(secret []byte) {
	u.t.Helper()
	paths, _ := filepath.Glob(filepath.Join(u.dir, "*.*"))
	if len(paths) == 0 {
		u.t.Error("there are no files")
	}
	for _, path := range paths {
		if content, _ := os.ReadFile(path); bytes.Contains(content, secret) {
			u.t.Errorf("%s holds %.20q", path, secret)
		}
	}
}

func TestThreeNightsOfAGrowingTable(t *testing.T) {
	t.Parallel()
	var stuck atomic.Bool
	u := newDataUser(t, func(c sluicetest.Call) sluicetest.Reply {
		if stuck.Load() && strings.HasSuffix(c.Prompt, " 60") {
			<-c.Request.Context().Done()
		}
		return sluicetest.Reply{Text: "about " + c.Prompt}
	})
	u.exec(`CREATE TABLE tickets (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), n int, night int,
		opened timestamptz DEFAULT now(), price numeric(8,2) DEFAULT 1.5, tags text[] DEFAULT '{a,b}', text text)`)
	grow := func(night, from, to int) {
		u.exec(fmt.Sprintf(`INSERT INTO tickets (n, night, text) SELECT n, %d, 'ticket ' || n
			FROM generate_series(%d, %d) AS n`, night, from, to))
	}
	nightly := func(night int) string {
		return fmt.Sprintf(`sluice run "$DATABASE_URL" --query 'SELECT * FROM tickets WHERE night = %d ORDER BY n' `+
			`--key id --provider openai --model m --prompt '{{text}}' --out "$DATABASE_URL" --table triage `+
			`--journal triage.sluice --budget 5/run --price-in 1 --price-out 1`, night)
	}
	const answered = `SELECT count(*) FROM triaged WHERE output = 'about ' || text`

	grow(1, 1, 30)
	u.run(nightly(1), 0, 30)
	u.exec(`CREATE VIEW triaged AS SELECT t.n, t.text, r.output FROM tickets t
			JOIN triage r USING (id, n, opened, price, tags);
		ALTER TABLE triage ADD owner text; UPDATE triage SET owner = 'support', output = 'mine' WHERE n = 3`)
	same(t, u.value(answered), "29")
	u.checkNoFileHolds([]byte("db-password"))

	// The second night is killed with one call in flight, and its container is lost with the journal.
	grow(2, 31, 60)
	stuck.Store(true)
	killed := u.command(nightly(2))
	must(t, killed.Start())
	testserver.Eventually(t, "all answers but one", func() bool { return u.value(answered) == "58" })
	must(t, killed.Process.Kill())
	_ = killed.Wait() // It reports the kill.
	stuck.Store(false)
	u.dir = t.TempDir()
	if out := u.run(nightly(2)+" --dry-run --json", 0, 0); !strings.Contains(out, `"pending": 1,`) {
		t.Errorf("the dry run does not see the table's answers:\n%s", out)
	}
	u.run(nightly(2), 0, 1)

	// On the third night one old ticket is edited and another only touched. The fourth is empty.
	grow(3, 61, 70)
	u.exec(`UPDATE tickets SET night = 3 WHERE n IN (3, 4); UPDATE tickets SET text = 'edited' WHERE n = 4`)
	u.run(nightly(3), 0, 11)
	const everything = `SELECT string_agg(xmin::text || triage::text, ' ' ORDER BY sluice_row) FROM triage`
	before := u.value(everything)
	u.run(nightly(4), 0, 0)
	u.dir = t.TempDir()
	u.run(nightly(4), 0, 0)
	same(t, u.value(everything), before)

	same(t, u.value(answered), "69")
	same(t, u.value(`SELECT owner || ' ' || output FROM triage WHERE n = 3`), "support mine")
	same(t, u.value(`SELECT count(*) FROM triage`), "70")

	u.dir = t.TempDir()
	out := u.run(strings.Replace(nightly(3), "{{text}}", "New {{text}}", 1), 2, 0)
	if !strings.Contains(out, "--redo") || strings.Contains(out, "drop") {
		t.Errorf("another prompt on a lost journal gave:\n%s", out)
	}
}

func picture(width int) []byte {
	var file bytes.Buffer
	_ = png.Encode(&file, image.NewGray(image.Rect(0, 0, width, 40))) // It cannot fail in memory.
	return file.Bytes()
}

func TestAFolderOfPicturesInWhichOneIsReplaced(t *testing.T) {
	t.Parallel()
	u := newDataUser(t, func(c sluicetest.Call) sluicetest.Reply {
		_, encoded, _ := strings.Cut(c.Body, "base64,")
		config, _ := png.DecodeConfig(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
		return sluicetest.Reply{Text: fmt.Sprint(config.Width)}
	})
	for i := range 5 {
		u.write(fmt.Sprintf("scans/%d.png", i), picture(10+i))
	}
	const describe = `sluice run scans --attach '{{path}}' --provider openai --model m --prompt 'How wide is it?' ` +
		`--out "$DATABASE_URL"`
	const widths = `SELECT string_agg(name || '=' || coalesce(output, error), ' ' ORDER BY sluice_row) FROM results`
	u.run(describe, 0, 5)
	u.write("scans/2.png", picture(99))
	u.run(describe, 0, 1)
	same(t, u.value(widths), "0.png=10 1.png=11 2.png=99 3.png=13 4.png=14")
	u.checkNoFileHolds(picture(99))

	// A copy costs nothing, and a file that cannot be sent fails only its own row.
	u.write("scans/5.png", picture(10))
	u.write("scans/6.zip", []byte("PK\x03\x04\x00\x00"))
	u.write("private/7.png", picture(77))
	must(t, os.Symlink("../private/7.png", filepath.Join(u.dir, "scans/7.png")))
	u.run(describe, 3, 0)
	if got := u.value(widths); !strings.Contains(got, "5.png=10 6.zip=attachment") || !strings.Contains(got, "outside") {
		t.Errorf("got %s", got)
	}
	u.run(describe+" --attach-root private", 3, 1)
	same(t, u.value(`SELECT output FROM results WHERE name = '7.png'`), "77")
}

func TestPromptAAgainstPromptBOnARandomSample(t *testing.T) {
	t.Parallel()
	// The rows are sorted by their label. Prompt A takes every refund for a delay, and prompt B is always right.
	u := newDataUser(t, func(c sluicetest.Call) sluicetest.Reply {
		words := strings.Fields(c.Prompt)
		if words[0] == "A" && words[1] == "refund" {
			words[1] = "delay"
		}
		return sluicetest.Reply{Text: fmt.Sprintf(`{"intent":%q}`, words[1])}
	})
	u.exec(`CREATE TABLE queries AS SELECT n AS id, intent, lower(intent) || ' ' || n AS text
		FROM generate_series(0, 999) AS n, LATERAL (SELECT ('{Card,Delay,Fee,Refund}'::text[])[n / 250 + 1]) AS l (intent)`)
	u.write("labels.txt", []byte("card\ndelay\nfee\nrefund\n"))
	for _, name := range []string{"A", "B"} {
		u.run(`sluice run "$DATABASE_URL" --query 'SELECT * FROM queries ORDER BY id' --provider openai --model m `+
			`--field intent:@labels.txt --sample 60 --random --price-in 100 --price-out 100 `+
			`--prompt '`+name+` {{text}}' --out `+name+`.db`, 0, 60)
	}

	var s job.Score
	printed := u.run("sluice score A.db B.db --field intent --truth intent --json", 0, 0)
	must(t, json.Unmarshal([]byte(printed), &s))
	a, b := s.Jobs[0].Accuracy, s.Jobs[1].Accuracy
	if len(a.Confusions) != 1 || a.Confusions[0].Expected != "Refund" || a.Confusions[0].Got != "delay" {
		t.Fatalf("the confusions are %+v", a.Confusions)
	}
	wrong := a.Confusions[0].Rows
	same(t, []int{a.Rows, a.Matches, b.Matches, s.Agreement.Matches}, []int{60, 60 - wrong, 60, 60 - wrong})
	if a.Low > 0.75 || a.High < 0.75 || s.Difference.Low <= 0 || s.Jobs[0].Cost <= 0 {
		t.Errorf("A is %+v at a cost of %v, and B is better by %+v", a.Estimate, s.Jobs[0].Cost, s.Difference)
	}

	for line, want := range map[string]string{
		"sluice score A.db B.db --truth intent": "B.db is better",
		"sluice score A.db B.db":                `"delay" in the first, "refund" in the second`,
		"sluice score B.db --truth intent":      "accuracy  100.0% (95%: 94.0% to 100.0%), 60 of 60 rows",
	} {
		if out := u.run(line, 0, 0); !strings.Contains(out, want) {
			t.Errorf("%s lacks %q:\n%s", line, want, out)
		}
	}
	u.run("sluice score A.db", 2, 0)
	u.run("sluice score A.db --truth label", 2, 0)
	u.run("sluice score A.db B.db --field mood", 2, 0)
}

func TestEditsToATableThatAReleaseWroteStayWithTheirRows(t *testing.T) {
	packed, err := os.Open("testdata/journals/v1.db.gz")
	must(t, err)
	defer packed.Close()
	unpacked, err := gzip.NewReader(packed)
	must(t, err)
	journal, err := io.ReadAll(unpacked)
	must(t, err)
	const run = `sluice run in.csv --provider groq --model m --system Briefly --temperature 0.5 --param seed=1 ` +
		`--field good:yes|no --prompt 'Say {{text}}'`
	runScript(t, `simulate
sql in.db 'ALTER TABLE results ADD note; UPDATE results SET note = ''mine'' WHERE text = ''row 1'''
sql in.db 'UPDATE results SET good = ''maybe'' WHERE text = ''row 2'''
sql in.db 'CREATE VIEW v AS SELECT text, note, good FROM results'
bytes in.csv 'text\ntop\nrow 1\nrow 2\nlast\n'
exec `+run+`
calls 2
sql in.db 'SELECT text || ifnull(note, ''-'') || good FROM v'
stdout '^top-(yes|no)\nrow 1mine(yes|no)\nrow 2-maybe\nlast-(yes|no)\n$'

bytes in.csv 'text\ntop\nrow 2\nlast\nnew\n'
exits 2 `+run+`
stderr 'rows in which you have written are changed in the input or gone from it \(rowid 2\)'
calls 0
sql in.db 'SELECT note FROM v WHERE text = ''row 1'''
stdout mine
`, map[string][]byte{"in.db": journal})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %#v\nwant %#v", got, want)
	}
}
