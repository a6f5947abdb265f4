package table

import (
	"errors"
	"strings"
	"testing"
)

func TestJSONLinesAreWrittenBackExactly(t *testing.T) {
	const file = `{"id":12345678901234567890,"text":"<a> \"é\"\n","n":1.50e+3,"ok":true}` + "\n" +
		`{"id":"007","text":null,"tags":[1, {"a": 2}],"":0}` + "\n{}\n"
	got := mustRead(t, file, need("text", "tags"))
	equal(t, got.columns, []string{"id", "text", "n", "ok", "tags", ""})
	equal(t, got.needed, [][]string{{"<a> \"é\"\n", ""}, {"", `[1, {"a": 2}]`}, {"", ""}})
	back, _, err := write(WriteOptions{Format: JSONL, Columns: got.columns}, got.cells...)
	equal(t, err, nil)
	equal(t, back, file)
}

func TestJSONKeysMatchLineByLine(t *testing.T) {
	got := mustRead(t, "\ufeff"+`{"Text":"a"}`+"\r\n\r\n"+`{"Text":"b","text":"c"}`+"\n"+` {"TEXT":"d"} `, need("text"))
	equal(t, got.needed, [][]string{{"a"}, {"c"}, {"d"}})
	equal(t, got.lines, []int{1, 3, 4})
}

func TestHalfASurrogatePairCostsOnlyItself(t *testing.T) {
	got := mustRead(t, `{"a":"\ud83d\ude00 \ud83d\u00e9"}`, need("a"))
	equal(t, got.needed, [][]string{{"😀 \ufffdé"}})
}

func TestKeyThatNoLineHas(t *testing.T) {
	_, err := read(`{"id":1}`+"\n"+`{"review":"a"}`, need("reviews"))
	lacking, _ := errors.AsType[*ColumnError](err)
	equal(t, lacking, &ColumnError{Missing: []string{"reviews"}, Columns: []string{"id", "review"}})
}

func TestMalformedJSONLines(t *testing.T) {
	nested := func(depth int) string { return `{"a":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + "}" }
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
		_, err := read(nested(maxDepth-1)+"\n"+line+"\n", Options{})
		wantFault(t, err, ErrSyntax, 2, words)
	}
	_, err := read(`{"a":1}`, Options{Columns: []string{"a"}})
	wantFault(t, err, ErrOption, 0, "--columns")
}
