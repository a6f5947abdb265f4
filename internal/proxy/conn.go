package proxy

import (
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"time"
)

// A callerListener accepts each connection as a [callerConn].
type callerListener struct {
	net.Listener
	timeout time.Duration
}

func (l callerListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &callerConn{Conn: conn, timeout: l.timeout}, nil
}

// A callerConn is a connection on which no write may stall, and whose input
// can be put back.
type callerConn struct {
	net.Conn
	timeout time.Duration
	ahead   []byte // to be read first
}

// Write drops a caller who stops reading. The server's own WriteTimeout would
// not do: it bounds the whole of a wait and a stream.
func (c *callerConn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

func (c *callerConn) Read(p []byte) (int, error) {
	if len(c.ahead) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.ahead)
	c.ahead = c.ahead[n:]
	return n, nil
}

func (c *callerConn) unread(p []byte) { c.ahead = slices.Concat(p, c.ahead) }

// awaitInput returns when there is something to read, or the caller has gone.
func (c *callerConn) awaitInput() error {
	first := make([]byte, 1)
	n, err := c.Read(first)
	c.unread(first[:n])
	return err
}

// CloseWrite lets the server deliver a refusal to a caller who is still sending.
func (c *callerConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return errors.ErrUnsupported
}

// A oneConn is a listener that yields one connection, which is the only way to
// give one to a server.
type oneConn struct {
	conn  net.Conn
	taken atomic.Bool
}

func (l *oneConn) Accept() (net.Conn, error) {
	if l.taken.Swap(true) {
		return nil, net.ErrClosed
	}
	return l.conn, nil
}

// Close closes the connection if it was never accepted.
func (l *oneConn) Close() error {
	if l.taken.Swap(true) {
		return nil
	}
	return l.conn.Close()
}

func (*oneConn) Addr() net.Addr { return &net.TCPAddr{} }
