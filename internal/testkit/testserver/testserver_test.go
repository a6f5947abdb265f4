package testserver

import (
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestRedisRestartsEmpty(t *testing.T) {
	t.Parallel()
	r := StartRedis(t, "--requirepass", "secret")
	r.Do("SET", "a", "1")
	r.Stop()
	r.Start()
	if got := r.Do("DBSIZE"); got != "0" {
		t.Errorf("DBSIZE = %s, want 0", got)
	}
}

func TestPostgresRestartsWithItsData(t *testing.T) {
	t.Parallel()
	p := StartPostgres(t)
	run := func(sql string) error {
		conn, err := pgx.Connect(t.Context(), p.URL)
		if err != nil {
			return err
		}
		defer conn.Close(t.Context())
		_, err = conn.Exec(t.Context(), sql)
		return err
	}
	if err := run("CREATE TABLE a (b int)"); err != nil {
		t.Fatal(err)
	}
	p.Stop()
	if run("SELECT 1") == nil {
		t.Error("a stopped server answered")
	}
	p.Start()
	if err := run("SELECT b FROM a"); err != nil {
		t.Error(err)
	}
}
