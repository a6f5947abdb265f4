package sink

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/job/internal/data/tabletest"
	"github.com/sluice/sluice/job/internal/task/schema"
)

const annotate = `ALTER TABLE results ADD COLUMN note text;
	UPDATE results SET note = 'check' WHERE id = '1'; UPDATE results SET output = 'mine' WHERE id = '2'`

func withField(t schema.Type) Layout {
	return Layout{Input: plain.Input, Fields: []schema.Field{{Name: "f", Type: t}}}
}

// release makes the table one of format 1, which is stamped with the job's present revision.
func (r *rig) release() {
	status, err := r.job.Status()
	must(r.t, err)
	tx, err := r.table.dialect.begin(r.t.Context())
	must(r.t, err)
	must(r.t, exec(r.t.Context(), tx, "DROP TABLE %s", r.table.companion))
	must(r.t, r.table.dialect.setStamp(r.t.Context(), tx, fmt.Sprintf(format1, status.ID, "0", status.Revision)))
	must(r.t, tx.Commit())
}

func TestWhatUsersWroteIsKept(t *testing.T) {
	inEachDatabase(t, map[string]func(*rig){
		"it moves with its row": func(r *rig) {
			r.run("1 a", "2 b", "3 c")
			r.exec(annotate)
			r.run("0 z", "1 a", "2 b", "3 c")
			r.want("id, output, note", "0 Z -, 1 A check, 2 mine -, 3 C -")
			r.run("2 b", "1 a")
			r.want("POSITION, id, output, note", "1 2 mine -, 2 1 A check")
		},
		"it outlasts new answers": func(r *rig) {
			r.run("1 a", "2 b")
			r.exec(annotate)
			r.settings, r.answer = "new", strings.ToLower
			tabletest.Equal(r.t, r.run("1 a", "2 b").Kept, 1)
			r.want("output, status, note", "a answered check, mine answered -")
		},
		"it outlasts the answer of a pending row": func(r *rig) {
			r.load("1 a", "2 b")
			_, err := r.mirror()
			must(r.t, err)
			r.exec(annotate)
			r.buy()
			_, err = r.mirror()
			must(r.t, err)
			r.want("output, note", "A check, mine -")
		},
		"it stays when the input gains a column": func(r *rig) {
			r.run("1 a", "2 b")
			r.exec(annotate)
			r.layout.Input = []string{"id", "shop", "text"}
			r.run("2 y b", "1 x a")
			r.run("0 w z", "2 y b", "1 x a")
			r.want("id, shop, output, note", "0 w Z -, 2 y mine -, 1 x A check")
		},
		"equal rows keep their own": func(r *rig) {
			r.run("1 a", "1 a", "1 a")
			r.exec(`UPDATE results SET output = 'second' WHERE POSITION = 2`)
			r.run("0 z", "1 a", "1 a", "1 a")
			r.want("output", "Z, A, second, A")
			r.run("1 a")
			r.want("output", "second")
		},
		"a row that holds it cannot leave": func(r *rig) {
			r.run("1 a", "2 b", "3 c")
			r.exec(annotate)
			for _, rows := range [][]string{{"2 b", "3 c"}, {"1 a", "2 changed", "3 c"}} {
				r.load(rows...)
				r.wantConflict(errOrphans)
			}
			r.run("1 a", "2 b")
			r.want("output, note", "A check, mine -")
		},
		"a default is nobody's work": func(r *rig) {
			r.run("1 a", "2 b", "3 c")
			r.exec(`ALTER TABLE results ADD COLUMN seen boolean DEFAULT false; UPDATE results SET seen = true WHERE id = '3'`)
			r.run("3 c", "1 a")
			r.want("id, CASE WHEN seen THEN 'yes' ELSE 'no' END", "3 yes, 1 no")
		},
		"a deleted row comes back": func(r *rig) {
			r.run("1 a", "2 b", "3 c")
			r.exec(annotate + `; DELETE FROM results WHERE id = '1'`)
			r.exec("VACUUM")
			_, err := r.mirror()
			must(r.t, err)
			r.want("id, output", "1 A, 2 mine, 3 C")
		},
		"renumbered rows are refused": func(r *rig) {
			r.load("1 a", "2 b")
			_, err := r.mirror()
			must(r.t, err)
			r.exec(`UPDATE results SET POSITION = -POSITION; UPDATE results SET POSITION = 3 + POSITION`)
			r.buy()
			r.wantConflict(errUntraceable)
		},
		"a field cannot take over a user's column": func(r *rig) {
			r.run("1 a")
			r.exec(`ALTER TABLE results ADD COLUMN f text`)
			r.layout = withField(schema.Text)
			r.wantConflict(errColumn)
		},
		"a field that was corrected stays when it is no longer asked for": func(r *rig) {
			r.layout, r.answer = withField(schema.Text), func(string) string { return `{"f":"x"}` }
			r.run("1 a", "2 b")
			r.exec(`UPDATE results SET f = 'mine' WHERE id = '2'`)
			r.layout = plain
			r.run("1 a", "2 b")
			r.want("f", "-, mine")
		},
		"a view keeps working as the columns change": func(r *rig) {
			r.layout, r.answer = withField(schema.Text), func(string) string { return `{"f":"x","g":1}` }
			r.run("1 a")
			r.exec(`CREATE VIEW v AS SELECT id, f FROM results`)
			r.layout.Fields = []schema.Field{{Name: "g", Type: schema.Integer}}
			r.run("1 a", "2 b")
			r.want("g + 1", "2, 2")
			tabletest.Equal(r.t, r.query("SELECT * FROM v ORDER BY id"), "1 -, 2 -")
		},
		"in a table of format 1": func(r *rig) {
			r.layout, r.answer = withField(schema.Number), func(string) string { return `{"f":1e-7}` }
			r.run("1 a", "2 b", "3 c", "4 bad")
			r.release()
			r.exec(annotate)
			must(r.t, r.table.Check(r.t.Context(), r.job, r.layout, r.opts))
			r.run("0 z", "2 b", "1 a")
			r.want("id, substr(output, 1, 4), note", `0 {"f" -, 2 mine -, 1 {"f" check`)
		},
		"in a table of format 1 that lags": func(r *rig) {
			r.load("1 a", "2 b")
			_, err := r.mirror()
			must(r.t, err)
			r.release()
			r.buy()
			r.exec(annotate)
			_, err = r.mirror()
			must(r.t, err)
			r.want("output, status, note", "A answered check, mine answered -")
		},
		"a table of format 1 from an earlier input is refused": func(r *rig) {
			r.run("1 a", "2 b")
			r.release()
			r.load("0 z", "1 a", "2 b")
			r.wantConflict(errUntraceable)
		},
	})
}

