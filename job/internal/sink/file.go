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
	"time"

	"github.com/sluice/sluice/job/internal/data/table"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice/sluice/internal/engine"
)

// A Stream is a [Sink] that writes all the results to a writer when the run ends.
type Stream struct {
	Writer io.Writer
	Format table.Format
	view   *view
}

// Claim does nothing, since a journal has only one run at a time.
func (*Stream) Claim(context.Context) error { return nil }

// Check accepts any job.
func (*Stream) Check(context.Context, *engine.Job, Layout, Options) error { return nil }

// Holdings returns none.
func (*Stream) Holdings(context.Context, *engine.Job, Layout) (Holdings, error) {
	return Holdings{}, nil
}

// Open implements [Sink].
func (s *Stream) Open(_ context.Context, job *engine.Job, layout Layout, opts Options) (err error) {
	s.view, err = newView(job, layout, s.Format, opts)
	return err
}

// Follow implements [Sink].
func (s *Stream) Follow(ctx context.Context, last <-chan struct{}, _ time.Duration) (Report, error) {
	<-last
	if err := ctx.Err(); err != nil {
		return Report{}, err
	}
	return s.view.write(s.Writer)
}

// Close does nothing.
func (*Stream) Close() error { return nil }

// A File is like a [Stream] without a Writer, and replaces a file in one step. The journal remembers the hash of each
// that it wrote, and no other is replaced.
type File struct {
	Stream
	Path string
}

// Check implements [Sink].
func (f *File) Check(_ context.Context, job *engine.Job, _ Layout, _ Options) error {
	_, err := f.stamp(job)
	return err
}

// Follow implements [Sink].
func (f *File) Follow(ctx context.Context, last <-chan struct{}, _ time.Duration) (Report, error) {
	<-last
	if err := ctx.Err(); err != nil {
		return Report{}, err
	}
	return f.update(f.view)
}

// stamp returns the stamp with which the file was written, or "" if there is no file.
func (f *File) stamp(job *engine.Job) (string, error) {
	info, err := os.Stat(f.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", foreignFile()
	case info.Size() == 0:
		return "", nil
	}
	sum, err := HashFile(f.Path)
	if err != nil {
		return "", err
	}
	stamp, err := readStamp(context.Background(), job.DB(), sum)
	if err == nil && stamp == "" {
		return "", foreignFile()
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

// update replaces the file in one step, unless it is up to date.
func (f *File) update(v *view) (report Report, err error) {
	status, err := v.job.Status()
	if err != nil {
		return report, err
	}
	stamp := fmt.Sprint(status.ID, status.Revision, v.format, v.options.Unguarded, v.options.Selection, v.layout.Names())
	if old, err := f.stamp(v.job); err != nil || old == stamp {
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
	report, err = v.write(io.MultiWriter(file, hash))
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return report, err
	}
	// The hash goes first: a crash in between must not leave a file that looks foreign.
	if err := writeStamp(context.Background(), v.job.DB(), hex.EncodeToString(hash.Sum(nil)), stamp); err != nil {
		return report, err
	}
	return report, os.Rename(partial, path)
}
