// Package schema describes the fields that a job asks for, and reads answers that must have them.
package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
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
}

// In returns the field's value in an answer.
func (f Field) In(answer string) gjson.Result {
	value := gjson.Get(answer, gjson.Escape(f.Name))
	if f.Type == Integer && strings.ContainsAny(value.Raw, ".eE") && math.Abs(value.Num) < 1<<53 {
		value.Raw = strconv.FormatInt(int64(value.Num), 10) // to JSON Schema, 3.0 is an integer
	}
	return value
}

var columnTypes = map[string]Type{"string": Text, "integer": Integer, "number": Number, "boolean": Boolean}

var fieldSchemas = map[string]string{
	"text":    `{"type":"string"}`,
	"integer": `{"type":"integer"}`,
	"number":  `{"type":"number"}`,
	"boolean": `{"type":"boolean"}`,
	"list":    `{"type":"array","items":{"type":"string"}}`,
}

// Of returns the JSON Schema for fields such as "summary:text" and
// "sentiment:positive|negative". It keeps their order, in which models answer.
func Of(fields []string) (json.RawMessage, error) {
	var names, properties []string
	for _, field := range fields {
		name, kind, _ := strings.Cut(field, ":")
		name = strings.TrimSpace(name)
		property := propertyOf(strings.TrimSpace(kind))
		if name == "" || property == "" {
			return nil, fmt.Errorf("the field %q: write NAME:TYPE, where TYPE is text, integer, number, boolean, "+
				"list, or choices such as yes|no", field)
		}
		key := marshal(name)
		if slices.Contains(names, key) {
			return nil, fmt.Errorf("the field %q is given twice", name)
		}
		names = append(names, key)
		properties = append(properties, key+":"+property)
	}
	return fmt.Appendf(nil, `{"type":"object","properties":{%s},"required":[%s],"additionalProperties":false}`,
		strings.Join(properties, ","), strings.Join(names, ",")), nil
}

// propertyOf returns the schema for a kind of field, or "" if there is no such kind.
func propertyOf(kind string) string {
	if !strings.Contains(kind, "|") {
		return fieldSchemas[kind]
	}
	var choices []string
	seen := map[string]bool{}
	for choice := range strings.SplitSeq(kind, "|") {
		choice = strings.TrimSpace(choice)
		if !seen[choice] {
			choices = append(choices, marshal(choice))
		}
		seen[choice] = true
	}
	return `{"type":"string","enum":[` + strings.Join(choices, ",") + `]}`
}

// A Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct {
	compiled *jsonschema.Schema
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
	s := &Schema{compiled: compiled}
	for key := range gjson.GetBytes(text, "properties").Keys() {
		s.fields = append(s.fields, fieldOf(key.Str, compiled.Properties[key.Str]))
	}
	return s, nil
}

// fieldOf describes a property by the values that it can have when it is not null.
func fieldOf(name string, property *jsonschema.Schema) Field {
	f := Field{Name: name, Type: JSON, Closed: true}
	kinds := map[string]bool{}
	for _, option := range options(property, nil) {
		listed := option != nil && choices(option) != nil
		for _, kind := range kindsOf(option) {
			kinds[kind] = true
			f.Closed = f.Closed && (listed || kind == "null" || kind == "integer" || kind == "boolean")
		}
	}
	delete(kinds, "null")
	if len(kinds) != 1 {
		return f
	}
	for kind, columnType := range columnTypes {
		if kinds[kind] {
			f.Type = columnType
		}
	}
	return f
}

// options returns the alternatives that a schema allows, following its references. Nil stands for any value.
func options(s *jsonschema.Schema, visited map[*jsonschema.Schema]bool) []*jsonschema.Schema {
	if s == nil || s.Types != nil || choices(s) != nil {
		return []*jsonschema.Schema{s}
	}
	if visited[s] { // references may form a loop
		return nil
	}
	if visited == nil {
		visited = map[*jsonschema.Schema]bool{}
	}
	visited[s] = true
	alternatives := slices.Concat(s.AnyOf, s.OneOf)
	if len(alternatives) == 0 {
		return options(s.Ref, visited)
	}
	var all []*jsonschema.Schema
	for _, alternative := range alternatives {
		all = append(all, options(alternative, visited)...)
	}
	return all
}

// kindsOf returns the JSON types of an option.
func kindsOf(s *jsonschema.Schema) []string {
	notText := func(v any) bool {
		_, isText := v.(string)
		return !isText
	}
	switch {
	case s != nil && s.Types != nil:
		return s.Types.ToStrings()
	case s != nil && s.Enum != nil && !slices.ContainsFunc(s.Enum.Values, notText):
		return []string{"string"}
	}
	return []string{"any"}
}

// Fields returns the typed columns of an answer. A nil Schema has none.
func (s *Schema) Fields() []Field {
	if s == nil {
		return nil
	}
	return s.fields
}

// marshal returns a JSON string in which <, > and & are escaped. Answers are keyed by the schema that [Of]
// writes, so its spelling must not change.
func marshal(value string) string {
	quoted, _ := json.Marshal(value) // A string always encodes.
	return string(quoted)
}

// quote returns a JSON string that is as readable as its text.
func quote(value string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // A string always encodes.
	return strings.TrimSuffix(out.String(), "\n")
}
