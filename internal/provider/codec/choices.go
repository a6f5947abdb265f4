package codec

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/provider"
)

// A Choice is one thing about a request that Sluice has chosen, and that a server may refuse.
type Choice struct {
	// Options lists the ways of doing it, from the present one to the plainest.
	Options []Option
	// Fields has parts of the names under which it stands in a request.
	Fields []string
}

// IsNamedIn reports whether a server's message mentions one of the choice's fields.
func (c Choice) IsNamedIn(message string) bool {
	message = strings.ToLower(message)
	return slices.ContainsFunc(c.Fields, func(field string) bool { return strings.Contains(message, field) })
}

// CapFields names the cap in all APIs.
var CapFields = []string{"max_tokens", "completion_tokens", "output_tokens", "outputtokens"}

// An Option is one way of making a [Choice].
type Option struct {
	Apply func(*Form)
	// Note tells the user of a change to this way.
	Note string
}

// Choices lists what could be plainer in the codec's requests. With keepStructured, the way of asking for fields
// is the user's and stays.
func (c *Codec) Choices(keepStructured bool) []Choice {
	var all []Choice
	addSwitch := func(field, note string, off func(*Form) *bool) {
		all = append(all, Choice{Fields: []string{field}, Options: []Option{
			{Apply: func(f *Form) { *off(f) = false }},
			{Apply: func(f *Form) { *off(f) = true }, Note: note},
		}})
	}
	if ways := c.fieldOptions(keepStructured); len(ways) > 1 {
		all = append(all, Choice{Options: ways, Fields: []string{"schema", "format"}})
	}
	if c.choseTemperature {
		addSwitch("temperature", "the server refuses the temperature 0, so none is sent",
			func(f *Form) *bool { return &f.NoTemperature })
	}
	if c.system != "" {
		addSwitch("system", "the model takes no system prompt, so that text starts the user's message",
			func(f *Form) *bool { return &f.NoSystem })
	}
	if c.cache.marks != noMarks {
		addSwitch("cache", "the server refuses the fields for prompt caching, so they are left out",
			func(f *Form) *bool { return &f.NoCacheFields })
	}
	if c.asksForBase64() {
		addSwitch("encoding_format", "the server refuses base64, so embeddings are asked for as numbers",
			func(f *Form) *bool { return &f.NoBase64 })
	}
	return all
}

// CapNames returns the two names of a chat request's cap, or no options for another request. Unlike in any other
// choice, the second is no plainer than the first: a server may take either alone.
func (c *Codec) CapNames() Choice {
	if c.format.api() != provider.Chat || c.fixedCap > 0 {
		return Choice{}
	}
	present, other := c.settings.Form.CapName, oldCapName
	if c.capName() == oldCapName {
		other = newCapName
	}
	return Choice{Fields: CapFields, Options: []Option{
		{Apply: func(f *Form) { f.CapName = present }},
		{func(f *Form) { f.CapName = other }, "the server refuses " + c.capName() + ", so the cap is sent as " + other},
	}}
}

// fieldOptions lists the ways to ask for fields that give different requests.
func (c *Codec) fieldOptions(keepStructured bool) (ways []Option) {
	var seen []fields
	add := func(way Structured, schema SchemaForm, note string) {
		apply := func(f *Form) { f.Structured, f.Schema = way, schema }
		var form Form
		apply(&form)
		if asked := c.chooseFields(form); !slices.ContainsFunc(seen, asked.sameAs) {
			seen = append(seen, asked)
			ways = append(ways, Option{apply, note})
		}
	}
	present := c.settings.Form
	add(present.Structured, present.Schema, "")
	if c.fields.way == BySchema {
		for _, schema := range c.laterSchemaForms() {
			add(present.Structured, schema, "the server refuses the schema, so another form of it is sent")
		}
	}
	if !keepStructured && c.fields.enforced() {
		add(ByJSON, "", "the server refuses the schema, so it is not enforced and the prompt describes the fields")
		add(ByPrompt, "", "the server cannot enforce JSON, so only the prompt describes the fields")
	}
	return ways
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
