// Package folder lists a folder, or the files that a glob matches, and reads
// them as one row for each file.
package folder

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/job/internal/data/table"
)

// everything is the pattern for a whole folder.
const everything = "**"

// Split returns the folder in which input starts, and the pattern of its files
// there. ok is false if input is neither a folder nor a glob. The name of a
// file that exists is never taken for a glob.
func Split(input string) (dir, pattern string, ok bool) {
	info, err := os.Stat(input)
	if err == nil {
		return input, everything, info.IsDir()
	}
	// The deepest folder that exists is the start, even if its name has brackets.
	dir, pattern = filepath.Dir(input), filepath.Base(input)
	for {
		if _, err := os.Stat(dir); err == nil || dir == filepath.Dir(dir) {
			return dir, pattern, strings.ContainsAny(pattern, "*?[{")
		}
		dir, pattern = filepath.Dir(dir), filepath.Base(dir)+"/"+pattern
	}
}

// A Listing is the files of a folder or a glob.
type Listing struct {
	// Paths start at the folder, and have / between their parts.
	Paths []string

	dir string // It is absolute, and its links have been followed.
}

// List finds the files of a folder or glob, in the order of their paths. Hidden
// files are left out, and so are those for which exclude, if it is set, reports
// true. It is given absolute paths.
func List(input string, exclude func(path string) bool) (Listing, error) {
	dir, pattern, _ := Split(input)
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Listing{}, err
	}
	paths, err := list(dir, pattern)
	if err != nil {
		return Listing{}, err
	}
	if exclude != nil {
		paths = slices.DeleteFunc(paths, func(p string) bool { return exclude(filepath.Join(dir, p)) })
	}
	if len(paths) == 0 {
		return Listing{}, table.Fault(table.ErrEmpty, 0, "check the path; hidden files are passed over", "no file is there")
	}
	dir, err = filepath.EvalSymlinks(dir)
	return Listing{Paths: paths, dir: dir}, err
}

// Resolve returns the file that one of the paths leads to. A link must stay
// inside the folder, or else inside the same dataset of Hugging Face's cache,
// where each file in "snapshots" is a link into "blobs".
func (l Listing) Resolve(p string) (string, error) {
	target, err := filepath.EvalSymlinks(filepath.Join(l.dir, p))
	if err != nil {
		return "", err
	}
	blobs := filepath.Dir(target)
	isCached := filepath.Base(blobs) == "blobs" && isInside(filepath.Join(filepath.Dir(blobs), "snapshots"), l.dir)
	if !isInside(l.dir, target) && !isCached {
		return "", table.Fault(table.ErrKind, 0, "copy the file into the folder", "this is a link that leaves the folder")
	}
	return target, nil
}

func isInside(dir, path string) bool {
	name, _ := filepath.Rel(dir, path)
	return filepath.IsLocal(name)
}

// list returns the paths that match a pattern. It follows no link to a folder.
func list(dir, pattern string) ([]string, error) {
	if !doublestar.ValidatePattern(pattern) {
		return nil, table.Fault(table.ErrSyntax, 0, "close each [ and {", "the pattern is not valid")
	}
	var paths []string
	err := fs.WalkDir(os.DirFS(dir), ".", func(p string, entry fs.DirEntry, err error) error {
		if err != nil || p == "." {
			return err
		}
		if entry.IsDir() {
			tooDeep := !strings.Contains(pattern, everything) && strings.Count(p, "/") >= strings.Count(pattern, "/")
			if tooDeep || isHidden(entry.Name()) {
				return fs.SkipDir
			}
			return nil
		}
		if !isHidden(entry.Name()) && doublestar.MatchUnvalidated(pattern, p) && isFile(filepath.Join(dir, p)) {
			paths = append(paths, p)
		}
		return nil
	})
	return paths, err
}

// isFile reports whether a path leads to a regular file. A broken link counts,
// so that its row can report it.
func isFile(path string) bool {
	info, err := os.Stat(path)
	return err != nil || info.Mode().IsRegular()
}

// isHidden also knows the files that Windows, Office and macOS leave about,
// which lose their mark of being hidden when they are copied.
func isHidden(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~$") ||
		slices.Contains([]string{"thumbs.db", "desktop.ini", "__macosx"}, strings.ToLower(name))
}
