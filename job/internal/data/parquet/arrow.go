package parquet

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"maps"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// pandas, Polars and Hugging Face put an Arrow schema into a file's metadata. It has what Parquet's own cannot say,
// such as time zones, durations and categories, and readers take it only if it lists just the file's columns. So
// this file adds a job's columns to it. The schema is a FlatBuffer, laid out as Message.fbs and Schema.fbs of the
// Arrow format say. That takes far less than linking the whole of Arrow's library.

// The slots of the tables that are used, each followed by their number.
const (
	messageVersion, messageHeaderType, messageHeader, messageSlots = 0, 1, 2, 3
	schemaFields, schemaMetadata, schemaSlots                      = 1, 2, 3
	pairKey, pairValue, pairSlots                                  = 0, 1, 2

	fieldName, fieldNullable, fieldTypeTag, fieldType = 0, 1, 2, 3
	fieldDictionary, fieldChildren, fieldSlots        = 4, 5, 6

	intBits, intSigned           = 0, 1
	floatPrecision               = 0
	timestampUnit, timestampZone = 0, 1
	typeSlots                    = 2
)

// The values of the enumerations that are used.
const (
	version5, schemaHeader = 4, 1

	intTag, floatTag, textTag, boolTag, timestampTag, listTag, structTag = 2, 3, 5, 6, 10, 12, 13

	singlePrecision, doublePrecision = 1, 2
	microseconds, nanoseconds        = 2, 3
)

// A message starts with this marker, except in old files, and then its length. It is aligned to 8 bytes.
const (
	continuation = "\xff\xff\xff\xff"
	alignment    = 8
)

type offset = flatbuffers.UOffsetT

// An arrowSchema is that of an input. It has no fields if there is none.
type arrowSchema struct {
	buffer   []byte
	fields   map[string]arrowField
	metadata map[string]string
}

type arrowField struct {
	position     offset // in the buffer
	isDictionary bool
}

func parseArrowSchema(text string) (s arrowSchema) {
	message, err := base64.StdEncoding.DecodeString(text)
	if err != nil || text == "" {
		return arrowSchema{}
	}
	// The library panics on a damaged buffer. The rows can be read without it.
	defer func() {
		if recover() != nil {
			s = arrowSchema{}
		}
	}()
	buffer := bytes.TrimPrefix(message, []byte(continuation))[flatbuffers.SizeUint32:]
	s = arrowSchema{buffer, map[string]arrowField{}, map[string]string{}}
	root := flatTable{flatbuffers.Table{Bytes: buffer, Pos: flatbuffers.GetUOffsetT(buffer)}}
	schema := root.tableAt(root.Pos + root.slot(messageHeader))
	for _, field := range schema.tables(schemaFields) {
		s.fields[field.text(fieldName)] = arrowField{field.Pos, field.slot(fieldDictionary) != 0}
	}
	for _, pair := range schema.tables(schemaMetadata) {
		s.metadata[pair.text(pairKey)] = pair.text(pairValue)
	}
	return s
}

type flatTable struct{ flatbuffers.Table }

// slot returns where a slot's value is within the table, or 0 if it has none.
func (t flatTable) slot(n int) offset {
	return offset(t.Offset(flatbuffers.VOffsetT((flatbuffers.VtableMetadataFields + n) * flatbuffers.SizeVOffsetT)))
}

func (t flatTable) tableAt(pointer offset) flatTable {
	return flatTable{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(pointer)}}
}

func (t flatTable) tables(slot int) (tables []flatTable) {
	if at := t.slot(slot); at != 0 {
		for i := range offset(t.VectorLen(at)) {
			tables = append(tables, t.tableAt(t.Vector(at)+i*flatbuffers.SizeUOffsetT))
		}
	}
	return tables
}

func (t flatTable) text(slot int) string {
	if at := t.slot(slot); at != 0 {
		return t.String(t.Pos + at)
	}
	return ""
}

