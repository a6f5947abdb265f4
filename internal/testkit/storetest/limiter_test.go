package storetest

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// Most limits here are by the day, so that counts are exact on any machine.

func TestLimiter(t *testing.T) {
	t.Parallel()
	conform(t, allBackends, map[string]func(*testing.T, backend){
		"ChargesAllLimitsOrNone":      chargesAllLimitsOrNone,
		"SettlesAndCancels":           settlesAndCancels,
		"HandsOnSlots":                handsOnSlots,
		"LimitsEachUser":              limitsEachUser,
		"GivesUsersEqualSharesByCost": givesUsersEqualSharesByCost,
		"AdmitsExactlyTheLimit":       admitsExactlyTheLimit,
		"RefillsInRealTime":           refillsInRealTime,
	})
}

const account = "api.example.com/team"

func parseLimits(texts []string) ([]sluice.Limit, error) {
	limits := make([]sluice.Limit, len(texts))
	for i, text := range texts {
		if err := limits[i].UnmarshalText([]byte(text)); err != nil {
			return nil, err
		}
	}
	return limits, nil
}

// A limiter has a store of its own, as one in another process would.
type limiter struct {
	*sluice.Limiter
	t *testing.T
}

func (b backend) limiter(limits ...string) limiter { return b.newLimiter(false, limits) }
func (b backend) learner() limiter                 { return b.newLimiter(true, nil) }

func (b backend) newLimiter(adaptive bool, texts []string) limiter {
	limits, err := parseLimits(texts)
	check(b.t, err)
	l, err := sluice.New(sluice.Config{
		Limits: limits, Store: b.open(), Account: account, Adaptive: adaptive,
		Logger: slog.New(slog.NewTextHandler(b.t.Output(), nil)),
	})
	check(b.t, err)
	b.t.Cleanup(func() { l.Close() })
	return limiter{l, b.t}
}

// wantRoom uses up the room for a call, and fails unless that is n of them.
func (l limiter) wantRoom(r sluice.Request, n int) {
	l.t.Helper()
	got := 0
	for got <= n && l.Allow(r) {
		got++
	}
	if got != n {
		l.t.Fatalf("%d calls of %+v were admitted, want %d", got, r, n)
	}
}

func (l limiter) acquire(r sluice.Request) *sluice.Permit {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(l.t.Context(), time.Minute)
	defer cancel()
	permit, err := l.Acquire(ctx, r)
	check(l.t, err)
	return permit
}

// queue starts a call that must wait. Its permit arrives on granted.
func (l limiter) queue(r sluice.Request, granted chan<- *sluice.Permit) {
	l.t.Helper()
	before := l.Snapshot().Waiting
	go func() {
		if permit, err := l.Acquire(l.t.Context(), r); err == nil {
			granted <- permit
		}
	}()
	testserver.Eventually(l.t, "the call to wait", func() bool { return l.Snapshot().Waiting > before })
	l.sync()
}

func (l limiter) sync() {
	l.t.Helper()
	check(l.t, l.Sync(l.t.Context()))
}

func receive[T any](t *testing.T, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(time.Minute):
		t.Fatal("no call was admitted")
	}
	return v
}

func chargesAllLimitsOrNone(_ *testing.T, b backend) {
	l := b.limiter("10/d", "100 tokens/d", "30 output/d")
	l.wantRoom(sluice.Request{Input: 10, Output: 20}, 1)
	l.wantRoom(sluice.Request{Input: 30}, 2)
	l.wantRoom(sluice.Request{Output: 10}, 1)
	l.wantRoom(sluice.Request{}, 6)
}

func settlesAndCancels(_ *testing.T, b backend) {
	l := b.limiter("1000 tokens/d")
	call := sluice.Request{Input: 100, Output: 100}
	l.acquire(call).Settle(sluice.Usage{Input: 100, Output: 20})
	l.acquire(call).Settle(sluice.Usage{Input: 280, Output: 100})
	l.acquire(call).Cancel()
	l.acquire(call).Release()
	l.wantRoom(sluice.Request{Input: 10}, (1000-120-380-200)/10)
}

func handsOnSlots(t *testing.T, b backend) {
	l := b.limiter("2 concurrent")
	first := l.acquire(sluice.Request{})
	l.acquire(sluice.Request{})
	granted := make(chan *sluice.Permit, 1)
	l.queue(sluice.Request{}, granted)
	first.Release()
	receive(t, granted)
	l.wantRoom(sluice.Request{}, 0)
}

func limitsEachUser(t *testing.T, b backend) {
	l := b.limiter("10/d", "2/d per user")
	ctx, cancel := context.WithCancel(t.Context())
	results := make(chan error, 20)
	for range cap(results) {
		go func() { results <- l.Wait(ctx, sluice.Request{User: "A"}) }()
	}
	check(t, errors.Join(receive(t, results), receive(t, results)))
	testserver.Eventually(t, "A's other calls to wait", func() bool { return l.Snapshot().Waiting == 18 })
	for _, user := range "BCDEBCDE" {
		l.acquire(sluice.Request{User: string(user)}).Release()
	}
	cancel()
	for range 18 {
		if receive(t, results) == nil {
			t.Error("A got a third call")
		}
	}
	l.wantRoom(sluice.Request{User: "F"}, 0)
}

func givesUsersEqualSharesByCost(t *testing.T, b backend) {
	l := b.limiter("1200 tokens/d")
	all := l.acquire(sluice.Request{Input: 1200})
	small, large := make(chan *sluice.Permit, 40), make(chan *sluice.Permit, 10)
	for range cap(small) {
		l.queue(sluice.Request{User: "small", Input: 25}, small)
	}
	for range cap(large) {
		l.queue(sluice.Request{User: "large", Input: 100}, large)
	}
	all.Cancel()
	testserver.Eventually(t, "the quota to be spent", func() bool { return 25*len(small)+100*len(large) > 1100 })
	if s, l := 25*len(small), 100*len(large); s < 500 || l < 500 || s+l > 1200 {
		t.Errorf("the users got %d and %d tokens, want about 600 each", s, l)
	}
}

// race lets many goroutines call each limiter until it refuses, and returns how
// many calls were admitted.
func race(r sluice.Request, limiters ...limiter) int64 {
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for _, l := range limiters {
		for range 16 {
			wg.Go(func() {
				for l.Allow(r) && admitted.Add(1) < 1e6 {
					continue
				}
			})
		}
	}
	wg.Wait()
	return admitted.Load()
}

func admitsExactlyTheLimit(t *testing.T, b backend) {
	if n := race(sluice.Request{Input: 7}, b.limiter("5000/d", "7000 tokens/d")); n != 1000 {
		t.Errorf("%d calls were admitted, want 1000", n)
	}
}

func refillsInRealTime(t *testing.T, b backend) {
	l := b.limiter("40/s burst 20")
	start := time.Now()
	for n := 1; n <= 60; n++ {
		check(t, l.Wait(t.Context(), sluice.Request{}))
		if took, least := time.Since(start), time.Duration(n-20)*time.Second/40; took < least-time.Millisecond {
			t.Fatalf("call %d went after %v, want %v or more", n, took, least)
		}
	}
}
