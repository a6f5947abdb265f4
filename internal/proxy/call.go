package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/proxy/monitor"
	"github.com/sluice/sluice/internal/send"
)

// A call is a request on its way to an upstream. It is the request's context,
// which is how the hooks of the one ReverseProxy and of the transport find it.
type call struct {
	context.Context
	server   *Server
	config   *Config // as it was when the call arrived
	upstream *Upstream
	host     string // the proxy's, as the caller knows it
	mount    string // the escaped path at which the caller finds the upstream's base URL
	rest     string // the escaped path below that
	target   url.URL
	body     []byte
	record   *monitor.Call

	// counted is set if the call is among the server's open ones.
	counted bool
	// upgraded is the connection to the upstream after a 101 reply.
	upgraded io.Closer
}

var _ send.Tracer = (*call)(nil)

func (c *call) Value(key any) any {
	if key == (send.TracerKey{}) {
		return c
	}
	return c.Context.Value(key)
}

func callOf(r *http.Request) *call { return r.Context().Value(send.TracerKey{}).(*call) }

// stopped reports whether the proxy's shutdown has cut the call short.
func (c *call) stopped() bool { return errors.Is(context.Cause(c.Context), errStopping) }

// Opened implements [send.Tracer].
func (c *call) Opened(account string, limiter *sluice.Limiter, request sluice.Request) {
	c.record.Opened(account, request.Model, limiter.Snapshot)
}

// Sending implements [send.Tracer].
func (c *call) Sending() error {
	err := c.server.checkTimeToFinish(c)
	if err == nil {
		c.record.Sending()
	}
	return err
}

// Observe implements [send.Tracer]. It names the cause of a call with no reply, which the transport cannot know.
func (c *call) Observe(e send.Event) {
	switch {
	case e.Status != 0 && e.Cause != send.CauseHungUp:
	case c.stopped(), !e.Sent && c.Err() == nil && c.server.stopsAt.Load() != nil:
		e.Status, e.Cause, e.Message = stopping.status, stopping.reason, stopping.message
	case c.Err() != nil, e.Cause == send.CauseHungUp:
		e.Cause, e.Message = send.CauseHungUp, ""
	case !e.Sent:
		e.Status, e.Cause = http.StatusBadGateway, reasonUpstream
	case e.Outcome == sluice.TimedOut:
		e.Cause = provider.CauseTimeout
	default:
		e.Cause = provider.CauseConnection
	}
	c.record.Observe(e)
}

// finish runs when the caller has had all that it will get.
func (c *call) finish() {
	if c.upgraded != nil {
		c.upgraded.Close() // ReverseProxy does that too, but in the background.
	}
	c.record.End()
	// This comes last, so that a server that has drained has logged every call.
	c.server.buffered.release(int64(cap(c.body)))
	if c.counted {
		c.server.calls.release(1)
	}
}
