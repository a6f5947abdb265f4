package job

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job/internal/data/postgres"
)

const journalExt = ".sluice"

// tableJournal returns the journal of a further job that writes into the same database as the one at first.
func tableJournal(first, table string) string {
	return strings.TrimSuffix(first, journalExt) + "." + url.PathEscape(table) + journalExt
}

// chooseJournal settles which journal is the job's, and makes its task.
//
// Two jobs that write different tables of one database have a journal each. But the same question is the same
// job, whatever its table is called, so that naming another table buys nothing again.
func (r *runner) chooseJournal() error {
	d := r.dest
	if r.spec.Journal != "" {
		d.journal = r.spec.Journal
		return nil
	}
	own := tableJournal(d.journal, d.table)
	if d.isFile() {
		return nil
	}
	if exists(own) {
		d.journal = own
		return nil
	}
	first, err := batch.OpenReadOnly(d.journal)
	if err != nil {
		if errors.Is(err, os.ErrNotExist) && postgres.IsURL(d.out) && d.table != DefaultTable {
			d.journal = own
		}
		return nil // Any other fault is reported when the journal is opened.
	}
	defer first.Close()
	status, before, err := describe(first)
	if err != nil || status.Description == "" || cmp.Or(before.Spec.Table, DefaultTable) == d.table {
		return err
	}
	if err := r.chooseTask(&before); err != nil {
		return err
	}
	sameQuestion := before.Settings == r.task.Settings() || before.Settings == r.task.Format1Settings()
	if !sameQuestion || before.Source != r.inputName() || before.Spec.Query != r.spec.Query {
		d.journal = own
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func openJournal(path string) (*batch.Job, error) {
	job, err := batch.Open(path)
	pathErr, _ := errors.AsType[*os.PathError](err)
	switch {
	case errors.Is(err, batch.ErrRunning):
		return nil, withRemedy(invalid(err), "its status shows how far it is")
	case errors.Is(err, batch.ErrNotJob):
		return nil, withRemedy(invalid(err), "move it away, or choose another `out`")
	case pathErr != nil:
		err = invalidf("cannot write %s: %w", path, pathErr.Err)
	}
	return job, explainStorage(err, path)
}

// useLargePages suits an empty journal to vectors, of which the usual page holds two and stays a quarter empty.
// Other jobs keep the usual size, since each commit writes whole pages.
func useLargePages(job *batch.Job) error {
	_, err := job.DB().Exec(`PRAGMA journal_mode = DELETE; PRAGMA page_size = 65536; VACUUM; PRAGMA journal_mode = WAL`)
	return err
}

// Find returns the journal that a name stands for: a results file, a journal, a job file or, for a job with the
// default destination or one that writes to PostgreSQL, the input.
func Find(name string) (journal string, err error) {
	if strings.EqualFold(filepath.Ext(name), FileExt) {
		return findByFile(name)
	}
	candidates := []string{name + journalExt, defaultOut(name), postgresJournal(name), stdoutJournal(name)}
	if filepath.Ext(name) == journalExt || isSQLite(name) {
		candidates = []string{name}
	} else if exists(name) {
		candidates = append(candidates, name) // A journal that the user placed can have any name.
	}
	// The only job on an input needs no table's name.
	tables, _ := filepath.Glob(strings.TrimSuffix(postgresJournal(name), journalExt) + ".*" + journalExt)
	if len(tables) == 1 {
		candidates = append(candidates, tables[0])
	}
	for _, path := range candidates {
		if exists(path) && (path != name || len(candidates) == 1 || isJournal(path)) {
			return path, nil
		}
	}
	if strings.Contains(name, "://") {
		return "", invalidf("name the job by its input file or its journal, not by a URL")
	}
	return "", withRemedy(invalidf("no job found for %s", name), "name the file that the run wrote, such as reviews.db")
}

func isJournal(path string) bool {
	job, err := batch.OpenReadOnly(path)
	return err == nil && job.Close() == nil
}

func findByFile(path string) (string, error) {
	spec, err := ReadFile(path)
	if err != nil {
		return "", err
	}
	r, err := newRunner(spec, Options{}, false)
	if err != nil {
		return "", err
	}
	r.close()
	if !exists(r.dest.journal) {
		return "", invalidf("the job in %s has not been run", path)
	}
	return r.dest.journal, nil
}
