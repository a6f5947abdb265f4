package sink

import (
	"errors"
	"fmt"
)

var (
	// ErrForeign reports a destination that holds something other than this job's results.
	ErrForeign = errors.New("it exists, and this job did not write it or it was changed since")
	// ErrUnreachable reports a database that stayed down for too long.
	ErrUnreachable = errors.New("the database cannot be reached")
)

// The kinds of [ConflictError], for errors.Is.
var (
	// ErrOrphans is for rows that hold a user's work and have no place in the new results.
	ErrOrphans = errors.New("edited rows have left the input")
	// ErrOtherKey is for a table whose rows are identified by another column.
	ErrOtherKey = errors.New("the table has another key")
	// ErrOtherSettings is for a keyed table whose answers were asked for in another way.
	ErrOtherSettings = errors.New("the table answers other requests")
	// ErrColumn is for a column that cannot take the job's values.
	ErrColumn = errors.New("a column is in the way")
	// ErrUntraceable is for a table in which a user's work cannot be told from the job's.
	ErrUntraceable = errors.New("the table's history is not known")
)

// A ConflictError reports a table that cannot be updated without losing
// something. The table is as it was.
type ConflictError struct {
	Err   error // the kind of conflict
	Cause string
}

func conflict(kind error, cause string, args ...any) error {
	return &ConflictError{Err: kind, Cause: fmt.Sprintf(cause, args...)}
}

func (e *ConflictError) Error() string { return e.Cause }

// Unwrap returns the kind of conflict.
func (e *ConflictError) Unwrap() error { return e.Err }
