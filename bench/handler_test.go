package bench

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-chi/httprate"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/sluicehttp"
)

// A headerSink is a response that keeps only its headers and status.
type headerSink struct {
	header http.Header
	status int
}

func (s *headerSink) Header() http.Header         { return s.header }
func (s *headerSink) WriteHeader(status int)      { s.status = status }
func (s *headerSink) Write(p []byte) (int, error) { return len(p), nil }

// inRandomOrder names n users. The names lie one after another in memory, so that reading one costs as little
// as it does in a server that has just parsed it.
func inRandomOrder(n int) []string {
	var text []byte
	for _, i := range rand.Perm(n) {
		text = fmt.Appendln(text, "user-"+strconv.Itoa(i))
	}
	return strings.Fields(string(text))
}

// serveUsers returns the nanoseconds that a handler takes for each of one request from every user.
func serveUsers(b *testing.B, handler http.Handler, users []string, callers int) float64 {
	var wg sync.WaitGroup
	start := time.Now()
	for caller := range callers {
		wg.Go(func() {
			w, r := &headerSink{header: http.Header{}}, httptest.NewRequest(http.MethodGet, "/", nil)
			for i := caller; i < len(users); i += callers {
				clear(w.header)
				r.RemoteAddr = users[i]
				handler.ServeHTTP(w, r)
			}
			if w.status != 0 {
				b.Errorf("a request got %d", w.status)
			}
		})
	}
	wg.Wait()
	return float64(time.Since(start)) / float64(len(users))
}

// BenchmarkHandler compares sluicehttp.Handler with go-chi/httprate, in alternating rounds. Both admit
// every request, know a user by the same string, and set their headers.
func BenchmarkHandler(b *testing.B) {
	const userCount, perMinute = 100_000, 1000
	next := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	for _, burst := range []int{0, perMinute} {
		for _, callers := range []int{1, 2} {
			limit := sluice.Limit{N: perMinute, Per: time.Minute, Burst: burst, PerUser: true}
			b.Run(fmt.Sprintf("burst=%d/callers=%d", burst, callers), func(b *testing.B) {
				ours := &sluicehttp.Handler{
					Next: next, Limits: []sluice.Limit{limit},
					Identify: func(r *http.Request) sluice.Request { return sluice.Request{User: r.RemoteAddr} },
				}
				defer ours.Close()
				byUser := httprate.WithKeyFuncs(func(r *http.Request) (string, error) { return r.RemoteAddr, nil })
				peer := httprate.NewRateLimiter(perMinute, time.Minute, byUser).Handler(next)
				var our, their []float64
				for b.Loop() {
					users := inRandomOrder(userCount)
					our = append(our, serveUsers(b, ours, users, callers))
					their = append(their, serveUsers(b, peer, users, callers))
				}
				ratio := median(their) / median(our)
				b.ReportMetric(median(our), "ns/op")
				b.ReportMetric(median(their), "peer-ns/op")
				b.ReportMetric(ratio, "x-faster")
				if ratio < 1 {
					b.Errorf("%.0f ns is %.2fx as fast as httprate's %.0f, want at least as fast", median(our), ratio, median(their))
				}
			})
		}
	}
}
