package bench

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testserver"
	"github.com/sluice/sluice/sluicehttp"
)

const nginxConfig = `daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events { worker_connections 4096; }
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	limit_req_zone $server_port zone=all:1m rate=%dr/s;
	limit_req_status 429;
	server { listen %s; location / { limit_req zone=all %s; proxy_pass %s; } }
}`

func startNginx(b *testing.B, rate int, options, upstream string) (url string) {
	nginx, dir := testserver.Need(b, "nginx", "install nginx"), b.TempDir()
	address := fmt.Sprint("127.0.0.1:", testserver.Port(b))
	config := filepath.Join(dir, "nginx.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, nginxConfig, rate, address, options, upstream), 0o600); err != nil {
		b.Fatal(err)
	}
	testserver.StartProcess(b, exec.Command(nginx, "-p", dir, "-c", config, "-e", "stderr"))
	testserver.Eventually(b, "nginx listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address
}

// BenchmarkNginx finds, with nothing declared, the rate of a limiter that was
// written by others and sends no headers.
func BenchmarkNginx(b *testing.B) {
	for _, c := range []struct {
		rate    int
		options string
		latency time.Duration
	}{
		{20, "", 0}, {50, "", 100 * time.Millisecond}, {50, "burst=10 nodelay", 300 * time.Millisecond}, {200, "burst=20", 0},
	} {
		b.Run(fmt.Sprintf("rate=%d,%s", c.rate, c.options), func(b *testing.B) {
			upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(c.latency) }))
			defer upstream.Close()
			url := startNginx(b, c.rate, c.options, upstream.URL)
			for b.Loop() {
				const seconds = 30
				served, refused := hammer(url, seconds*time.Second)
				share, refusals := served/float64(c.rate*seconds), refused/(served+refused)
				b.ReportMetric(100*share, "%-of-rate")
				b.ReportMetric(100*refusals, "%-refused")
				if share < 0.85 || refusals > 0.05 {
					b.Errorf("%.1f%% of the rate with %.1f%% refused, want 85%% and at most 5%%", 100*share, 100*refusals)
				}
			}
		})
	}
}

// hammer keeps 64 callers busy through a new transport, and counts the replies.
func hammer(url string, span time.Duration) (served, refused float64) {
	var statuses [600]atomic.Int64
	transport := &sluicehttp.Transport{Observe: func(e sluicehttp.Event) { statuses[e.Status].Add(1) }}
	defer transport.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer time.AfterFunc(span, stop).Stop()
	var wg sync.WaitGroup
	for range 64 {
		wg.Go(func() {
			for ctx.Err() == nil {
				req, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
				if resp, err := transport.RoundTrip(req); err == nil {
					_, _ = io.Copy(io.Discard, resp.Body)
					resp.Body.Close()
				}
			}
		})
	}
	wg.Wait()
	return float64(statuses[http.StatusOK].Load()), float64(statuses[http.StatusTooManyRequests].Load())
}
