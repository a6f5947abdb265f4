package codec

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/provider"
)

func chatReply(content, finish string) string {
	return fmt.Sprintf(`{"choices":[{"message":{"content":%q},"finish_reason":%q}]}`, content, finish)
}

// The numbers 1 and 2 as little-endian float32.
var one, two = []byte{0, 0, 0x80, 0x3f}, []byte{0, 0, 0, 0x40}

var answerSamples = []struct {
	api  provider.API
	body string
	want Answer
}{
	{provider.Chat, `{"choices":[{"message":{"content":"a\n\ud83d\ude00","refusal":null}}]}`, Answer{Text: "a\n😀"}},
	{
		provider.Chat, `{"choices":[{"message":{"content":[{"type":"thinking","text":"x"},{"type":"text","text":"a"}]}}]}`,
		Answer{Text: "a"},
	},
	{provider.Chat, `{"choices":[{"message":{"content":null,"refusal":"No."}}]}`, Answer{Refusal: "No."}},
	{provider.Chat, `{"choices":[{"message":{"tool_calls":[{"id":"c"}]}}]}`, Answer{Text: `[{"id":"c"}]`}},
	{provider.Chat, `{"choices":[{"text":"a"}]}`, Answer{Text: "a"}},
	{provider.Chat, chatReply("a", "length"), Answer{Text: "a", CutOff: true}},
	{provider.Chat, chatReply("", "content_filter"), Answer{Refusal: "content_filter"}},
	{provider.Chat, chatReply("a", "eos_token"), Answer{Text: "a"}},
	{
		provider.Chat, chatReply("a", "insufficient_system_resource"),
		Answer{Text: "a", Unfinished: "insufficient_system_resource"},
	},
	{provider.Chat, chatReply("\n<think>x\ny</think>\n\na <think>b</think>", "stop"), Answer{Text: "a <think>b</think>"}},
	{provider.Chat, chatReply("x\n</think>\n\na", "stop"), Answer{Text: "a"}},
	{provider.Chat, chatReply("The tag </think> ends them.", "stop"), Answer{Text: "The tag </think> ends them."}},
	{provider.Chat, chatReply("<think>x", "length"), Answer{CutOff: true, OnlyThoughts: true}},
	{provider.Chat, chatReply("<think>x", "stop"), Answer{OnlyThoughts: true}},
	{provider.Chat, chatReply(`maybe {"s":1} no.</think>{"s":2}`, "stop"), Answer{Text: `{"s":2}`}},
	{provider.Chat, chatReply("I end with </think> soon.</think>Yes", "stop"), Answer{Text: "Yes"}},
	{provider.Chat, chatReply(`{"s":"a</think>b"}`, "stop"), Answer{Text: `{"s":"a</think>b"}`}},
	{provider.Chat, chatReply("Write `</think>`.", "stop"), Answer{Text: "Write `</think>`."}},
	{
		provider.Chat,
		chatReply("<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>a\nb", "stop"),
		Answer{Text: "a\nb"},
	},
	{provider.Chat, chatReply("<|channel|>final <|constrain|>json<|message|>{}<|return|>", "stop"), Answer{Text: "{}"}},
	{provider.Chat, chatReply("<|channel|>analysis<|message|>hm", "stop"), Answer{OnlyThoughts: true}},
	{
		provider.Chat, chatReply("Use <|channel|>final<|message|>.", "stop"),
		Answer{Text: "Use <|channel|>final<|message|>."},
	},

	{
		provider.Responses, `{"status":"completed","output":[{"type":"reasoning","content":[{"text":"x"}]},
			{"type":"message","content":[{"text":"a"},{"text":"b"}]}]}`,
		Answer{Text: "ab"},
	},
	{provider.Responses, `{"status":"incomplete","output":[]}`, Answer{CutOff: true}},
	{provider.Responses, `{"status":"cancelled","output":[]}`, Answer{Unfinished: "cancelled"}},
	{provider.Responses, `{"output":[{"type":"message","content":[{"refusal":"No."}]}]}`, Answer{Refusal: "No."}},

	{
		provider.Messages,
		`{"content":[{"type":"thinking","thinking":"x"},{"type":"text","text":"a"},{"type":"text","text":"b"}],
			"stop_reason":"max_tokens"}`,
		Answer{Text: "ab", CutOff: true},
	},
	{provider.Messages, `{"content":[],"stop_reason":"refusal"}`, Answer{Refusal: "refusal"}},
	{provider.Messages, `{"content":[],"stop_reason":"pause_turn"}`, Answer{Unfinished: "pause_turn"}},

	{
		provider.Gemini,
		`{"candidates":[{"content":{"parts":[{"text":"x","thought":true},{"text":"a"}]},"finishReason":"STOP"}],
			"usageMetadata":{"promptTokenCount":9,"cachedContentTokenCount":5}}`,
		Answer{Text: "a"},
	},
	{provider.Gemini, `{"candidates":[{"finishReason":"MAX_TOKENS"}]}`, Answer{CutOff: true}},
	{provider.Gemini, `{"candidates":[{"finishReason":"RECITATION"}]}`, Answer{Refusal: "RECITATION"}},
	{provider.Gemini, `{"candidates":[{"finishReason":"OTHER"}]}`, Answer{Unfinished: "OTHER"}},
	{provider.Gemini, `{"promptFeedback":{"blockReason":"SAFETY"}}`, Answer{Refusal: "SAFETY"}},

	{provider.Embeddings, "{\"data\":[{\"embedding\":[ 1.0,\n 2e0 ]}]}", Answer{
		Text: "[1.0,2e0]", Vectors: [][]byte{append(one[:4:4], two...)},
	}},
	{
		provider.Embeddings, `{"data":[{"index":1,"embedding":[2]},{"index":0,"embedding":[1]}]}`,
		Answer{Text: "[[1],[2]]", Vectors: [][]byte{one, two}},
	},
	{provider.Embeddings, `{"data":[{"index":1,"embedding":[1]},{"index":2,"embedding":[2]}]}`, Answer{Text: "[[1],[2]]"}},
	{provider.GeminiEmbeddings, `{"embedding":{"values":[1]}}`, Answer{Text: "[1]", Vectors: [][]byte{one}}},
	{
		provider.GeminiEmbeddings, `{"embeddings":[{"values":[1]},{"values":[2]}]}`,
		Answer{Text: "[[1],[2]]", Vectors: [][]byte{one, two}},
	},
	{
		provider.OllamaEmbeddings, `{"embeddings":[[1]],"prompt_eval_count":3}`,
		Answer{Text: "[1]", Vectors: [][]byte{one}},
	},
	{provider.Unrecognised, `plain`, Answer{Text: "plain"}},
}

