package testserver

import (
	"syscall"
	"testing"
)

// Freeze skips the test, as Windows has no signal that halts a process.
func (p *Process) Freeze(t testing.TB) (thaw func()) {
	t.Skip("processes cannot be frozen on Windows")
	return nil
}

func unprivileged(testing.TB, string) *syscall.SysProcAttr { return nil }
