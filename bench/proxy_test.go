package bench

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/filestore"
	"github.com/sluice/sluice/internal/proxy"
	"github.com/sluice/sluice/internal/testserver"
	"github.com/sluice/sluice/sluicehttp"
)

// proxyUpstream answers at once, with the headers of a quota too large to reach.
func proxyUpstream(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	h := w.Header()
	for _, unit := range []string{"Requests", "Tokens"} {
		h["X-Ratelimit-Limit-"+unit] = []string{"1000000000000"}
		h["X-Ratelimit-Remaining-"+unit] = []string{"999999999000"}
		h["X-Ratelimit-Reset-"+unit] = []string{"0s"}
	}
	h["Content-Type"] = []string{"application/json"}
	_, _ = io.WriteString(w, `{"id":"c","object":"chat.completion","model":"m","choices":[{"index":0,"finish_reason":"stop",`+
		`"message":{"role":"assistant","content":"A short answer, as a classifier would give it."}}],`+
		`"usage":{"prompt_tokens":250,"completion_tokens":12,"total_tokens":262}}`)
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
	server := proxy.New(proxy.Config{Transport: transport, Upstreams: []proxy.Upstream{route}})
	go func() { _ = server.Serve(listener) }()
	b.Cleanup(func() { server.Shutdown(b.Context()); transport.Close() })
	return "http://" + listener.Addr().String() + "/ai"
}

// A proxyLoad calls one proxy and keeps the timings.
type proxyLoad struct {
	url, body string
	client    *http.Client
	elapsed   time.Duration
	latencies []time.Duration
}

func (l *proxyLoad) run(b *testing.B, callers, callsEach int) {
	latencies, start := make([]time.Duration, callers*callsEach), time.Now()
	var wg sync.WaitGroup
	for own := range slices.Chunk(latencies, callsEach) {
		wg.Go(func() {
			for i := range own {
				sent := time.Now()
				res, err := l.client.Post(l.url+"/chat/completions", "application/json", strings.NewReader(l.body))
				if err != nil {
					b.Error(err)
					return
				}
				_, _ = io.Copy(io.Discard, res.Body)
				res.Body.Close()
				if own[i] = time.Since(sent); res.StatusCode != http.StatusOK {
					b.Error(res.Status)
				}
			}
		})
	}
	wg.Wait()
	l.elapsed, l.latencies = l.elapsed+time.Since(start), append(l.latencies, latencies...)
}

func (l *proxyLoad) median() time.Duration {
	slices.Sort(l.latencies)
	return l.latencies[len(l.latencies)/2]
}

// BenchmarkProxy compares the proxy with a bare ReverseProxy, and with no proxy,
// in alternating rounds. The targets, for a 1 kB prompt, are 0.8 of the bare
// one's throughput, and under 0.3 ms added to a lone caller's median.
func BenchmarkProxy(b *testing.B) {
	for _, storeName := range []string{"memory", "file"} {
		for _, c := range []struct{ callers, callsEach, promptBytes int }{{1, 200, 1000}, {64, 20, 1000}, {8, 5, 1_000_000}} {
			b.Run(fmt.Sprintf("store=%s/callers=%d/prompt=%d", storeName, c.callers, c.promptBytes), func(b *testing.B) {
				var store sluice.Store
				if storeName == "file" {
					files, err := filestore.Open(b.TempDir(), slog.Default())
					if err != nil {
						b.Fatal(err)
					}
					store = files
				}
				upstream := httptest.NewServer(http.HandlerFunc(proxyUpstream))
				b.Cleanup(upstream.Close)
				load := func(url string) *proxyLoad {
					l := &proxyLoad{url: url, body: proxyChat("m", c.promptBytes, false), client: &http.Client{Transport: sluicehttp.NewBase()}}
					l.run(b, c.callers, c.callsEach) // opens the connections
					l.elapsed, l.latencies = 0, nil
					return l
				}
				direct, bare, ours := load(upstream.URL), load(startBareProxy(b, upstream.URL)), load(startSluiceProxy(b, upstream.URL, store))
				for b.Loop() {
					for _, l := range []*proxyLoad{direct, bare, ours} {
						l.run(b, c.callers, c.callsEach)
					}
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(len(ours.latencies))/ours.elapsed.Seconds(), "calls/s")
				b.ReportMetric(bare.elapsed.Seconds()/ours.elapsed.Seconds(), "x-bare")
				if c.callers == 1 {
					b.ReportMetric((ours.median()-bare.median()).Seconds()*1000, "ms-over-bare")
					b.ReportMetric((ours.median()-direct.median()).Seconds()*1000, "ms-over-direct")
				}
			})
		}
	}
}

