package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/proxy/monitor"
	"github.com/sluice/sluice/sluicehttp"
)

var (
	namePattern = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,63}$`)
	tokenInPath = regexp.MustCompile(`^/` + tokenSegment + `/[^/]+`)
)

// An Upstream is a route: calls to /Name/rest go to its base URL + /rest.
type Upstream struct {
	Name string
	// Transport sends the route's calls, and holds its limits. Routes that
	// share a quota share a transport.
	Transport *sluicehttp.Transport
	// Limits are those that the transport has been given, for the status page.
	Limits []sluice.Limit
	// TakesAzure lets the route "openai" carry calls that were made for Azure,
	// although its host is not one of Azure's.
	TakesAzure bool

	base  url.URL // has no slash at the end
	owner string  // the known provider whose host that is, if any
}

// CheckName reports a name that a route cannot have.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return errors.New("a name is a letter followed by letters, digits, - or _, as in local=http://localhost:8000/v1")
	}
	if monitor.Serves(name) || name == tokenSegment {
		return fmt.Errorf("the proxy uses /%s itself; choose another name", name)
	}
	return nil
}

// NewUpstream checks a route. Its errors do not repeat baseURL, which may hold a secret.
func NewUpstream(name, baseURL string) (Upstream, error) {
	err := CheckName(name)
	if err != nil {
		return Upstream{}, err
	}
	u, err := url.Parse(strings.TrimRight(strings.TrimSpace(baseURL), "/"))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return Upstream{}, fmt.Errorf("the address of %s must be a URL that starts with http:// or https://", name)
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return Upstream{}, fmt.Errorf(
			"the address of %s must have no user, password, query or fragment; callers send their own keys", name)
	}
	return Upstream{Name: name, base: *u, owner: ownerOf(u)}, nil
}

// Host returns the host as the names of accounts have it.
func (u Upstream) Host() string { return provider.NewAccount(&u.base, "").Host }

// Path returns the base URL's escaped path, without another proxy's access token.
func (u Upstream) Path() string { return tokenInPath.ReplaceAllString(u.base.EscapedPath(), "") }

// Address returns the base URL for people to read. If the upstream is another
// Sluice proxy, its access token is left out.
func (u Upstream) Address() string {
	path := tokenInPath.ReplaceAllString(u.base.EscapedPath(), "/"+tokenSegment+"/...")
	return u.base.Scheme + "://" + u.base.Host + path
}

// describe returns the route as the status page needs it.
func (u Upstream) describe() monitor.Route {
	const chatPath = "/chat/completions"
	route := monitor.Route{
		Name: u.Name, Address: u.Address(), Host: u.Host(), Limits: u.Limits,
		ChatPath: chatPath, KeyVariable: strings.ToUpper(strings.ReplaceAll(u.Name, "-", "_")) + "_API_KEY",
	}
	if known, isKnown := provider.Lookup(u.Name); isKnown {
		route.URLVariable = known.BaseURLVar
		// Some providers' base URLs lack the version that their endpoints lie under.
		address, err := known.BatchURL(u.base.String(), chatPath)
		if err == nil {
			route.ChatPath = strings.TrimPrefix(address, u.base.String())
		}
	}
	return route
}

// anthropicResources are the paths of Anthropic's API that lie under /v1.
var anthropicResources = []string{"messages", "models", "files", "skills"}

// withVersion adds the /v1 that a client of Anthropic's API has left out.
// Anthropic's own SDKs add it to the base URL. Vercel's reads the same
// variable, and expects to find it there.
func (u *Upstream) withVersion(r *http.Request, rest string) string {
	resource, _ := cutSegment(rest)
	if r.Header["Anthropic-Version"] != nil && u.base.Path == "" && slices.Contains(anthropicResources, resource) {
		return "/v1" + rest
	}
	return rest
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
	isSeparator := func(r rune) bool { return r == '/' || r == '\\' || r == ';' }
	for segment := range strings.FieldsFuncSeq(path, isSeparator) {
		if segment == ".." {
			return true
		}
	}
	return false
}

// within is the reverse of resolve: it returns the escaped path of target
// below the base URL, if target lies there.
func (u *Upstream) within(target *url.URL) (rest string, ok bool) {
	rest, ok = cutPathPrefix(target.EscapedPath(), u.base.EscapedPath())
	return rest, ok && target.Scheme == u.base.Scheme && strings.EqualFold(target.Host, u.base.Host)
}

// cutPathPrefix is [strings.CutPrefix] for whole segments.
func cutPathPrefix(path, prefix string) (rest string, found bool) {
	rest, found = strings.CutPrefix(path, prefix)
	if !found || rest != "" && rest[0] != '/' {
		return path, false
	}
	return rest, true
}

// cutSegment splits "/first/rest" into "first" and "/rest".
func cutSegment(path string) (first, rest string) {
	path = strings.TrimPrefix(path, "/")
	if i := strings.IndexByte(path, '/'); i >= 0 {
		return path[:i], path[i:]
	}
	return path, ""
}
