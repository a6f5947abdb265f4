package provider

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/sluice/sluice"
)

func chatReply(content, finish string) string {
	return fmt.Sprintf(`{"choices":[{"message":{"content":%q},"finish_reason":%q}]}`, content, finish)
}

// The numbers 1 and 2 as little-endian float32.
var one, two = []byte{0, 0, 0x80, 0x3f}, []byte{0, 0, 0, 0x40}

var answerSamples = []struct {
	api  API
	body string
	want Answer
}{
	{Chat, `{"choices":[{"message":{"content":"a\n\ud83d\ude00","refusal":null}}]}`, Answer{Text: "a\n😀"}},
	{
		Chat, `{"choices":[{"message":{"content":[{"type":"thinking","text":"x"},{"type":"text","text":"a"}]}}]}`,
		Answer{Text: "a"},
	},
	{Chat, `{"choices":[{"message":{"content":null,"refusal":"No."}}]}`, Answer{Refusal: "No."}},
	{Chat, `{"choices":[{"message":{"tool_calls":[{"id":"c"}]}}]}`, Answer{Text: `[{"id":"c"}]`}},
	{Chat, `{"choices":[{"text":"a"}]}`, Answer{Text: "a"}},
	{Chat, chatReply("a", "length"), Answer{Text: "a", CutOff: true}},
	{Chat, chatReply("", "content_filter"), Answer{Refusal: "content_filter"}},
	{Chat, chatReply("a", "eos_token"), Answer{Text: "a"}},
	{Chat, chatReply("a", "insufficient_system_resource"), Answer{Text: "a", Unfinished: "insufficient_system_resource"}},
	{Chat, chatReply("\n<think>x\ny</think>\n\na <think>b</think>", "stop"), Answer{Text: "a <think>b</think>"}},
	{Chat, chatReply("x\n</think>\n\na", "stop"), Answer{Text: "a"}},
	{Chat, chatReply("The tag </think> ends them.", "stop"), Answer{Text: "The tag </think> ends them."}},
	{Chat, chatReply("<think>x", "length"), Answer{CutOff: true, OnlyThoughts: true}},
	{Chat, chatReply("<think>x", "stop"), Answer{OnlyThoughts: true}},
	{Chat, chatReply(`maybe {"s":1} no.</think>{"s":2}`, "stop"), Answer{Text: `{"s":2}`}},
	{Chat, chatReply("I end with </think> soon.</think>Yes", "stop"), Answer{Text: "Yes"}},
	{Chat, chatReply(`{"s":"a</think>b"}`, "stop"), Answer{Text: `{"s":"a</think>b"}`}},
	{Chat, chatReply("Write `</think>`.", "stop"), Answer{Text: "Write `</think>`."}},
	{
		Chat, chatReply("<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>a\nb", "stop"),
		Answer{Text: "a\nb"},
	},
	{Chat, chatReply("<|channel|>final <|constrain|>json<|message|>{}<|return|>", "stop"), Answer{Text: "{}"}},
	{Chat, chatReply("<|channel|>analysis<|message|>hm", "stop"), Answer{OnlyThoughts: true}},
	{Chat, chatReply("Use <|channel|>final<|message|>.", "stop"), Answer{Text: "Use <|channel|>final<|message|>."}},
	{
		Chat, `{"choices":[{"text":"a"}],"usage":{"prompt_tokens":9,"completion_tokens":1,
			"prompt_tokens_details":{"cached_tokens":5,"cache_write_tokens":3}}}`,
		Answer{Text: "a", Usage: sluice.Usage{Input: 9, Output: 1}, Cached: 5, CacheWrites: 3},
	},
	{
		Chat, `{"choices":[{"text":"a"}],"usage":{"prompt_tokens":9,"prompt_cache_hit_tokens":99}}`,
		Answer{Text: "a", Usage: sluice.Usage{Input: 9}, Cached: 9},
	},

	{
		Responses, `{"status":"completed","output":[{"type":"reasoning","content":[{"text":"x"}]},
			{"type":"message","content":[{"text":"a"},{"text":"b"}]}]}`,
		Answer{Text: "ab"},
	},
	{Responses, `{"status":"incomplete","output":[]}`, Answer{CutOff: true}},
	{Responses, `{"status":"cancelled","output":[]}`, Answer{Unfinished: "cancelled"}},
	{Responses, `{"output":[{"type":"message","content":[{"refusal":"No."}]}]}`, Answer{Refusal: "No."}},

	{
		Messages, `{"content":[{"type":"thinking","thinking":"x"},{"type":"text","text":"a"},{"type":"text","text":"b"}],
			"stop_reason":"max_tokens"}`,
		Answer{Text: "ab", CutOff: true},
	},
	{Messages, `{"content":[],"stop_reason":"refusal"}`, Answer{Refusal: "refusal"}},
	{Messages, `{"content":[],"stop_reason":"pause_turn"}`, Answer{Unfinished: "pause_turn"}},
	{
		Messages, `{"content":[],"usage":{"input_tokens":1,"cache_read_input_tokens":5,"cache_creation_input_tokens":3}}`,
		Answer{Usage: sluice.Usage{Input: 9}, Cached: 5, CacheWrites: 3},
	},

	{
		Gemini, `{"candidates":[{"content":{"parts":[{"text":"x","thought":true},{"text":"a"}]},"finishReason":"STOP"}],
			"usageMetadata":{"promptTokenCount":9,"cachedContentTokenCount":5}}`,
		Answer{Text: "a", Usage: sluice.Usage{Input: 9}, Cached: 5},
	},
	{Gemini, `{"candidates":[{"finishReason":"MAX_TOKENS"}]}`, Answer{CutOff: true}},
	{Gemini, `{"candidates":[{"finishReason":"RECITATION"}]}`, Answer{Refusal: "RECITATION"}},
	{Gemini, `{"candidates":[{"finishReason":"OTHER"}]}`, Answer{Unfinished: "OTHER"}},
	{Gemini, `{"promptFeedback":{"blockReason":"SAFETY"}}`, Answer{Refusal: "SAFETY"}},

	{Embeddings, "{\"data\":[{\"embedding\":[ 1.0,\n 2e0 ]}]}", Answer{
		Text: "[1.0,2e0]", Vectors: [][]byte{append(one[:4:4], two...)},
	}},
	{
		Embeddings, `{"data":[{"index":1,"embedding":[2]},{"index":0,"embedding":[1]}]}`,
		Answer{Text: "[[1],[2]]", Vectors: [][]byte{one, two}},
	},
	{Embeddings, `{"data":[{"index":1,"embedding":[1]},{"index":2,"embedding":[2]}]}`, Answer{Text: "[[1],[2]]"}},
	{GeminiEmbeddings, `{"embedding":{"values":[1]}}`, Answer{Text: "[1]", Vectors: [][]byte{one}}},
	{
		GeminiEmbeddings, `{"embeddings":[{"values":[1]},{"values":[2]}]}`,
		Answer{Text: "[[1],[2]]", Vectors: [][]byte{one, two}},
	},
	{
		OllamaEmbeddings, `{"embeddings":[[1]],"prompt_eval_count":3}`,
		Answer{Text: "[1]", Vectors: [][]byte{one}, Usage: sluice.Usage{Input: 3}},
	},
	{Unrecognised, `plain`, Answer{Text: "plain"}},
}

