package job_test

import (
	"bytes"
	"cmp"
	"database/sql"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/sluicetest"
)

// This file has what a history takes place in: a provider, an input and destinations.

var historyPrice = sluicetest.Price{Input: 1000, Cached: 250, Output: 2000}

// A request is all that shapes an answer. Models that have worked side by side are of one family.
type request struct {
	family, fields, conversation string
}

// A sale is an answer that the provider has given. Its number stands in its text.
type sale struct {
	request
	number int
	model  string
	pack   int
	batch  bool
}

// A seller is a provider that never gives the same answer twice, so that each can be traced to its call.
type seller struct {
	*sluicetest.Provider
	mu    sync.Mutex
	sales []*sale
	// filters is set while it refuses whatever has the word rudeText.
	filters bool
	// isCareless is set if packs change every answer that the spot check can compare.
	isCareless bool
}

const rudeText = "rude"

func newSeller(c config) *seller {
	s := &seller{filters: true}
	c.Dialect, c.Record, c.Price, c.Script = sluicetest.OpenAI, true, historyPrice, s.answer
	c.Cache = &sluicetest.Cache{MinTokens: 128}
	s.Provider = sluicetest.New(c)
	return s
}

func (s *seller) answer(c call) reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.filters && strings.Contains(c.Prompt, rudeText) {
		return reply{Text: "No.", FinishReason: "content_filter"}
	}
	if !strings.HasPrefix(c.Prompt, `{"id":`) {
		var turns []string
		for _, turn := range gjson.Get(c.Body, `messages.#(role!="system")#.content`).Array() {
			turns = append(turns, turn.String())
		}
		return reply{Text: s.sell(c, strings.Join(turns, " "))}
	}
	var rows []string
	for i, line := range strings.Split(strings.TrimSpace(c.Prompt), "\n") {
		answer := s.sell(c, c.Rows[i])
		if !strings.HasPrefix(answer, "{") {
			answer = strconv.Quote(answer)
		}
		rows = append(rows, fmt.Sprintf(`{"id":%s,"answer":%s}`, gjson.Get(line, "id").Raw, answer))
	}
	return reply{Text: `{"rows":[` + strings.Join(rows, ",") + `]}`}
}

func (s *seller) sell(c call, conversation string) string {
	sold := &sale{number: len(s.sales), model: c.Model, pack: len(c.Rows), batch: c.Batch}
	sold.family, sold.conversation = familyOf(c.Model), plain(conversation)
	text := fmt.Sprintf("sale %d by %s for %s", sold.number, c.Model, sold.conversation)
	switch {
	case strings.Contains(c.Body, "urgent"):
		sold.fields, text = closedFields, fmt.Sprintf(`{"echo":%q,"urgent":%t}`, text, s.isCareless && sold.pack > 1)
	case strings.Contains(c.Body, "echo"):
		sold.fields, text = openFields, fmt.Sprintf(`{"echo":%q}`, text)
	}
	s.sales = append(s.sales, sold)
	return text
}

func (s *seller) sold() []*sale {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.sales)
}

func (s *seller) setFilter(on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.filters = on
}

var saleNumber = regexp.MustCompile(`sale (\d+) by`)

// saleIn returns the sale whose answer a cell holds, or nil.
func (s *seller) saleIn(cell string) *sale {
	match := saleNumber.FindStringSubmatch(cell)
	if match == nil {
		return nil
	}
	number, _ := strconv.Atoi(match[1]) // The pattern takes only digits.
	return s.sold()[number]
}

// plain returns a text with single spaces between its words.
func plain(text string) string { return strings.Join(strings.Fields(text), " ") }

// An inputRow is a row of the input. Its note is in no prompt, and only pieces and repeats have a number.
type inputRow struct {
	id, text, note string
	chunk, repeat  int
}

// chat returns the row's column for `messages`.
func (r inputRow) chat() string {
	if r.text == "" {
		return ""
	}
	return fmt.Sprintf(`[{"role":"user","content":%q},{"role":"assistant","content":"Yes."},`+
		`{"role":"user","content":"Well?"}]`, r.text)
}

func writeInput(t *testing.T, path string, rows []inputRow) {
	t.Helper()
	records := [][]string{{"id", "text", "note", "chat"}}
	for _, r := range rows {
		records = append(records, []string{r.id, r.text, r.note, r.chat()})
	}
	var text bytes.Buffer
	must(t, csv.NewWriter(&text).WriteAll(records))
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, text.Bytes(), 0o600))
}

