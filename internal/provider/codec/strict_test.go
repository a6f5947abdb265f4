package codec

import (
	"testing"

	"github.com/tidwall/gjson"
)

// pydantic is what Pydantic writes for a model with an enum, bounds, a set and optional fields.
const pydantic = `{
	"$defs": {"Mood": {"enum": ["good", "bad"]}},
	"properties": {
		"mood": {"$ref": "#/$defs/Mood", "description": "Overall"},
		"tags": {"items": {"type": "string"}, "type": "array", "uniqueItems": true},
		"stars": {"maximum": 5, "type": "integer"},
		"note": {"anyOf": [{"type": "string"}, {"type": "null"}]}},
	"required": ["mood", "tags"], "type": "object"}`

func TestAStrictServerGetsAClosedCopy(t *testing.T) {
	const (
		start = `{"$defs": {"Mood": {"enum": ["good", "bad"], "type": "string"}}, "type": "object", "properties": {
			"mood": {"anyOf": [{"$ref": "#/$defs/Mood"}], "description": "Overall"},
			"tags": {"items": {"type": "string"}, "type": "array", "description": "uniqueItems: true"},`
		note = `"note": {"anyOf": [{"type": "string"}, {"type": "null"}]}},`
	)
	s := Settings{Schema: []byte(pydantic)}
	checkBody(t, codecFor(t, openAI, s).Encode(Request{}), "response_format.json_schema.schema", start+`
		"stars": {"anyOf": [{"maximum": 5, "type": "integer"}, {"type": "null"}]},`+note+`
		"required": ["mood", "tags", "stars", "note"], "additionalProperties": false}`)
	checkBody(t, codecFor(t, anthropic, s).Encode(Request{}), "output_config.format.schema", start+`
		"stars": {"type": "integer", "description": "maximum: 5"},`+note+`
		"required": ["mood", "tags"], "additionalProperties": false}`)
}

func TestASchemaIsNotClosedAtTheCostOfItsMeaning(t *testing.T) {
	for property, want := range map[string]bool{
		`{"allOf":[{"$ref":"#/$defs/a"}]}`:                              true,
		`{"oneOf":[{"const":"a"},{"type":"integer"}]}`:                  true,
		`{"properties":{"properties":{"type":"string"}}}`:               true,
		`{"type":"object","additionalProperties":{"type":"number"}}`:    false,
		`{"type":"object"}`:                                             false,
		`{"properties":{"a":{"type":"string"}},"required":["a","b"]}`:   false,
		`{"type":"array"}`:                                              false,
		`{"type":"array","prefixItems":[{"type":"string"}],"items":{}}`: false,
		`{"allOf":[{"type":"string"},{"minLength":1}]}`:                 false,
		`{}`:   false,
		`true`: false,
	} {
		s := Settings{Schema: []byte(`{"properties":{"p":` + property + `}}`)}
		sent := gjson.GetBytes(codecFor(t, openAI, s).Encode(Request{}), "response_format.json_schema")
		if sent.Get("strict").Bool() != want || !want && sent.Get("schema").Raw != string(s.Schema) {
			t.Errorf("%s: got %s", property, sent)
		}
		if got := way(codecFor(t, anthropic, s).Encode(Request{})); (got == "bare") != want {
			t.Errorf("%s: Anthropic is asked by %s", property, got)
		}
	}
}
