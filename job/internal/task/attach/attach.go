// Package attach reads the files that rows point to or hold, such as pictures and PDFs.
//
// A path comes from the user's data, so it is not trusted: it must stay inside
// one of a few folders, also when links are followed. Every fault is an
// [*Error], which concerns one row and not the job.
package attach

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// MaxBytes is the size of the largest file. No provider takes a larger one
// inside a request.
const MaxBytes = 50 << 20

// The kinds of [Error], for errors.Is.
var (
	ErrMissing  = errors.New("there is no such file")
	ErrOutside  = errors.New("it is outside the folders that attachments may come from")
	ErrNotFile  = errors.New("it is not a regular file")
	ErrEmpty    = errors.New("the file is empty")
	ErrTooLarge = fmt.Errorf("the file is larger than %d MiB", MaxBytes>>20)
	ErrChanged  = errors.New("the file has changed since the rows were read; run the job again")
)

// An Error reports a file that cannot be attached.
type Error struct {
	Path string // as the row gave it
	Err  error  // one of the kinds above, or what the system reported
}

func (e *Error) Error() string { return fmt.Sprintf("cannot attach %.200q: %v", e.Path, e.Err) }

// Unwrap returns the kind of fault.
func (e *Error) Unwrap() error { return e.Err }

// Files gives access to the files under some folders. It is safe for concurrent use.
type Files struct {
	roots []root
}

// A root is an open folder, and the absolute paths that it is known by.
type root struct {
	*os.Root
	given    string
	resolved string // with links followed
}

// Open allows the files under the given folders. Relative paths start at the
// first, which is normally the folder of the input.
func Open(folders ...string) (*Files, error) {
	if len(folders) == 0 {
		return nil, errors.New("attach: no folder was given")
	}
	f := new(Files)
	for _, folder := range folders {
		r, err := openRoot(folder)
		if err != nil {
			return nil, errors.Join(err, f.Close())
		}
		f.roots = append(f.roots, r)
	}
	return f, nil
}

func openRoot(folder string) (r root, err error) {
	r.given, err = filepath.Abs(folder)
	if err != nil {
		return r, err
	}
	r.resolved, err = filepath.EvalSymlinks(r.given)
	if err != nil {
		return r, err
	}
	r.Root, err = os.OpenRoot(r.resolved)
	return r, err
}

// Close releases the folders.
func (f *Files) Close() error {
	var errs []error
	for _, r := range f.roots {
		errs = append(errs, r.Close())
	}
	return errors.Join(errs...)
}

// Hash returns the SHA-256 of a file's content in hex, without holding the
// content in memory.
func (f *Files) Hash(of File) (string, error) {
	if of.Content != nil {
		return fmt.Sprintf("%x", sha256.Sum256(of.Content)), nil
	}
	path := of.Path
	file, _, err := f.open(path)
	if err != nil {
		return "", fault(path, err)
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, io.LimitReader(file, MaxBytes)); err != nil {
		return "", fault(path, err)
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// Read returns a file's content.
func (f *Files) Read(of File) ([]byte, error) {
	if of.Content != nil {
		return of.Content, nil
	}
	path := of.Path
	file, size, err := f.open(path)
	if err != nil {
		return nil, fault(path, err)
	}
	defer file.Close()
	content := make([]byte, size)
	if _, err := io.ReadFull(file, content); err != nil {
		return nil, fault(path, err)
	}
	return content, nil
}

// open returns a regular file of an allowed size.
func (f *Files) open(path string) (*os.File, int64, error) {
	r, name, err := f.locate(path)
	if trimmed := strings.TrimSpace(path); err != nil && trimmed != path { // The spaces were no part of the name.
		r, name, err = f.locate(trimmed)
	}
	if err != nil {
		return nil, 0, err
	}
	// The kind of file is checked first, because opening a named pipe blocks.
	info, err := r.Stat(name)
	switch {
	case err != nil:
		return nil, 0, err
	case !info.Mode().IsRegular():
		return nil, 0, ErrNotFile
	case info.Size() == 0:
		return nil, 0, ErrEmpty
	case info.Size() > MaxBytes:
		return nil, 0, ErrTooLarge
	}
	file, err := r.Open(name)
	return file, info.Size(), err
}

// locate returns the root that holds a file, and the file's name inside it.
//
// It follows links itself, since os.Root refuses every absolute link and any
// link into another root. Opening through the root then guards against a link
// that is changed in between.
func (f *Files) locate(path string) (root, string, error) {
	path = filepath.FromSlash(path)
	if !filepath.IsAbs(path) {
		path = filepath.Join(f.roots[0].resolved, path)
	}
	resolved, err := resolve(path)
	for _, r := range f.roots {
		if err == nil {
			if name, ok := relative(r.resolved, resolved); ok {
				return r, name, nil
			}
			continue
		}
		// Whether a file exists is told only for paths inside a root.
		for _, folder := range []string{r.resolved, r.given} {
			if _, ok := relative(folder, path); ok {
				return root{}, "", err
			}
		}
	}
	return root{}, "", ErrOutside
}

// resolve follows the links in a path. A Mac writes an accented letter as two characters where others write
// one, so each name in the path is also tried in the other form.
func resolve(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	dir, name := filepath.Dir(path), filepath.Base(path)
	if !errors.Is(err, fs.ErrNotExist) || norm.NFC.String(path) == norm.NFD.String(path) {
		return resolved, err
	}
	if dir, err = resolve(dir); err != nil {
		return "", err
	}
	for _, spelling := range []string{name, norm.NFC.String(name), norm.NFD.String(name)} {
		if resolved, err = filepath.EvalSymlinks(filepath.Join(dir, spelling)); err == nil {
			break
		}
	}
	return resolved, err
}

// relative returns the name of path inside folder, if it lies there.
func relative(folder, path string) (string, bool) {
	name, err := filepath.Rel(folder, path)
	return name, err == nil && filepath.IsLocal(name)
}

func fault(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		err = ErrMissing
	}
	if system, ok := errors.AsType[*fs.PathError](err); ok {
		err = system.Err // The path is already in the message.
	}
	return &Error{Path: path, Err: err}
}
