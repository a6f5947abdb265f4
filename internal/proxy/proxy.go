// Package proxy puts a [sluicehttp.Transport] behind an HTTP server, so that
// programs in any language can use it, and tells a [monitor.Monitor] what it is doing.
//
// It decides who may call and where a call goes. When a call is sent, and
// whether it is sent again, is left to the transport.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/proxy/monitor"
)

// The defaults of a [Config].
const (
	DefaultMaxBody       = 256 << 20 // providers take batch files of 200 MB
	DefaultMaxBuffered   = 1 << 30
	DefaultMaxCalls      = 50_000
	DefaultClientTimeout = 20 * time.Second
)

const (
	maxHeaderBytes = 64 << 10
	// idleTimeout outlasts the pools of SDKs and load balancers. If this end
	// closed first, it could do so under a request that is being written.
	idleTimeout = 15 * time.Minute
)

// Config describes a [Server]. Limits that are zero take their defaults.
type Config struct {
	// Upstreams are the only addresses that calls are sent to.
	Upstreams []Upstream
	// Token, if set, must come with every request but the health check, and
	// must pass [CheckToken]. Without one, only loopback names are served.
	Token string

	MaxBody     int64 // bytes in one request body
	MaxBuffered int64 // bytes in the bodies of all open calls
	MaxCalls    int64 // open calls, waiting or in flight

	// The fields below keep their first values when the server is reloaded.

	// UsageLog, if set, gets a line for each call. The caller closes it.
	UsageLog *monitor.UsageLog
	// Store, if set, is where the page looks for other processes that use the upstreams.
	Store sluice.Store
	// ClientTimeout is how long a caller may stall while sending or receiving.
	ClientTimeout time.Duration
	// Logger is [slog.Default] if it is nil.
	Logger *slog.Logger
}

// upstream returns the route of that name, or nil.
func (c *Config) upstream(name string) *Upstream {
	for i := range c.Upstreams {
		if c.Upstreams[i].Name == name {
			return &c.Upstreams[i]
		}
	}
	return nil
}

// A Server is a proxy with a status page.
type Server struct {
	config   atomic.Pointer[Config]
	logger   *slog.Logger
	http     http.Server
	reverse  httputil.ReverseProxy
	pages    http.Handler
	monitor  *monitor.Monitor
	watcher  watcher
	calls    semaphore
	buffered semaphore

	// cut cancels every open call, and ends the server's background work.
	cut        context.CancelCauseFunc
	background sync.WaitGroup
	// stopsAt is when a shutdown will cut open calls short. It is nil before one begins.
	stopsAt atomic.Pointer[time.Time]
}

// New returns a server that is ready for [Server.Serve]. The caller must end
// it with [Server.Shutdown].
func New(c Config) *Server {
	s := &Server{logger: cmp.Or(c.Logger, slog.Default())}
	s.monitor = monitor.New(c.UsageLog, s.describe)
	s.watcher.store, _ = c.Store.(listedStore)
	s.reverse = httputil.ReverseProxy{
		Transport:    routeTransport{},
		Rewrite:      rewrite,
		ErrorHandler: sendFailed,
		BufferPool:   &copyBuffers{},
		ErrorLog:     slog.NewLogLogger(s.logger.Handler(), slog.LevelDebug),
	}
	base, cut := context.WithCancelCause(context.Background())
	s.cut = cut
	s.http = http.Server{
		Handler: http.HandlerFunc(s.route),
		BaseContext: func(l net.Listener) context.Context {
			return context.WithValue(base, ownRouteKey{}, l.(callerListener).route)
		},
		ReadTimeout:    cmp.Or(c.ClientTimeout, DefaultClientTimeout), // readBody extends it while bytes arrive
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       slog.NewLogLogger(s.logger.Handler(), slog.LevelWarn),
	}
	s.Reload(c)
	s.pages = s.monitor.Handler()
	s.background.Go(func() { s.monitor.Run(base) })
	return s
}

// Monitor returns what has followed the server's calls.
func (s *Server) Monitor() *monitor.Monitor { return s.monitor }

// describe tells the monitor what no call does.
func (s *Server) describe(known []sluice.Snapshot) monitor.Proxy {
	config := s.config.Load()
	p := monitor.Proxy{Guarded: config.Token != "", OpenCalls: s.calls.used.Load(), BufferedBytes: s.buffered.used.Load()}
	for _, u := range config.Upstreams {
		p.Routes = append(p.Routes, u.describe())
	}
	p.Shared, p.StoreErr = s.watcher.snapshots(config.Upstreams, known)
	return p
}

// Reload applies c to the calls that arrive from now on. Open calls go on as they began.
func (s *Server) Reload(c Config) {
	c.MaxBuffered = cmp.Or(c.MaxBuffered, DefaultMaxBuffered)
	c.MaxBody = min(cmp.Or(c.MaxBody, DefaultMaxBody), c.MaxBuffered)
	c.MaxCalls = cmp.Or(c.MaxCalls, DefaultMaxCalls)
	c.ClientTimeout = s.http.ReadTimeout
	s.config.Store(&c)
}

// Serve answers the connections of l, with every route and the status page.
// It returns nil as soon as [Server.Shutdown] is called.
func (s *Server) Serve(l net.Listener) error { return s.ServeRoute(l, "") }

// ServeRoute is like [Server.Serve], but l stands in for the host of one
// upstream. Its base URL lies at [Upstream.Path] there, so a client that takes
// that URL apart finds what it would find without the proxy.
func (s *Server) ServeRoute(l net.Listener, name string) error {
	err := s.http.Serve(callerListener{Listener: l, timeout: s.http.ReadTimeout, route: name})
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}
