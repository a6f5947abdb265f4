package sluicehttp

import (
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/send"
)

// An Event describes one attempt at a call, or a call that ended while it
// waited. It holds no key and no part of a prompt, so it is safe to log.
type Event struct {
	Account, Model string
	User, Tier     string
	Priority       int

	// Waited is the time until admission, and Took the time from then on.
	Waited, Took time.Duration
	// Hold is what the call waited for. It is zero if nothing held it back.
	Hold sluice.Hold

	// Sent is false if Sluice turned the call away, or its caller gave up.
	Sent bool
	// Status is the reply's, or zero if there was none.
	Status  int
	Outcome sluice.Outcome
	// Cause is a short name for what went wrong, such as "no-credit" or
	// "broken-stream", or for a call that was turned away the value of its [ErrorHeader].
	Cause string
	// Usage is what counts against the quota. It is zero if the provider reported none.
	Usage sluice.Usage
	// Billed is all the tokens that the provider reported, also the cached ones
	// that use no quota. CachedInput is the part of its Input that was cached.
	Billed      sluice.Usage
	CachedInput int
}

// Send implements [send.Hooks].
func (c *call) Send() error {
	if c.tracer != nil {
		err := c.tracer.Sending()
		if err != nil {
			return err
		}
	}
	c.waited += time.Since(c.waitingSince)
	return nil
}

// Landed implements [send.Hooks].
func (c *call) Landed(bool) { c.waitingSince = time.Now() }

// observe passes an event on. Only the tracer gets its message, which may quote the prompt.
func (c *call) observe(e send.Event) {
	if c.transport.Observe != nil {
		c.transport.Observe(Event{
			Account: e.Account, Model: e.Model, User: e.Request.User, Tier: e.Request.Tier, Priority: e.Request.Priority,
			Waited: e.Waited, Took: e.Took, Hold: e.Hold,
			Sent: e.Sent, Status: e.Status, Outcome: e.Outcome, Cause: e.Cause,
			Usage: e.Usage, Billed: e.Billed, CachedInput: e.CachedInput,
		})
	}
	if c.tracer != nil {
		c.tracer.Observe(e)
	}
}
