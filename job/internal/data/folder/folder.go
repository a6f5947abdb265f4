// Package folder reads a folder, or the files that a glob matches, as one row
// for each file.
package folder

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/job/internal/data/filekind"
	"github.com/sluice/sluice/job/internal/data/table"
)

var columns = []string{"path", "name", "text"}

const (
	pathColumn = iota
	nameColumn
	textColumn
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

type reader struct {
	root     *os.Root
	paths    []string // of the files that are not read yet
	encoding string
	header   *table.Header
	row      table.Row
	// lacksText is set while the prompt needs only text, and no file has had any.
	lacksText bool
}

// Open lists the files of a folder or glob, in the order of their paths. Hidden
// files are left out, and so are those for which exclude, if it is set, reports
// true. It is given absolute paths.
func Open(input string, opts table.Options, exclude func(path string) bool) (table.Reader, error) {
	text := table.Type{Scalar: table.TextScalar}
	header, err := table.NewTypedHeader(columns, []table.Type{text, text, text}, opts.Need)
	if err != nil {
		return nil, err
	}
	dir, pattern, _ := Split(input)
	dir, err = filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	paths, err := list(root, pattern)
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	if exclude != nil {
		paths = slices.DeleteFunc(paths, func(p string) bool { return exclude(filepath.Join(dir, p)) })
	}
	if len(paths) == 0 {
		root.Close()
		return nil, table.Fault(table.ErrEmpty, 0, "check the path; hidden files are passed over", "no file is there")
	}
	onlyText := header.Needs(textColumn) && !header.Needs(pathColumn) && !header.Needs(nameColumn)
	return &reader{root: root, paths: paths, encoding: opts.Encoding, header: header, lacksText: onlyText}, nil
}

// list returns the paths that match a pattern. It follows no link to a folder.
func list(root *os.Root, pattern string) ([]string, error) {
	if !doublestar.ValidatePattern(pattern) {
		return nil, table.Fault(table.ErrSyntax, 0, "close each [ and {", "the pattern is not valid")
	}
	var paths []string
	err := fs.WalkDir(root.FS(), ".", func(p string, entry fs.DirEntry, err error) error {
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
		if !isHidden(entry.Name()) && doublestar.MatchUnvalidated(pattern, p) && isFile(root, p) {
			paths = append(paths, p)
		}
		return nil
	})
	return paths, err
}

// isFile reports whether a path leads to a regular file. A broken link counts,
// so that its row can report it.
func isFile(root *os.Root, p string) bool {
	info, err := os.Stat(filepath.Join(root.Name(), p))
	return err != nil || info.Mode().IsRegular()
}

// isHidden also knows the files that Windows, Office and macOS leave about,
// which lose their mark of being hidden when they are copied.
func isHidden(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~$") ||
		slices.Contains([]string{"thumbs.db", "desktop.ini", "__macosx"}, strings.ToLower(name))
}

func (r *reader) Header() *table.Header { return r.header }

func (r *reader) Close() error { return r.root.Close() }

func (r *reader) Read() (table.Row, error) {
	if len(r.paths) == 0 && r.lacksText {
		return table.Row{}, table.Fault(table.ErrKind, 0, "send pictures and PDFs with {option} '{{path}}'",
			"none of the files is text").WithOption("attach")
	}
	if len(r.paths) == 0 {
		return table.Row{}, io.EOF
	}
	p := r.paths[0]
	r.paths = r.paths[1:]
	text, err := r.text(p)
	if err != nil && r.header.Needs(textColumn) {
		return table.Row{}, fmt.Errorf("%q: %w", p, err)
	}
	r.lacksText = r.lacksText && text.IsNull()
	r.row.Line++
	r.row.Cells = append(r.row.Cells[:0], table.TextCell(p), table.TextCell(path.Base(p)), text)
	r.header.Complete(&r.row)
	return r.row, nil
}

// text returns the content of a text file, and Null for any other. A link that
// leaves the folder is not followed.
func (r *reader) text(p string) (table.Cell, error) {
	null := table.Cell{Kind: table.Null}
	file, err := r.open(p)
	if file == nil {
		return null, err
	}
	defer file.Close()
	in := bufio.NewReaderSize(file, filekind.HeadBytes)
	head, _ := in.Peek(filekind.HeadBytes) // Reading reports an error again.
	if !filekind.IsText(head, r.encoding) && !strings.EqualFold(path.Ext(p), ".txt") {
		return null, nil
	}
	text, err := table.ReadText(in, r.encoding)
	if err != nil {
		return null, err
	}
	return table.TextCell(strings.TrimRight(text, "\n")), nil
}

// open returns nil for a link that is broken or leaves the folder.
func (r *reader) open(p string) (*os.File, error) {
	dir, err := filepath.EvalSymlinks(r.root.Name())
	if err != nil {
		return nil, err
	}
	// os.Root refuses every absolute link, also one that stays inside.
	target, _ := filepath.EvalSymlinks(filepath.Join(dir, p))
	name, _ := filepath.Rel(dir, target)
	if !filepath.IsLocal(name) {
		return nil, nil
	}
	return r.root.Open(name)
}
