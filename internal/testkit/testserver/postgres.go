package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

const postgresHint = "install PostgreSQL (Debian: apt install postgresql; macOS: brew install postgresql)"

// A Postgres is a PostgreSQL server with an empty database.
type Postgres struct {
	// URL names the database and its owner, who needs no password.
	URL string

	t       testing.TB
	dir     string
	port    string
	process *Process
}

// StartPostgres creates a database and starts a server for it.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	port := Port(t)
	p := &Postgres{
		URL: fmt.Sprintf("postgres://sluice@%s/postgres?sslmode=disable", loopback(port)),
		t:   t, dir: tempDir(t), port: strconv.Itoa(port),
	}
	initdb := p.command("initdb", "-D", "data", "-U", "sluice", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	p.Start()
	return p
}

// Start starts a stopped server again, with its address and data.
func (p *Postgres) Start() {
	p.t.Helper()
	p.process = StartProcess(p.t, p.command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", p.port, "-k", "", "-F"))
	p.t.Cleanup(p.Stop) // a killed server would leave its shared memory behind
	p.process.await(p.t, func() bool {
		return p.command("pg_isready", "-h", "127.0.0.1", "-p", p.port, "-U", "sluice", "-d", "postgres").Run() == nil
	})
}

// Stop drops all connections and shuts the server down.
func (p *Postgres) Stop() { p.process.stop(os.Interrupt) }

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	p.t.Helper()
	// Debian keeps the server's programs out of PATH.
	_, notOnPath := exec.LookPath("initdb")
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if notOnPath != nil && len(found) > 0 {
		program = filepath.Join(filepath.Dir(found[len(found)-1]), program)
	}
	cmd := exec.Command(Need(p.t, program, postgresHint), args...)
	cmd.Dir = p.dir
	cmd.SysProcAttr = unprivileged(p.t, p.dir) // PostgreSQL refuses to run as root
	return cmd
}
