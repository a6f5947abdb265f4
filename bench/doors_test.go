package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/filestore"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/redisstore"
	"github.com/sluice/sluice/sluicehttp"
)

// eachStore runs a benchmark with the quota in memory, in a file and in Redis.
func eachStore(b *testing.B, run func(*testing.B, sluice.Store)) {
	files, err := filestore.Open(b.TempDir(), nil)
	if err != nil {
		b.Fatal(err)
	}
	defer files.Close()
	redis, err := redisstore.Open(testserver.StartRedis(b).URL)
	if err != nil {
		b.Fatal(err)
	}
	defer redis.Close()
	b.Run("memory", func(b *testing.B) { run(b, nil) })
	b.Run("file", func(b *testing.B) { run(b, files) })
	b.Run("redis", func(b *testing.B) { run(b, redis) })
}

// spread makes b.N calls from so many callers, after enough to warm up each model.
func spread(b *testing.B, callers, models int, call func(model int) error) {
	run := func(n int) {
		var next atomic.Int64
		var wg sync.WaitGroup
		for range callers {
			wg.Go(func() {
				for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
					if err := call(i % models); err != nil {
						b.Error(err)
						return
					}
				}
			})
		}
		wg.Wait()
	}
	run(30 * models)
	b.ResetTimer()
	run(b.N)
}

var crowds = []struct{ callers, models int }{{1, 1}, {10_000, 1}, {10_000, 1000}}

// BenchmarkLibrary times Acquire and Settle under two limits.
func BenchmarkLibrary(b *testing.B) {
	eachStore(b, func(b *testing.B, store sluice.Store) {
		for _, c := range crowds {
			b.Run(fmt.Sprintf("callers=%d/models=%d", c.callers, c.models), func(b *testing.B) {
				limits := []sluice.Limit{ample(sluice.Requests, plenty), ample(sluice.Tokens, 0)}
				lim, err := sluice.New(sluice.Config{Store: store, Account: b.Name(), Limits: limits})
				if err != nil {
					b.Fatal(err)
				}
				defer lim.Close()
				spread(b, c.callers, c.models, func(model int) error {
					request := sluice.Request{Input: 120, Output: 800, Model: string(rune('a' + model))}
					permit, err := lim.Acquire(context.Background(), request)
					if err == nil {
						permit.Settle(sluice.Usage{Input: 120, Output: 80})
					}
					return err
				})
			})
		}
	})
}

// canned answers at once, with the headers and usage that a provider sends.
type canned struct{ stream bool }

var (
	cannedUsage = `"usage":{"prompt_tokens":30,"completion_tokens":50,"total_tokens":80}}`
	cannedPlain = `{"choices":[{"message":{"content":"` + strings.Repeat("word ", 50) +
		`"},"finish_reason":"stop"}],` + cannedUsage
	cannedStream = strings.Repeat(`data: {"choices":[{"delta":{"content":"word "}}]}`+"\n\n", 50) +
		`data: {"choices":[],` + cannedUsage + "\n\ndata: [DONE]\n\n"
)

func (c canned) RoundTrip(req *http.Request) (*http.Response, error) {
	kind, body := "application/json", cannedPlain
	if c.stream {
		kind, body = "text/event-stream", cannedStream
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body)), Header: http.Header{
		"Content-Type":               {kind},
		"X-Ratelimit-Limit-Requests": {"1000000000"}, "X-Ratelimit-Remaining-Requests": {"999999999"},
		"X-Ratelimit-Limit-Tokens": {"900000000000"}, "X-Ratelimit-Remaining-Tokens": {"899999999000"},
	}}, req.Body.Close()
}

// BenchmarkTransport times all that the transport does for a call, with no network.
func BenchmarkTransport(b *testing.B) {
	eachStore(b, func(b *testing.B, store sluice.Store) {
		run := func(callers, models, promptBytes int, stream bool) {
			bodies := make([][]byte, models)
			for i := range bodies {
				bodies[i] = []byte(proxyChat(fmt.Sprint("m", i), promptBytes, stream))
			}
			name := fmt.Sprintf("callers=%d/models=%d/prompt=%d/stream=%v", callers, models, promptBytes, stream)
			b.Run(name, func(b *testing.B) {
				transport := &sluicehttp.Transport{Base: canned{stream}, Store: store, Account: b.Name()}
				defer transport.Close()
				spread(b, callers, models, func(model int) error {
					const url = "http://localhost/v1/chat/completions"
					req, _ := http.NewRequest(http.MethodPost, url, bytes.NewReader(bodies[model]))
					resp, err := transport.RoundTrip(req)
					if err != nil {
						return err
					}
					defer resp.Body.Close()
					_, err = io.Copy(io.Discard, resp.Body)
					return err
				})
			})
		}
		for _, c := range crowds {
			run(c.callers, c.models, 100, false)
		}
		run(1, 1, 100, true)
		run(1, 1, 1<<20, false)
	})
}

// BenchmarkStartUp times whole commands on a job of one row.
func BenchmarkStartUp(b *testing.B) {
	r := newBatchRig(b)
	input, runs := r.input(1), 0
	r.run(input, "one.db")
	for name, args := range map[string]func() []string{
		"version": func() []string { return []string{"version"} },
		"status":  func() []string { return []string{"status", "one.db"} },
		"export":  func() []string { return []string{"export", "one.db"} },
		"run": func() []string {
			runs++
			return r.args(fmt.Sprint(runs, ".db"), input, "--model", "m", "--prompt", "{{text}}")
		},
	} {
		b.Run(name, func(b *testing.B) {
			var times []float64
			for b.Loop() {
				cmd := exec.Command(filepath.Join(r.dir, "sluice"), args()...)
				cmd.Dir, cmd.Env = r.dir, []string{"HOME=" + r.dir, fmt.Sprint("OPENAI_API_KEY=k", runs)}
				start := time.Now()
				if err := cmd.Run(); err != nil {
					b.Fatal(err)
				}
				times = append(times, time.Since(start).Seconds()*1000)
			}
			b.ReportMetric(median(times), "median-ms")
			if median(times) > 50 {
				b.Errorf("%.0f ms, want under 50", median(times))
			}
		})
	}
}
