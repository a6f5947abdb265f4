package sink

import (
	"errors"

	"github.com/sluice/sluice/job/internal/problem"
)

// ErrUnreachable reports a database that stayed down for too long.
var ErrUnreachable = errors.New("the database cannot be reached")

// These are why a place is refused, and left as it was.
var (
	errForeign       = errors.New("it exists, and this job did not write it or it was changed since")
	errOrphans       = errors.New("edited rows have left the input")
	errOtherKey      = errors.New("the table has another key")
	errRepeatedKey   = errors.New("the key does not tell the table's rows apart")
	errOtherSettings = errors.New("the table answers other requests")
	errColumn        = errors.New("a column is in the way")
	errUntraceable   = errors.New("the table's history is not known")
)

// remedies say what to do about each. None of them loses anything.
var remedies = map[error]string{
	errForeign: "choose another `table`",
	errOrphans: "put those rows back, or name the column that identifies a row with `key`, " +
		"or write to another `table`; the answers in the journal are not bought again",
	errOtherKey:      "give that `key` again, or write to another `table`",
	errRepeatedKey:   "write to another `table`; the answers in the journal are not bought again",
	errOtherSettings: "add `redo` to ask this input's rows with the new settings, or write to another `table`",
	errColumn:        "rename that column or change its type, or write to another `table`",
	errUntraceable:   "write to another `table`; the answers in the journal are not bought again",
}

// conflict reports a table that cannot be updated without losing something.
func conflict(kind error, cause string, args ...any) error {
	return &problem.Error{Kind: problem.Invalid, Err: problem.Restate(kind, cause, args...), Remedy: remedies[kind]}
}

func foreignTable() error { return conflict(errForeign, "%v", errForeign) }

func foreignFile() error {
	return problem.Invalidf("%w", errForeign).
		Hint("rename that file to keep the job's answers, or choose another `out` to start a new job")
}
