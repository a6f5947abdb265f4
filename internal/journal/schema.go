package journal

import (
	"database/sql"
	"fmt"
)

// applicationID marks a SQLite file as a journal. It spells "Slce".
const applicationID = 0x536c6365

// migrations[n] takes the schema from version n to n+1. A released entry never
// changes: add one, and a job that it wrote to cmd/sluice/testdata/journals.
var migrations = []string{`
CREATE TABLE sluice_job ( -- one row
	id            TEXT NOT NULL,
	revision      INTEGER NOT NULL DEFAULT 0, -- rises with each load and each commit of outcomes
	loaded        INTEGER NOT NULL DEFAULT 0, -- the revision of the last load
	version       TEXT NOT NULL DEFAULT '',
	settings      TEXT NOT NULL DEFAULT '',
	description   TEXT NOT NULL DEFAULT '',
	-- Counts are kept rather than computed, so that a status costs nothing.
	total         INTEGER NOT NULL DEFAULT 0,
	skipped       INTEGER NOT NULL DEFAULT 0,
	answered      INTEGER NOT NULL DEFAULT 0,
	failed        INTEGER NOT NULL DEFAULT 0,
	calls         INTEGER NOT NULL DEFAULT 0,
	pending_calls INTEGER NOT NULL DEFAULT 0
);
INSERT INTO sluice_job (id) VALUES (lower(hex(randomblob(8))));

CREATE TABLE sluice_settings (settings TEXT PRIMARY KEY) WITHOUT ROWID; -- all that were ever loaded

CREATE TABLE sluice_rows (
	position INTEGER PRIMARY KEY, -- from 1, in input order
	line     INTEGER NOT NULL,
	call     INTEGER NOT NULL,    -- 0 for a skipped row
	copies   INTEGER NOT NULL,    -- in the first row of a call, how many share it; otherwise 0
	key      BLOB NOT NULL,
	data     BLOB NOT NULL
);
CREATE INDEX sluice_rows_call ON sluice_rows (call);

CREATE TABLE sluice_calls ( -- those that were tried
	id       INTEGER PRIMARY KEY,
	key      BLOB NOT NULL,
	revision INTEGER NOT NULL,
	state    INTEGER NOT NULL, -- 1 answered, 2 to be retried, 3 a dead letter
	attempts INTEGER NOT NULL,
	due      INTEGER NOT NULL, -- of a retry, in Unix milliseconds
	cause    TEXT NOT NULL,
	raw      BLOB NOT NULL,
	text     TEXT NOT NULL     -- the answer, or what went wrong
);
CREATE INDEX sluice_calls_revision ON sluice_calls (revision);
CREATE INDEX sluice_calls_unanswered ON sluice_calls (cause) WHERE state <> 1;

CREATE TABLE sluice_runs (
	id            INTEGER PRIMARY KEY,
	started       INTEGER NOT NULL, -- Unix milliseconds
	updated       INTEGER NOT NULL,
	sent          INTEGER NOT NULL,
	in_flight     INTEGER NOT NULL, -- stays above 0 if the run was killed
	abandoned     INTEGER NOT NULL,
	answers       INTEGER NOT NULL,
	input_tokens  INTEGER NOT NULL,
	output_tokens INTEGER NOT NULL,
	cost          REAL NOT NULL     -- with the most that the calls in flight can cost
);
`}

// A querier is a *sql.DB or a *sql.Tx.
type querier interface {
	QueryRow(query string, args ...any) *sql.Row
}

// schemaVersion is 0 for a file that holds nothing.
func schemaVersion(q querier, latest int) (version int, err error) {
	var id, objects int
	err = q.QueryRow(`SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&id, &version, &objects)
	switch {
	case err != nil:
		return 0, err
	case id != applicationID && (objects > 0 || version != 0):
		return 0, ErrForeign
	case version > latest:
		return 0, ErrTooNew
	}
	return version, nil
}

func migrate(db *sql.DB, steps []string, create bool) error {
	version, err := schemaVersion(db, len(steps))
	if err != nil {
		return err
	}
	if version == 0 && !create {
		return ErrForeign
	}
	// Only now is the file known to be ours to change.
	if create {
		if _, err := db.Exec(`PRAGMA journal_mode = WAL`); err != nil {
			return err
		}
	}
	if version == len(steps) {
		return nil
	}
	return Transact(db, func(tx *sql.Tx) error {
		version, err := schemaVersion(tx, len(steps)) // another process may have been quicker
		if err != nil {
			return err
		}
		for _, step := range steps[version:] {
			if _, err := tx.Exec(step); err != nil {
				return err
			}
		}
		_, err = tx.Exec(fmt.Sprintf(`PRAGMA application_id = %d; PRAGMA user_version = %d`, applicationID, len(steps)))
		return err
	})
}
