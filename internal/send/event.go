package send

import (
	"time"

	"github.com/sluice/sluice"
)

// The causes that only a reply which is passed through can have.
const (
	CauseBrokenStream = "broken-stream" // The provider ended it early.
	CauseHungUp       = "hung-up"       // The caller did.
)

// A Tracer follows one call through the HTTP transport, which finds it in the request's context under [TracerKey].
type Tracer interface {
	// Opened is called before the call first waits.
	Opened(account string, limiter *sluice.Limiter, request sluice.Request)
	// Sending is called before each attempt. An error keeps the call back.
	Sending() error
	// Observe is called when an attempt has ended, with its body, and if the call ends while it waits.
	Observe(Event)
}

// TracerKey is the context key of a [Tracer].
type TracerKey struct{}

// An Event describes one attempt that has ended or, to a [Tracer], a call that ended while it waited.
type Event struct {
	Account, Model string
	// Request is what the call asked of the limiter, with its user and priority.
	Request sluice.Request
	// Waited is the time until admission, and Took the time from then on.
	Waited, Took time.Duration
	// Hold is what the call last waited for.
	Hold sluice.Hold
	// Sent is false if the call was turned away, or its caller gave up.
	Sent bool
	// Status is the reply's, or zero if there was none.
	Status  int
	Outcome sluice.Outcome
	// Cause and Message say what went wrong, if anything. The message is the provider's and may quote the prompt.
	Cause, Message string
	// Usage is zero if the provider reported none.
	Usage sluice.Usage
	// Billed also has the cached tokens that use no quota, and CachedInput is the cached part of its input.
	Billed      sluice.Usage
	CachedInput int
}

func (a *attempt) observe(outcome sluice.Outcome) {
	e := Event{
		Account: a.account.name, Model: a.Info.Model, Request: a.Cost,
		Waited: a.waited, Took: time.Since(a.sent), Hold: a.hold, Sent: true,
		Status: a.status(), Outcome: outcome, Cause: a.reply.Cause, Message: a.reply.Message, Usage: a.reply.Usage,
		Billed: a.reply.Billed, CachedInput: a.reply.CachedInput,
	}
	if a.err != nil {
		e.Message = a.Info.Account.Redact(a.err.Error())
	}
	if a.Sender.config.Observe != nil {
		a.Sender.config.Observe(e)
	}
	if a.Observe != nil {
		a.Observe(e)
	}
}
