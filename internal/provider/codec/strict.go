package codec

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Servers that enforce a schema take only part of JSON Schema: objects must be closed, and many keywords are
// refused. This file rewrites a schema into that part. What is dropped is told to the model in a description,
// and answers are still checked against the original.

type schemaRules struct {
	bounds     bool // keep the keywords that bound numbers, texts and lists
	requireAll bool // make every property required, and the optional ones nullable
}

var (
	boundKeywords = []string{
		"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
		"minLength", "maxLength", "pattern", "minItems", "maxItems",
	}
	strictFormats = []string{"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
	// silentKeywords say nothing that a model needs.
	silentKeywords = []string{"$schema", "$id", "$comment", "discriminator", "readOnly", "writeOnly", "deprecated"}
	// openKeywords allow or demand a shape that a closed schema cannot express.
	openKeywords = []string{"patternProperties", "prefixItems", "if", "dependentSchemas", "$dynamicRef"}
)

// maxSchemaDepth is well above the nesting that any provider enforces.
const maxSchemaDepth = 32

// closeSchema returns a copy of a schema for strict mode. It returns false if closing the schema would rule
// out what it asks for, as with a map of free keys.
func closeSchema(schema gjson.Result, rules schemaRules) (json.RawMessage, bool) {
	c := schemaCloser{schemaRules: rules}
	closed := c.schema(schema, 0)
	return json.RawMessage(closed), !c.impossible && describesObject(schema)
}

func describesObject(schema gjson.Result) bool {
	return schema.Get("properties").Exists() || strings.Contains(schema.Get("type").Raw, `"object"`)
}

type schemaCloser struct {
	schemaRules
	impossible bool
}

// members are those of a JSON object, in order. The order of properties is that in which a model answers.
type members []string

func (m *members) add(name, value string) { *m = append(*m, string(appendString(nil, name))+":"+value) }

func (m members) String() string { return "{" + strings.Join(m, ",") + "}" }

func (c *schemaCloser) schema(s gjson.Result, depth int) string {
	keywords := s.Map()
	has := func(name string) bool { return keywords[name].Exists() }
	if depth > maxSchemaDepth || !s.IsObject() || slices.ContainsFunc(openKeywords, has) {
		c.impossible = true
		return "{}"
	}
	var out members
	var notes []string
	if text := keywords["description"].Str; text != "" {
		notes = append(notes, text)
	}
	for key, value := range s.All() {
		switch name := key.Str; {
		case name == "type", name == "enum", name == "const", name == "title",
			c.bounds && slices.Contains(boundKeywords, name),
			c.bounds && name == "format" && slices.Contains(strictFormats, value.Str):
			out.add(name, value.Raw)
		case name == "$defs", name == "definitions":
			out.add(name, c.named(value, nil, depth))
		case name == "items":
			out.add(name, c.schema(value, depth+1))
		case name == "anyOf", name == "oneOf":
			out.add("anyOf", c.options(value, depth))
		case name == "description", name == "properties", name == "required", name == "additionalProperties",
			name == "$ref", name == "allOf", slices.Contains(silentKeywords, name):
		default:
			notes = append(notes, name+": "+value.Raw)
		}
	}
	switch {
	case has("$ref") || has("allOf"):
		if has("properties") || has("anyOf") || has("oneOf") || len(keywords["allOf"].Array()) > 1 {
			c.impossible = true
		}
		target := `{"$ref":` + keywords["$ref"].Raw + "}"
		if has("allOf") { // older versions of Pydantic wrap a reference in this way
			target = c.schema(keywords["allOf"].Get("0"), depth+1)
		}
		if len(out)+len(notes) == 0 {
			return target
		}
		out.add("anyOf", "["+target+"]") // strict mode allows no keyword beside a reference
	case describesObject(s):
		c.object(&out, keywords, depth)
	case !has("type") && has("enum") && allStrings(keywords["enum"]),
		!has("type") && keywords["const"].Type == gjson.String:
		out.add("type", `"string"`)
	case !has("type") && !has("enum") && !has("const") && !has("anyOf") && !has("oneOf"),
		strings.Contains(keywords["type"].Raw, `"array"`) && !has("items"):
		c.impossible = true // any value will do
	}
	if len(notes) > 0 {
		out.add("description", string(appendString(nil, strings.Join(notes, "; "))))
	}
	return out.String()
}

func allStrings(array gjson.Result) bool {
	return !slices.ContainsFunc(array.Array(), func(v gjson.Result) bool { return v.Type != gjson.String })
}

// object adds the keywords that close an object.
func (c *schemaCloser) object(out *members, keywords map[string]gjson.Result, depth int) {
	properties, extra := keywords["properties"], keywords["additionalProperties"]
	listed := properties.Map()
	required := map[string]bool{}
	for name := range keywords["required"].Values() {
		required[name.Str] = true
		c.impossible = c.impossible || !listed[name.Str].Exists()
	}
	wantsFreeKeys := extra.IsObject() && !isEmpty(extra) || len(listed) == 0 && extra.Type != gjson.False
	if wantsFreeKeys || keywords["anyOf"].Exists() || keywords["oneOf"].Exists() {
		c.impossible = true
	}
	var names []string
	nullable := map[string]bool{}
	for name := range properties.Keys() {
		if c.requireAll || required[name.Str] {
			names = append(names, name.Raw)
		}
		nullable[name.Str] = c.requireAll && !required[name.Str]
	}
	if !keywords["type"].Exists() {
		out.add("type", `"object"`)
	}
	out.add("properties", c.named(properties, nullable, depth))
	out.add("required", "["+strings.Join(names, ",")+"]")
	out.add("additionalProperties", "false")
}

// named closes each schema of an object, and lets the nullable ones be null.
func (c *schemaCloser) named(object gjson.Result, nullable map[string]bool, depth int) string {
	var out members
	for name, schema := range object.All() {
		closed := c.schema(schema, depth+1)
		if nullable[name.Str] && !allowsNull(schema) {
			closed = `{"anyOf":[` + closed + `,{"type":"null"}]}`
		}
		out.add(name.Str, closed)
	}
	return out.String()
}

func allowsNull(schema gjson.Result) bool {
	return !schema.Get("enum").Exists() && strings.Contains(schema.Get("[type,anyOf.#.type]").Raw, `"null"`)
}

func (c *schemaCloser) options(array gjson.Result, depth int) string {
	var options []string
	for option := range array.Values() {
		options = append(options, c.schema(option, depth+1))
	}
	return "[" + strings.Join(options, ",") + "]"
}
