package table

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
)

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
	var last io.Writer
	for _, part := range workbookParts {
		last, _ = archive.Create(part.name)
		_, _ = io.WriteString(last, part.content)
	}
	_, _ = io.WriteString(last, rest)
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
		want   Cell
	}{
		{value: "00123", want: Cell{Text, "00123"}},
		{value: "1.23E+17", want: Cell{Text, "1.23E+17"}},
		{value: " a\n<b> ", want: Cell{Text, " a\n<b> "}},
		{value: int64(123456789012345678), want: Cell{JSON, "123456789012345678"}},
		{value: -1234.567, style: excelize.Style{NumFmt: 4}, want: Cell{JSON, "-1234.567"}},
		{value: 0.15, style: excelize.Style{NumFmt: 9}, want: Cell{JSON, "0.15"}},
		{value: 5, custom: `[Red]0.0 "days"`, want: Cell{JSON, "5"}},
		{value: true, want: Cell{JSON, "true"}},
		{value: 501, custom: "00000", want: Cell{Text, "00501"}},
		{value: 1012345678, custom: `000\-0000\-0000`, want: Cell{Text, "010-1234-5678"}},
		{value: noon, want: Cell{Text, "2024-03-04 12:30:05"}},
		{value: 45355, style: excelize.Style{NumFmt: 14}, want: Cell{Text, "2024-03-04"}},
		{value: 45355, custom: `yyyy"년" m"월" d"일"`, want: Cell{Text, "2024-03-04"}},
		{value: 1, custom: "d/m/yy", want: Cell{Text, "1900-01-01"}},
		{value: 0.75, custom: "h:mm AM/PM", want: Cell{Text, "18:00:00"}},
		{value: 1.5, custom: "[h]:mm", want: Cell{Text, "36:00:00"}},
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
		equal(t, mustRead(t, file, need("a")).cells, [][]Cell{{test.want}})
	}

	file := saved(t, func(f *excelize.File) error {
		return errors.Join(f.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: new(true)}), f.SetSheetCol("Sheet1", "A1", &[]any{"a", noon}))
	})
	equal(t, mustRead(t, file, need("a")).values, [][]string{{"2024-03-04 12:30:05"}})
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
		equal(t, mustRead(t, file, need("b")).needed, [][]string{{want}})
	}
}

func TestFormulaWithoutResult(t *testing.T) {
	file := withSheet(sheetHeader + `<row><c><v>1</v></c><c><f>A2*2</f><v/></c></row>` + sheetEnd)
	equal(t, mustRead(t, file, need("a")).cells, [][]Cell{{{JSON, "1"}, {Text, "=A2*2"}}})
	_, err := read(file, need("b"))
	wantFault(t, err, ErrSyntax, 2, "without its result")
}

func TestSheetWithTitleGapsAndNotes(t *testing.T) {
	got := mustRead(t, saved(t, func(f *excelize.File) error {
		return errors.Join(
			f.SetCellStr("Sheet1", "A1", "Reviews"),
			f.SetSheetRow("Sheet1", "A3", &[]any{"id", "Text "}),
			f.SetSheetRow("Sheet1", "A4", &[]any{1}),
			f.SetSheetRow("Sheet1", "B7", &[]any{"b", "note"}),
		)
	}), need("text"))
	equal(t, got.columns, []string{"id", "Text", "column_3"})
	equal(t, got.values, [][]string{{"1", ""}, {"", "b", "note"}})
	equal(t, got.lines, []int{4, 7})
}

func TestChoiceOfSheet(t *testing.T) {
	file := saved(t, func(f *excelize.File) (err error) {
		for _, sheet := range [][]string{{"Notes", "about"}, {"March", "text"}, {"April", "text"}, {"Shops", "shop"}, {"Old", "shop"}} {
			_, newErr := f.NewSheet(sheet[0])
			err = errors.Join(err, newErr, f.SetSheetCol(sheet[0], "A1", &[]string{sheet[1], "from " + sheet[0]}))
		}
		return errors.Join(err, f.SetSheetVisible("Old", false))
	})
	got := mustRead(t, file, need("shop"))
	equal(t, got.sheet, "Shops")
	equal(t, got.needed, [][]string{{"from Shops"}})
	equal(t, mustRead(t, file, Options{Sheet: "april"}).values, [][]string{{"from April"}})
	equal(t, mustRead(t, file, Options{Sheet: "Old", Columns: []string{"x"}}).values, [][]string{{"shop"}, {"from Old"}})

	_, err := read(file, need("text"))
	wantFault(t, err, ErrSheet, 0, `"March", "April" could each be meant; choose one with --sheet`)
	_, err = read(file, Options{Sheet: "May"})
	wantFault(t, err, ErrSheet, 0, `"Notes", "March"`)
	_, err = read(file, need("shops"))
	lacking, _ := errors.AsType[*ColumnError](err)
	equal(t, lacking, &ColumnError{Missing: []string{"shops"}, Columns: []string{"shop"}, Line: 1, Sheet: "Shops"})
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
		_, err := read(file, Options{Format: XLSX})
		wantFault(t, err, ErrSyntax, line, "damaged")
	}
}

func TestWorkbookLimits(t *testing.T) {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	_, err := archive.CreateRaw(&zip.FileHeader{Name: "xl/worksheets/sheet1.xml", UncompressedSize64: 5 << 30})
	equal(t, errors.Join(err, archive.Close()), nil)
	_, err = read(out.String(), Options{})
	wantFault(t, err, ErrLimit, 0, "4 GiB")

	_, err = read(withSheet(`<row><c r="ZZZZZZZZZZZZZZZZ1"><v>1</v></c></row>`+sheetEnd), Options{})
	wantFault(t, err, ErrLimit, 1, "16384 columns")
}

func TestSharedStringsMoveToDisk(t *testing.T) {
	var list textList
	defer list.Close()
	text := func(i int) string { return fmt.Sprint(i, strings.Repeat("x", 10_000)) }
	const n = 1000
	for i := range n {
		equal(t, list.add(text(i)), nil)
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
