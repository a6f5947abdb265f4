package testserver

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const redisHint = "install Redis (Debian: apt install redis-server; macOS: brew install redis)"

// A Redis is a redis-server that keeps nothing on disk unless told to.
type Redis struct {
	*Process
	Port int
	Addr string // host:port
	URL  string // with no password

	t    testing.TB
	dir  string
	args []string
}

// StartRedis starts a server with further arguments, such as "--requirepass", "x".
func StartRedis(t testing.TB, args ...string) *Redis {
	t.Helper()
	return startRedis(t, "", args)
}

func startRedis(t testing.TB, config string, args []string) *Redis {
	t.Helper()
	r := &Redis{Port: Port(t), t: t, dir: tempDir(t)}
	r.Addr = loopback(r.Port)
	r.URL = "redis://" + r.Addr
	// Sentinel needs a file, and records in it what it and its servers have become.
	path := filepath.Join(r.dir, "redis.conf")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	r.args = append([]string{path, "--bind", "127.0.0.1", "--port", strconv.Itoa(r.Port),
		"--unixsocket", r.socket(), "--dir", r.dir, "--save", ""}, args...)
	r.Start()
	return r
}

// Start starts a stopped server again at the same address.
func (r *Redis) Start() {
	r.t.Helper()
	r.Process = StartProcess(r.t, exec.Command(Need(r.t, "redis-server", redisHint), r.args...))
	r.await(r.t, func() bool {
		reply, _ := r.cli("PING")
		return reply == "PONG"
	})
}

// Stop kills the server.
func (r *Redis) Stop() { r.Kill() }

// Do runs a command and returns the reply as redis-cli prints it.
func (r *Redis) Do(command ...string) string {
	r.t.Helper()
	reply, err := r.cli(command...)
	if err != nil {
		r.t.Fatalf("%v: %v: %s", command, err, reply)
	}
	return reply
}

// cli goes through a socket, so that it works whatever the port demands.
func (r *Redis) cli(command ...string) (string, error) {
	cmd := exec.Command(Need(r.t, "redis-cli", redisHint), append([]string{"-e", "-s", r.socket()}, command...)...)
	if password := r.password(); password != "" {
		cmd.Env = append(os.Environ(), "REDISCLI_AUTH="+password)
	}
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (r *Redis) socket() string { return filepath.Join(r.dir, "socket") }

func (r *Redis) password() string {
	if i := slices.Index(r.args, "--requirepass"); i >= 0 {
		return r.args[i+1]
	}
	return ""
}
