package proxy

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/sluicehttp"
)

// forward sends a request to its upstream and passes the reply on.
func (s *Server) forward(w http.ResponseWriter, r *http.Request, c *call) {
	c.Context, c.server, c.host = r.Context(), s, r.Host
	c.record = s.monitor.Begin(c.upstream.Name, r.Header.Get(sluicehttp.UserHeader), r.Header.Get(sluicehttp.TierHeader))
	defer c.finish()

	denied := c.resolve(r)
	if denied != nil {
		c.refuse(w, r, denied)
		return
	}
	acquired := s.calls.tryAcquire(1, c.config.MaxCalls)
	if !acquired {
		c.refuse(w, r, tooManyCalls(c.config.MaxCalls))
		return
	}
	c.counted = true

	// The whole body is needed to estimate the cost and to send it again. Also,
	// the server notices a caller that hangs up only once the body is read.
	c.body, denied = s.readBody(w, r, c.config)
	if denied != nil {
		c.refuse(w, r, denied)
		return
	}
	w.Header()["Content-Type"] = nil // If the upstream names none, guess none.
	s.reverse.ServeHTTP(w, r.WithContext(c))
}

// resolve finds the address that the call goes to, or why it must not go.
func (c *call) resolve(r *http.Request) *refusal {
	if issuer, foreign := c.upstream.foreignIssuer(r); foreign {
		return foreignKey(issuer, c.upstream)
	}
	target, ok := c.upstream.resolve(c.upstream.withVersion(r, c.rest))
	if !ok {
		return badPath
	}
	c.target = target
	return nil
}

func (c *call) refuse(w http.ResponseWriter, r *http.Request, why *refusal) {
	c.record.Refused(why.status, why.reason, why.message)
	c.server.writeRefusal(w, r, why, c.record.Waited())
}

// routeTransport sends each call through the transport of its route.
type routeTransport struct{}

func (routeTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	c := callOf(r)
	res, err := c.upstream.Transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	c.record.Responded(res)
	if res.StatusCode == http.StatusSwitchingProtocols {
		c.upgraded = res.Body
	}
	res.Request = r
	relocate(res, c)
	return res, nil
}

// rewrite finishes a request from which ReverseProxy has removed hop-by-hop
// headers and the usual forwarding ones.
func rewrite(p *httputil.ProxyRequest) {
	c, out := callOf(p.In), p.Out
	c.target.RawQuery = p.In.URL.RawQuery
	out.URL, out.Host = &c.target, ""
	p.In.Header = nil // out has a copy, and a waiting call need not hold both

	c.config.removeToken(out)
	for name := range out.Header {
		if strings.HasPrefix(name, "X-Forwarded-") || name == "X-Real-Ip" || name == "Expect" {
			delete(out.Header, name)
		}
	}

	out.Body, out.ContentLength, out.TransferEncoding = nil, int64(len(c.body)), nil
	if len(c.body) > 0 {
		out.Body = provider.NewBody(c.body)
		out.GetBody = func() (io.ReadCloser, error) { return provider.NewBody(c.body), nil }
	}
}

// sendFailed answers a call for which the transport has no reply.
func sendFailed(w http.ResponseWriter, r *http.Request, err error) {
	c := callOf(r)
	why := stopping
	switch {
	case c.stopped() || errors.Is(err, errStopping):
	case c.Err() != nil:
		// If the caller only closed its sending half, to return would give it an empty 200.
		panic(http.ErrAbortHandler)
	default:
		detail := provider.Inspect(r, nil).Account.Redact(strings.TrimPrefix(err.Error(), "sluice: "))
		c.server.logger.Warn("no reply from the upstream", "upstream", c.upstream.Name, "error", detail)
		why = &refusal{http.StatusBadGateway, reasonUpstream, fmt.Sprintf("no reply from %s: %s", c.upstream.Name, detail)}
	}
	c.refuse(w, r, why)
}

// A copyBuffer is a quarter of ReverseProxy's own, as every open stream holds one.
type copyBuffer = [8 << 10]byte

type copyBuffers struct{ pool sync.Pool }

func (c *copyBuffers) Get() []byte {
	if b, ok := c.pool.Get().(*copyBuffer); ok {
		return b[:]
	}
	return new(copyBuffer)[:]
}

func (c *copyBuffers) Put(b []byte) { c.pool.Put((*copyBuffer)(b)) }
