package provider

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"strings"
)

// Ollama cuts a prompt to its context length and answers as if nothing had happened.

const ollamaPort = "11434"

// ollamaURL completes an address as OLLAMA_HOST holds it, where the scheme and the port are optional.
func ollamaURL(address string) string {
	u, err := url.Parse("http://" + address)
	if err != nil || strings.Contains(address, "://") {
		return address
	}
	host := u.Hostname()
	if host == "" || net.ParseIP(host).IsUnspecified() { // The server listens everywhere.
		host = "localhost"
	}
	u.Host = net.JoinHostPort(host, cmp.Or(u.Port(), ollamaPort))
	return u.String()
}

// ollamaEmbeddingsFormat is Ollama's own API for embeddings. Unlike its copy of OpenAI's, it can be told to
// refuse a text that is too long.
type ollamaEmbeddingsFormat struct{ embeddingsFormat }

const ollamaEmbedPath = "/api/embed"

func (ollamaEmbeddingsFormat) api() API { return OllamaEmbeddings }

// path leaves the root of the OpenAI-compatible API.
func (ollamaEmbeddingsFormat) path(string) string { return "/.." + ollamaEmbedPath }

func (ollamaEmbeddingsFormat) draft(c *Codec, d *draft, _ bool) (contentAt, capAt string) {
	d.set("model", c.settings.Model)
	d.set("input", "")
	d.set("truncate", false)
	d.merge("", c.settings.Extra)
	return "input", ""
}

// Truncated reports whether the server answered only a part of r's prompt, with a message that says so. It
// can tell only on Ollama, since other servers' counts of tokens cannot be trusted that far. It should see
// every answer, since a long prompt that was read whole clears the shorter ones.
func (c *Codec) Truncated(r Request, a Answer) (message string, ok bool) {
	read := a.Usage.Input
	if c.server != ollama && !a.byOllama || c.settings.Embed || read == 0 {
		return "", false
	}
	// Calls that race here can only leave the figure too low, which clears fewer prompts.
	longest := int(c.longestRead.Load())
	if read > longest {
		c.longestRead.Store(int64(read))
	}
	// No tokenizer has fewer tokens than words. Short of that proof, a prompt that was cut gives itself away by
	// a count that is exactly a context length.
	proven := read < countWords(c.system, c.shared+r.Text)
	seemsLonger := c.promptBytes(r)/bytesPerToken > read
	usualContext := read == 512 || read%1024 == 0
	roundContext := read%256 == 0 || read%500 == 0
	if !proven && (read < longest || !usualContext && (!roundContext || !seemsLonger)) {
		return "", false
	}
	return fmt.Sprintf("Ollama cut the prompt to its context length of %d tokens; "+
		"start it with a larger OLLAMA_CONTEXT_LENGTH", read), true
}

func countWords(texts ...string) int {
	words := 0
	for _, text := range texts {
		for range strings.FieldsSeq(text) {
			words++
		}
	}
	return words
}
