// Package testserver starts real servers for tests. They listen on loopback
// only and end with the test.
package testserver

import (
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"
)

// Need returns the path of a program. If it is not installed, Need skips the
// test with the hint, or fails it when CI=true.
func Need(t testing.TB, program, hint string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		notInstalled(t, program, hint)
	}
	return path
}

// Python is like [Need] for a Python that has the given modules.
func Python(t testing.TB, modules ...string) string {
	t.Helper()
	const (
		hint  = "activate a virtual environment, and run 'pip install --group test' in the repository"
		check = "import sys, importlib.util as u; print(*(m for m in sys.argv[1:] if not u.find_spec(m)), end='')"
	)
	python := Need(t, "python3", hint)
	missing, err := exec.Command(python, append([]string{"-I", "-c", check}, modules...)...).CombinedOutput()
	if err != nil || len(missing) > 0 {
		notInstalled(t, "Python's "+string(missing), hint)
	}
	return python
}

func notInstalled(t testing.TB, what, hint string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed: %s", what, hint)
	}
	t.Skipf("%s is not installed: %s", what, hint)
}

var givenPorts sync.Map

// Port returns a free loopback port. It lies below the range that systems use
// for outgoing connections, so it stays free while its server restarts.
func Port(t testing.TB) int {
	t.Helper()
	var err error
	for range 100 {
		port := 12000 + rand.IntN(20000)
		_, given := givenPorts.LoadOrStore(port, true)
		if given {
			continue
		}
		var l net.Listener
		l, err = net.Listen("tcp", loopback(port))
		if err == nil {
			l.Close()
			return port
		}
	}
	t.Fatalf("no free port: %v", err)
	return 0
}

// Eventually waits until done reports true, and fails the test if that takes
// longer than any machine should need.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// tempDir is t.TempDir with a path short enough for a socket, and with no
// private parent that would shut out a server that runs as another user.
func tempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "testserver")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
