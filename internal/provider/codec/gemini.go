package codec

import (
	"encoding/base64"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/provider"
)

// geminiFormat is Google's generateContent.
type geminiFormat struct{}

func (geminiFormat) api() provider.API { return provider.Gemini }

func (geminiFormat) path(model string) string { return "/" + geminiModel(model) + ":generateContent" }

// geminiModel returns the full name of a model, which people write with or without its prefix.
func geminiModel(name string) string { return "models/" + strings.TrimPrefix(name, "models/") }

func (geminiFormat) draft(c *Codec, d *draft, _ bool) (contentAt, capAt string) {
	s := c.settings
	if c.system != "" {
		d.set("systemInstruction.parts.0.text", c.system)
	}
	d.set("contents.0.role", "user")
	d.set("contents.0.parts", "")
	if s.Temperature != nil {
		d.set("generationConfig.temperature", *s.Temperature)
	}
	if c.fields.enforced() {
		d.set("generationConfig.responseMimeType", "application/json")
	}
	if c.fields.way == BySchema {
		d.set("generationConfig.responseJsonSchema", c.fields.schema)
	}
	d.merge("", s.Extra)
	return "contents.0.parts", "generationConfig.maxOutputTokens"
}

func (geminiFormat) appendContent(c *Codec, body []byte, r Request) []byte {
	body = append(body, '[')
	if c.shared != "" || r.Text != "" || len(r.Media) == 0 {
		body = append(body, `{"text":`...)
		body = append(appendString(body, c.shared, r.Text), '}')
	}
	for _, m := range r.Media {
		body = append(appendComma(body), `{"inlineData":{"mimeType":"`+m.MIME+`","data":"`...)
		body = base64.StdEncoding.AppendEncode(body, m.Data)
		body = append(body, `"}}`...)
	}
	return append(body, ']')
}

func geminiAnswer(root gjson.Result) Answer {
	candidate := root.Get("candidates.0")
	parts := candidate.Get("content.parts")
	var text, thoughts strings.Builder
	for part := range parts.Values() {
		if part.Get("thought").Bool() {
			thoughts.WriteString(part.Get("text").Str)
		} else {
			text.WriteString(part.Get("text").Str)
		}
	}
	a := Answer{Text: text.String(), Refusal: root.Get("promptFeedback.blockReason").Str}
	if a.Text == "" {
		a.Text = list(parts.Get("#.functionCall"))
	}
	a.Thoughts, a.Logprobs = thoughts.String(), object(candidate.Get("logprobsResult"))
	a.end(candidate.Get("finishReason").Str)
	return a
}
