package schema

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
)

// maxOutlined bounds the nested values in an outline, since a few references can stand for very many.
const maxOutlined = 10_000

// An outline says how the values of a schema are built, apart from null. One that allows values of several builds
// has the type JSON, and neither an item nor members.
type outline struct {
	typ Type
	// closed is set if the value is a choice, a boolean or an integer, and hasClosed also if it holds one.
	closed, hasClosed bool
	item              *outline // of a list
	members           []member // of an object, in the schema's order
}

type member struct {
	name string
	*outline
	// fallback is the default as JSON, or "" if there is none.
	fallback string
}

// An outliner makes the outline of one schema.
type outliner struct {
	text      gjson.Result
	enclosing []*jsonschema.Schema
	count     int
}

func newOutline(s *jsonschema.Schema, text gjson.Result) *outline {
	return (&outliner{text: text}).outline(s)
}

var columnTypes = map[string]Type{"string": Text, "integer": Integer, "number": Number, "boolean": Boolean}

func (o *outliner) outline(s *jsonschema.Schema) *outline {
	out := &outline{typ: JSON, closed: true}
	kinds := map[string]bool{}
	var only []*jsonschema.Schema // the options that are not just null
	for _, option := range options(s, map[*jsonschema.Schema]bool{}) {
		listed := option != nil && choices(option) != nil
		own := slices.DeleteFunc(kindsOf(option), func(kind string) bool { return kind == "null" })
		for _, kind := range own {
			kinds[kind] = true
			out.closed = out.closed && (listed || kind == "integer" || kind == "boolean")
		}
		if len(own) > 0 {
			only = append(only, option)
		}
	}
	out.hasClosed = out.closed
	if len(kinds) != 1 {
		return out
	}
	for kind, columnType := range columnTypes {
		if kinds[kind] {
			out.typ = columnType
		}
	}
	o.count++
	if len(only) == 1 && o.count <= maxOutlined && !slices.Contains(o.enclosing, only[0]) {
		o.enclosing = append(o.enclosing, only[0])
		if kinds["array"] {
			o.addItem(out, only[0])
		} else if kinds["object"] {
			o.addMembers(out, only[0])
		}
		o.enclosing = o.enclosing[:len(o.enclosing)-1]
	}
	return out
}

func (o *outliner) addItem(list *outline, s *jsonschema.Schema) {
	if item := itemSchema(s); item != nil && s.PrefixItems == nil {
		list.item = o.outline(item)
		list.hasClosed = list.hasClosed || list.item.hasClosed
	}
}

// addMembers adds the properties of a schema, and of those that it includes.
func (o *outliner) addMembers(object *outline, s *jsonschema.Schema) {
	seen := map[string]bool{}
	for _, part := range included(s) {
		for _, name := range o.propertyNames(part) {
			if seen[name] {
				continue
			}
			seen[name] = true
			m := member{name, o.outline(part.Properties[name]), defaultOf(part.Properties[name])}
			object.members = append(object.members, m)
			object.hasClosed = object.hasClosed || m.hasClosed
		}
	}
}

// propertyNames returns the properties in the order of the schema's text, which compiling loses.
func (o *outliner) propertyNames(s *jsonschema.Schema) []string {
	_, pointer, _ := strings.Cut(s.Location, "#")
	text := o.text
	for _, token := range strings.Split(pointer, "/")[1:] {
		token, _ = url.PathUnescape(token) // The compiler has escaped it.
		text = text.Get(gjson.Escape(strings.NewReplacer("~1", "/", "~0", "~").Replace(token)))
	}
	order := map[string]int{}
	for key := range text.Get("properties").Keys() {
		order[key.Str] = len(order)
	}
	return slices.SortedFunc(maps.Keys(s.Properties), func(a, b string) int { return order[a] - order[b] })
}

// defaultOf passes over a default that its own schema refuses, as Pydantic writes for "n: int = None".
func defaultOf(s *jsonschema.Schema) string {
	for _, part := range included(s) {
		if part.Default != nil && s.Validate(*part.Default) == nil {
			text, _ := json.Marshal(*part.Default) // It came from JSON.
			return string(text)
		}
	}
	return ""
}

// options returns the alternatives that a schema allows, following its references. Nil stands for any value.
func options(s *jsonschema.Schema, visited map[*jsonschema.Schema]bool) []*jsonschema.Schema {
	if s == nil || s.Types != nil || s.Properties != nil || choices(s) != nil {
		return []*jsonschema.Schema{s}
	}
	if visited[s] { // References may form a loop.
		return nil
	}
	visited[s] = true
	alternatives := slices.Concat(s.AnyOf, s.OneOf)
	if len(s.AllOf) == 1 { // Older versions of Pydantic wrap a reference in this way.
		alternatives = append(alternatives, s.AllOf...)
	}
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
	case s == nil:
	case s.Types != nil:
		return s.Types.ToStrings()
	case s.Properties != nil:
		return []string{"object"}
	case s.Enum != nil && !slices.ContainsFunc(s.Enum.Values, notText):
		return []string{"string"}
	}
	return []string{"any"}
}

// shape returns the outline as the Shape of a column's type.
func (o *outline) shape() string {
	if o.item != nil {
		return "[" + o.item.shape() + "]"
	}
	if o.members == nil {
		return quote(string(columnScalars[o.typ]))
	}
	var members []string
	for _, m := range o.members {
		members = append(members, quote(m.name)+":"+m.shape())
	}
	return "{" + strings.Join(members, ",") + "}"
}

// closedValues returns what is left of a value without its open parts, such as free text.
func (o *outline) closedValues(value gjson.Result) string {
	var parts []string
	switch {
	case !o.hasClosed || value.Type == gjson.Null:
		return "null"
	case o.closed:
		return quote(value.String())
	case o.item != nil:
		for item := range value.Values() {
			parts = append(parts, o.item.closedValues(item))
		}
		slices.Sort(parts)
	}
	for _, m := range o.members {
		parts = append(parts, m.closedValues(value.Get(gjson.Escape(m.name))))
	}
	return "[" + strings.Join(parts, ",") + "]"
}

// complete returns a value in which each missing member that has a default has that, and integers are plain.
func (o *outline) complete(value gjson.Result) string {
	var parts []string
	switch {
	case o.item != nil && value.IsArray():
		for item := range value.Values() {
			parts = append(parts, o.item.complete(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case o.members == nil || !value.IsObject():
		return o.typ.plain(value).Raw
	}
	present := make([]bool, len(o.members))
	for key, given := range value.All() {
		if i := slices.IndexFunc(o.members, func(m member) bool { return m.name == key.Str }); i >= 0 {
			present[i], given.Raw = true, o.members[i].complete(given)
		}
		parts = append(parts, key.Raw+":"+given.Raw)
	}
	for i, m := range o.members {
		if !present[i] && m.fallback != "" {
			parts = append(parts, quote(m.name)+":"+m.fallback)
		}
	}
	return "{" + strings.Join(parts, ",") + "}"
}
