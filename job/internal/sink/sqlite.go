package sink

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"strconv"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/data/table"
)

const (
	// rowid holds a row's position, so the table needs no column for it and reads in order.
	rowid = "_rowid_"
	// floatDigits is how many decimal digits a number in SQLite is sure to keep.
	floatDigits = 15

	// stampTable keeps a SQLite file's stamps, under the name of a table or the hash of a file.
	stampTable = `CREATE TABLE IF NOT EXISTS sluice_stamps (name TEXT PRIMARY KEY, stamp TEXT NOT NULL) WITHOUT ROWID`
)

// sqliteTypes has the scalars that are not stored as TEXT.
var sqliteTypes = map[table.Scalar]string{
	table.IntegerScalar:   "INTEGER",
	table.FloatScalar:     "REAL",
	table.BooleanScalar:   "BOOLEAN",
	table.DateScalar:      "DATE",
	table.ClockScalar:     "TIME",
	table.TimestampScalar: "TIMESTAMP",
	table.InstantScalar:   "TIMESTAMP",
	table.BytesScalar:     "BLOB",
	table.VectorScalar:    "BLOB",
}

type sqliteDialect struct {
	db   *sql.DB
	name string // not quoted
	file string // empty in a journal
}

// InJournal returns a table in a journal's own file.
func InJournal(journal *engine.Journal, name string) *Table {
	t := sqliteTable(sqliteDialect{db: journal.DB(), name: name}, func() error { return nil })
	t.inJournal = true
	return t
}

// OpenSQLite returns a table in another SQLite file, which is new or holds
// results already.
func OpenSQLite(path, name string) (*Table, error) {
	db, err := engine.OpenDB(path, "rwc")
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		if _, err := db.Exec(`SELECT 1 FROM sluice_stamps`); err != nil {
			return nil, errors.Join(foreignFile(), db.Close())
		}
	}
	t := sqliteTable(sqliteDialect{db: db, name: name, file: path}, db.Close)
	t.file = path
	return t, nil
}

func sqliteTable(d sqliteDialect, closeDB func() error) *Table {
	return &Table{dialect: d, close: closeDB, name: quoteName(d.name), companion: quoteName(d.companion())}
}

func (d sqliteDialect) companion() string { return "sluice_written_" + d.name }

// claim has nothing to do in a journal, which has only one run at a time.
func (d sqliteDialect) claim(context.Context) (func() error, error) {
	if d.file == "" {
		return nil, nil
	}
	return engine.Claim(d.file + "." + url.PathEscape(strings.ToLower(d.name)) + ".table")
}

// A querier is a database or a transaction.
type querier interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

func hasTable(ctx context.Context, db querier, name string) (exists bool, err error) {
	const query = `SELECT count(*) FROM sqlite_schema WHERE name = ? COLLATE NOCASE`
	err = db.QueryRowContext(ctx, query, name).Scan(&exists)
	return exists, err
}

// readStamp returns "" if there is none.
func readStamp(ctx context.Context, db querier, name string) (stamp string, err error) {
	exists, err := hasTable(ctx, db, "sluice_stamps")
	if err != nil || !exists {
		return "", err
	}
	err = db.QueryRowContext(ctx, `SELECT ifnull(max(stamp), '') FROM sluice_stamps WHERE name = ?`, name).Scan(&stamp)
	return stamp, err
}

func writeStamp(ctx context.Context, db querier, name, stamp string) error {
	if _, err := db.ExecContext(ctx, stampTable); err != nil {
		return err
	}
	_, err := db.ExecContext(ctx, `INSERT OR REPLACE INTO sluice_stamps VALUES (?, ?)`, name, stamp)
	return err
}

// begin does not hand ctx to the transaction. Cancelling would then close the
// connection, through which the journal saves its answers.
func (d sqliteDialect) begin(context.Context) (*sql.Tx, error) { return d.db.Begin() }

// lock has nothing to do, because a transaction locks the whole file.
func (sqliteDialect) lock(context.Context, *sql.Tx) error { return nil }

func (sqliteDialect) rowLock() string { return "" }

func (d sqliteDialect) inspect(ctx context.Context, tx *sql.Tx) (c catalog, err error) {
	c.exists, err = hasTable(ctx, tx, d.name)
	if err != nil || !c.exists {
		return c, err
	}
	c.hasCompanion, err = hasTable(ctx, tx, d.companion())
	if err != nil {
		return c, err
	}
	c.stamp, err = readStamp(ctx, tx, d.name)
	if err != nil {
		return c, err
	}
	var column storedColumn
	const query = `SELECT name, upper(type), ifnull(dflt_value, '') FROM pragma_table_info(?)`
	targets := []any{&column.name, &column.typeName, &column.byDefault}
	err = eachRow(ctx, tx, query, []any{d.name}, targets, func() error {
		c.columns = append(c.columns, column)
		return nil
	})
	return c, err
}

func (d sqliteDialect) create(ctx context.Context, tx *sql.Tx, definitions string, _ []string) (string, error) {
	return rowid, exec(ctx, tx, "CREATE TABLE %s (%s)", quoteName(d.name), definitions)
}

