package sluicehttp

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/send"
)

var errBodyTooBig = errors.New("sluice: the request's body is larger than 256 MiB")

// A call is one RoundTrip, over all its attempts.
type call struct {
	send.Call
	transport *Transport
	tracer    send.Tracer // It is nil unless the proxy made the call.
	// original is the caller's request, with the headers that are not sent on.
	original *http.Request
	// waitingSince is when the call began to wait for its next attempt, and
	// waited is how long it waited for the earlier ones.
	waitingSince time.Time
	waited       time.Duration
}

// newCall reads the request. It returns a call also with an error.
func (t *Transport) newCall(req *http.Request) (*call, error) {
	c := &call{transport: t, original: req}
	c.Sender, c.Request = t.sender(), withoutOwnHeaders(req)
	c.tracer, _ = req.Context().Value(send.TracerKey{}).(send.Tracer)
	if c.tracer != nil {
		c.Opened = c.tracer.Opened
	}
	if c.tracer != nil || t.Observe != nil {
		c.Observe = c.observe
	}
	bodyErr := c.readBody()
	c.waitingSince = time.Now()
	c.Info = provider.Inspect(req, c.Body)
	c.Cost = sluice.Request{
		Input: c.Info.Input, Output: c.Info.Output, Model: c.Info.Model,
		Priority: t.Priority, Charging: c.Info.Provider.Charging,
	}
	return c, cmp.Or(c.readHeaders(), bodyErr)
}

func (c *call) readBody() (err error) {
	req := c.original
	if req.Body == nil || req.Body == http.NoBody {
		return nil
	}
	_, held := req.Body.(*provider.Body) // Its holder has a limit of its own.
	c.Upload = !held && provider.Recognise(req) == provider.Unrecognised &&
		(req.GetBody != nil || req.ContentLength <= 0 || req.ContentLength > send.MaxBody)
	if c.Upload {
		return nil
	}
	defer req.Body.Close()
	c.Body, err = provider.ReadBody(req.Body, req.ContentLength, send.MaxBody)
	if len(c.Body) > send.MaxBody && !held {
		return errBodyTooBig
	}
	return err
}
