package engine

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

var (
	// ErrForeign reports a file that is something other than a journal.
	ErrForeign = errors.New("the file was not written by Sluice")
	// ErrReadOnly reports a change to a journal from [OpenReadOnly].
	ErrReadOnly = errors.New("the job was opened read-only")
	// ErrTooNew reports a journal whose schema this version does not know.
	ErrTooNew = errors.New("the file was written by a newer version of Sluice")
)

// A MovedError reports a journal that was deleted or renamed while it was open.
type MovedError struct {
	Path string
	// Restored is where its contents were written again, once the journal is closed.
	Restored string
	// WithFolder says that the journal is whole and still in its folder, which has another path now.
	WithFolder bool
}

func (e *MovedError) Error() string {
	if e.WithFolder {
		return "the folder of " + e.Path + " was renamed or moved while the job ran; the file in it holds all the answers"
	}
	text := e.Path + " was deleted or renamed while the job ran"
	if e.Restored != "" {
		text += "; all that it held is now in " + e.Restored
	}
	return text
}

// A Journal is an open journal file. It is safe for concurrent use.
type Journal struct {
	path string
	file os.FileInfo // It identifies the file that was opened.
	// folder follows the file's folder wherever that is moved. It may be nil.
	folder *os.Root
	// name is that of the file within its folder.
	name string
	// writer has one connection, so that writers queue in this process rather than poll for SQLite's lock.
	writer  *sql.DB
	readers *sql.DB
	unlock  func() error // It is nil if the journal is only read.
	// scratch is the folder of the migrated copy that readers use, if any.
	scratch string
	// turn makes loads and runs take turns.
	turn sync.Mutex
	// run is the one in progress, if any.
	run atomic.Pointer[run]
}

// Open claims the journal at path and brings its format up to date. A missing or empty file becomes a new one.
func Open(path string) (*Journal, error) {
	unlock, err := lock(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	target := resolve(path)
	j := &Journal{path: path, unlock: unlock, name: filepath.Base(target)}
	j.folder, _ = os.OpenRoot(filepath.Dir(target)) // Without it, a folder that was moved counts as deleted.
	// Without temp_store, each commit would make a temporary file to undo statements with.
	j.writer, err = OpenDB(path, "rwc", "temp_store(MEMORY)")
	if err == nil {
		err = migrate(j.writer, migrations)
	}
	return j.opened(path, err)
}

// OpenReadOnly opens a journal without claiming it. One in an older format is read through a migrated copy,
// since an older release may be running it.
func OpenReadOnly(path string) (*Journal, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	j := &Journal{path: path}
	var err error
	j.writer, err = OpenDB(path, "rw", "temp_store(MEMORY)")
	if err != nil {
		return nil, err
	}
	version, err := schemaVersion(j.writer, len(migrations))
	switch {
	case err == nil && version == 0:
		err = ErrForeign
	case err == nil && version < len(migrations):
		path, err = j.migratedCopy()
	}
	return j.opened(path, err)
}

func (j *Journal) migratedCopy() (path string, err error) {
	j.scratch, err = os.MkdirTemp("", "sluice-journal")
	if err != nil {
		return "", err
	}
	path = filepath.Join(j.scratch, "copy.db")
	if err := j.CopyTo(path); err != nil {
		return "", err
	}
	migrated, err := Open(path)
	if err != nil {
		return "", err
	}
	return path, migrated.Close()
}

// opened completes or, after an error, undoes the opening. ReadFrom is the file for the readers.
func (j *Journal) opened(readFrom string, err error) (*Journal, error) {
	if err == nil {
		j.readers, err = OpenDB(readFrom, "rw")
	}
	if err == nil {
		j.readers.SetMaxOpenConns(0)
		j.file, err = os.Stat(j.path)
	}
	if err == nil {
		return j, nil
	}
	j.Close()
	if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code() == sqlite3.SQLITE_NOTADB {
		err = ErrForeign
	}
	return nil, fmt.Errorf("%s: %w", j.path, err)
}

// CopyTo writes the whole database, as of one moment, to a new file.
func (j *Journal) CopyTo(path string) error {
	_, err := j.writer.Exec(`VACUUM INTO ?`, path)
	return err
}

// CheckPlace returns a [*MovedError] if the journal's path no longer leads to it.
func (j *Journal) CheckPlace() error {
	now, err := os.Stat(j.path)
	if errors.Is(err, os.ErrNotExist) || err == nil && !os.SameFile(now, j.file) {
		return &MovedError{Path: j.path}
	}
	return nil
}

// movedWithFolder reports whether a journal that its path no longer leads to is still in its folder.
func (j *Journal) movedWithFolder() bool {
	if j.folder == nil {
		return false
	}
	now, err := j.folder.Stat(j.name)
	return err == nil && os.SameFile(now, j.file)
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
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(abs), "/")}
	uri.RawQuery = query.Encode()
	db, err := sql.Open("sqlite", uri.String())
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return db, err
}

// Path returns the path that the journal was opened by.
func (j *Journal) Path() string { return j.path }

func (j *Journal) readOnly() bool { return j.unlock == nil }

// UseLargePages suits an empty journal to vectors, of which the usual page holds two and stays a quarter empty.
// Other jobs keep the usual size, since each commit writes whole pages.
func (j *Journal) UseLargePages() error {
	_, err := j.writer.Exec(`PRAGMA journal_mode = DELETE; PRAGMA page_size = 65536; VACUUM; PRAGMA journal_mode = WAL`)
	return err
}

// DB returns the handle through which the journal is written, so its transactions must be short.
func (j *Journal) DB() *sql.DB { return j.writer }

// Close closes the file. If that was moved while it was claimed, Close writes it again from the open
// connection, and returns a [*MovedError].
func (j *Journal) Close() error {
	var errs []error
	if j.readers != nil {
		errs = append(errs, j.readers.Close())
	}
	if j.unlock != nil && j.file != nil && j.CheckPlace() != nil {
		errs = append(errs, j.restore())
	} else if j.writer != nil {
		errs = append(errs, j.writer.Close())
	}
	if j.unlock != nil {
		errs = append(errs, j.unlock())
	}
	if j.folder != nil {
		errs = append(errs, j.folder.Close())
	}
	if j.scratch != "" {
		errs = append(errs, os.RemoveAll(j.scratch))
	}
	return errors.Join(errs...)
}

// restore closes the writer of a journal that was moved.
func (j *Journal) restore() error {
	moved := &MovedError{Path: j.path}
	// The log keeps the old name. Emptying it completes a renamed file, and keeps it from being applied to the copy.
	_, checkpointErr := j.writer.Exec(`PRAGMA wal_checkpoint(TRUNCATE)`)
	if j.movedWithFolder() { // So did the log, so nothing is missing even if it could not be emptied.
		moved.WithFolder = true
		return errors.Join(moved, j.writer.Close())
	}
	copied := fmt.Sprint(j.path, ".", os.Getpid(), ".restored")
	folderErr := os.MkdirAll(filepath.Dir(j.path), 0o750)
	if err := errors.Join(folderErr, j.CopyTo(copied), j.writer.Close()); err != nil {
		return fmt.Errorf("%w, and cannot be written again: %w", moved, err)
	}
	moved.Restored = copied
	if checkpointErr == nil && os.Link(copied, j.path) == nil { // Unlike a rename, this replaces nothing.
		moved.Restored = j.path
		os.Remove(copied)
	}
	return moved
}

// transact runs f in a transaction, which it commits if f succeeds.
func transact(db *sql.DB, f func(*sql.Tx) error) error {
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
