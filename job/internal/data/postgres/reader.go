package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice/sluice/job/internal/data/table"
)

type reader struct {
	conn   *pgx.Conn
	result *pgconn.ResultReader
	header *table.Header
	types  []columnType
	row    table.Row
}

// Query streams the rows of one statement, in a read-only transaction. ctx
// governs the reading too.
func Query(ctx context.Context, address, query string, need []string) (table.Reader, error) {
	conn, server, err := Connect(ctx, address)
	if err != nil {
		return nil, err
	}
	r := &reader{conn: conn}
	if err := r.start(ctx, server.Setup, query, need); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *reader) start(ctx context.Context, setup, query string, need []string) error {
	if _, err := r.conn.Exec(ctx, "BEGIN READ ONLY; "+setup); err != nil {
		return err
	}
	// The server refuses to prepare several statements, so none can end the transaction first.
	statement, err := r.conn.PgConn().Prepare(ctx, "", query, nil)
	if err != nil {
		return fmt.Errorf("the query failed: %w", err)
	}
	if len(statement.Fields) == 0 {
		return table.Fault(table.ErrOption, 0, "give {option} a SELECT", "the query returns no columns").
			WithOption("query")
	}
	r.types, err = describe(ctx, r.conn, statement.Fields)
	if err != nil {
		return err
	}
	var names []string
	var types []table.Type
	for i, field := range statement.Fields {
		names = append(names, field.Name)
		types = append(types, r.types[i].Type)
	}
	r.header, err = table.NewTypedHeader(names, types, need)
	if err != nil {
		return err
	}
	r.result = r.conn.PgConn().ExecParams(ctx, query, nil, nil, nil, nil)
	return nil
}

func (r *reader) Header() *table.Header { return r.header }

func (r *reader) Read() (table.Row, error) {
	if !r.result.NextRow() {
		if _, err := r.result.Close(); err != nil {
			return table.Row{}, fmt.Errorf("the query failed: %w", err)
		}
		return table.Row{}, io.EOF
	}
	r.row.Line++
	r.row.Cells = r.row.Cells[:0]
	for i, value := range r.result.Values() {
		r.row.Cells = append(r.row.Cells, r.types[i].cell(r.conn.TypeMap(), value))
	}
	r.header.Complete(&r.row)
	return r.row, table.CheckSize(r.row)
}

// Close ends the connection, and with it the transaction and an unfinished query.
func (r *reader) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return r.conn.Close(ctx)
}
