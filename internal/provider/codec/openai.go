package codec

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/provider"
)

// The two names of a chat request's output cap.
const (
	oldCapName = "max_tokens"
	newCapName = "max_completion_tokens"
)

// chatFormat is OpenAI's chat completions, which most other servers copy.
type chatFormat struct{}

func (chatFormat) api() provider.API { return provider.Chat }

func (chatFormat) path(string) string { return "/chat/completions" }

func (chatFormat) draft(c *Codec, d *draft, cache bool) (contentAt, capAt string) {
	s := c.settings
	d.set("model", s.Model)
	user := "messages.0"
	if c.system != "" {
		d.set("messages.0.role", "system")
		d.set("messages.0.content", json.RawMessage(c.systemContent(cache)))
		user = "messages.1"
	}
	d.set(user+".role", "user")
	d.set(user+".content", "")
	if s.Temperature != nil {
		d.set("temperature", *s.Temperature)
	}
	switch c.fields.way {
	case BySchema:
		d.set("response_format.type", "json_schema")
		d.set("response_format.json_schema.name", "answer")
		d.set("response_format.json_schema.strict", c.fields.strict)
		d.set("response_format.json_schema.schema", c.fields.schema)
	case ByJSON:
		d.set("response_format.type", "json_object")
	}
	switch {
	case c.cache.marks == breakpointMarks:
		// By default the whole prompt is written to the cache, at a surcharge, and never read again.
		d.set("prompt_cache_options.mode", "explicit")
	case c.cache.marks == keyMarks && cache:
		d.set("prompt_cache_key", c.cacheKey())
	}
	d.merge("", s.Extra)
	return user + ".content", c.capName()
}

func (c *Codec) capName() string { return cmp.Or(c.settings.Form.CapName, c.server.capName()) }

func (chatFormat) appendContent(c *Codec, body []byte, r Request) []byte {
	return c.appendBlocks(body, r, c.appendChatMedium)
}

func (c *Codec) appendChatMedium(body []byte, m provider.Medium) []byte {
	start, end := `{"type":"image_url","image_url":{"url":`, `}}`
	switch {
	case m.MIME == provider.MIMEPDF && c.server.media.documentURLs:
		start, end = `{"type":"document_url","document_url":`, `}`
	case m.MIME == provider.MIMEPDF:
		// Only the file's content decides an answer, so its name is not sent.
		start = `{"type":"file","file":{"filename":"document.pdf","file_data":`
	}
	body = append(body, start+`"data:`+m.MIME+`;base64,`...)
	body = base64.StdEncoding.AppendEncode(body, m.Data)
	return append(body, `"`+end...)
}

func chatAnswer(root gjson.Result) Answer {
	choice := root.Get("choices.0")
	message := choice.Get("message")
	content := message.Get("content")
	a := Answer{Text: content.Str, Refusal: message.Get("refusal").Str}
	if content.IsArray() {
		a.Text = join(content, `#(type=="text")#.text`)
	}
	if a.Text == "" {
		a.Text = cmp.Or(choice.Get("text").Str, list(message.Get("tool_calls")))
	}
	a.Thoughts = cmp.Or(message.Get("reasoning_content").Str, message.Get("reasoning").Str)
	a.Logprobs = object(choice.Get("logprobs"))
	a.end(choice.Get("finish_reason").Str)
	a.byOllama = root.Get("system_fingerprint").Str == "fp_ollama"
	return a
}

func responsesAnswer(root gjson.Result) Answer {
	var text, refusal strings.Builder
	output := root.Get("output")
	for content := range output.Get(`#(type=="message")#.content`).Values() {
		text.WriteString(join(content, "#.text"))
		refusal.WriteString(join(content, "#.refusal"))
	}
	a := Answer{Text: text.String(), Refusal: refusal.String()}
	if a.Text == "" {
		a.Text = list(output.Get(`#(type=="function_call")#`))
	}
	status := root.Get("status").Str
	if status == "incomplete" {
		status = cmp.Or(root.Get("incomplete_details.reason").Str, "max_output_tokens")
	}
	a.end(status)
	return a
}
