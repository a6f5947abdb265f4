package results

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/internal/table"
)

// ErrForeign reports a destination that holds something other than this job's results.
var ErrForeign = errors.New("it exists, and this job did not write it or it was changed since")

// A Report says what was changed on the way out.
type Report struct {
	// Guarded counts cells that were kept from running as formulas.
	Guarded int
	// Cleaned counts values from which NUL characters were removed.
	Cleaned int
}

// A Format is how to write a file.
type Format struct {
	table.Format
	Unguarded bool
}

// Write writes the job's results to w, in input order.
func Write(w io.Writer, job *batch.Job, layout Layout, format Format) (report Report, err error) {
	opts := table.WriteOptions{Format: format.Format, Unguarded: format.Unguarded}
	cellsOf := layout.cells
	for _, c := range layout.columns(nil) {
		opts.Columns = append(opts.Columns, c.Name)
	}
	if layout.Ready && format.Format == table.JSONL {
		opts.Columns, cellsOf = batchColumns, layout.batchCells
	}
	out, err := table.NewWriter(w, opts)
	if err != nil {
		return report, err
	}
	var cells []table.Cell
	for r, err := range job.Results() {
		if err == nil {
			cells, err = cellsOf(cells[:0], r)
		}
		if err == nil {
			err = out.Write(cells)
		}
		if err != nil {
			out.Close()
			return report, err
		}
	}
	return Report{Guarded: out.Guarded()}, out.Close()
}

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
func (f File) stamp() (stamp string, err error) {
	if info, err := os.Stat(f.Path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return "", nil
	} else if err != nil {
		return "", err
	} else if !info.Mode().IsRegular() {
		return "", ErrForeign
	}
	sum, err := HashFile(f.Path)
	if err != nil {
		return "", err
	}
	if stamp, err = readStamp(f.Job.DB(), sum); err == nil && stamp == "" {
		err = ErrForeign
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
	stamp := fmt.Sprint(status.Revision, f.Format.Format, f.Format.Unguarded)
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
		_ = file.Chmod(old.Mode().Perm()) // not every file system has modes
	}
	hash := xxhash.New()
	if report, err = Write(io.MultiWriter(file, hash), f.Job, f.Layout, f.Format); err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return report, err
	}
	// The hash goes first: a crash in between must not leave a file that looks foreign.
	if err := writeStamp(f.Job.DB(), hex.EncodeToString(hash.Sum(nil)), stamp); err != nil {
		return report, err
	}
	return report, os.Rename(partial, path)
}
