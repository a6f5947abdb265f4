package codec

import (
	"time"

	"github.com/sluice/sluice/internal/provider"
)

// A server is what a job must know about a provider in order to write its requests. The zero value suits a server
// that only copies OpenAI's format. docs/providers.md gives the evidence for these figures.
type server struct {
	// newCapName is set if a chat request holds its cap in max_completion_tokens.
	newCapName bool
	// showsSchema is set if the provider's own hosts show the model the schema that they enforce.
	showsSchema bool
	// structured is the first way to ask for fields, if not by schema, and schemaForm the first form of a schema.
	structured Structured
	schemaForm SchemaForm

	noEmbeddings bool
	embed        format // It is nil for OpenAI's format.
	embedLimits  embedLimits

	cache cacheRules
	media mediaRules
}

// servers has an entry for each provider that differs from the zero value.
var servers = map[string]server{
	"groq":   {newCapName: true, cache: automaticCache(128, 2*time.Hour), media: groqMedia},
	"openai": {newCapName: true, showsSchema: true, cache: openAICache, media: openAIMedia},
	"azure":  {newCapName: true, showsSchema: true, schemaForm: BareSchema, cache: openAICache, media: azureMedia},
	"anthropic": {
		showsSchema: true, schemaForm: BareSchema, noEmbeddings: true, cache: anthropicCache, media: anthropicMedia,
	},
	"gemini": {
		showsSchema: true, schemaForm: OriginalSchema,
		embed: geminiEmbeddingsFormat{}, embedLimits: embedLimits{texts: 100, tokens: 300_000},
		cache: automaticCache(2048, 5*time.Minute), media: geminiMedia,
	},
	"mistral": {
		embedLimits: embedLimits{texts: 512, tokens: 300_000},
		cache:       cacheRules{Caching{MinTokens: 64, Lifetime: 5 * time.Minute}, keyMarks}, media: mistralMedia,
	},
	"cerebras":  {newCapName: true, noEmbeddings: true},
	"deepseek":  {structured: ByJSON, noEmbeddings: true, cache: automaticCache(64, time.Hour)},
	"xai":       {newCapName: true, cache: automaticCache(128, 5*time.Minute)},
	"fireworks": {cache: automaticCache(128, 5*time.Minute)},
	"ollama":    {embed: ollamaEmbeddingsFormat{}, media: imagesOnly},
}

// format returns the format in which to ask for embeddings or, by an API, for text.
func (s server) format(api provider.API, embed bool) format {
	switch {
	case embed && s.embed != nil:
		return s.embed
	case embed:
		return embeddingsFormat{}
	case api == provider.Messages:
		return messagesFormat{}
	case api == provider.Gemini:
		return geminiFormat{}
	}
	return chatFormat{}
}

// capName returns the field in which the server usually takes the cap of a chat request.
func (s server) capName() string {
	if s.newCapName {
		return newCapName
	}
	return oldCapName
}
