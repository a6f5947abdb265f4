package table

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestWhatIsWrittenReadsBack(t *testing.T) {
	piece := rapid.OneOf(rapid.SampledFrom([]string{
		",", ";", "\t", `"`, "\n", "\r", " ", "=", "<", "&", `\`, "\x00", "_x000A", "_", "007", "\ufeff", "\uffff",
	}), rapid.StringN(1, 3, -1))
	text := rapid.Map(rapid.SliceOfN(piece, 0, 6), func(p []string) Cell { return Cell{Text, strings.Join(p, "")} })
	raw := rapid.Map(rapid.OneOf(
		rapid.Map(rapid.Int64(), func(n int64) string { return fmt.Sprint(n) }),
		rapid.Map(rapid.Float64Range(-1e20, 1e20), formatNumber),
		rapid.SampledFrom([]string{"true", "false", `[1, "a"]`}),
	), func(s string) Cell { return Cell{JSON, s} })

	for _, format := range []Format{CSV, TSV, JSONL, XLSX} {
		t.Run(string(format), rapid.MakeCheck(func(t *rapid.T) {
			columns := []string{"a", "b c", `d"`, "e,f"}[:rapid.IntRange(1, 4).Draw(t, "width")]
			row := rapid.SliceOfN(rapid.OneOf(text, raw), len(columns), len(columns)).Filter(anyFilled)
			rows := rapid.SliceOfN(row, 1, 8).Draw(t, "rows")
			file, _, err := write(WriteOptions{format, columns, true}, rows...)
			if err != nil {
				t.Fatal(err)
			}
			got, err := read(file, Options{Format: format, Need: columns})
			if e, ok := errors.AsType[*Error](err); ok && strings.Contains(e.Cause, "takes in the rows") {
				t.Skip("a value holds lines that look like rows")
			}
			same := func(a, b Cell) bool { return a.Value == b.Value && (format != JSONL || a.Kind == b.Kind) }
			if err != nil || !slices.Equal(got.columns, columns) ||
				!slices.EqualFunc(got.cells, rows, func(a, b []Cell) bool { return slices.EqualFunc(a, b, same) }) {
				t.Fatalf("%q read as %q %q, %v", file, got.columns, got.values, err)
			}
		}))
	}
}

// FuzzRead checks that any input gives well-formed rows or a typed error.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		"Title\r\nsep=;\na;b\n1;\"x\n\"\"y\"\n2;27\"\n", "a, b\n\"1\n2,3\", 4\n", "\xff\xfea\x00", "sep=\t\na\tb\r",
		`{"a":[1],"b":"\ud83d"}` + "\n{}", sheetHeader + `<row r="4"><c r="C4" s="1"><v>1e5</v></c></row>` + sheetEnd,
	} {
		f.Add(seed, uint8(0))
		f.Add(seed, uint8(1))
	}
	options := []Options{{}, need("a"), {Columns: []string{"a", "b"}}, {Columns: []string{"a"}, Format: TSV}, {Encoding: "cp949"}}
	f.Fuzz(func(t *testing.T, file string, option uint8) {
		if strings.HasPrefix(file, "<") {
			file = withSheet(file)
		}
		got, err := read(file, options[int(option)%len(options)])
		_, isFault := errors.AsType[*Error](err)
		_, isColumn := errors.AsType[*ColumnError](err)
		if err != nil && !isFault && !isColumn {
			t.Fatalf("untyped error: %v", err)
		}
		if len(slices.Compact(slices.Sorted(slices.Values(got.columns)))) != len(got.columns) {
			t.Fatalf("repeated column in %q", got.columns)
		}
		for _, row := range got.cells {
			for i, cell := range row {
				if i >= len(got.columns) || cell.Kind > JSON || !utf8.ValidString(cell.Value) || cell.Kind == JSON && !validJSON(cell.Value) {
					t.Fatalf("cell %d is %#v, with columns %q", i, cell, got.columns)
				}
			}
		}
	})
}

// BenchmarkRead includes encoding/csv, as the measure for the same CSV file.
func BenchmarkRead(b *testing.B) {
	var rows [][]Cell
	for i := range 50_000 {
		text := []string{"The parcel came a week late and the box was open", `Good, but the 27" one is better`}[i%2]
		rows = append(rows, []Cell{{JSON, fmt.Sprint(i)}, {Text, text}, {Text, "delivery"}})
	}
	file := func(format Format) string {
		file, _, _ := write(WriteOptions{Format: format, Columns: []string{"id", "text", "topic"}}, rows...)
		return file
	}
	b.Run("encoding-csv", func(b *testing.B) {
		file := file(CSV)
		for b.Loop() {
			r := csv.NewReader(strings.NewReader(file))
			r.ReuseRecord = true
			for err := error(nil); err == nil; {
				_, err = r.Read()
			}
		}
	})
	for _, format := range []Format{CSV, JSONL, XLSX} {
		b.Run(string(format), func(b *testing.B) {
			file := file(format)
			for b.Loop() {
				r, err := NewReader(strings.NewReader(file), need("text"))
				for err == nil {
					_, err = r.Read()
				}
				if !errors.Is(err, io.EOF) {
					b.Fatal(err)
				}
				r.Close()
			}
		})
	}
}
