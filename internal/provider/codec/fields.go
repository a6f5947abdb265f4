package codec

import (
	"bytes"
	"cmp"
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/provider"
)

// fields is how a codec asks for a structured answer. It is zero if the job has no schema.
type fields struct {
	way         Structured
	form        SchemaForm
	schema      json.RawMessage // the copy that is sent, if way is BySchema
	strict      bool
	description string // for the prompt, or empty
}

// enforced reports whether the server is asked for more than text.
func (f fields) enforced() bool { return f.way == BySchema || f.way == ByJSON }

func (f fields) sameAs(g fields) bool {
	return f.way == g.way && f.strict == g.strict && bytes.Equal(f.schema, g.schema)
}

// chooseFields returns the nearest to the form's way of asking that the API and the schema allow.
func (c *Codec) chooseFields(form Form) fields {
	s, api := c.settings, c.format.api()
	if len(s.Schema) == 0 || s.Embed {
		return fields{}
	}
	original := gjson.GetBytes(s.Schema, "@ugly")
	f := fields{
		way:  cmp.Or(form.Structured, c.server.structured, BySchema),
		form: cmp.Or(form.Schema, c.server.schemaForm, BoundedSchema),
	}
	if f.way == BySchema && f.form != OriginalSchema {
		rules := schemaRules{bounds: f.form == BoundedSchema, requireAll: api == provider.Chat}
		f.schema, f.strict = closeSchema(original, rules)
	}
	if f.strict && f.form == BoundedSchema && form.PackSize > 0 {
		d := draft{body: f.schema}
		d.set("properties.rows.minItems", form.PackSize)
		d.set("properties.rows.maxItems", form.PackSize)
		f.schema = d.body
	}
	if f.way == BySchema && !f.strict {
		f.form, f.schema = OriginalSchema, json.RawMessage(original.Raw)
		// Anthropic enforces a schema strictly or not at all.
		if api == provider.Messages && form.Structured != BySchema {
			f.way, f.schema = ByPrompt, nil
		}
	}
	// Anthropic has no JSON mode, and OpenAI's gives only objects.
	if f.way == ByJSON && (api == provider.Messages || api == provider.Chat && !describesObject(original)) {
		f.way = ByPrompt
	}
	// Most servers turn a schema into a grammar, and the model never learns what it is asked for.
	if f.way != BySchema || !c.showsSchema {
		f.description = describe(original, form.FullSchema || f.way != BySchema)
	}
	return f
}
