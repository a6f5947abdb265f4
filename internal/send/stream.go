package send

import (
	"context"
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
	s := &stream{body: a.resp.Body, attempt: a}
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
	s.unwatch = context.AfterFunc(ctx, s.end)
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.body.Read(p)
	s.mu.Lock()
	if s.observer != nil && !s.ended {
		_, _ = s.observer.Write(p[:n])
	}
	s.mu.Unlock()
	if err != nil {
		s.end()
	}
	return n, err
}

func (s *stream) Close() error {
	s.unwatch()
	err := s.body.Close()
	s.attempt.cancel(nil)
	s.end()
	return err
}

func (s *stream) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	s.ended = true
	a, outcome := s.attempt, sluice.Accepted
	if s.observer != nil {
		a.reply = s.observer.End(time.Now())
		// Part of it has been passed on, so it is too late to retry, but not to slow down.
		outcome = a.outcome()
		if outcome != sluice.Accepted {
			a.report(outcome)
		}
	}
	a.end(outcome)
}
