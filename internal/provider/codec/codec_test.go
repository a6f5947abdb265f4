package codec

import (
	"bytes"
	"encoding/json"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/provider"
)

func codecFor(t testing.TB, p *provider.Provider, s Settings) *Codec {
	t.Helper()
	if s.Model == "" {
		s.Model = "m"
	}
	if s.BaseURL == "" && p == azure {
		s.BaseURL = "https://r.openai.azure.com/"
	}
	c, err := New(p, s)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// checkBody compares a request, or the part of it at a path, with JSON that is laid out for reading.
func checkBody(t *testing.T, body []byte, path, want string) {
	t.Helper()
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(want)); err != nil {
		t.Fatal(err)
	}
	if got := gjson.GetBytes(body, path).Raw; got != compact.String() || !json.Valid(body) {
		t.Errorf("%s:\n got %s\nwant %s", path, got, &compact)
	}
}

func TestEveryProviderRecognisesItsOwnRequests(t *testing.T) {
	urls := map[string]string{
		"groq":       "https://api.groq.com/openai/v1/chat/completions",
		"openai":     "https://api.openai.com/v1/chat/completions",
		"azure":      "https://r.openai.azure.com/openai/v1/chat/completions",
		"anthropic":  "https://api.anthropic.com/v1/messages",
		"gemini":     "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent",
		"openrouter": "https://openrouter.ai/api/v1/chat/completions",
		"mistral":    "https://api.mistral.ai/v1/chat/completions",
		"cerebras":   "https://api.cerebras.ai/v1/chat/completions",
		"together":   "https://api.together.ai/v1/chat/completions",
		"deepseek":   "https://api.deepseek.com/chat/completions",
		"xai":        "https://api.x.ai/v1/chat/completions",
		"fireworks":  "https://api.fireworks.ai/inference/v1/chat/completions",
		"ollama":     "http://localhost:11434/v1/chat/completions",
	}
	for _, p := range provider.All() {
		c := codecFor(t, p, Settings{Shared: "1234"})
		if c.URL != urls[p.Name] {
			t.Errorf("%s: got %s", p.Name, c.URL)
		}
		r := post(t, c.URL, p.Header(testKey))
		want := c.Call()
		want.Account, want.Input, want.Output = provider.NewAccount(r.URL, testKey), 6, 64
		if got := provider.Inspect(r, c.Encode(Request{Text: "5678", Cap: 64})); got != want || got.Provider != p {
			t.Errorf("%s: got %+v, want %+v", p.Name, got, want)
		}
		if p.Owns(r.URL.Host) == p.Local || p.Owns("x"+r.URL.Hostname()+".example") {
			t.Errorf("%s is wrong about owning %s", p.Name, r.URL.Host)
		}
	}
}

const yesOrNo = `{"type":"object","properties":{"z":{"type":"boolean"}},"required":["z"],"additionalProperties":false}`

func TestBodies(t *testing.T) {
	full := Settings{System: "s", Shared: "é", Temperature: new(0.0), Schema: []byte(" " + yesOrNo)}
	const user = `{"role":"user","content":"é\n\""}`
	for _, tt := range []struct {
		p    *provider.Provider
		s    Settings
		want string
	}{
		{openAI, full, `{"model":"m","messages":[{"role":"system","content":"s"},` + user + `],"temperature":0,
			"response_format":{"type":"json_schema","json_schema":{"name":"answer","strict":true,"schema":` + yesOrNo + `}},
			"max_completion_tokens":9}`},
		{openAI, Settings{Shared: "é", BaseURL: "http://h/v1"}, `{"model":"m","messages":[` + user + `],"max_tokens":9}`},
		{anthropic, full, `{"model":"m","system":"s","messages":[` + user + `],"temperature":0,
			"output_config":{"format":{"type":"json_schema","schema":` + yesOrNo + `}},"max_tokens":9}`},
		{gemini, full, `{"systemInstruction":{"parts":[{"text":"s"}]},
			"contents":[{"role":"user","parts":[{"text":"é\n\""}]}],"generationConfig":{"temperature":0,
			"responseMimeType":"application/json","responseJsonSchema":` + yesOrNo + `,"maxOutputTokens":9}}`},
		{
			gemini, Settings{Extra: []byte(`{"generationConfig":{"topK":3}}`)},
			`{"contents":[{"role":"user","parts":[{"text":"\n\""}]}],"generationConfig":{"topK":3,"maxOutputTokens":9}}`,
		},
		{
			groq, Settings{Shared: "é", Temperature: new(1.0), Extra: []byte(
				`{"seed":12345678901234567890, "temperature":null, "max_tokens":5, "a.b":{"1": 2}}`)},
			`{"model":"m","messages":[` + user + `],"a.b":{"1":2},"max_tokens":5,"seed":12345678901234567890}`,
		},
	} {
		checkBody(t, codecFor(t, tt.p, tt.s).Encode(Request{Text: "\n\"", Cap: 9}), "@this", tt.want)
	}
}

