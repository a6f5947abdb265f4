package table

import (
	"errors"
	"fmt"
	"strings"
)

// The stated limits. docs/files.md repeats them.
const (
	maxRowBytes  = 64 << 20 // a ready-made request can hold base64 images
	maxColumns   = 16_384   // as many as a sheet has
	maxUnzipped  = 4 << 30
	maxSheetRows = 1 << 20
	maxCellChars = 32_767 // in UTF-16 units

	// How far into a file the header is looked for.
	headerRows  = 100
	headerBytes = 4 << 20
)

// The kinds of [Error], for errors.Is.
var (
	ErrEmpty    = errors.New("empty file")
	ErrEncoding = errors.New("wrong encoding")
	ErrQuote    = errors.New("unclosed quote")
	ErrFields   = errors.New("wrong number of fields")
	ErrSyntax   = errors.New("malformed file")
	ErrSheet    = errors.New("no sheet chosen")
	ErrOption   = errors.New("option does not fit the file")
	ErrLimit    = errors.New("past a limit")
)

var (
	errEmpty        = fault(ErrEmpty, 0, "check that it was saved completely", "the file is empty")
	errWorkbookSize = fault(ErrLimit, 0, "save the sheet as CSV", "the workbook unzips to more than %d GiB", maxUnzipped>>30)
)

// An Error is a fault in a file, or something that a format cannot hold.
type Error struct {
	Line   int    // 0 if the fault is not on one line
	Err    error  // the kind of fault, for errors.Is
	Cause  string // what is wrong
	Remedy string // what to do about it
}

func fault(kind error, line int, remedy, cause string, args ...any) error {
	return &Error{Line: line, Err: kind, Cause: fmt.Sprintf(cause, args...), Remedy: remedy}
}

func rowTooLarge(line int) error {
	return fault(ErrLimit, line, "shorten or remove it", "the row is larger than %d MiB", maxRowBytes>>20)
}

func tooManyColumns(line int) error {
	return fault(ErrLimit, line, "remove some", "there are more than %d columns", maxColumns)
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Cause + "; " + e.Remedy
	}
	return fmt.Sprintf("line %d: %s; %s", e.Line, e.Cause, e.Remedy)
}

// Unwrap returns the kind of fault.
func (e *Error) Unwrap() error { return e.Err }

// A ColumnError reports needed columns that a file does not have.
type ColumnError struct {
	Missing []string // the needed columns that were not found
	Columns []string // the columns that the file has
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
		remedy += ", or name the columns with --columns if the file has no header"
	}
	return fmt.Sprintf("no column %s: the columns%s are %s; %s", list(e.Missing), where, list(e.Columns), remedy)
}

// list quotes names for a message, so that they are safe on a terminal and of
// a length that can be read.
func list(names []string) string {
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
