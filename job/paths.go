package job

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/job/internal/data/folder"
	"github.com/sluice/sluice/job/internal/data/source"
)

func isSQLite(path string) bool {
	return slices.Contains([]string{".db", ".sqlite", ".sqlite3"}, strings.ToLower(filepath.Ext(path)))
}

// isPath reports whether an input's name is a path, beside which the job's files can lie.
func isPath(input string) bool {
	return input != standardStream && !strings.Contains(input, "://") && !strings.Contains(input, "{{env:")
}

var nameWords = regexp.MustCompile(`[\w.-]+`)

// baseName returns the path from which the names of a job's files are made. A database gives its own name, and a
// secret that of its variable.
func baseName(input string) string {
	if input == standardStream {
		return "stdin"
	}
	if !isPath(input) {
		words := nameWords.FindAllString(input, -1)
		if len(words) == 0 {
			return "input"
		}
		return words[len(words)-1]
	}
	dir, _, isFolder := folder.Split(input)
	if !isFolder {
		return input
	}
	dir = filepath.Clean(dir)
	if last := filepath.Base(dir); last == "." || last == ".." {
		absolute, _ := filepath.Abs(dir) // Without a working directory, no file can be read either.
		return filepath.Base(absolute)
	}
	return dir
}

// postgresJournal and stdoutJournal return the journal of a job whose results are in no file.
func postgresJournal(input string) string { return baseName(input) + ".postgres" + journalExt }

func stdoutJournal(input string) string { return baseName(input) + ".stdout" + journalExt }

// defaultOut returns the results file of a job that names none.
func defaultOut(input string) string {
	if _, _, isFolder := folder.Split(input); isFolder {
		return baseName(input) + ".db"
	}
	name := strings.TrimSuffix(input, ".gz")
	name = strings.TrimSuffix(name, filepath.Ext(name))
	if source.IsSQLite(input) {
		return name + ".results.db"
	}
	return name + ".db"
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

// relativeOut returns the path of the results as seen from the journal, so that the two can be moved together.
// It is empty where the journal's name tells it.
func (d *destination) relativeOut() string {
	if filepath.Clean(d.out) == filepath.Clean(strings.TrimSuffix(d.journal, journalExt)) {
		return ""
	}
	journal, _ := filepath.Abs(d.journal) // Without a working directory, the paths stay as they are.
	out, _ := filepath.Abs(d.out)
	if relative, err := filepath.Rel(filepath.Dir(journal), out); err == nil && d.out != standardStream {
		return relative
	}
	return d.out
}

// outBeside undoes relativeOut.
func outBeside(journal, relative string) string {
	if relative == "" {
		return strings.TrimSuffix(journal, journalExt)
	}
	return relativeTo(filepath.Dir(journal), relative)
}

// sideFiles are the endings of the files that lie beside a journal while it is open.
var sideFiles = regexp.MustCompile(`(-wal|-shm|-journal|[.-]lock)$`)

// owns reports whether an absolute path is a file of this job's, or another job's journal. Those are no rows of a
// folder that they lie in.
func (d *destination) owns(path string) bool {
	path = sideFiles.ReplaceAllString(path, "")
	isOwn := func(own string) bool {
		return filepath.Base(own) == filepath.Base(path) && sameFile(filepath.Dir(own), filepath.Dir(path))
	}
	return filepath.Ext(path) == journalExt || isOwn(d.out) || isOwn(d.journal)
}

// sameInput reports whether two names stand for one input, however they are spelt.
func sameInput(a, b string) bool { return filepath.Clean(a) == filepath.Clean(b) || sameFile(a, b) }
