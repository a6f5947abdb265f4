package table_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func TestSavedFilesReadAsCleanOnes(t *testing.T) {
	const clean = "id,text\n007,\"Good, cheap\"\n12345678901234567890,bad\n"
	swap := func(from, to string) string { return strings.ReplaceAll(clean, from, to) }
	for name, file := range map[string]string{
		"clean":               clean,
		"byte-order mark":     "\ufeff" + clean,
		"CRLF":                swap("\n", "\r\n"),
		"CR":                  swap("\n", "\r"),
		"mixed line ends":     swap("text\n", "text\r\n"),
		"no last line end":    strings.TrimSpace(clean),
		"blank rows":          "\n,\n" + swap("\n1", "\n\n  \n,,,\n1") + "\n\n",
		"title":               "Reviews, March\n\n" + clean,
		"title of same word":  "Text\n\n" + clean,
		"export details":      "Exported by,shop\nDate,2024-01-02\n" + clean,
		"case and spacing":    swap("id,text", "ID , Text "),
		"semicolons":          "id;text\n007;Good, cheap\n12345678901234567890;bad\n",
		"tabs":                "id\ttext\n007\tGood, cheap\n12345678901234567890\tbad\n",
		"bars":                "id|text\n007|Good, cheap\n12345678901234567890|bad\n",
		"sep line":            "sep=^\r\nid^text\n007^Good, cheap\n12345678901234567890^bad\n",
		"spaces after commas": "id, text\n007, \"Good, cheap\"\n12345678901234567890, bad\n",
		"all quoted":          `"id";"text"` + "\n" + `"007";"Good, cheap" ` + "\n" + `"12345678901234567890";"bad"`,
		"empty last column":   swap("\n", ",\n"),
		"stray separators":    swap("bad", "bad,,"),
		"from Excel":          "\ufeffReviews;\r\n;\r\nid;text\r\n007;Good, cheap\r\n12345678901234567890;bad\r\n;\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			got, err := tabletest.Drain(table.NewReader(iotest.OneByteReader(strings.NewReader(file)), tabletest.Need("text")))
			tabletest.Equal(t, err, nil)
			tabletest.Equal(t, strings.ToLower(strings.Join(got.Names, " ")), "id text")
			tabletest.Equal(t, got.Values, [][]string{{"007", "Good, cheap"}, {"12345678901234567890", "bad"}})
			tabletest.Equal(t, got.Needed, [][]string{{"Good, cheap"}, {"bad"}})
		})
	}
}

func TestValuesStayAsWritten(t *testing.T) {
	for field, want := range map[string]string{
		`a 27" screen`:             `a 27" screen`,
		`27"`:                      `27"`,
		`"Great" it is not`:        `"Great" it is not`,
		`"a "b" c"`:                `"a "b" c"`,
		`"say ""hi"", then go"`:    `say "hi", then go`,
		`""`:                       ``,
		`""""`:                     `"`,
		" padded ":                 " padded ",
		"stray\rreturn":            "stray\rreturn",
		"\"a\r\n\r\nb\nc\"":        "a\r\n\r\nb\nc",
		"\"Hi,\nthanks, bye\"":     "Hi,\nthanks, bye",
		"\"It cost\nabout 1,000\"": "It cost\nabout 1,000",
		"\ufffd":                   "\ufffd",
	} {
		tabletest.Equal(t, mustRead(t, "id,text\n1,"+field+"\n2,z\n", tabletest.Need("text")).Needed,
			[][]string{{want}, {"z"}})
		tabletest.Equal(t, mustRead(t, "text,id\n"+field+",1\nz,2\n", tabletest.Need("text")).Needed,
			[][]string{{want}, {"z"}})
	}
}

func TestRowsCarryTheirLine(t *testing.T) {
	got := mustRead(t, "Title\n\nid,text\n1,a\n\n2,\"b\nc\nd\"\n3,e\n", tabletest.Need("text"))
	tabletest.Equal(t, got.Line, 3)
	tabletest.Equal(t, got.Lines, []int{4, 6, 9})
}

func TestUnclosedQuoteSwallowsNothing(t *testing.T) {
	for _, shape := range []string{"%[1]d,%[2]s", "%[2]s,%[1]d", "%[1]d,%[2]s,ok", "r%[1]d\t%[2]s", "%[1]d;%[2]s;"} {
		for _, later := range []string{
			"plain", `a 27" screen`, `it is 27"`, `"quoted, fine"`, "\"two\nlines\"", `""`,
		} {
			for _, gap := range []int{1, 2, 150} {
				var file strings.Builder
				file.WriteString(strings.NewReplacer("%[1]d", "id", "%[2]s", "text").Replace(shape) + "\n")
				texts := map[int]string{20: "\"one\ntwo\nthree\"", 30: `"opens, and never closes`, 30 + gap: later}
				for i := 1; i < 200; i++ {
					text, ok := texts[i]
					if !ok {
						text = "some words"
					}
					fmt.Fprintf(&file, shape+"\n", i, text)
				}
				t.Run(fmt.Sprintf("%q %q %d", shape, later, gap), func(t *testing.T) {
					got, err := read(file.String(), tabletest.Need("text"))
					tabletest.WantFault(t, err, table.ErrQuote, 33, "a quote opens here")
					tabletest.Equal(t, len(got.Lines), 29)
				})
			}
		}
	}
}

