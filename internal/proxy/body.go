package proxy

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

const (
	// minBodyRate, in bytes a second, keeps a caller from holding memory by
	// sending a byte now and then.
	minBodyRate = 16 << 10
	// A body's buffer grows with what has arrived, not with what was announced,
	// so that callers who send nothing cannot use up the budget.
	firstBuffer  = 16 << 10
	bufferGrowth = 4
)

// A budget bounds a quantity that calls hold while they are open.
type budget struct {
	limit int64
	used  atomic.Int64
}

func (b *budget) take(n int64) bool {
	for {
		used := b.used.Load()
		if n > b.limit-used {
			return false
		}
		if b.used.CompareAndSwap(used, used+n) {
			return true
		}
	}
}

func (b *budget) give(n int64) { b.used.Add(-n) }

// readBody reads a request's body into memory. Even after a refusal, the
// caller must give the capacity of body back to s.buffered.
func (s *Server) readBody(w http.ResponseWriter, r *http.Request) (body []byte, denied *refusal) {
	size := r.ContentLength
	switch {
	case size == 0:
		return nil, nil
	case size > s.config.MaxBody:
		return nil, bodyTooLarge(s.config.MaxBody)
	case size > s.buffered.limit-s.buffered.used.Load():
		return nil, tooManyBytes(s.buffered.limit)
	case size < 0:
		size = s.config.MaxBody
	}
	source, start := http.MaxBytesReader(w, r.Body, size), time.Now()
	for {
		if held := int64(cap(body)); len(body) == cap(body) && held < size {
			grown := min(max(firstBuffer, held*bufferGrowth), size)
			if !s.buffered.take(grown - held) {
				return body, tooManyBytes(s.buffered.limit)
			}
			body = append(make([]byte, 0, grown), body...)
		}
		room := body[len(body):cap(body)]
		if len(room) == 0 {
			room = make([]byte, 1) // only the end or an excess can follow
		}
		n, err := source.Read(room)
		body = body[:len(body)+n]
		if err != nil {
			return body, s.bodyRefusal(err)
		}
		behind := max(0, time.Since(start)-time.Duration(len(body))*(time.Second/minBodyRate))
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(s.config.ClientTimeout - behind))
	}
}

func (s *Server) bodyRefusal(err error) *refusal {
	if errors.Is(err, io.EOF) {
		return nil
	}
	if _, excess := errors.AsType[*http.MaxBytesError](err); excess {
		return bodyTooLarge(s.config.MaxBody)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return slowClient(s.config.ClientTimeout)
	}
	return brokenBody
}
