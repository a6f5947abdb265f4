package codec

import "github.com/sluice/sluice/internal/provider"

// Ollama cuts a prompt to its context length and answers as if nothing had happened.

// ollamaEmbeddingsFormat is Ollama's own API for embeddings. Unlike its copy of OpenAI's, it can be told to
// refuse a text that is too long.
type ollamaEmbeddingsFormat struct{ embeddingsFormat }

func (ollamaEmbeddingsFormat) api() provider.API { return provider.OllamaEmbeddings }

// path leaves the root of the OpenAI-compatible API.
func (ollamaEmbeddingsFormat) path(string) string { return "/../api/embed" }

func (ollamaEmbeddingsFormat) draft(c *Codec, d *draft, _ bool) (contentAt, capAt string) {
	d.set("model", c.settings.Model)
	d.set("input", "")
	d.set("truncate", false)
	d.merge("", c.settings.Extra)
	return "input", ""
}
