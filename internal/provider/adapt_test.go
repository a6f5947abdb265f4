package provider

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// reject returns what a codec makes of a 400.
func reject(c *Codec, r Request, body string, keepStructured bool) (Form, bool) {
	reply := c.Call().Read(400, nil, []byte(body), now)
	next, note, ok := c.Adapt(r, reply, []byte(body), keepStructured)
	return next, ok && note != ""
}

func TestARejectionOfTheFormGivesAnotherForm(t *testing.T) {
	fields := Settings{Schema: []byte(pydantic)}
	for _, tt := range []struct {
		p       *Provider
		s       Settings
		message string
		want    Form
	}{
		{
			openAI, Settings{BaseURL: "http://h/v1"},
			"Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
			Form{CapName: newCapName},
		},
		{azure, Settings{}, "Unrecognized request argument supplied: max_completion_tokens", Form{CapName: oldCapName}},
		{groq, fields, "This model does not support response format `json_schema`.", Form{Structured: ByJSON}},
		{groq, fields, "This response_format type is unavailable now", Form{Structured: ByJSON}},
		{deepSeek, fields, "This model does not support Json Output (response_format).", Form{Structured: ByPrompt}},
		{anthropic, fields, "'m' does not support output format.", Form{Structured: ByPrompt}},
		{openAI, fields, "Invalid schema for response_format: 'minimum' is not permitted.", Form{Schema: BareSchema}},
		{gemini, fields, "The specified schema produces a constraint that has too many states.", Form{Schema: BareSchema}},
		{anthropic, Settings{}, "system.0.cache_control: Extra inputs are not permitted", Form{NoCacheFields: true}},
		{together, Settings{Embed: true}, "encoding_format must be float", Form{NoBase64: true}},
		{gemini, Settings{System: "s"}, "Developer instruction is not enabled for models/m", Form{NoSystem: true}},
		{
			openAI, Settings{Model: "gpt-4o-2024-05-13"},
			"max_tokens is too large: 9000. gpt-4o-2024-05-13 supports at most 1024 completion tokens.", Form{MaxCap: 1024},
		},
		{anthropic, Settings{}, "max_tokens: 9000 > 8192, which is the maximum allowed", Form{MaxCap: 8192}},
		{
			groq, fields,
			"`max_completion_tokens` must be less than or equal to `8192`, the maximum value is less than the `context_window`",
			Form{MaxCap: 8192},
		},
		{deepSeek, Settings{}, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", Form{MaxCap: 8192}},
		{
			gemini, Settings{}, "It has a maxOutputTokens of 9000 but the range is from 1 (inclusive) to 8193 (exclusive).",
			Form{MaxCap: 8192},
		},
		{mistral, Settings{}, "max_tokens is too large", Form{MaxCap: 4500}},

		// These are about something else.
		{openAI, fields, "Unsupported value: 'temperature' does not support 0 with this model.", Form{}},
		{openAI, Settings{}, "This model does not support response format `json_schema`.", Form{}},
		{anthropic, fields, "prompt is too long: 300000 tokens > 200000 maximum", Form{}},
		{groq, Settings{Extra: []byte(`{"max_tokens":9000}`)}, "max_tokens must be less than 8192", Form{}},
		{groq, Settings{Form: Form{CapName: oldCapName}}, "max_tokens is unsupported", Form{CapName: oldCapName}},
	} {
		next, ok := reject(codecFor(t, tt.p, tt.s), Request{Cap: 9000}, saying(tt.message), false)
		if next != tt.want || ok != (tt.want != tt.s.Form) {
			t.Errorf("%s: got %+v, %v", tt.message, next, ok)
		}
	}
}

func TestTheModelsOwnMistakeChangesNoForm(t *testing.T) {
	body := openAIError("", "json_validate_failed", "Generated JSON does not match the expected schema.")
	if next, ok := reject(codecFor(t, groq, Settings{Schema: []byte(yesOrNo)}), Request{}, body, false); ok {
		t.Errorf("got %+v", next)
	}
}

// way names how a request asks for fields.
func way(body []byte) string {
	root := gjson.ParseBytes(body)
	name := "prompt"
	switch schema := root.Get("[response_format.json_schema,output_config,generationConfig.responseJsonSchema].0").Raw; {
	case strings.Contains(schema, `"uniqueItems":`):
		name = "original"
	case strings.Contains(schema, `"maximum":`):
		name = "bounded"
	case schema != "":
		name = "bare"
	case root.Get("response_format").Exists(), root.Get("generationConfig.responseMimeType").Exists():
		name = "json"
	}
	if strings.Contains(string(body), "Reply with JSON") {
		name += "+described"
	}
	return name
}

func TestTheWaysOfAskingForFieldsComeInOrderAndEnd(t *testing.T) {
	refused := func(keep bool) func(*Codec) (Form, bool) {
		return func(c *Codec) (Form, bool) {
			return reject(c, Request{}, saying("Invalid schema for response_format."), keep)
		}
	}
	ignored := func(c *Codec) (Form, bool) {
		next, _, ok := c.Describe()
		return next, ok
	}
	unexplained := func(c *Codec) (Form, bool) {
		next, _, ok := c.Simplify(false)
		return next, ok
	}
	for _, tt := range []struct {
		p     *Provider
		start Structured
		step  func(*Codec) (Form, bool)
		want  string
	}{
		{groq, "", refused(false), "bounded bare original json+described prompt+described"},
		{groq, BySchema, refused(true), "bounded bare original"},
		{groq, ByJSON, refused(true), "json+described"},
		{anthropic, "", refused(false), "bare prompt+described"},
		{gemini, "", refused(false), "original bare json+described prompt+described"},
		{groq, "", ignored, "bounded bounded+described json+described"},
		{groq, BySchema, ignored, "bounded bounded+described"},
		{anthropic, "", ignored, "bare bare+described prompt+described"},
		{groq, "", unexplained, "bounded json+described prompt+described"},
	} {
		var got []string
		s := Settings{Schema: []byte(pydantic), Form: Form{Structured: tt.start}}
		for ok := true; ok && len(got) < 10; {
			c := codecFor(t, tt.p, s)
			got = append(got, way(c.Encode(Request{})))
			s.Form, ok = tt.step(c)
		}
		if !slices.Equal(got, strings.Fields(tt.want)) {
			t.Errorf("%s: got %v, want %s", tt.p.Name, got, tt.want)
		}
	}
}

func TestEachCapIsFittedToTheContext(t *testing.T) {
	const context, wanted = 4096, 8000
	// Each message has the prompt's tokens and then the cap.
	for _, message := range []string{
		"This model's maximum context length is 4096 tokens. You requested %d in the messages, %d in the completion.",
		"This model's maximum context length is 4096 tokens and your request has %d input tokens. 'max_tokens': %d",
		"`inputs` tokens + `max_new_tokens` must be <= 4096. Given: %d `inputs` tokens and %d `max_new_tokens`",
		"input length and `max_tokens` exceed context limit: %d + %d > 4096",
		"max_tokens does not fit the context length of 4096.%.0[1]T%.0[2]T",
	} {
		var form Form
		// send plays a server that counts a token for two bytes. It returns the cap that was accepted, or 0.
		send := func(size int) int {
			r := Request{Text: strings.Repeat("x", size), Cap: wanted}
			for range 5 {
				c := codecFor(t, together, Settings{Form: form})
				limit := int(gjson.GetBytes(c.Encode(r), oldCapName).Int())
				prompt := 20 + size/2
				if prompt+limit <= context {
					return limit
				}
				var ok bool
				form, ok = reject(c, r, saying(fmt.Sprintf(message, prompt, limit)), false)
				if !ok {
					return 0
				}
			}
			t.Fatalf("%s: adapting does not end", message)
			return 0
		}
		if long, short, tooLong := send(4000), send(100), send(9000); long < 1000 || short < 3900 || tooLong != 0 {
			t.Errorf("%s: the caps are %d, %d and %d", message, long, short, tooLong)
		}
	}
}
