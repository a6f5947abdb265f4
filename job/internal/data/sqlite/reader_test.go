package sqlite

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func database(t *testing.T, statements string) func(query string) (tabletest.Contents, error) {
	path := filepath.Join(t.TempDir(), "my shop.db")
	db, err := sql.Open("sqlite", path)
	tabletest.Must(t, err)
	defer db.Close()
	_, err = db.Exec(statements)
	tabletest.Must(t, err)
	return func(query string) (tabletest.Contents, error) {
		return tabletest.Drain(Query(t.Context(), path, query, nil))
	}
}

func TestTypesGoByWhatTheColumnsHold(t *testing.T) {
	query := database(t, `CREATE TABLE t (id BIGINT, day DATE, at DATETIME, ok BOOLEAN, mixed INTEGER, data BLOB, none);
		INSERT INTO t VALUES (9007199254740993, '2024-03-04', '2024-03-04T12:00:00+09:00', 1, 7, x'00ff', NULL),
			(2, NULL, NULL, 0, 'n/a', NULL, NULL)`)
	got, err := query("SELECT *, id / 2.0 AS half FROM t ORDER BY id; -- all of it")
	tabletest.Must(t, err)
	tabletest.Equal(t, got.Values, [][]string{
		{"2", "", "", "false", "n/a", "", "", "1.0"},
		{"9007199254740993", "2024-03-04", "2024-03-04T12:00:00+09:00", "true", "7", `\x00ff`, "", "4503599627370496.0"},
	})
	var scalars []table.Scalar
	for _, typ := range got.Types {
		scalars = append(scalars, typ.Scalar)
	}
	tabletest.Equal(t, scalars, []table.Scalar{"integer", "date", "text", "boolean", "text", "bytes", "", "float"})
}

func TestWithoutAQueryTheOnlyTableIsRead(t *testing.T) {
	got, err := database(t, `CREATE TABLE "a b" AS SELECT 1 AS id; CREATE TABLE sluice_own (x)`)("")
	tabletest.Must(t, err)
	tabletest.Equal(t, got.Values, [][]string{{"1"}})
	_, err = database(t, `CREATE TABLE a (x); CREATE TABLE b (x)`)("")
	tabletest.WantFault(t, err, table.ErrOption, 0, "\"a\", \"b\"; choose the rows with `query`")
}

func TestAQueryCannotWrite(t *testing.T) {
	query := database(t, `CREATE TABLE t AS SELECT 1 AS id`)
	for _, statement := range []string{"DELETE FROM t RETURNING id", "SELECT 1; DELETE FROM t"} {
		if _, err := query(statement); err == nil {
			t.Errorf("%s gave no error", statement)
		}
	}
	got, err := query("WITH all_rows AS (SELECT * FROM t) SELECT * FROM all_rows -- one row")
	tabletest.Must(t, err)
	tabletest.Equal(t, got.Values, [][]string{{"1"}})
}
