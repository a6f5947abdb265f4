package schema

import (
	"cmp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
)

// mend returns the one spelling of value that fits s, or else the value as it is and false. It respells:
//   - a choice or a key in another case, or with spaces around it;
//   - a number or a boolean in quotes, or a choice without them;
//   - a null in an optional property, which is how a strict server leaves that out.
//
// It drops a key that the schema forbids, unless a property is missing, for which that key may be meant.
func mend(s *jsonschema.Schema, value gjson.Result) (string, bool) {
	if s == nil || validate(s, value.Raw) == nil {
		return value.Raw, true
	}
	var found []string
	for _, part := range parts(s) {
		for _, text := range spellings(part, value) {
			if !slices.Contains(found, text) && validate(s, text) == nil {
				found = append(found, text)
			}
		}
	}
	if len(found) != 1 {
		return value.Raw, false
	}
	return found[0], true
}

// parts returns s and all the schemas that it applies to the same value.
func parts(s *jsonschema.Schema) []*jsonschema.Schema {
	return reachable(s, func(s *jsonschema.Schema) []*jsonschema.Schema {
		return slices.Concat(s.AnyOf, s.OneOf, s.AllOf)
	})
}

// included returns those of the parts that every value must fit, which leaves out alternatives.
func included(s *jsonschema.Schema) []*jsonschema.Schema {
	return reachable(s, func(s *jsonschema.Schema) []*jsonschema.Schema { return s.AllOf })
}

// reachable returns s and the schemas to which references and next lead from it.
func reachable(s *jsonschema.Schema, next func(*jsonschema.Schema) []*jsonschema.Schema) []*jsonschema.Schema {
	all := []*jsonschema.Schema{s}
	for i := 0; i < len(all); i++ {
		for _, part := range append(slices.Clip(next(all[i])), all[i].Ref) {
			if part != nil && !slices.Contains(all, part) {
				all = append(all, part)
			}
		}
	}
	return all
}

func spellings(s *jsonschema.Schema, value gjson.Result) []string {
	switch {
	case value.IsObject():
		return objectSpellings(s, value)
	case value.IsArray():
		return arraySpellings(s, value)
	case value.Type == gjson.Null:
		return nil
	}
	text := value.Raw
	if value.Type == gjson.String {
		text = strings.TrimSpace(value.Str)
	}
	var all []string
	for _, choice := range choices(s) {
		if name, ok := choice.(string); ok && strings.EqualFold(name, text) {
			all = append(all, quote(name))
		}
	}
	bare := strings.ToLower(text)
	if bare == "true" || bare == "false" || gjson.Valid(bare) && gjson.Parse(bare).Type == gjson.Number {
		all = append(all, bare)
	}
	return all
}

// choices returns the only values that s itself allows, or nil.
func choices(s *jsonschema.Schema) []any {
	switch {
	case s.Const != nil:
		return []any{*s.Const}
	case s.Enum != nil:
		return s.Enum.Values
	}
	return nil
}

func objectSpellings(s *jsonschema.Schema, object gjson.Result) []string {
	if s.Properties == nil && memberSchema(s, object, "") == nil {
		return nil
	}
	var members []string
	seen := map[string]bool{}
	for key := range object.Keys() {
		name := propertyName(s, key.Str)
		if seen[name] {
			return nil
		}
		seen[name] = true
	}
	dropsOthers := s.AdditionalProperties == false && s.PatternProperties == nil
	for name := range s.Properties {
		dropsOthers = dropsOthers && seen[name]
	}
	for key, value := range object.All() {
		name := propertyName(s, key.Str)
		if dropsOthers && s.Properties[name] == nil {
			continue
		}
		text, fits := mend(memberSchema(s, object, name), value)
		if !fits && value.Type == gjson.Null && !slices.Contains(s.Required, name) {
			continue
		}
		members = append(members, quote(name)+":"+text)
	}
	return []string{"{" + strings.Join(members, ",") + "}"}
}

// propertyName returns the one property of s that key may mean, or else key itself.
func propertyName(s *jsonschema.Schema, key string) string {
	if s.Properties[key] != nil {
		return key
	}
	var alike []string
	for name := range s.Properties {
		if strings.EqualFold(name, strings.TrimSpace(key)) {
			alike = append(alike, name)
		}
	}
	if len(alike) != 1 {
		return key
	}
	return alike[0]
}

func arraySpellings(s *jsonschema.Schema, array gjson.Result) []string {
	item := itemSchema(s)
	if item == nil {
		return nil
	}
	var members []string
	for value := range array.Values() {
		text, _ := mend(item, value)
		members = append(members, text)
	}
	return []string{"[" + strings.Join(members, ",") + "]"}
}

// memberSchema returns the schema that s has for a member of a value, or nil. The key is "" in an array.
func memberSchema(s *jsonschema.Schema, value gjson.Result, key string) *jsonschema.Schema {
	if value.IsArray() {
		return itemSchema(s)
	}
	others, _ := s.AdditionalProperties.(*jsonschema.Schema)
	return cmp.Or(s.Properties[key], others)
}

func itemSchema(s *jsonschema.Schema) *jsonschema.Schema {
	items, _ := s.Items.(*jsonschema.Schema)
	return cmp.Or(s.Items2020, items)
}
