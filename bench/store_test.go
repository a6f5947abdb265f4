package bench

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/filestore"
	"github.com/sluice/sluice/internal/testserver"
	"github.com/sluice/sluice/redisstore"
)

// BenchmarkStore compares decisions through a store, each charged to two
// limits, with those of go-redis/redis_rate on loopback, charged to one. Each
// of several clients has a limiter and a store of its own, as a process would.
func BenchmarkStore(b *testing.B) {
	server := testserver.StartRedis(b)
	open := map[string]func(dir string) (closingStore, error){
		"redis": func(string) (closingStore, error) { return redisstore.Open(server.URL) },
		"file":  func(dir string) (closingStore, error) { return filestore.Open(dir, nil) },
	}
	for _, c := range []struct {
		name, store      string
		clients, callers int
		want             float64
	}{
		{"1-caller", "redis", 1, 1, 0},
		{"64-callers", "redis", 1, 64, 4},
		{"1-caller", "file", 1, 1, 1},
		{"64-callers", "file", 1, 64, 1},
		{"3-clients", "file", 3, 1, 1},
	} {
		b.Run(c.store+"/"+c.name, func(b *testing.B) {
			var trips atomic.Int64
			var ours, peers []func() bool
			dir := b.TempDir()
			for range c.clients {
				store, err := open[c.store](dir)
				if err != nil {
					b.Fatal(err)
				}
				b.Cleanup(func() { store.Close() })
				our, peer := storeDecider(b, countingStore{store, &trips}), redisRateDecider(b, server.Addr, c.callers)
				for range c.callers {
					ours, peers = append(ours, our), append(peers, peer)
				}
			}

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
