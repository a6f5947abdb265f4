package sluicehttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/send"
)

// ErrorHeader is set, to one of the reasons below, on a reply that Sluice made
// or that it gave up on. Its own replies are in the provider's error format.
const ErrorHeader = "Sluice-Error"

// The values of [ErrorHeader].
const (
	ReasonDeadline   = "deadline"    // 429: it could not be sent before the caller's timeout
	ReasonMaxWait    = "max-wait"    // 429: it would wait longer than MaxWait or its MaxWaitHeader allows
	ReasonQueueFull  = "queue-full"  // 429: MaxWaiting calls wait
	ReasonTooLarge   = "too-large"   // 413: it can never fit a declared limit
	ReasonBadRequest = "bad-request" // 400: a Sluice header is malformed
	ReasonOutage     = "outage"      // the provider's last reply in an outage longer than MaxWait
	ReasonNoReply    = "no-reply"    // 502: in place of an error, which the caller's SDK would retry
)

// The official SDKs number their attempts in one header, and obey the other.
const (
	sdkAttemptHeader  = "X-Stainless-Retry-Count"
	shouldRetryHeader = "X-Should-Retry"
)

// errorKey is the context key under which a reply's request holds the reply's cause.
type errorKey struct{}

// ResponseError returns the error for which Sluice made a reply itself, such as
// a [*sluice.TooLargeError], a [*sluice.WaitError] or an [*UnreachableError]. It
// returns nil for a provider's reply.
func ResponseError(resp *http.Response) error {
	if resp == nil || resp.Request == nil {
		return nil
	}
	err, _ := resp.Request.Context().Value(errorKey{}).(error)
	return err
}

// handOn gives the caller the result of the last attempt.
func (c *call) handOn(r *send.Result) (*http.Response, error) {
	// What Sluice has retried, or knows to be hopeless, an SDK must not retry.
	understood := c.Info.API != provider.Unrecognised
	if r.Err != nil {
		if understood && c.original.Header[sdkAttemptHeader] != nil && c.original.Context().Err() == nil {
			return c.respond(http.StatusBadGateway, ReasonNoReply, r.Err), nil
		}
		return nil, r.Err
	}
	resp := r.Response
	if resp.Header == nil {
		resp.Header = http.Header{}
	}
	resp.Header[WaitedHeader] = []string{formatSeconds(c.waited)}
	if understood && r.Reply.Class != provider.Answered {
		resp.Header.Set(shouldRetryHeader, "false")
	}
	if r.Expired {
		resp.Header.Set(ErrorHeader, ReasonOutage)
	}
	return resp, nil
}

// turnAway answers a call that will not be sent, or not again.
func (c *call) turnAway(err error) (*http.Response, error) {
	if c.Upload && c.Sends() == 0 {
		c.original.Body.Close()
	}
	e := send.Event{
		Account: c.Account(), Model: c.Cost.Model, Request: c.Cost,
		Waited: time.Since(c.waitingSince), Hold: c.Hold(), Outcome: sluice.Rejected,
	}
	c.waited += e.Waited
	resp := c.refusal(err)
	if resp == nil {
		e.Message = c.Info.Account.Redact(err.Error())
		c.observe(e)
		return nil, err
	}
	e.Status, e.Cause = resp.StatusCode, resp.Header.Get(ErrorHeader)
	e.Message = c.Info.Account.Redact(ResponseError(resp).Error())
	c.observe(e)
	return resp, nil
}

// refusal returns the reply that stands for err, or nil if none does.
func (c *call) refusal(err error) *http.Response {
	long, isLong := errors.AsType[*sluice.WaitError](err)
	late, isLate := errors.AsType[*send.DeadlineError](err)
	switch {
	case isLong:
		return c.tooManyRequests(ReasonMaxWait, err, long.Hold.Wait)
	case isLate && late.Stated:
		return c.tooManyRequests(ReasonMaxWait, &sluice.WaitError{Hold: late.Hold}, late.Hold.Wait)
	case isLate:
		return c.tooManyRequests(ReasonDeadline, err, late.Hold.Wait)
	case errors.Is(err, sluice.ErrQueueFull):
		return c.tooManyRequests(ReasonQueueFull, err, 0)
	case errors.As(err, new(*sluice.TooLargeError)), errors.Is(err, errBodyTooBig):
		return c.respond(http.StatusRequestEntityTooLarge, ReasonTooLarge, err)
	case errors.As(err, new(*headerError)):
		return c.respond(http.StatusBadRequest, ReasonBadRequest, err)
	}
	return nil
}

func (c *call) tooManyRequests(reason string, err error, wait time.Duration) *http.Response {
	if c.Message() != "" {
		err = fmt.Errorf("%w; the provider said: %s", err, c.Message())
	}
	resp := c.respond(http.StatusTooManyRequests, reason, err)
	resp.Header.Set("Retry-After", strconv.FormatInt(max(wholeSeconds(wait), 1), 10))
	// The SDK may try again if the call only ran out of time, and nothing has gone wrong that a retry would repeat.
	if reason != ReasonMaxWait && c.Failures() == 0 {
		resp.Header.Del(shouldRetryHeader)
	}
	return resp
}

func (c *call) respond(status int, reason string, err error) *http.Response {
	body := c.Info.ErrorBody(status, c.Info.Account.Redact(err.Error()))
	return &http.Response{
		StatusCode: status, Status: fmt.Sprint(status, " ", http.StatusText(status)),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{
			"Content-Type":    {"application/json"},
			ErrorHeader:       {reason},
			WaitedHeader:      {formatSeconds(c.waited)},
			shouldRetryHeader: {"false"},
		},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
		Request: c.original.WithContext(context.WithValue(c.original.Context(), errorKey{}, err)),
	}
}
