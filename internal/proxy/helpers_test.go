package proxy

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/proxy/monitor"
	"github.com/sluice/sluice/sluicehttp"
)

const (
	testKey   = "sk-key-that-must-not-leak"
	testToken = "token-that-must-not-leak"
	chatPath  = "/ai/chat/completions"
)

// A rig is a running proxy whose route "ai" leads to /v1 of a test's upstream.
type rig struct {
	*Server
	t        *testing.T
	host     string
	upstream string // the URL of its root
	dial     func() (net.Conn, error)
	client   *http.Client
	log      lockedBuffer
}

// A setup is a Config with one transport for all routes.
type setup struct {
	Transport                      *sluicehttp.Transport
	Upstreams                      []Upstream
	Token                          string
	MaxBody, MaxBuffered, MaxCalls int64
	ClientTimeout                  time.Duration
	UsageLog                       *monitor.UsageLog
	Address                        string // to listen on, if it is not any free port
}

// start runs a proxy and its upstream on loopback.
func start(t *testing.T, upstream http.Handler, c setup) *rig {
	t.Helper()
	behind := httptest.NewServer(upstream)
	t.Cleanup(behind.Close)
	listener, err := net.Listen("tcp", cmp.Or(c.Address, "127.0.0.1:0"))
	if err != nil {
		t.Fatal(err)
	}
	host := listener.Addr().String()
	r := &rig{t: t, host: host, upstream: behind.URL, dial: func() (net.Conn, error) { return net.Dial("tcp", host) }}
	r.serve(listener, c)
	return r
}

// startInBubble runs a proxy with no sockets, for synctest.
func startInBubble(t *testing.T, upstream http.RoundTripper, c setup) *rig {
	t.Helper()
	listener := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	if c.Transport == nil {
		c.Transport = &sluicehttp.Transport{}
	}
	c.Transport.Base = upstream
	r := &rig{t: t, host: "localhost", upstream: "http://provider.test", dial: listener.dial}
	t.Cleanup(func() { time.Sleep(time.Second) }) // the server lingers on a connection that it refused
	r.serve(listener, c)
	return r
}

func (r *rig) serve(listener net.Listener, c setup) {
	if c.Transport == nil {
		c.Transport = &sluicehttp.Transport{}
	}
	logger := slog.New(slog.NewTextHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	c.Transport.Logger = logger
	c.Upstreams = append(c.Upstreams, mustUpstream(r.t, "ai", r.upstream+"/v1"))
	for i := range c.Upstreams {
		c.Upstreams[i].Transport, c.Upstreams[i].Limits = c.Transport, c.Transport.Limits
	}
	r.Server = New(Config{
		Upstreams: c.Upstreams, Token: c.Token, UsageLog: c.UsageLog, Store: c.Transport.Store, Logger: logger,
		MaxBody: c.MaxBody, MaxBuffered: c.MaxBuffered, MaxCalls: c.MaxCalls, ClientTimeout: c.ClientTimeout,
	})
	r.client = &http.Client{
		Transport: &http.Transport{
			DialContext:        func(context.Context, string, string) (net.Conn, error) { return r.dial() },
			DisableCompression: true,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	served := make(chan error)
	go func() { served <- r.Serve(listener) }()
	r.t.Cleanup(func() {
		r.client.CloseIdleConnections()
		r.Shutdown(r.t.Context()) // which has ended, so nothing is waited for
		if err := <-served; err != nil {
			r.t.Errorf("Serve: %v", err)
		}
		c.Transport.Close()
		for _, secret := range []string{testKey, testToken, "private prompt"} {
			if log := r.log.String(); strings.Contains(log, secret) {
				r.t.Errorf("the log holds %q:\n%s", secret, log)
			}
		}
	})
}

func mustUpstream(t *testing.T, name, address string) Upstream {
	t.Helper()
	u, err := NewUpstream(name, address)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func limited(t *testing.T, texts ...string) *sluicehttp.Transport {
	t.Helper()
	transport := &sluicehttp.Transport{}
	for _, text := range texts {
		limit, err := sluice.ParseLimit(text)
		if err != nil {
			t.Fatal(err)
		}
		transport.Limits = append(transport.Limits, limit)
	}
	return transport
}

func chatBody(model string, stream bool) string {
	const messages = `[{"role":"user","content":"private prompt"}]`
	return fmt.Sprintf(`{"model":%q,"stream":%t,"max_tokens":200,"messages":%s}`, model, stream, messages)
}

// request carries the test key. Headers are given as "Name: value".
func (r *rig) request(method, path, body string, headers ...string) *http.Request {
	req := httptest.NewRequestWithContext(r.t.Context(), method, "http://"+r.host+path, strings.NewReader(body))
	req.RequestURI = ""
	if body == "" {
		req.Body = nil
	}
	req.Header.Set("Authorization", "Bearer "+testKey)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
		if name == "Host" {
			req.Host = value
		}
	}
	return req
}

type reply struct {
	status int
	header http.Header
	body   string
	err    error
}

func (r *rig) send(req *http.Request) reply {
	res, err := r.client.Do(req)
	if err != nil {
		return reply{err: err}
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return reply{res.StatusCode, res.Header, string(body), err}
}

func (r *rig) get(path string, headers ...string) reply {
	return r.send(r.request(http.MethodGet, path, "", headers...))
}

func (r *rig) chat(model string, headers ...string) reply {
	return r.send(r.request(http.MethodPost, chatPath, chatBody(model, false), headers...))
}

// raw opens a connection and writes text to it.
func (r *rig) raw(text string) net.Conn {
	r.t.Helper()
	conn, err := r.dial()
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { conn.Close() })
	_, err = io.WriteString(conn, text)
	if err != nil {
		r.t.Fatal(err)
	}
	return conn
}

// want checks a reply's status, and the reason if the reply is Sluice's own.
func (got reply) want(t *testing.T, status int, reason string) {
	t.Helper()
	if gotReason := got.header.Get(sluicehttp.ErrorHeader); got.err != nil || got.status != status || gotReason != reason {
		t.Errorf("got status %d, reason %q, error %v; want %d, %q\n%.300s", got.status, gotReason, got.err, status, reason,
			got.body)
	}
}

// inBackground returns a function that waits for f's reply.
func inBackground(f func() reply) func() reply {
	done := make(chan reply, 1)
	go func() { done <- f() }()
	return func() reply { return <-done }
}

// A recorder is an upstream that keeps the requests it gets.
type recorder struct {
	mu       sync.Mutex
	requests []*http.Request
}

func (r *recorder) ServeHTTP(_ http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, req.Clone(context.Background()))
}

// take returns the one request since the last call, or nil.
func (r *recorder) take(t *testing.T) (req *http.Request) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.requests) > 1 {
		t.Fatalf("the upstream got %d requests", len(r.requests))
	} else if len(r.requests) == 1 {
		req, r.requests = r.requests[0], nil
	}
	return req
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l *pipeListener) dial() (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error { close(l.closed); return nil }

func (*pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// wantElapsed checks a span of fake time.
func wantElapsed(t *testing.T, what string, since time.Time, least, most time.Duration) {
	t.Helper()
	if took := time.Since(since); took < least || took > most {
		t.Errorf("%s after %v, want %v to %v", what, took, least, most)
	}
}
