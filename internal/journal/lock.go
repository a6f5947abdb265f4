package journal

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// ErrLocked reports a journal that another process has locked.
var ErrLocked = errors.New("the job is already running")

// The lock is a file of its own, because SQLite's locks on the journal would
// be lost when any other descriptor of that file was closed.
func lockPath(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return path + ".lock"
}

// Lock claims the journal at path until unlock is called or the process ends.
func Lock(path string) (unlock func() error, err error) {
	// The patience outlasts the moment for which Locked holds the lock.
	ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
	defer cancel()
	for {
		lock := flock.New(lockPath(path))
		if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
			return nil, ErrLocked
		} else if err != nil {
			return nil, err
		}
		// The last holder may have removed the file that was just locked.
		held, _ := lock.Stat()
		if named, _ := os.Stat(lock.Path()); os.SameFile(held, named) {
			return func() error {
				os.Remove(lock.Path()) // Windows refuses, and an empty file stays
				return lock.Close()
			}, nil
		}
		lock.Close()
	}
}

// Locked reports whether a live process has claimed the journal at path.
func Locked(path string) bool {
	lock := flock.New(lockPath(path), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}
