package proxy

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/sluicehttp"
)

// A refusal is a reply that the proxy makes itself.
type refusal struct {
	status  int
	reason  string // for the Sluice-Error header and the metrics
	message string
}

var (
	notForwardProxy = &refusal{http.StatusBadRequest, "bad-request",
		"this is not a forward proxy; use its address as the SDK's base URL, not in HTTP_PROXY"}
	badPath    = &refusal{http.StatusBadRequest, "bad-request", "the path must not contain a .. segment"}
	brokenBody = &refusal{http.StatusBadRequest, "bad-request", "the request body broke off"}
	noToken    = &refusal{http.StatusUnauthorized, "token",
		"the access token is missing or wrong; start the path with /token/TOKEN, or send it in the Sluice-Token header"}
	foreignHost = &refusal{http.StatusForbidden, "host",
		"call the proxy as localhost or by a loopback address; other names need an access token (--token)"}
	foreignOrigin = &refusal{http.StatusForbidden, "origin", "pages of other sites may not call the proxy"}
	stopping      = &refusal{http.StatusServiceUnavailable, "stopping", "the proxy is stopping; send the call again"}
)

func noRoute(upstreams []Upstream) *refusal {
	routes := make([]string, len(upstreams))
	for i, u := range upstreams {
		routes[i] = "/" + u.Name
	}
	return &refusal{http.StatusNotFound, "no-route",
		"the path must start with one of " + strings.Join(routes, ", ") + "; --upstream NAME=URL adds another"}
}

func foreignKey(issuer string, upstream *Upstream) *refusal {
	remedy := fmt.Sprintf("give that client the route /%s, or a key for %s", issuer, upstream.Name)
	if issuer == azureName {
		remedy = "Node's AzureOpenAI client prefers OPENAI_BASE_URL to its own endpoint, so add --upstream azure " +
			"to 'sluice exec', or give the client a baseURL"
	}
	return &refusal{http.StatusBadRequest, "foreign-key", fmt.Sprintf(
		"this call carries a credential for %s, so it was not sent to %s; %s", issuer, upstream.Host(), remedy)}
}

func bodyTooLarge(limit int64) *refusal {
	return &refusal{http.StatusRequestEntityTooLarge, "body-size",
		fmt.Sprintf("the request body is larger than %d bytes (--max-body)", limit)}
}

func slowClient(timeout time.Duration) *refusal {
	return &refusal{http.StatusRequestTimeout, "slow-client",
		fmt.Sprintf("the request body stalled for %v or came at under %d bytes a second (--client-timeout)",
			timeout, minBodyRate)}
}

func tooManyCalls(limit int64) *refusal {
	return &refusal{http.StatusServiceUnavailable, "busy",
		fmt.Sprintf("%d calls are already open (--max-calls)", limit)}
}

func tooManyBytes(limit int64) *refusal {
	return &refusal{http.StatusServiceUnavailable, "busy",
		fmt.Sprintf("the bodies of open calls would exceed %d bytes (--max-buffered)", limit)}
}

func (s *Server) refuse(w http.ResponseWriter, r *http.Request, why *refusal) {
	if !isBrowserHabit(r, why) {
		s.monitor.refused(why)
	}
	s.logger.Debug("refused a request", "reason", why.reason, "from", r.RemoteAddr)
	why.write(w, r, 0)
}

// isBrowserHabit reports a refusal that comes of merely opening the page: a
// browser looks for an icon, and tries without the password before it asks for one.
func isBrowserHabit(r *http.Request, why *refusal) bool {
	firstTry := why == noToken && r.URL.Path == "/" && r.Header["Authorization"] == nil
	return firstTry || r.URL.Path == "/favicon.ico"
}

// write answers in the error shape of the API that was called, so that the
// caller's SDK shows the message.
func (why *refusal) write(w http.ResponseWriter, r *http.Request, waited time.Duration) {
	h := w.Header()
	h.Set("Content-Type", "application/json")
	h.Set(sluicehttp.ErrorHeader, why.reason)
	h.Set(sluicehttp.WaitedHeader, fmt.Sprint(seconds(waited)))
	switch why.status {
	case http.StatusUnauthorized:
		h.Set("WWW-Authenticate", `Basic realm="Sluice"`)
	case http.StatusServiceUnavailable:
		h.Set("Retry-After", "1")
	case http.StatusBadGateway:
		h.Set("X-Should-Retry", "false") // the transport has done that
	}
	if r.ContentLength != 0 {
		// Otherwise the server would wait for the body before it replied.
		h.Set("Connection", "close")
	}
	w.WriteHeader(why.status)
	_, _ = w.Write(provider.Inspect(r, nil).ErrorBody(why.status, "sluice: "+why.message))
}
