package table

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// contents is all that a Reader gave.
type contents struct {
	columns []string
	cells   [][]Cell
	values  [][]string
	needed  [][]string
	lines   []int
	header  int
	sheet   string
}

func drain(r *Reader, err error) (c contents, _ error) {
	if err != nil {
		return c, err
	}
	defer r.Close()
	for {
		row, err := r.Read()
		c.columns, c.header, c.sheet = r.Columns(), r.HeaderLine(), r.Sheet()
		if errors.Is(err, io.EOF) {
			return c, nil
		}
		if err != nil {
			return c, err
		}
		c.cells = append(c.cells, slices.Clone(row.Cells))
		c.values = append(c.values, newCandidate(0, row.Cells).values)
		c.needed = append(c.needed, slices.Clone(row.Needed))
		c.lines = append(c.lines, row.Line)
	}
}

func read(file string, opts Options) (contents, error) {
	return drain(NewReader(strings.NewReader(file), opts))
}

func mustRead(t *testing.T, file string, opts Options) contents {
	t.Helper()
	c, err := read(file, opts)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func write(opts WriteOptions, rows ...[]Cell) (file string, guarded int, err error) {
	var out bytes.Buffer
	w, err := NewWriter(&out, opts)
	if err != nil {
		return "", 0, err
	}
	for _, row := range rows {
		_ = w.Write(row) // Close reports it
	}
	err = w.Close()
	return out.String(), w.Guarded(), err
}

func need(names ...string) Options { return Options{Need: names} }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %#v\nwant %#v", got, want)
	}
}

// wantFault checks an error's kind, its line and some words of its message.
func wantFault(t *testing.T, err, kind error, line int, words string) {
	t.Helper()
	e, ok := errors.AsType[*Error](err)
	if !ok || !errors.Is(err, kind) || e.Line != line || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v; want %q on line %d, saying %q", err, kind, line, words)
	}
}

func TestFormatOf(t *testing.T) {
	for path, want := range map[string]Format{"a.CSV": CSV, "a.b/c.tsv": TSV, "a.ndjson": JSONL, "a.xlsx": XLSX, "a.db": "", "csv": ""} {
		if got, ok := FormatOf(path); got != want || ok != (want != "") {
			t.Errorf("FormatOf(%q) = %q, %v", path, got, ok)
		}
	}
}

func TestMatch(t *testing.T) {
	columns := []string{"Review Text", "review_text", " ID\u00a0", "cafe\u0301", "-", "Ｎo"}
	for name, want := range map[string]int{
		"review_text": 1, "review-text": 0, "ReviewText": 0, "id": 2, "CAFÉ": 3, "-": 4, "no": 5, "_": -1, "review": -1,
	} {
		if got := Match(columns, name); got != want {
			t.Errorf("Match(%q) = %d, want %d", name, got, want)
		}
	}
}
