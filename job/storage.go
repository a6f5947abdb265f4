package job

import (
	"cmp"
	"errors"
	"io/fs"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/problem"
)

// describeFault says in a user's terms why a file cannot be written, and what to do.
func describeFault(err error) (cause, remedy string) {
	switch engine.FaultOf(err) {
	case engine.NoRoom:
		return "the disk is full or failing", "make room on the disk"
	case engine.Busy:
		return "another program seems to have locked the file", "close the program that has the file open"
	case engine.ReadOnly:
		return "the file is read-only", "allow writing to the file and its folder"
	}
	return err.Error(), "check the file and its disk"
}

// Trouble says in words why a run cannot save to its Journal, and what would let it go on.
type Trouble struct {
	Journal, Cause, Remedy string
}

// explainStorage adds the file, the cause and the remedy to an error of the disk that lacks them. Path is that of
// the journal. Other errors are returned as they are.
func explainStorage(err error, path string) error {
	explained, isExplained := errors.AsType[*Error](err)
	if engine.FaultOf(err) == engine.OtherFault || isExplained && explained.Remedy != "" {
		return err
	}
	cause, remedy := describeFault(err)
	switch {
	case isExplained:
		return explained.Hint("%s", remedy)
	case errors.As(err, new(*fs.PathError)): // It names its file, which may be another.
		return &Error{Err: err, Remedy: remedy}
	}
	return &Error{Err: problem.Restate(err, "cannot write %s, as %s: %v", path, cause, err), Remedy: remedy}
}

// closeJournal returns the run's error, unless the journal was moved: that matters more.
func closeJournal(journal *engine.Journal, runErr error) error {
	err := journal.Close()
	moved, isMoved := errors.AsType[*engine.MovedError](err)
	switch {
	case !isMoved:
		return explainStorage(cmp.Or(runErr, err), journal.Path())
	case moved.WithFolder:
		return &Error{Err: err, Remedy: "move the folder back, or run the job with its new paths; no answer is bought again"}
	}
	return &Error{Err: err, Remedy: "leave the file in place while the job runs; the same job continues from it"}
}
