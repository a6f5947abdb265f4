package bench

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/filestore"
	"github.com/sluice/sluice/internal/limiter/quota"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/redisstore"
)

// BenchmarkStore compares decisions through a store, each charged to two
// limits, with those of go-redis/redis_rate on loopback, charged to one. Each
// of several clients has a limiter and a store of its own, as a process would.
func BenchmarkStore(b *testing.B) {
	server := testserver.StartRedis(b)
	for _, c := range []struct {
		name, store      string
		clients, callers int
		want             float64
	}{
		{"1-caller", "redis", 1, 1, 0},
		{"64-callers", "redis", 1, 64, 4},
		{"1-caller", "file", 1, 1, 0},
		{"64-callers", "file", 1, 64, 4},
		{"3-clients", "file", 3, 1, 0},
	} {
		b.Run(c.store+"/"+c.name, func(b *testing.B) {
			var trips atomic.Int64
			var ours, peers []func() bool
			dir := b.TempDir()
			for range c.clients {
				store := openStore(b, c.store, server, dir)
				our, peer := storeDecider(b, countingStore{store, &trips}), redisRateDecider(b, server.Addr, c.callers)
				for range c.callers {
					ours, peers = append(ours, our), append(peers, peer)
				}
			}

			decisionRate(b, ours) // A limiter's first call also reads the log.
			trips.Store(0)
			var our, their []float64
			for b.Loop() {
				our, their = append(our, decisionRate(b, ours)), append(their, decisionRate(b, peers))
			}
			ratio := median(our) / median(their)
			tripsEach := float64(trips.Load()) / float64(len(our)*storeRound)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(our), "decisions/s")
			b.ReportMetric(median(their), "peer-decisions/s")
			b.ReportMetric(ratio, "x-faster")
			b.ReportMetric(tripsEach, "trips/decision")
			if ratio < c.want {
				b.Errorf("%.2fx the decisions of redis_rate, want %vx", ratio, c.want)
			}
			if tripsEach > 1 {
				b.Errorf("%v round trips a decision, want one at most", tripsEach)
			}
		})
	}
}

// BenchmarkSharedLimit measures, in real time, how much of one limit three
// clients use together, and how soon the slot of a client that has died is free.
func BenchmarkSharedLimit(b *testing.B) {
	server := testserver.StartRedis(b)
	for _, kind := range []string{"file", "redis"} {
		dir := b.TempDir()
		join := func(b *testing.B, limit sluice.Limit) (*sluice.Limiter, closingStore) {
			store := openStore(b, kind, server, dir)
			lim, err := sluice.New(sluice.Config{
				Limits: []sluice.Limit{limit}, Store: store, Account: b.Name(), Logger: slog.New(slog.DiscardHandler),
			})
			if err != nil {
				b.Fatal(err)
			}
			b.Cleanup(func() { lim.Close() })
			return lim, store
		}

		b.Run(kind+"/rate", func(b *testing.B) {
			const perSecond, burst = 2 * storeRound / 5, storeRound / 10
			var clients []func() bool
			for range 3 {
				lim, _ := join(b, sluice.Limit{N: perSecond, Per: time.Second, Burst: burst})
				clients = append(clients, func() bool { return lim.Wait(b.Context(), sluice.Request{}) == nil })
			}
			decisionRate(b, clients) // This spends the burst.
			for b.Loop() {
				share := decisionRate(b, clients) / perSecond
				b.ReportMetric(100*share, "%-of-limit")
				if share < 0.97 {
					b.Errorf("%.1f%% of the limit, want 97%%", 100*share)
				}
			}
		})

		b.Run(kind+"/dead-client", func(b *testing.B) {
			oneSlot := sluice.Limit{N: 1, Unit: sluice.InFlight}
			survivor, _ := join(b, oneSlot)
			for b.Loop() {
				doomed, store := join(b, oneSlot)
				if _, err := doomed.Acquire(b.Context(), sluice.Request{}); err != nil {
					b.Fatal(err)
				}
				store.Close()
				start := time.Now()
				err := survivor.Wait(b.Context(), sluice.Request{})
				leases := float64(time.Since(start)) / float64(quota.Lease)
				b.ReportMetric(leases, "leases")
				if err != nil || leases > 1.1 {
					b.Errorf("the slot was free after %.2f leases, want one; %v", leases, err)
				}
			}
		})
	}
}

func openStore(b *testing.B, kind string, server *testserver.Redis, dir string) (store closingStore) {
	var err error
	if kind == "redis" {
		store, err = redisstore.Open(server.URL)
	} else {
		store, err = filestore.Open(dir, nil)
	}
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { store.Close() })
	return store
}

// storeRound is the number of decisions timed at once. All counts of callers divide it.
const storeRound = 3 * 64 * 20

// decisionRate runs each decider in a goroutine and returns their decisions a second.
func decisionRate(b *testing.B, deciders []func() bool) float64 {
	var wg sync.WaitGroup
	start := time.Now()
	for _, decide := range deciders {
		wg.Go(func() {
			for range storeRound / len(deciders) {
				if !decide() {
					b.Error("a call was refused")
					return
				}
			}
		})
	}
	wg.Wait()
	return storeRound / time.Since(start).Seconds()
}

func storeDecider(b *testing.B, store sluice.Store) func() bool {
	lim, err := sluice.New(sluice.Config{
		Limits: []sluice.Limit{ample(sluice.Requests, plenty), ample(sluice.Tokens, plenty)},
		Store:  store, Account: b.Name(),
	})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { lim.Close() })
	return func() bool { return lim.Allow(sluice.Request{Input: 1200, Output: 800}) }
}

func redisRateDecider(b *testing.B, addr string, connections int) func() bool {
	client := redis.NewClient(&redis.Options{Addr: addr, PoolSize: connections})
	b.Cleanup(func() { client.Close() })
	lim, key := redis_rate.NewLimiter(client), b.Name()
	return func() bool {
		result, err := lim.Allow(context.Background(), key, redis_rate.PerSecond(1_000_000))
		return err == nil && result.Allowed == 1
	}
}

type closingStore interface {
	sluice.Store
	Close() error
}

type countingStore struct {
	sluice.Store
	appends *atomic.Int64
}

func (s countingStore) Append(ctx context.Context, account string, w sluice.Write) (sluice.Tail, error) {
	s.appends.Add(1)
	return s.Store.Append(ctx, account, w)
}
