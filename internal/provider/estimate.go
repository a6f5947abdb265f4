package provider

import (
	"strings"

	"github.com/tidwall/gjson"
)

const (
	bytesPerToken    = 4
	tokensPerMessage = 4
	tokensPerMedium  = 765 // what OpenAI was seen to hold for an image, whatever its size

	// maxTokens bounds any count for one call. It is far above every context
	// window, and keeps sums and products from overflowing.
	maxTokens  = 1 << 30
	maxChoices = 1 << 10
)

// A request is what the body of a call in any format says about its cost.
type request struct {
	model   string // part of the body
	stream  bool
	text    int // bytes that the model will read
	tokens  int // tokens besides those of the text
	limit   int // the output cap of one choice
	choices int
}

func (r *request) input() int {
	return min(r.tokens+(r.text+bytesPerToken-1)/bytesPerToken, maxTokens)
}

func (r *request) output() int {
	return int(min(int64(r.limit)*int64(max(r.choices, 1)), maxTokens))
}

// measure reads a request body. The formats do not contradict each other, so one pass serves all.
func measure(body string) request {
	var r request
	for s := (leafScanner{rest: body}); s.next(); {
		switch s.keys[0] {
		case "messages", "input", "prompt", "system", "instructions",
			"contents", "content", "systemInstruction", "system_instruction":
			r.addContent(&s)
		case "requests": // Gemini's embeddings
			if s.key(0) == "text" {
				r.addContent(&s)
			}
		case "tools", "functions", "response_format", "text", "output_config":
			r.addSchema(&s)
		case "generationConfig", "generation_config":
			if s.depth > 2 {
				r.addSchema(&s)
			} else {
				r.addSetting(&s)
			}
		default:
			if s.depth == 1 {
				r.addSetting(&s)
			}
		}
	}
	return r
}

func (r *request) addSetting(s *leafScanner) {
	switch s.key(0) {
	case "model":
		if !s.quoted {
			return
		}
		r.model = s.value
		if strings.Contains(s.value, `\`) { // some encoders escape "/"
			r.model = gjson.Parse(`"` + s.value + `"`).Str
		}
	case "stream":
		r.stream = s.value == "true"
	case "max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens":
		r.limit = max(r.limit, min(amount(s.value), maxTokens))
	case "n", "best_of", "candidateCount", "candidate_count":
		r.choices = max(r.choices, min(amount(s.value), maxChoices))
	}
}

// addSchema counts part of a tool or a schema, whose keys the model reads too.
func (r *request) addSchema(s *leafScanner) { r.text += len(s.key(0)) + decodedLen(s.value) }

func (r *request) addContent(s *leafScanner) {
	if !s.quoted {
		if s.depth == 1 && s.value != "null" { // a prompt given as token numbers
			r.tokens++
		}
		return
	}
	switch s.key(0) {
	case "role":
		r.tokens += tokensPerMessage
	case "type", "id", "tool_call_id", "tool_use_id", "call_id", "detail", "media_type", "mimeType", "mime_type",
		"signature", "thoughtSignature", "thought_signature", "encrypted_content", "mode":
		// Labels and opaque state are not text.
	default:
		if isMedium(s) {
			r.tokens += tokensPerMedium
		} else {
			r.text += decodedLen(s.value)
		}
	}
}

// isMedium reports whether the current string is, or points to, an image, a sound or a file.
func isMedium(s *leafScanner) bool {
	switch s.key(0) {
	case "image_url", "file_data", "file_id", "file_url", "fileUri", "file_uri":
		return true
	case "url": // also a common name for a tool's argument
		return s.key(1) == "source" || strings.HasSuffix(s.key(1), "_url")
	case "data", "result": // base64, unless it is a plain-text document or a tool's result
		const sample = 64
		return len(s.value) >= sample && strings.Trim(s.value[:sample], base64Chars) == ""
	}
	return false
}

const base64Chars = `ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_\`
