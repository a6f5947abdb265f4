package sluicehttp_test

import (
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/sluicetest"
)

// refuse puts a gateway before the provider. It gives a bare 429 to the calls that a function chooses by their number.
func (r *rig) refuse(chosen func(number int64) bool) *rig {
	var calls atomic.Int64
	r.transport.Base = roundTripper(func(req *http.Request) (*http.Response, error) {
		if !chosen(calls.Add(1)) {
			return r.provider.RoundTrip(req)
		}
		time.Sleep(time.Millisecond)
		return &http.Response{StatusCode: http.StatusTooManyRequests, Body: http.NoBody}, nil
	})
	return r
}

func atRandom(share float64, seed uint64) func(int64) bool {
	return func(number int64) bool { return rand.New(rand.NewPCG(seed, uint64(number))).Float64() < share }
}

// askInTurns sends n prompts through so many callers, and returns how long that took.
func (r *rig) askInTurns(n, callers int) time.Duration {
	start, all := time.Now(), prompts(n)
	var next atomic.Int64
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for i := next.Add(1); i <= int64(n); i = next.Add(1) {
				r.askAll(all[i-1 : i])
			}
		})
	}
	wg.Wait()
	return time.Since(start)
}

func TestRandomRefusalsCostLittleMoreThanTheirRetries(t *testing.T) {
	for seed, share := range []float64{0.02, 0.05, 0.1, 0.25} {
		synctest.Test(t, func(t *testing.T) {
			config := sluicetest.Config{MinLatency: time.Second, MaxLatency: time.Second}
			r := newRig(t, config).refuse(atRandom(share, uint64(seed)))
			if took := r.askInTurns(3000, 64); took > 55*time.Second { // It takes 49 s without them.
				t.Errorf("with %v refused, the job took %v under %v", share, took, r.snapshot().Limits)
			}
		})
	}
}

func TestALimitIsKeptAmidRandomRefusals(t *testing.T) {
	for dialect, want := range map[sluicetest.Dialect]struct{ share, refused float64 }{
		sluicetest.OpenAI: {0.97, 0.005},
		// An unstated bucket that is a little overdrawn looks like noise for a while. Runs have 1% to 10% refused.
		sluicetest.Plain: {0.85, 0.15},
	} {
		synctest.Test(t, func(t *testing.T) {
			config := typical(dialect, drained(1800, sluice.Requests))
			config.NoRetryAfter = true
			newRig(t, config).refuse(atRandom(0.1, 1)).score(3000, want.share, want.refused)
		})
	}
}

func TestRefusalsDoNotMakeTheCapSeemKeptForEver(t *testing.T) {
	for _, refusals := range []int64{1, 8} {
		synctest.Test(t, func(t *testing.T) {
			config := typical(sluicetest.Plain)
			config.MinOutput, config.MaxOutput = 50, 50
			r := newRig(t, config, "60k tokens/m").refuse(func(n int64) bool { return n >= 300 && n < 300+refusals })
			r.maxTokens = 1024
			if took := r.askInTurns(3000, 64); took > 7*time.Minute { // It takes 5 minutes without them.
				t.Errorf("after %d refusals the job took %v", refusals, took)
			}
		})
	}
}

func TestABeliefThatTheTrafficDisprovesIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := typical(sluicetest.Plain)
		config.Outages = []sluicetest.Outage{{From: time.Second / 10, For: time.Minute, Status: http.StatusTooManyRequests}}
		r := newRig(t, config)
		took := r.askInTurns(1000, 8)
		if limits := r.snapshot().Limits; len(limits) > 0 || took > 4*time.Minute {
			t.Errorf("after %v, it still believes in %v", took, limits)
		}
	})
}

// A reset in whole seconds of the epoch says little about a period of one second.
func TestAGuessedPeriodFailsNoCall(t *testing.T) {
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Duration(seed) * 100 * time.Millisecond)
			config := typical(sluicetest.GitHub, sluicetest.Limit{N: 7, Burst: 7, Per: time.Second})
			config.Seed, config.MinLatency, config.MaxLatency = seed, 50*time.Millisecond, 100*time.Millisecond
			newRig(t, config).score(840, 0.85, 0.01)
		})
	}
}

func TestABadLimitIsRefusedBeforeTheFirstCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sluicetest.Config{})
		if err := r.transport.SetLimits(sluice.Limit{N: -1}); err == nil {
			t.Error("the limit was accepted")
		}
		r.askAll(prompts(1))
	})
}
