package parquet

import (
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sluice/sluice/job/internal/data/table"
)

// leaves holds the unread values of one row, for each leaf of the schema.
//
// Parquet stores a nested value as its leaves. A leaf value's definition level
// says how many of its ancestors are not null, and its repetition level says in
// which enclosing list it starts a new item.
type leaves [][]parquet.Value

// A shape is what a field holds.
type shape int

const (
	scalarShape  shape = iota
	structShape        // named children
	wrapperShape       // one child, of which it is only a part of the encoding
	mapShape           // one repeated child, which has a key and a value
)

// A field is a node of the schema, which puts its value together from leaves.
type field struct {
	name     string
	shape    shape
	repeated bool
	// The field is present in values that reach these levels.
	definition, repetition int

	children []*field
	leaves   []int // all those beneath it
	scalar   scalar
}

func newField(column *parquet.Column) *field {
	f := &field{
		name:       column.Name(),
		repeated:   column.Repeated(),
		definition: column.MaxDefinitionLevel(),
		repetition: column.MaxRepetitionLevel(),
	}
	if column.Leaf() {
		f.leaves, f.scalar = []int{column.Index()}, scalarOf(column.Type())
		return f
	}
	f.shape = structShape
	for _, child := range column.Columns() {
		c := newField(child)
		f.children = append(f.children, c)
		f.leaves = append(f.leaves, c.leaves...)
	}
	if len(f.children) != 1 || !f.children[0].repeated {
		return f
	}
	items := f.children[0]
	switch logicalType(column.Type()).(type) {
	case *format.ListType:
		f.shape = wrapperShape
		// By the format's rules for older files, these names mark an item that is a struct.
		if len(items.children) == 1 && items.name != "array" && !strings.HasSuffix(items.name, "_tuple") {
			items.shape = wrapperShape
		}
	case *format.MapType:
		if len(items.children) == 2 {
			f.shape = mapShape
		}
	}
	return f
}

// columnType returns the type of a field that is a column of the file.
func (f *field) columnType() table.Type {
	lists := 0
	for {
		if f.repeated {
			lists++
		}
		if f.shape != wrapperShape {
			break
		}
		f = f.children[0]
	}
	t := f.scalar.Type
	if f.shape != scalarShape || lists > 1 || lists == 1 && t.Scalar == table.BytesScalar {
		return table.Type{Scalar: table.JSONScalar}
	}
	t.List = lists == 1
	return t
}

// read takes the field's next value from a row.
func (f *field) read(row leaves) table.Cell {
	if f.repeated {
		var items []table.Cell
		f.each(row, func() { items = append(items, f.content(row)) })
		return table.ListCell(items)
	}
	if f.skipAbsent(row) {
		return table.Cell{Kind: table.Null}
	}
	return f.content(row)
}

// each calls take for each item of a repeated field.
func (f *field) each(row leaves, take func()) {
	if f.skipAbsent(row) {
		return
	}
	for {
		take()
		rest := row[f.leaves[0]]
		if len(rest) == 0 || rest[0].RepetitionLevel() < f.repetition {
			return
		}
	}
}

// skipAbsent passes over a null or an empty list, which leaves one value in every leaf.
func (f *field) skipAbsent(row leaves) bool {
	if row[f.leaves[0]][0].DefinitionLevel() >= f.definition {
		return false
	}
	for _, leaf := range f.leaves {
		row[leaf] = row[leaf][1:]
	}
	return true
}

// content takes one value that is known to be present.
func (f *field) content(row leaves) table.Cell {
	var members []string
	add := func(name string, value table.Cell) {
		member := append(table.TextCell(name).AppendJSON(nil), ':')
		members = append(members, string(value.AppendJSON(member)))
	}
	switch f.shape {
	case scalarShape:
		leaf := f.leaves[0]
		value := row[leaf][0]
		row[leaf] = row[leaf][1:]
		return f.scalar.cell(value)
	case wrapperShape:
		return f.children[0].read(row)
	case mapShape:
		pairs := f.children[0]
		pairs.each(row, func() { add(pairs.children[0].read(row).Value, pairs.children[1].read(row)) })
	case structShape:
		for _, child := range f.children {
			add(child.name, child.read(row))
		}
	}
	return table.Cell{Kind: table.JSON, Value: "{" + strings.Join(members, ",") + "}"}
}
