package provider

import "testing"

func TestBatchURL(t *testing.T) {
	for _, tt := range []struct {
		p                  *Provider
		base, target, want string
	}{
		{groq, "", "/v1/chat/completions", "https://api.groq.com/openai/v1/chat/completions"},
		{groq, "http://h/openai/v1/", "/v1/embeddings", "http://h/openai/v1/embeddings"},
		{openAI, "http://h/a/v1?b=c", "/v1/responses", "http://h/a/v1/responses?b=c"},
		{azure, "http://h", "/chat/completions", "http://h/openai/v1/chat/completions"},
		{anthropic, "", "/v1/messages", "https://api.anthropic.com/v1/messages"},
		{gemini, "", "/v1/chat/completions", ""},
		{openAI, "", "https://elsewhere.example/v1/embeddings", ""},
		{openAI, "", "//elsewhere.example", ""},
		{openAI, "", "/v1/../admin", ""},
	} {
		if got, err := tt.p.BatchURL(tt.base, tt.target); got != tt.want || (err != nil) != (tt.want == "") {
			t.Errorf("%s %q %q: got %q, %v", tt.p.Name, tt.base, tt.target, got, err)
		}
	}
}
