package attach

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folders returns a folder that holds the folders input and other.
func folders(t *testing.T) string {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"input/a.png": "a", "input/sub/b.png": "b", "input/empty.png": "", "input/large.png": "", "other/c.png": "c",
	} {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(content), 0o600))
	}
	must(t, os.Truncate(filepath.Join(dir, "input/large.png"), MaxBytes+1))
	for link, target := range map[string]string{
		"input/inside.png":  filepath.Join(dir, "input/a.png"),
		"input/outside.png": "../other/c.png",
		"input/door":        "../other",
	} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Skip("this system has no symbolic links:", err)
		}
	}
	return dir
}

func TestAPathStaysInsideTheRoots(t *testing.T) {
	dir := folders(t)
	narrow, err := Open(filepath.Join(dir, "input"))
	must(t, err)
	defer narrow.Close()
	wide, err := Open(filepath.Join(dir, "input"), filepath.Join(dir, "other"))
	must(t, err)
	defer wide.Close()

	for _, c := range []struct {
		path, content string
		narrow, wide  error
	}{
		{"a.png", "a", nil, nil},
		{" sub/../sub/b.png ", "b", nil, nil},
		{filepath.Join(dir, "input/a.png"), "a", nil, nil},
		{"inside.png", "a", nil, nil},
		{"../other/c.png", "c", ErrOutside, nil},
		{filepath.Join(dir, "other/c.png"), "c", ErrOutside, nil},
		{"outside.png", "c", ErrOutside, nil},
		{"door/c.png", "c", ErrOutside, nil},
		{"../other/none.png", "", ErrOutside, ErrMissing},
		{"none.png", "", ErrMissing, ErrMissing},
		{"sub", "", ErrNotFile, ErrNotFile},
		{"empty.png", "", ErrEmpty, ErrEmpty},
		{"large.png", "", ErrTooLarge, ErrTooLarge},
	} {
		for files, want := range map[*Files]error{narrow: c.narrow, wide: c.wide} {
			content, err := files.Read(File{Path: c.path})
			if !errors.Is(err, want) || err == nil && string(content) != c.content {
				t.Errorf("Read(%q) with %d roots = %q, %v; want %v", c.path, len(files.roots), content, err, want)
			}
			if _, err := files.Hash(File{Path: c.path}); !errors.Is(err, want) {
				t.Errorf("Hash(%q) with %d roots gave %v, want %v", c.path, len(files.roots), err, want)
			}
		}
	}
}
