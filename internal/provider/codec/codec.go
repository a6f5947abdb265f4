// Package codec writes the requests of a job in each provider's format, and reads their answers.
package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path"
	"strconv"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/provider"
)

// Settings are what all the requests of a job have in common.
type Settings struct {
	BaseURL string // as the provider's SDK takes it; empty for the default
	Model   string
	System  string
	// Shared is the start of the user's message, which is the same in every request.
	Shared      string
	Temperature *float64 // nil leaves it out
	// Greedy asks a self-hosted server for the temperature 0 if none is given. Their defaults are meant for chat,
	// and make a small model pick a wrong label far more often.
	Greedy bool
	// Schema is a JSON Schema for the answer, or nil. What is sent is a copy that the provider accepts.
	Schema json.RawMessage
	// Extra is a JSON object that is merged into the body, or nil. A null removes a field, and an output cap
	// takes the place of [Request.Cap].
	Extra json.RawMessage
	// Embed asks for embeddings instead of text.
	Embed bool
	Form  Form
}

// A Request is what sets one call apart from the others of its job.
type Request struct {
	Text  string // follows [Settings.Shared]
	Media []provider.Medium
	// History has the turns of a conversation that come before the text.
	History []Turn
	Cap     int // the output cap; 0 leaves it out
	// Cache marks the system prompt and the shared text for the provider's cache. Without it, no write to
	// the cache is paid for.
	Cache bool
	Texts []string // to embed
}

// A Codec writes the requests of one job in one [Form], and reads their answers.
// Its requests never change, and it is safe for concurrent use.
type Codec struct {
	URL string // where to POST the requests; it holds no key

	// provider is the one that the user named. Call has the one at the address, which may only copy its format.
	provider *provider.Provider
	call     provider.Call
	server   server
	// showsSchema is set if the model gets to see the schema that the server enforces.
	showsSchema      bool
	choseTemperature bool

	settings Settings
	format   format
	fields   fields
	system   string // as it is sent, with any description of the fields
	shared   string // likewise
	cache    cacheRules
	fixedCap int
	frames   map[frameKey]frame

	longestRead atomic.Int64 // It is the most tokens that Ollama has read of one prompt.
}

// A format writes the requests of one API.
type format interface {
	api() provider.API
	// path returns the endpoint below the provider's root.
	path(model string) string
	// draft writes all of a request but its content and its cap, and returns where those two belong.
	draft(c *Codec, d *draft, cache bool) (contentAt, capAt string)
	// appendContent appends the JSON value that holds the request's own text.
	appendContent(c *Codec, body []byte, r Request) []byte
}

// New checks s and prepares requests in the provider's own format.
func New(p *provider.Provider, s Settings) (*Codec, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	root, err := p.Endpoint(s.BaseURL, "/")
	if err != nil {
		return nil, err
	}
	at := p.ServerAt(root)
	c := &Codec{provider: p, server: servers[at.Name], settings: s}
	if s.Embed && c.server.noEmbeddings {
		return nil, fmt.Errorf("%s has no API for embeddings", at.Name)
	}
	c.format = c.server.format(p.API, s.Embed)
	c.call = provider.Call{Provider: at, API: c.format.api(), Model: s.Model}
	c.showsSchema = c.server.showsSchema && at.Owns(root.Host)
	root.Path = path.Join(root.Path, c.format.path(s.Model))
	c.URL = root.String()

	c.choseTemperature = s.Greedy && c.SelfHosted() && !s.Form.NoTemperature && s.Temperature == nil &&
		!gjson.GetBytes(s.Extra, "temperature").Exists()
	if c.choseTemperature {
		c.settings.Temperature = new(0.0)
	}
	c.cache = c.cacheRules()
	c.fields = c.chooseFields(s.Form)
	c.system, c.shared = paragraphs(s.System, c.fields.description), s.Shared
	if s.Form.NoSystem && c.system != "" {
		c.system, c.shared = "", c.system+"\n\n"+s.Shared
	}
	c.fixedCap = capIn(c.call, s.Extra)
	if err := c.makeFrames(); err != nil {
		return nil, fmt.Errorf("building the request: %w", err)
	}
	return c, nil
}

