package send

import (
	"bytes"
	"context"
	"hash/maphash"
	"io"
	"net/http"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
)

// A Call is a request as it would go to one target. It serves for one use of [Do].
type Call struct {
	Sender *Sender
	// Request is never changed. Its context is replaced by that of [Do].
	Request *http.Request
	// Body is the request's body, unless Upload is set: the body is then passed through from Request.
	Body   []byte
	Upload bool
	Info   provider.Call
	Cost   sluice.Request

	// Deadline, if set, is the last moment at which the call may be sent. If it has passed, the call goes only
	// if it need not wait.
	Deadline time.Time
	// Concurrency, if set, bounds the calls in flight to this target.
	Concurrency *Concurrency
	// Fallback marks a target that is used only while all the others are unavailable.
	Fallback bool
	// Control, if set, makes a request that surely works while the provider does. The breaker sends it when
	// it cannot tell whose fault a failure is.
	Control func() Control
	// CanSpareAttempt says that the call has all its attempts left, and several of them.
	CanSpareAttempt bool
	// ReturnRefusals makes a 429 that names no limit a result, for a caller that can make the request smaller or
	// plainer. The limiter learns nothing from such a refusal.
	ReturnRefusals bool
	// Observe, if set, is told of each attempt at this call.
	Observe func(Event)
	// Opened, if set, is told which account the call is about to wait for.
	Opened func(account string, limiter *sluice.Limiter, request sluice.Request)

	account *account
	breaker *breaker
	// deadline is the earlier of Deadline and the time that the caller's own timeout leaves.
	deadline time.Time
	// notBefore is when the wait ends that the call's last refusal asked for.
	notBefore       time.Time
	hold            sluice.Hold
	sends, failures int
	// history is nil until the call comes back unanswered.
	history *history
	message string
	// isControl marks a control call. If it is patient, its failure is an outage even if nothing ever worked.
	isControl, patient bool
}

// Account returns the name of the call's account, once [Do] has opened it.
func (c *Call) Account() string {
	if c.account == nil {
		return ""
	}
	return c.account.name
}

// Hold returns what last held the call back.
func (c *Call) Hold() sluice.Hold { return c.hold }

// Sends counts the times that the call was sent.
func (c *Call) Sends() int { return c.sends }

// Failures counts the attempts that the call has used up.
func (c *Call) Failures() int { return c.failures }

// Message returns what the provider said to the latest attempt, if that brought no answer.
func (c *Call) Message() string { return c.message }

// open finds the call's account, which the caller must exit.
func (c *Call) open(ctx context.Context, now time.Time) (err error) {
	c.account, err = c.Sender.accounts.enter(&c.Sender.config, c.Info.Account)
	if err != nil {
		return err
	}
	c.breaker = c.account.breaker(c.Info.Model)
	c.setDeadline(ctx, now)
	if c.Opened != nil {
		c.Opened(c.account.name, c.account.limiter, c.Cost)
	}
	return nil
}

// setDeadline leaves the caller time to get an answer. One that comes after the caller has given up is paid
// for and then asked for again.
func (c *Call) setDeadline(ctx context.Context, now time.Time) {
	const leastReserve = 100 * time.Millisecond
	c.deadline = c.Deadline
	patience := c.Info.Timeout
	at, bounded := ctx.Deadline()
	if bounded && (patience == 0 || at.Sub(now) < patience) {
		patience = max(at.Sub(now), 1)
	}
	if patience == 0 {
		return
	}
	reserve := max(patience/20, leastReserve, c.breaker.meanLatency()*3/2)
	at = now.Add(patience - min(reserve, patience/2))
	if c.deadline.IsZero() || at.Before(c.deadline) {
		c.deadline = at
	}
}

// repeatable reports whether the body can be sent again.
func (c *Call) repeatable() bool { return !c.Upload || c.Request.GetBody != nil }

// nextRequest returns the request for the next attempt.
func (c *Call) nextRequest(ctx context.Context) (req *http.Request, err error) {
	req = c.Request.WithContext(ctx)
	body := c.Body
	switch {
	case len(body) > 0:
		req.ContentLength = int64(len(body))
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		req.Body, err = req.GetBody()
	case !c.Upload:
		req.Body = nil
	case c.sends > 0:
		req.Body, err = req.GetBody()
	}
	c.sends++
	return req, err
}

var fingerprintSeed = maphash.MakeSeed()

// fingerprint identifies the request, so that a caller who repeats it is not taken for several callers.
func (c *Call) fingerprint() uint64 {
	return maphash.Bytes(fingerprintSeed, c.Body) ^ maphash.String(fingerprintSeed, c.Request.URL.RequestURI())
}
