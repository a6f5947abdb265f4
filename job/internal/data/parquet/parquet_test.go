package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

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
	return tabletest.Drain(NewReader(bytes.NewReader(file), int64(len(file)), need))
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
	columns := make([]Column, len(names))
	for i := range columns {
		columns[i] = Column{Name: names[i], Type: types[i]}
		for _, row := range rows {
			columns[i].Observe(row[i])
		}
	}
	var out bytes.Buffer
	w := NewWriter(&out, columns)
	for _, row := range rows {
		tabletest.Must(t, w.Write(row))
	}
	tabletest.Must(t, w.Close())
	return out.Bytes()
}

func TestDuckDBsValuesAreReadAndWrittenBack(t *testing.T) {
	columns := []struct{ sql, value, typeBack string }{
		{`9007199254740993`, "9007199254740993", "BIGINT"},
		{`-7::smallint`, "-7", "BIGINT"},
		{`18446744073709551615::ubigint`, "18446744073709551615", "DECIMAL(20,0)"},
		{`'007 é'`, "007 é", "VARCHAR"},
		{`''`, "", "VARCHAR"},
		{`true`, "true", "BOOLEAN"},
		{`0.1::double`, "0.1", "DOUBLE"},
		{`'-inf'::double`, "-Infinity", "DOUBLE"},
		{`-0.05::decimal(5,2)`, "-0.05", "DECIMAL(5,2)"},
		{`-12345678901234567890.123456789::decimal(38,9)`, "-12345678901234567890.123456789", "DECIMAL(38,9)"},
		{`date '1969-12-31'`, "1969-12-31", "DATE"},
		{`time '18:00:00.5'`, "18:00:00.5", "TIME"},
		{`timestamp '1924-03-04 12:30:05.123456'`, "1924-03-04 12:30:05.123456", "TIMESTAMP"},
		{`timestamp_ns '2024-03-04 12:30:05.123456789'`, "2024-03-04 12:30:05.123456789", "TIMESTAMP_NS"},
		{`timestamptz '2024-03-04 21:30:05+09'`, "2024-03-04 12:30:05Z", "TIMESTAMP WITH TIME ZONE"},
		{`uuid 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'`, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "UUID"},
		{`'\x00\xFF'::blob`, `\x00ff`, "BLOB"},
		{`['a', null, '"b"']`, `["a",null,"\"b\""]`, "VARCHAR[]"},
		{`[]::bigint[]`, "[]", "BIGINT[]"},
		{`[date '2024-03-04']`, `["2024-03-04"]`, "DATE[]"},
		{`[1.50, 2.25]`, "[1.50,2.25]", "DECIMAL(3,2)[]"},
		// These come back as JSON or text, and are not compared with what they were.
		{`[[1, 2], [], null, [3]]`, "[[1,2],[],null,[3]]", ""},
		{`{'a': 1, 'b': [{'c': 'x'}, {'c': null}]}`, `{"a":1,"b":[{"c":"x"},{"c":null}]}`, ""},
		{`map {'k': [1], 'l': null}`, `{"k":[1],"l":null}`, ""},
		{`interval '1 month 2 days 3.5 seconds'`, "P1M2DT3.5S", ""},
	}
	var selected, values, compared, types []string
	for i, c := range columns {
		name := string(rune('z' - i)) // The order of the columns is not that of their names.
		selected, values = append(selected, c.sql+" AS "+name), append(values, c.value)
		if c.typeBack != "" {
			compared, types = append(compared, name), append(types, c.typeBack)
		}
	}
	for _, options := range []string{"COMPRESSION snappy", "COMPRESSION zstd, PARQUET_VERSION v2", "COMPRESSION gzip"} {
		dir := t.TempDir()
		duckDB(t, dir, "COPY (SELECT "+strings.Join(selected, ", ")+" UNION ALL BY NAME SELECT NULL AS z) "+
			"TO 'theirs.parquet' ("+options+")")
		got := readFile(t, filepath.Join(dir, "theirs.parquet"))
		tabletest.Equal(t, got.Values, [][]string{values, make([]string, len(values))})

		ours := write(t, got.Names, got.Types, got.Cells)
		tabletest.Must(t, os.WriteFile(filepath.Join(dir, "ours.parquet"), ours, 0o600))
		list := strings.Join(compared, ", ")
		described := duckDB(t, dir, "SELECT column_type FROM (DESCRIBE SELECT "+list+" FROM 'ours.parquet')")
		tabletest.Equal(t, strings.Split(described, "\n"), types)
		same := duckDB(t, dir, "SELECT count(*) FROM (SELECT "+list+" FROM 'ours.parquet' "+
			"INTERSECT SELECT "+list+" FROM 'theirs.parquet')")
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
