package main

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
)

// interrupts has the signals that stop a job, whether the system sent them or the pipe command's caller. It has room
// for one of each step.
var interrupts = make(chan os.Signal, 3)

// jobSignals turns interrupts into the steps by which a job stops: the first
// drains it, the second abandons the calls in flight, and a third does not even
// wait for that.
type jobSignals struct {
	ctx   context.Context
	drain chan struct{}
	// sending is set once there is something to drain. Until then an interrupt
	// ends the process, which to the journal is as safe as any other end.
	sending atomic.Bool
	// steps counts the interrupts so far.
	steps         int
	abandon, stop func()
}

func watchSignals(parent context.Context) *jobSignals {
	ctx, cancel := context.WithCancel(parent)
	signal.Ignore(syscall.SIGPIPE) // A message to a pipe that has gone must not end the process.
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // Under nohup the job is to go on.
		signal.Notify(interrupts, syscall.SIGHUP)
	}
	stopped := make(chan struct{})
	s := &jobSignals{ctx: ctx, drain: make(chan struct{}), abandon: cancel, stop: func() {
		signal.Stop(interrupts)
		close(stopped)
		cancel()
	}}
	go func() {
		for {
			select {
			case received := <-interrupts:
				s.step(received)
			case <-stopped:
				return
			}
		}
	}()
	return s
}

func (s *jobSignals) step(received os.Signal) {
	// A closing terminal and its shell each send a hangup, and neither is a second Ctrl-C.
	if received == syscall.SIGHUP && s.steps > 0 {
		return
	}
	if isLiveTerminal() {
		os.Stderr.WriteString("\r") // the echoed ^C would shift the live display
	}
	s.steps++
	switch {
	case s.steps > 2 || !s.sending.Load():
		os.Exit(exitInterrupted)
	case s.steps == 1:
		close(s.drain)
		notef("stopping once the calls in flight are saved; interrupt or press Ctrl-C again to abandon them")
	default:
		s.abandon()
	}
}
