package codec

import (
	"strings"

	"github.com/sluice/sluice/internal/provider"
)

// OpenAI's and Anthropic's messages have one shape: their content is a string or a list of typed blocks, and
// the last block to be cached carries a mark. A plain string is sent wherever it serves, since some servers
// take nothing else.

// systemContent returns the system prompt as JSON. It has the cache mark if no shared text follows it.
func (c *Codec) systemContent(cache bool) []byte {
	mark := c.cache.marks.field()
	if !cache || mark == "" || !isBlank(c.shared) {
		return appendString(nil, c.system)
	}
	return append(appendTextBlock([]byte{'['}, mark, c.system), ']')
}

// appendBlocks appends the content of the user's message. Media come last, so that they neither split a
// sentence nor precede what is cached.
func (c *Codec) appendBlocks(body []byte, r Request, appendMedium func([]byte, provider.Medium) []byte) []byte {
	mark := c.cache.marks.field()
	marked := r.Cache && mark != "" && !isBlank(c.shared)
	if !marked && len(r.Media) == 0 {
		return appendString(body, c.shared, r.Text)
	}
	body = append(body, '[')
	// A block of nothing but white space would be refused.
	switch {
	case marked && isBlank(r.Text):
		body = appendTextBlock(body, mark, c.shared, r.Text)
	case marked:
		body = appendTextBlock(body, mark, c.shared)
		body = appendTextBlock(append(body, ','), "", r.Text)
	case !isBlank(c.shared) || !isBlank(r.Text):
		body = appendTextBlock(body, "", c.shared, r.Text)
	}
	for _, m := range r.Media {
		body = appendMedium(appendComma(body), m)
	}
	return append(body, ']')
}

func appendTextBlock(body []byte, mark string, texts ...string) []byte {
	body = append(body, `{"type":"text","text":`...)
	body = appendString(body, texts...)
	body = append(body, mark...)
	return append(body, '}')
}

// appendComma prepares an open array for its next member.
func appendComma(body []byte) []byte {
	if body[len(body)-1] == '[' {
		return body
	}
	return append(body, ',')
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
