package engine

import (
	"database/sql"
	"fmt"
	"iter"
	"slices"
)

// A Row is one row of a job's input.
type Row struct {
	// Line says where the row came from. It is only reported.
	Line int
	// Data is stored, and comes back with the row's item and its result.
	Data []byte
	// Key is that of everything that shapes the answer.
	Key Key
	// Skip marks a row that needs no call.
	Skip bool
	// ID identifies the row in a keyed job.
	ID string
	// Formers are keys under which an earlier format would have filed the answer.
	Formers []Key
	// Alias, if set, stands for the request by the names of its files, where Key goes by their content. A row whose
	// files are Unreadable gets the key that its alias last had, and so keeps its answer.
	Alias      Key
	Unreadable bool
}

func (r Row) size() int { return len(r.Data) }

// An Input is the argument of [Job.Load]. Only Rows is required.
type Input struct {
	// Rows is read once, on another goroutine, to its end or its first error.
	Rows iter.Seq2[Row, error]
	// Version identifies the rows, as a hash of their file does. If it is set and nothing has changed since the
	// last load, Rows is not read.
	Version string
	// Settings names what all the requests have in common, and FormerSettings what earlier formats called that.
	Settings       string
	FormerSettings []string
	// Accept reports whether to load rows that outdate answers. If it is nil or says no, Load returns its argument.
	Accept func(*OutdatedError) bool
	// KeepDuplicates gives rows with equal requests an item each.
	KeepDuplicates bool
	// Keyed, if set, makes each row replace the one with its ID. All other rows stay.
	Keyed *Keying
	// Describe is called after Rows. Its result is saved with them, and returned in [Status.Description].
	Describe func() string
}

// An OutdatedError reports new settings under which answers would have to be bought again, or rows that would take
// most answers out of the results. Going back to settings that still have answers is no error.
type OutdatedError struct {
	// Answers, of the Total in the results, would serve no row.
	Answers, Total int
	// NewSettings is false if only the rows have changed.
	NewSettings bool
}

func (e *OutdatedError) Error() string {
	return fmt.Sprintf("the new input outdates %d of %d answers; set Accept to load it", e.Answers, e.Total)
}

// A load is one call of [Job.Load].
type load struct {
	Input
	job *Job
	tx  *sql.Tx
	// before is the job as it was, and after as the load makes it.
	before, after header
	// isNew is set if the settings are not those of the last load.
	isNew bool
	// isKnown is set if any earlier load has had them.
	isKnown bool
}

// Load gives the job its rows. All answers are kept, and serve any row that asks the same again. After an error the
// job is as it was.
func (j *Job) Load(in Input) error {
	if j.readOnly() {
		return ErrReadOnly
	}
	j.turn.Lock()
	defer j.turn.Unlock()
	if in.Describe == nil {
		in.Describe = func() string { return "" }
	}
	if in.Version != "" {
		in.Version = fmt.Sprint(in.KeepDuplicates, " ", in.Version)
	}
	before, err := j.readHeader(j.readers)
	if err != nil {
		return err
	}
	if in.Version != "" && in.Version == before.version && in.Settings == before.settings {
		return j.SetDescription(in.Describe())
	}
	l := &load{Input: in, job: j, before: before}
	l.isNew = before.settings != in.Settings && !slices.Contains(in.FormerSettings, before.settings)
	if l.isKnown, err = j.Knows(in.Settings); err != nil {
		return err
	}
	return transact(j.writer, l.run)
}

func (l *load) run(tx *sql.Tx) (err error) {
	l.tx, l.after.keyed = tx, l.Keyed != nil
	if l.after.loaded, err = nextRevision(tx); err != nil {
		return err
	}
	if err := l.listUntriedItems(); err != nil {
		return err
	}
	if l.Keyed != nil {
		err = l.upsertRows()
	} else {
		err = l.replaceRows()
	}
	if err != nil {
		return err
	}
	if err := l.exec(`INSERT OR IGNORE INTO sluice_settings (settings) VALUES (?)`, l.Settings); err != nil {
		return err
	}
	h := &l.after
	err = l.exec(`UPDATE sluice_sets SET used = (SELECT max(used) + 1 FROM sluice_sets), loaded = ?, keyed = ?,
		version = ?, settings = ?, description = ?, total = ?, skipped = ?, duplicates = ?, outdated = ? WHERE id = ?`,
		h.loaded, h.keyed, l.Version, l.Settings, l.Describe(), h.Rows, h.Skipped, h.Duplicates, h.Outdated, l.job.set)
	if err != nil {
		return err
	}
	return l.job.saveCounts(tx, h.Counts, h.loaded)
}

func (l *load) exec(statement string, args ...any) error {
	_, err := l.tx.Exec(l.job.sql(statement), args...)
	return err
}

const intoUntried = `INTO sluice_items (id, key, revision, state, attempts, due, cause, raw, text)`

// listUntriedItems puts into sluice_items the untried items that outlast this load. A job without a key leaves
// them out for as long as it can, which saves it a write for each.
func (l *load) listUntriedItems() error {
	sets, err := collect(query(l.tx, scanOne[int64], `SELECT id FROM sluice_sets
		WHERE NOT keyed AND total > skipped + answered + failed AND (id <> ? OR ?)`, l.job.set, l.Keyed != nil))
	if err != nil {
		return err
	}
	tables := []string{"sluice_batch_items"}
	for _, set := range sets {
		tables = append(tables, (&Job{set: set}).sql("{rows}"))
	}
	for _, table := range tables {
		err := l.exec(`INSERT OR IGNORE ` + intoUntried + `
			SELECT item, key, 0, 0, 0, 0, '', '', '' FROM ` + table + ` WHERE item <> 0`)
		if err != nil {
			return err
		}
	}
	return nil
}

// rows lists those of the input, with the keys that their aliases lead to.
func (l *load) rows(yield func(Row, error) bool) {
	for row, err := range prefetch(l.Rows, Row.size) {
		if err == nil {
			err = l.followAlias(&row)
		}
		if !yield(row, err) {
			return
		}
	}
}

func (l *load) followAlias(row *Row) error {
	switch {
	case row.Alias == Key{}:
		return nil
	case !row.Unreadable:
		return l.exec(`INSERT OR REPLACE INTO sluice_aliases VALUES (?, ?)`, row.Alias[:], row.Key[:])
	}
	const text = `SELECT ifnull(max(key), ?) FROM sluice_aliases WHERE alias = ?`
	return l.tx.QueryRow(text, row.Key[:], row.Alias[:]).Scan(&row.Key)
}

// rekey files an item under another key. Rows that are not loaded anew find it by its ID.
func (l *load) rekey(item int64, key Key) error {
	return l.exec(`UPDATE sluice_items SET key = ? WHERE id = ?`, key[:], item)
}

// consent returns e unless [Input.Accept] agrees to it.
func (l *load) consent(e *OutdatedError) error {
	if l.Accept != nil && l.Accept(e) {
		return nil
	}
	return e
}
