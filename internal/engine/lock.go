package engine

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

func resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// The lock is a file of its own, because SQLite's locks on the journal would
// be lost when any other descriptor of that file was closed.
func lockPath(path string) string { return resolve(path) + ".lock" }

// lock claims the journal at path until unlock is called or the process ends. It creates a missing journal as
// an empty file, so that the file itself can be claimed.
func lock(path string) (unlock func() error, err error) {
	unlockFile, err := Claim(path)
	if err != nil {
		return nil, err
	}
	created, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
	isNew := err == nil
	if isNew {
		created.Close()
	}
	unlockFolder, err := lockFolder(resolve(path))
	if err != nil {
		if isNew {
			os.Remove(path)
		}
		return nil, errors.Join(err, unlockFile())
	}
	return func() error {
		unlockFolder()
		return unlockFile()
	}, nil
}

func lockFile(path string) (*flock.Flock, error) {
	// The patience outlasts the moment for which Locked holds the lock.
	const patience, retryEvery = 250 * time.Millisecond, 5 * time.Millisecond
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for {
		file := flock.New(path)
		_, err := file.TryLockContext(ctx, retryEvery)
		if errors.Is(err, context.DeadlineExceeded) {
			return nil, ErrLocked
		} else if err != nil {
			return nil, err
		}
		// The last holder may have removed the file that was just locked.
		held, _ := file.Stat()
		named, _ := os.Stat(path)
		if os.SameFile(held, named) {
			return file, nil
		}
		file.Close()
	}
}

// Locked reports whether a live process has claimed the journal at path.
func Locked(path string) bool {
	lock := flock.New(lockPath(path), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// Claim holds a name, which need not be a file's, against other processes until release is called.
func Claim(path string) (release func() error, err error) {
	file, err := lockFile(lockPath(path))
	if err != nil {
		return nil, err
	}
	return func() error {
		os.Remove(file.Path()) // Windows refuses, and an empty file stays.
		return file.Close()
	}, nil
}
