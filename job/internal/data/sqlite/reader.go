// Package sqlite reads the rows of a query on a SQLite file.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	_ "modernc.org/sqlite" // It registers the driver.

	"github.com/sluice/sluice/job/internal/data/table"
)

// Signature is how every SQLite file starts.
const Signature = "SQLite format 3\x00"

// declaredScalars finds the meaning of a column's declared type. SQLite takes
// any words for one, and the first of these that occurs among them decides.
var declaredScalars = []struct {
	word   string
	scalar table.Scalar
}{
	{"BOOL", table.BooleanScalar},
	{"INT", table.IntegerScalar},
	{"CHAR", table.TextScalar}, {"CLOB", table.TextScalar}, {"TEXT", table.TextScalar},
	{"BLOB", table.BytesScalar},
	{"REAL", table.FloatScalar}, {"FLOAT", table.FloatScalar}, {"DOUBLE", table.FloatScalar},
	{"DATETIME", table.TimestampScalar}, {"TIMESTAMP", table.TimestampScalar},
	{"DATE", table.DateScalar}, {"TIME", table.ClockScalar},
}

// A column follows what SQLite really holds, which can differ from what it declares.
type column struct {
	declared table.Type
	misfit   bool
	guess    table.Guess
}

type reader struct {
	db      *sql.DB
	rows    *sql.Rows
	header  *table.Header
	columns []column
	values  []any
	targets []any // pointers to values
	row     table.Row
}

// Query streams the rows of one SELECT, and cannot change the file. Without a
// query, it reads the only table that the file has. ctx governs the reading too.
func Query(ctx context.Context, path, query string, need []string) (table.Reader, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	uri := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: "mode=ro&_pragma=query_only(1)&_pragma=busy_timeout(30000)",
	}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	r := &reader{db: db}
	if err := r.start(ctx, query, need); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// terminator matches the semicolon that ends a statement, and comments after it.
var terminator = regexp.MustCompile(`;(\s|;|--[^\n']*)*$`)

func (r *reader) start(ctx context.Context, query string, need []string) (err error) {
	if query == "" {
		query, err = r.onlyTable(ctx)
		if err != nil {
			return err
		}
	}
	// The line break ends a comment that the query may end in.
	query = "(" + terminator.ReplaceAllString(query, "") + "\n)"
	if err := r.describe(ctx, query, need); err != nil {
		return err
	}

	// The driver rewrites the text of a column that is declared as a date. A
	// unary plus hides the declaration and leaves the value as it is.
	r.values = make([]any, len(r.columns))
	var aliases []string
	for i := range r.values {
		aliases = append(aliases, "c"+strconv.Itoa(i))
		r.targets = append(r.targets, &r.values[i])
	}
	r.rows, err = r.db.QueryContext(ctx, fmt.Sprintf("WITH sluice_input (%s) AS %s SELECT +%s FROM sluice_input",
		strings.Join(aliases, ", "), query, strings.Join(aliases, ", +")))
	return failed(err)
}

func failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the query failed: %w", err)
}

// onlyTable returns a query for the file's one table.
func (r *reader) onlyTable(ctx context.Context) (string, error) {
	var list string
	err := r.db.QueryRowContext(ctx, `SELECT json_group_array(name) FROM sqlite_schema WHERE type IN ('table', 'view')
		AND name NOT GLOB 'sqlite_*' AND name NOT GLOB 'sluice_*'`).Scan(&list)
	if err != nil {
		return "", err
	}
	var names []string
	items, _ := table.JSONCell(list).Items()
	for _, item := range items {
		names = append(names, item.Value)
	}
	switch len(names) {
	case 0:
		return "", table.Fault(table.ErrEmpty, 0, "check that it is the right file", "the database has no table")
	case 1:
		return `SELECT * FROM "` + strings.ReplaceAll(names[0], `"`, `""`) + `"`, nil
	}
	return "", table.Fault(table.ErrOption, 0, "choose the rows with {option}, such as 'SELECT * FROM name'",
		"the database has the tables %s", table.List(names)).WithOption("query")
}

// describe finds a query's columns without running it.
func (r *reader) describe(ctx context.Context, query string, need []string) error {
	rows, err := r.db.QueryContext(ctx, "SELECT * FROM "+query+" LIMIT 0")
	if err != nil {
		return fmt.Errorf("the query must be one SELECT: %w", err)
	}
	defer rows.Close()
	described, err := rows.ColumnTypes()
	if err != nil {
		return failed(err)
	}
	var names []string
	var types []table.Type
	for _, c := range described {
		var t table.Type
		for _, d := range declaredScalars {
			if strings.Contains(strings.ToUpper(c.DatabaseTypeName()), d.word) {
				t.Scalar = d.scalar
				break
			}
		}
		names = append(names, c.Name())
		types = append(types, t)
		r.columns = append(r.columns, column{declared: t, misfit: t.Scalar == table.UntypedScalar})
	}
	r.header, err = table.NewTypedHeader(names, types, need)
	return err
}

func (r *reader) Header() *table.Header { return r.header }

func (r *reader) Read() (table.Row, error) {
	if !r.rows.Next() {
		if err := r.rows.Err(); err != nil {
			return table.Row{}, failed(err)
		}
		return table.Row{}, io.EOF
	}
	if err := r.rows.Scan(r.targets...); err != nil {
		return table.Row{}, failed(err)
	}
	r.row.Line++
	r.row.Cells = r.row.Cells[:0]
	for i, value := range r.values {
		c := &r.columns[i]
		cell := c.cell(value)
		c.guess.Add(cell)
		c.misfit = c.misfit || !c.declared.Holds(cell)
		if c.misfit {
			r.header.Types[i] = c.guess.Type
		}
		r.row.Cells = append(r.row.Cells, cell)
	}
	r.header.Complete(&r.row)
	return r.row, table.CheckSize(r.row)
}

func (c *column) cell(value any) table.Cell {
	switch v := value.(type) {
	case int64:
		if c.declared.Scalar == table.BooleanScalar && (v == 0 || v == 1) {
			return table.Cell{Kind: table.JSON, Value: strconv.FormatBool(v == 1)}
		}
		return table.Cell{Kind: table.JSON, Value: strconv.FormatInt(v, 10)}
	case float64:
		cell := table.FloatCell(v, 64)
		if cell.Kind == table.JSON && !strings.ContainsAny(cell.Value, ".e") {
			cell.Value += ".0" // SQLite writes it so too, which keeps it apart from an integer.
		}
		return cell
	case []byte:
		return table.BytesCell(v)
	case string:
		cell := table.TextCell(v)
		if c.declared.Scalar.IsTime() && c.declared.Holds(cell) {
			cell.Kind = table.Time
		}
		return cell
	}
	return table.Cell{Kind: table.Null}
}

func (r *reader) Close() error {
	if r.rows != nil {
		r.rows.Close() // Read has reported its error.
	}
	return r.db.Close()
}