func TestOnlyWhatRowsShareIsMarkedForTheCache(t *testing.T) {
	const (
		control    = `"cache_control":{"type":"ephemeral"}`
		breakpoint = `"prompt_cache_breakpoint":{"mode":"explicit"}`
		fields     = "[system,messages.#.content,prompt_cache_options]"
	)
	both := Settings{System: "s", Shared: "u"}
	newModel := Settings{Model: "gpt-5.6-mini", System: "s", Shared: "u"}
	cached := Request{Text: "row", Cache: true}
	for _, tt := range []struct {
		p    *provider.Provider
		s    Settings
		r    Request
		want string
	}{
		{anthropic, both, Request{Text: "row"}, `["s",["urow"]]`},
		{anthropic, both, cached, `["s",[[{"type":"text","text":"u",` + control + `},{"type":"text","text":"row"}]]]`},
		{anthropic, both, Request{Text: " ", Cache: true}, `["s",[[{"type":"text","text":"u ",` + control + `}]]]`},
		{anthropic, Settings{System: "s", Shared: " "}, cached, `[[{"type":"text","text":"s",` + control + `}],[" row"]]`},
		{anthropic, Settings{Shared: "u", Form: Form{NoCacheFields: true}}, cached, `[["urow"]]`},
		{openAI, newModel, Request{Text: "row"}, `[["s","urow"],{"mode":"explicit"}]`},
		{openAI, newModel, cached, `[["s",[{"type":"text","text":"u",` + breakpoint + `},{"type":"text","text":"row"}]],
			{"mode":"explicit"}]`},
		{azure, Settings{Model: "gpt-35-turbo"}, cached, `[["row"]]`},
		{groq, both, cached, `[["s","urow"]]`},
	} {
		checkBody(t, codecFor(t, tt.p, tt.s).Encode(tt.r), fields, tt.want)
	}
	for address, want := range map[string]bool{"": true, "http://h/v1": false} {
		body := codecFor(t, openAI, Settings{System: "s", BaseURL: address}).Encode(cached)
		if gjson.GetBytes(body, "prompt_cache_key").Exists() != want {
			t.Errorf("at %q: got %s", address, body)
		}
	}
}

func TestCaching(t *testing.T) {
	for _, tt := range []struct {
		p         *provider.Provider
		model     string
		factor    float64
		freeReads bool
	}{
		{anthropic, "claude-haiku-4-5", 1.25, true},
		{anthropic, "claude-3-5-haiku", 1.25, false},
		{openAI, "gpt-5.5", 1, false},
		{openAI, "gpt-6", 1.25, false},
		{openRouter, "openai/gpt-5.6", 1.25, false},
		{groq, "openai/gpt-oss-20b", 1, true},
	} {
		got := codecFor(t, tt.p, Settings{Model: tt.model}).Caching()
		if got.MinTokens == 0 || got.WriteFactor != tt.factor || got.FreeReads != tt.freeReads {
			t.Errorf("%s: got %+v", tt.model, got)
		}
	}
}

