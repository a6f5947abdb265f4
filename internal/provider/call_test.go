package provider

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const testKey = "sk-test/0123456789"

var now = time.Date(2026, 11, 3, 10, 15, 0, 0, time.UTC)

// header parses "Name: value" lines.
func header(lines string) http.Header {
	h := http.Header{}
	for line := range strings.Lines(lines) {
		if name, value, ok := strings.Cut(line, ":"); ok {
			h.Add(strings.TrimSpace(name), strings.TrimSpace(value))
		}
	}
	return h
}

func post(t testing.TB, address string, h http.Header) *http.Request {
	t.Helper()
	u, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	return &http.Request{Method: http.MethodPost, URL: u, Header: h}
}

// callTo returns a call to the named provider, or to an unknown server.
func callTo(name string, api API) Call {
	p, ok := Lookup(name)
	if !ok {
		p = generic
	}
	return Call{Provider: p, API: api, Model: "m", Account: Account{Host: "host", key: testKey}}
}

func TestInspectRecognises(t *testing.T) {
	const bearer, body = "Authorization: Bearer " + testKey, `{"model":"m"}`
	tests := []struct {
		url, header, body string
		provider          string
		api               API
		model             string
	}{
		{"https://api.groq.com/openai/v1/chat/completions", bearer, body, "groq", Chat, "m"},
		{"https://API.openai.com:443/v1/responses", bearer, body, "openai", Responses, "m"},
		{"https://eu.api.openai.com/v1/embeddings/", bearer, body, "openai", Embeddings, "m"},
		{"https://api.openai.com/v1/completions", bearer, body, "openai", Chat, "m"},
		{"https://r.openai.azure.com/openai/deployments/d/chat/completions?api-version=1", bearer, body, "azure", Chat, "d"},
		{"https://r.openai.azure.com/openai/v1/responses", "api-key: " + testKey, body, "azure", Responses, "m"},
		{"https://api.anthropic.com/v1/messages", "x-api-key: " + testKey, body, "anthropic", Messages, "m"},
		{
			"https://api.anthropic.com/v1/messages/count_tokens", bearer, body, "anthropic", Unrecognised,
			"m (messages/count_tokens)",
		},
		{
			"https://generativelanguage.googleapis.com/v1beta/models/g:generateContent?key=" + url.QueryEscape(testKey), "",
			"{}", "gemini", Gemini, "g",
		},
		{"https://generativelanguage.googleapis.com/v1beta/openai/chat/completions", bearer, body, "gemini", Chat, "m"},
		{"https://openrouter.ai/api/v1/chat/completions", bearer, `{"model":"a\/b:free"}`, "openrouter", Chat, "a/b:free"},
		{"https://api.mistral.ai/v1/chat/completions", bearer, body, "mistral", Chat, "m"},
		{"https://api.cerebras.ai/v1/chat/completions", bearer, body, "cerebras", Chat, "m"},
		{"https://api.together.xyz/v1/chat/completions", bearer, body, "together", Chat, "m"},

		{"http://gateway/openai/v1/chat/completions", bearer, body, "groq", Chat, "m"},
		{"http://gateway/openai/v1/chat/completions", "api-key: " + testKey, body, "azure", Chat, "m"},
		{"http://gateway/openai/deployments/d/embeddings", bearer, "{}", "azure", Embeddings, "d"},
		{"http://gateway/v1/messages", bearer, body, "anthropic", Messages, "m"},
		{"http://gateway/v1beta/models/g:streamGenerateContent", "x-goog-api-key: " + testKey, "{}", "gemini", Gemini, "g"},
		{"http://localhost:8080/v1/chat/completions", bearer, "{}", "generic", Chat, ""},
		{"https://notopenrouter.ai/v1/chat/completions", bearer, `{"metadata":{"model":"x"},"model":7}`, "generic", Chat, ""},
		{
			"http://h/v1/chat/completions", bearer, `{"model":"` + strings.Repeat("한", 100) + `"}`, "generic", Chat,
			strings.Repeat("한", 66),
		},

		{"https://api.openai.com/v1/threads/t/messages", bearer, body, "openai", Unrecognised, ""},
		{"https://sms.example/v1/messages", "x-api-key: " + testKey, `{"to":"1","text":"hi"}`, "generic", Unrecognised, ""},
		{"https://survey.example/forms/1/responses", bearer, `{"input":"yes"}`, "generic", Unrecognised, ""},
	}
	for _, tt := range tests {
		c := Inspect(post(t, tt.url, header(tt.header)), []byte(tt.body))
		if c.Provider.Name != tt.provider || c.API != tt.api || c.Model != tt.model || c.Account.key != testKey {
			t.Errorf("%s: got %s, API %d, model %q, key %q; want %s, %d, %q",
				tt.url, c.Provider.Name, c.API, c.Model, c.Account.key, tt.provider, tt.api, tt.model)
		}
	}

	list := post(t, "https://api.openai.com/v1/chat/completions", nil)
	list.Method = http.MethodGet
	if api := Recognise(list); api != Unrecognised {
		t.Errorf("a GET has API %d", api)
	}
}

