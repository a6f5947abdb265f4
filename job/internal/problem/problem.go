// Package problem has the one error in which a job tells its user what went wrong and what to do about it. Its texts
// name settings in backquotes, as a job file spells them.
package problem

import (
	"errors"
	"fmt"
)

// A Kind says where an [Error] leaves the job.
type Kind uint8

// The kinds of error, which package job documents.
const (
	Unexpected Kind = iota
	Invalid
	Stopped
	Interrupted
)

// An Error says what went wrong, and what to do about it.
type Error struct {
	Kind   Kind
	Err    error
	Remedy string
	// InFile is set for a fault in a job file.
	InFile bool
}

func (e *Error) Error() string {
	if e.Remedy == "" {
		return e.Err.Error()
	}
	return e.Err.Error() + "; " + e.Remedy
}

func (e *Error) Unwrap() error { return e.Err }

// Invalidf returns a fault in the settings or the input.
func Invalidf(format string, args ...any) *Error {
	return &Error{Kind: Invalid, Err: fmt.Errorf(format, args...)}
}

// Stoppedf returns an error that leaves rows pending. It wraps cause, and says it in other words.
func Stoppedf(cause error, format string, args ...any) *Error {
	return &Error{Kind: Stopped, Err: Restate(cause, format, args...)}
}

// Hint sets the remedy.
func (e *Error) Hint(format string, args ...any) *Error {
	e.Remedy = fmt.Sprintf(format, args...)
	return e
}

// AsInvalid marks err as a fault in the settings or the input, unless it is nil or has a kind.
func AsInvalid(err error) error {
	if err == nil || errors.As(err, new(*Error)) {
		return err
	}
	return &Error{Kind: Invalid, Err: err}
}

// Restate returns an error that wraps cause and has another text.
func Restate(cause error, format string, args ...any) error {
	return &restated{text: fmt.Sprintf(format, args...), cause: cause}
}

type restated struct {
	text  string
	cause error
}

func (e *restated) Error() string { return e.text }
func (e *restated) Unwrap() error { return e.cause }
