package parquet

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A fileNode is a node of a file's schema. It restores the type float16, which the library takes for plain bytes.
type fileNode struct {
	*parquet.Column
	// elements are the node's own and those of all beneath it, as the file lists them.
	elements []format.SchemaElement
	children []parquet.Field
}

// columnsOf returns the columns of a file. Each is a [*fileNode].
func columnsOf(f *parquet.File) []parquet.Field {
	return newFileNode(f.Root(), f.Metadata().Schema).children
}

func newFileNode(column *parquet.Column, elements []format.SchemaElement) *fileNode {
	n, used := &fileNode{Column: column}, 1
	for _, c := range column.Columns() {
		child := newFileNode(c, elements[used:])
		n.children = append(n.children, child)
		used += len(child.elements)
	}
	n.elements = elements[:used]
	return n
}

func (n *fileNode) Fields() []parquet.Field { return n.children }

func (n *fileNode) Type() parquet.Type {
	if _, is := n.elements[0].LogicalType.Value.(*format.Float16Type); is {
		return float16Type{n.Column.Type()}
	}
	return n.Column.Type()
}

type float16Type struct{ parquet.Type }

func (float16Type) LogicalType() *format.LogicalType {
	return &format.LogicalType{Value: new(format.Float16Type)}
}

// encode returns a column's exact type, as a [table.Type] carries it. That is the footer of a file which has only
// this column and no rows, in base64. Journals store it.
func (n *fileNode) encode() (string, error) {
	root := format.SchemaElement{Name: "schema"}
	root.NumChildren.Set(1)
	footer := format.FileMetaData{Schema: append([]format.SchemaElement{root}, n.elements...)}
	footer.Schema[1].Name = "column"
	data, err := thrift.Marshal(new(thrift.CompactProtocol), &footer)
	return base64.StdEncoding.EncodeToString(data), err
}

// decodeNode undoes [fileNode.encode]. It returns nil for any other text.
func decodeNode(text string) parquet.Node {
	const signature = "PAR1"
	footer, _ := base64.StdEncoding.DecodeString(text) // What is not a footer fails below.
	file := binary.LittleEndian.AppendUint32(append([]byte(signature), footer...), uint32(len(footer)))
	file = append(file, signature...)
	f, err := parquet.OpenFile(bytes.NewReader(file), int64(len(file)), parquet.ReadBufferSize(len(file)))
	if err != nil || len(f.Root().Columns()) != 1 {
		return nil
	}
	return columnsOf(f)[0]
}

func named(name string, node parquet.Node) parquet.Field {
	return parquet.Group{name: node}.Fields()[0]
}

// An orderedGroup keeps its fields in the order of their adding, where a
// parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func newGroup() *orderedGroup { return &orderedGroup{Group: parquet.Group{}} }

func (g *orderedGroup) add(name string, node parquet.Node) {
	g.Group[name] = node
	g.fields = append(g.fields, named(name, node))
}

func (g *orderedGroup) Fields() []parquet.Field { return slices.Clone(g.fields) }