func TestInspectEstimates(t *testing.T) {
	const medium = tokensPerMedium
	expand := strings.NewReplacer("TEXT", strings.Repeat("word ", 80), "BASE64", strings.Repeat("iVBORw0K", 5000)).Replace
	tests := []struct {
		name, body    string
		input, output int
	}{
		{"chat", `"messages":[{"role":"system","content":"TEXT"},{"role":"user","content":"TEXT"}],"max_tokens":50`, 208, 50},
		{"choices", `"n":3,"max_completion_tokens":50`, 0, 150},
		{"null cap", `"max_tokens":20,"max_completion_tokens":null,"n":null`, 0, 20},
		{"no cap", `"max_tokens":-1`, 0, 0},
		{"absurd cap", `"max_tokens":1e12,"n":1e12`, 0, maxTokens},
		{"settings are not text", `"user":"TEXT","metadata":{"input":"TEXT","max_tokens":9},"stop":["TEXT"]`, 0, 0},
		{"white space", "\"input\" :\n [ \"TEXT\" ] , \"max_output_tokens\" : 7 ", 100, 7},
		{
			"chat image", `"messages":[{"role":"user","content":[{"type":"text","text":"TEXT"},{"type":"image_url",` +
				`"image_url":{"url":"data:image/png;base64,BASE64"}}]}]`, 104 + medium, 0,
		},
		{"chat audio", `"messages":[{"content":[{"type":"input_audio","input_audio":{"data":"BASE64"}}]}]`, medium, 0},
		{
			"responses", `"instructions":"TEXT","input":[{"role":"user","content":[{"type":"input_file",` +
				`"file_data":"BASE64"}]},{"encrypted_content":"BASE64"}]`, 104 + medium, 0,
		},
		{"token numbers", `"input":[[1,2,3],[4,5]]`, 5, 0},
		{
			"anthropic image", `"system":[{"type":"text","text":"TEXT"}],` +
				`"messages":[{"content":[{"source":{"media_type":"image/png","data":"BASE64"}}]}]`, 100 + medium, 0,
		},
		{"anthropic text document", `"messages":[{"content":[{"source":{"type":"text","data":"TEXT"}}]}]`, 100, 0},
		{"a tool's url is text", `"messages":[{"content":[{"type":"tool_use","input":{"url":"TEXT"}}]}]`, 100, 0},
		{"tools", `"tools":[{"name":"TEXT"}]`, 101, 0},
		{
			"gemini", `"contents":[{"parts":[{"text":"TEXT"},{"inlineData":{"mimeType":"a/b","data":"BASE64"}}]}],` +
				`"generationConfig":{"maxOutputTokens":8,"candidateCount":2}`, 100 + medium, 16,
		},
		{
			"deep nesting", `"input":` + strings.Repeat(`[{"a":`, 1e5) + `"TEXT"` + strings.Repeat(`}]`, 1e5) +
				`,"max_tokens":5`, 100, 5,
		},
	}
	for _, tt := range tests {
		c := Inspect(post(t, "http://h/v1/chat/completions", nil), []byte(expand("{"+tt.body+`,"model":"m"}`)))
		if c.Input != tt.input || c.Output != tt.output || c.Model != "m" {
			t.Errorf("%s: got %d in, %d out, model %q; want %d, %d", tt.name, c.Input, c.Output, c.Model, tt.input, tt.output)
		}
	}
}

