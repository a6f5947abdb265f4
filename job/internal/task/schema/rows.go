package schema

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// answerDef is the name under which an answer that refers to itself is defined.
const answerDef = "sluice_answer"

// rootKeywords have a meaning only at the root of a schema, or are looked for there.
var rootKeywords = []string{"$schema", "$id", "$defs", "definitions"}

// Rows returns the schema of the reply to a pack, {"rows":[{"id":…,"answer":…}]}, given that of one answer.
// If answer is nil, an answer is a string. One schema serves packs of every size, so a provider's cache holds.
func Rows(answer json.RawMessage) json.RawMessage {
	if answer == nil {
		answer = json.RawMessage(`{"type":"string"}`)
	}
	var moved bool
	schema := gjson.Parse(moveRefs(gjson.ParseBytes(answer), &moved))

	var own, defs, root []string
	for key, value := range schema.All() {
		switch {
		case key.Str == "$defs":
			for name, def := range value.All() {
				defs = append(defs, name.Raw+":"+def.Raw)
			}
		case slices.Contains(rootKeywords, key.Str):
			root = append(root, ","+key.Raw+":"+value.Raw)
		default:
			own = append(own, key.Raw+":"+value.Raw)
		}
	}
	inner := "{" + strings.Join(own, ",") + "}"
	if !schema.IsObject() {
		inner = schema.Raw
	}
	if moved {
		defs = append(defs, quote(answerDef)+":"+inner)
		inner = `{"$ref":"#/$defs/` + answerDef + `"}`
	}
	if defs != nil {
		root = append(root, `,"$defs":{`+strings.Join(defs, ",")+"}")
	}
	row := `{"type":"object","properties":{"id":{"type":"string"},"answer":` + inner +
		`},"required":["id","answer"],"additionalProperties":false}`
	return fmt.Appendf(nil, `{"type":"object","properties":{"rows":{"type":"array","items":%s}},`+
		`"required":["rows"],"additionalProperties":false%s}`, row, strings.Join(root, ""))
}

// moveRefs returns value without white space, and with its references to the root, or to a part of that other
// than a definition, turned to answerDef. It sets moved if there were any.
func moveRefs(value gjson.Result, moved *bool) string {
	if value.Type != gjson.JSON {
		return value.Raw
	}
	var members []string
	for key, member := range value.All() {
		text := moveRefs(member, moved)
		ref := member.Str
		toDefinition := strings.HasPrefix(ref, "#/$defs/") || strings.HasPrefix(ref, "#/definitions/")
		if key.Str == "$ref" && (ref == "#" || strings.HasPrefix(ref, "#/")) && !toDefinition {
			text = quote("#/$defs/" + answerDef + ref[1:])
			*moved = true
		}
		if value.IsObject() {
			text = key.Raw + ":" + text
		}
		members = append(members, text)
	}
	if value.IsObject() {
		return "{" + strings.Join(members, ",") + "}"
	}
	return "[" + strings.Join(members, ",") + "]"
}
