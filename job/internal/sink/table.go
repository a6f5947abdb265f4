package sink

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/problem"

	"github.com/sluice/sluice/job/internal/data/table"
)

// A Table is a table of results in a database. Each row has a position: its
// place in the input or, with a key, in the order of arrival.
//
// Beside it stands a companion table, with hashes of what was last written into
// each row. A cell that differs from its hash was changed by a user.
type Table struct {
	dialect dialect
	// The names of the table and its companion are quoted.
	name, companion string
	close           func() error
	// file is the path of a SQLite file other than the journal, or "".
	file      string
	inJournal bool
	// release ends the claim.
	release func() error
	// mirror is set once the table is open.
	mirror *mirror
}

// A dialect is what differs between databases.
type dialect interface {
	// begin starts a transaction that no other job's transaction on the table overlaps.
	begin(context.Context) (*sql.Tx, error)
	// claim keeps other runs from the table until release is called. It returns [engine.ErrLocked] if one has it.
	claim(context.Context) (release func() error, err error)
	// lock keeps users from writing the table until the transaction ends.
	lock(context.Context, *sql.Tx) error
	// rowLock ends a SELECT, to do the same for the rows that it reads from t.
	rowLock() string
	inspect(context.Context, *sql.Tx) (catalog, error)
	// create creates the table, and returns what holds a row's position.
	create(ctx context.Context, tx *sql.Tx, definitions string, columns []string) (position string, err error)
	setStamp(ctx context.Context, tx *sql.Tx, stamp string) error
	// indexKey makes a column unique, if it is not yet.
	indexKey(ctx context.Context, tx *sql.Tx, column string) error

	// indexCompanion adds an index to the companion, unless it has one of that kind.
	indexCompanion(ctx context.Context, tx *sql.Tx, kind, definition string) error

	// fit makes a column's name acceptable.
	fit(name string) string
	sameName(a, b string) bool
	// positionOf returns what holds a row's position in a table that has these columns.
	positionOf(columns []string) string
	typeName(context.Context, *sql.Tx, table.Type) (string, error)
	// holds reports whether a column of one type keeps the values of another.
	holds(stored, wanted string) bool

	// encode returns the argument for a cell, and whether NUL characters were removed from it.
	encode(cell table.Cell, t table.Type, typeName string) (value any, cleaned bool)
	// bytes returns the literal for some bytes.
	bytes([]byte) string
	// stored returns an expression for a quoted column, whose value can be written back as it is.
	stored(column string) string
	// vector undoes encode for a vector that was read with stored.
	vector(value any) (string, error)
	// insert runs "head VALUES (...), ... tail" for rows of width values.
	insert(ctx context.Context, tx *sql.Tx, head, tail string, width int, values []any) error
	// keys returns a relation of the given keys, as key, and their indexes, as n. It takes one argument.
	keys(keys []any, typeName string) (relation string, argument any)

	// transient reports whether an error may pass by itself.
	transient(error) bool
}

// A catalog is what a database says about a table.
type catalog struct {
	exists, hasCompanion bool
	stamp                string
	columns              []storedColumn // without those that are computed
}

type storedColumn struct {
	name, typeName string
	byDefault      string // an expression, or ""
}

// isMissing reports whether the table's file does not exist, so that a look at it would make one.
func (t *Table) isMissing() bool {
	_, err := os.Stat(t.file)
	return t.file != "" && err != nil
}

// Claim implements [Sink].
func (t *Table) Claim(ctx context.Context) (err error) {
	t.release, err = t.dialect.claim(ctx)
	if errors.Is(err, engine.ErrLocked) {
		return problem.Invalidf("another run is writing it: %w", err).Hint("wait until that has ended")
	}
	return err
}

// Check implements [Sink].
func (t *Table) Check(ctx context.Context, job *engine.Job, layout Layout, opts Options) error {
	if t.isMissing() {
		return nil
	}
	status, err := job.Status()
	if err != nil {
		return err
	}
	m := newMirror(t, job, layout, opts)
	return t.transact(ctx, func(tx *sql.Tx) error {
		found, err := t.dialect.inspect(ctx, tx)
		if err != nil || !found.exists {
			return err
		}
		if m.stamp, err = parseStamp(found.stamp); err != nil {
			return err
		}
		if err := m.checkOwner(status); err != nil {
			return err
		}
		if err := m.checkNewKey(ctx, tx, found); err != nil {
			return err
		}
		if err := m.upgrade(ctx, tx, found, status); err != nil {
			return err
		}
		if m.stamp.Key == "" || !found.hasCompanion || t.inJournal {
			return nil
		}
		return t.indexRequests(ctx, tx)
	})
}

// Open creates the table, or readies one that [Table.Check] has accepted for the job's present rows and columns. It
// never drops the table, so views and grants stay. A table that is refused is as it was.
func (t *Table) Open(ctx context.Context, job *engine.Job, layout Layout, opts Options) error {
	status, err := job.Status()
	if err != nil {
		return err
	}
	t.mirror = newMirror(t, job, layout, opts)
	return t.transact(ctx, func(tx *sql.Tx) error { return t.mirror.open(ctx, tx, status) })
}

