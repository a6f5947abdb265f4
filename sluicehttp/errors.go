package sluicehttp

import (
	"fmt"
	"time"
)

// An UnreachableError reports an address that has never answered. It is taken
// for a wrong address, and not waited out as an outage is.
type UnreachableError struct {
	Host string
	Err  error
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("sluice: cannot reach %s: %v; check the address and the network", e.Host, e.Err)
}

func (e *UnreachableError) Unwrap() error { return e.Err }

// An OutageError reports a provider that could not be reached for longer than
// [Transport.MaxWait].
type OutageError struct {
	Host   string
	Lasted time.Duration
	Err    error
}

func (e *OutageError) Error() string {
	return fmt.Sprintf("sluice: %s has been down for %v: %v; try again later", e.Host, e.Lasted.Round(time.Second), e.Err)
}

func (e *OutageError) Unwrap() error { return e.Err }

// A timeoutError is a [net.Error] for an attempt that outlasted [Transport.Timeout].
type timeoutError struct{ after time.Duration }

func (e *timeoutError) Error() string {
	return fmt.Sprintf("sluice: the provider did not answer within %v", e.after)
}
func (*timeoutError) Timeout() bool   { return true }
func (*timeoutError) Temporary() bool { return true }
