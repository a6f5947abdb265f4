package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"runtime/debug"
	"time"
)

// crowd is how many calls may be open before further ones are detached.
//
// For as long as a handler runs, net/http holds 11 kB of buffers for it, as
// much as the rest of a waiting call's heap. A detached call takes its
// connection from the server, which frees them, and gives it back afterwards.
const crowd = 1000

// detach takes the connection of a request whose body has been read, and sends
// its call in the background. It reports false if the request is not suitable.
func (s *Server) detach(w http.ResponseWriter, r *http.Request) bool {
	if r.Method != http.MethodPost || !r.ProtoAtLeast(1, 1) || r.Header["Upgrade"] != nil {
		return false
	}
	hijacked, buffers, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return false
	}
	conn := hijacked.(*callerConn)
	ahead, _ := buffers.Peek(buffers.Reader.Buffered())
	conn.unread(ahead)

	// ReverseProxy reports a broken stream only if it finds a server in the context.
	ctx, hangUp := context.WithCancel(context.WithValue(s.base, http.ServerContextKey, &s.http))
	c := callOf(r)
	c.Context = ctx
	r.Body = http.NoBody // it refers to the buffers
	replied := make(chan struct{})
	unwatch := context.AfterFunc(s.ended, func() { _ = conn.Close() })

	go func() {
		defer s.release(c)
		defer close(replied)
		defer hangUp()
		if !s.answer(&detachedReply{conn: conn, header: http.Header{}}, r) {
			_ = conn.Close()
		}
		_ = conn.SetReadDeadline(time.Now().Add(idleTimeout))
	}()
	go func() {
		defer unwatch()
		err := conn.awaitInput()
		if err != nil {
			hangUp()
		}
		<-replied
		if err != nil {
			_ = conn.Close()
			return
		}
		_ = s.http.Serve(&oneConn{conn: conn}) // it ends at the second Accept, and the connection lives on
	}()
	return true
}

// answer does for a detached call what the server does around a handler. It
// reports whether the connection can take another request.
func (s *Server) answer(w *detachedReply, r *http.Request) (reusable bool) {
	defer func() {
		if p := recover(); p != nil && p != http.ErrAbortHandler { //nolint:errorlint // it is never wrapped
			s.config.Logger.Error("a call panicked", "panic", p, "stack", string(debug.Stack()))
		}
	}()
	s.reverse.ServeHTTP(w, r)
	return w.end() == nil && !r.Close && w.header.Get("Connection") != "close"
}

// A detachedReply writes an HTTP/1.1 response to a POST. It leaves out interim
// responses and trailers, as any intermediary may.
type detachedReply struct {
	conn   net.Conn
	header http.Header
	out    *bufio.Writer  // nil until the header is written
	chunks io.WriteCloser // nil if the length is known
}

func (w *detachedReply) Header() http.Header { return w.header }

func (w *detachedReply) WriteHeader(status int) {
	if status < http.StatusOK || w.out != nil {
		return
	}
	w.out = bufio.NewWriterSize(w.conn, 2<<10)
	if w.header["Content-Length"] == nil && status != http.StatusNoContent && status != http.StatusNotModified {
		w.header.Set("Transfer-Encoding", "chunked")
		w.chunks = httputil.NewChunkedWriter(w.out)
	}
	// The writer keeps its first error for Write and FlushError.
	fmt.Fprintf(w.out, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
	_ = w.header.WriteSubset(w.out, map[string]bool{"Trailer": true})
	_, _ = w.out.WriteString("\r\n")
}

func (w *detachedReply) Write(p []byte) (int, error) {
	if w.WriteHeader(http.StatusOK); w.chunks != nil {
		return w.chunks.Write(p)
	}
	return w.out.Write(p)
}

func (w *detachedReply) FlushError() error {
	w.WriteHeader(http.StatusOK)
	return w.out.Flush()
}

func (w *detachedReply) end() error {
	if w.WriteHeader(http.StatusOK); w.chunks != nil {
		_ = w.chunks.Close()
		_, _ = w.out.WriteString("\r\n")
	}
	return w.out.Flush()
}
