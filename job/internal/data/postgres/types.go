package postgres

import (
	"context"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice/sluice/job/internal/data/table"
)

// scalars has the types that are more than text to us.
var scalars = map[uint32]table.Scalar{
	pgtype.Int2OID:        table.IntegerScalar,
	pgtype.Int4OID:        table.IntegerScalar,
	pgtype.Int8OID:        table.IntegerScalar,
	pgtype.Float4OID:      table.FloatScalar,
	pgtype.Float8OID:      table.FloatScalar,
	pgtype.NumericOID:     table.DecimalScalar,
	pgtype.BoolOID:        table.BooleanScalar,
	pgtype.DateOID:        table.DateScalar,
	pgtype.TimeOID:        table.ClockScalar,
	pgtype.TimestampOID:   table.TimestampScalar,
	pgtype.TimestamptzOID: table.InstantScalar,
	pgtype.UUIDOID:        table.UUIDScalar,
	pgtype.ByteaOID:       table.BytesScalar,
	pgtype.JSONOID:        table.JSONScalar,
	pgtype.JSONBOID:       table.JSONScalar,
}

// A columnType reads the text in which the server sends a column's values.
type columnType struct {
	table.Type
}

// describe looks up the types of a query's columns. A pseudo-type such as
// record gets no name, because no table can have a column of it.
func describe(ctx context.Context, conn *pgx.Conn, fields []pgconn.FieldDescription) ([]columnType, error) {
	var oids []int64
	for _, field := range fields {
		oids = append(oids, int64(field.DataTypeOID))
	}
	rows, _ := conn.Query(ctx, `
		SELECT CASE WHEN 'p' IN (t.typtype, item.typtype) THEN '' ELSE format_type(t.oid, -1) END,
			item.oid IS NOT NULL, coalesce(item.oid, t.oid)
		FROM unnest($1::oid[]) WITH ORDINALITY AS field (oid, n)
		JOIN pg_type t ON t.oid = field.oid
		LEFT JOIN pg_type item ON item.typarray = t.oid AND item.typdelim = ','
		ORDER BY field.n`, oids) // CollectRows reports the error.
	types, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (columnType, error) {
		var t columnType
		var oid uint32
		err := row.Scan(&t.Postgres, &t.List, &oid)
		t.Scalar = scalars[oid]
		if t.Scalar == table.UntypedScalar || t.List && t.Scalar == table.BytesScalar {
			t.Scalar = table.TextScalar
		}
		return t, err
	})
	for i := range types {
		// A numeric's modifier is its precision and scale in 16 bits each, plus 4.
		modifier := int(fields[i].TypeModifier) - 4
		precision, scale := modifier>>16, modifier&0xffff
		if types[i].Scalar == table.DecimalScalar && modifier > 0 && scale <= precision {
			types[i].Precision, types[i].Scale = precision, scale
		}
	}
	return types, err
}

func (t columnType) cell(types *pgtype.Map, value []byte) table.Cell {
	if value == nil {
		return table.Cell{Kind: table.Null}
	}
	if !t.List {
		return t.scalarCell(types, string(value))
	}
	var array pgtype.Array[pgtype.Text]
	if err := types.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, value, &array); err != nil {
		return table.TextCell(string(value))
	}
	items := make([]table.Cell, len(array.Elements))
	for i, element := range array.Elements {
		if element.Valid {
			items[i] = t.scalarCell(types, element.String)
		}
	}
	// An array of several dimensions becomes lists within a list, from the inside.
	for i := len(array.Dims) - 1; i > 0; i-- {
		var lists []table.Cell
		for list := range slices.Chunk(items, int(array.Dims[i].Length)) {
			lists = append(lists, table.ListCell(list))
		}
		items = lists
	}
	return table.ListCell(items)
}

// scalarCell returns Text for a value that only PostgreSQL has, such as the date "infinity".
func (t columnType) scalarCell(types *pgtype.Map, text string) table.Cell {
	switch t.Scalar {
	case table.IntegerScalar, table.FloatScalar, table.DecimalScalar, table.JSONScalar:
		return table.JSONCell(text)
	case table.BooleanScalar:
		return table.JSONCell(strconv.FormatBool(text == "t"))
	case table.DateScalar, table.ClockScalar, table.TimestampScalar:
		if _, _, ok := table.ParseTime(text); ok {
			return table.Cell{Kind: table.Time, Value: text}
		}
	case table.InstantScalar:
		// It is written in UTC, so that a prompt does not depend on the session's time zone.
		var instant pgtype.Timestamptz
		err := types.Scan(pgtype.TimestamptzOID, pgtype.TextFormatCode, []byte(text), &instant)
		if err == nil && instant.InfinityModifier == pgtype.Finite && instant.Time.Year() > 0 {
			return table.TimeCell(instant.Time, t.Scalar)
		}
	case table.BytesScalar:
		if data, err := hex.DecodeString(strings.TrimPrefix(text, `\x`)); err == nil {
			return table.BytesCell(data)
		}
	}
	return table.TextCell(text)
}

// typeNames has the type of a new column for each scalar. Unlike jsonb, json
// takes any text that JSON allows, \u0000 included.
var typeNames = map[table.Scalar]string{
	table.UntypedScalar:   "text",
	table.TextScalar:      "text",
	table.IntegerScalar:   "bigint",
	table.FloatScalar:     "double precision",
	table.DecimalScalar:   "numeric",
	table.BooleanScalar:   "boolean",
	table.DateScalar:      "date",
	table.ClockScalar:     "time without time zone",
	table.TimestampScalar: "timestamp without time zone",
	table.InstantScalar:   "timestamp with time zone",
	table.UUIDScalar:      "uuid",
	table.BytesScalar:     "bytea",
	table.JSONScalar:      "json",
	table.VectorScalar:    "real[]",
}

// TypeName returns a type that every server has and that holds the values of t.
func TypeName(t table.Type) string {
	name := typeNames[t.Scalar]
	if t.Scalar == table.DecimalScalar && t.Precision > 0 {
		name += "(" + strconv.Itoa(t.Precision) + "," + strconv.Itoa(t.Scale) + ")"
	}
	if t.List {
		name += "[]"
	}
	return name
}

// Literal returns the text from which the server reads a cell into a column of
// type t, whose name in the database is typeName.
func Literal(cell table.Cell, t table.Type, typeName string) string {
	switch {
	case cell.Kind == table.Vector && strings.HasSuffix(typeName, "[]"):
		return "{" + strings.Trim(cell.Printable().Value, "[]") + "}"
	case t.List && strings.HasSuffix(typeName, "[]"):
		return arrayLiteral(cell, t.Scalar)
	case typeName == "json" || typeName == "jsonb":
		return string(cell.AppendJSON(nil))
	case typeName == "bytea":
		return `\x` + hex.EncodeToString(cell.Bytes())
	}
	return cell.Printable().Value
}

var itemEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func arrayLiteral(cell table.Cell, scalar table.Scalar) string {
	items, ok := cell.Items()
	if !ok {
		return cell.Value // It was read as the server's own text.
	}
	literals := make([]string, len(items))
	for i, item := range items {
		switch {
		case item.IsNull():
			literals[i] = "NULL"
		case scalar == table.JSONScalar:
			literals[i] = `"` + itemEscapes.Replace(string(item.AppendJSON(nil))) + `"`
		case item.Kind == table.JSON && strings.HasPrefix(item.Value, "["):
			literals[i] = arrayLiteral(item, scalar)
		default:
			literals[i] = `"` + itemEscapes.Replace(item.Value) + `"`
		}
	}
	return "{" + strings.Join(literals, ",") + "}"
}
