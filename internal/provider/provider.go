// Package provider knows the wire formats of LLM APIs. It says what a request
// will cost ([Inspect]) and what a reply means ([Call.Read], [Call.Observe]).
// Package codec writes a job's own requests.
//
// It does no I/O, reads no clock and keeps no state between calls. What differs
// between providers is data in one table. Bodies and headers are not trusted:
// whatever cannot be understood gives no information, never an error or a panic.
package provider

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice"
)

// A Provider is one row of the table. Rows are shared and must not be changed.
type Provider struct {
	Name string
	// BaseURL is the default address, in the form that the provider's own SDK
	// takes. It is empty if each customer has an address of their own.
	BaseURL string
	// BaseURLVar is the environment variable from which the SDK reads its base
	// URL, or empty if none is known.
	BaseURLVar string
	// KeyVars are the environment variables that may hold the key. The first that is set wins.
	KeyVars []string
	// Charging is what the provider is thought to take from a token limit.
	Charging sluice.Charging
	// Local is set for a server that people run themselves, and that needs no key.
	Local bool
	// StatesCost is set if its replies say what they have cost.
	StatesCost bool
	// API is the format in which to ask it for text.
	API API

	hosts     []string // each stands for its subdomains too
	keyHeader string   // empty for a bearer token
	root      string   // what the SDK puts between the base URL and an endpoint
	batch     BatchDialect

	requestsPer  time.Duration // the period of x-ratelimit-limit-requests, if not a minute
	plainPer     time.Duration // the period of x-ratelimit-limit, if its reset does not suggest one
	cacheIsFree  bool          // prompt tokens read from its cache use no quota
	flatErrors   bool          // its errors are not wrapped in an "error" object
	numericCodes bool          // error.code is the HTTP status
}

// Generic is the name of any server that is not in the table.
const Generic = "generic"

const day = 24 * time.Hour

// All returns the known providers.
func All() []*Provider { return slices.Clone(table) }

// Lookup returns the provider of that name, in any case.
func Lookup(name string) (*Provider, bool) {
	for _, p := range table {
		if strings.EqualFold(p.Name, name) {
			return p, true
		}
	}
	return nil, false
}

// Owns reports whether host, which may have a port, is one of the provider's own.
func (p *Provider) Owns(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return byHost(strings.TrimSuffix(strings.ToLower(name), ".")) == p
}

// byHost returns the provider that owns a lower-case host name, or nil.
func byHost(host string) *Provider {
	for _, p := range table {
		for _, h := range p.hosts {
			if sub, ok := strings.CutSuffix(host, h); ok && (sub == "" || strings.HasSuffix(sub, ".")) {
				return p
			}
		}
	}
	return nil
}

// identify names the provider behind a request. A gateway or a mock is taken
// for the provider whose paths or key header it accepts.
func identify(r *http.Request, host string, api API) *Provider {
	if p := byHost(host); p != nil {
		return p
	}
	switch path := r.URL.Path; {
	case api.isGoogles() || first(r.Header, gemini.keyHeader) != "":
		return gemini
	case api == Messages || first(r.Header, anthropicVersion) != "":
		return anthropic
	case strings.Contains(path, deployments), api != Unrecognised && first(r.Header, azure.keyHeader) != "":
		return azure
	case strings.HasPrefix(path, groq.root+"/"):
		return groq
	case api == OllamaEmbeddings || r.URL.Port() == ollamaPort:
		return ollama
	}
	return generic
}

const (
	anthropicVersion = "Anthropic-Version"
	deployments      = "/openai/deployments/"
)

// first is [http.Header.Get] for a name that is already canonical.
func first(h http.Header, name string) string {
	if v := h[name]; len(v) > 0 {
		return v[0]
	}
	return ""
}
