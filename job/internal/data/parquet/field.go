package parquet

import (
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sluice/sluice/job/internal/data/table"
)

// A kind is what a field holds.
type kind int

const (
	scalarKind  kind = iota
	structKind       // named children
	wrapperKind      // one child, of which it is only a part of the encoding
	mapKind          // one repeated child, which has a key and a value
)

// A field is a node of the schema. It puts its value together from leaves, and takes it apart into them.
type field struct {
	name               string
	kind               kind
	optional, repeated bool
	// The field is present in values that reach these levels.
	definition, repetition int

	children []*field
	leaves   []int // all those beneath it
	scalar   scalar
}

// newFields returns a field for each column of a schema, and room for the values of their leaves.
func newFields(columns ...parquet.Field) ([]*field, *leaves) {
	root, values := new(field), new(leaves)
	root.addChildren(columns, values)
	return root.children, values
}

func (f *field) addChildren(nodes []parquet.Field, values *leaves) {
	for _, node := range nodes {
		child := newField(node, f, values)
		f.children = append(f.children, child)
		f.leaves = append(f.leaves, child.leaves...)
	}
}

func newField(node parquet.Field, parent *field, values *leaves) *field {
	f := &field{
		name: node.Name(), optional: node.Optional(), repeated: node.Repeated(),
		definition: parent.definition, repetition: parent.repetition,
	}
	if !node.Required() {
		f.definition++
	}
	if f.repeated {
		f.repetition++
	}
	if node.Leaf() {
		f.leaves, f.scalar = []int{len(values.all)}, scalarOf(node.Type())
		values.all = append(values.all, leaf{})
		return f
	}
	f.kind = structKind
	f.addChildren(node.Fields(), values)
	if len(f.children) != 1 || !f.children[0].repeated {
		return f
	}
	items := f.children[0]
	switch logicalType(node.Type()).(type) {
	case *format.ListType:
		f.kind = wrapperKind
		// By the format's rules for older files, these names mark an item that is a struct.
		if len(items.children) == 1 && items.name != "array" && !strings.HasSuffix(items.name, "_tuple") {
			items.kind = wrapperKind
		}
	case *format.MapType:
		if len(items.children) == 2 {
			f.kind = mapKind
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
		if f.kind != wrapperKind {
			break
		}
		f = f.children[0]
	}
	t := f.scalar.Type
	if f.kind != scalarKind || lists > 1 || lists == 1 && t.Scalar == table.BytesScalar {
		return table.Type{Scalar: table.JSONScalar}
	}
	t.List = lists == 1
	return t
}

var null = table.Cell{Kind: table.Null}

// read takes the field's next value.
func (f *field) read(from *leaves) table.Cell {
	if f.repeated {
		list := []byte{'['}
		f.each(from, func() { list = f.readPresent(from).AppendJSON(separate(list)) })
		return literal(string(append(list, ']')))
	}
	if f.skipAbsent(from) {
		return null
	}
	return f.readPresent(from)
}

// separate readies the start of a JSON array or object for one more item.
func separate(json []byte) []byte {
	if len(json) > 1 {
		return append(json, ',')
	}
	return json
}

// each calls take for each item of a repeated field.
func (f *field) each(from *leaves, take func()) {
	for more := !f.skipAbsent(from); more; {
		take()
		from.size++ // Each item has a comma or a bracket after it.
		next, ok := from.peek(f.leaves[0])
		more = ok && next.RepetitionLevel() >= f.repetition
	}
}

// skipAbsent passes over a null or an empty list, which leaves one value in every leaf.
func (f *field) skipAbsent(from *leaves) bool {
	if next, ok := from.peek(f.leaves[0]); ok && next.DefinitionLevel() >= f.definition {
		return false
	}
	for _, leaf := range f.leaves {
		from.skip(leaf, 1)
	}
	return true
}

// readPresent takes one value that is known to be present.
func (f *field) readPresent(from *leaves) table.Cell {
	switch f.kind {
	case scalarKind:
		cell := null
		if value, ok := from.peek(f.leaves[0]); ok {
			cell = f.scalar.cell(value)
		}
		from.skip(f.leaves[0], len(cell.Value))
		return cell
	case wrapperKind:
		return f.children[0].read(from)
	}
	object := []byte{'{'}
	add := func(name string, value table.Cell) {
		object = append(table.TextCell(name).AppendJSON(separate(object)), ':')
		object = value.AppendJSON(object)
	}
	if f.kind == mapKind {
		pairs := f.children[0]
		pairs.each(from, func() { add(pairs.children[0].read(from).Value, pairs.children[1].read(from)) })
	} else {
		for _, child := range f.children {
			from.size += len(child.name)
			add(child.name, child.read(from))
		}
	}
	return literal(string(append(object, '}')))
}

// write undoes read. The value starts a new item at the given level of repetition.
func (f *field) write(to *leaves, cell table.Cell, repetition int) {
	switch {
	case f.repeated && cell.Kind == table.Vector:
		floats := cell.Floats()
		f.writeEach(to, len(floats), repetition, func(i, repetition int) {
			to.add(f.leaves[0], parquet.FloatValue(floats[i]), repetition, f.children[0].definition)
		})
	case f.repeated:
		items, isList := cell.Items()
		to.misfit = to.misfit || !isList
		f.writeEach(to, len(items), repetition, func(i, repetition int) { f.writePresent(to, items[i], repetition) })
	case f.optional && cell.IsNull():
		f.writeAbsent(to, repetition)
	default:
		f.writePresent(to, cell, repetition)
	}
}

// writeEach calls write for each of the n items of a repeated field.
func (f *field) writeEach(to *leaves, n, repetition int, write func(i, repetition int)) {
	if n == 0 {
		f.writeAbsent(to, repetition)
	}
	for i := range n {
		write(i, repetition)
		repetition = f.repetition
	}
}

func (f *field) writeAbsent(to *leaves, repetition int) {
	for _, leaf := range f.leaves {
		to.add(leaf, parquet.NullValue(), repetition, f.definition-1)
	}
}

// writePresent leaves out the members of an object that a struct does not have.
func (f *field) writePresent(to *leaves, cell table.Cell, repetition int) {
	switch f.kind {
	case scalarKind:
		to.misfit = to.misfit || !f.scalar.Holds(cell)
		to.add(f.leaves[0], f.scalar.value(cell), repetition, f.definition)
	case wrapperKind:
		f.children[0].write(to, cell, repetition)
	case mapKind:
		pairs := f.children[0]
		keys, values, _ := cell.Members()
		pairs.writeEach(to, len(keys), repetition, func(i, repetition int) {
			pairs.children[0].write(to, table.TextCell(keys[i]), repetition)
			pairs.children[1].write(to, values[i], repetition)
		})
	case structKind:
		names, values, isObject := cell.Members()
		to.misfit = to.misfit || !isObject
		members := make(map[string]table.Cell, len(names))
		for i, name := range names {
			members[name] = values[i]
		}
		for _, child := range f.children {
			child.write(to, members[child.name], repetition)
		}
	}
}
