package provider

import (
	"cmp"
	"net/http"
	"strings"
	"time"
)

// An API is a format of request and reply.
type API uint8

// The formats that are understood.
const (
	Unrecognised API = iota // it counts as one request, and may have side effects
	Chat                    // chat completions, and the older text completions
	Responses
	Embeddings
	Messages // Anthropic's
	Gemini   // generateContent and streamGenerateContent
	GeminiEmbeddings
	OllamaEmbeddings
)

// Embeds reports whether the format is for embeddings, which have no output and no cap.
func (a API) Embeds() bool { return a == Embeddings || a == GeminiEmbeddings || a == OllamaEmbeddings }

// isGoogles reports whether the format names its model in the path, and has Google's errors.
func (a API) isGoogles() bool { return a == Gemini || a == GeminiEmbeddings }

// A Call is what a request says about itself.
type Call struct {
	// Provider is never nil. A server that is not in the table is named "generic".
	Provider *Provider
	API      API
	Account  Account
	// Model names what the provider keeps a quota for. For an unrecognised request to an LLM provider's
	// endpoint it is that endpoint, after any model, as in "whisper-1 (audio/transcriptions)".
	Model   string
	Input   int // estimated prompt tokens
	Output  int // the output cap times the number of choices, or 0 if there is no cap
	Stream  bool
	Timeout time.Duration // how long the caller's SDK says that it will wait, or 0
}

const (
	maxModelLen  = 200
	chatPath     = "/chat/completions"
	geminiPlain  = ":generateContent"
	geminiStream = ":streamGenerateContent"

	geminiEmbedOne  = ":embedContent"
	geminiEmbedMany = ":batchEmbedContents"
	ollamaEmbedPath = "/api/embed"
)

// Recognise tells a request's format from its method and path. If the result
// is [Unrecognised], [Inspect] can do without the body.
func Recognise(r *http.Request) API {
	if r.Method != http.MethodPost {
		return Unrecognised
	}
	switch path := strings.TrimSuffix(r.URL.Path, "/"); {
	case strings.HasSuffix(path, "/completions"):
		return Chat
	case strings.HasSuffix(path, "/responses"):
		return Responses
	case strings.HasSuffix(path, "/embeddings"):
		return Embeddings
	case strings.HasSuffix(path, "/v1/messages"):
		return Messages
	case strings.HasSuffix(path, geminiPlain), strings.HasSuffix(path, geminiStream):
		return Gemini
	case strings.HasSuffix(path, geminiEmbedOne), strings.HasSuffix(path, geminiEmbedMany):
		return GeminiEmbeddings
	case strings.HasSuffix(path, ollamaEmbedPath):
		return OllamaEmbeddings
	}
	return Unrecognised
}

// Inspect describes an outgoing request. It keeps no reference to body.
func Inspect(r *http.Request, body []byte) Call {
	c := Call{API: Recognise(r), Timeout: timeout(r.Header)}
	if c.API != Unrecognised {
		c.readRequest(r.URL.Path, body)
	}
	if c.API == Unrecognised {
		c.Model = scope(r, body)
	}
	c.Provider = identify(r, strings.ToLower(r.URL.Hostname()), c.API)
	c.Account = NewAccount(r.URL, credential(r, c.Provider))
	return c
}

func (c *Call) readRequest(path string, body []byte) {
	req := measure(view(body))
	model := cmp.Or(modelInPath(path, c.API), req.model)
	// Other APIs have paths such as /responses too, and their calls must not be sent twice.
	if model == "" && !strings.HasSuffix(path, chatPath) {
		c.API = Unrecognised
		return
	}
	c.Model = modelName(model)
	c.Input, c.Output = req.input(), req.output()
	c.Stream = req.stream || strings.HasSuffix(path, geminiStream)
}

// modelName returns a bounded copy of a name that came from a request.
func modelName(text string) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxModelLen)], ""))
}

// modelInPath returns a Gemini model or an Azure deployment.
func modelInPath(path string, api API) string {
	if api.isGoogles() {
		return path[strings.LastIndexByte(strings.TrimSuffix(path, "/"), '/')+1 : strings.LastIndexByte(path, ':')]
	}
	_, rest, _ := strings.Cut(path, deployments)
	name, _, _ := strings.Cut(rest, "/")
	return name
}

func timeout(h http.Header) time.Duration {
	var shortest time.Duration
	for _, name := range [...]string{"X-Stainless-Read-Timeout", "X-Stainless-Timeout", "X-Server-Timeout"} {
		if d := span(first(h, name), time.Second); d > 0 && (shortest == 0 || d < shortest) {
			shortest = d
		}
	}
	return shortest
}
