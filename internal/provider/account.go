package provider

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// An Account is an address and the key that is used there: the owner of a
// quota. It is comparable and cheap to make, so it can index a cache of names.
// Printing it shows its name, never the key.
type Account struct {
	// Host is the lower-case host, with its port unless that is the scheme's own.
	Host string
	key  string
}

// NewAccount returns the account that [Inspect] finds in any request to u's
// host that carries key.
func NewAccount(u *url.URL, key string) Account {
	host := strings.ToLower(u.Host)
	switch u.Scheme {
	case "https":
		host = strings.TrimSuffix(host, ":443")
	case "http":
		host = strings.TrimSuffix(host, ":80")
	}
	return Account{Host: host, key: strings.TrimSpace(key)}
}

// Name returns the name under which the account's quota is stored, such as
// "api.groq.com/5e884898da280471". It hashes the key each time.
//
// If declared is not empty, it stands in for the hash, so that all keys for
// the host share one name.
func (a Account) Name(declared string) string {
	switch {
	case declared != "":
		return a.Host + "/" + declared
	case a.key == "":
		return a.Host
	}
	sum := sha256.Sum256([]byte(a.key))
	return a.Host + "/" + hex.EncodeToString(sum[:8])
}

func (a Account) String() string { return a.Name("") }

// GoString keeps the key out of the %#v format.
func (a Account) GoString() string { return a.Name("") }

// Redacted stands in the place of a secret.
const Redacted = "[key]"

// Redact returns text without the account's key.
func (a Account) Redact(text string) string {
	// Servers that need no key are given stand-ins such as "x" or "EMPTY".
	// Those are no secret, and replacing them would garble the text.
	const shortest = 6
	if len(a.key) < shortest {
		return text
	}
	for _, form := range []string{a.key, url.QueryEscape(a.key), strings.ReplaceAll(a.key, "/", `\/`)} {
		text = strings.ReplaceAll(text, form, Redacted)
	}
	return text
}

// credential finds the key in a request, wherever its provider wants it.
func credential(r *http.Request, p *Provider) string {
	key := cmp.Or(first(r.Header, p.keyHeader), authorized(first(r.Header, "Authorization")),
		first(r.Header, anthropic.keyHeader), first(r.Header, azure.keyHeader))
	// Elsewhere, a parameter named "key" is as likely to name a record.
	if key == "" && p == gemini {
		key = r.URL.Query().Get("key")
	}
	return key
}

// signer finds who signed a request, in the parameters of AWS's scheme, OAuth 1, HTTP Signatures or Digest.
var signer = regexp.MustCompile(`\b(?:Credential|oauth_token|oauth_consumer_key|keyId|username)="?([^",/&\s]+)`)

// authorized returns the part of an Authorization header that is the same in all of one account's requests.
func authorized(header string) string {
	scheme, token, hasScheme := strings.Cut(header, " ")
	if !hasScheme {
		return header
	}
	if strings.EqualFold(scheme, "Bearer") {
		return token
	}
	var names []string
	for _, match := range signer.FindAllStringSubmatch(token, 2) {
		names = append(names, match[1])
	}
	slices.Sort(names)
	return cmp.Or(strings.Join(names, " "), token)
}
