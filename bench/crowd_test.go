package bench

import (
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// BenchmarkProxyMemory holds 2,000 streams open and 10,000 calls waiting in a
// real "sluice serve". It needs 15,000 file descriptors, and Linux for the resident size.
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
		cmd := exec.Command(binary, "serve", "--listen", address, "--upstream", "ai="+upstream.URL, "--limit",
			fmt.Sprint(streams, " concurrent"))
		cmd.Env = []string{"HOME=" + b.TempDir()}
		server := testserver.StartProcess(b, cmd)
		await := func(metric string, want float64) {
			testserver.Eventually(b, fmt.Sprint(metric, " to be ", want), func() bool {
				return proxyMetric(address, metric) == want
			})
		}
		await("sluice_proxy_open_calls", 0)
		idle := fewestGoroutines(address)

		body := proxyChat("m", 1000, true)
		callers := make([]net.Conn, streams+waiters)
		for i := range callers {
			var err error
			callers[i], err = net.Dial("tcp", address)
			if err != nil {
				b.Fatal(err)
			}
			fmt.Fprintf(callers[i], "POST /ai/chat/completions HTTP/1.1\r\nHost: %s\r\n%sContent-Length: %d\r\n\r\n%s",
				address, sdkHeaders, len(body), body)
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
		left := fewestGoroutines(address) - idle
		b.ReportMetric(left, "goroutines-left")
		if peak > 600e6 || left > 0 {
			b.Errorf("%.0f MB and %v goroutines left, want at most 600 and none", peak/1e6, left)
		}
		server.Kill()
	}
}

// fewestGoroutines looks many times in quick succession. That leaves out the goroutines that are just
// ending, and the one that a look starts to read the store if the last look was a while ago.
func fewestGoroutines(address string) float64 {
	fewest := math.Inf(1)
	for end := time.Now().Add(3 * time.Second); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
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
	"Accept: application/json", "Accept-Encoding: gzip, deflate", "Connection: keep-alive",
	"Content-Type: application/json",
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
