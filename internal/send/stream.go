package send

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
)

// A stream passes a body on as it comes, and ends the permit when the body
// ends, is closed or is cancelled.
type stream struct {
	body    io.ReadCloser
	attempt *attempt
	// caller ends when whoever reads the stream has left.
	caller  context.Context
	unwatch func() bool

	mu       sync.Mutex
	observer *provider.Observer // nil if the format is not known
	ended    bool
}

// An upgraded is the body of a 101 reply: a connection, which holds its permit until it is closed.
type upgraded struct {
	*stream
	io.Writer
}

// passThrough hands on a response whose body is still open.
func (a *attempt) passThrough(ctx context.Context) {
	s := &stream{body: a.resp.Body, attempt: a, caller: ctx}
	connection, writable := a.resp.Body.(io.Writer)
	if writable && a.resp.StatusCode == http.StatusSwitchingProtocols {
		a.resp.Body = &upgraded{stream: s, Writer: connection}
	} else {
		a.resp.Body = s
	}
	if a.Info.API != provider.Unrecognised && a.resp.StatusCode == http.StatusOK {
		s.observer = a.Info.Observe(a.resp.Header)
	}
	a.Body = nil
	s.unwatch = context.AfterFunc(ctx, func() { s.end(nil) })
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.body.Read(p)
	s.mu.Lock()
	if s.observer != nil && !s.ended {
		_, _ = s.observer.Write(p[:n])
	}
	s.mu.Unlock()
	if err != nil {
		s.end(err)
	}
	return n, err
}

func (s *stream) Close() error {
	s.unwatch()
	err := s.body.Close()
	s.attempt.cancel(nil)
	s.end(nil)
	return err
}

// end judges the attempt by how its body ended: with readErr, or else because the caller left.
func (s *stream) end(readErr error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	s.ended = true
	a, unfinished := s.attempt, false
	if s.observer != nil {
		a.reply = s.observer.End(time.Now())
		unfinished = s.observer.Unfinished()
	}
	switch {
	case a.reply.Class != provider.Answered, a.resp.StatusCode == http.StatusSwitchingProtocols:
	case readErr == nil || s.caller.Err() != nil:
		if unfinished {
			a.reply.Cause = CauseHungUp
		}
	case !errors.Is(readErr, io.EOF):
		a.breakOff(a.Info.Account.Redact(readErr.Error()))
	case unfinished:
		a.breakOff("it ended before the answer did")
	}
	outcome := a.outcome()
	if outcome != sluice.Accepted {
		a.report(outcome) // Part of it has been passed on, so it is too late to retry, but not to slow down.
	}
	a.end(outcome)
}

func (a *attempt) breakOff(how string) {
	a.reply.Class, a.reply.Cause, a.reply.Message = provider.Failed, CauseBrokenStream, how
}
