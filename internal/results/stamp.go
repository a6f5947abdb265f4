package results

import (
	"database/sql"
)

// A stamp says which state of a job a copy of its results shows. SQLite files
// keep theirs in this table, under the name of a table or the hash of a file.
const stampTable = `CREATE TABLE IF NOT EXISTS sluice_stamps (name TEXT PRIMARY KEY, stamp TEXT NOT NULL) WITHOUT ROWID`

// readStamp returns "" if there is none.
func readStamp(db *sql.DB, name string) (stamp string, err error) {
	var exists bool
	if err := db.QueryRow(`SELECT count(*) FROM sqlite_schema WHERE name = 'sluice_stamps'`).Scan(&exists); err != nil || !exists {
		return "", err
	}
	err = db.QueryRow(`SELECT ifnull(max(stamp), '') FROM sluice_stamps WHERE name = ?`, name).Scan(&stamp)
	return stamp, err
}

func writeStamp(db interface {
	Exec(string, ...any) (sql.Result, error)
}, name, stamp string) error {
	if _, err := db.Exec(stampTable); err != nil {
		return err
	}
	_, err := db.Exec(`INSERT OR REPLACE INTO sluice_stamps VALUES (?, ?)`, name, stamp)
	return err
}
