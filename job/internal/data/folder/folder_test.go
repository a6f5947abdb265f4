package folder

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func fill(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		tabletest.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		tabletest.Must(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return dir
}

func open(input string, opts table.Options, exclude func(string) bool) (table.Reader, error) {
	listing, err := List(input, exclude)
	if err != nil {
		return nil, err
	}
	return listing.Rows(opts)
}

func TestEachVisibleFileIsARow(t *testing.T) {
	dir := fill(t, map[string]string{
		"b.txt": "two\n", "a.png": "\x89PNG\r\n\x1a\n\x00", "sub [1]/c.md": "three\x00",
		"d.pdf": "%PDF-1.4\n", "own.db": "",
		".DS_Store": "", ".git/config": "", "Thumbs.db": "", "~$b.docx": "", "__MACOSX/a.png": "",
	})
	own := func(path string) bool { return path == filepath.Join(dir, "own.db") }
	got, err := tabletest.Drain(open(dir, table.Options{}, own))
	tabletest.Must(t, err)
	tabletest.Equal(t, got.Values, [][]string{
		{"a.png", "a.png", ""}, {"b.txt", "b.txt", "two"}, {"d.pdf", "d.pdf", ""}, {"sub [1]/c.md", "c.md", "three\x00"},
	})

	for input, want := range map[string]string{
		"*.{txt,md}": "b.txt", "**/*.{txt,md}": "b.txt|sub [1]/c.md", "*/*": "sub [1]/c.md", "sub [1]": "c.md",
		"sub [1]/*.md": "c.md",
	} {
		got, err := tabletest.Drain(open(filepath.Join(dir, input), tabletest.Need("path"), nil))
		tabletest.Must(t, err)
		var paths []string
		for _, needed := range got.Needed {
			paths = append(paths, needed[0])
		}
		tabletest.Equal(t, strings.Join(paths, "|"), want)
	}
	_, err = tabletest.Drain(open(filepath.Join(dir, "*.pdf"), tabletest.Need("text"), nil))
	tabletest.WantFault(t, err, table.ErrKind, 0, "none of the files is text")
	_, err = open(filepath.Join(dir, "*.gif"), table.Options{}, nil)
	tabletest.WantFault(t, err, table.ErrEmpty, 0, "no file")
}

func TestTextIsTheSameHoweverItWasSaved(t *testing.T) {
	dir := fill(t, map[string]string{
		"1.txt": "é\nb", "2.txt": "\ufeffé\r\nb\r\n", "3.txt": "\xff\xfe\xe9\x00\r\x00\n\x00b\x00", "4.txt": "\xe9\rb\r",
	})
	tabletest.Must(t, os.Remove(filepath.Join(dir, "1.txt")))
	got, err := tabletest.Drain(open(dir, table.Options{Need: []string{"text"}, Encoding: "cp1252"}, nil))
	tabletest.Must(t, err)
	tabletest.Equal(t, got.Needed, [][]string{{"é\nb"}, {"é\nb"}, {"é\nb"}})
}

func TestAFileInAnotherEncodingFailsAlone(t *testing.T) {
	dir := fill(t, map[string]string{"1.txt": "caf\xe9", "2.txt": "café"})
	got, err := tabletest.Drain(open(dir, tabletest.Need("text"), nil))
	tabletest.Must(t, err)
	tabletest.Equal(t, got.Needed, [][]string{{""}, {"café"}})
	tabletest.Equal(t, got.Faults, []string{`"1.txt", line 1: the text is not valid UTF-8; save this file as UTF-8`, ""})

	// If no file can be read, the fault is the job's.
	_, err = tabletest.Drain(open(filepath.Join(dir, "1*"), tabletest.Need("name", "text"), nil))
	tabletest.WantFault(t, err, table.ErrEncoding, 1, "`encoding`")
	got, err = tabletest.Drain(open(dir, tabletest.Need("path"), nil))
	tabletest.Must(t, err)
	tabletest.Equal(t, got.Faults, []string{"", ""})
}

func TestALinkOutOfTheFolderIsNotRead(t *testing.T) {
	dir := fill(t, map[string]string{"in/a.txt": "inside", "private.txt": "outside"})
	links := map[string]string{"b.txt": filepath.Join(dir, "in/a.txt"), "c.txt": "../private.txt", "up": ".."}
	for link, target := range links {
		if err := os.Symlink(target, filepath.Join(dir, "in", link)); err != nil {
			t.Skip("this system has no symbolic links:", err)
		}
	}
	got, err := tabletest.Drain(open(filepath.Join(dir, "in"), tabletest.Need("name", "text"), nil))
	tabletest.Must(t, err)
	tabletest.Equal(t, got.Needed, [][]string{{"a.txt", "inside"}, {"b.txt", "inside"}, {"c.txt", ""}})
}
