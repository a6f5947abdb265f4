package proxy

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

var (
	namePattern = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,63}$`)
	tokenInPath = regexp.MustCompile(`^/` + tokenSegment + `/[^/]+`)
)

// An Upstream is a route: calls to /Name/rest go to its base URL + /rest.
type Upstream struct {
	Name string
	base url.URL // with no slash at the end
}

// CheckName reports a name that a route cannot have.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return errors.New("a name is a letter followed by letters, digits, - or _, as in local=http://localhost:8000/v1")
	}
	if isPage(name) || name == tokenSegment {
		return fmt.Errorf("the proxy uses /%s itself; choose another name", name)
	}
	return nil
}

// NewUpstream checks a route. Its errors do not repeat baseURL, which may hold a secret.
func NewUpstream(name, baseURL string) (Upstream, error) {
	if err := CheckName(name); err != nil {
		return Upstream{}, err
	}
	u, err := url.Parse(strings.TrimRight(strings.TrimSpace(baseURL), "/"))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return Upstream{}, fmt.Errorf("the address of %s must be a URL that starts with http:// or https://", name)
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return Upstream{}, fmt.Errorf("the address of %s must have no user, password, query or fragment; callers send their own keys", name)
	}
	return Upstream{name, *u}, nil
}

// Host returns the host, and the port if the base URL has one.
func (u Upstream) Host() string { return u.base.Host }

// Address returns the base URL for people to read. If the upstream is another
// Sluice proxy, its access token is left out.
func (u Upstream) Address() string {
	return u.base.Scheme + "://" + u.base.Host + tokenInPath.ReplaceAllString(u.base.EscapedPath(), "/"+tokenSegment+"/...")
}

// resolve returns the address of the escaped path rest, which keeps its
// escapes. It fails if a server might take that to lie outside the base URL.
func (u *Upstream) resolve(rest string) (target url.URL, ok bool) {
	// A base URL that ends in a slash makes some clients send two.
	for strings.HasPrefix(rest, "//") {
		rest = rest[1:]
	}
	plain, err := url.PathUnescape(rest)
	if err != nil || climbs(plain) {
		return target, false
	}
	target = u.base
	target.Path += plain
	if plain != rest || u.base.RawPath != "" {
		target.RawPath = u.base.EscapedPath() + rest
	}
	return target, true
}

// climbs reports whether a decoded path has a ".." segment for any server:
// some split at a backslash or a semicolon, and some decode a second time.
func climbs(path string) bool {
	if again, err := url.PathUnescape(path); err == nil {
		path = again
	}
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' || r == ';' }) {
		if segment == ".." {
			return true
		}
	}
	return false
}

// within is the reverse of resolve: it returns the escaped path of target
// below the base URL, if target lies there.
func (u *Upstream) within(target *url.URL) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(target.EscapedPath(), u.base.EscapedPath())
	return rest, ok && (rest == "" || rest[0] == '/') && target.Scheme == u.base.Scheme && strings.EqualFold(target.Host, u.base.Host)
}
