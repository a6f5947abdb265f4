package bench

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice"
)

const plenty = 1_000_000_000_000

func newLimiter(b *testing.B, limits ...sluice.Limit) *sluice.Limiter {
	lim, err := sluice.New(sluice.Config{Limits: limits})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { lim.Close() })
	return lim
}

func ample(unit sluice.Unit, burst int) sluice.Limit {
	return sluice.Limit{N: plenty, Unit: unit, Per: time.Second, Burst: burst}
}

// timeOn returns the wall time that each of n decisions takes on so many cores.
func timeOn(b *testing.B, cores, n int, decide func() bool) float64 {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
	var wg sync.WaitGroup
	start := time.Now()
	for range cores {
		wg.Go(func() {
			for range n / cores {
				if !decide() {
					b.Error("a decision went the wrong way")
					return
				}
			}
		})
	}
	wg.Wait()
	return float64(time.Since(start)) / float64(n)
}

// race times two deciders in alternating rounds, and compares their medians.
func race(b *testing.B, cores int, ours, peer func() bool) {
	const round, want = 200_000, 2
	if allocs := testing.AllocsPerRun(1000, func() { ours() }); allocs > 0 {
		b.Errorf("%v allocations a decision, want none", allocs)
	}
	var our, their []float64
	for b.Loop() {
		our, their = append(our, timeOn(b, cores, round, ours)), append(their, timeOn(b, cores, round, peer))
	}
	ratio := median(their) / median(our)
	b.ReportMetric(median(our), "ns/op")
	b.ReportMetric(median(their), "peer-ns/op")
	b.ReportMetric(ratio, "x-faster")
	if ratio < want {
		b.Errorf("%.1f ns is %.2fx as fast as x/time/rate, want %vx", median(our), ratio, want)
	}
}

// BenchmarkDecision compares one decision with golang.org/x/time/rate, which
// needs a limiter for each limit.
func BenchmarkDecision(b *testing.B) {
	ctx, req := context.Background(), sluice.Request{Input: 120, Output: 80}
	for _, cores := range []int{1, 2} {
		for _, burst := range []int{plenty, 0} {
			shape := map[int]string{plenty: "buckets", 0: "windows"}[burst]
			lim := newLimiter(b, ample(sluice.Requests, burst), ample(sluice.Tokens, burst))
			requests, tokens := rate.NewLimiter(plenty, plenty), rate.NewLimiter(plenty, plenty)
			b.Run(fmt.Sprintf("Allow/%s/cores=%d", shape, cores), func(b *testing.B) {
				race(b, cores, func() bool { return lim.Allow(req) },
					func() bool { return requests.Allow() && tokens.AllowN(time.Now(), 200) })
			})
			b.Run(fmt.Sprintf("Wait/%s/cores=%d", shape, cores), func(b *testing.B) {
				race(b, cores, func() bool { return lim.Wait(ctx, req) == nil },
					func() bool { return requests.Wait(ctx) == nil && tokens.WaitN(ctx, 200) == nil })
			})
		}
	}
}

// BenchmarkHalfCancel queues 100,000 waiters, cancels every other one, and
// measures the rate at which the rest are admitted.
func BenchmarkHalfCancel(b *testing.B) {
	const waiters, perSecond, burst = 100_000, 10_000, 1000
	share := func(wait func(context.Context) error) float64 {
		doomed, cancel := context.WithCancel(context.Background())
		var wg, started sync.WaitGroup
		var admitted atomic.Int64
		for i := range waiters {
			ctx := []context.Context{context.Background(), doomed}[i%2]
			started.Add(1)
			wg.Go(func() {
				started.Done()
				if wait(ctx) == nil {
					admitted.Add(1)
				}
			})
		}
		started.Wait()
		start, before := time.Now(), admitted.Load()
		cancel()
		wg.Wait()
		return float64(admitted.Load()-before) / time.Since(start).Seconds() / perSecond
	}
	for b.Loop() {
		lim := newLimiter(b, sluice.Limit{N: perSecond, Per: time.Second, Burst: burst})
		ours := share(func(ctx context.Context) error { return lim.Wait(ctx, sluice.Request{}) })
		b.ReportMetric(100*ours, "%-of-limit")
		b.ReportMetric(100*share(rate.NewLimiter(perSecond, burst).Wait), "peer-%-of-limit")
		if ours < 0.99 {
			b.Errorf("%.1f%% of the limit, want 99%%", 100*ours)
		}
	}
}

// BenchmarkMillionUsers measures the memory that a per-user limit keeps for
// each of a million users, name included.
func BenchmarkMillionUsers(b *testing.B) {
	const users = 1_000_000
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	for _, limit := range []sluice.Limit{
		{N: 20, Per: time.Hour, PerUser: true},
		{N: 20, Per: time.Hour, Burst: 20, PerUser: true},
	} {
		b.Run(limit.String(), func(b *testing.B) {
			for b.Loop() {
				lim, before := newLimiter(b, limit), heap()
				for i := range users {
					if !lim.Allow(sluice.Request{User: fmt.Sprint("user-", i)}) {
						b.Fatal("a new user was refused")
					}
				}
				each := (heap() - before) / users
				b.ReportMetric(each, "B/user")
				if each > 200 {
					b.Errorf("%.0f bytes a user, want at most 200", each)
				}
			}
		})
	}
}
