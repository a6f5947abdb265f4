package job

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// findKey returns the key for a target. Unless keyEnv names it, a provider's key goes only to that provider, to this
// machine, or where the user has told its SDK to go.
func (s *setup) findKey(t *target, keyEnv string, needed, hasHeaders bool) (key string, err error) {
	p := t.Provider
	variables := p.KeyVars
	if keyEnv != "" {
		variables = []string{keyEnv}
	}
	t.keySource = cmp.Or(strings.Join(variables, " or "), "`key-env`")
	address, parseErr := url.Parse(cmp.Or(t.BaseURL, p.BaseURL))
	if parseErr != nil || address.Host == "" {
		return "", nil // The codec completes the address of a local server, or says what is wrong with it.
	}
	// A server of the user's own often needs no key.
	isOwn := p.Local && !p.Owns(address.Host) || isPrivate(address.Hostname())
	trusted := isLoopback(address.Hostname()) || p.Owns(address.Host) || t.BaseURL == s.Getenv(p.BaseURLVar)
	if keyEnv == "" && !trusted {
		named := t.keySource
		t.keySource = "`key-env`, which must name the key for this server,"
		if !needed || hasHeaders || isOwn {
			return "", nil
		}
		host := s.secrets.RedactKnown(address.Host)
		return "", invalidf("%s is not an address of %s, so it does not get %s unasked", host, p.Name, named).
			Hint("name the variable that holds this server's key with `key-env`")
	}
	for _, name := range variables {
		key = cmp.Or(key, strings.TrimSpace(s.Getenv(name)))
	}
	switch {
	case !httpguts.ValidHeaderFieldValue(key):
		return "", invalidf("%s holds a line break or a control character", t.keySource)
	case key != "" || !needed:
	case keyEnv != "":
		// The name is not repeated, in case the key itself was given.
		return "", invalidf("the variable that `key-env` names is not set")
	case !isOwn && !hasHeaders:
		return "", invalidf("the key for %s is missing", p.Name).Hint("set %s", t.keySource)
	}
	return key, nil
}

func isLoopback(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback() || ip.IsUnspecified()
	}
	return strings.HasSuffix("."+strings.ToLower(host), ".localhost")
}

// isPrivate reports whether a host is this machine or on a private network, and so is not another company's.
func isPrivate(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback() || ip.IsPrivate() || ip.IsUnspecified()
	}
	dot := strings.LastIndexByte(host, '.')
	private := []string{"localhost", "local", "internal", "lan", "test", "invalid"}
	return dot < 0 || slices.Contains(private, strings.ToLower(host[dot+1:]))
}
