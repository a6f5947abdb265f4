package sink

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
	"github.com/sluice/sluice/job/internal/task/schema"
)

func vectorOf(text string) string {
	packed, _ := binary.Append(nil, binary.LittleEndian, []float32{0.1, -2, float32(len(text))})
	return string(packed)
}

func TestATableFollowsItsJob(t *testing.T) {
	inEachDatabase(t, map[string]func(*rig){
		"as rows come and go": func(r *rig) {
			r.run("1 a", "2 bad", "3 c")
			r.want("id, output, status, error", "1 A answered -, 2 - failed cause: why, 3 C answered -")
			r.run("3 c")
			r.want("id, output", "3 C")
		},
		"as a field changes its type or goes": func(r *rig) {
			r.layout, r.answer = withField(schema.Integer), func(string) string { return `{"f":7}` }
			r.run("1 a")
			r.settings, r.layout, r.answer = "new", withField(schema.Text), func(string) string { return `{"f":"007"}` }
			r.run("1 a")
			r.want("f", "007")
			r.layout = plain
			r.run("1 a")
			if _, err := r.db.Exec("SELECT f FROM results"); err == nil {
				r.t.Error("the column is still there")
			}
		},
		"in the part that is selected": func(r *rig) {
			r.opts.Selection = Selection{Columns: []string{"output", "id"}, States: []engine.State{engine.Answered}}
			r.run("1 a", "2 bad", "3 c")
			r.want("id, output", "1 A, 3 C")
			r.opts.Selection = Selection{States: []engine.State{engine.Failed}}
			_, err := r.mirror()
			must(r.t, err)
			r.want("id, status", "2 failed")
		},
		"and no other": func(r *rig) {
			r.run("1 a")
			r.loseJournal()
			r.load("1 a")
			r.wantConflict(errForeign)
		},
	})
}

func TestAKeyedTableAccumulates(t *testing.T) {
	keyed := func(test func(*rig)) func(*rig) {
		return func(r *rig) {
			r.layout.Key = "id"
			test(r)
		}
	}
	inEachDatabase(t, map[string]func(*rig){
		"without its journal": keyed(func(r *rig) {
			r.run("1 a", "2 b", "3 b")
			r.exec(annotate)
			r.loseJournal()
			r.calls.Store(0)
			r.run("4 d", "3 b", "2 b", "1 changed", "5 a")
			r.want("id, output, note", "1 CHANGED check, 2 mine -, 3 B -, 4 D -, 5 A -")
			tabletest.Equal(r.t, r.calls.Load(), 2)
			r.loseJournal()
			r.run()
			r.want("id", "1, 2, 3, 4, 5")
		}),
		"vectors": keyed(func(r *rig) {
			r.layout.Embedding, r.answer = true, vectorOf
			r.run("1 a")
			r.loseJournal()
			r.answer = nil
			r.run("2 a")
			for result, err := range r.job.Results() {
				must(r.t, err)
				tabletest.Equal(r.t, result.Output, vectorOf("a"))
			}
			r.want("status", "answered, answered")
		}),
		"only under its own key and settings": keyed(func(r *rig) {
			r.run("1 a")
			for _, key := range []string{"", "text"} {
				r.layout.Key = key
				r.wantConflict(errOtherKey)
			}
			r.layout.Key, r.settings, r.answer = "id", "new", strings.ToLower
			r.loseJournal()
			r.load("2 b")
			r.wantConflict(errOtherSettings)
			r.opts.Redo = true
			r.run("2 b")
			r.want("output", "A, b")
		}),
		"but not from a journal that it has left behind": keyed(func(r *rig) {
			r.run("1 a")
			stale := r.job
			r.loseJournal()
			r.run("1 changed")
			r.job, r.opts.IsOwn = stale, false
			r.wantConflict(errUntraceable)
			r.opts.IsOwn = true
			r.run("2 b")
			r.want("output", "CHANGED, B")
		}),
		"from when it is given a key": func(r *rig) {
			r.run("1 a", "2 b")
			r.exec(annotate)
			r.layout.Key = "id"
			r.run("1 changed")
			r.want("output, note", "CHANGED check, mine -")
		},
		"unless a column would change its values": keyed(func(r *rig) {
			r.layout.Types = []table.Type{textType, {Scalar: table.IntegerScalar}}
			r.run("1 7")
			r.layout.Types = nil
			r.load("2 007")
			r.wantConflict(errColumn)
		}),
	})
}