// Follow implements [Sink].
func (t *Table) Follow(ctx context.Context, last <-chan struct{}, patience time.Duration) (Report, error) {
	report, err := t.mirror.follow(ctx, last, patience)
	if err == nil {
		report.Unanswered, err = t.mirror.countUnanswered(ctx)
	}
	return report, err
}

// Close implements [Sink].
func (t *Table) Close() error {
	if t.release == nil {
		return t.close()
	}
	return errors.Join(t.release(), t.close())
}

// transact runs f in a transaction, which it commits if f succeeds.
func (t *Table) transact(ctx context.Context, f func(*sql.Tx) error) error {
	tx, err := t.dialect.begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It fails only after a commit, or when the database has rolled back.
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// createCompanion starts the companion anew. Its columns are the row's
// position, its [identity], a hash of all that was sent for it, the key of its
// request if that is answered, and the [fingerprint] of its stored cells.
func (t *Table) createCompanion(ctx context.Context, tx *sql.Tx) error {
	bytes, err := t.dialect.typeName(ctx, tx, table.Type{Scalar: table.BytesScalar})
	if err != nil {
		return err
	}
	integer, err := t.dialect.typeName(ctx, tx, table.Type{Scalar: table.IntegerScalar})
	if err != nil {
		return err
	}
	err = exec(ctx, tx, `DROP TABLE IF EXISTS %[1]s; CREATE TABLE %[1]s
		(position %[2]s PRIMARY KEY, identity %[2]s NOT NULL, sent %[2]s NOT NULL, request %[3]s, cells %[3]s NOT NULL)`,
		t.companion, integer, bytes)
	if err != nil {
		return err
	}
	return t.addAnswerColumns(ctx, tx)
}

// addAnswerColumns lets the companion of a keyed table keep each answer as the model gave it, and whether that is to
// be asked again. Format 2 lacked them.
func (t *Table) addAnswerColumns(ctx context.Context, tx *sql.Tx) error {
	return exec(ctx, tx, "ALTER TABLE %s ADD COLUMN answer text; ALTER TABLE %[1]s ADD COLUMN marked integer", t.companion)
}

// indexRequests makes a look at a keyed table cost no more than the rows that it finds. A table's first run has nothing
// to look up, and goes without, since an index on hashes slows the writing of many rows.
func (t *Table) indexRequests(ctx context.Context, tx *sql.Tx) error {
	if err := t.dialect.indexCompanion(ctx, tx, "request", "(request)"); err != nil {
		return err
	}
	return t.dialect.indexCompanion(ctx, tx, "marked", "(marked) WHERE marked = 1")
}

func (t *Table) writeCompanion(ctx context.Context, tx *sql.Tx, values []any) error {
	names := []string{"position", "identity", "sent", "request", "cells", "answer", "marked"}
	return t.upsert(ctx, tx, t.companion, names, values)
}

// upsert writes rows whose values follow one another. The first name is the primary key's.
func (t *Table) upsert(ctx context.Context, tx *sql.Tx, into string, names []string, values []any) error {
	var quoted, updates []string
	for _, name := range names {
		quoted = append(quoted, quoteName(name))
		updates = append(updates, quoteName(name)+" = excluded."+quoteName(name))
	}
	head := fmt.Sprintf("INSERT INTO %s (%s)", into, strings.Join(quoted, ", "))
	tail := fmt.Sprintf("ON CONFLICT (%s) DO UPDATE SET %s", quoted[0], strings.Join(updates[1:], ", "))
	return t.dialect.insert(ctx, tx, head, tail, len(names), values)
}

// exec runs statements that have no arguments. Names must be quoted already.
func exec(ctx context.Context, tx *sql.Tx, format string, parts ...any) error {
	_, err := tx.ExecContext(ctx, fmt.Sprintf(format, parts...))
	return err
}

// execInSavepoint runs a statement whose failure leaves the transaction usable.
func execInSavepoint(ctx context.Context, tx *sql.Tx, format string, parts ...any) (done bool, err error) {
	if err := exec(ctx, tx, "SAVEPOINT attempt"); err != nil {
		return false, err
	}
	if err := exec(ctx, tx, format, parts...); err != nil {
		return false, exec(ctx, tx, "ROLLBACK TO attempt")
	}
	return true, exec(ctx, tx, "RELEASE attempt")
}

// eachRow scans each row of a query into targets, and then calls use.
func eachRow(ctx context.Context, tx *sql.Tx, query string, args, targets []any, use func() error) error {
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if err := use(); err != nil {
			return err
		}
	}
	return rows.Err()
}

func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func withoutNUL(text string) string { return strings.ReplaceAll(text, "\x00", "") }
