package source

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/job/internal/data/expand"
	"github.com/sluice/sluice/job/internal/data/formats"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

type files map[string]string

func (f files) write(t *testing.T) string {
	dir := t.TempDir()
	for name, content := range f {
		path := filepath.Join(dir, name)
		tabletest.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		tabletest.Must(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return dir
}

func (f files) read(t *testing.T, opts Options) (tabletest.Contents, error) {
	return tabletest.Drain(Open(t.Context(), f.write(t), opts))
}

func need(names ...string) Options { return Options{Options: tabletest.Need(names...)} }

// parquetOf returns a Parquet file with the rows of some JSON Lines.
func parquetOf(t *testing.T, lines string) string {
	rows, err := tabletest.Drain(table.NewReader(strings.NewReader(lines), table.Options{}))
	tabletest.Must(t, err)
	var file bytes.Buffer
	_, err = formats.Named(table.Parquet).Write(&file, tabletest.Output(rows.Header, rows.Cells))
	tabletest.Must(t, err)
	return file.String()
}

func TestPartsAreOneTable(t *testing.T) {
	for name, folder := range map[string]files{
		"Spark's CSV": {
			"part-0.csv": "text\na\n", "part-1.csv": "", "part-2.csv.gz": gzipped("text\nb\nc\n"),
			"_SUCCESS": "", "_committed_1": "{}", "_temporary/0/part-3.csv": "text\nunfinished\n", "part-0.csv.crc": "x",
		},
		"Hugging Face's Parquet": {
			"README.md": "# A dataset", "LICENSE": "MIT", ".gitattributes": "", "dataset_infos.json": "{}",
			"data/test-0.parquet":  parquetOf(t, `{"text":"a"}`),
			"data/train-0.parquet": parquetOf(t, `{"text":"b"}`+"\n"+`{"text":"c"}`),
		},
		"partitions": {
			"_day=1/_0.json": `[{"text":"a"}]`, "_day=2/0.json": `{"text":"b"}`, "_day=2/1.json": "[]",
			"_day=3/0.json": `{"text":"c"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := folder.read(t, need("text"))
			tabletest.Must(t, err)
			tabletest.Equal(t, got.Names, []string{"text"})
			tabletest.Equal(t, got.Needed, [][]string{{"a"}, {"b"}, {"c"}})
			tabletest.Equal(t, got.Lines, []int{1, 2, 3})
		})
	}
}

func TestPartsThatDifferGiveTheUnionOfTheirColumns(t *testing.T) {
	got, err := files{
		"1.parquet": parquetOf(t, `{"text":"a","n":1,"id":1}`),
		"2.parquet": parquetOf(t, `{"ID":"x7","ok":true,"Text":"b","n":0.5}`),
	}.read(t, need("text"))
	tabletest.Must(t, err)
	tabletest.Equal(t, got.Names, []string{"text", "n", "id", "ok"})
	tabletest.Equal(t, got.Values, [][]string{{"a", "1", "1"}, {"b", "0.5", "x7", "true"}})
	for i, want := range []table.Scalar{table.TextScalar, table.FloatScalar, table.TextScalar, table.BooleanScalar} {
		tabletest.Equal(t, got.Types[i].Scalar, want)
	}
}

func TestKeysThatOnlyResembleEachOtherKeepTheirValues(t *testing.T) {
	got, err := files{"1.jsonl": `{"id":1}`, "2.jsonl": `{"ID":2}` + "\n" + `{"ID":3,"id":4}`}.read(t, need("id"))
	tabletest.Must(t, err)
	tabletest.Equal(t, got.Values, [][]string{{"1"}, {"2"}, {"3", "4"}})
	tabletest.Equal(t, got.Names, []string{"id", "id_2"})
}

func TestOptionsApplyToEachPartAndStepsToTheWhole(t *testing.T) {
	opts := Options{Options: table.Options{Format: table.CSV, Need: []string{"name"}}, SkipRows: 1}
	opts.Steps = expand.Steps{Repeat: 2}
	got, err := files{"part-0": "name\nunit\na\n", "part-1": "name\nunit\nb\n", "_SUCCESS": ""}.read(t, opts)
	tabletest.Must(t, err)
	tabletest.Equal(t, got.Values, [][]string{{"a", "1"}, {"a", "2"}, {"b", "1"}, {"b", "2"}})
}

func TestAFaultInAPartNamesItsFile(t *testing.T) {
	good := parquetOf(t, `{"text":"a"}`)
	for want, folder := range map[string]files{
		`"2.csv": no column "text"`:                  {"1.csv": "text\na\n", "2.csv": "body\nb\n"},
		`"2.jsonl": line 2: not valid JSON`:          {"1.jsonl": `{"text":1}`, "2.jsonl": "{\"text\":2}\n{x"},
		`"2.parquet": the file is empty`:             {"1.parquet": good, "2.parquet": ""},
		`"2.parquet": the file is damaged`:           {"1.parquet": good, "2.parquet": good[:len(good)-1]},
		`"load.py" is not Parquet, as "1.parquet"`:   {"1.parquet": good, "load.py": "", "README.md": "text"},
		"`format` files makes a row of each":         {"1.json": "{\n\"title\": 1\n}"},
		"a Delta table":                              {"1.parquet": good, "_delta_log/0.json": "{}"},
		"all the files are empty; check that they w": {"1.csv": ""},
	} {
		if _, err := folder.read(t, need("text")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	_, err := files{"1.csv": "review\na\n", "notes.txt": ""}.read(t, need("review"))
	tabletest.WantFault(t, err, table.ErrKind, 0, "**/*.csv")
}

func TestWhenEachFileIsARow(t *testing.T) {
	tables := files{"1.csv": "name,text\nAda,a\n", "2.csv": "name,text\nBo,b\n"}
	asked := need("text")
	tabletest.Must(t, asked.SetFormat("files"))
	for _, c := range []struct {
		folder files
		opts   Options
	}{
		{tables, asked}, {tables, need("name", "text")}, {tables, need("path")},
		{files{"1.csv": "text\na\n", "2.txt": "b"}, need("text")},
		{files{"README.md": "a", "LICENSE": "b"}, need("text")},
	} {
		got, err := c.folder.read(t, c.opts)
		tabletest.Must(t, err)
		tabletest.Equal(t, got.Names, []string{"path", "name", "text"})
		tabletest.Equal(t, len(got.Values), 2)
	}
	got, err := files{"1.csv": "name,review\nAda,a\n"}.read(t, need("name", "review"))
	tabletest.Must(t, err)
	tabletest.Equal(t, got.Needed, [][]string{{"Ada", "a"}})
	_, err = open(t, "a.csv", "text\n", asked)
	tabletest.WantFault(t, err, table.ErrOption, 0, "not a folder")
}

func TestAPartThatIsALinkIsFollowedOnlyInsideItsDataset(t *testing.T) {
	dir := files{"blobs/3f": "text\na\n", "snapshots/1/README.md": "", "elsewhere/README.md": ""}.write(t)
	err := errors.Join(
		os.Symlink("../../blobs/3f", filepath.Join(dir, "snapshots/1/train.csv")),
		os.Symlink("../blobs/3f", filepath.Join(dir, "elsewhere/train.csv")))
	if err != nil {
		t.Skip("this system has no symbolic links:", err)
	}
	got, err := tabletest.Drain(Open(t.Context(), filepath.Join(dir, "snapshots/1"), need("text")))
	tabletest.Must(t, err)
	tabletest.Equal(t, got.Needed, [][]string{{"a"}})
	_, err = Open(t.Context(), filepath.Join(dir, "elsewhere"), need("text"))
	tabletest.WantFault(t, err, table.ErrKind, 0, "leaves the folder")
}