func (d sqliteDialect) setStamp(ctx context.Context, tx *sql.Tx, stamp string) error {
	// VACUUM renumbers the rows of a table that has no index, so it gets an empty one.
	if err := d.index(ctx, tx, "INDEX", "(0 + 0) WHERE 0", "tbl_name = ?1"); err != nil {
		return err
	}
	return writeStamp(ctx, tx, d.name, stamp)
}

func (d sqliteDialect) indexKey(ctx context.Context, tx *sql.Tx, column string) error {
	return d.index(ctx, tx, "UNIQUE INDEX", "("+quoteName(column)+")", "tbl_name = ?1 AND name GLOB 'sluice_unique*'")
}

func (d sqliteDialect) indexCompanion(ctx context.Context, tx *sql.Tx, kind, definition string) error {
	d.name = d.companion()
	return d.index(ctx, tx, "INDEX", definition, "tbl_name = ?1 AND sql LIKE '%("+kind+")%'")
}

// index creates an index, unless the schema has one that meets a condition on
// the table's name. The name is random, since a renamed table keeps its indexes.
func (d sqliteDialect) index(ctx context.Context, tx *sql.Tx, kind, definition, condition string) error {
	var exists bool
	var suffix string
	query := `SELECT count(*) > 0, lower(hex(randomblob(4))) FROM sqlite_schema WHERE type = 'index' AND ` + condition
	err := tx.QueryRowContext(ctx, query, d.name).Scan(&exists, &suffix)
	if err != nil || exists {
		return err
	}
	name := "sluice_" + strings.ToLower(strings.ReplaceAll(kind, " ", "_")) + "_" + suffix
	return exec(ctx, tx, "CREATE %s %s ON %s %s", kind, name, quoteName(d.name), definition)
}

func (sqliteDialect) fit(name string) string {
	if strings.EqualFold(name, rowid) {
		return "sluice" + name
	}
	return withoutNUL(name)
}

func (sqliteDialect) sameName(a, b string) bool { return strings.EqualFold(a, b) }

func (sqliteDialect) positionOf([]string) string { return rowid }

// typeName keeps a long decimal as text, because SQLite would round it.
func (sqliteDialect) typeName(_ context.Context, _ *sql.Tx, t table.Type) (string, error) {
	name, known := sqliteTypes[t.Scalar]
	switch {
	case t.List:
	case t.Scalar == table.DecimalScalar && t.Precision > 0 && t.Precision <= floatDigits:
		return fmt.Sprintf("DECIMAL(%d,%d)", t.Precision, t.Scale), nil
	case known:
		return name, nil
	}
	return "TEXT", nil
}

// holds is false only where SQLite would turn text such as 007 into a number.
func (sqliteDialect) holds(stored, wanted string) bool {
	return wanted != "TEXT" || stored == "TEXT" || stored == "BLOB"
}

func (sqliteDialect) encode(cell table.Cell, t table.Type, _ string) (any, bool) {
	switch {
	case cell.IsNull():
		return nil, false
	case t.List || !t.Holds(cell):
	case t.Scalar == table.VectorScalar || t.Scalar == table.BytesScalar:
		return cell.Bytes(), false
	case t.Scalar == table.BooleanScalar && cell.Value == "true":
		return int64(1), false
	case t.Scalar == table.BooleanScalar:
		return int64(0), false
	case t.Scalar == table.IntegerScalar:
		n, _ := strconv.ParseInt(cell.Value, 10, 64) // Holds has checked it.
		return n, false
	case t.Scalar == table.FloatScalar:
		// SQLite would store NaN as null.
		if n, _ := strconv.ParseFloat(cell.Value, 64); !math.IsNaN(n) {
			return n, false
		}
	}
	return cell.Value, false
}

func (sqliteDialect) bytes(data []byte) string { return fmt.Sprintf("x'%x'", data) }

// stored hides the declared type, for which the driver would parse a date.
func (sqliteDialect) stored(column string) string { return "+" + column }

func (sqliteDialect) vector(value any) (string, error) {
	packed, ok := value.([]byte)
	if !ok {
		return "", errors.New("it is not a BLOB")
	}
	return string(packed), nil
}

func (sqliteDialect) insert(_ context.Context, tx *sql.Tx, head, tail string, width int, values []any) error {
	inserter := engine.NewInserter(tx, head, width, tail)
	for ; len(values) > 0; values = values[width:] {
		if err := inserter.Add(values[:width]...); err != nil {
			return err
		}
	}
	return inserter.Flush()
}

// keys passes the keys as JSON, in which a BLOB is a list that holds its hex.
// The plus takes away any affinity, so that the key column's own applies.
func (sqliteDialect) keys(keys []any, _ string) (string, any) {
	items := make([]any, len(keys))
	for i, key := range keys {
		items[i] = key
		if data, ok := key.([]byte); ok {
			items[i] = []string{fmt.Sprintf("%x", data)}
		}
	}
	list, _ := json.Marshal(items) // It holds only strings and numbers.
	const relation = `(SELECT key AS n, +iif(type = 'array', unhex(value ->> 0), value) AS key FROM json_each(?))`
	return relation, string(list)
}

// transient holds while another program has the file locked, or the disk is full.
func (sqliteDialect) transient(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return false
	}
	code := failure.Code() & 0xff // The higher bits only give details.
	return code == sqlite3.SQLITE_BUSY || code == sqlite3.SQLITE_FULL
}
