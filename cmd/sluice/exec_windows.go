package main

import (
	"os"
	"syscall"
)

// These are caught only so that the proxy outlives the child.
var relayedSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}

// fromTerminal is always true: a console sends its events to all its processes.
func fromTerminal(os.Signal) bool { return true }
