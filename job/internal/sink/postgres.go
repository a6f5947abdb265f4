package sink

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/engine"

	"github.com/cespare/xxhash/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sluice/sluice/job/internal/data/postgres"
	"github.com/sluice/sluice/job/internal/data/table"
)

const (
	maxNameBytes = 63
	// statementValues stays well under the 65,535 arguments that a statement can have.
	statementValues  = 16_000
	positionColumn   = "sluice_row"
	lockNotAvailable = "55P03"
)

// postgresDialect keeps a row's position in a column, and the stamp in the table's comment.
type postgresDialect struct {
	db              *sql.DB
	name, companion string // quoted
	schema, own     string // not quoted; the schema may be empty
	setup           string // the statements that start a transaction
}

// OpenPostgres connects to a server. The table's name may start with a schema's.
func OpenPostgres(ctx context.Context, url, name string) (*Table, error) {
	conn, server, err := postgres.Connect(ctx, url)
	if err != nil {
		return nil, err
	}
	conn.Close(ctx) // It has shown that the server can be reached.
	db := stdlib.OpenDB(*server.Config)
	db.SetMaxOpenConns(2) // One holds the claim.

	parts := strings.SplitN(name, ".", 2)
	own := parts[len(parts)-1]
	d := postgresDialect{db: db, name: pgx.Identifier(parts).Sanitize()}
	parts[len(parts)-1] = "sluice_written_" + own
	if len(parts[len(parts)-1]) > maxNameBytes {
		parts[len(parts)-1] = fmt.Sprintf("sluice_written_%x", xxhash.Sum64String(own))
	}
	d.companion = pgx.Identifier(parts).Sanitize()
	d.schema, d.own = strings.Join(parts[:len(parts)-1], ""), own
	// Cells are compared as text, which must not depend on the time zone.
	d.setup = server.Setup + `; SET LOCAL timezone = 'UTC'; SET LOCAL lock_timeout = '1min'`
	return &Table{dialect: d, name: d.name, companion: d.companion, close: db.Close}, nil
}

func (d postgresDialect) begin(ctx context.Context) (*sql.Tx, error) {
	return d.beginWith(ctx, fmt.Sprintf("SELECT pg_advisory_xact_lock(%d)", xxhash.Sum64String(d.own)>>1))
}

func (d postgresDialect) beginWith(ctx context.Context, statement string) (*sql.Tx, error) {
	tx, err := d.db.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	if _, err := tx.ExecContext(ctx, d.setup+"; "+statement); err != nil {
		_ = tx.Rollback() // The first error says more.
		return nil, err
	}
	return tx, nil
}

// claim holds a lock in a transaction that stays open, since a pooler would share a session's lock among its clients.
// The transaction has no snapshot, so it holds up no vacuum.
func (d postgresDialect) claim(ctx context.Context) (func() error, error) {
	// The patience lets the server notice that a run was killed.
	tx, err := d.beginWith(context.WithoutCancel(ctx), `SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
		SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL lock_timeout = '2s'`)
	if err != nil {
		return nil, err
	}
	const lock = `SELECT pg_advisory_xact_lock(hashtext(coalesce(nullif($1, ''), current_schema())), hashtext($2))`
	_, err = tx.ExecContext(ctx, lock, d.schema, d.own)
	if server, answered := errors.AsType[*pgconn.PgError](err); answered && server.Code == lockNotAvailable {
		err = engine.ErrLocked
	}
	if err == nil { // The server keeps a statement with arguments, and its snapshot, until the next one.
		err = exec(ctx, tx, "SELECT")
	}
	if err != nil {
		return nil, errors.Join(err, tx.Rollback())
	}
	return tx.Rollback, nil
}

