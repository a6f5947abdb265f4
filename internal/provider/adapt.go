package provider

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// Servers say what they refuse only in prose, and each in its own words. So these lists look for the name of
// a field, which is the one thing that the messages share. All are in lower case.
var (
	cacheWords  = []string{"cache_control", "prompt_cache", "prompt caching", "content must be a string"}
	base64Words = []string{"encoding_format", "base64"}
	systemWords = []string{
		"system role", "system message", "system prompt", "role 'system'", "support 'system'", "developer instruction",
		"system_instruction", "systeminstruction", "system instruction", "roles must alternate",
	}
	structuredWords = []string{
		"response_format", "response format", "output_config", "output format", "output_format", "schema",
		"json_object", "json mode", "json-mode", "structured output", "structured-output", "grammar", "guided",
		"response_mime_type", "responsemimetype",
	}
	// schemaWords show that the fault is in this schema, and that a simpler one may be accepted.
	schemaWords = []string{
		"invalid schema", "invalid json schema", "strict", "propert", "keyword", "required", "not permitted",
		"complex", "too large", "too many", "convert", "conversion", "compil", "items", "minimum", "maximum",
		"length", "pattern", "$ref", "anyof", "format.schema", "features",
	}
	unknownFieldWords = []string{
		"unsupported", "not supported", "not support", "unrecognized", "unrecognised", "unknown", "unexpected",
		"extra", "not permitted", "not allowed", "instead", "deprecated",
	}
)

// A complaint is the text of a rejection, with its codes and the parameter that it names, in lower case.
type complaint string

func (m complaint) mentions(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(string(m), word) })
}

// Adapt returns an equivalent form to try after r was rejected, and a clause that tells the user. It returns
// false if the rejection is not about the form. With keepStructured, the way of asking for fields stays.
// Forms never come round again, so adapting ends.
func (c *Codec) Adapt(r Request, reply Reply, body []byte, keepStructured bool) (next Form, note string, ok bool) {
	form := c.settings.Form
	// Some servers answer 500 to a schema that they cannot compile.
	if !slices.Contains([]string{CauseBadRequest, CauseTooLong, CauseServerError}, reply.Cause) {
		return form, "", false
	}
	f := parseFault(view(body))
	text := strings.Join(append(f.codes, f.object.Get("param").Str, f.message), " ")
	// A model's name may hold numbers, and any word at all.
	m := complaint(strings.ToLower(withoutWord(text, c.settings.Model)))

	next = form
	switch {
	case reply.Cause == CauseTooLong:
		return c.adaptCap(r, m)
	case c.cache.marks != noMarks && m.mentions(cacheWords...):
		next.NoCacheFields = true
		return next, "the server refuses the fields for prompt caching, so they are left out", true
	case c.format.api() == Embeddings && !form.NoBase64 && m.mentions(base64Words...):
		next.NoBase64 = true
		return next, "the server refuses base64, so embeddings are asked for as numbers", true
	case c.settings.Embed:
		return form, "", false
	case c.format.api() == Chat && form.CapName == "" && c.fixedCap == 0 &&
		m.mentions(c.capName()) && m.mentions(unknownFieldWords...) && !m.mentionsBound(c.Cap(r)):
		next.CapName = c.otherCapName()
		return next, "the server refuses " + c.capName() + ", so the cap is sent as " + next.CapName, true
	case c.system != "" && m.mentions(systemWords...):
		next.NoSystem = true
		return next, "the model takes no system prompt, so that text starts the user's message", true
	case c.fields.enforced() && m.mentions(structuredWords...):
		return c.adaptFields(m.mentions(schemaWords...), keepStructured)
	}
	return c.adaptCap(r, m)
}

// withoutWord removes word from text wherever it stands alone.
func withoutWord(text, word string) string {
	words := strings.Fields(text)
	isWord := func(w string) bool { return strings.Trim(w, "`'\".,:;()") == word }
	return strings.Join(slices.DeleteFunc(words, isWord), " ")
}

// Simplify returns a plainer form to try after a rejection that gives no reason, and a clause that tells the
// user. That is a guess, and worth making only while the server has accepted no request in this form.
func (c *Codec) Simplify(keepStructured bool) (next Form, note string, ok bool) {
	next = c.settings.Form
	switch {
	case c.cache.marks != noMarks:
		next.NoCacheFields = true
		return next, "the server refused the request, so the fields for prompt caching are left out", true
	case c.format.api() == Embeddings && !next.NoBase64:
		next.NoBase64 = true
		return next, "the server refused the request, so embeddings are asked for as numbers", true
	case c.fields.enforced():
		return c.adaptFields(false, keepStructured)
	}
	return next, "", false
}

func (c *Codec) otherCapName() string {
	if c.capName() == oldCapName {
		return newCapName
	}
	return oldCapName
}

// adaptFields returns the next way to ask for fields. Other forms of the schema come first if the server may
// yet take one, or if there is no other way.
func (c *Codec) adaptFields(schemaAtFault, keepStructured bool) (next Form, note string, ok bool) {
	next = c.settings.Form
	if c.fields.way == BySchema && (schemaAtFault || keepStructured) {
		for _, form := range c.laterSchemaForms() {
			next.Schema = form
			f := c.chooseFields(next)
			if f.way == BySchema && (f.strict != c.fields.strict || !bytes.Equal(f.schema, c.fields.schema)) {
				return next, "the server refuses the schema, so another form of it is sent", true
			}
		}
		next = c.settings.Form
	}
	if keepStructured {
		return next, "", false
	}
	next.Structured = ByJSON
	if c.fields.way == BySchema && c.chooseFields(next).way == ByJSON {
		return next, "the server refuses the schema, so it is asked for JSON and the prompt describes the fields", true
	}
	next.Structured = ByPrompt
	return next, "the server cannot enforce the fields, so the prompt describes them", true
}

// laterSchemaForms returns the forms of the schema that have not been tried.
func (c *Codec) laterSchemaForms() []SchemaForm {
	forms := []SchemaForm{BoundedSchema, BareSchema, OriginalSchema}
	if c.server.schemaForm == OriginalSchema {
		forms = []SchemaForm{OriginalSchema, BareSchema}
	}
	current := cmp.Or(c.settings.Form.Schema, c.server.schemaForm, BoundedSchema)
	return forms[slices.Index(forms, current)+1:]
}
