package proxy

import (
	"net/http"
	"net/url"

	"github.com/sluice/sluice/internal/proxy/monitor"
)

// ownRouteKey is the context key for the route that has a port to itself.
type ownRouteKey struct{}

// ownRoute returns the route on whose own port r arrived, or "".
func ownRoute(r *http.Request) string {
	name, _ := r.Context().Value(ownRouteKey{}).(string)
	return name
}

// route works on the path as it was sent. A ServeMux would answer some
// paths with a redirect, which makes clients repeat a POST as a GET.
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	config := s.config.Load()
	prefix, path, denied := config.authorize(r)
	if denied != nil {
		s.refuse(w, r, denied)
		return
	}
	if upstream := config.upstream(ownRoute(r)); upstream != nil {
		s.forward(w, r, callOnOwnPort(r, config, upstream, path))
		return
	}
	name, rest := cutSegment(path)
	upstream := config.upstream(name)
	switch {
	case upstream != nil:
		s.forward(w, r, &call{config: config, upstream: upstream, mount: prefix + "/" + name, rest: rest})
	case path == "":
		// The page's relative links need the slash.
		http.Redirect(w, r, prefix+"/", http.StatusFound)
	case monitor.Serves(name) && rest == "":
		http.StripPrefix(prefix, s.pages).ServeHTTP(w, r)
	default:
		s.refuse(w, r, noRoute(config.Upstreams))
	}
}

// callOnOwnPort routes a request to a port that stands in for an upstream's host.
func callOnOwnPort(r *http.Request, config *Config, upstream *Upstream, path string) *call {
	mount := upstream.Path()
	rest, _ := cutPathPrefix(path, mount)
	issuer, foreign := upstream.foreignIssuer(r)
	if azure := config.upstream(azureName); foreign && issuer == azureName && azure != nil {
		// Its client would have gone there, had the variable for OpenAI not been set.
		return &call{config: config, upstream: azure, mount: mount, rest: azureRoot + rest}
	}
	return &call{config: config, upstream: upstream, mount: mount, rest: rest}
}

// relocate makes the addresses in a reply mean to the caller what they meant
// to the upstream.
func relocate(res *http.Response, c *call) {
	// The proxy follows no redirect. Left as it is, one within the upstream
	// would take the caller past the limiter, and a relative one could take its
	// key to another upstream.
	if location := res.Header.Get("Location"); location != "" {
		to, err := c.target.Parse(location)
		if err != nil {
			res.Header.Del("Location")
		} else {
			res.Header.Set("Location", c.throughProxy(to))
		}
	}

	// Google's SDKs move an upload's address to the host of their base URL, and
	// keep its path, which must therefore be one of the proxy's. Other clients
	// use the address as it is, and upload directly.
	const uploadHeader = "X-Goog-Upload-Url"
	if address := res.Header.Get(uploadHeader); address != "" && res.Request.Header["X-Goog-Api-Client"] != nil {
		to, err := url.Parse(address)
		if err == nil {
			rest, _ := cutPathPrefix(to.EscapedPath(), c.upstream.base.EscapedPath())
			res.Header.Set(uploadHeader, "http://"+c.host+c.mount+rest+queryOf(to))
		}
	}
}

// throughProxy returns the path on the proxy that leads to an address, or the
// address itself if it lies outside the upstream.
func (c *call) throughProxy(address *url.URL) string {
	rest, ok := c.upstream.within(address)
	if !ok {
		return address.String()
	}
	if c.mount == "" {
		// A path that began with two slashes would name another host.
		return "http://" + c.host + rest + queryOf(address)
	}
	return c.mount + rest + queryOf(address)
}

// queryOf returns all that follows the path of an address.
func queryOf(address *url.URL) string {
	return (&url.URL{RawQuery: address.RawQuery, Fragment: address.Fragment}).String()
}
