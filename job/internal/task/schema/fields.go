package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Answers are keyed by the schema that [Of] writes, so its spelling must not change.
var plainTypes = map[string]string{
	"text":    `{"type":"string"}`,
	"integer": `{"type":"integer"}`,
	"number":  `{"type":"number"}`,
	"boolean": `{"type":"boolean"}`,
	"list":    `{"type":"array","items":{"type":"string"}}`,
}

const (
	listOf   = "list of "
	optional = "?"
)

var errType = errors.New("write NAME:TYPE, where TYPE is text, integer, number, boolean, list, choices such as " +
	"yes|no, or a list of any of those, such as 'list of a|b|c'; a ? at its end lets the answer be null")

// These match types as programming languages write them, which would otherwise be taken for choices.
var (
	bracketed = regexp.MustCompile(`^(\w*)\s*[\[(<{]([^\])>}|]*\|.*)[\])>}]$`)
	otherList = regexp.MustCompile(`^(?i:list|array|set)(?:\s*:|\s+(?i:of)\s)\s*(.*)$`)
	orNull    = regexp.MustCompile(`^(text|string|str|integer|int|number|float|boolean|bool|list)\s*\|\s*(null|None)$`)
)

var typeAliases = strings.NewReplacer("string", "text", "str", "text", "integer", "integer", "int", "integer",
	"float", "number", "boolean", "boolean", "bool", "boolean")

// Of returns the JSON Schema for fields such as "summary:text" and
// "sentiment:positive|negative". It keeps their order, in which models answer.
func Of(fields []string) (json.RawMessage, error) {
	var names, properties []string
	for _, field := range fields {
		name, kind, _ := strings.Cut(field, ":")
		name, kind = strings.TrimSpace(name), strings.TrimSpace(kind)
		if meant := respell(kind); meant != kind {
			return nil, fmt.Errorf("the field %q: write '%s:%s'", field, name, meant)
		}
		property, ok := propertyOf(kind)
		if name == "" || !ok {
			return nil, fmt.Errorf("the field %q: %w", field, errType)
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

// respell returns our spelling of a type that is written in another language's. Any other stays as it is.
func respell(kind string) string {
	if inner, isOptional := strings.CutSuffix(kind, optional); isOptional {
		return respell(inner) + optional
	}
	if m := orNull.FindStringSubmatch(kind); m != nil {
		return typeAliases.Replace(m[1]) + optional
	}
	if m := otherList.FindStringSubmatch(kind); m != nil {
		return listOf + respell(m[1])
	}
	m := bracketed.FindStringSubmatch(kind)
	switch {
	case m == nil:
		return kind
	case slices.Contains([]string{"", "list", "array", "set"}, strings.ToLower(m[1])):
		return listOf + m[2]
	}
	return m[2]
}

// propertyOf returns the schema for a type.
func propertyOf(kind string) (property string, ok bool) {
	kind, isOptional := strings.CutSuffix(kind, optional)
	kind, isList := strings.CutPrefix(strings.TrimSpace(kind), listOf)
	property, ok = plainTypes[kind]
	if strings.Contains(kind, "|") {
		property, ok = choiceOf(kind), true
	}
	if isList {
		property = `{"type":"array","items":` + property + `}`
	}
	if isOptional {
		property = `{"anyOf":[` + property + `,{"type":"null"}]}`
	}
	return property, ok
}

func choiceOf(kind string) string {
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

var choicesFile = regexp.MustCompile(`^([^:]*:(?:` + listOf + `)?)@([^|]+?)(\??)$`)

// CutFile cuts a field around the @ and the path of a file of choices, as in "topics:list of @topics.txt".
// The path is empty if the field names no file.
func CutFile(field string) (before, path, after string) {
	if m := choicesFile.FindStringSubmatch(field); m != nil {
		return m[1], m[2], m[3]
	}
	return field, "", ""
}

// marshal returns a JSON string in which <, > and & are escaped, as they are in the keys of stored answers.
func marshal(value string) string {
	quoted, _ := json.Marshal(value) // A string always encodes.
	return string(quoted)
}
