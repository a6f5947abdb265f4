package provider

import (
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/sluice/sluice"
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
)

// A Call is what a request says about itself.
type Call struct {
	// Provider is never nil. A server that is not in the table is named "generic".
	Provider *Provider
	API      API
	Account  Account
	Model    string
	Input    int // estimated prompt tokens
	Output   int // the output cap times the number of choices, or 0 if there is no cap
	Stream   bool
	Timeout  time.Duration // how long the caller's SDK says that it will wait, or 0
}

// Recognise tells a request's format from its method and path.
func Recognise(r *http.Request) API { return Unrecognised }

// Inspect describes a request. It ignores the body of an unrecognised one, and keeps no reference to it.
func Inspect(r *http.Request, body []byte) Call { return Call{Provider: generic} }

// A Class says what to do about a reply.
type Class uint8

// The classes of reply.
const (
	Answered    Class = iota
	RateLimited       // wait, then send it again
	Overloaded        // the server has no room now
	Failed            // it may work if it is tried again
	BadCall           // this call can never work
	BadAccount        // no call can work: key, credit, spend cap, model or path
)

// A Reply is what a response says about the call and the quota.
type Reply struct {
	Class Class
	// Cause is a short, stable name for what went wrong, such as "too-long". It is empty for an answer.
	Cause string
	// Message is the provider's own explanation: one line, bounded, without the key.
	Message string

	// Usage is what counts against the quota, if UsageKnown.
	Usage      sluice.Usage
	UsageKnown bool

	// RetryAfter is the wait that a refusal or a server error asks for, or zero.
	RetryAfter time.Duration
	Readings   []sluice.Reading
}

// Feedback returns what a limiter can learn from the reply.
func (r Reply) Feedback() sluice.Feedback { return sluice.Feedback{} }

// Read interprets a whole response, whose body has been through [Decode].
func (c Call) Read(status int, h http.Header, body []byte, now time.Time) Reply { return Reply{} }

// ReadHeader interprets a response whose body is not at hand, such as the start of a stream.
func (c Call) ReadHeader(status int, h http.Header, now time.Time) Reply { return Reply{} }

// Streams reports whether a successful response with these headers is a stream.
func (c Call) Streams(h http.Header) bool { return false }

// Decode undoes a Content-Encoding. It fails if the result would exceed limit bytes.
func Decode(contentEncoding string, body []byte, limit int) ([]byte, error) { return body, nil }

// An Observer follows a stream as it passes. It is not safe for concurrent use.
type Observer struct{}

// Observe returns an Observer for the body of a successful response with these headers.
// The caller must call [Observer.End].
func (c Call) Observe(h http.Header) *Observer { return &Observer{} }

// Write takes the next bytes of the body as they came. It never fails.
func (o *Observer) Write(p []byte) (int, error) { return len(p), nil }

// End releases the Observer and returns the stream's usage and any error in it.
// It does not repeat what [Call.ReadHeader] found.
func (o *Observer) End(now time.Time) Reply { return Reply{} }

// ErrorBody returns a JSON error in the shape that the caller's SDK expects.
func (c Call) ErrorBody(status int, message string) []byte { return nil }

// Settings are what all the requests of a job have in common.
type Settings struct {
	BaseURL     string // as the provider's SDK takes it; empty for the default
	Model       string
	System      string
	MaxTokens   int             // 0 leaves the cap out, which gives a body to key answers by
	Temperature *float64        // nil leaves it out
	Schema      json.RawMessage // a JSON Schema for the answer, or nil
	Extra       json.RawMessage // a JSON object that is merged into the body, or nil
}

// A Template makes requests that differ only in their prompt. It is safe for concurrent use.
type Template struct {
	URL string // where to POST them; it holds no key
}

// Template checks s and prepares requests for text in the provider's own format.
func (p *Provider) Template(s Settings) (*Template, error) { return nil, errors.ErrUnsupported }

// Body returns the request for a prompt. The same settings and prompt always give the same bytes.
func (t *Template) Body(prompt string) []byte { return nil }

// Header returns the headers of a JSON request that carries key.
func (p *Provider) Header(key string) http.Header { return nil }

// BatchURL returns where to send a line of a Batch file whose url is path, such as "/v1/embeddings".
func (p *Provider) BatchURL(baseURL, path string) (string, error) { return "", errors.ErrUnsupported }

// WithCap returns a copy of the call's body with another output cap, or with none if n is 0.
func (c Call) WithCap(body []byte, n int) []byte { return body }

// An Answer is the content of a successful reply.
type Answer struct {
	// Text is the first choice's text, or its tool calls as JSON if it has no text. For embeddings
	// it is the vector as JSON, or an array of vectors. For an unrecognised call it is the whole body.
	Text string
	// Usage is what is billed: unlike [Reply.Usage], it includes cached tokens. It is zero if unknown.
	Usage sluice.Usage
	// CutOff is set if the answer ended at the output cap.
	CutOff bool
	// Refusal says why the model declined or a filter withheld the answer. It is empty otherwise.
	Refusal string
}

// Answer reads the body of a reply that [Call.Read] classed as [Answered].
func (c Call) Answer(body []byte) Answer { return Answer{} }
