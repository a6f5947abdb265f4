package codec

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/provider"
)

// The roles of a [Turn].
const (
	System    = "system"
	User      = "user"
	Assistant = "assistant"
)

// A Turn is one message of a conversation.
type Turn struct {
	Role, Text string
}

// OwnText returns all the text that sets a request apart, to tell its size by.
func (r *Request) OwnText() string {
	if len(r.History) == 0 {
		return r.Text
	}
	var all strings.Builder
	for _, turn := range r.History {
		all.WriteString(turn.Role + ": " + turn.Text + "\n")
	}
	return all.String() + r.Text
}

// withHistory puts earlier turns before the user's message in a body. Their system turns join the job's system
// prompt, since most APIs and chat templates take only one.
func (c *Codec) withHistory(body []byte, history []Turn) []byte {
	var instructions []string
	var turns []Turn
	for _, turn := range history {
		switch {
		case turn.Role != System:
			turns = append(turns, turn)
		case c.settings.Form.NoSystem:
			turns = append(turns, Turn{User, turn.Text})
		default:
			instructions = append(instructions, turn.Text)
		}
	}
	if c.system != "" {
		instructions = append(instructions, c.system)
	}
	system := strings.Join(instructions, "\n\n")
	d, list := draft{body: body}, "messages"
	switch api := c.format.api(); {
	case api == provider.Gemini:
		list = "contents"
		if system != "" {
			d.set("systemInstruction.parts.0.text", system)
		}
	case system == "":
	case api == provider.Chat:
		turns = slices.Insert(turns, 0, Turn{System, system})
	case system != c.system: // Otherwise it keeps its cache mark.
		d.set("system", system)
	}
	messages := []byte{'['}
	for _, turn := range turns {
		messages = append(c.appendTurn(messages, turn), ',')
	}
	own := gjson.GetBytes(body, list).Array()
	d.set(list, json.RawMessage(append(messages, own[len(own)-1].Raw+"]"...)))
	return d.body
}

func (c *Codec) appendTurn(body []byte, turn Turn) []byte {
	if c.format.api() != provider.Gemini {
		body = append(body, `{"role":"`+turn.Role+`","content":`...)
		return append(appendString(body, turn.Text), '}')
	}
	if turn.Role == Assistant {
		turn.Role = "model"
	}
	body = append(body, `{"role":"`+turn.Role+`","parts":[{"text":`...)
	return append(appendString(body, turn.Text), "}]}"...)
}
