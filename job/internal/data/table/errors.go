package table

import (
	"errors"
	"fmt"
	"strings"
)

// The limits of every input. docs/files.md repeats them.
const (
	// MaxRowBytes leaves room for a ready-made request with base64 images.
	MaxRowBytes = 64 << 20
	// MaxColumns is as many as a sheet has.
	MaxColumns = 16_384
)

// The kinds of [Error], for errors.Is.
var (
	ErrEmpty    = errors.New("empty file")
	ErrEncoding = errors.New("wrong encoding")
	ErrQuote    = errors.New("unclosed quote")
	ErrFields   = errors.New("wrong number of fields")
	ErrSyntax   = errors.New("malformed file")
	ErrKind     = errors.New("unsupported kind of file")
	ErrSheet    = errors.New("no sheet chosen")
	ErrOption   = errors.New("option does not fit the file")
	ErrLimit    = errors.New("past a limit")
	ErrKey      = errors.New("empty or repeated key")
)

// An Error is a fault in an input, or something that a format cannot hold.
type Error struct {
	Line   int    // 0 if the fault is not on one line
	Err    error  // the kind of fault, for errors.Is
	Cause  string // what is wrong
	Remedy string // what to do about it; "{option}" stands for Option
	Option string // the name of the option that the remedy speaks of, if any
}

// Fault returns an error of a kind, whose cause is formatted as by fmt.Sprintf.
func Fault(kind error, line int, remedy, cause string, args ...any) *Error {
	return &Error{Line: line, Err: kind, Cause: fmt.Sprintf(cause, args...), Remedy: remedy}
}

// WithOption sets the error's Option and returns the error.
func (e *Error) WithOption(name string) *Error {
	e.Option = name
	return e
}

// EmptyFile reports a file with nothing in it.
func EmptyFile() error {
	return Fault(ErrEmpty, 0, "check that it was saved completely", "the file is empty")
}

// RowTooLarge reports a row of more than [MaxRowBytes].
func RowTooLarge(line int) error {
	return Fault(ErrLimit, line, "shorten or remove it", "the row is larger than %d MiB", MaxRowBytes>>20)
}

// TooManyColumns reports a row of more than [MaxColumns].
func TooManyColumns(line int) error {
	return Fault(ErrLimit, line, "remove some", "there are more than %d columns", MaxColumns)
}

// Error puts the option's name in backquotes, by which a command finds it and rephrases it.
func (e *Error) Error() string {
	message := e.Cause + "; " + e.Remedy
	if e.Option != "" {
		message = e.Cause + "; " + strings.Replace(e.Remedy, "{option}", "`"+e.Option+"`", 1)
	}
	if e.Line == 0 {
		return message
	}
	return fmt.Sprintf("line %d: %s", e.Line, message)
}

// Unwrap returns the kind of fault.
func (e *Error) Unwrap() error { return e.Err }

// A ColumnError reports needed columns that an input does not have.
type ColumnError struct {
	Missing []string // the needed columns that were not found
	Columns []string // the columns that the input has
	Line    int      // the line that looks most like the header; 0 if there is none
	Sheet   string   // the sheet that Line is in, if any
}

func (e *ColumnError) Error() string {
	where := ""
	if e.Line > 0 {
		where = fmt.Sprintf(" on line %d", e.Line)
	}
	if e.Sheet != "" {
		where += fmt.Sprintf(" of sheet %q", e.Sheet)
	}
	remedy := "use one of those"
	if i := resembling(e.Columns, e.Missing[0]); i >= 0 {
		remedy = fmt.Sprintf("did you mean %q?", e.Columns[i])
	} else if e.Line > 0 {
		remedy += ", or name the columns with `columns` if the file has no header"
	}
	return fmt.Sprintf("no column %s: the columns%s are %s; %s", List(e.Missing), where, List(e.Columns), remedy)
}

// Distance tells how far the columns are from those needed. It grows with each
// missing column, and more if none resembles it.
func (e *ColumnError) Distance() int {
	n := len(e.Missing)
	for _, name := range e.Missing {
		if resembling(e.Columns, name) < 0 {
			n++
		}
	}
	return n
}

// List quotes names for a message, so that they are safe on a terminal and of
// a length that can be read.
func List(names []string) string {
	const most = 50
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.60q", name))
	}
	if len(names) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(quoted, ", ")
}
