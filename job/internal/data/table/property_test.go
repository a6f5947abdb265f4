package table_test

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

	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func TestWhatIsWrittenReadsBack(t *testing.T) {
	piece := rapid.OneOf(rapid.SampledFrom([]string{
		",", ";", "\t", `"`, "\n", "\r", " ", "=", "<", "&", `\`, "\x00", "_x000A", "_", "007", "\ufeff", "\uffff",
	}), rapid.StringN(1, 3, -1))
	text := rapid.Map(rapid.SliceOfN(piece, 0, 6), func(p []string) table.Cell {
		return tabletest.Text(strings.Join(p, ""))
	})
	raw := rapid.Map(rapid.OneOf(rapid.Map(rapid.Int64(), func(n int64) string { return fmt.Sprint(n) }),
		rapid.Map(rapid.Float64Range(-1e20, 1e20), func(n float64) string { return table.FloatCell(n, 64).Value }),
		rapid.SampledFrom([]string{"true", "false", `[1, "a"]`})), tabletest.JSON)

	for _, format := range []table.Format{table.CSV, table.TSV, table.JSONL} {
		t.Run(string(format), rapid.MakeCheck(func(t *rapid.T) {
			columns := []string{"a", "b c", `d"`, "e,f"}[:rapid.IntRange(1, 4).Draw(t, "width")]
			row := rapid.SliceOfN(rapid.OneOf(text, raw), len(columns), len(columns)).Filter(table.AnyFilled)
			rows := rapid.SliceOfN(row, 1, 8).Draw(t, "rows")
			file, _, err := write(format, false, columns, rows...)
			if err != nil {
				t.Fatal(err)
			}
			got, err := read(file, table.Options{Format: format, Need: columns, TrustQuotes: true})
			same := func(a, b table.Cell) bool {
				return a.Value == b.Value && (format != table.JSONL || a.Kind == b.Kind)
			}
			if err != nil || !slices.Equal(got.Names, columns) ||
				!slices.EqualFunc(got.Cells, rows, func(a, b []table.Cell) bool {
					return slices.EqualFunc(a, b, same)
				}) {
				t.Fatalf("%q read as %q %q, %v", file, got.Names, got.Values, err)
			}
		}))
	}
}

// FuzzRead checks that any input gives well-formed rows or a typed error.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		"Title\r\nsep=;\na;b\n1;\"x\n\"\"y\"\n2;27\"\n", "a, b\n\"1\n2,3\", 4\n", "\xff\xfea\x00", "sep=\t\na\tb\r",
		`{"a":[1],"b":"\ud83d"}` + "\n{}",
	} {
		f.Add(seed, uint8(0))
		f.Add(seed, uint8(1))
	}
	options := []table.Options{
		{}, tabletest.Need("a"), {Columns: []string{"a", "b"}},
		{Columns: []string{"a"}, Format: table.TSV}, {Encoding: "cp949"},
	}
	f.Fuzz(func(t *testing.T, file string, option uint8) {
		got, err := read(file, options[int(option)%len(options)])
		_, isFault := errors.AsType[*table.Error](err)
		_, isColumn := errors.AsType[*table.ColumnError](err)
		if err != nil && !isFault && !isColumn {
			t.Fatalf("untyped error: %v", err)
		}
		if len(slices.Compact(slices.Sorted(slices.Values(got.Names)))) != len(got.Names) {
			t.Fatalf("repeated column in %q", got.Names)
		}
		for _, row := range got.Cells {
			for i, cell := range row {
				if i >= len(got.Names) || cell.Kind > table.JSON || !utf8.ValidString(cell.Value) ||
					cell.Kind == table.JSON && !table.ValidJSON(cell.Value) {
					t.Fatalf("cell %d is %#v, with columns %q", i, cell, got.Names)
				}
			}
		}
	})
}

// BenchmarkRead includes encoding/csv, as the measure for the same CSV file.
func BenchmarkRead(b *testing.B) {
	var rows [][]table.Cell
	for i := range 50_000 {
		text := []string{"The parcel came a week late and the box was open", `Good, but the 27" one is better`}[i%2]
		rows = append(rows,
			[]table.Cell{tabletest.JSON(fmt.Sprint(i)), tabletest.Text(text), tabletest.Text("delivery")})
	}
	file := func(format table.Format) string {
		file, _, _ := write(format, true, []string{"id", "text", "topic"}, rows...)
		return file
	}
	b.Run("encoding-csv", func(b *testing.B) {
		file := file(table.CSV)
		for b.Loop() {
			r := csv.NewReader(strings.NewReader(file))
			r.ReuseRecord = true
			for err := error(nil); err == nil; {
				_, err = r.Read()
			}
		}
	})
	for _, format := range []table.Format{table.CSV, table.JSONL} {
		b.Run(string(format), func(b *testing.B) {
			file := file(format)
			for b.Loop() {
				r, err := table.NewReader(strings.NewReader(file), tabletest.Need("text"))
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
