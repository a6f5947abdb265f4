package provider

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
)

// Header returns the headers of a JSON request that carries key.
func (p *Provider) Header(key string) http.Header {
	h := http.Header{"Content-Type": {"application/json"}}
	key = strings.TrimSpace(key)
	switch {
	case key == "":
	case p.keyHeader == "":
		h.Set("Authorization", "Bearer "+key)
	default:
		h.Set(p.keyHeader, key)
	}
	if p.API == Messages {
		h.Set(anthropicVersion, "2023-06-01")
	}
	return h
}

// BatchURL returns where to send a line of a Batch file whose url is target, such as "/v1/embeddings".
func (p *Provider) BatchURL(baseURL, target string) (string, error) {
	if p.API == Gemini {
		return "", fmt.Errorf("%s does not take this format; use the provider openai with the base URL %s/v1beta/openai",
			p.Name, p.BaseURL)
	}
	// A file must not be able to send the key to another address.
	if !strings.HasPrefix(target, "/") || path.Clean(target) != target || strings.ContainsAny(target, `?#\%`) {
		return "", errors.New(`the url must be a plain path such as "/v1/chat/completions"`)
	}
	if rest, ok := strings.CutPrefix(target, "/v1/"); ok {
		target = "/" + rest
	}
	u, err := p.Endpoint(baseURL, target)
	if err != nil {
		return "", err
	}
	return u.String(), nil
}

// Endpoint returns the address of a path below the provider's root.
func (p *Provider) Endpoint(baseURL, below string) (*url.URL, error) {
	baseURL = cmp.Or(strings.TrimSpace(baseURL), p.BaseURL)
	if baseURL == "" {
		return nil, fmt.Errorf("%s has no default address: give a base URL or set %s", p.Name, p.BaseURLVar)
	}
	if p == ollama {
		baseURL = ollamaURL(baseURL)
	}
	u, err := url.Parse(baseURL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		// The text is not repeated, since it may hold a password.
		return nil, errors.New("the base URL must start with http:// or https:// and name a host")
	}
	// People paste the address with the root too, as other SDKs take it.
	base := strings.TrimSuffix(strings.TrimRight(u.Path, "/"), p.root)
	u.Path, u.RawPath, u.Fragment = base+p.root+below, "", ""
	return u, nil
}

// A BatchDialect is a protocol for answering many requests later, at a lower price.
type BatchDialect uint8

// The Batch APIs that package batchapi speaks.
const (
	NoBatches BatchDialect = iota
	OpenAIBatches
	AzureBatches
	GroqBatches
	AnthropicBatches
)

// BatchAPI returns the dialect of the provider's Batch API, and the address below which its endpoints lie.
func (p *Provider) BatchAPI(baseURL string) (BatchDialect, *url.URL, error) {
	root, err := p.Endpoint(baseURL, "")
	if err != nil {
		return NoBatches, nil, err
	}
	if host := byHost(strings.ToLower(root.Hostname())); p == openAI && host != nil {
		p = host
	}
	if p.batch == NoBatches {
		return NoBatches, nil, fmt.Errorf("%s has no Batch API that Sluice speaks; openai, azure, groq and anthropic do",
			p.Name)
	}
	return p.batch, root, nil
}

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

// ServerAt returns the provider that answers p's requests at an address. Other servers copy OpenAI's format.
func (p *Provider) ServerAt(address *url.URL) *Provider {
	if p != openAI {
		return p
	}
	owner := byHost(strings.ToLower(address.Hostname()))
	switch {
	case owner != nil && owner.API == Chat:
		return owner
	case address.Port() == ollamaPort:
		return ollama
	}
	return generic
}
