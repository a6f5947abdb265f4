package engine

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
`, `
ALTER TABLE sluice_calls RENAME TO sluice_items;
ALTER TABLE sluice_rows RENAME COLUMN call TO item;
ALTER TABLE sluice_job RENAME COLUMN calls TO items;
ALTER TABLE sluice_job RENAME COLUMN pending_calls TO pending_items;
DROP INDEX sluice_rows_call;
DROP INDEX sluice_calls_revision;
DROP INDEX sluice_calls_unanswered;
CREATE INDEX sluice_rows_item ON sluice_rows (item);
CREATE INDEX sluice_items_revision ON sluice_items (revision);
CREATE INDEX sluice_items_unanswered ON sluice_items (cause) WHERE state <> 1;

CREATE TABLE sluice_calls ( -- those that were answered or billed
	id            INTEGER PRIMARY KEY,
	run           INTEGER NOT NULL DEFAULT 0, -- 0 if the record of the call itself is lost
	target        TEXT NOT NULL DEFAULT '',
	cap           INTEGER NOT NULL DEFAULT 0,
	items         INTEGER NOT NULL DEFAULT 1,
	input_tokens  INTEGER NOT NULL DEFAULT 0,
	cached_tokens INTEGER NOT NULL DEFAULT 0, -- part of input_tokens
	output_tokens INTEGER NOT NULL DEFAULT 0,
	cost          REAL NOT NULL DEFAULT 0
);
-- Call 1 stands for all those of format 1, which knew only the last run's model and cap.
INSERT INTO sluice_calls (id, target, cap)
	SELECT 1, concat_ws('/', d ->> '$.flags.provider[0]', d ->> '$.model'), ifnull(d ->> '$.max_tokens', 0)
	FROM (SELECT iif(json_valid(description), description, '{}') AS d FROM sluice_job WHERE revision > 0);
ALTER TABLE sluice_items ADD COLUMN call INTEGER NOT NULL DEFAULT 1;
ALTER TABLE sluice_items ADD COLUMN hint TEXT NOT NULL DEFAULT '';
ALTER TABLE sluice_runs ADD COLUMN cached_tokens INTEGER NOT NULL DEFAULT 0;

CREATE TABLE sluice_batches ( -- those that are out at a provider, or on their way
	id    INTEGER PRIMARY KEY,
	worst REAL NOT NULL, -- the most that its unsettled calls can cost
	state TEXT NOT NULL
);
CREATE TABLE sluice_batch_items ( -- those of the unsettled calls
	batch   INTEGER NOT NULL,
	call    INTEGER NOT NULL, -- from 0 within the batch
	slot    INTEGER NOT NULL, -- from 0 within the call
	item    INTEGER NOT NULL,
	key     BLOB NOT NULL,
	attempt INTEGER NOT NULL,
	hint    TEXT NOT NULL,
	memo    TEXT NOT NULL, -- this and worst describe the call, in slot 0
	worst   REAL NOT NULL,
	PRIMARY KEY (batch, call, slot)
) WITHOUT ROWID;

CREATE TABLE sluice_notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO sluice_notes SELECT 'format 1 settings', settings FROM sluice_job WHERE settings <> '';
`, `
CREATE TABLE sluice_sets ( -- the result sets; the rows of each are in the table sluice_rows_ID
	id          INTEGER PRIMARY KEY,
	destination TEXT UNIQUE,                -- null until a run claims the set
	used        INTEGER NOT NULL DEFAULT 0, -- highest in the set that was loaded last
	loaded      INTEGER NOT NULL DEFAULT 0, -- the revision of its last load
	keyed       INTEGER NOT NULL DEFAULT 0,
	version     TEXT NOT NULL DEFAULT '',
	settings    TEXT NOT NULL DEFAULT '',
	description TEXT NOT NULL DEFAULT '',
	total       INTEGER NOT NULL DEFAULT 0,
	skipped     INTEGER NOT NULL DEFAULT 0,
	duplicates  INTEGER NOT NULL DEFAULT 0,
	outdated    INTEGER NOT NULL DEFAULT 0,
	answered    INTEGER NOT NULL DEFAULT 0,
	failed      INTEGER NOT NULL DEFAULT 0,
	counted     INTEGER NOT NULL DEFAULT 0  -- the revision at which answered and failed were right
);
INSERT INTO sluice_sets SELECT 1, NULL, 0, loaded, 0, '', settings, description,
	total, skipped, total - skipped - items, 0, answered, failed, revision FROM sluice_job;