// paragraphs joins two texts, either of which may be empty.
func paragraphs(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "\n\n" + b
}

func (s Settings) check() error {
	switch {
	case s.Model == "":
		return errors.New("no model is named")
	case s.Temperature != nil && (math.IsNaN(*s.Temperature) || math.IsInf(*s.Temperature, 0)):
		return errors.New("the temperature is not a number")
	case len(s.Schema) > 0 && !isObject(s.Schema):
		return errors.New("the schema is not a JSON object")
	case len(s.Extra) > 0 && !isObject(s.Extra):
		return errors.New("the extra request fields are not a JSON object")
	}
	switch s.Form.Structured {
	case "", BySchema, ByJSON, ByPrompt:
	default:
		return fmt.Errorf("fields are asked for by schema, json or prompt, not by %q", s.Form.Structured)
	}
	reserved := []string{"model", "messages", "contents", "stream"}
	if s.Embed {
		reserved = append(reserved, "input", "content", "requests")
	}
	for _, name := range reserved {
		if gjson.GetBytes(s.Extra, name).Exists() {
			return fmt.Errorf("%q cannot be set as an extra request field", name)
		}
	}
	return nil
}

func isObject(text []byte) bool { return json.Valid(text) && gjson.ParseBytes(text).IsObject() }

// Encode returns the body of a request. The same settings and request always give the same bytes.
func (c *Codec) Encode(r Request) []byte {
	r.Cache = r.Cache && c.cache.marks != noMarks
	limit := c.Cap(r)
	f := c.frames[frameKey{cache: r.Cache, capped: limit > 0 && c.fixedCap == 0}]

	body := make([]byte, 0, len(f.before)+len(f.between)+len(f.after)+c.contentSize(r))
	body = append(body, f.before...)
	body = c.format.appendContent(c, body, r)
	body = append(body, f.between...)
	if f.after != nil {
		body = strconv.AppendInt(body, int64(limit), 10)
		body = append(body, f.after...)
	}
	if len(r.History) > 0 {
		return c.withHistory(body, r.History)
	}
	return body
}

// contentSize guesses the size of a request's content, so that its body is usually allocated once.
func (c *Codec) contentSize(r Request) int {
	const (
		perPart    = 128 // the JSON around a text or a medium
		escapeRate = 16  // one byte in so many needs an escape
	)
	size := len(c.shared) + len(r.Text) + 2*perPart
	for _, text := range r.Texts {
		size += len(text) + perPart
	}
	size += size / escapeRate
	for _, m := range r.Media {
		size += len(m.Data)*4/3 + 2*perPart
	}
	return size
}

// Call describes the codec's requests, as [provider.Inspect] would but for their account and size.
func (c *Codec) Call() provider.Call { return c.call }

// Probe returns the cheapest request that shows whether the model answers at [Codec.URL]. It keeps the extra
// fields, which may say where a gateway sends the call. Its answer may well be cut off.
func (c *Codec) Probe() []byte {
	s := c.settings
	form := Form{CapName: s.Form.CapName, NoCacheFields: true, NoBase64: true}
	plain, err := New(c.provider, Settings{BaseURL: s.BaseURL, Model: s.Model, Extra: s.Extra, Embed: s.Embed, Form: form})
	if err != nil {
		plain = c // This cannot happen, since these settings are a part of ones that worked.
	}
	return plain.Encode(Request{Text: "Say OK.", Texts: []string{"OK"}, Cap: smallestCap})
}

// SelfHosted reports whether the server is one that people run themselves, or is not known.
func (c *Codec) SelfHosted() bool {
	return c.call.Provider.Local || c.call.Provider.Name == provider.Generic
}