func TestEditsFollowTheirRowsThroughAnyChangeOfTheInput(t *testing.T) {
	r := newSQLiteRig(t)
	r.run()
	r.exec(`ALTER TABLE results ADD COLUMN note text`)
	ids := rapid.SliceOfDistinct(rapid.IntRange(1, 9), rapid.ID)
	rapid.Check(t, func(draw *rapid.T) {
		rows := func(ids []int) (rows []string) {
			for _, id := range ids {
				rows = append(rows, fmt.Sprint(id, " ", id%3))
			}
			return rows
		}
		before, after, edited := ids.Draw(draw, "before"), ids.Draw(draw, "after"), ids.Draw(draw, "edited")
		edited = slices.DeleteFunc(edited, func(id int) bool { return !slices.Contains(before, id) })
		r.exec(`DELETE FROM results`)
		r.run(rows(before)...)
		for _, id := range edited {
			r.exec(fmt.Sprintf(`UPDATE results SET %s = 'mine' || id WHERE id = '%d'`, []string{"note", "output"}[id%2], id))
		}
		if slices.ContainsFunc(edited, func(id int) bool { return !slices.Contains(after, id) }) {
			r.load(rows(after)...)
			r.wantConflict(errOrphans)
			return
		}
		r.run(rows(after)...)
		var want []string
		for _, id := range after {
			cells := []string{"-", fmt.Sprint(id % 3)}
			if slices.Contains(edited, id) {
				cells[id%2] = fmt.Sprint("mine", id)
			}
			want = append(want, fmt.Sprint(id, " ", cells[0], " ", cells[1]))
		}
		r.want("id, note, output", strings.Join(want, ", "))
	})
}