func TestSQLiteHoldsExactValues(t *testing.T) {
	r := newSQLiteRig(t)
	r.layout, r.answer = typed, func(string) string { return typedAnswer }
	r.run("007")
	r.want(`json_array(status, "x""; --", sluice_status, hex(s), i, n, b, j)`,
		`["007",null,"answered","610062",9007199254740993,0.5,1,"[1,\"\\u0000\"]"]`)

	r.settings, r.layout, r.answer = "new", Layout{Input: plain.Input, Embedding: true}, vectorOf
	r.run("1 a")
	r.want("typeof(embedding), embedding", "blob "+vectorOf("a"))
}

func TestPostgres(t *testing.T) {
	server := testserver.StartPostgres(t)
	t.Run("holds typed values", func(t *testing.T) {
		r := newPostgresRig(t, server.URL)
		r.layout, r.answer = typed, func(string) string { return typedAnswer }
		tabletest.Equal(t, r.run("007", "bad").Cleaned, 1)
		r.want(`concat_ws(' ', "Status", sluice_status, error, s, i + 1, n * 2, NOT b, j)`,
			`007 answered ab 9007199254740994 1 f [1,"\u0000"], bad failed cause: why`)
	})
	t.Run("holds vectors in an array", func(t *testing.T) {
		r := newPostgresRig(t, server.URL)
		r.layout.Embedding, r.answer = true, vectorOf
		r.run("1 a")
		r.want("pg_typeof(embedding)::text, embedding::text", "real[] {0.1,-2,1}")
	})
	t.Run("holds vectors in pgvector's type", func(t *testing.T) {
		r := newPostgresRig(t, server.URL)
		if _, err := r.db.Exec("CREATE EXTENSION vector SCHEMA public"); err != nil {
			testserver.Need(t, "pgvector", "install the extension (conda-forge: postgresql and pgvector)")
		}
		r.layout.Embedding, r.answer = true, vectorOf
		r.run("1 a")
		r.exec("ALTER TABLE results ALTER embedding TYPE vector(3)")
		r.run("2 bb", "1 a")
		r.want("pg_typeof(embedding)::text, embedding <-> '[0.1,-2,0]'", "vector 2, vector 1")
	})
	t.Run("is caught up with after it was down", func(t *testing.T) {
		r := newPostgresRig(t, server.URL)
		r.load("1 a")
		must(t, r.table.Open(t.Context(), r.job, plain, r.opts))
		server.Stop()
		r.buy()
		if _, err := r.table.Follow(t.Context(), nil, 0); !errors.Is(err, ErrUnreachable) {
			t.Errorf("a server that stays down gave %v", err)
		}
		server.Start()
		last := make(chan struct{})
		close(last)
		_, err := r.table.Follow(t.Context(), last, time.Minute)
		must(t, err)
		r.want("output", "A")
	})
}

// BenchmarkMirror writes rows as pending and then as answered, as a run does.
func BenchmarkMirror(b *testing.B) {
	var rows []string
	for i := range 50_000 {
		rows = append(rows, fmt.Sprint(i, " ", i, strings.Repeat("-of-a-kettle", 30)))
	}
	for b.Loop() {
		b.StopTimer()
		r := newSQLiteRig(b)
		for _, step := range []func(){func() { r.load(rows...) }, r.buy} {
			b.StopTimer()
			step()
			b.StartTimer()
			_, err := r.mirror()
			must(b, err)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*len(rows)), "µs/row")
}
