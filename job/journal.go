package job

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/data/postgres"
	"github.com/sluice/sluice/job/internal/sink"
)

const journalExt = ".sluice"

// tableJournal returns the journal of a further job that writes into the same database as the one at first.
func tableJournal(first, table string) string {
	return strings.TrimSuffix(first, journalExt) + "." + url.PathEscape(table) + journalExt
}

// chooseJournal returns the journal of a job that names none.
//
// Jobs that write different tables of one database have a journal each, so that they can run side by side. But a
// table for a question that one of those journals has asked about the same input is another result set in that one,
// so that it buys nothing again.
func (s *session) chooseJournal() string {
	first := s.dest.journal
	own := tableJournal(first, s.dest.table)
	if s.dest.isFile() || s.spec.Journal != "" {
		return first
	}
	if exists(own) {
		return own
	}
	defer func() { s.dest.journal = first }()
	sameQuestion := ""
	for _, path := range append([]string{first}, tableJournals(first)...) {
		s.dest.journal = path
		hasTable, hasQuestion := s.lookInto(path)
		if hasTable {
			return path
		}
		if hasQuestion {
			sameQuestion = cmp.Or(sameQuestion, path)
		}
	}
	switch {
	case sameQuestion != "":
		return sameQuestion
	case !exists(first) && (!postgres.IsURL(s.dest.out) || s.dest.table == DefaultTable):
		return first
	}
	return own
}

// tableJournals lists the journals that [tableJournal] has named.
func tableJournals(first string) (paths []string) {
	prefix := strings.TrimSuffix(filepath.Base(first), journalExt) + "."
	entries, _ := os.ReadDir(filepath.Dir(first)) // A folder that cannot be read is reported when it is written.
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, prefix) && strings.HasSuffix(name[len(prefix):], journalExt) {
			paths = append(paths, filepath.Join(filepath.Dir(first), name))
		}
	}
	return paths
}

// lookInto reports whether a journal has the session's result set, or else is free to take it and has its question.
func (s *session) lookInto(path string) (hasTable, hasQuestion bool) {
	journal, err := engine.OpenReadOnly(path)
	if err != nil {
		return exists(path), false // Opening it for the run reports the fault.
	}
	defer journal.Close()
	if job, err := s.dest.findJob(journal); job != nil || err != nil {
		return true, false
	}
	job, err := journal.LastJob()
	if err != nil {
		return false, false
	}
	status, last, err := describe(job)
	if err != nil || status.Running || !sameInput(last.Source, s.inputName()) {
		return false, false
	}
	q, err := s.chooseQuestion(journal, &last, sink.Holdings{})
	if err != nil {
		return false, false
	}
	for _, settings := range append(q.formerSettings, q.filing.Settings) {
		known, _ := journal.Knows(settings) // One that cannot be read is of no use.
		hasQuestion = hasQuestion || known
	}
	// Another database with a table of the same name is the same job too.
	return false, hasQuestion || cmp.Or(last.Spec.Table, DefaultTable) == s.dest.table
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func openJournal(path string) (*engine.Journal, error) {
	journal, err := engine.Open(path)
	pathErr, _ := errors.AsType[*os.PathError](err)
	switch {
	case errors.Is(err, engine.ErrLocked):
		return nil, invalidf("%w", err).Hint("its status shows how far it is")
	case errors.Is(err, engine.ErrForeign):
		return nil, invalidf("%w", err).Hint("choose another `out`; a job writes only into a file of its own")
	case pathErr != nil:
		err = invalidf("cannot write %s: %w", path, pathErr.Err)
	}
	return journal, explainStorage(err, path)
}

// Find returns the journal that a name stands for: a results file, a journal, a job file or, for a job with the
// default destination or one that writes to PostgreSQL, the input.
func Find(name string) (journal string, err error) {
	journal, _, err = find(name)
	return journal, err
}

// find also returns the destination that a job file names.
func find(name string) (journal string, dest *destination, err error) {
	if !IsFile(name) {
		journal, err = findByPath(name)
		return journal, nil, err
	}
	spec, err := ReadFile(name)
	if err != nil {
		return "", nil, err
	}
	s, err := newSession(spec, Options{}, false)
	if err != nil {
		return "", nil, err
	}
	s.close()
	if !exists(s.dest.journal) {
		return "", nil, invalidf("the job in %s has not been run", name)
	}
	return s.dest.journal, s.dest, nil
}

// jobIn returns the result set of a destination, if one is given, and otherwise that of the journal's last run.
func jobIn(journal *engine.Journal, dest *destination) (*engine.Job, error) {
	if dest == nil {
		return journal.LastJob()
	}
	job, err := dest.findJob(journal)
	if job == nil && err == nil {
		err = invalidf("the job has not been run into %v", dest)
	}
	return job, err
}

func findByPath(name string) (string, error) {
	candidates := []string{name + journalExt, defaultOut(name), postgresJournal(name), stdoutJournal(name)}
	if filepath.Ext(name) == journalExt || isSQLite(name) && !isForeign(name) {
		candidates = []string{name}
	} else if exists(name) {
		candidates = append(candidates, name) // A journal that the user placed can have any name.
	}
	// The only job on an input needs no table's name.
	if tables := tableJournals(postgresJournal(name)); len(tables) == 1 {
		candidates = append(candidates, tables[0])
	}
	for _, path := range candidates {
		if exists(path) && !isForeign(path) {
			return path, nil
		}
	}
	if strings.Contains(name, "://") {
		return "", invalidf("name the job by its input file or its journal, not by a URL")
	}
	return "", invalidf("no job found for %s", name).
		Hint("name the file that the run wrote, such as reviews.db, or else the `journal` that it was given")
}

// isForeign reports whether a file is not a journal. One that is damaged, or from a later version, still is one.
func isForeign(path string) bool {
	journal, err := engine.OpenReadOnly(path)
	if err == nil {
		journal.Close()
	}
	return errors.Is(err, engine.ErrForeign)
}
