package table_test

import (
	"bytes"
	"encoding/json"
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
		`{"a":nan}`:      "not valid JSON",
		`[{"a":1}]`:      "not a JSON object",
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

func TestPythonsNumbersAreRead(t *testing.T) {
	const object = `{"a":NaN,"b":[NaN,-Infinity],"c":Infinity,"NaN":"\" NaN \\"}`
	for _, file := range []string{object, "[" + object + "]"} {
		got := mustRead(t, file, table.Options{})
		tabletest.Equal(t, got.Names, []string{"a", "b", "c", "NaN"})
		tabletest.Equal(t, got.Cells, [][]table.Cell{{
			{Kind: table.Null}, tabletest.JSON(`[null,"-Infinity"]`), tabletest.Text("Infinity"), tabletest.Text(`" NaN \`),
		}})
	}
}

func TestAnArrayGivesTheRowsOfItsLines(t *testing.T) {
	long := strings.Repeat(`\\\"},`, 40_000) // Its escapes fall on the edges of blocks.
	lines := []string{`{"text":"a ], b","tags":[1,{"x":"}"}]}`, `{}`, `{"n":1.50,"text":"` + long + `"}`}
	want := mustRead(t, strings.Join(lines, "\n"), tabletest.Need("text"))

	array := "[" + strings.Join(lines, ",") + "]"
	var indented bytes.Buffer
	tabletest.Must(t, json.Indent(&indented, []byte(array), "", "  "))
	windows := "\ufeff\r\n" + strings.ReplaceAll(indented.String(), "\n", "\r\n") + "\r\n"
	for _, file := range []string{array, indented.String(), windows} {
		tabletest.Equal(t, mustRead(t, file, tabletest.Need("text")), want)
	}
}

func TestAMalformedArrayNamesItsLineAndItem(t *testing.T) {
	const start = "[\n{\"a\":\n1},\n"
	for rest, words := range map[string]string{
		`{"a":2}`:          "not closed",
		`{"a":"]`:          "not closed",
		`{"a":2} {"a":3}]`: "item 2 of the array: not valid JSON",
		`]`:                "remove the comma",
		`"text"]`:          "item 2 of the array: not a JSON object",
		`{"a":2}][{}]`:     "after the end",
	} {
		_, err := read(start+rest, table.Options{})
		tabletest.WantFault(t, err, table.ErrSyntax, 4, words)
	}
	_, err := read(start+"{\"a\":\"\xe9\"}]", table.Options{})
	tabletest.WantFault(t, err, table.ErrEncoding, 4, "`encoding`")
	_, err = read(" [ ] ", table.Options{})
	tabletest.WantFault(t, err, table.ErrEmpty, 0, "empty")
}