func (d postgresDialect) inspect(ctx context.Context, tx *sql.Tx) (c catalog, err error) {
	err = tx.QueryRowContext(ctx, `SELECT to_regclass($1) IS NOT NULL, to_regclass($2) IS NOT NULL,
		coalesce(obj_description(to_regclass($1), 'pg_class'), '')`,
		d.name, d.companion).Scan(&c.exists, &c.hasCompanion, &c.stamp)
	if err != nil || !c.exists {
		return c, err
	}
	var column storedColumn
	const query = `SELECT attname, format_type(atttypid, atttypmod), coalesce(pg_get_expr(adbin, adrelid), '')
		FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
		WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum`
	targets := []any{&column.name, &column.typeName, &column.byDefault}
	err = eachRow(ctx, tx, query, []any{d.name}, targets, func() error {
		c.columns = append(c.columns, column)
		return nil
	})
	return c, err
}

// lock lets users read the table, but not write it.
func (d postgresDialect) lock(ctx context.Context, tx *sql.Tx) error {
	return exec(ctx, tx, "LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE", d.name)
}

func (postgresDialect) rowLock() string { return "FOR UPDATE OF t" }

func (d postgresDialect) create(ctx context.Context, tx *sql.Tx, definitions string, columns []string) (string, error) {
	position := d.positionOf(columns)
	return position, exec(ctx, tx, "CREATE TABLE %s (%s, %s bigint PRIMARY KEY)",
		d.name, definitions, quoteName(position))
}

// setStamp lets the server quote the stamp, because COMMENT takes no argument.
func (d postgresDialect) setStamp(ctx context.Context, tx *sql.Tx, stamp string) error {
	var literal string
	if err := tx.QueryRowContext(ctx, "SELECT quote_literal($1::text)", stamp).Scan(&literal); err != nil {
		return err
	}
	return exec(ctx, tx, "COMMENT ON TABLE %s IS %s", d.name, literal)
}

func (d postgresDialect) indexKey(ctx context.Context, tx *sql.Tx, column string) error {
	var exists bool
	err := tx.QueryRowContext(ctx, `SELECT count(*) > 0 FROM pg_index
		JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
		WHERE indrelid = to_regclass($1) AND indisunique AND indnkeyatts = 1 AND indpred IS NULL AND attname = $2`,
		d.name, column).Scan(&exists)
	if err != nil || exists {
		return err
	}
	return exec(ctx, tx, "ALTER TABLE %s ADD UNIQUE (%s)", d.name, quoteName(column))
}

func (d postgresDialect) indexCompanion(ctx context.Context, tx *sql.Tx, kind, definition string) error {
	var exists bool
	err := tx.QueryRowContext(ctx, `SELECT count(*) > 0 FROM pg_index
		JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
		WHERE indrelid = to_regclass($1) AND attname = $2`, d.companion, kind).Scan(&exists)
	if err != nil || exists {
		return err
	}
	return exec(ctx, tx, "CREATE INDEX ON %s %s", d.companion, definition)
}

// systemColumns are in every table.
var systemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}

func (postgresDialect) fit(name string) string {
	name = withoutNUL(name)
	if slices.Contains(systemColumns, name) {
		return "sluice_" + name
	}
	if name == "" {
		return "column" // JSON allows an empty key.
	}
	return strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], "")
}

func (postgresDialect) sameName(a, b string) bool { return a == b }

func (postgresDialect) positionOf(columns []string) string {
	taken := map[string]bool{}
	for _, name := range columns {
		taken[strings.ToLower(name)] = true
	}
	return freeName(positionColumn, taken, nil)
}

// typeName prefers the type that a column had in its source, and pgvector's
// for a vector, where this database has them.
func (postgresDialect) typeName(ctx context.Context, tx *sql.Tx, t table.Type) (string, error) {
	var row *sql.Row
	switch {
	case t.Scalar == table.VectorScalar:
		row = tx.QueryRowContext(ctx, `SELECT max(format_type(t.oid, -1)) FROM pg_extension e
			JOIN pg_type t ON t.typnamespace = e.extnamespace WHERE e.extname = 'vector' AND t.typname = 'vector'`)
	case t.Postgres != "" && t.Precision == 0:
		row = tx.QueryRowContext(ctx, `SELECT max(format_type(oid, -1)) FROM pg_type WHERE format_type(oid, -1) = $1`,
			t.Postgres)
	default:
		return postgres.TypeName(t), nil
	}
	var name sql.NullString
	if err := row.Scan(&name); err != nil || name.Valid {
		return name.String, err
	}
	return postgres.TypeName(t), nil
}