func TestAnswers(t *testing.T) {
	for _, tt := range answerSamples {
		c := callTo(tt.api)
		if r := c.Read(200, nil, []byte(tt.body), time.Now()); r.Class != provider.Answered {
			t.Errorf("%s: got %+v", tt.body, r)
		}
		got := Read(c, []byte(tt.body))
		got.Thoughts = ""
		if !reflect.DeepEqual(got, tt.want) {
			t.Errorf("%s: got %+v", tt.body, got)
		}
	}
}

func TestThoughtsThatWereAskedForStay(t *testing.T) {
	const text = "<reasoning>x</reasoning>\na"
	for prompt, want := range map[string]string{"Why?": "a", "Explain in <reasoning> tags.": text} {
		got := codecFor(t, groq, Settings{}).Read(Request{Text: prompt}, []byte(chatReply(text, "stop")))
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
		`,{"index":0,"embedding":[0]}`:        nil,
		`,{"index":0,"embedding":[null]}`:     nil,
		`,{"index":0,"embedding":[1e99]}`:     nil,
		`,{"index":0,"embedding":"AADAfw=="}`: nil, // NaN
		`,{"index":0,"embedding":[2]},{"index":2,"embedding":[2]}`: nil,
	} {
		body := `{"data":[{"index":1,"embedding":[1]}` + second + `]}`
		got := c.Read(Request{Texts: []string{"a", "b"}}, []byte(body))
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
		{"fp_other", 900, 512, false}, // A gateway may count roughly,
		{"fp_other", 3000, 10, false}, // or make its figure up,
		{"fp_other", 3000, 512, true}, // but not this far below the words.
		{"fp_ollama", 300, 400, false},
		{"fp_ollama", 3000, 512, true},
		{"fp_ollama", 400, 512, true}, // only a little was cut
		{"fp_ollama", 3000, 700, true},
		{"fp_ollama", 400, 512, false}, // the context is now known to be larger
		{"fp_ollama", 700, 1000, false},
		{"fp_ollama", 1900, 2000, true},
		{"fp_ollama", 2500, 3100, false},
		{"fp_ollama", 3300, 2050, true}, // Later versions keep half of the context.
	} {
		r := Request{Text: strings.Repeat("word ", step.words)}
		body := fmt.Sprintf(`{"system_fingerprint":%q}`, step.server)
		message := c.Dropped(r, c.Read(r, []byte(body)), step.count)
		got := message != ""
		if got != step.want || got && !strings.Contains(message, fmt.Sprint(step.count)) {
			t.Errorf("%+v: got %v, %q", step, got, message)
		}
	}
}

