package table

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"
)

func TestFormulasAreGuarded(t *testing.T) {
	for text, guard := range map[string]bool{
		"=1+1": true, "+A1": true, "-A1": true, "@SUM(A1)": true, "-2+3": true, "  =A1": true, "\tx": true, "\n=A1": true, "＝A1": true,
		"-5": false, "+5": false, "-1.5e3": false, "-.5": false, "-1,234.5": false, "-3%": false, "a=b": false, "'a": false,
	} {
		for _, format := range []Format{CSV, TSV} {
			for _, unguarded := range []bool{false, true} {
				file, guarded, err := write(WriteOptions{format, []string{"a"}, unguarded}, []Cell{{Text, text}})
				equal(t, err, nil)
				want, count := text, 0
				if guard && !unguarded {
					want, count = "'"+text, 1
				}
				equal(t, mustRead(t, file, Options{Format: format}).values, [][]string{{want}})
				equal(t, guarded, count)
			}
		}
	}
}

func TestKindsOfCellInTextFormats(t *testing.T) {
	row := []Cell{{Text, "=a"}, {JSON, "-5"}, {Null, ""}, {JSON, "[1,\n 2]"}}
	for format, want := range map[Format]string{
		CSV:   "'=h,n,z,j,m\n'=a,-5,,\"[1,\n 2]\",\n",
		TSV:   "'=h\tn\tz\tj\tm\n'=a\t-5\t\t\"[1,\n 2]\"\t\n",
		JSONL: `{"=h":"=a","n":-5,"z":null,"j":[1,2]}` + "\n",
	} {
		file, guarded, err := write(WriteOptions{Format: format, Columns: []string{"=h", "n", "z", "j", "m"}}, row)
		equal(t, err, nil)
		equal(t, file, want)
		equal(t, guarded, strings.Count(want, "'"))
	}
	equal(t, row[0].Value, "=a")
}

func TestAnotherProgramReadsTheWorkbook(t *testing.T) {
	const text, number = excelize.CellTypeInlineString, excelize.CellTypeUnset
	tests := []struct {
		cell Cell
		kind excelize.CellType
		want string
	}{
		{Cell{Text, "=1+1"}, text, "=1+1"},
		{Cell{Text, "007"}, text, "007"},
		{Cell{Text, " <a>&\x1b\x00\r\n_x000A_ "}, text, " <a>&\x1b\x00\r\n_x000A_ "},
		{Cell{JSON, "-1.50"}, number, "-1.5"},
		{Cell{JSON, "123456789012345678"}, text, "123456789012345678"},
		{Cell{JSON, "0.12345678901234567890123"}, text, "0.12345678901234567890123"},
		{Cell{JSON, "1e-999"}, text, "1e-999"},
		{Cell{JSON, "true"}, excelize.CellTypeBool, "TRUE"},
		{Cell{JSON, `{"a":1}`}, text, `{"a":1}`},
	}
	columns := make([]string, 28)
	var rows [][]Cell
	for _, test := range tests {
		rows = append(rows, append(make([]Cell, 27), test.cell))
	}
	file, _, err := write(WriteOptions{Format: XLSX, Columns: columns}, rows...)
	equal(t, err, nil)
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
	opts := WriteOptions{Format: XLSX, Columns: []string{"output"}}
	full := strings.Repeat("한", maxCellChars)
	_, _, err := write(opts, []Cell{{Text, full}}, []Cell{{Text, full[3:] + "😀"}})
	wantFault(t, err, ErrLimit, 3, `column "output"`)

	_, _, err = write(WriteOptions{Format: XLSX, Columns: make([]string, maxColumns+1)})
	wantFault(t, err, ErrLimit, 0, "16384 columns")

	w, err := NewWriter(io.Discard, opts)
	equal(t, err, nil)
	w.line = maxSheetRows - 1
	equal(t, w.Write(nil), nil)
	wantFault(t, w.Write(nil), ErrLimit, maxSheetRows+1, "1048576 rows")
}

func TestRowsThatDoNotFitTheirColumns(t *testing.T) {
	opts := WriteOptions{Format: JSONL, Columns: []string{"a"}}
	_, _, err := write(opts, []Cell{{JSON, "=1+1"}})
	wantFault(t, err, ErrSyntax, 1, "not valid JSON")
	if _, _, err := write(opts, make([]Cell, 2)); err == nil {
		t.Error("a cell with no column was dropped")
	}
}

func TestFailedOutputIsReported(t *testing.T) {
	for _, format := range []Format{CSV, TSV, JSONL, XLSX} {
		in, out := io.Pipe()
		in.Close()
		w, err := NewWriter(out, WriteOptions{Format: format, Columns: []string{"a"}})
		if err == nil {
			err = errors.Join(w.Write([]Cell{{Text, "x"}}), w.Close())
		}
		if !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: got %v", format, err)
		}
	}
}