func TestAnswers(t *testing.T) {
	for _, tt := range answerSamples {
		c := callTo("", tt.api)
		if r := c.Read(200, nil, []byte(tt.body), now); r.Class != Answered {
			t.Errorf("%s: got %+v", tt.body, r)
		}
		if got := c.Answer([]byte(tt.body)); !reflect.DeepEqual(got, tt.want) {
			t.Errorf("%s: got %+v", tt.body, got)
		}
	}
}

func TestThoughtsThatWereAskedForStay(t *testing.T) {
	const text = "<reasoning>x</reasoning>\na"
	for prompt, want := range map[string]string{"Why?": "a", "Explain in <reasoning> tags.": text} {
		got := codecFor(t, groq, Settings{}).Answer(Request{Text: prompt}, []byte(chatReply(text, "stop")))
		if got.Text != want {
			t.Errorf("%s: got %q", prompt, got.Text)
		}
	}
}

func TestVectorsComeOnlyWithOneForEachText(t *testing.T) {
	c := codecFor(t, openAI, Settings{Embed: true})
	for second, want := range map[string][][]byte{
		`,{"index":0,"embedding":"AAAAQA=="}`: {two, one},
		``:                                    nil,
		`,{"index":1,"embedding":[2]}`:        nil,
		`,{"index":2,"embedding":[2]}`:        nil,
		`,{"index":0.5,"embedding":[2]}`:      nil,
		`,{"embedding":[2]}`:                  nil,
		`,{"index":0}`:                        nil,
		`,{"index":0,"embedding":[2,2]}`:      nil,
		`,{"index":0,"embedding":[null]}`:     nil,
		`,{"index":0,"embedding":[1e99]}`:     nil,
		`,{"index":0,"embedding":"AADAfw=="}`: nil, // NaN
		`,{"index":0,"embedding":[2]},{"index":2,"embedding":[2]}`: nil,
	} {
		body := `{"data":[{"index":1,"embedding":[1]}` + second + `]}`
		got := c.Answer(Request{Texts: []string{"a", "b"}}, []byte(body))
		if !reflect.DeepEqual(got.Vectors, want) {
			t.Errorf("%s: got %v", body, got.Vectors)
		}
	}
}

func TestOllamaCutsAPromptToItsContext(t *testing.T) {
	c := codecFor(t, openAI, Settings{BaseURL: "http://h/v1"})
	for _, step := range []struct {
		server       string
		words, count int
		want         bool
	}{
		{"fp_other", 3000, 512, false},
		{"fp_ollama", 300, 400, false},
		{"fp_ollama", 3000, 512, true},
		{"fp_ollama", 400, 512, true}, // only a little was cut
		{"fp_ollama", 3000, 700, true},
		{"fp_ollama", 400, 512, false}, // the context is now known to be larger
		{"fp_ollama", 700, 1000, false},
		{"fp_ollama", 1900, 2000, true},
	} {
		r := Request{Text: strings.Repeat("word ", step.words)}
		body := fmt.Sprintf(`{"system_fingerprint":%q,"usage":{"prompt_tokens":%d}}`, step.server, step.count)
		message, got := c.Truncated(r, c.Answer(r, []byte(body)))
		if got != step.want || got && !strings.Contains(message, fmt.Sprint(step.count)) {
			t.Errorf("%+v: got %v, %q", step, got, message)
		}
	}
}
