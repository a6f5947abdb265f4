package proxy

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/provider"
)

// Node's AzureOpenAI client prefers OPENAI_BASE_URL to its own endpoint, so its
// calls arrive on the route that was meant for OpenAI.
const (
	azureName  = "azure"
	openAIName = "openai"
	// azureRoot is what that client puts between an Azure endpoint and a path.
	azureRoot = "/openai"
)

// keyIssuers names the providers whose keys can be told by how they begin.
var keyIssuers = []struct{ prefix, provider string }{
	{"sk-proj-", openAIName},
	{"sk-svcacct-", openAIName},
	{"sk-admin-", openAIName},
	{"sk-ant-", "anthropic"},
	{"sk-or-", "openrouter"},
	{"gsk_", "groq"},
	{"csk-", "cerebras"},
	{"xai-", "xai"},
	{"AIza", "gemini"},
}

// foreignIssuer returns the provider whose credential r carries, if that
// credential must not go to this upstream.
//
// A server that is not a known provider's own may be a gateway, which takes
// anyone's keys. It is only spared the Azure calls that strayed onto its route.
func (u *Upstream) foreignIssuer(r *http.Request) (issuer string, foreign bool) {
	switch {
	case u.owner != "":
		issuer = issuerOf(r)
		return issuer, issuer != "" && issuer != u.owner
	case u.Name == openAIName && !u.TakesAzure:
		return azureName, isAzureCall(r)
	}
	return "", false
}

// issuerOf returns the provider whose credential r carries, or "" if that does not show.
func issuerOf(r *http.Request) string {
	if isAzureCall(r) {
		return azureName
	}
	googleKey := cmp.Or(r.Header.Get("X-Goog-Api-Key"), queryValue(r, "key"))
	keys := []string{authorization(r), r.Header.Get("X-Api-Key"), googleKey}
	for _, issuer := range keyIssuers {
		if slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, issuer.prefix) }) {
			return issuer.provider
		}
	}
	return ""
}

// isAzureCall knows a call by Azure's key header or, since a Microsoft Entra
// token is an ordinary bearer token, by the version that Azure's clients add.
func isAzureCall(r *http.Request) bool {
	return r.Header.Get("Api-Key") != "" || queryValue(r, "api-version") != ""
}

func queryValue(r *http.Request, name string) string {
	if r.URL.RawQuery == "" {
		return ""
	}
	return r.URL.Query().Get(name)
}

// ownerOf returns the name of the known provider that has this host, or "".
func ownerOf(address *url.URL) string {
	root := &http.Request{URL: &url.URL{Scheme: address.Scheme, Host: address.Host}}
	known := provider.Inspect(root, nil).Provider
	// A local server's default address is known too, but anything may listen there.
	if _, known := provider.Lookup(known.Name); !known || isLoopback(address.Host) {
		return ""
	}
	return known.Name
}
