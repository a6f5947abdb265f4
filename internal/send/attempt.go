package send

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
)

// A server may get to a call on a new connection this much later, and to the very first ones, which may find
// it cold, later still.
const (
	acceptDelay      = 25 * time.Millisecond
	firstAcceptDelay = 100 * time.Millisecond
)

// An attempt is one sending of a call.
type attempt struct {
	*Call
	permit *sluice.Permit
	slot   *slot
	sent   time.Time
	waited time.Duration
	cancel context.CancelCauseFunc
	// inOutage is set if the provider was known to be down as the attempt left.
	inOutage bool

	// These are set by the base transport's goroutines.
	dialled, connected, newConnection atomic.Bool
	accepting                         atomic.Pointer[time.Timer]

	// Either resp and reply are set, or err.
	resp   *http.Response
	reply  provider.Reply
	err    error
	body   []byte
	memory *replyMemory
	// open is set if the response's body is still on its way.
	open bool
}

func newAttempt(admitted admission, waitingSince time.Time) *attempt {
	now := time.Now()
	return &attempt{
		Call: admitted.call, permit: admitted.permit, slot: admitted.slot,
		sent: now, waited: now.Sub(waitingSince), inOutage: admitted.call.breaker.isSurelyDown(),
	}
}

// send makes the attempt. It reads the reply, unless that is to be passed through.
func (a *attempt) send(ctx context.Context) {
	config := &a.Sender.config
	caller := ctx
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn:      func(string) { a.dialled.Store(true) },
		GotConn:      func(conn httptrace.GotConnInfo) { a.gotConn(caller, conn) },
		WroteRequest: a.wroteRequest,
	})
	ctx, a.cancel = context.WithCancelCause(ctx)
	timeout := time.AfterFunc(config.Timeout, func() { a.cancel(&TimeoutError{config.Timeout}) })
	defer timeout.Stop()

	a.slot.sent(a.sent)
	req, err := a.nextRequest(ctx)
	if err == nil {
		a.resp, err = config.Base.RoundTrip(req) //nolint:bodyclose // The readers below close it or hand it on.
	}
	if timer := a.accepting.Load(); timer != nil && timer.Stop() {
		a.permit.Sent() // It has surely arrived by now.
	}
	if err == nil {
		a.account.reached.Store(true)
		if config.WholeReplies {
			err = a.readWhole(ctx, timeout)
		} else {
			err = a.read()
		}
	}
	timedOut := errors.As(context.Cause(ctx), new(*TimeoutError))
	if err != nil {
		a.resp, a.err = nil, err
		if timedOut {
			a.err = context.Cause(ctx)
		}
	}
	if !a.open {
		a.cancel(nil)
	}
	a.slot.returned(a.err != nil && timedOut || a.reply.Cause == provider.CauseTimeout, len(a.reply.Readings) > 0)
}

// gotConn keeps a call that has waited for its connection until the declared limits have room for it again.
func (a *attempt) gotConn(ctx context.Context, conn httptrace.GotConnInfo) {
	if time.Since(a.sent) > staleAdmission && a.account.declares.Load() {
		if err := a.permit.Renew(ctx); err != nil {
			a.cancel(err)
		}
	}
	a.connected.Store(true)
	a.newConnection.Store(!conn.Reused)
}

// wroteRequest dates the call, since a window counts it where it arrives.
func (a *attempt) wroteRequest(httptrace.WroteRequestInfo) {
	a.permit.Sent()
	if a.newConnection.Load() && a.account.declares.Load() {
		delay := firstAcceptDelay
		if a.account.reached.Load() {
			delay = acceptDelay
		}
		a.accepting.Store(time.AfterFunc(delay, a.permit.Sent))
	}
}

// read looks into a reply that goes on to a caller as it came.
func (a *attempt) read() error {
	resp, info := a.resp, &a.Info
	opaque := resp.StatusCode != http.StatusOK || info.API == provider.Unrecognised || info.Streams(resp.Header)
	if resp.StatusCode < http.StatusBadRequest && opaque {
		a.leaveOpen()
		return nil
	}
	raw, err := provider.ReadBody(resp.Body, resp.ContentLength, MaxBody)
	if err == nil && len(raw) > MaxBody {
		resp.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(raw), resp.Body), resp.Body}
		a.leaveOpen()
		return nil
	}
	resp.Body.Close()
	if err != nil {
		return err
	}
	resp.Body = provider.NewBody(raw)
	if body, err := provider.Decode(resp.Header.Get("Content-Encoding"), raw, MaxBody); err != nil {
		a.reply = info.ReadHeader(resp.StatusCode, resp.Header, time.Now())
	} else {
		a.reply = info.Read(resp.StatusCode, resp.Header, body, time.Now())
	}
	return nil
}

func (a *attempt) leaveOpen() {
	a.reply = a.Info.ReadHeader(a.resp.StatusCode, a.resp.Header, time.Now())
	a.open = true
}

// unsent reports whether the attempt surely did not reach the provider.
func (a *attempt) unsent() bool { return a.err != nil && a.dialled.Load() && !a.connected.Load() }

// lost reports whether the provider may have served the call although no usage came back: the reply was
// missing or broken, or a gateway gave up on a server that may have gone on.
func (a *attempt) lost() bool {
	if a.err != nil {
		return !a.unsent()
	}
	reply := a.reply
	// In an outage, a gateway's own error page is what a server that is down looks like.
	reply.Foreign = reply.Foreign && !a.inOutage
	return reply.MayBeBilled(a.status())
}

func (a *attempt) status() int {
	if a.resp == nil {
		return 0
	}
	return a.resp.StatusCode
}

func (a *attempt) report(outcome sluice.Outcome) {
	if outcome == sluice.Failed && a.status() == http.StatusTooManyRequests {
		outcome = sluice.Rejected // It says nothing about a limit, but neither was it charged.
	}
	a.permit.Report(sluice.Feedback{Outcome: outcome, RetryAfter: a.reply.RetryAfter, Readings: a.reply.Readings})
}

// end closes the permit.
func (a *attempt) end(outcome sluice.Outcome) {
	switch {
	case a.reply.UsageKnown:
		a.permit.Settle(a.reply.Usage)
	case a.unsent():
		a.permit.Cancel()
	default:
		a.permit.Release()
	}
	a.observe(outcome)
}

func (a *attempt) logAttrs(more ...any) []any {
	attrs := []any{"account", a.account.name, "model", a.Info.Model}
	redact := a.Sender.config.Redact
	switch {
	case a.err != nil && redact != nil:
		attrs = append(attrs, "err", redact(a.err.Error()))
	case a.err != nil:
		attrs = append(attrs, "err", a.Info.Account.Redact(a.err.Error()))
	case redact != nil:
		attrs = append(attrs, "status", a.status(), "message", redact(a.reply.Message))
	default:
		attrs = append(attrs, "status", a.status(), "cause", a.reply.Cause)
	}
	return append(attrs, more...)
}