// A place is a destination: a file, or a table in a SQLite file or at the URL of a PostgreSQL database.
type place struct {
	out, table string
}

func (p place) isFile() bool     { return p.table == "" }
func (p place) isPostgres() bool { return strings.HasPrefix(p.out, "postgres:") }
func (p place) String() string   { return strings.TrimSpace(filepath.Base(p.out) + " " + p.table) }

// cells are a row of results, by column. A null is empty.
type cells map[string]string

// read returns the results in order, or nil if there are none.
func (p place) read(t *testing.T) []cells {
	t.Helper()
	if _, err := os.Stat(p.out); !p.isPostgres() && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if !p.isFile() {
		return p.readTable(t)
	}
	text, err := os.ReadFile(p.out)
	must(t, err)
	var rows []cells
	if filepath.Ext(p.out) == ".jsonl" {
		for line := range bytes.Lines(text) {
			var values map[string]json.RawMessage
			must(t, json.Unmarshal(line, &values))
			row := cells{}
			for name, value := range values {
				row[name] = gjson.ParseBytes(value).String()
			}
			rows = append(rows, row)
		}
		return rows
	}
	records, err := csv.NewReader(bytes.NewReader(bytes.TrimPrefix(text, []byte("\uFEFF")))).ReadAll()
	must(t, err)
	for _, record := range records[1:] {
		row := cells{}
		for i, name := range records[0] {
			row[name] = record[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func (p place) open(t *testing.T) *sql.DB {
	t.Helper()
	driver, address := "sqlite", p.out
	if p.isPostgres() {
		driver, address = "pgx", strings.Replace(p.out, "&schema=", "&search_path=", 1)
	}
	db, err := sql.Open(driver, address)
	must(t, err)
	return db
}

// position is the column that numbers a table's rows.
func (p place) position() string {
	if p.isPostgres() {
		return "sluice_row"
	}
	return "rowid"
}

var noSuchTable = regexp.MustCompile(`no such table|relation .* does not exist`)

func (p place) readTable(t *testing.T) (all []cells) {
	t.Helper()
	db := p.open(t)
	defer db.Close()
	rows, err := db.Query(fmt.Sprintf("SELECT %s AS position, * FROM %s ORDER BY 1", p.position(), p.table))
	if err != nil && noSuchTable.MatchString(err.Error()) {
		return nil
	}
	must(t, err)
	defer rows.Close()
	names, err := rows.Columns()
	must(t, err)
	values, targets := make([]sql.NullString, len(names)), make([]any, len(names))
	for i := range values {
		targets[i] = &values[i]
	}
	for rows.Next() {
		must(t, rows.Scan(targets...))
		row := cells{}
		for i, name := range names {
			row[name] = values[i].String
		}
		all = append(all, row)
	}
	must(t, rows.Err())
	return all
}

func (p place) exec(t *testing.T, format string, parts ...any) {
	t.Helper()
	db := p.open(t)
	defer db.Close()
	_, err := db.Exec(fmt.Sprintf(format, parts...))
	must(t, err)
}

// inputRow returns what the results say that their row was.
func (c cells) inputRow() inputRow {
	chunk, _ := strconv.Atoi(cmp.Or(c["chunk"], "0"))   // Anything else fits no row.
	repeat, _ := strconv.Atoi(cmp.Or(c["repeat"], "0")) // Likewise.
	return inputRow{id: c["id"], text: strings.TrimSpace(c["text"]), note: c["note"], chunk: chunk, repeat: repeat}
}

func (c cells) number(name string) float64 {
	n, _ := strconv.ParseFloat(c[name], 64) // A null is 0.
	return n
}

// freeze copies the files in a folder, and returns a function that puts the copy in place of what is there by then.
func freeze(t *testing.T, dir string) (restore func()) {
	t.Helper()
	eachFile := func(use func(path string)) {
		entries, err := os.ReadDir(dir)
		must(t, err)
		for _, entry := range entries {
			if !entry.IsDir() {
				use(filepath.Join(dir, entry.Name()))
			}
		}
	}
	files := map[string][]byte{}
	eachFile(func(path string) {
		if !strings.HasSuffix(path, "-shm") { // SQLite builds it again.
			content, err := os.ReadFile(path)
			must(t, err)
			files[path] = content
		}
	})
	return func() {
		eachFile(func(path string) { must(t, os.Remove(path)) })
		for path, content := range files {
			must(t, os.WriteFile(path, content, 0o600))
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
