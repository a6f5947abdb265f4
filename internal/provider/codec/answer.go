package codec

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/provider"
)

// An Answer is the content of a successful reply.
type Answer struct {
	// Text is the first choice's text without the model's thoughts, or its tool calls as JSON if it has no
	// text. For embeddings it is the vector as JSON, or an array of vectors. For an unrecognised call it is
	// the whole body.
	Text string
	// Vectors are embeddings as little-endian float32, in the order of their texts. They are nil unless the
	// reply's indexes are exactly 0 to n-1 and all its vectors have one length.
	Vectors [][]byte

	// Thoughts is the reasoning that the reply shows, and Logprobs the JSON of its tokens' probabilities.
	Thoughts, Logprobs string

	// CutOff is set if the answer ended at the output cap.
	CutOff bool
	// Refusal says why the model declined or a filter withheld the answer. It is empty otherwise.
	Refusal string
	// Unfinished is the server's word for any other end that is not a normal one. The text is then no answer.
	Unfinished string
	// OnlyThoughts is set if the model's thoughts never ended, so that there is no text.
	OnlyThoughts bool

	byOllama bool
}

// Read reads the body of a reply that [provider.Call.Read] classed as answered.
func Read(call provider.Call, body []byte) Answer {
	root := gjson.ParseBytes(body)
	a := readAnswer(call, root)
	switch {
	case call.API == provider.Unrecognised:
		a.Text = string(body)
	case call.API.Embeds():
		a.Text = embeddingsText(call.API, root)
	default:
		a.dropThoughts(thoughtTags[:1])
	}
	return a
}

// Read is [Read] for the reply to r. Knowing the prompt, it can tell more kinds of thoughts from text that was
// asked for. Embeddings come only as vectors, and only if there is one for each text.
func (c *Codec) Read(r Request, body []byte) Answer {
	if !c.settings.Embed {
		a := readAnswer(c.call, gjson.ParseBytes(body))
		a.dropThoughts(thoughtTags, c.system, c.shared, r.Text)
		return a
	}
	// A reply may have many megabytes of vectors, and none of its text is kept, so it is not copied.
	a := readAnswer(c.call, gjson.Parse(unsafe.String(unsafe.SliceData(body), len(body))))
	if len(a.Vectors) != len(r.Texts) {
		a.Vectors = nil
	}
	return a
}

func readAnswer(c provider.Call, root gjson.Result) Answer {
	var a Answer
	switch c.API {
	case provider.Chat:
		a = chatAnswer(root)
	case provider.Responses:
		a = responsesAnswer(root)
	case provider.Messages:
		a = messagesAnswer(root)
	case provider.Gemini:
		a = geminiAnswer(root)
	case provider.Embeddings, provider.GeminiEmbeddings, provider.OllamaEmbeddings:
		a.Vectors = packVectors(embeddingsOf(c.API, root))
	}
	a.Refusal, a.Unfinished = c.Tidy(a.Refusal), c.Tidy(a.Unfinished)
	return a
}

// end records why generation ended. The APIs' words do not contradict each other, and gateways pass on one
// API's words in another's format, so one list serves all. A word that is not listed may mean half an answer.
func (a *Answer) end(reason string) {
	switch strings.ToLower(reason) {
	case "", "stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "end_of_turn", "end_of_text", "eot",
		"complete", "completed", "finish", "finished", "done", "normal", "finish_reason_unspecified",
		"tool_calls", "tool_call", "tool_use", "function_call":
	case "length", "model_length", "max_tokens", "max_output_tokens", "max_length", "token_limit",
		"model_context_window_exceeded":
		a.CutOff = true
	case "content_filter", "content_filtered", "refusal", "sensitive", "guardrail_intervened", "safety", "recitation",
		"language", "blocklist", "prohibited_content", "spii", "image_safety", "image_prohibited_content",
		"image_recitation":
		a.Refusal = cmp.Or(a.Refusal, reason)
	default:
		a.Unfinished = reason
	}
}

// join concatenates the strings that path selects from an array.
func join(array gjson.Result, path string) string {
	var text strings.Builder
	for s := range array.Get(path).Values() {
		text.WriteString(s.Str)
	}
	return text.String()
}

// list returns an array as JSON, or "" if it has no members.
func list(v gjson.Result) string {
	if !v.IsArray() || isEmpty(v) {
		return ""
	}
	return v.Raw
}

// object returns an object as JSON, or "" for any other value.
func object(v gjson.Result) string {
	if !v.IsObject() {
		return ""
	}
	return v.Raw
}

// isEmpty reports whether an array or object has no members.
func isEmpty(v gjson.Result) bool { return len(strings.TrimSpace(v.Raw[1:])) <= 1 }

// AnswerText returns the answer in a whole reply to a request for path, such as "/v1/chat/completions".
func AnswerText(path, reply string) string {
	api := provider.Recognise(&http.Request{Method: http.MethodPost, URL: &url.URL{Path: path}})
	return Read(provider.Call{API: api}, []byte(reply)).Text
}
