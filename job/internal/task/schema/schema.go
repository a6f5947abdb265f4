// Package schema describes the fields that a job asks for, and reads answers that must have them.
package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/job/internal/data/table"
)

// A Type is the type of a [Field].
type Type string

// The types of a field. JSON is for arrays, objects and mixtures.
const (
	Text    Type = "text"
	Integer Type = "integer"
	Number  Type = "number"
	Boolean Type = "boolean"
	JSON    Type = "json"
)

// A Field is a property of a structured answer that has a column of its own.
type Field struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
	// Closed is set if two right answers would be equal: the field is a choice, a boolean or an integer.
	Closed bool `json:"closed,omitzero"`
	// Shape describes a list or an object, as in a [table.Type].
	Shape string `json:"shape,omitzero"`
}

// In returns the field's value in an answer.
func (f Field) In(answer string) gjson.Result {
	return f.Type.plain(gjson.Get(answer, gjson.Escape(f.Name)))
}

// plain writes an integer without a point. To JSON Schema, 3.0 is an integer.
func (t Type) plain(value gjson.Result) gjson.Result {
	if t == Integer && value.Type == gjson.Number && strings.ContainsAny(value.Raw, ".eE") && math.Abs(value.Num) < 1<<53 {
		value.Raw = strconv.FormatInt(int64(value.Num), 10)
	}
	return value
}

var columnScalars = map[Type]table.Scalar{
	Text: table.TextScalar, Integer: table.IntegerScalar, Number: table.FloatScalar, Boolean: table.BooleanScalar,
	JSON: table.JSONScalar,
}

// ColumnType returns the type of the field's column.
func (f Field) ColumnType() table.Type {
	return table.Type{Scalar: columnScalars[f.Type], Shape: f.Shape}
}

// A Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct {
	compiled *jsonschema.Schema
	outline  *outline
	fields   []Field
}

// Compile returns nil for no schema.
func Compile(text json.RawMessage) (*Schema, error) {
	if text == nil {
		return nil, nil
	}
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("the schema is not JSON: %w", err)
	}
	const name = "sluice:schema"
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // the provider could not follow a reference to a file
	if err := compiler.AddResource(name, doc); err != nil {
		return nil, fmt.Errorf("the schema: %w", err)
	}
	compiled, err := compiler.Compile(name)
	if err != nil {
		return nil, fmt.Errorf("the schema: %w", err)
	}
	s := &Schema{compiled: compiled, outline: newOutline(compiled, gjson.ParseBytes(text))}
	for _, m := range s.outline.members {
		f := Field{Name: m.name, Type: m.typ, Closed: m.closed}
		if m.item != nil || m.members != nil {
			f.Shape = m.shape()
		}
		s.fields = append(s.fields, f)
	}
	return s, nil
}

// HasClosedValues reports whether an answer has values, at any depth, that two right answers would share: choices,
// booleans and integers. It is false of a nil Schema.
func (s *Schema) HasClosedValues() bool { return s != nil && s.outline.hasClosed }

// ClosedValues returns those values of an answer, as a text that is never empty. Two answers have the same text if
// they agree in all of them. The order of a list makes no difference.
func (s *Schema) ClosedValues(answer string) string {
	return s.outline.closedValues(gjson.Parse(answer))
}

// Fields returns the typed columns of an answer. A nil Schema has none.
func (s *Schema) Fields() []Field {
	if s == nil {
		return nil
	}
	return s.fields
}

// quote returns a JSON string that is as readable as its text.
func quote(value string) string { return string(table.TextCell(value).AppendJSON(nil)) }
