package provider

import (
	"cmp"
	"encoding/json"

	"github.com/tidwall/gjson"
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
		f.schema, f.strict = closeSchema(original, schemaRules{bounds: f.form == BoundedSchema, requireAll: api == Chat})
	}
	if f.way == BySchema && !f.strict {
		f.form, f.schema = OriginalSchema, json.RawMessage(original.Raw)
		// Anthropic enforces a schema strictly or not at all.
		if api == Messages && form.Structured != BySchema {
			f.way, f.schema = ByPrompt, nil
		}
	}
	// Anthropic has no JSON mode, and OpenAI's gives only objects.
	if f.way == ByJSON && (api == Messages || api == Chat && !describesObject(original)) {
		f.way = ByPrompt
	}
	if f.way != BySchema || form.Described {
		f.description = "Reply with JSON and nothing else. Give one value that fits the following JSON Schema, " +
			"not the schema itself.\n" + original.Raw
	}
	return f
}

// Describe returns the form to try after an answer that ignored the schema, and a clause that tells the user.
// The first step only adds the fields to the prompt, so a server that does enforce the schema goes on doing so.
func (c *Codec) Describe() (next Form, note string, ok bool) {
	next = c.settings.Form
	switch {
	case c.fields.way != BySchema:
		return next, "", false
	case !next.Described:
		next.Described = true
		return next, "the model ignored the schema, so the prompt now describes the fields too", true
	case next.Structured == BySchema:
		return next, "", false
	}
	next.Structured = ByJSON
	return next, "the model ignored the schema, so the fields are now asked for as plain JSON", true
}
