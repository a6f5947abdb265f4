// Package proxy puts a [sluicehttp.Transport] behind an HTTP server, so that
// programs in any language can use it, and shows what the transport is doing.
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
	"strings"
	"time"

	"github.com/sluice/sluice/sluicehttp"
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
	// partingTime is how long calls get to hear that they were cut short.
	partingTime = time.Second
)

var errStopping = errors.New("the proxy is stopping")

// Config describes a [Server]. Limits that are zero take their defaults.
type Config struct {
	// Transport sends the calls. [New] sets its Observe.
	Transport *sluicehttp.Transport
	// Upstreams are the only addresses that calls are sent to.
	Upstreams []Upstream
	// Token, if set, must come with every request but the health check, and
	// must pass [CheckToken]. Without one, only loopback names are served.
	Token string

	MaxBody     int64 // bytes in one request body
	MaxBuffered int64 // bytes in the bodies of all open calls
	MaxCalls    int64 // open calls, waiting or in flight
	// ClientTimeout is how long a caller may stall while sending or receiving.
	ClientTimeout time.Duration

	Logger *slog.Logger
}

// A Server is a proxy with a status page.
type Server struct {
	config    Config
	upstreams map[string]*Upstream
	reverse   httputil.ReverseProxy
	pages     http.Handler
	monitor   *monitor
	calls     budget
	buffered  budget
	crowd     int64

	http http.Server
	// cut cancels base, and so every open call. end then cancels ended, which
	// closes the connections that http does not know of.
	base, ended context.Context
	cut         context.CancelCauseFunc
	end         context.CancelFunc
}

// New returns a server that is ready for [Server.Serve].
func New(c Config) *Server {
	c.MaxBuffered = cmp.Or(c.MaxBuffered, DefaultMaxBuffered)
	c.MaxBody = min(cmp.Or(c.MaxBody, DefaultMaxBody), c.MaxBuffered)
	c.MaxCalls = cmp.Or(c.MaxCalls, DefaultMaxCalls)
	c.ClientTimeout = cmp.Or(c.ClientTimeout, DefaultClientTimeout)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	s := &Server{config: c, crowd: crowd, upstreams: map[string]*Upstream{}, monitor: newMonitor(c.Transport.Snapshots)}
	for _, u := range c.Upstreams {
		s.upstreams[u.Name] = &u
	}
	s.calls.limit, s.buffered.limit = c.MaxCalls, c.MaxBuffered
	s.pages = s.newPages()
	c.Transport.Observe = s.monitor.observe

	s.reverse = httputil.ReverseProxy{
		Transport:      c.Transport,
		Rewrite:        s.rewrite,
		ModifyResponse: relocate,
		ErrorHandler:   s.sendFailed,
		BufferPool:     &copyBuffers{},
		ErrorLog:       slog.NewLogLogger(c.Logger.Handler(), slog.LevelDebug),
	}
	s.base, s.cut = context.WithCancelCause(context.Background())
	s.ended, s.end = context.WithCancel(context.Background())
	s.http = http.Server{
		Handler:        http.HandlerFunc(s.route),
		BaseContext:    func(net.Listener) context.Context { return s.base },
		ReadTimeout:    c.ClientTimeout, // readBody extends it while bytes arrive
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       slog.NewLogLogger(c.Logger.Handler(), slog.LevelWarn),
	}
	return s
}

// Serve answers the connections of l. It returns nil as soon as
// [Server.Shutdown] is called.
func (s *Server) Serve(l net.Listener) error {
	go s.monitor.run(s.ended)
	err := s.http.Serve(callerListener{l, s.config.ClientTimeout})
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// Shutdown stops listening and lets open calls, waiting ones included, finish
// until ctx ends. Then those without a reply get a 503, and streams break off.
// It returns how many calls were cut short.
func (s *Server) Shutdown(ctx context.Context) (cut int64) {
	s.drain(ctx)
	cut = s.calls.used.Load()
	s.cut(errStopping)
	if cut > 0 {
		parting, stop := context.WithTimeout(context.Background(), partingTime)
		defer stop()
		s.drain(parting)
	}
	s.end()
	_ = s.http.Close()
	return cut
}

// drain waits until no call is open or ctx ends. The server does not know of
// detached and upgraded calls, so these are polled for, as it polls for its own.
func (s *Server) drain(ctx context.Context) {
	_ = s.http.Shutdown(ctx)
	for ctx.Err() == nil && s.calls.used.Load() > 0 {
		time.Sleep(10 * time.Millisecond)
	}
}

// Totals returns what has happened since the server was made.
func (s *Server) Totals() Totals { return s.monitor.totals() }

// route works on the path as it was sent. A ServeMux would answer some
// paths with a redirect, which makes clients repeat a POST as a GET.
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	prefix, path, denied := s.admit(r)
	if denied != nil {
		s.refuse(w, r, denied)
		return
	}
	name, rest := cutSegment(path)
	upstream, known := s.upstreams[name]
	switch {
	case known:
		s.forward(w, r, &call{upstream: upstream, prefix: prefix, rest: rest})
	case path == "":
		// The page's relative links need the slash.
		http.Redirect(w, r, prefix+"/", http.StatusFound)
	case isPage(name) && rest == "":
		http.StripPrefix(prefix, s.pages).ServeHTTP(w, r)
	default:
		s.refuse(w, r, noRoute(s.config.Upstreams))
	}
}

// cutSegment splits "/first/rest" into "first" and "/rest".
func cutSegment(path string) (first, rest string) {
	path = strings.TrimPrefix(path, "/")
	if i := strings.IndexByte(path, '/'); i >= 0 {
		return path[:i], path[i:]
	}
	return path, ""
}
