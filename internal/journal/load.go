package journal

import (
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
)

// A Key identifies a request.
type Key [16]byte

// KeyOf returns the key of a request.
func KeyOf(request []byte) Key {
	sum := sha256.Sum256(request)
	return Key(sum[:])
}

// A Loader replaces the journal's rows. Nothing changes unless it is committed.
//
// Keys are matched in memory, at about 50 bytes a call. An index on them would
// make every commit of a run write pages all over the file.
type Loader struct {
	tx      *sql.Tx
	rows    *Inserter
	ids     map[Key]int32
	calls   []loadedCall // by id
	repeats map[Key]uint32
	counts  Counts
}

type loadedCall struct {
	copies int32
	state  State
	// wasUsed is set if the call was an answer to the rows being replaced.
	wasUsed bool
}

// Load runs add, which supplies the new rows, in a transaction.
func (j *Journal) Load(add func(*Loader) (Labels, error)) error {
	return Transact(j.writer, func(tx *sql.Tx) error {
		l := &Loader{
			tx:      tx,
			rows:    NewInserter(tx, `INSERT OR FAIL INTO sluice_rows`, 6, ""),
			ids:     map[Key]int32{},
			calls:   make([]loadedCall, 1),
			repeats: map[Key]uint32{},
		}
		if err := l.readCalls(); err != nil {
			return err
		}
		if _, err := tx.Exec(`DELETE FROM sluice_rows`); err != nil {
			return err
		}
		labels, err := add(l)
		if err != nil {
			return err
		}
		return l.finish(labels)
	})
}

func (l *Loader) readCalls() error {
	rows, err := l.tx.Query(`SELECT id, key, state, state = 1 AND id IN (SELECT call FROM sluice_rows) FROM sluice_calls ORDER BY id`)
	if err != nil {
		return err
	}
	defer rows.Close()
	var id int
	var key Key
	var call loadedCall
	columns := []any{intoInt(&id), intoKey(&key), intoInt(&call.state), &call.wasUsed}
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return err
		}
		l.ids[key] = int32(id)
		l.calls = append(l.calls, make([]loadedCall, id-len(l.calls))...)
		l.calls = append(l.calls, call)
	}
	return rows.Err()
}

// Skip adds a row that needs no call.
func (l *Loader) Skip(line int, data []byte) error {
	l.counts.Rows++
	l.counts.Skipped++
	return l.rows.Add(l.counts.Rows, line, 0, 0, "", blob(data))
}

// Add adds a row, which shares its call with the rows that have the same key.
func (l *Loader) Add(line int, data []byte, key Key) error {
	id, known := l.ids[key]
	if !known {
		id = int32(len(l.calls))
		l.ids[key] = id
		l.calls = append(l.calls, loadedCall{})
	}
	call := &l.calls[id]
	call.copies++
	first := call.copies == 1
	l.counts.Rows++
	l.counts.add(call.state, 1, bit(first))
	l.counts.Calls += bit(first)
	return l.rows.Add(int64(l.counts.Rows), int64(line), int64(id), int64(bit(first)), key[:], blob(data))
}

// Distinct returns key if no row has used it yet, and otherwise a key for its
// next repetition.
func (l *Loader) Distinct(key Key) Key {
	if l.calls[l.ids[key]].copies == 0 {
		return key
	}
	l.repeats[key]++
	return KeyOf(binary.BigEndian.AppendUint32(key[:], l.repeats[key]))
}

// Counts describes the rows added so far.
func (l *Loader) Counts() Counts { return l.counts }

// Dropped returns how many answers serve no new row, of those that served the old.
func (l *Loader) Dropped() (n, of int) {
	for _, call := range l.calls {
		n += bit(call.wasUsed && call.copies == 0)
		of += bit(call.wasUsed)
	}
	return n, of
}

// Knows reports whether rows were ever loaded with these settings.
func (l *Loader) Knows(settings string) (known bool, err error) {
	err = l.tx.QueryRow(`SELECT ? IN sluice_settings`, settings).Scan(&known)
	return known, err
}

func (l *Loader) finish(labels Labels) error {
	if err := l.rows.Flush(); err != nil {
		return err
	}
	setCopies, err := l.tx.Prepare(`UPDATE sluice_rows SET copies = ?
		WHERE position = (SELECT min(position) FROM sluice_rows WHERE call = ?)`)
	if err != nil {
		return err
	}
	for id, call := range l.calls {
		if call.copies > 1 {
			if _, err := setCopies.Exec(call.copies, id); err != nil {
				return err
			}
		}
	}
	if _, err := l.tx.Exec(`INSERT OR IGNORE INTO sluice_settings VALUES (?)`, labels.Settings); err != nil {
		return err
	}
	c := l.counts
	_, err = l.tx.Exec(`UPDATE sluice_job SET revision = revision + 1, loaded = revision + 1,
		version = ?, settings = ?, description = ?,
		total = ?, skipped = ?, answered = ?, failed = ?, calls = ?, pending_calls = ?`,
		labels.Version, labels.Settings, labels.Description,
		c.Rows, c.Skipped, c.Answered, c.Failed, c.Calls, c.PendingCalls)
	return err
}

// Describe replaces the description and nothing else.
func (j *Journal) Describe(description string) error {
	_, err := j.writer.Exec(`UPDATE sluice_job SET description = ?1 WHERE description <> ?1`, description)
	return err
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

// blob keeps an empty value from being stored as NULL.
func blob(b []byte) any {
	if len(b) == 0 {
		return ""
	}
	return b
}
