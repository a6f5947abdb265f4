package table_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func TestJSONLinesAreWrittenBackExactly(t *testing.T) {
	const file = `{"id":12345678901234567890,"text":"<a> \"é\"\n","n":1.50e+3,"ok":true}` + "\n" +
		`{"id":"007","text":null,"tags":[1, {"a": 2}],"":0}` + "\n{}\n"
	got := mustRead(t, file, tabletest.Need("text", "tags"))
	tabletest.Equal(t, got.Names, []string{"id", "text", "n", "ok", "tags", ""})
	tabletest.Equal(t, got.Needed, [][]string{{"<a> \"é\"\n", ""}, {"", `[1, {"a": 2}]`}, {"", ""}})
	back, _, err := write(table.JSONL, false, got.Names, got.Cells...)
	tabletest.Equal(t, err, nil)
	tabletest.Equal(t, back, file)
}

func TestJSONKeysMatchLineByLine(t *testing.T) {
	got := mustRead(t, "\ufeff"+`{"Text":"a"}`+"\r\n\r\n"+`{"Text":"b","text":"c"}`+"\n"+
		` {"TEXT":"d"} `, tabletest.Need("text"))
	tabletest.Equal(t, got.Needed, [][]string{{"a"}, {"c"}, {"d"}})
	tabletest.Equal(t, got.Lines, []int{1, 3, 4})
}

func TestHalfASurrogatePairCostsOnlyItself(t *testing.T) {
	got := mustRead(t, `{"a":"\ud83d\ude00 \ud83d\u00e9"}`, tabletest.Need("a"))
	tabletest.Equal(t, got.Needed, [][]string{{"😀 \ufffdé"}})
}

func TestKeyThatNoLineHas(t *testing.T) {
	_, err := read(`{"id":1}`+"\n"+`{"review":"a"}`, tabletest.Need("reviews"))
	lacking, _ := errors.AsType[*table.ColumnError](err)
	tabletest.Equal(t, lacking, &table.ColumnError{Missing: []string{"reviews"}, Columns: []string{"id", "review"}})
}

func TestMalformedJSONLines(t *testing.T) {
	const maxDepth = 10_000
	nested := func(depth int) string {
		return `{"a":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + "}"
	}
	for line, words := range map[string]string{
		`{"a":1,}`:       "not valid JSON",
		`{"a":"cut`:      "not valid JSON",
		`{"a":1}{"a":2}`: "not valid JSON",
		`{"a":NaN}`:      "null in place of NaN",
		`[{"a":1}]`:      "JSON array",
		`{`:              "several lines",
		`"text"`:         "not a JSON object",
		`{"a":1,"a":2}`:  "twice",
		nested(maxDepth): "max depth",
	} {
		_, err := read(nested(maxDepth-1)+"\n"+line+"\n", table.Options{})
		tabletest.WantFault(t, err, table.ErrSyntax, 2, words)
	}
	_, err := read(`{"a":1}`, table.Options{Columns: []string{"a"}})
	tabletest.WantFault(t, err, table.ErrOption, 0, "`columns`")
}
