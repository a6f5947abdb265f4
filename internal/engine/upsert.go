package engine

import (
	"database/sql"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
)

// Rows are looked up and written in groups of so many, or of so many bytes.
const (
	upsertRows  = 2048
	upsertBytes = 4 << 20
)

// Keying is what a load needs to know about a job whose rows have IDs.
type Keying struct {
	// Reread returns the row that stored data would make under the present settings, but for its line.
	Reread func(data []byte) (Row, error)
	// Recall, if set, returns the answers to some keys that are kept elsewhere. The journal takes those that it lacks.
	Recall func([]Key) (map[Key]Answer, error)
	// Format2Keys, if set, returns the keys under which that format kept the answers of some rows elsewhere, by ID.
	Format2Keys func(ids []string) (map[string]Key, error)
	// Reset drops the job's earlier rows, because its destination has newer ones.
	Reset bool
	// IsFirst is set if the job has had no key so far, in any format.
	IsFirst bool
	// RereadAll gives the present settings to the earlier rows that have an answer too.
	RereadAll bool
}

// A RepeatedIDError reports two rows of an input that have one ID.
type RepeatedIDError struct {
	ID              string
	Line, FirstLine int
}

func (e *RepeatedIDError) Error() string {
	return fmt.Sprintf("line %d has the key %.60q, as line %d does", e.Line, e.ID, e.FirstLine)
}

// An upsert loads the rows of a keyed job. Its work depends on those rows and on the unanswered ones, and not on how
// many the job has.
type upsert struct {
	*load
	lastPosition, lastItem int64
	// rank counts the input's rows so far.
	rank int
}

// A keptRow is a row that a keyed job has.
type keptRow struct {
	position, item, load int64
	line                 int
	key                  Key
	id, settings         string
}

func (l *load) upsertRows() error {
	if l.isNew && !l.isKnown && l.before.Answered > 0 && !l.Keyed.Reset {
		// Earlier rows keep their answers under new settings, which must not pass unnoticed.
		e := &OutdatedError{Answers: l.before.Answered, Total: l.before.Answered, NewSettings: true}
		if err := l.consent(e); err != nil {
			return err
		}
	}
	// A large input writes all over two indexes, which SQLite's usual cache of 2 MB would read and write again and again.
	if err := l.exec(`PRAGMA cache_size = -65536`); err != nil {
		return err
	}
	defer l.exec(`PRAGMA cache_size = -2000`) //nolint:errcheck // Only memory depends on it.
	u := &upsert{load: l}
	if err := u.prepare(); err != nil {
		return err
	}
	for group, err := range Groups(l.rows, upsertRows, upsertBytes, Row.size) {
		if err == nil {
			err = u.write(group, true)
		}
		if err != nil {
			return err
		}
	}
	if err := u.rereadUnanswered(); err != nil {
		return err
	}
	return l.job.countUnanswered(l.tx, &l.after)
}

// prepare makes the job a keyed one if need be, and starts from its counts.
func (u *upsert) prepare() error {
	u.after.Counts = u.before.Counts
	if u.Keyed.Reset {
		u.after.Counts = Counts{}
		if err := u.exec(`DELETE FROM {rows}`); err != nil {
			return err
		}
	}
	var err error
	if !u.before.keyed {
		err = u.addIDs()
	} else if u.before.settings != u.Settings {
		err = u.countRows()
	}
	if err != nil {
		return err
	}
	return u.tx.QueryRow(u.job.sql(`SELECT (SELECT ifnull(max(position), 0) FROM {rows}),
		(SELECT ifnull(max(id), 0) FROM sluice_items)`)).Scan(&u.lastPosition, &u.lastItem)
}