func TestLinesLikeRowsAreTextInAFileThatOftenHasSeveral(t *testing.T) {
	file := "id,text\n" + strings.Repeat("1,\"a\nb\"\n", 10) + "2,\"x,y\n3,4\"\n"
	tabletest.Equal(t, mustRead(t, file, tabletest.Need("text")).Needed[10], []string{"x,y\n3,4"})

	_, err := read(strings.Replace(file, "\n", "\n0,a 27\" screen\n", 1), tabletest.Need("text"))
	tabletest.WantFault(t, err, table.ErrQuote, 23, "down to line 24")
}

func TestTrustedQuotesHoldLinesLikeRows(t *testing.T) {
	const file = "id,steps\n1,\"Do this:\n1,open the app\n2,tap pay\"\n2,none\n"
	_, err := read(file, tabletest.Need("steps"))
	tabletest.WantFault(t, err, table.ErrQuote, 2, "`trust-quotes`")
	got := mustRead(t, file, table.Options{Need: []string{"steps"}, TrustQuotes: true})
	tabletest.Equal(t, got.Needed, [][]string{{"Do this:\n1,open the app\n2,tap pay"}, {"none"}})
}

func TestOneColumnKeepsItsCommas(t *testing.T) {
	const rows = "Good, cheap; fast\n\"Quoted, too\"\n\"Fine\", she said\n"
	want := [][]string{{"Good, cheap; fast"}, {"Quoted, too"}, {`"Fine", she said`}}
	tabletest.Equal(t, mustRead(t, "text\n"+rows, tabletest.Need("text")).Values, want)
	tabletest.Equal(t, mustRead(t, "text\n\n"+rows, tabletest.Need("text")).Values, want)
	tabletest.Equal(t, mustRead(t, rows, table.Options{Columns: []string{"text"}}).Values, want)
}

func TestShortRowsArePaddedAndLongOnesRefused(t *testing.T) {
	tabletest.Equal(t, mustRead(t, "a,b,c\n1\n1,2,3\n", tabletest.Need("c")).Values,
		[][]string{{"1", "", ""}, {"1", "2", "3"}})

	for _, file := range []string{
		"id,text\n1,fine\n2,good, cheap\n",
		"id,text,note\n1,fine,\n2,good, cheap,\n",
		"text,\nfine,\ngood, cheap,\n",
		"text,\nfine\ngood, cheap\n",
	} {
		_, err := read(file, tabletest.Need("text"))
		tabletest.WantFault(t, err, table.ErrFields, 3, "put quotes around")
	}
}

func TestEveryColumnGetsItsOwnName(t *testing.T) {
	got := mustRead(t, ",text,text,text_3,,\n0,a,b,c,,\n1,d,e,f,,note\n", tabletest.Need("text", "column_1"))
	tabletest.Equal(t, got.Names, []string{"column_1", "text", "text_3_3", "text_3", "column_5", "column_6"})
	tabletest.Equal(t, got.Needed, [][]string{{"a", "0"}, {"d", "1"}})
	tabletest.Equal(t, got.Values[1], []string{"1", "d", "e", "f", "", "note"})
}

func TestFileWithoutHeader(t *testing.T) {
	opts := table.Options{Columns: []string{"text", "label"}, Need: []string{"text"}}
	const rows = "Good case, cheap.\t1\nThe \"clip\" broke.\t0\nStrong.\"\t1\n"
	want := [][]string{{"Good case, cheap.", "1"}, {`The "clip" broke.`, "0"}, {`Strong."`, "1"}}
	tabletest.Equal(t, mustRead(t, rows, opts).Values, want)
	tabletest.Equal(t, mustRead(t, "Text\tLabel\n"+rows, opts).Values, want)

	_, err := read("a\nb\n", opts)
	tabletest.WantFault(t, err, table.ErrFields, 1, "`columns`")
	_, err = read(rows, table.Options{Format: table.TSV, Columns: []string{"text"}})
	tabletest.WantFault(t, err, table.ErrFields, 1, "2 fields")
}

