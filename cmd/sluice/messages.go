package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/sluice/sluice/job"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The rules for everything that the commands say: results go to standard
// output and the rest to standard error. A message starts with "sluice: " and
// a lower-case letter, and a hint on the next line names what to try. Commands
// return errors; only main exits.

// The exit statuses.
const (
	exitUnexpected  = 1
	exitUsage       = 2 // wrong usage or unreadable input; nothing was sent
	exitFailedRows  = 3 // finished, with failed rows
	exitStopped     = 4 // stopped with rows pending
	exitInterrupted = 130
)

// An exitError ends the program with a status other than exitUnexpected. With
// no err it does so silently.
type exitError struct {
	status int
	err    error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprint("exit status ", e.status)
	}
	return e.err.Error()
}

func (e *exitError) Unwrap() error { return e.err }

// usageError marks err, if it is not nil, as the user's mistake.
func usageError(err error) error {
	if err == nil {
		return nil
	}
	return &exitError{exitUsage, err}
}

func usagef(format string, args ...any) error {
	return usageError(fmt.Errorf(format, args...))
}

// hintPrefix divides what went wrong from what to do about it.
const hintPrefix = "\nhint: "

// withHint adds a line that says what to do about err.
func withHint(err error, format string, args ...any) error {
	return fmt.Errorf("%w%s%s", err, hintPrefix, fmt.Sprintf(format, args...))
}

// report prints err and returns the exit status that goes with it.
func report(err error) int {
	if err == nil {
		return 0
	}
	if e, is := errors.AsType[*job.Error](err); is && !errors.As(err, new(*exitError)) {
		err = fromJob(e)
	}
	exit, known := errors.AsType[*exitError](err)
	if !known {
		exit = &exitError{exitUnexpected, err}
	}
	text := printable(strings.TrimPrefix(err.Error(), "sluice: "))
	switch {
	case exit.err == nil:
	case stderr.asEvents:
		stderr.emit(event{Error: newErrorEvent(exit.status, text)})
	default:
		fmt.Fprintln(stderr, "sluice:", text)
	}
	return exit.status
}

// fromJob gives a job's error its exit status, and phrases it for the command line.
func fromJob(e *job.Error) error {
	continues := "the same command continues"
	if stderr.noFlags {
		continues = "the same call continues"
	}
	text, remedy, status := e.Err.Error(), stderr.spell(e.Remedy), exitUnexpected
	switch e.Kind {
	case job.Invalid:
		status = exitUsage
		if !e.InFile {
			text = stderr.spell(text)
		}
	case job.Stopped:
		status, remedy = exitStopped, remedy+"; "+continues
	case job.Interrupted:
		status, text = exitInterrupted, text+"; "+continues
	}
	err := &exitError{status, errors.New(text)}
	if remedy == "" {
		return err
	}
	return withHint(err, "%s", remedy)
}

// notef tells the user something that is not an error.
func notef(format string, args ...any) {
	fmt.Fprintln(stderr, "sluice:", printable(fmt.Sprintf(format, args...)))
}

// printable keeps text from files and providers from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// flagError replaces a parser's words about a value with what the flag takes.
func flagError(_ *cobra.Command, err error) error {
	if e, is := errors.AsType[*pflag.InvalidValueError](err); is {
		forms := map[string]string{"int": "a whole number", "duration": "a time with its unit, such as 30s or 2h"}
		if form, known := forms[e.GetFlag().Value.Type()]; known {
			return fmt.Errorf("--%s takes %s, not %q", e.GetFlag().Name, form, e.GetValue())
		}
	}
	return err
}

// stderr carries all messages and logs.
var stderr = &console{w: os.Stderr}

// A console is a writer that a live display can take over, so that messages
// appear above the display instead of through it.
type console struct {
	mu sync.Mutex
	w  io.Writer

	// These are set before a command says anything. asEvents turns all that is said into events, and noFlags
	// says that the settings did not come as flags, and so keep their backquotes.
	asEvents, noFlags bool
}

// spell names the settings in a text as the user wrote them.
func (c *console) spell(text string) string {
	if c.noFlags {
		return text
	}
	return asFlags(text)
}

var flagName = regexp.MustCompile(`\B--([a-z][a-z-]*)`)

// spellSheet does the same for a sheet, which names flags. It leaves a dry run's example of a request as it is.
func (c *console) spellSheet(text string) string {
	if !c.noFlags {
		return text
	}
	own, _, _ := strings.Cut(text, "\nrequest ")
	return flagName.ReplaceAllString(own, "`$1`") + text[len(own):]
}

func (c *console) Write(p []byte) (int, error) {
	if c.asEvents {
		c.emit(event{Note: strings.TrimSpace(strings.TrimPrefix(string(p), "sluice: "))})
		return len(p), nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.w.Write(p)
}

func (c *console) redirect(w io.Writer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.w = w
}
