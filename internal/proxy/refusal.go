package proxy

import (
	"fmt"
	"net/http"
	"path"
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

// reasonUpstream is that of a call for which the transport has no reply.
const reasonUpstream = "upstream"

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
		fmt.Sprintf("the proxy has as many calls open as it may, %d (--max-calls)", limit)}
}

func tooManyBytes(limit int64) *refusal {
	return &refusal{http.StatusServiceUnavailable, "busy",
		fmt.Sprintf("the bodies of open calls would exceed %d bytes (--max-buffered)", limit)}
}

// refuse answers a request that is for no route. One that only looks, as a browser or a scraper does, harms no call.
func (s *Server) refuse(w http.ResponseWriter, r *http.Request, why *refusal) {
	// A browser asks for the password only after this, and is then not refused.
	signingIn := why == noToken && r.URL.Path == "/" && r.Header["Authorization"] == nil
	if !signingIn {
		s.monitor.Refused(why.status, why.reason, why.message, r.Method != http.MethodGet && r.Method != http.MethodHead)
	}
	s.writeRefusal(w, r, why, 0)
}

// writeRefusal answers in the error shape of the API that was called, so that the
// caller's SDK shows the message.
func (s *Server) writeRefusal(w http.ResponseWriter, r *http.Request, why *refusal, secondsWaited float64) {
	s.logger.Debug("refused a request", "reason", why.reason, "from", r.RemoteAddr)
	h := w.Header()
	h.Set("Content-Type", "application/json")
	h.Set(sluicehttp.ErrorHeader, why.reason)
	h.Set(sluicehttp.WaitedHeader, fmt.Sprint(secondsWaited))
	switch why.status {
	case http.StatusUnauthorized:
		// The page's own requests must fail at once, and not wait behind a prompt for a password.
		if path.Base(r.URL.Path) != "status.json" {
			h.Set("WWW-Authenticate", `Basic realm="Sluice"`)
		}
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
