package codec

import (
	"encoding/base64"
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/provider"
)

// messagesFormat is Anthropic's Messages API.
type messagesFormat struct{}

func (messagesFormat) api() provider.API { return provider.Messages }

func (messagesFormat) path(string) string { return "/messages" }

func (messagesFormat) draft(c *Codec, d *draft, cache bool) (contentAt, capAt string) {
	s := c.settings
	d.set("model", s.Model)
	if c.system != "" {
		d.set("system", json.RawMessage(c.systemContent(cache)))
	}
	d.set("messages.0.role", "user")
	d.set("messages.0.content", "")
	if s.Temperature != nil {
		d.set("temperature", *s.Temperature)
	}
	if c.fields.way == BySchema {
		d.set("output_config.format.type", "json_schema")
		d.set("output_config.format.schema", c.fields.schema)
	}
	d.merge("", s.Extra)
	return "messages.0.content", oldCapName
}

func (messagesFormat) appendContent(c *Codec, body []byte, r Request) []byte {
	return c.appendBlocks(body, r, appendMessagesMedium)
}

func appendMessagesMedium(body []byte, m provider.Medium) []byte {
	kind := "image"
	if m.MIME == provider.MIMEPDF {
		kind = "document"
	}
	body = append(body, `{"type":"`+kind+`","source":{"type":"base64","media_type":"`+m.MIME+`","data":"`...)
	body = base64.StdEncoding.AppendEncode(body, m.Data)
	return append(body, `"}}`...)
}

func messagesAnswer(root gjson.Result) Answer {
	content := root.Get("content")
	a := Answer{Text: join(content, `#(type=="text")#.text`), Thoughts: join(content, `#(type=="thinking")#.thinking`)}
	if a.Text == "" {
		a.Text = list(content.Get(`#(type=="tool_use")#`))
	}
	a.end(root.Get("stop_reason").Str)
	return a
}
