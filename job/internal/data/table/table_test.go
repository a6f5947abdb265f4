package table_test

import (
	"bytes"
	"cmp"
	"io"
	"strings"
	"testing"

	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func read(file string, opts table.Options) (tabletest.Contents, error) {
	return tabletest.Drain(table.NewReader(strings.NewReader(file), opts))
}

func mustRead(t *testing.T, file string, opts table.Options) tabletest.Contents {
	t.Helper()
	c, err := read(file, opts)
	tabletest.Must(t, err)
	return c
}

func write(format table.Format, guard bool, columns []string, rows ...[]table.Cell) (string, int, error) {
	var out bytes.Buffer
	create := map[table.Format]func(io.Writer, table.Output) (table.Writer, error){
		table.CSV: table.CreateCSV, table.TSV: table.CreateTSV, table.JSONL: table.CreateJSONLines,
	}
	w, err := create[format](&out, table.Output{Names: columns, Unguarded: !guard})
	for _, row := range rows {
		err = cmp.Or(err, w.Write(row))
	}
	err = cmp.Or(err, w.Close())
	if separated, is := w.(*table.SeparatedWriter); is {
		return out.String(), separated.Guarded, err
	}
	return out.String(), 0, err
}

func TestGuessIsTheNarrowestTypeThatLosesNothing(t *testing.T) {
	text, json, time := tabletest.Text, tabletest.JSON, tabletest.Time
	for _, c := range []struct {
		cells []table.Cell
		want  table.Scalar
	}{
		{[]table.Cell{{Kind: table.Null}}, table.UntypedScalar},
		{[]table.Cell{json("1"), {}, json("-9007199254740993")}, table.IntegerScalar},
		{[]table.Cell{json("1"), json("1.5")}, table.FloatScalar},
		{[]table.Cell{json("9007199254740993"), json("1.5")}, table.TextScalar},
		{[]table.Cell{json("12345678901234567890")}, table.TextScalar},
		{[]table.Cell{json("1"), text("007")}, table.TextScalar},
		{[]table.Cell{text("2024-03-04")}, table.TextScalar},
		{[]table.Cell{time("2024-03-04"), time("2024-03-04 12:00:00")}, table.TimestampScalar},
		{[]table.Cell{json("true")}, table.BooleanScalar},
		{[]table.Cell{json("[1]"), json("{}")}, table.JSONScalar},
	} {
		var guess table.Guess
		for _, cell := range c.cells {
			guess.Add(cell)
		}
		tabletest.Equal(t, guess.Scalar, c.want)
	}
}

func TestMatch(t *testing.T) {
	columns := []string{"Review Text", "review_text", " ID\u00a0", "cafe\u0301", "-", "Ｎo"}
	for name, want := range map[string]int{
		"review_text": 1, "review-text": 0, "ReviewText": 0, "id": 2, "CAFÉ": 3, "-": 4,
		"no": 5, "_": -1, "review": -1,
	} {
		if got := table.Match(columns, name); got != want {
			t.Errorf("Match(%q) = %d, want %d", name, got, want)
		}
	}
}