func TestAFileThatCostNothingWasDropped(t *testing.T) {
	c := codecFor(t, openRouter, Settings{})
	pdf := provider.Medium{MIME: provider.MIMEPDF, Pages: 12}
	picture := provider.Medium{MIME: provider.MIMEPNG, Width: 1000, Height: 1000}
	icon := provider.Medium{MIME: provider.MIMEPNG, Width: 16, Height: 16}
	for _, tt := range []struct {
		medium  provider.Medium
		counted int
		dropped bool
	}{
		{pdf, 20, true}, {pdf, 900, false}, {pdf, 0, false}, {pdf, 1, false},
		{picture, 20, true}, {picture, 20 + 85, false}, {icon, 20, false},
	} {
		r := Request{Text: "What is in this file of mine?", Media: []provider.Medium{tt.medium}}
		if got := c.Dropped(r, Answer{}, tt.counted); (got != "") != tt.dropped {
			t.Errorf("%+v: got %q", tt, got)
		}
	}
}

func TestThoughtsAndLogprobsAreKeptApart(t *testing.T) {
	for api, bodies := range map[provider.API][]string{
		provider.Chat: {
			chatReply("<think> hm </think>a", "stop"), chatReply("hm\n</think>\na", "stop"),
			`{"choices":[{"message":{"content":"a","reasoning":"hm"},"logprobs":null}]}`,
		},
		provider.Messages: {`{"content":[{"type":"thinking","thinking":"hm"},{"type":"text","text":"a"}]}`},
		provider.Gemini:   {`{"candidates":[{"content":{"parts":[{"text":"hm","thought":true},{"text":"a"}]}}]}`},
	} {
		for _, body := range bodies {
			if got := Read(callTo(api), []byte(body)); got.Text != "a" || got.Thoughts != "hm" || got.Logprobs != "" {
				t.Errorf("%s: got %+v", body, got)
			}
		}
	}
	const logprobs = `{"content":[{"token":"a","logprob":-0.5}]}`
	if got := Read(callTo(provider.Chat), []byte(`{"choices":[{"logprobs":`+logprobs+`}]}`)); got.Logprobs != logprobs {
		t.Errorf("got %+v", got)
	}
}

func FuzzRead(f *testing.F) {
	for _, s := range answerSamples {
		f.Add(uint8(s.api), s.body)
	}
	f.Fuzz(func(t *testing.T, api uint8, body string) {
		a := Read(callTo(provider.API(api)%(provider.OllamaEmbeddings+1)), []byte(body))
		if a.OnlyThoughts && a.Text != "" {
			t.Fatalf("got %+v", a)
		}
	})
}