func TestRequestsForEmbeddings(t *testing.T) {
	const geminiPart = `{"model":"models/m","taskType":"T","outputDimensionality":8,"content":{"parts":[{"text":`
	for _, tt := range []struct {
		p         *provider.Provider
		s         Settings
		url, want string
	}{
		{
			openAI, Settings{Extra: []byte(`{"dimensions":8}`)}, "https://api.openai.com/v1/embeddings",
			`{"model":"m","input":["q: a","q: b"],"encoding_format":"base64","dimensions":8}`,
		},
		{
			gemini, Settings{Extra: []byte(`{"taskType": "T","dimensions":8}`)},
			gemini.BaseURL + "/v1beta/models/m:batchEmbedContents",
			`{"requests":[` + geminiPart + `"q: a"}]}},` + geminiPart + `"q: b"}]}}]}`,
		},
		{
			mistral, Settings{Extra: []byte(`{"output_dtype":"int8"}`)}, "https://api.mistral.ai/v1/embeddings",
			`{"model":"m","input":["q: a","q: b"],"output_dtype":"int8"}`,
		},
		{
			ollama, Settings{BaseURL: "0.0.0.0"}, "http://localhost:11434/api/embed",
			`{"model":"m","input":["q: a","q: b"],"truncate":false}`,
		},
		{
			openAI, Settings{BaseURL: "http://h:11434/v1"}, "http://h:11434/api/embed",
			`{"model":"m","input":["q: a","q: b"],"truncate":false}`,
		},
	} {
		tt.s.Embed, tt.s.Shared = true, "q: "
		c := codecFor(t, tt.p, tt.s)
		body := c.Encode(Request{Texts: []string{"a", "b"}, Cap: 9})
		checkBody(t, body, "@this", tt.want)
		call := provider.Inspect(post(t, c.URL, nil), body)
		if c.URL != tt.url || !call.API.Embeds() || call.Model != "m" || call.Input != 2 {
			t.Errorf("%s is read as %+v", c.URL, call)
		}
	}
	if _, err := New(anthropic, Settings{Model: "m", Embed: true}); err == nil {
		t.Error("Anthropic is taken to have embeddings")
	}
}

func TestAProbeHoldsNothingOfTheJob(t *testing.T) {
	s := Settings{System: "s", Shared: "u", Schema: []byte(yesOrNo), Form: Form{CapName: oldCapName}}
	const want = `{"model":"m","messages":[{"role":"user","content":"Say OK."}],"max_tokens":16}`
	checkBody(t, codecFor(t, openAI, s).Probe(), "@this", want)
}

func TestBadSettings(t *testing.T) {
	for want, s := range map[string]Settings{
		"no model":              {},
		"AZURE_OPENAI_ENDPOINT": {Model: "m"},
		"must start with http":  {Model: "m", BaseURL: "user:secret@host"},
		"not by \"xml\"":        {Model: "m", Form: Form{Structured: "xml"}},
		"temperature":           {Model: "m", Temperature: new(math.NaN())},
		"schema":                {Model: "m", Schema: json.RawMessage(`{`)},
		"extra request fields":  {Model: "m", Extra: json.RawMessage(`[]`)},
		`"stream"`:              {Model: "m", Extra: json.RawMessage(`{"stream":true}`)},
	} {
		_, err := New(azure, s)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestWithCap(t *testing.T) {
	for _, tt := range []struct {
		api        provider.API
		n          int
		body, want string
	}{
		{provider.Chat, 7, `{"a":1}`, `{"a":1,"max_completion_tokens":7}`},
		{provider.Chat, 7, `{"max_tokens":1,"a":1}`, `{"a":1,"max_tokens":7}`},
		{provider.Chat, 0, `{"max_tokens":1,"a":1,"max_completion_tokens":2}`, `{"a":1}`},
		{provider.Responses, 7, `{"max_output_tokens":1}`, `{"max_output_tokens":7}`},
		{provider.Embeddings, 7, `{"a":1}`, `{"a":1}`},
	} {
		body := []byte(tt.body)
		got := WithCap(callTo(tt.api), body, tt.n)
		if string(got) != tt.want || string(body) != tt.body {
			t.Errorf("%v: got %s and left %s", tt, got, body)
		}
	}
}

func FuzzEncode(f *testing.F) {
	f.Add("a \"prompt\"\x00", "system", `{"top_p":1,"response_format":{"x.y":null}}`, pydantic)
	f.Fuzz(func(t *testing.T, prompt, system, extra, schema string) {
		for _, p := range []*provider.Provider{groq, anthropic, gemini} {
			c, err := New(p, Settings{Model: "m", System: system, Extra: []byte(extra), Schema: []byte(schema)})
			if err != nil {
				return
			}
			body := c.Encode(Request{Text: prompt, Cap: 5})
			got := gjson.GetBytes(body, `[messages.#(role=="user").content,contents.0.parts.0.text].0`).Str
			if !json.Valid(body) || utf8.ValidString(prompt) && got != prompt {
				t.Fatalf("got %s", body)
			}
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	c := codecFor(b, anthropic, Settings{System: "Be brief.", Shared: strings.Repeat("An instruction.\n", 100)})
	r := Request{Text: strings.Repeat("A row's text. ", 10), Cap: 100, Cache: true}
	b.ReportAllocs()
	for b.Loop() {
		c.Encode(r)
	}
}
