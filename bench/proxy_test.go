package bench

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/proxy"
	"github.com/sluice/sluice/redisstore"
	"github.com/sluice/sluice/sluicehttp"
)

// proxyUpstream answers at once, with the headers of a quota too large to reach.
func proxyUpstream(stream bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		h := w.Header()
		for _, unit := range []string{"Requests", "Tokens"} {
			h["X-Ratelimit-Limit-"+unit] = []string{"1000000000000"}
			h["X-Ratelimit-Remaining-"+unit] = []string{"999999999000"}
			h["X-Ratelimit-Reset-"+unit] = []string{"0s"}
		}
		if !stream {
			h["Content-Type"] = []string{"application/json"}
			_, _ = io.WriteString(w, cannedPlain)
			return
		}
		h["Content-Type"] = []string{"text/event-stream"}
		for event := range strings.SplitAfterSeq(cannedStream, "\n\n") {
			_, _ = io.WriteString(w, event)
			w.(http.Flusher).Flush()
		}
	}
}

func proxyChat(model string, promptBytes int, stream bool) string {
	return fmt.Sprintf(`{"model":%q,"stream":%t,"max_tokens":256,"messages":[{"role":"user","content":%q}]}`,
		model, stream, strings.Repeat("some text ", promptBytes/10))
}

// startBareProxy returns the URL of a ReverseProxy that buffers each body.
func startBareProxy(b *testing.B, upstream string) string {
	target, _ := url.Parse(upstream)
	server := httptest.NewServer(&httputil.ReverseProxy{
		Transport: sluicehttp.NewBase(),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(target)
			body := make([]byte, p.In.ContentLength)
			_, _ = io.ReadFull(p.In.Body, body)
			p.Out.Body = io.NopCloser(bytes.NewReader(body))
		},
	})
	b.Cleanup(server.Close)
	return server.URL
}

func startSluiceProxy(b *testing.B, upstream string, store sluice.Store) string {
	route, err := proxy.NewUpstream("ai", upstream)
	if err != nil {
		b.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	transport := &sluicehttp.Transport{Store: store}
	route.Transport = transport
	server := proxy.New(proxy.Config{Upstreams: []proxy.Upstream{route}})
	go func() { _ = server.Serve(listener) }()
	b.Cleanup(func() {
		server.Shutdown(b.Context())
		transport.Close()
	})
	return "http://" + listener.Addr().String() + "/ai"
}

// A proxyLoad calls one proxy and keeps the timings.
type proxyLoad struct {
	url    string
	bodies []string // sent in turn
	client *http.Client
	sent   atomic.Int64
	// Both are in seconds.
	rounds, latencies []float64
}

func (l *proxyLoad) run(b *testing.B, callers, callsEach int) {
	latencies, start := make([]float64, callers*callsEach), time.Now()
	var wg sync.WaitGroup
	for own := range slices.Chunk(latencies, callsEach) {
		wg.Go(func() {
			for i := range own {
				body, sent := l.bodies[int(l.sent.Add(1))%len(l.bodies)], time.Now()
				res, err := l.client.Post(l.url+"/chat/completions", "application/json", strings.NewReader(body))
				if err != nil {
					b.Error(err)
					return
				}
				_, _ = io.Copy(io.Discard, res.Body)
				res.Body.Close()
				own[i] = time.Since(sent).Seconds()
				if res.StatusCode != http.StatusOK {
					b.Error(res.Status)
				}
			}
		})
	}
	wg.Wait()
	l.rounds, l.latencies = append(l.rounds, time.Since(start).Seconds()), append(l.latencies, latencies...)
}

// BenchmarkProxy compares the proxy with a bare ReverseProxy, and with no proxy,
// in alternating rounds.
func BenchmarkProxy(b *testing.B) {
	eachStore(b, func(b *testing.B, store sluice.Store) {
		for _, c := range []struct {
			callers, callsEach, models, promptBytes int
			stream                                  bool
		}{
			{64, 20, 1, 1000, false}, {64, 20, 1, 1000, true}, {64, 20, 1000, 1000, false},
			{1, 200, 1, 1000, false}, {8, 5, 1, 1_000_000, false}, {1000, 2, 1, 100, false},
		} {
			name := fmt.Sprintf("callers=%d/models=%d/prompt=%d/stream=%v", c.callers, c.models, c.promptBytes, c.stream)
			b.Run(name, func(b *testing.B) {
				upstream := httptest.NewServer(proxyUpstream(c.stream))
				b.Cleanup(upstream.Close)
				bodies := make([]string, c.models)
				for i := range bodies {
					bodies[i] = proxyChat(fmt.Sprint("m", i), c.promptBytes, c.stream)
				}
				load := func(url string) *proxyLoad {
					l := &proxyLoad{url: url, bodies: bodies, client: &http.Client{Transport: sluicehttp.NewBase()}}
					b.Cleanup(l.client.CloseIdleConnections)
					// The first round opens the connections, and ends each model's ramp.
					l.run(b, c.callers, max(c.callsEach, 30*c.models/c.callers))
					l.rounds, l.latencies = nil, nil
					return l
				}
				direct := load(upstream.URL)
				bare := load(startBareProxy(b, upstream.URL))
				ours := load(startSluiceProxy(b, upstream.URL, store))
				for b.Loop() {
					for _, l := range []*proxyLoad{direct, bare, ours} {
						l.run(b, c.callers, c.callsEach)
					}
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(c.callers*c.callsEach)/median(ours.rounds), "calls/s")
				checkProxy(b, store, c.callers == 1, direct, bare, ours)
			})
		}
	})
}

// checkProxy reports how the proxy compares, and holds it to its target under load.
func checkProxy(b *testing.B, store sluice.Store, alone bool, direct, bare, ours *proxyLoad) {
	ratio := median(bare.rounds) / median(ours.rounds)
	b.ReportMetric(ratio, "x-bare")
	if alone {
		b.ReportMetric(1000*(median(ours.latencies)-median(direct.latencies)), "ms-added")
		return
	}
	// Redis adds a round trip and a server, which a bare proxy lacks.
	if _, remote := store.(*redisstore.Store); !remote && ratio < 0.75 {
		b.Errorf("%.2f times the throughput of a bare proxy, want 0.75", ratio)
	}
}
