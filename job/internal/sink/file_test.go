package sink

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/batch"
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
			" sluice2_output status error sluice2_a": namesOf(layout.columns(postgresDialect{}.fit, "")),
	} {
		tabletest.Equal(t, strings.ReplaceAll(strings.Join(names, " "), long, "L"), want)
	}
}

func TestAFileIsReplacedOnlyIfTheJobWroteIt(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	r.answer = func(string) string { return typedAnswer }
	file := File{Path: filepath.Join(dir, "out.jsonl"), Job: r.job, Layout: typed, Format: Format{Format: table.JSONL}}
	for _, rows := range [][]string{{"x", "y", "z"}, {"007", "bad"}} {
		r.load(rows...)
		r.buy()
		_, err := file.Update()
		must(t, err)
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
	if _, err := file.Update(); !errors.Is(err, ErrForeign) {
		t.Errorf("replacing an edited file gave %v", err)
	}
}

func TestAFileHasTheSelectedColumnsAndRows(t *testing.T) {
	r := newRig(t)
	r.load("1 a", "2 bad", "3 c")
	r.buy()
	file := File{Path: filepath.Join(t.TempDir(), "out.csv"), Job: r.job, Layout: plain}
	for want, selection := range map[string]Selection{
		"output,id\nA,1\nC,3\n": {Columns: []string{"Output", "id"}, States: []batch.State{batch.Answered}},
		"id\n2\n":               {Columns: []string{"id"}, States: []batch.State{batch.Failed}},
	} {
		file.Format = Format{Format: table.CSV, Selection: selection}
		_, err := file.Update()
		must(t, err)
		got, _ := os.ReadFile(file.Path)
		tabletest.Equal(t, string(got), want)
	}
}