func TestUnknownColumnListsTheRealOnes(t *testing.T) {
	for _, test := range []struct{ file, name, want string }{
		{"Reviews\n\nid;review\n1;a\n2;b\n", "rveiew",
			`no column "rveiew": the columns on line 3 are "id", "review"; did you mean "review"?`},
		{"Reviews\n\nid;review\n1;a\n2;b\n", "body", "use one of those, or name the columns with `columns`"},
		{"Reviews\n\nid,body\n1,a\n2,b\n", "reviews", `on line 3 are "id", "body"`},
		{"text\na, b\nc, d\ne, f\n", "txt", `on line 1 are "text"; did you mean "text"?`},
		{"id,kind,body\n1,image,a\n2,text,b\n3,text,c\n", "text", `on line 1 are "id", "kind", "body"`},
		{"a,\x1b[2J\n1,2\n", "text", `"a", "\x1b[2J"`},
	} {
		_, err := read(test.file, tabletest.Need(test.name))
		if _, ok := errors.AsType[*table.ColumnError](err); !ok || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %s", err, test.want)
		}
	}
}

func TestEncodings(t *testing.T) {
	for _, test := range []struct{ names, file, want string }{
		{"cp949 CP-949 ms949 uhc EUC-KR euc_kr windows-949 ks_c_5601-1987", "a\n\xc7\xd1\x8c\x63\n", "한똠"},
		{"cp932 Shift_JIS shift-jis sjis", "a\n\x95\x5c\n", "表"},
		{"cp1252 latin1 latin-1 ISO-8859-1 iso_8859_1 windows-1252", "a\ncaf\xe9\n", "café"},
		{"cp850 cp437", "a\ncaf\x82\n", "café"},
		{"gbk cp936 gb2312", "a\n\xd6\xd0\n", "中"},
		{"utf8 UTF-8 utf-8-sig cp949", "\ufeffa\n한\n", "한"},
		{"utf8 cp949 utf-16", "\xff\xfea\x00\n\x00\x5c\xd5", "한"},
		{"utf8 utf-16", "\xfe\xff\x00a\x00\n\xd5\x5c", "한"},
		{"utf16 utf-16-le", "a\x00\n\x00\x5c\xd5", "한"},
	} {
		for name := range strings.FieldsSeq(test.names) {
			got, err := read(test.file, table.Options{Encoding: name, Need: []string{"a"}})
			if err != nil || got.Needed[0][0] != test.want {
				t.Errorf("%s: got %q, %v; want %q", name, got.Needed, err, test.want)
			}
		}
	}
	for _, test := range []struct {
		name, file string
		line       int
	}{
		{"", "text\nfine\n\xc7\xd1\n", 3},
		{"", "\ufefftext\n\"fine\n\xe9\"\n", 3},
		{"", "\xc7\xd1\nfine\n", 1},
		{"", "t\x00e\x00x\x00t\x00\n\x00", 1},
		{"cp949", "text\n\xff\xff\n", 2},
		{"klingon", "text\n", 0},
	} {
		_, err := read(test.file, table.Options{Encoding: test.name, Need: []string{"text"}})
		tabletest.WantFault(t, err, table.ErrEncoding, test.line, "`encoding`")
	}
}

func TestFilesThatCannotBeRead(t *testing.T) {
	for _, format := range []table.Format{"", table.CSV, table.JSONL} {
		_, err := read("", table.Options{Format: format})
		tabletest.WantFault(t, err, table.ErrEmpty, 0, "empty")
	}
	_, err := read("\n , \n", table.Options{})
	tabletest.WantFault(t, err, table.ErrEmpty, 0, "empty")
	_, err = read("a,b\n"+strings.Repeat(",", table.MaxColumns)+"\n", table.Options{})
	tabletest.WantFault(t, err, table.ErrLimit, 2, "16384 columns")
}

// endless repeats a byte.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	p[0] = byte(e)
	for n := 1; n < len(p); n *= 2 {
		copy(p[n:], p[:n])
	}
	return len(p), nil
}

func TestEndlessRowIsRefused(t *testing.T) {
	_, err := tabletest.Drain(table.NewReader(io.MultiReader(strings.NewReader("a\n"), endless('x')), table.Options{}))
	tabletest.WantFault(t, err, table.ErrLimit, 2, "64 MiB")
	_, err = tabletest.Drain(table.NewReader(io.MultiReader(strings.NewReader("a\n\""), endless('\n')), table.Options{}))
	tabletest.WantFault(t, err, table.ErrQuote, 2, "a quote opens here")
}

func TestFailedReadIsNotTheEndOfTheFile(t *testing.T) {
	broken := errors.New("disk failed")
	for _, start := range []string{"a,b\n1,2\n3,", "a,b\n1,\"2\n", `{"a":1}` + "\n"} {
		in := io.MultiReader(strings.NewReader(start), iotest.ErrReader(broken))
		_, err := tabletest.Drain(table.NewReader(in, table.Options{}))
		tabletest.Equal(t, err, broken)
	}
}
