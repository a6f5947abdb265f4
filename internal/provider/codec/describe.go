package codec

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// describe tells the model which fields to give. Small models copy an outline well, and tend to repeat a JSON
// Schema instead of following it. So the schema itself is given only if the outline cannot say all that it does,
// or with full.
func describe(schema gjson.Result, full bool) string {
	const withSchema = "Give one value that fits the following JSON Schema, not the schema itself.\n"
	shape, complete := outline(schema)
	if !complete {
		return "Reply with JSON and nothing else. " + withSchema + schema.Raw
	}
	text := "Reply with one line of JSON and nothing else, in this form:\n" + shape
	if full {
		text += "\n" + withSchema + schema.Raw
	}
	return text
}

// outlinedKeywords are those that an outline shows, or that say nothing about an answer.
var outlinedKeywords = []string{"type", "enum", "properties", "required", "additionalProperties", "items", "title"}

// outline writes a schema as an answer would look, as in {"mood": <one of "good", "bad">, "stars": <integer>}.
// Without the brackets, a small model that no grammar holds copies all the choices, or goes on inventing more.
func outline(schema gjson.Result) (text string, complete bool) {
	for keyword := range schema.Map() {
		if !slices.Contains(outlinedKeywords, keyword) {
			return "", false
		}
	}
	var options []string
	for _, value := range schema.Get("enum").Array() {
		options = append(options, value.Raw)
	}
	if len(options) > manyChoices && !slices.ContainsFunc(options, needsQuotes) {
		return "<a string, one of " + strings.ReplaceAll(strings.Join(options, ", "), `"`, "") + ">", true
	}
	if len(options) > 0 {
		return "<one of " + strings.Join(options, ", ") + ">", true
	}
	for _, kind := range schema.Get("type").Array() {
		option, complete := outlineOfType(kind.Str, schema)
		if !complete {
			return "", false
		}
		options = append(options, option)
	}
	return strings.Join(options, " or "), len(options) > 0
}

// Every call pays for the list of choices, so one of more than manyChoices goes without quotes if it can.
const manyChoices = 20

func needsQuotes(value string) bool {
	return !strings.HasPrefix(value, `"`) || value == `""` || strings.ContainsAny(value, `,\<>`)
}

func outlineOfType(kind string, schema gjson.Result) (text string, complete bool) {
	switch kind {
	case "null":
		return "null", true
	case "boolean":
		return "<true or false>", true
	case "string":
		return `"..."`, true
	case "array":
		item, complete := outline(schema.Get("items"))
		return "[" + item + ", ...]", complete
	case "object":
		var members []string
		for name, property := range schema.Get("properties").All() {
			member, complete := outline(property)
			if !complete {
				return "", false
			}
			members = append(members, name.Raw+": "+member)
		}
		allRequired := len(schema.Get("required").Array()) == len(members)
		isFixed := len(members) > 0 && allRequired && !schema.Get("additionalProperties").IsObject()
		return "{" + strings.Join(members, ", ") + "}", isFixed
	}
	return "<" + kind + ">", true
}
