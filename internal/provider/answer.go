package provider

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice"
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

	// Usage is what is billed: unlike [Reply.Usage], it includes cached tokens. It is zero if unknown.
	Usage sluice.Usage
	// Cached and CacheWrites are the parts of Usage.Input that were read from and written to the cache.
	Cached, CacheWrites int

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

// Answer reads the body of a reply that [Call.Read] classed as [Answered].
func (c Call) Answer(body []byte) Answer {
	root := gjson.ParseBytes(body)
	a := c.answer(root)
	switch {
	case c.API == Unrecognised:
		a.Text = string(body)
	case c.API.Embeds():
		a.Text = embeddingsText(c.API, root)
	default:
		a.dropThoughts(thoughtTags[:1])
	}
	return a
}

// Answer is [Call.Answer] for the reply to r. Knowing the prompt, it can tell more kinds of thoughts from
// text that was asked for. Embeddings come only as vectors, and only if there is one for each text.
func (c *Codec) Answer(r Request, body []byte) Answer {
	if !c.settings.Embed {
		a := c.Call().answer(gjson.ParseBytes(body))
		a.dropThoughts(thoughtTags, c.system, c.shared, r.Text)
		return a
	}
	a := c.Call().answer(gjson.Parse(view(body)))
	if len(a.Vectors) != len(r.Texts) {
		a.Vectors = nil
	}
	return a
}

func (c Call) answer(root gjson.Result) Answer {
	var a Answer
	switch c.API {
	case Chat:
		a = chatAnswer(root)
	case Responses:
		a = responsesAnswer(root)
	case Messages:
		a = messagesAnswer(root)
	case Gemini:
		a = geminiAnswer(root)
	case Embeddings, GeminiEmbeddings, OllamaEmbeddings:
		a.Vectors = packVectors(embeddingsOf(c.API, root))
	}
	var used counts
	switch {
	case c.API.isGoogles():
		used.read(root.Get("usageMetadata"))
	case c.API == OllamaEmbeddings:
		used.readFigure(&used.input, root.Get("prompt_eval_count"))
	default:
		used.read(root.Get("usage"))
	}
	a.Usage = used.billed(c.API)
	a.Cached = min(used.cacheReads(), a.Usage.Input)
	a.CacheWrites = min(used.cacheWrites(), a.Usage.Input-a.Cached)
	a.Refusal, a.Unfinished = c.tidy(a.Refusal), c.tidy(a.Unfinished)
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

// AnswerText returns the answer in a whole reply to a request for path, such as "/v1/chat/completions".
func AnswerText(path, reply string) string {
	api := Recognise(&http.Request{Method: http.MethodPost, URL: &url.URL{Path: path}})
	return Call{Provider: generic, API: api}.Answer([]byte(reply)).Text
}
