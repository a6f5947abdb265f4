package formats

import (
	"bytes"
	"testing"

	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func TestEachFormatReadsWhatItWrites(t *testing.T) {
	rows := [][]table.Cell{{tabletest.Text("007"), tabletest.Text("é, \"b\"\nc")}}
	for _, f := range written() {
		var file bytes.Buffer
		_, err := f.Write(&file, tabletest.Output(table.Header{Names: []string{"id", "text"}}, rows))
		tabletest.Must(t, err)
		got, err := tabletest.Drain(f.Read(tabletest.File(file.Bytes()), table.Options{Format: f.Name}))
		tabletest.Must(t, err)
		tabletest.Equal(t, got.Cells, rows)
	}
}

func TestANameTellsTheFormat(t *testing.T) {
	for path, want := range map[string][2]*Format{
		"a.CSV":       {Named(table.CSV), Named(table.CSV)},
		"a.b/c.tab":   {Named(table.TSV), Named(table.TSV)},
		"a.ndjson.GZ": {Named(table.JSONL), nil},
		"a.json":      {Named(table.JSONArray), nil},
		"a.db":        {},
		"csv":         {},
	} {
		if got := [2]*Format{OfInput(path), OfOutput(path)}; got != want {
			t.Errorf("%s gave %v", path, got)
		}
	}
	_, err := ForOutput("json")
	tabletest.Equal(t, err.Error(), `unknown format "json": use csv, tsv, jsonl, xlsx or parquet`)
}