func (u *upsert) countRows() error {
	c := &u.after.Counts
	return u.tx.QueryRow(u.job.sql(`SELECT count(*), count(*) FILTER (WHERE item = 0),
		count(nullif(item, 0)) - count(DISTINCT nullif(item, 0)), count(*) FILTER (WHERE item <> 0 AND settings <> ?)
		FROM {rows}`), u.Settings).Scan(&c.Rows, &c.Skipped, &c.Duplicates, &c.Outdated)
}

// A rereadRow is a stored row with its present form.
type rereadRow struct {
	Row
	position  int64
	storedKey Key
}

// reread calls use with the rows of a FROM clause that ends in a condition, in groups and in order.
func (u *upsert) reread(from string, use func([]rereadRow) error, args ...any) error {
	positions, err := collect(query(u.tx, scanOne[int64], u.job.sql(`SELECT position FROM `+from+` ORDER BY 1`), args...))
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(positions, rowsAtOnce) {
		group, err := collect(query(u.tx, u.scanReread, u.job.sql(`SELECT position, line, r.key, data
			FROM json_each(?) p CROSS JOIN {rows} r ON position = p.value`), jsonList(chunk)))
		if err == nil {
			err = use(group)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (u *upsert) scanReread(rows *sql.Rows) (r rereadRow, err error) {
	var line int
	var data []byte
	if err := rows.Scan(&r.position, &line, &r.storedKey, &data); err != nil {
		return r, err
	}
	r.Row, err = u.Keyed.Reread(data)
	r.Line = line
	return r, err
}

// addIDs gives an ID to the rows that were loaded without one, and drops those that have none or share theirs.
func (u *upsert) addIDs() error {
	err := u.exec(`CREATE UNIQUE INDEX IF NOT EXISTS {rows}_id ON {rows} (id);
		CREATE INDEX IF NOT EXISTS {rows}_load ON {rows} (load, rank);
		CREATE INDEX IF NOT EXISTS sluice_items_key ON sluice_items (key)`)
	if err != nil {
		return err
	}
	update, err := u.tx.Prepare(u.job.sql(`UPDATE OR IGNORE {rows} SET id = nullif(?, ''), settings = ?, load = ?, rank = 0
		WHERE position = ?`))
	if err != nil {
		return err
	}
	err = u.reread(`{rows}`, func(group []rereadRow) error {
		for _, row := range group {
			if _, err := update.Exec(row.ID, u.settingsOf(&row), u.before.loaded, row.position); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := u.exec(`DELETE FROM {rows} WHERE id IS NULL`); err != nil {
		return err
	}
	return u.countRows()
}

// settingsOf finds out what a row was asked with, which format 2 did not record for the rows that a keyed job kept.
func (u *upsert) settingsOf(row *rereadRow) string {
	switch {
	case row.storedKey == row.Key, slices.Contains(row.Formers, row.storedKey):
		return u.Settings
	case !u.isNew && (row.Unreadable || u.KeepDuplicates && row.storedKey.isRepetitionOf(row.Key)):
		return u.Settings
	case u.Keyed.IsFirst && u.isNew:
		return u.before.settings
	case u.Keyed.IsFirst:
		return u.Settings
	}
	return ""
}

// rereadUnanswered gives the present settings to the earlier rows that have no answer, since an item is never sent
// under other settings than its own.
func (u *upsert) rereadUnanswered() error {
	from := unansweredRows
	if u.Keyed.RereadAll {
		from = `{rows} WHERE item <> 0`
	}
	return u.reread(from+` AND settings <> ?`, func(group []rereadRow) error {
		rows := make([]Row, len(group))
		for i := range group {
			rows[i] = group[i].Row
		}
		return u.write(rows, false)
	}, u.Settings)
}

// write replaces or adds a group of rows, which are from the input or else from earlier loads.
func (u *upsert) write(group []Row, fromInput bool) error {
	kept, err := u.keptRows(group)
	if err != nil {
		return err
	}
	items, err := u.findItems(group, kept)
	if err != nil {
		return err
	}
	touched := map[int64]bool{}
	var swapped []int64
	for i, row := range group {
		old, isKept := kept[row.ID]
		touched[items[i].ID], touched[old.item] = true, true
		if isKept && old.item != items[i].ID {
			swapped = append(swapped, old.item, items[i].ID)
		}
	}
	delete(touched, 0)
	usedBefore, err := u.countUsed(touched)
	if err != nil {
		return err
	}
	insert := NewInserter(u.tx, u.job.sql(`INSERT OR REPLACE INTO {rows}
		(position, line, item, key, data, id, settings, load, rank)`), 9, "")
	for i, row := range group {
		old, isKept := kept[row.ID]
		if old.load == u.after.loaded {
			return &RepeatedIDError{ID: row.ID, Line: row.Line, FirstLine: old.line}
		}
		now := keptRow{position: old.position, item: items[i].ID, load: u.after.loaded, line: row.Line, settings: u.Settings}
		if isKept {
			u.count(old, -1)
		} else {
			u.lastPosition++
			now.position = u.lastPosition
		}
		u.count(now, 1)
		kept[row.ID] = now
		rank := 0
		if fromInput {
			u.rank++
			rank = u.rank
		}
		err := insert.Add(now.position, int64(row.Line), now.item, items[i].Key[:], blob(row.Data),
			row.ID, u.Settings, now.load, int64(rank))
		if err != nil {
			return err
		}
	}
	if err := insert.Flush(); err != nil {
		return err
	}
	if err := u.reviseSharers(swapped); err != nil {
		return err
	}
	usedAfter, err := u.countUsed(touched)
	u.after.Duplicates -= usedAfter - usedBefore
	return err
}

// count adds a row to the counts, or takes it out. It counts as a duplicate until its item is found to be new.
func (u *upsert) count(row keptRow, sign int) {
	c := &u.after.Counts
	c.Rows += sign
	if row.item == 0 {
		c.Skipped += sign
		return
	}
	c.Duplicates += sign
	if row.settings != u.Settings {
		c.Outdated += sign
	}
}

// reviseSharers counts as changed the other rows of items that a row has left or joined, since [Result.Duplicate] may
// now be different for them.
func (u *upsert) reviseSharers(items []int64) error {
	if len(items) == 0 {
		return nil
	}
	return u.exec(`UPDATE sluice_items AS i SET revision = ?1 WHERE id IN (SELECT value FROM json_each(?2))
		AND EXISTS (SELECT 1 FROM {rows} WHERE item = i.id AND +load < ?1)`, u.after.loaded, jsonList(items))
}

// countUsed returns how many of the items have a row.
func (u *upsert) countUsed(items map[int64]bool) (used int, err error) {
	err = u.tx.QueryRow(u.job.sql(`SELECT count(*) FROM json_each(?) p
		WHERE EXISTS (SELECT 1 FROM {rows} WHERE item = p.value)`), jsonList(slices.Sorted(maps.Keys(items)))).Scan(&used)
	return used, err
}

// keptRows returns the rows that a group replaces, by ID.
func (u *upsert) keptRows(group []Row) (map[string]keptRow, error) {
	ids := make([]string, len(group))
	for i, row := range group {
		ids[i] = hex.EncodeToString([]byte(row.ID)) // JSON could not carry bytes that are no text.
	}
	rows := query(u.tx, func(rows *sql.Rows) (r keptRow, err error) {
		err = rows.Scan(&r.id, &r.position, &r.item, &r.load, &r.line, &r.key, &r.settings)
		return r, err
	}, u.job.sql(`SELECT r.id, position, item, load, line, r.key, settings
		FROM json_each(?) p CROSS JOIN {rows} r ON r.id = CAST(unhex(p.value) AS TEXT)`), jsonList(ids))
	kept := map[string]keptRow{}
	for row, err := range rows {
		if err != nil {
			return nil, err
		}
		kept[row.id] = row
	}
	return kept, nil
}
