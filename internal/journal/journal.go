// Package journal keeps a job in a SQLite file: the rows of its input, the
// outcome of each call and what each run spent. It is the only truth about a
// job; every form of results is derived from it.
//
// Rows point at calls, and a call is identified by a hash of its request.
// Calls outlive the rows that asked for them, which is why editing the input
// or going back to earlier settings buys nothing twice.
package journal

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

var (
	// ErrForeign reports a file that is something other than a journal.
	ErrForeign = errors.New("the file was not written by Sluice")
	// ErrTooNew reports a journal whose schema this version does not know.
	ErrTooNew = errors.New("the file was written by a newer version of Sluice")
)

// A Journal is an open journal file. It is safe for concurrent use.
type Journal struct {
	// writer has one connection, so that writers queue in this process rather
	// than poll for SQLite's lock.
	writer  *sql.DB
	readers *sql.DB
}

// Open opens the journal at path and brings its schema up to date. If create
// is set, a missing or empty file becomes a new journal.
func Open(path string, create bool) (*Journal, error) {
	mode := "rwc"
	if !create {
		if _, err := os.Stat(path); err != nil {
			return nil, err
		}
		mode = "rw"
	}
	// Otherwise each commit would make a temporary file, to undo statements with.
	writer, err := OpenDB(path, mode, "temp_store(MEMORY)")
	if err != nil {
		return nil, err
	}
	if err := migrate(writer, migrations, create); err != nil {
		writer.Close()
		if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code() == sqlite3.SQLITE_NOTADB {
			err = ErrForeign
		}
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	readers, err := OpenDB(path, "rw")
	if err != nil {
		writer.Close()
		return nil, err
	}
	readers.SetMaxOpenConns(0)
	return &Journal{writer, readers}, nil
}

// OpenDB returns one durable connection to the SQLite file at path. The mode
// is SQLite's: rw, or rwc to create the file.
func OpenDB(path, mode string, pragmas ...string) (*sql.DB, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	query := url.Values{"mode": {mode}, "_txlock": {"immediate"}, "_pragma": append(pragmas,
		"busy_timeout(30000)",
		"page_size(16384)",
		"synchronous(FULL)",
		"journal_size_limit(67108864)", // give back the space that a large load took
	)}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(abs), "/"), RawQuery: query.Encode()}
	db, err := sql.Open("sqlite", uri.String())
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return db, err
}

// DB returns the handle through which the journal is written.
func (j *Journal) DB() *sql.DB { return j.writer }

// Close closes the file.
func (j *Journal) Close() error {
	return errors.Join(j.readers.Close(), j.writer.Close())
}

// Transact runs f in a transaction, which it commits if f succeeds.
func Transact(db *sql.DB, f func(*sql.Tx) error) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails only after a commit, or when SQLite has already rolled back
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit()
}
