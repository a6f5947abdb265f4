package source

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/job/internal/data/formats"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func open(t *testing.T, name, content string, opts Options) (tabletest.Contents, error) {
	path := filepath.Join(t.TempDir(), name)
	tabletest.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return tabletest.Drain(Open(t.Context(), path, opts))
}

var needA = Options{Options: tabletest.Need("a")}

func gzipped(content string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, content)
	w.Close()
	return out.String()
}

func zipped(name string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	_, _ = archive.Create(name)
	archive.Close()
	return out.String()
}

func TestTheFormatComesFromTheNameOrTheContent(t *testing.T) {
	var book, columns bytes.Buffer
	contents := tabletest.Output(table.Header{Names: []string{"a"}}, [][]table.Cell{{tabletest.Text("x")}})
	for format, file := range map[table.Format]*bytes.Buffer{table.XLSX: &book, table.Parquet: &columns} {
		_, err := formats.Named(format).Write(file, contents)
		tabletest.Must(t, err)
	}
	for name, content := range map[string]string{
		"a.TSV": "a\tb,c,d\nx\ty\n", "a.txt": "a\nx\n", "a.json": `{"a":"x"}`,
		"bmi.csv": "BMI,a\n1,x\n", "par.csv": "PAR1,a\n1,x\n",
		"a.xlsx": book.String(), "renamed.csv": book.String(), "a.parquet": columns.String(), "a.pq": columns.String(),
		"a.csv.gz": gzipped("a\nx\n"), "a.jsonl.GZ": gzipped(`{"a":"x"}`), "two.gz": gzipped("a\n") + gzipped("x\n"),
		"a.parquet.gz": gzipped(columns.String()),
	} {
		t.Run(name, func(t *testing.T) {
			got, err := open(t, name, content, needA)
			tabletest.Must(t, err)
			tabletest.Equal(t, got.Needed, [][]string{{"x"}})
			got, err = tabletest.Drain(NewReader(t.Context(), strings.NewReader(content), needA))
			tabletest.Must(t, err)
			tabletest.Equal(t, got.Needed, [][]string{{"x"}})
		})
	}
}

func TestAGzipFileThatIsCutShortLosesNoRowsSilently(t *testing.T) {
	whole := gzipped("a\n" + strings.Repeat("some text\n", 10_000))
	for _, size := range []int{5, len(whole) / 2, len(whole) - 1} {
		_, err := open(t, "a.csv.gz", whole[:size], needA)
		tabletest.WantFault(t, err, table.ErrSyntax, 0, "cut short")
	}
}

func TestAFileOfAnotherKindIsNamed(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{"a.pdf", "%PDF-1.4\n1 0 obj\n", "a PDF"},
		{"a.csv", "\x89PNG\r\n\x1a\n\x00\x00", "an image"},
		{"a.jpg", "\xff\xd8\xff\xe0\x00\x10JFIF", "`attach`"},
		{"a.xls", "\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\x00", "an old .xls"},
		{"a.xlsx", "\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\x00", "with a password"},
		{"a.xls", "<html><body><table></table></body></html>", "an HTML page"},
		{"a.docx", zipped("word/document.xml"), "word processor"},
		{"a.zip", zipped("a.csv"), "an archive"},
		{"a.csv.zst", "\x28\xb5\x2f\xfd\x00\x00", "a compressed file"},
		{"a.feather", "ARROW1\x00\x00\xff\xff\xff\xff", "an Arrow file"},
		{"a.sav", "$FL2\x00\x00\x00\xff", `a binary file (".sav")`},
	} {
		_, err := open(t, c.name, c.content, needA)
		tabletest.WantFault(t, err, table.ErrKind, 0, c.want)
	}
	_, err := open(t, "a.csv", "BMI,a\n\xc7\xd1\xc7\xd1,x\n", needA)
	tabletest.WantFault(t, err, table.ErrEncoding, 2, "`encoding`")
}

func TestAnOptionThatDoesNotFitIsRefused(t *testing.T) {
	_, err := open(t, "a.csv", "a\n", Options{Query: "SELECT 1"})
	tabletest.WantFault(t, err, table.ErrOption, 0, "`query`")
	_, err = open(t, "a.csv", "a\n", Options{Options: table.Options{Sheet: "one"}})
	tabletest.WantFault(t, err, table.ErrOption, 0, "`sheet`")
}

func TestFurtherHeaderRowsArePassedOver(t *testing.T) {
	const (
		qualtrics    = "StartDate,ResponseId,Q1\nStart Date,Response ID,What do you think?\n"
		importIDs    = `"{""ImportId"":""startDate""}","{""ImportId"":""_recordId""}","{""ImportId"":""QID1""}"` + "\n"
		surveyMonkey = "Respondent ID,Collector ID,Q1\n,,Open-Ended Response\n"
		respondents  = "1,R_1,good\n2,R_2,bad\n"
	)
	for _, c := range []struct {
		header string
		skip   int
	}{
		{qualtrics + importIDs, 0}, {qualtrics + importIDs, 2}, {qualtrics, 0}, {surveyMonkey, 0},
		{"n,id,Q1\n,,a question\n\n,,units\n", 2},
		{"StartDate,ResponseId,Q1\n", 0}, {"Respondent ID,Collector ID,Q1\n", 0},
	} {
		got, err := open(t, "a.csv", c.header+respondents, Options{Options: tabletest.Need("Q1"), SkipRows: c.skip})
		tabletest.Must(t, err)
		tabletest.Equal(t, got.Needed, [][]string{{"good"}, {"bad"}})
	}
}