// rewrite returns the schema of a file with the given columns, of which those that are kept have their old fields.
// It fails if another has a type that it cannot state.
func (s arrowSchema) rewrite(columns []parquet.Field, kept map[string]bool, pairs map[string]string) (string, bool) {
	b := &arrowBuilder{Builder: flatbuffers.NewBuilder(len(s.buffer))}
	// The old buffer is taken over whole, so that the new one can point at its fields, whatever they hold.
	// A builder counts offsets from the end.
	b.Prep(alignment, len(s.buffer))
	old := b.CreateByteVector(s.buffer) - flatbuffers.SizeUOffsetT
	var fields, metadata []offset
	for _, column := range columns {
		if field, ok := s.fields[column.Name()]; ok && kept[column.Name()] {
			fields = append(fields, old-field.position)
		} else {
			fields = append(fields, b.field(column))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		metadata = append(metadata, b.pair(key, pairs[key]))
	}
	return b.message(fields, metadata), !b.failed
}

type arrowBuilder struct {
	*flatbuffers.Builder
	failed bool
}

func (b *arrowBuilder) message(fields, metadata []offset) string {
	fieldList, metadataList := b.CreateVectorOfTables(fields), b.CreateVectorOfTables(metadata)
	b.StartObject(schemaSlots)
	b.PrependUOffsetTSlot(schemaFields, fieldList, 0)
	b.PrependUOffsetTSlot(schemaMetadata, metadataList, 0)
	schema := b.EndObject()
	b.StartObject(messageSlots)
	b.PrependInt16Slot(messageVersion, version5, 0)
	b.PrependByteSlot(messageHeaderType, schemaHeader, 0)
	b.PrependUOffsetTSlot(messageHeader, schema, 0)
	b.Finish(b.EndObject())
	buffer := b.FinishedBytes()
	prefix := binary.LittleEndian.AppendUint32([]byte(continuation), uint32(len(buffer)))
	return base64.StdEncoding.EncodeToString(append(prefix, buffer...))
}

func (b *arrowBuilder) pair(key, value string) offset {
	keyText, valueText := b.CreateString(key), b.CreateString(value)
	b.StartObject(pairSlots)
	b.PrependUOffsetTSlot(pairKey, keyText, 0)
	b.PrependUOffsetTSlot(pairValue, valueText, 0)
	return b.EndObject()
}

func (b *arrowBuilder) field(node parquet.Field) offset {
	members := node.Fields()
	if _, isList := logicalType(node.Type()).(*format.ListType); isList && len(members) == 1 {
		members = members[0].Fields()
		b.failed = b.failed || len(members) != 1
	}
	var children []offset
	for _, member := range members {
		children = append(children, b.field(member))
	}
	b.failed = b.failed || node.Repeated()
	name, childList := b.CreateString(node.Name()), b.CreateVectorOfTables(children)
	tag, typ := b.fieldType(node)
	b.StartObject(fieldSlots)
	b.PrependUOffsetTSlot(fieldName, name, 0)
	b.PrependBoolSlot(fieldNullable, node.Optional(), false)
	b.PrependByteSlot(fieldTypeTag, tag, 0)
	b.PrependUOffsetTSlot(fieldType, typ, 0)
	b.PrependUOffsetTSlot(fieldChildren, childList, 0)
	return b.EndObject()
}

// fieldType knows the types of the columns that a job adds.
func (b *arrowBuilder) fieldType(node parquet.Node) (tag byte, typ offset) {
	zone := b.CreateSharedString("UTC")
	b.StartObject(typeSlots)
	is := func(other parquet.Node) bool { return node.Type().String() == other.Type().String() }
	switch {
	case is(parquet.List(parquet.String())):
		tag = listTag
	case is(parquet.Group{}):
		tag = structTag
	case is(parquet.String()), is(parquet.JSON()):
		tag = textTag
	case is(parquet.Leaf(parquet.BooleanType)):
		tag = boolTag
	case is(parquet.Int(64)), is(parquet.Leaf(parquet.Int64Type)):
		tag = intTag
		b.PrependInt32Slot(intBits, 64, 0)
		b.PrependBoolSlot(intSigned, true, false)
	case is(parquet.Leaf(parquet.FloatType)):
		tag = floatTag
		b.PrependInt16Slot(floatPrecision, singlePrecision, 0)
	case is(parquet.Leaf(parquet.DoubleType)):
		tag = floatTag
		b.PrependInt16Slot(floatPrecision, doublePrecision, 0)
	case is(parquet.Timestamp(parquet.Microsecond)), is(parquet.Timestamp(parquet.Nanosecond)):
		tag = timestampTag
		unit := int16(microseconds)
		if is(parquet.Timestamp(parquet.Nanosecond)) {
			unit = nanoseconds
		}
		b.PrependInt16Slot(timestampUnit, unit, 0)
		b.PrependUOffsetTSlot(timestampZone, zone, 0)
	default:
		b.failed = true
	}
	return tag, b.EndObject()
}