// BenchmarkProxyMemory holds 2,000 streams open and 10,000 calls waiting in a
// real "sluice serve". The targets are 400 MB, and no goroutine left afterwards.
// It needs 15,000 file descriptors, and Linux for the resident size.
func BenchmarkProxyMemory(b *testing.B) {
	const streams, waiters = 2000, 10_000
	binary := filepath.Join(b.TempDir(), "sluice")
	if out, err := exec.Command("go", "build", "-C", "..", "-o", binary, "./cmd/sluice").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		for ; r.Context().Err() == nil; time.Sleep(time.Second) {
			_, _ = io.WriteString(w, `data: {"choices":[{"index":0,"delta":{"content":"word"}}]}`+"\n\n")
			w.(http.Flusher).Flush()
		}
	}))
	b.Cleanup(upstream.Close)

	for b.Loop() {
		address := fmt.Sprint("127.0.0.1:", testserver.Port(b))
		cmd := exec.Command(binary, "serve", "--listen", address, "--upstream", "ai="+upstream.URL, "--limit", fmt.Sprint(streams, " concurrent"))
		cmd.Env = []string{"HOME=" + b.TempDir()}
		server := testserver.StartProcess(b, cmd)
		await := func(metric string, want float64) {
			testserver.Eventually(b, fmt.Sprint(metric, " to be ", want), func() bool { return proxyMetric(address, metric) == want })
		}
		await("sluice_proxy_open_calls", 0)
		idle := fewestGoroutines(address)

		body := proxyChat("m", 1000, true)
		callers := make([]net.Conn, streams+waiters)
		for i := range callers {
			var err error
			if callers[i], err = net.Dial("tcp", address); err != nil {
				b.Fatal(err)
			}
			fmt.Fprintf(callers[i], "POST /ai/chat/completions HTTP/1.1\r\nHost: %s\r\n%sContent-Length: %d\r\n\r\n%s", address, sdkHeaders, len(body), body)
			if i+1 == streams {
				await("sluice_in_flight_calls", streams)
			}
		}
		await("sluice_waiting_calls", waiters)
		peak := 0.0
		for range 30 { // long enough for garbage to pile up
			time.Sleep(time.Second)
			peak = max(peak, proxyMetric(address, "process_resident_memory_bytes"))
		}
		// Waiters go first. Otherwise some would be admitted, and leave idle upstream connections in the pool.
		hangUp(callers[streams:])
		await("sluice_waiting_calls", 0)
		hangUp(callers[:streams])
		await("sluice_proxy_open_calls", 0)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(peak/1e6, "MB")
		b.ReportMetric(fewestGoroutines(address)-idle, "goroutines-left")
		server.Kill()
	}
}

// fewestGoroutines looks several times, to leave out those that are just ending.
func fewestGoroutines(address string) float64 {
	fewest := math.Inf(1)
	for range 30 {
		time.Sleep(100 * time.Millisecond)
		fewest = min(fewest, proxyMetric(address, "go_goroutines"))
	}
	return fewest
}

func hangUp(callers []net.Conn) {
	for _, conn := range callers {
		conn.Close()
	}
}

// sdkHeaders are those of a Python SDK. Each waiting call holds its own.
var sdkHeaders = strings.Join([]string{
	"Accept: application/json", "Accept-Encoding: gzip, deflate", "Connection: keep-alive", "Content-Type: application/json",
	"User-Agent: AsyncOpenAI/Python 2.29.0", "Authorization: Bearer sk-" + strings.Repeat("k", 160),
	"X-Stainless-Lang: python", "X-Stainless-Package-Version: 2.29.0", "X-Stainless-OS: Linux", "X-Stainless-Arch: x64",
	"X-Stainless-Runtime: CPython", "X-Stainless-Runtime-Version: 3.12.0", "X-Stainless-Async: async:asyncio",
	"X-Stainless-Retry-Count: 0", "X-Stainless-Read-Timeout: 600", "",
}, "\r\n")

// proxyMetric returns the first value of a metric, or -1.
func proxyMetric(address, name string) float64 {
	res, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		return -1
	}
	defer res.Body.Close()
	text, _ := io.ReadAll(res.Body)
	match := regexp.MustCompile(`(?m)^` + name + `\S* (\S+)$`).FindSubmatch(text)
	if match == nil {
		return -1
	}
	value, _ := strconv.ParseFloat(string(match[1]), 64)
	return value
}
