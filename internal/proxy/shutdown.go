package proxy

import (
	"context"
	"errors"
	"time"
)

const (
	// partingTime is how long calls get to hear that they were cut short.
	partingTime = time.Second
	// drainPoll is how often a server that stops looks at its open calls.
	drainPoll = 10 * time.Millisecond
	// While the server stops, a call is expected to take this many times as
	// long as the slowest recent one, since the next answer may be longer still.
	drainMargin = 1.5
)

var errStopping = errors.New("the proxy is stopping")

// Shutdown stops listening and lets open calls finish until ctx ends. A call
// that waits is still sent, unless it could not be answered by the deadline of
// ctx: it gets a 503 then. At the end, calls without a reply get a 503 too, and
// streams break off. Shutdown returns how many calls were open then.
func (s *Server) Shutdown(ctx context.Context) (cut int64) {
	if deadline, ok := ctx.Deadline(); ok {
		s.stopsAt.Store(&deadline)
	}
	s.drain(ctx)
	cut = s.calls.used.Load()
	s.cut(errStopping)
	if cut > 0 {
		parting, stop := context.WithTimeout(context.Background(), partingTime)
		defer stop()
		s.drain(parting)
	}
	_ = s.http.Close()
	s.background.Wait()
	s.watcher.close()
	return cut
}

// drain waits until no call is open or ctx ends. The HTTP server does not know
// of upgraded connections, so those are polled for, as it polls for its own.
func (s *Server) drain(ctx context.Context) {
	_ = s.http.Shutdown(ctx)
	for ctx.Err() == nil && s.calls.used.Load() > 0 {
		time.Sleep(drainPoll)
	}
}

// checkTimeToFinish keeps back a call that would be billed and then cut short.
func (s *Server) checkTimeToFinish(c *call) error {
	deadline := s.stopsAt.Load()
	if deadline == nil {
		return nil
	}
	for c.Err() == nil {
		slowest, known, inFlight := c.record.Outlook()
		if known && time.Duration(drainMargin*float64(slowest)) < time.Until(*deadline) {
			return nil
		}
		if known || inFlight == 0 {
			break
		}
		time.Sleep(drainPoll) // The first answer will show how long one takes.
	}
	return errStopping
}
