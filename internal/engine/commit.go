package engine

import (
	"database/sql"
	"strings"
	"time"
	"unicode/utf8"
)

// An itemState is where an item stands. Its values are stored.
type itemState uint8

const (
	stateUntried itemState = iota
	stateAnswered
	stateRetrying
	stateDead
)

// An itemRecord is one request, and the outcome of its latest attempt.
type itemRecord struct {
	ID  int64
	Key Key
	// Copies counts the job's rows that share the item.
	Copies   int
	State    itemState
	Attempts int
	Round    int
	// Due is when to retry.
	Due time.Time
	// Text is the answer, or what went wrong.
	Text    string
	Details string
	Cause   string
	Raw     []byte
	Hint    string
	Marked  bool
	// CallID names the call that had the outcome, or is 0 if none was made. Slot is the item's place in it.
	CallID int64
	Slot   int
}

// A callRecord is one purchase of one or more items.
type callRecord struct {
	ID    int64
	Items int
	Ended time.Time
	Receipt
}

// A change is an item's new outcome.
type change struct {
	itemRecord
	// Was is the state that the journal holds once earlier changes are in.
	Was itemState
	// KeepsAnswer is set if only the mark and the hint of an answered item change.
	KeepsAnswer bool
}

func (c *change) size() int { return len(c.Text) + len(c.Details) + len(c.Raw) }

// A commit is what a run saves in one sync.
type commit struct {
	run     int64
	started time.Time
	tally   Tally
	calls   []callRecord
	// changes are in order, and counts are the job's once they are in.
	changes []change
	counts  Counts
}

func (j *Job) save(tx *sql.Tx, c *commit) error {
	t := c.tally
	_, err := tx.Exec(`INSERT OR REPLACE INTO sluice_runs (id, started, updated, sent, in_flight, abandoned,
		answers, input_tokens, cached_tokens, output_tokens, cost) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		c.run, c.started.UnixMilli(), time.Now().UnixMilli(), t.Sent, t.InFlight, t.Abandoned,
		t.Answers, t.InputTokens, t.CachedTokens, t.OutputTokens, t.Cost)
	if err != nil {
		return err
	}
	if err := saveCalls(tx, c.calls, c.run); err != nil || len(c.changes) == 0 {
		return err
	}
	revision, err := nextRevision(tx)
	if err != nil {
		return err
	}
	if err := j.saveCounts(tx, c.counts, revision); err != nil {
		return err
	}
	return saveItems(tx, c.changes, revision)
}

func saveCalls(tx *sql.Tx, calls []callRecord, run int64) error {
	insert := NewInserter(tx, `INSERT OR REPLACE INTO sluice_calls
		(id, run, target, cap, items, input_tokens, cached_tokens, output_tokens, cost, ended, took)`, 11, "")
	for _, c := range calls {
		var ended int64
		if !c.Ended.IsZero() {
			ended = c.Ended.UnixMilli()
		}
		err := insert.Add(c.ID, run, c.Target, int64(c.Cap), int64(c.Items),
			int64(c.Usage.Input), int64(c.Cached), int64(c.Usage.Output), c.Cost, ended, c.Took.Milliseconds())
		if err != nil {
			return err
		}
	}
	return insert.Flush()
}

func saveItems(tx *sql.Tx, changes []change, revision int64) error {
	// The key is left as it is, since its index would have each commit write pages all over the file.
	const outcome = `revision, state, attempts, round, due, cause, raw, text, details, call, slot, hint, marked`
	insert := NewInserter(tx, `INSERT INTO sluice_items (id, key, `+outcome+`)`, 15,
		`ON CONFLICT (id) DO UPDATE SET (`+outcome+`) = (excluded.`+strings.ReplaceAll(outcome, ", ", ", excluded.")+`)`)
	for i := range changes {
		var err error
		if item := &changes[i].itemRecord; changes[i].KeepsAnswer {
			err = saveMark(tx, insert, item, revision)
		} else {
			err = addItem(insert, item, revision)
		}
		if err != nil {
			return err
		}
	}
	return insert.Flush()
}

func addItem(insert *Inserter, item *itemRecord, revision int64) error {
	var due int64
	if item.State == stateRetrying {
		due = item.Due.UnixMilli()
	}
	var text any = item.Text
	if strings.ContainsRune(item.Text, 0) || !utf8.ValidString(item.Text) { // A vector is no text to SQLite.
		text = []byte(item.Text)
	}
	return insert.Add(item.ID, item.Key[:], revision, int64(item.State), int64(item.Attempts), int64(item.Round), due,
		item.Cause, blob(item.Raw), text, item.Details, item.CallID, int64(item.Slot), item.Hint, item.Marked)
}

func saveMark(tx *sql.Tx, earlier *Inserter, item *itemRecord, revision int64) error {
	if err := earlier.Flush(); err != nil {
		return err
	}
	_, err := tx.Exec(`UPDATE sluice_items SET marked = ?, hint = ?, revision = ? WHERE id = ?`,
		item.Marked, item.Hint, revision, item.ID)
	return err
}

func lastCallID(db querier) (id int64, err error) {
	err = db.QueryRow(`SELECT ifnull(max(id), 0) FROM sluice_calls`).Scan(&id)
	return id, err
}
