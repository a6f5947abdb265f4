package sluicetest

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

var geminiAPI = &api{
	parse: func(r *request, body gjson.Result) {
		path := r.Request.URL.Path
		r.Model, _, _ = strings.Cut(path[strings.LastIndex(path, "/")+1:], ":")
		r.stream = strings.HasSuffix(path, ":streamGenerateContent")
		r.addMessage(first(body, "systemInstruction.parts", "system_instruction.parts"))
		r.addMessages(body.Get("contents"), "parts")
		config := first(body, "generationConfig", "generation_config")
		r.MaxTokens = int(first(config, "maxOutputTokens", "max_output_tokens").Int())
		r.schema = first(config, "responseJsonSchema", "responseSchema", "response_json_schema", "response_schema").Raw
		if r.schema == "" && first(config, "responseMimeType", "response_mime_type").Str == jsonType {
			r.schema = anyObject
		}
	},
	plain: func(r *request, a answer) string {
		return geminiReply(r, a.text, a.finishReason("STOP", "MAX_TOKENS"), a.tokens)
	},
	stream:     geminiStream,
	empty:      `{"candidates":[]}`,
	errorBody:  geminiError,
	errorEvent: geminiEvent,
}

func geminiReply(r *request, text, finish string, output int) string {
	if finish != "" {
		finish = `,"finishReason":"` + finish + `"`
	}
	return fmt.Sprintf(`{"candidates":[{"content":{"parts":[{"text":%s}],"role":"model"}%s,"index":0}],`+
		`"usageMetadata":{"promptTokenCount":%d,"candidatesTokenCount":%d,"totalTokenCount":%d},"modelVersion":%s,"responseId":"sim"}`,
		quote(text), finish, r.input, output, r.input+output, quote(r.Model))
}

// geminiStream always uses server-sent events, as with ?alt=sse.
func geminiStream(r *request, a answer) []string {
	var chunks []string
	output := 0
	for _, piece := range a.pieces() {
		output += Tokens(piece)
		chunks = append(chunks, geminiEvent(geminiReply(r, piece, "", output)))
	}
	return append(chunks, geminiEvent(geminiReply(r, "", a.finishReason("STOP", "MAX_TOKENS"), a.tokens)))
}

func geminiEvent(json string) string { return "data: " + json + "\r\n\r\n" }
