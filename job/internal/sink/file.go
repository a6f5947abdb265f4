package sink

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice/sluice/batch"
)

// A File is a file of results. The job remembers the hash of each that it
// wrote, and replaces no other.
type File struct {
	Path   string
	Job    *batch.Job
	Layout Layout
	Format Format
}

// Check returns [ErrForeign] if the file must not be replaced.
func (f File) Check() error {
	_, err := f.stamp()
	return err
}

// stamp returns the stamp with which the file was written, or "" if there is no file.
func (f File) stamp() (string, error) {
	info, err := os.Stat(f.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", ErrForeign
	case info.Size() == 0:
		return "", nil
	}
	sum, err := HashFile(f.Path)
	if err != nil {
		return "", err
	}
	stamp, err := readStamp(context.Background(), f.Job.DB(), sum)
	if err == nil && stamp == "" {
		return "", ErrForeign
	}
	return stamp, err
}

// HashFile returns a hash of a file's contents, in hex. It tells whether a file
// was changed, and is no defence against one that was forged.
func HashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := xxhash.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// Update replaces the file in one step, unless it is up to date.
func (f File) Update() (report Report, err error) {
	status, err := f.Job.Status()
	if err != nil {
		return report, err
	}
	stamp := fmt.Sprint(status.Revision, f.Format, f.Layout.Names())
	if old, err := f.stamp(); err != nil || old == stamp {
		return report, err
	}
	path := f.Path
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	// The name is fixed, so that killed runs leave one such file at most.
	partial := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+"."+status.ID+".partial")
	os.Remove(partial)
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return report, err
	}
	defer os.Remove(partial)
	if old, err := os.Stat(path); err == nil {
		_ = file.Chmod(old.Mode().Perm()) // Not every file system has modes.
	}
	hash := xxhash.New()
	report, err = Write(io.MultiWriter(file, hash), f.Job, f.Layout, f.Format)
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return report, err
	}
	// The hash goes first: a crash in between must not leave a file that looks foreign.
	if err := writeStamp(context.Background(), f.Job.DB(), hex.EncodeToString(hash.Sum(nil)), stamp); err != nil {
		return report, err
	}
	return report, os.Rename(partial, path)
}
