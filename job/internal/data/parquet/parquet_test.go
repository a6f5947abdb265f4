package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

// duckDB runs SQL in a folder, and returns what it printed.
func duckDB(t *testing.T, dir, sql string) string {
	t.Helper()
	program := testserver.Need(t, "duckdb", "install DuckDB's command (conda-forge: duckdb-cli)")
	cmd := exec.Command(program, "-bail", "-noheader", "-list", "-c", sql)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return strings.TrimSpace(string(out))
}

func read(file []byte, need ...string) (tabletest.Contents, error) {
	return tabletest.Drain(Open(tabletest.File(file), tabletest.Need(need...)))
}

func readFile(t *testing.T, path string) tabletest.Contents {
	t.Helper()
	file, err := os.ReadFile(path)
	tabletest.Must(t, err)
	c, err := read(file)
	tabletest.Must(t, err)
	return c
}

func write(t testing.TB, names []string, types []table.Type, rows [][]table.Cell) []byte {
	t.Helper()
	var out bytes.Buffer
	contents := tabletest.Output(table.Header{Names: names, Types: types}, rows)
	w, err := Create(&out, contents)
	tabletest.Must(t, err)
	tabletest.Must(t, contents.Each(w.Write))
	tabletest.Must(t, w.Close())
	return out.Bytes()
}

