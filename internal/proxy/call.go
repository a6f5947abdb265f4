package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/sluicehttp"
)

// statusHungUp is what nginx logs for a caller that left before its reply began.
const statusHungUp = 499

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

	// counted is set if the call is among the server's open ones.
	counted bool

	// These are set once the transport has opened the call's account.
	source *source
	series *series
	// inFlight is set between Sending and the end of that attempt.
	inFlight bool
	// upgraded is the connection to the upstream after a 101 reply.
	upgraded io.Closer

	// The rest is for the usage log.
	line         usageLine
	waited, took time.Duration
	longestWait  time.Duration
	hold         sluice.Hold // of the longest wait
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

// Opened is called by the transport before the call first waits.
func (c *call) Opened(account string, limiter *sluice.Limiter, request sluice.Request) {
	c.source, c.series = c.server.monitor.opened(account, limiter, request)
}

// Sending is called by the transport before each attempt.
func (c *call) Sending() error {
	err := c.server.checkTimeToFinish(c)
	if err != nil {
		return err
	}
	c.inFlight = true
	c.series.inFlight.Add(1)
	return nil
}

// Observe is called by the transport after each attempt, and if the call ends while it waits.
func (c *call) Observe(event send.Event) {
	e, message := sluicehttp.Event{
		Account: event.Account, Model: event.Model,
		User: event.Request.User, Tier: event.Request.Tier, Priority: event.Request.Priority,
		Waited: event.Waited, Took: event.Took, Hold: event.Hold,
		Sent: event.Sent, Status: event.Status, Outcome: event.Outcome, Cause: event.Cause,
		Usage: event.Usage, Billed: event.Billed, CachedInput: event.CachedInput,
	}, event.Message
	result := c.resultOf(e)
	c.server.monitor.observe(c.series, result, e, message)
	if c.inFlight {
		c.inFlight = false
		c.series.inFlight.Add(-1)
	}

	c.line.Account, c.line.Model, c.line.Error = e.Account, e.Model, e.Cause
	if result == gaveUp || result == abandoned {
		c.line.Error = causeHungUp
	}
	if e.Sent {
		c.line.Attempts++
	}
	c.line.InputTokens += e.Billed.Input
	c.line.CachedTokens += e.CachedInput
	c.line.OutputTokens += e.Billed.Output
	if e.Status == http.StatusOK && e.Model != "" && e.Billed == (sluice.Usage{}) {
		c.line.TokensUnreported = true
	}
	c.waited += e.Waited
	c.took += e.Took
	if e.Waited >= c.longestWait {
		c.longestWait, c.hold = e.Waited, e.Hold
	}
}

// resultOf says how an attempt went, from the point of view of an operator.
func (c *call) resultOf(e sluicehttp.Event) result {
	hungUp := c.Err() != nil && !c.stopped()
	switch {
	case !e.Sent && e.Status == 0 && hungUp:
		return gaveUp
	case !e.Sent:
		return unsent
	case e.Cause == send.CauseHungUp:
		return abandoned
	case e.Outcome == sluice.Accepted && e.Cause == "" && e.Status < http.StatusBadRequest:
		return accepted
	case e.Outcome == sluice.Throttled, e.Outcome == sluice.Overloaded:
		return throttled
	case e.Outcome == sluice.Accepted, e.Outcome == sluice.Rejected:
		return rejected
	case hungUp && e.Status < http.StatusBadRequest:
		return abandoned
	}
	return failed
}

// replied notes the status that the caller gets, and the proxy's reason for it.
func (c *call) replied(status int, reason string) {
	c.line.Status, c.line.Error = status, reason
}

// finish runs when the caller has had all that it will get.
func (c *call) finish() {
	if c.upgraded != nil {
		c.upgraded.Close() // ReverseProxy does that too, but in the background.
	}
	if c.source != nil {
		c.server.monitor.closed(c.source, c.series)
	}
	c.config.UsageLog.add(c.usage())
	// This comes last, so that a server that has drained has logged every call.
	c.server.buffered.release(int64(cap(c.body)))
	if c.counted {
		c.server.calls.release(1)
	}
}

func (c *call) usage() usageLine {
	line := c.line
	line.Time = time.Now().UTC().Truncate(time.Millisecond)
	line.Route = c.upstream.Name
	line.WaitSeconds, line.ProviderSeconds = seconds(c.waited), seconds(c.took)
	switch {
	case c.hold.Cause != sluice.NotHeld:
		line.WaitCause = c.hold.Cause.String()
		if c.hold.Limit.N > 0 {
			line.WaitLimit = c.hold.Limit.String()
		}
	case line.Attempts > 1:
		line.WaitCause = "retry"
	}
	return line
}

// seconds rounds down to milliseconds, as the Sluice-Waited header does.
func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }
