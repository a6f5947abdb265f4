package xlsx

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func write(columns []string, rows ...[]table.Cell) (string, error) {
	var out bytes.Buffer
	w, err := Create(&out, table.Output{Names: columns})
	if err != nil {
		return "", err
	}
	for _, row := range rows {
		err = cmp.Or(err, w.Write(row))
	}
	err = cmp.Or(err, w.Close())
	return out.String(), err
}

func TestWhatIsWrittenReadsBack(t *testing.T) {
	piece := rapid.OneOf(rapid.StringN(1, 3, -1), rapid.SampledFrom([]string{
		"\n", "\r", " ", "=", "<", "&", "\x00", "_x000A", "_", "007", "\ufeff", "\uffff",
	}))
	cell := rapid.OneOf(
		rapid.Map(rapid.SliceOfN(piece, 0, 6), func(p []string) table.Cell { return tabletest.Text(strings.Join(p, "")) }),
		rapid.Map(rapid.Int64(), func(n int64) table.Cell { return tabletest.JSON(fmt.Sprint(n)) }),
		rapid.Map(rapid.Float64Range(-1e20, 1e20), func(n float64) table.Cell { return table.FloatCell(n, 64) }),
		rapid.Map(rapid.SampledFrom([]string{"1900-03-01", "2024-02-29 23:59:59.5", "00:00:01"}), tabletest.Time),
	)
	rapid.Check(t, func(t *rapid.T) {
		want := cell.Draw(t, "cell")
		file, err := write([]string{"id", "value"}, []table.Cell{tabletest.JSON("1"), want})
		if err != nil {
			t.Fatal(err)
		}
		got, err := read(file, tabletest.Need("value"))
		if err != nil || got.Needed[0][0] != want.Value {
			t.Fatalf("read %q, %v", got.Needed, err)
		}
	})
}

func TestASheetIsReadyToBeLookedThrough(t *testing.T) {
	row := []table.Cell{tabletest.JSON("1"), tabletest.Text("a few words of text"),
		tabletest.Text(strings.Repeat("long ", 100))}
	file, err := write([]string{"id", "short", "long"}, row, row)
	tabletest.Must(t, err)
	book, err := excelize.OpenReader(strings.NewReader(file))
	tabletest.Must(t, err)
	defer book.Close()

	panes, err := book.GetPanes("results")
	if err != nil || !panes.Freeze || panes.YSplit != 1 {
		t.Errorf("the header is not frozen: %+v, %v", panes, err)
	}
	tabletest.Equal(t, book.GetDefinedName()[0].RefersTo, "results!$A$1:$C$3")
	for column, want := range map[string]float64{"A": minWidth, "B": 22, "C": maxWidth} {
		width, _ := book.GetColWidth("results", column)
		tabletest.Equal(t, width, want)
	}
}

func TestAnotherProgramReadsTheWorkbook(t *testing.T) {
	const text, number = excelize.CellTypeInlineString, excelize.CellTypeUnset
	tests := []struct {
		cell table.Cell
		kind excelize.CellType
		want string
	}{
		{tabletest.Text("=1+1"), text, "=1+1"},
		{tabletest.Text("007"), text, "007"},
		{tabletest.Text(" <a>&\x1b\x00\r\n_x000A_ "), text, " <a>&\x1b\x00\r\n_x000A_ "},
		{tabletest.JSON("-1.50"), number, "-1.5"},
		{tabletest.JSON("123456789012345678"), text, "123456789012345678"},
		{tabletest.JSON("0.12345678901234567890123"), text, "0.12345678901234567890123"},
		{tabletest.JSON("1e-999"), text, "1e-999"},
		{tabletest.JSON("true"), excelize.CellTypeBool, "TRUE"},
		{tabletest.Time("2024-03-04"), number, "2024-03-04"},
		{tabletest.Time("2024-03-04 12:30:05Z"), number, "2024-03-04 12:30:05"},
		{tabletest.Time("18:00:00"), number, "18:00:00"},
		{tabletest.Time("1850-01-01"), text, "1850-01-01"},
		{tabletest.Text("2024-03-04"), text, "2024-03-04"},
		{tabletest.JSON(`{"a":1}`), text, `{"a":1}`},
	}
	columns := make([]string, 28)
	var rows [][]table.Cell
	for _, test := range tests {
		rows = append(rows, append(make([]table.Cell, 27), test.cell))
	}
	file, err := write(columns, rows...)
	tabletest.Equal(t, err, nil)
	book, err := excelize.OpenReader(strings.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	defer book.Close()
	for i, test := range tests {
		at := fmt.Sprint("AB", i+2)
		value, _ := book.GetCellValue("results", at)
		kind, _ := book.GetCellType("results", at)
		formula, _ := book.GetCellFormula("results", at)
		if value != test.want || kind != test.kind || formula != "" {
			t.Errorf("%v became %q of type %d, with formula %q", test.cell, value, kind, formula)
		}
	}
}

func TestWhatASheetCannotHoldIsAnError(t *testing.T) {
	columns := []string{"output"}
	full := strings.Repeat("한", maxCellChars)
	_, err := write(columns, []table.Cell{tabletest.Text(full)}, []table.Cell{tabletest.Text(full[3:] + "😀")})
	tabletest.WantFault(t, err, table.ErrLimit, 3, `column "output"`)

	_, err = write(make([]string, table.MaxColumns+1))
	tabletest.WantFault(t, err, table.ErrLimit, 0, "16384 columns")

	w, err := Create(io.Discard, table.Output{Names: columns})
	tabletest.Equal(t, err, nil)
	w.(*writer).line = maxRows - 1
	tabletest.Equal(t, w.Write(nil), nil)
	tabletest.WantFault(t, w.Write(nil), table.ErrLimit, maxRows+1, "1048576 rows")
}
