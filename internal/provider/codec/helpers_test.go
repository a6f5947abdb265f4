package codec

import (
	"maps"
	"net/http"
	"testing"

	"github.com/sluice/sluice/internal/provider"
)

const testKey = "sk-test/0123456789"

var (
	groq, openAI, azure        = named("groq"), named("openai"), named("azure")
	anthropic, gemini, mistral = named("anthropic"), named("gemini"), named("mistral")
	ollama, openRouter         = named("ollama"), named("openrouter")
)

func named(name string) *provider.Provider {
	p, _ := provider.Lookup(name)
	return p
}

func post(t testing.TB, address string, h http.Header) *http.Request {
	t.Helper()
	r, err := http.NewRequest(http.MethodPost, address, nil)
	if err != nil {
		t.Fatal(err)
	}
	maps.Copy(r.Header, h)
	return r
}

func callTo(api provider.API) provider.Call { return provider.Call{Provider: groq, API: api} }
