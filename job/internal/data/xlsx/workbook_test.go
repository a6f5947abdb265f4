package xlsx

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func read(file string, opts table.Options) (tabletest.Contents, error) {
	return tabletest.Drain(Open(tabletest.File([]byte(file)), opts))
}

func mustRead(t *testing.T, file string, opts table.Options) tabletest.Contents {
	t.Helper()
	c, err := read(file, opts)
	tabletest.Must(t, err)
	return c
}

// saved returns a workbook that another program wrote.
func saved(t *testing.T, fill func(*excelize.File) error) string {
	t.Helper()
	f := excelize.NewFile()
	defer f.Close()
	var out bytes.Buffer
	if err := errors.Join(fill(f), f.Write(&out)); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// withSheet returns a workbook whose sheet continues, after the start of its
// data, with rest.
func withSheet(rest string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	parts := map[string]string{mainPart: mainFormat, sheetPart: sheetStart + "<sheetData>" + rest}
	for _, part := range fixedParts {
		parts[part.name] = part.content
	}
	for name, content := range parts {
		part, _ := archive.Create(name)
		_, _ = io.WriteString(part, content)
	}
	archive.Close()
	return out.String()
}

const (
	sheetHeader = `<row><c t="str"><v>a</v></c><c t="str"><v>b</v></c></row>`
	sheetEnd    = `</sheetData></worksheet>`
)

func TestWorkbookValues(t *testing.T) {
	noon := time.Date(2024, 3, 4, 12, 30, 5, 0, time.UTC)
	for _, test := range []struct {
		value  any
		style  excelize.Style
		custom string
		want   table.Cell
	}{
		{value: "00123", want: tabletest.Text("00123")},
		{value: "1.23E+17", want: tabletest.Text("1.23E+17")},
		{value: " a\n<b> ", want: tabletest.Text(" a\n<b> ")},
		{value: int64(123456789012345678), want: tabletest.JSON("123456789012345678")},
		{value: -1234.567, style: excelize.Style{NumFmt: 4}, want: tabletest.JSON("-1234.567")},
		{value: 0.15, style: excelize.Style{NumFmt: 9}, want: tabletest.JSON("0.15")},
		{value: 5, custom: `[Red]0.0 "days"`, want: tabletest.JSON("5")},
		{value: true, want: tabletest.JSON("true")},
		{value: 501, custom: "00000", want: tabletest.Text("00501")},
		{value: 1012345678, custom: `000\-0000\-0000`, want: tabletest.Text("010-1234-5678")},
		{value: noon, want: tabletest.Time("2024-03-04 12:30:05")},
		{value: 45355, style: excelize.Style{NumFmt: 14}, want: tabletest.Time("2024-03-04")},
		{value: 45355, custom: `yyyy"년" m"월" d"일"`, want: tabletest.Time("2024-03-04")},
		{value: 1, custom: "d/m/yy", want: tabletest.Time("1900-01-01")},
		{value: 0.75, custom: "h:mm AM/PM", want: tabletest.Time("18:00:00")},
		{value: 1.5, custom: "[h]:mm", want: tabletest.Text("36:00:00")},
	} {
		file := saved(t, func(f *excelize.File) error {
			err := f.SetSheetCol("Sheet1", "A1", &[]any{"a", test.value})
			if test.custom != "" {
				test.style.CustomNumFmt = &test.custom
			} else if test.style.NumFmt == 0 {
				return err
			}
			style, styleErr := f.NewStyle(&test.style)
			return errors.Join(err, styleErr, f.SetCellStyle("Sheet1", "A2", "A2", style))
		})
		tabletest.Equal(t, mustRead(t, file, tabletest.Need("a")).Cells, [][]table.Cell{{test.want}})
	}

	file := saved(t, func(f *excelize.File) error {
		return errors.Join(f.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: new(true)}),
			f.SetSheetCol("Sheet1", "A1", &[]any{"a", noon}))
	})
	tabletest.Equal(t, mustRead(t, file, tabletest.Need("a")).Values, [][]string{{"2024-03-04 12:30:05"}})
}

func TestCellsAsSpreadsheetsStoreThem(t *testing.T) {
	for cell, want := range map[string]string{
		`<c><v>1.23456789012345E+17</v></c>`:                           "123456789012345000",
		`<c><v>4.5999999999999996</v></c>`:                             "4.6",
		`<c><f>1+1</f><v>2</v></c>`:                                    "2",
		`<c t="str"><f>""</f><v></v></c>`:                              "",
		`<c t="e"><v>#N/A</v></c>`:                                     "#N/A",
		`<c t="inlineStr"><is><t>a_x000D_ _xD83D__xDE00_</t></is></c>`: "a\r 😀",
		`<c t="inlineStr"><is><r><rPr><b/></rPr><t>東</t></r><r><t>京</t></r><rPh><t>とうきょう</t></rPh></is></c>`: "東京",
	} {
		file := withSheet(sheetHeader + `<row><c><v>1</v></c>` + cell + `</row>` + sheetEnd)
		tabletest.Equal(t, mustRead(t, file, tabletest.Need("b")).Needed, [][]string{{want}})
	}
}