// widerTypes has, for a type, the others that keep all its values. Text keeps those of any.
var widerTypes = map[string][]string{
	"smallint": {"integer", "bigint", "numeric"},
	"integer":  {"bigint", "numeric"},
	"bigint":   {"numeric", "double precision"}, // A source without types may give whole numbers only.
	"real":     {"double precision"},
	"date":     {"timestamp without time zone"},
}

func (postgresDialect) holds(stored, wanted string) bool {
	return stored == "text" || stored == "numeric" && strings.HasPrefix(wanted, "numeric(") ||
		slices.Contains(widerTypes[wanted], stored)
}

func (postgresDialect) encode(cell table.Cell, t table.Type, typeName string) (any, bool) {
	if cell.IsNull() {
		return nil, false
	}
	// A user has given the type of JSON to a column whose texts are that.
	if t.Scalar == table.TextScalar && !t.List && strings.HasPrefix(typeName, "json") && table.ValidJSON(cell.Value) {
		cell.Kind = table.JSON
	}
	literal := postgres.Literal(cell, t, typeName)
	clean := withoutNUL(literal)
	return clean, len(clean) != len(literal)
}

func (postgresDialect) bytes(data []byte) string { return fmt.Sprintf(`decode('%x', 'hex')`, data) }

func (postgresDialect) stored(column string) string { return column + "::text" }

// vector reads pgvector's [1,2] and an array's {1,2}.
func (postgresDialect) vector(value any) (string, error) {
	text, _ := value.(string)
	var floats []float32
	if err := json.Unmarshal([]byte("["+strings.Trim(text, "[]{}")+"]"), &floats); err != nil {
		return "", err
	}
	packed, err := binary.Append(nil, binary.LittleEndian, floats)
	return string(packed), err
}

// insert leaves the arguments without types, so the server reads each as its column's.
func (postgresDialect) insert(ctx context.Context, tx *sql.Tx, head, tail string, width int, values []any) error {
	for chunk := range slices.Chunk(values, max(statementValues/width, 1)*width) {
		query := []byte(head + " VALUES (")
		for i := range chunk {
			if i > 0 && i%width == 0 {
				query = append(query, "),("...)
			} else if i > 0 {
				query = append(query, ',')
			}
			query = strconv.AppendInt(append(query, '$'), int64(i+1), 10)
		}
		if _, err := tx.ExecContext(ctx, string(query)+") "+tail, chunk...); err != nil {
			return err
		}
	}
	return nil
}

func (postgresDialect) keys(keys []any, typeName string) (string, any) {
	texts := make([]string, len(keys))
	for i, key := range keys {
		texts[i], _ = key.(string)
	}
	const relation = `(SELECT n - 1 AS n, key::%s AS key FROM unnest($1::text[]) WITH ORDINALITY AS u (key, n))`
	return fmt.Sprintf(relation, typeName), texts
}

// passingCodes start the codes that mean: connection, deadlock, lack of
// resources, a lock that is held, shutdown.
var passingCodes = []string{"08", "40", "53", lockNotAvailable, "57"}

// lostConnection has the forms in which the drivers report one.
var lostConnection = []error{
	driver.ErrBadConn, pgconn.ErrConnClosed, sql.ErrTxDone, io.EOF, io.ErrUnexpectedEOF, context.DeadlineExceeded,
}

func (postgresDialect) transient(err error) bool {
	if server, answered := errors.AsType[*pgconn.PgError](err); answered {
		return slices.ContainsFunc(passingCodes, func(code string) bool { return strings.HasPrefix(server.Code, code) })
	}
	_, network := errors.AsType[net.Error](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	return network || connecting || slices.ContainsFunc(lostConnection, func(e error) bool { return errors.Is(err, e) })
}
