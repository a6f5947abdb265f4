package sink

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
	"github.com/sluice/sluice/job/internal/task/schema"
)

func TestNoColumnOfTheInputIsOverwritten(t *testing.T) {
	long := strings.Repeat("열", 30)
	layout := Layout{
		Input:  []string{"Output", "sluice_output", "a", "A", "xmin", long + "1", long + "2"},
		Fields: []schema.Field{{Name: "a"}},
	}
	for want, names := range map[string][]string{
		"Output sluice_output a A xmin L1 L2 sluice2_output status error sluice_a": layout.Names(),
		"Output sluice_output a sluice_A sluice_xmin " + long[:63] + " sluice_" + long[:54] +
			" sluice2_output status error sluice2_a": namesOf(layout.columns(postgresDialect{}.fit, "", nil)),
	} {
		tabletest.Equal(t, strings.ReplaceAll(strings.Join(names, " "), long, "L"), want)
	}
}

func TestAFileIsReplacedOnlyIfTheJobWroteIt(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	r.answer = func(string) string { return typedAnswer }
	file := &File{Path: filepath.Join(dir, "out.jsonl"), Stream: Stream{Format: table.JSONL}}
	for _, rows := range [][]string{{"x", "y", "z"}, {"007", "bad"}} {
		r.load(rows...)
		r.buy()
		must(t, r.update(file, typed, Selection{}))
	}
	got, _ := os.ReadFile(file.Path)
	want := fmt.Sprintf(`{"Status":"007","output":%q,"sluice_status":"answered","error":null,`, typedAnswer) +
		`"s":"a\u0000b","i":9007199254740993,"n":0.5,"b":true,"j":[1,"\u0000"]}` + "\n" +
		`{"Status":"bad","output":null,"sluice_status":"failed","error":"cause: why",` +
		`"s":null,"i":null,"n":null,"b":null,"j":null}` + "\n"
	if entries, _ := os.ReadDir(dir); string(got) != want || len(entries) != 1 {
		t.Errorf("%d files, with\n%s", len(entries), got)
	}

	must(t, os.WriteFile(file.Path, append(got, "a note"...), 0o600))
	r.load("x")
	if err := r.update(file, typed, Selection{}); !errors.Is(err, errForeign) {
		t.Errorf("replacing an edited file gave %v", err)
	}
}

func TestAFileHasTheSelectedColumnsAndRows(t *testing.T) {
	r := newRig(t)
	r.load("1 a", "2 bad", "3 c")
	r.buy()
	file := &File{Path: filepath.Join(t.TempDir(), "out.csv"), Stream: Stream{Format: table.CSV}}
	for want, selection := range map[string]Selection{
		"output,id\nA,1\nC,3\n": {Columns: []string{"Output", "id"}, States: []engine.State{engine.Answered}},
		"id\n2\n":               {Columns: []string{"id"}, States: []engine.State{engine.Failed}},
	} {
		must(t, r.update(file, plain, selection))
		got, _ := os.ReadFile(file.Path)
		tabletest.Equal(t, string(got), want)
	}
}

func (r *rig) update(file *File, layout Layout, selection Selection) error {
	must(r.t, file.Open(r.t.Context(), r.job, layout, Options{Selection: selection}))
	_, err := file.update(file.view)
	return err
}