func TestFormulaWithoutResult(t *testing.T) {
	file := withSheet(sheetHeader + `<row><c><v>1</v></c><c><f>A2*2</f><v/></c></row>` + sheetEnd)
	tabletest.Equal(t, mustRead(t, file, tabletest.Need("a")).Cells,
		[][]table.Cell{{tabletest.JSON("1"), tabletest.Text("=A2*2")}})
	_, err := read(file, tabletest.Need("b"))
	tabletest.WantFault(t, err, table.ErrSyntax, 2, "without its result")
}

func TestSheetWithTitleGapsAndNotes(t *testing.T) {
	got := mustRead(t, saved(t, func(f *excelize.File) error {
		return errors.Join(f.SetCellStr("Sheet1", "A1", "Reviews"), f.SetSheetRow("Sheet1", "A3", &[]any{"id", "Text "}),
			f.SetSheetRow("Sheet1", "A4", &[]any{1}), f.SetSheetRow("Sheet1", "B7", &[]any{"b", "note"}))
	}), tabletest.Need("text"))
	tabletest.Equal(t, got.Names, []string{"id", "Text", "column_3"})
	tabletest.Equal(t, got.Values, [][]string{{"1", ""}, {"", "b", "note"}})
	tabletest.Equal(t, got.Lines, []int{4, 7})
}

func TestChoiceOfSheet(t *testing.T) {
	file := saved(t, func(f *excelize.File) (err error) {
		for _, sheet := range [][]string{
			{"Notes", "about"}, {"March", "text"}, {"April", "text"}, {"Shops", "shop"}, {"Old", "shop"},
		} {
			_, newErr := f.NewSheet(sheet[0])
			err = errors.Join(err, newErr, f.SetSheetCol(sheet[0], "A1", &[]string{sheet[1], "from " + sheet[0]}))
		}
		return errors.Join(err, f.SetSheetVisible("Old", false))
	})
	got := mustRead(t, file, tabletest.Need("shop"))
	tabletest.Equal(t, got.Sheet, "Shops")
	tabletest.Equal(t, got.Needed, [][]string{{"from Shops"}})
	tabletest.Equal(t, mustRead(t, file, table.Options{Sheet: "april"}).Values, [][]string{{"from April"}})
	tabletest.Equal(t, mustRead(t, file, table.Options{Sheet: "Old", Columns: []string{"x"}}).Values,
		[][]string{{"shop"}, {"from Old"}})

	_, err := read(file, tabletest.Need("text"))
	tabletest.WantFault(t, err, table.ErrSheet, 0, `"March", "April" could each be meant; choose one with `+"`sheet`")
	_, err = read(file, table.Options{Sheet: "May"})
	tabletest.WantFault(t, err, table.ErrSheet, 0, `"Notes", "March"`)
	_, err = read(file, tabletest.Need("shops"))
	lacking, _ := errors.AsType[*table.ColumnError](err)
	tabletest.Equal(t, lacking, &table.ColumnError{Missing: []string{"shops"},
		Columns: []string{"shop"}, Line: 1, Sheet: "Shops"})
}

func TestDamagedWorkbookLosesNoRowsSilently(t *testing.T) {
	whole := withSheet(sheetHeader + sheetEnd)
	for file, line := range map[string]int{
		whole[:len(whole)/2]:                    0,
		"a,b\n":                                 0,
		withSheet(sheetHeader):                  2,
		withSheet(sheetHeader + `<row><c><v>1`): 2,
		withSheet(sheetHeader + `<row><c t="s"><v>9</v></c></row>` + sheetEnd): 2,
	} {
		_, err := read(file, table.Options{})
		tabletest.WantFault(t, err, table.ErrSyntax, line, "damaged")
	}
}

func TestWorkbookLimits(t *testing.T) {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	_, err := archive.CreateRaw(&zip.FileHeader{Name: "xl/worksheets/sheet1.xml", UncompressedSize64: 5 << 30})
	tabletest.Equal(t, errors.Join(err, archive.Close()), nil)
	_, err = read(out.String(), table.Options{})
	tabletest.WantFault(t, err, table.ErrLimit, 0, "4 GiB")

	_, err = read(withSheet(`<row><c r="ZZZZZZZZZZZZZZZZ1"><v>1</v></c></row>`+sheetEnd), table.Options{})
	tabletest.WantFault(t, err, table.ErrLimit, 1, "16384 columns")
}

func TestSharedStringsMoveToDisk(t *testing.T) {
	var list textList
	defer list.Close()
	text := func(i int) string { return fmt.Sprint(i, strings.Repeat("x", 10_000)) }
	const n = 1000
	for i := range n {
		tabletest.Equal(t, list.add(text(i)), nil)
	}
	if list.len() != n || len(list.memory)*10_000 > textsInMemory {
		t.Fatalf("%d texts, %d of them in memory", list.len(), len(list.memory))
	}
	for i := n - 1; i >= 0; i-- {
		if got, err := list.get(i); err != nil || got != text(i) {
			t.Fatalf("text %d is %.10q, %v", i, got, err)
		}
	}
}

// FuzzRead checks that any sheet gives rows or a typed error.
func FuzzRead(f *testing.F) {
	f.Add(sheetHeader + `<row r="4"><c r="C4" s="3"><v>1e5</v></c></row>` + sheetEnd)
	f.Fuzz(func(t *testing.T, sheet string) {
		_, err := read(withSheet(sheet), table.Options{})
		if _, typed := errors.AsType[*table.Error](err); err != nil && !typed {
			t.Fatalf("untyped error: %v", err)
		}
	})
}
