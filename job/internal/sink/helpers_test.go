package sink

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/job/internal/data/record"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
	"github.com/sluice/sluice/job/internal/task/schema"
)

var must = tabletest.Must

// plain is the layout of rows such as "1 good".
var plain = Layout{Input: []string{"id", "text"}}

var typed = Layout{Input: []string{"Status", `x"; --`}, Fields: []schema.Field{
	{Name: "s", Type: schema.Text}, {Name: "i", Type: schema.Integer}, {Name: "n", Type: schema.Number},
	{Name: "b", Type: schema.Boolean}, {Name: "j", Type: schema.JSON},
}}

const typedAnswer = `{"s":"a\u0000b","i":9007199254740993,"n":0.5,"b":true,"j":[1, "\u0000"]}`

// A rig is a job and the table of its results.
type rig struct {
	t        testing.TB
	job      *engine.Job
	table    *Table
	db       *sql.DB // for what a user does
	layout   Layout
	opts     Options
	settings string
	// answer answers a row by its last cell. By default that is put in capitals.
	answer func(text string) string
	calls  atomic.Int64
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, layout: plain, answer: strings.ToUpper, opts: Options{IsOwn: true}}
	r.loseJournal()
	return r
}

// loseJournal starts a new journal.
func (r *rig) loseJournal() {
	journal, err := engine.Open(filepath.Join(r.t.TempDir(), "job.db"))
	must(r.t, err)
	r.t.Cleanup(func() { must(r.t, journal.Close()) })
	r.job, err = journal.LastJob()
	must(r.t, err)
}

func newSQLiteRig(t testing.TB) *rig {
	r := newRig(t)
	var err error
	r.table, err = OpenSQLite(filepath.Join(t.TempDir(), "out.db"), "results")
	must(t, err)
	t.Cleanup(func() { r.table.Close() })
	r.db = r.table.dialect.(sqliteDialect).db
	return r
}

// newPostgresRig gives the test a schema of its own.
func newPostgresRig(t *testing.T, url string) *rig {
	r := newRig(t)
	name := "s" + strings.ToLower(rand.Text())
	var err error
	r.db, err = sql.Open("pgx", url+"&search_path="+name+",public")
	must(t, err)
	t.Cleanup(func() { r.db.Close() })
	r.exec("CREATE SCHEMA " + name)
	r.table, err = OpenPostgres(t.Context(), url+"&pgbouncer=true&schema="+name, "results")
	must(t, err)
	t.Cleanup(func() { r.table.Close() })
	return r
}

// inEachDatabase runs each test on SQLite and on PostgreSQL.
func inEachDatabase(t *testing.T, tests map[string]func(*rig)) {
	t.Run("sqlite", func(t *testing.T) {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) { test(newSQLiteRig(t)) })
		}
	})
	t.Run("postgres", func(t *testing.T) {
		server := testserver.StartPostgres(t)
		for name, test := range tests {
			t.Run(name, func(t *testing.T) { test(newPostgresRig(t, server.URL)) })
		}
	})
}

// load gives the job rows whose cells are separated by spaces. The first cell is the key, and the last the request.
func (r *rig) load(rows ...string) {
	r.t.Helper()
	rowOf := func(data []byte) (engine.Row, error) {
		cells, err := record.Cells(nil, data)
		key := engine.KeyOf([]byte(r.settings + cells[len(cells)-1].Value))
		return engine.Row{Data: data, Key: key, ID: cells[0].Value}, err
	}
	in := engine.Input{Settings: r.settings, Accept: func(*engine.OutdatedError) bool { return true }}
	in.Rows = func(yield func(engine.Row, error) bool) {
		for _, text := range rows {
			var row table.Row
			for value := range strings.FieldsSeq(text) {
				row.Cells = append(row.Cells, tabletest.Text(value))
			}
			yield(rowOf(record.Encode(row)))
		}
	}
	if r.layout.Key != "" {
		in.Keyed = &engine.Keying{Reread: rowOf}
		held, err := r.table.Holdings(r.t.Context(), r.job, r.layout)
		must(r.t, err)
		in.Keyed.Recall, in.Keyed.Reset = held.Recall, held.IsAhead
	}
	must(r.t, r.job.Load(in))
}

// buy answers the pending rows, except for those that end in "bad".
func (r *rig) buy() {
	r.t.Helper()
	_, err := r.job.Execute(r.t.Context(), r, engine.Options{})
	must(r.t, err)
}

func (*rig) Take([]*engine.Item, engine.Activity) int { return 1 }

func (r *rig) Do(_ context.Context, c *engine.Call) ([]engine.Outcome, error) {
	r.calls.Add(1)
	cells, err := record.Cells(nil, c.Items[0].Data)
	text := cells[len(cells)-1].Value
	if text == "bad" {
		return []engine.Outcome{{Failure: &engine.Failure{Cause: "cause", Message: "why", Permanent: true}}}, nil
	}
	return []engine.Outcome{{Answered: true, Output: r.answer(text)}}, err
}

func (r *rig) mirror() (Report, error) {
	r.opts.Key, r.opts.Settings = r.layout.Key, []string{r.settings}
	if err := r.table.Check(r.t.Context(), r.job, r.layout, r.opts); err != nil {
		return Report{}, err
	}
	if err := r.table.Open(r.t.Context(), r.job, r.layout, r.opts); err != nil {
		return Report{}, err
	}
	return r.table.Follow(r.t.Context(), nil, 0)
}

// run does what a job does: it writes the rows as pending, and then with their answers.
func (r *rig) run(rows ...string) Report {
	r.t.Helper()
	r.load(rows...)
	_, err := r.mirror()
	must(r.t, err)
	r.buy()
	report, err := r.mirror()
	must(r.t, err)
	return report
}

func (r *rig) exec(statements string) {
	r.t.Helper()
	_, err := r.db.Exec(r.expand(statements))
	must(r.t, err)
}

// expand replaces POSITION with what holds a row's position.
func (r *rig) expand(query string) string {
	if r.table == nil {
		return query
	}
	return strings.ReplaceAll(query, "POSITION", r.table.dialect.positionOf(nil))
}

// query returns rows separated by commas, with their values separated by spaces and a dash for null.
func (r *rig) query(query string) string {
	r.t.Helper()
	rows, err := r.db.Query(r.expand(query))
	must(r.t, err)
	defer rows.Close()
	names, err := rows.Columns()
	must(r.t, err)
	var lines []string
	for rows.Next() {
		targets := make([]any, len(names))
		for i := range targets {
			targets[i] = &sql.NullString{}
		}
		must(r.t, rows.Scan(targets...))
		var values []string
		for _, target := range targets {
			value := target.(*sql.NullString)
			if !value.Valid {
				value.String = "-"
			}
			values = append(values, value.String)
		}
		lines = append(lines, strings.Join(values, " "))
	}
	must(r.t, rows.Err())
	return strings.Join(lines, ", ")
}

// want checks some columns of the whole table.
func (r *rig) want(columns, want string) {
	r.t.Helper()
	if got := r.query("SELECT " + columns + " FROM results ORDER BY POSITION"); got != want {
		r.t.Errorf("%s:\n got %s\nwant %s", columns, got, want)
	}
}

// wantConflict checks that the table is refused, and left as it was.
func (r *rig) wantConflict(kind error) {
	r.t.Helper()
	const everything = "SELECT POSITION, * FROM results ORDER BY 1"
	before := r.query(everything)
	if _, err := r.mirror(); !errors.Is(err, kind) {
		r.t.Errorf("got %v, want %v", err, kind)
	}
	tabletest.Equal(r.t, r.query(everything), before)
}
