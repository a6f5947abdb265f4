package testserver

import (
	"bytes"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"
)

// A Process is a program that runs until it is stopped or the test ends.
type Process struct {
	cmd    *exec.Cmd
	output bytes.Buffer
	exited chan struct{}
}

// StartProcess starts cmd. On Linux it is killed even if the test crashes.
func StartProcess(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.output
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.output
	}
	cmd.WaitDelay = time.Second
	dieWithParent(cmd)
	started := make(chan error)
	go func() {
		// The kernel takes the thread that started a process for its parent.
		runtime.LockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // most processes end by a signal
		}
	}()
	if err := <-started; err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return p
}

// Kill ends the process without warning and waits until it is gone.
func (p *Process) Kill() { p.stop(os.Kill) }

func (p *Process) stop(sig os.Signal) {
	if err := p.cmd.Process.Signal(sig); err != nil {
		_ = p.cmd.Process.Kill() // it has ended, or the system lacks that signal
	}
	<-p.exited
}

// await waits until the process is ready, and fails the test if it ends first.
func (p *Process) await(t testing.TB, ready func() bool) {
	t.Helper()
	Eventually(t, p.cmd.Path+" to start", func() bool {
		select {
		case <-p.exited:
			t.Fatalf("%v: %v\n%s", p.cmd, p.cmd.ProcessState, &p.output)
		default:
		}
		return ready()
	})
}