func TestDuckDBsValuesAreReadAndWrittenBack(t *testing.T) {
	columns := []struct{ sql, value string }{
		{`9007199254740993`, "9007199254740993"},
		{`-7::smallint`, "-7"},
		{`18446744073709551615::ubigint`, "18446744073709551615"},
		{`'007 é'`, "007 é"},
		{`''`, ""},
		{`true`, "true"},
		{`0.1::double`, "0.1"},
		{`'-inf'::double`, "-Infinity"},
		{`-0.05::decimal(5,2)`, "-0.05"},
		{`-12345678901234567890.123456789::decimal(38,9)`, "-12345678901234567890.123456789"},
		{`date '1969-12-31'`, "1969-12-31"},
		{`'infinity'::date`, "5881580-07-11"},
		{`'-infinity'::timestamp`, "-290308-12-21 19:59:05.224193"},
		{`time '18:00:00.5'`, "18:00:00.5"},
		{`timestamp '1924-03-04 12:30:05.123456'`, "1924-03-04 12:30:05.123456"},
		{`timestamp_ns '2024-03-04 12:30:05.123456789'`, "2024-03-04 12:30:05.123456789"},
		{`timestamptz '2024-03-04 21:30:05+09'`, "2024-03-04 12:30:05Z"},
		{`uuid 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'`, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		{`'\x00\xFF'::blob`, `\x00ff`},
		{`['a', null, '"b"']`, `["a",null,"\"b\""]`},
		{`[]::bigint[]`, "[]"},
		{`[date '2024-03-04']`, `["2024-03-04"]`},
		{`[1.50, 2.25]`, "[1.50,2.25]"},
		{`[[1, 2], [], null, [3]]`, "[[1,2],[],null,[3]]"},
		{`{'a': 1, 'b': [{'c': 'x'}, {'c': null}]}`, `{"a":1,"b":[{"c":"x"},{"c":null}]}`},
		{`map {'k': [1], 'l': null}`, `{"k":[1],"l":null}`},
		{`interval '1 month 2 days 3.5 seconds'`, "P1M2DT3.5S"},
	}
	var selected, values []string
	for i, c := range columns {
		name := "c" + strconv.Itoa(99-i) // The order of the columns is not that of their names.
		selected, values = append(selected, c.sql+" AS "+name), append(values, c.value)
	}
	for _, options := range []string{"COMPRESSION snappy", "COMPRESSION zstd, PARQUET_VERSION v2", "COMPRESSION gzip"} {
		dir := t.TempDir()
		duckDB(t, dir, "COPY (SELECT "+strings.Join(selected, ", ")+" UNION ALL BY NAME SELECT NULL AS c99) "+
			"TO 'theirs.parquet' ("+options+")")
		got := readFile(t, filepath.Join(dir, "theirs.parquet"))
		tabletest.Equal(t, got.Values, [][]string{values, make([]string, len(values))})

		ours := write(t, got.Names, got.Types, got.Cells)
		tabletest.Must(t, os.WriteFile(filepath.Join(dir, "ours.parquet"), ours, 0o600))
		types := func(file string) string { return duckDB(t, dir, "FROM (DESCRIBE FROM '"+file+"')") }
		tabletest.Equal(t, types("ours.parquet"), types("theirs.parquet"))
		same := duckDB(t, dir, "SELECT count(*) FROM (FROM 'ours.parquet' INTERSECT FROM 'theirs.parquet')")
		tabletest.Equal(t, same, "2")
		tabletest.Equal(t, readFile(t, filepath.Join(dir, "ours.parquet")).Cells, got.Cells)
	}
}

func TestEveryRowOfManyGroupsIsRead(t *testing.T) {
	dir := t.TempDir()
	duckDB(t, dir, `COPY (SELECT i, 'text ' || i AS text, range(i % 3) AS list FROM range(10000) AS r (i))
		TO 'a.parquet' (ROW_GROUP_SIZE 2048)`)
	got := readFile(t, filepath.Join(dir, "a.parquet"))
	tabletest.Equal(t, len(got.Values), 10_000)
	for i, row := range got.Values {
		id := table.FloatCell(float64(i), 64).Value
		tabletest.Equal(t, row, []string{id, "text " + id, []string{"[]", "[0]", "[0,1]"}[i%3]})
	}
}

func TestAColumnTakesATypeThatHoldsItsValues(t *testing.T) {
	json, text := tabletest.JSON, tabletest.Text
	vector, _ := binary.Append(nil, binary.LittleEndian, []float32{0.1, -2})
	embedding := table.Cell{Kind: table.Vector, Value: string(vector)}
	types := []table.Type{
		{Scalar: table.DateScalar}, {Scalar: table.DecimalScalar}, {Scalar: table.IntegerScalar, List: true},
		{}, {}, {Scalar: table.VectorScalar},
	}
	file := write(t, strings.Fields("a b c d e f"), types, [][]table.Cell{
		{tabletest.Time("2024-03-04"), json("1"), json("[1]"), json("1"), json("1"), embedding},
		{text("infinity"), json("-0.125"), json("[[1]]"), json("2"), text("007"), {Kind: table.Null}},
	})
	dir := t.TempDir()
	tabletest.Must(t, os.WriteFile(filepath.Join(dir, "a.parquet"), file, 0o600))
	tabletest.Equal(t, strings.Fields(duckDB(t, dir, "SELECT column_type FROM (DESCRIBE FROM 'a.parquet')")),
		[]string{"VARCHAR", "DECIMAL(38,3)", "JSON", "BIGINT", "VARCHAR", "FLOAT[]"})
	tabletest.Equal(t, duckDB(t, dir, "FROM 'a.parquet'"),
		"2024-03-04|1.000|[1]|1|1|[0.1, -2.0]\ninfinity|-0.125|[[1]]|2|007|NULL")
}

// The file is what pyarrow's write_table makes of a table that has no rows.
func TestAFileWithoutRowsHasItsColumns(t *testing.T) {
	got := readFile(t, "testdata/no-rows.parquet")
	tabletest.Equal(t, got.Names[:2], []string{"id", "text"})
	tabletest.Equal(t, len(got.Values), 0)
}

func TestAFileThatIsCutShortIsReported(t *testing.T) {
	file := write(t, []string{"a"}, []table.Type{{}}, [][]table.Cell{{tabletest.Text("x")}})
	for size := 1; size < len(file); size += 7 {
		_, err := read(file[:size])
		tabletest.WantFault(t, err, table.ErrSyntax, 0, "damaged")
	}
	_, err := read(file, "b")
	if _, lacking := errors.AsType[*table.ColumnError](err); !lacking {
		t.Errorf("a missing column gave %v", err)
	}
}

func TestATypeIsKeptOnlyIfItHoldsAllValues(t *testing.T) {
	dir := t.TempDir()
	duckDB(t, dir, `COPY (SELECT 1::tinyint a, 1.5::float b, 1.5::decimal(2,1) c, {'x': 1} d, 1::tinyint e)
		TO 'a.parquet'`)
	first, json := readFile(t, filepath.Join(dir, "a.parquet")), tabletest.JSON
	later := []table.Cell{json("300"), json("0.123456789012"), json("100.5"), json(`{"y":1}`), json("2")}
	file := write(t, first.Names, first.Types, append(first.Cells, later))
	tabletest.Must(t, os.WriteFile(filepath.Join(dir, "b.parquet"), file, 0o600))
	tabletest.Equal(t, strings.Fields(duckDB(t, dir, "SELECT column_type FROM (DESCRIBE FROM 'b.parquet')")),
		[]string{"BIGINT", "DOUBLE", "DECIMAL(38,1)", "JSON", "TINYINT"})
	tabletest.Equal(t, readFile(t, filepath.Join(dir, "b.parquet")).Cells[1], later)
}

func TestAShapeMakesListsAndStructs(t *testing.T) {
	json := tabletest.JSON
	shaped := func(shape string) table.Type { return table.Type{Scalar: table.JSONScalar, Shape: shape} }
	types := []table.Type{shaped(`["text"]`), shaped(`[{"z":"integer","a":["float"]}]`), shaped(`["integer"]`)}
	file := write(t, strings.Fields("a b c"), types, [][]table.Cell{
		{json(`["x","y"]`), json(`[{"a":[1,0.5],"z":1},{"z":null}]`), json(`[1]`)},
		{json(`[]`), {Kind: table.Null}, json(`["from an earlier schema"]`)},
	})
	dir := t.TempDir()
	tabletest.Must(t, os.WriteFile(filepath.Join(dir, "a.parquet"), file, 0o600))
	tabletest.Equal(t, duckDB(t, dir, "SELECT column_type FROM (DESCRIBE FROM 'a.parquet')"),
		"VARCHAR[]\nSTRUCT(z BIGINT, a DOUBLE[])[]\nJSON")
	tabletest.Equal(t, readFile(t, filepath.Join(dir, "a.parquet")).Values, [][]string{
		{`["x","y"]`, `[{"z":1,"a":[1,0.5]},{"z":null,"a":null}]`, `[1]`}, {`[]`, "", `["from an earlier schema"]`},
	})
}

// oldLZ4 stands in for the compression that Parquet has given up. Only its name matters.
type oldLZ4 struct{ compress.Codec }

func (oldLZ4) CompressionCodec() format.CompressionCodec { return format.Lz4 }

func TestASoundFileIsRefusedForTheTrueReason(t *testing.T) {
	var file bytes.Buffer
	tabletest.Must(t, parquet.Write(&file, []struct{ A int }{{1}}, parquet.Compression(oldLZ4{&parquet.Lz4Raw})))
	_, err := read(file.Bytes())
	tabletest.WantFault(t, err, table.ErrKind, 0, "not supported: the compression LZ4")
}

// The files are what pyarrow's write_table makes of a row with a list of 100 million zeros, and of one with a list
// that has a text of 1 MiB 100,000 times.
func TestAFewBytesCannotFillTheMemory(t *testing.T) {
	for _, name := range []string{"long-list", "repeated-text"} {
		file, err := os.ReadFile("testdata/" + name + ".parquet")
		tabletest.Must(t, err)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err = read(file)
		runtime.ReadMemStats(&after)
		if !errors.Is(err, table.ErrLimit) || !strings.Contains(err.Error(), "64 MiB") {
			t.Errorf("%s gave %v", name, err)
		}
		if taken := after.TotalAlloc - before.TotalAlloc; taken > 16*table.MaxRowBytes {
			t.Errorf("%s took %d bytes", name, taken)
		}
	}
}
