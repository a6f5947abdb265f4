package postgres

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func TestAPasswordIsNeverShown(t *testing.T) {
	for address, want := range map[string]string{
		"postgres://me:secret@host:5432/shop?sslmode=require": "postgres://host:5432/shop",
		"postgresql://me:se@c/ret@host/shop":                  "postgresql://host/shop",
		"postgres://me:sec?ret@host/shop":                     "postgres://",
		"postgres://host/shop?password=sec@ret":               "postgres://",
		"postgres://me:{{env:PASSWORD}}@host/shop":            "postgres://host/shop",
	} {
		tabletest.Equal(t, Redact(address), want)
	}
}

func TestOtherClientsDemandsForEncryptionHold(t *testing.T) {
	for parameters, verifies := range map[string]bool{
		"ssl=true": false, "sslmode=no-verify": false, "sslmode=require&sslaccept=strict": true,
	} {
		server, err := parse("postgresql+psycopg://host/shop?" + parameters)
		tabletest.Must(t, err)
		tls := server.Config.TLSConfig
		if tls == nil || len(server.Config.Fallbacks) > 0 || tls.InsecureSkipVerify == verifies {
			t.Errorf("%s gave %+v", parameters, tls)
		}
	}
}

func TestAnUnknownSSLModeIsNamed(t *testing.T) {
	if _, err := parse("postgres://host/shop?sslmode=required"); err == nil || !strings.Contains(err.Error(), "sslmode") {
		t.Errorf("got %v", err)
	}
}

func TestQuery(t *testing.T) {
	url := testserver.StartPostgres(t).URL
	conn, _, err := Connect(t.Context(), url)
	tabletest.Must(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), `CREATE SCHEMA shop; CREATE TABLE shop.t AS SELECT 1 AS id;
		CREATE TYPE mood AS ENUM ('good'); ALTER DATABASE postgres SET datestyle = German;
		ALTER DATABASE postgres SET timezone = 'Asia/Seoul'`)
	tabletest.Must(t, err)
	query := func(parameters, sql string) (tabletest.Contents, error) {
		return tabletest.Drain(Query(t.Context(), url+parameters, sql, nil))
	}

	t.Run("values keep their types, and can be written back", func(t *testing.T) {
		for sql, want := range map[string]table.Cell{
			`9007199254740993`:                      tabletest.JSON("9007199254740993"),
			`-1.50::numeric(6,2)`:                   tabletest.JSON("-1.50"),
			`1e-7::float8`:                          tabletest.JSON("1e-07"),
			`'NaN'::numeric`:                        tabletest.Text("NaN"),
			`false`:                                 tabletest.JSON("false"),
			`'007'::varchar(5)`:                     tabletest.Text("007"),
			`'good'::mood`:                          tabletest.Text("good"),
			`date '2024-03-04'`:                     tabletest.Time("2024-03-04"),
			`date 'infinity'`:                       tabletest.Text("infinity"),
			`timestamptz '2024-03-04 21:30:05.5+9'`: tabletest.Time("2024-03-04 12:30:05.5Z"),
			`interval '36 hours'`:                   tabletest.Text("36:00:00"),
			`'\x00ff'::bytea`:                       {Kind: table.Binary, Value: `\x00ff`},
			`'a\\b'::bytea`:                         tabletest.Text(`a\b`),
			`'{"a": [1]}'::jsonb`:                   tabletest.JSON(`{"a": [1]}`),
			`'"a"'::jsonb`:                          tabletest.Text("a"),
			`array['a "b"', NULL, 'NULL', '\']`:     tabletest.JSON(`["a \"b\"",null,"NULL","\\"]`),
			`array[[1, 2], [3, 4]]`:                 tabletest.JSON("[[1,2],[3,4]]"),
			`'{}'::date[]`:                          tabletest.JSON("[]"),
			`array['[1]'::jsonb, '"a"']`:            tabletest.JSON(`[[1],"a"]`),
			`NULL::int`:                             {Kind: table.Null},
		} {
			got, err := query("", "SELECT "+sql+";")
			tabletest.Must(t, err)
			tabletest.Equal(t, got.Cells, [][]table.Cell{{want}})
			if want.IsNull() {
				continue
			}
			typ, same := got.Types[0], false
			err = conn.QueryRow(t.Context(), "SELECT $1::"+typ.Postgres+" = "+sql, Literal(want, typ, typ.Postgres)).Scan(&same)
			if err != nil || !same {
				t.Errorf("%s was not written back: %v", sql, err)
			}
		}
		got, err := query("", "SELECT 1.5::numeric(6,2), array[1]")
		tabletest.Must(t, err)
		tabletest.Equal(t, []string{TypeName(got.Types[0]), TypeName(got.Types[1])}, []string{"numeric(6,2)", "bigint[]"})
	})

	t.Run("it cannot write", func(t *testing.T) {
		for _, sql := range []string{"DELETE FROM shop.t RETURNING id", "COMMIT; DELETE FROM shop.t", "DROP TABLE shop.t"} {
			if _, err := query("", sql); err == nil {
				t.Errorf("%s gave no error", sql)
			}
		}
		got, err := query("", "SELECT id FROM shop.t")
		tabletest.Must(t, err)
		tabletest.Equal(t, got.Values, [][]string{{"1"}})
	})

	t.Run("a failure halfway is not the end of the rows", func(t *testing.T) {
		_, err := query("", "SELECT 1 / (3 - i) FROM generate_series(1, 5) AS i")
		if err == nil || !strings.Contains(err.Error(), "division by zero") {
			t.Errorf("got %v", err)
		}
	})

	t.Run("parameters for other clients are left out, and the server's are kept", func(t *testing.T) {
		got, err := query("&pgbouncer=true&schema=shop&connection_limit=1&supa=base-pooler.x&statement_timeout=1h",
			"SELECT id, current_setting('statement_timeout') FROM t")
		tabletest.Must(t, err)
		tabletest.Equal(t, got.Values, [][]string{{"1", "1h"}})
		if _, err := query("&sslmod=require", "SELECT 1"); err == nil {
			t.Error("a misspelt demand for encryption was ignored")
		}
	})
}
