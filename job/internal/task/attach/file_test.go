package attach

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func TestAValueNamesOrHoldsFiles(t *testing.T) {
	content := []byte{0x89, 0x50}
	for value, want := range map[string][]File{
		" ":                                    nil,
		" a.png\n":                             {{Path: " a.png\n"}},
		"[1] a.png":                            {{Path: "[1] a.png"}},
		`\x8950`:                               {{Content: content}},
		"%PDF-1.4\n":                           {{Content: []byte("%PDF-1.4\n")}},
		`{"bytes":"\\x8950","path":"a.png"}`:   {{Path: "a.png", Content: content}},
		`{"bytes":null,"path":"a.png"}`:        {{Path: "a.png"}},
		`{"bytes":null,"path":null}`:           nil,
		`[{"bytes":"\\x8950"},null,"b/a.png"]`: {{Content: content}, {Path: "b/a.png"}},
	} {
		tabletest.Equal(t, Parse(value), want)
	}
}

func TestANameIsFoundHoweverItsAccentsAreWritten(t *testing.T) {
	const composed, decomposed = "caf\u00e9", "cafe\u0301"
	dir := t.TempDir()
	tabletest.Must(t, os.Mkdir(filepath.Join(dir, composed), 0o700))
	tabletest.Must(t, os.WriteFile(filepath.Join(dir, composed, decomposed), []byte("x"), 0o600))
	files, err := Open(dir)
	tabletest.Must(t, err)
	defer files.Close()
	for _, name := range []string{composed, decomposed} {
		content, err := files.Read(File{Path: name + "/" + name})
		tabletest.Must(t, err)
		tabletest.Equal(t, string(content), "x")
	}
}