INSERT INTO sluice_notes SELECT 'format 2', 'yes' FROM sluice_job WHERE revision > 0;
CREATE TABLE sluice_journal AS SELECT id, revision FROM sluice_job; -- one row
DROP TABLE sluice_job;

ALTER TABLE sluice_rows RENAME TO sluice_rows_1;
DROP INDEX sluice_rows_item;
ALTER TABLE sluice_rows_1 DROP COLUMN copies;
ALTER TABLE sluice_rows_1 ADD COLUMN id TEXT;
ALTER TABLE sluice_rows_1 ADD COLUMN settings TEXT;
ALTER TABLE sluice_rows_1 ADD COLUMN load INTEGER;
ALTER TABLE sluice_rows_1 ADD COLUMN rank INTEGER;
CREATE INDEX sluice_rows_1_item ON sluice_rows_1 (item);

ALTER TABLE sluice_items ADD COLUMN slot INTEGER NOT NULL DEFAULT 0;   -- its place in its call, from 0
ALTER TABLE sluice_items ADD COLUMN marked INTEGER NOT NULL DEFAULT 0; -- it has an answer, and is to be asked again
ALTER TABLE sluice_items ADD COLUMN round INTEGER NOT NULL DEFAULT 0;  -- how often it has been given new attempts
ALTER TABLE sluice_items ADD COLUMN details TEXT NOT NULL DEFAULT '';
CREATE INDEX sluice_items_noted ON sluice_items (marked) WHERE state = 1 AND (marked OR hint <> '');

ALTER TABLE sluice_calls ADD COLUMN ended INTEGER NOT NULL DEFAULT 0; -- Unix milliseconds, or 0 if not known
ALTER TABLE sluice_calls ADD COLUMN took INTEGER NOT NULL DEFAULT 0;  -- milliseconds

CREATE TABLE sluice_aliases (alias BLOB PRIMARY KEY, key BLOB NOT NULL) WITHOUT ROWID;
`}

// createRows makes the table of a further result set.
const createRows = `
CREATE TABLE {rows} (
	position INTEGER PRIMARY KEY, -- from 1, in input order or, in a keyed set, in the order of arrival
	line     INTEGER NOT NULL,
	item     INTEGER NOT NULL,    -- 0 for a skipped row
	key      BLOB NOT NULL,       -- the item's, since an untried item need not be in sluice_items
	data     BLOB NOT NULL,
	-- These are null unless the set is keyed.
	id       TEXT,
	settings TEXT,                -- those that its key was made with, or '' if they are not known
	load     INTEGER,             -- the revision of the last load that wrote it
	rank     INTEGER              -- its place in that load's input from 1, or 0 if it was not in the input
);
CREATE INDEX {rows}_item ON {rows} (item);`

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

func migrate(db *sql.DB, steps []string) error {
	version, err := schemaVersion(db, len(steps))
	if err != nil {
		return err
	}
	// Only now is the file known to be ours to change.
	if _, err := db.Exec(`PRAGMA journal_mode = WAL`); err != nil {
		return err
	}
	if version == len(steps) {
		return nil
	}
	return transact(db, func(tx *sql.Tx) error {
		for _, step := range steps[version:] {
			if _, err := tx.Exec(step); err != nil {
				return err
			}
		}
		const stamp = `PRAGMA application_id = %d; PRAGMA user_version = %d`
		_, err := tx.Exec(fmt.Sprintf(stamp, applicationID, len(steps)))
		return err
	})
}