func TestEscapesDoNotChangeTheEstimate(t *testing.T) {
	if got, want := decodedLen(`\u0041\u00E9\ud55c\uD83D\ude00\n\\`), len("Aé한😀\n\\"); got != want {
		t.Errorf("got %d bytes, want %d", got, want)
	}
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		body, _ := json.Marshal(map[string]string{"input": text, "model": "m"})
		if r := measure(string(body)); r.text != len(text) || r.model != "m" {
			t.Fatalf("%s: got %+v, want %d bytes", body, r, len(text))
		}
	})
}

func TestInspectFindsStreamsAndTimeouts(t *testing.T) {
	tests := []struct {
		path, header, body string
		stream             bool
		timeout            time.Duration
	}{
		{
			"/chat/completions", "x-stainless-read-timeout: 60.0\nx-stainless-timeout: 600", `{"stream":true}`, true,
			time.Minute,
		},
		{"/chat/completions", "x-stainless-read-timeout: None\nx-stainless-timeout: -1", `{"stream":false}`, false, 0},
		{"/models/g:streamGenerateContent", "x-server-timeout: 30", `{}`, true, 30 * time.Second},
	}
	for _, tt := range tests {
		c := Inspect(post(t, "http://h"+tt.path, header(tt.header)), []byte(tt.body))
		if c.Stream != tt.stream || c.Timeout != tt.timeout {
			t.Errorf("%v: got stream %v, timeout %v", tt, c.Stream, c.Timeout)
		}
	}
}

func TestResultsOutliveTheBody(t *testing.T) {
	request, reply := []byte(`{"model":"m"}`), []byte(`{"error":{"message":"no"}}`)
	c := Inspect(post(t, "http://h/chat/completions", nil), request)
	r := c.Read(400, nil, reply, now)
	clear(request)
	clear(reply)
	if c.Model != "m" || r.Message != "no" {
		t.Errorf("got model %q, message %q", c.Model, r.Message)
	}
}

func TestAccountNames(t *testing.T) {
	account := func(address, key string) Account { return Inspect(post(t, address, groq.Header(key)), nil).Account }
	a := account("https://api.groq.com/openai/v1/chat/completions", "password")
	// Stores keep this name, so it must not change.
	if got := a.Name(""); got != "api.groq.com/5e884898da280471" {
		t.Errorf("got %q", got)
	}
	if b := account("https://API.groq.com:443/openai/v1/models", "password\n"); a != b {
		t.Errorf("one account has two names: %v and %v", a, b)
	}
	other := account("https://api.groq.com", "another")
	if a.Name("") == other.Name("") || a.Name("team") != other.Name("team") || a.Name("team") != "api.groq.com/team" {
		t.Errorf("two keys: %v and %v, declared %q", a, other, a.Name("team"))
	}
	if got := account("http://localhost:8000/v1?key=row7", "").Name(""); got != "localhost:8000" {
		t.Errorf("with no key: %q", got)
	}
	if text := fmt.Sprintf("%v %+[1]v %#[1]v", Call{Account: a}); strings.Contains(text, "password") {
		t.Errorf("printing shows the key: %s", text)
	}
}
