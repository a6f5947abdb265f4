package sluicehttp_test

import (
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/sluicetest"
)

type limits = []sluicetest.Limit

func TestDeclaredWindowHoldsAtTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := typical(sluicetest.Plain, sluicetest.Limit{N: 20, Per: 10 * time.Second})
		config.Jitter = 150 * time.Millisecond
		newRig(t, config, "20/10s").score(60, 0.96, 0)
	})
}

func TestWindowCountsACallFromWhenItLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, typical(sluicetest.Plain, sluicetest.Limit{N: 5, Per: time.Second}), "5/s")
		var calls atomic.Int64
		r.transport.Base = roundTripper(func(req *http.Request) (*http.Response, error) {
			if calls.Add(1) <= 5 {
				time.Sleep(300 * time.Millisecond) // a handshake
			}
			return r.provider.RoundTrip(req)
		})
		r.score(100, 0.95, 0)
	})
}

func TestSlowConnectionsDoNotMisleadTheLedger(t *testing.T) {
	for _, limit := range []sluicetest.Limit{drained(1200, sluice.Requests), drained(300_000, sluice.Tokens)} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, typical(sluicetest.Groq, limit))
			var calls atomic.Int64
			r.transport.Base = roundTripper(func(req *http.Request) (*http.Response, error) {
				if calls.Add(1)%3 == 0 {
					time.Sleep(400 * time.Millisecond)
				}
				return r.provider.RoundTrip(req)
			})
			r.score(1500, 0.975, 0.02)
		})
	}
}

func TestUsesTheQuota(t *testing.T) {
	daily := sluicetest.Limit{N: 100_000, Burst: 100_000, Per: day}
	for name, c := range map[string]struct {
		dialect        sluicetest.Dialect
		limits         limits
		charging       sluicetest.Charging
		refund, noWait bool
		declared       []string
		rows           int
		share, refused float64
	}{
		"tokens in headers": {
			dialect: sluicetest.Groq, limits: limits{daily, drained(120_000, sluice.Tokens)}, refund: true, rows: 800,
			share: 0.985, refused: 0.005,
		},
		"rule other than expected": {
			dialect: sluicetest.Groq, limits: limits{daily, drained(120_000, sluice.Tokens)},
			charging: sluicetest.LargerOfTwo, rows: 600, share: 0.985, refused: 0.005,
		},
		"output in headers": {
			dialect: sluicetest.Anthropic, limits: limits{drained(90_000, sluice.OutputTokens)}, rows: 1000, share: 0.985,
			refused: 0.005,
		},
		"limit only in a refusal": {
			dialect: sluicetest.Groq, limits: limits{daily, drained(600, sluice.Requests)}, rows: 800, share: 0.985,
			refused: 0.01,
		},
		"fixed minute": {
			dialect: sluicetest.Gemini, limits: limits{{N: 300, Per: time.Minute, Fixed: true, Phase: 40 * time.Second}},
			rows: 1100, share: 0.97, refused: 0.02,
		},
		"standard headers": {
			dialect: sluicetest.IETF, limits: limits{{N: 100, Per: 10 * time.Second}}, rows: 790, share: 0.96,
			refused: 0.01,
		},
		"minute enforced by the second": {
			dialect: sluicetest.OpenAI, limits: limits{{N: 600, Burst: 12, Per: time.Minute}}, rows: 1200, share: 0.95,
			refused: 0.03,
		},
		"unstated bucket": {
			limits: limits{{N: 25, Burst: 25, Per: time.Second}}, noWait: true, rows: 1000, share: 0.96, refused: 0.03,
		},
		"unstated window": {
			limits: limits{{N: 200, Per: time.Minute}}, noWait: true, rows: 900, share: 0.96, refused: 0.04,
		},
		"unstated window met at speed": {
			limits: limits{{N: 1000, Per: 10 * time.Second}}, noWait: true, rows: 5500, share: 0.9, refused: 0.02,
		},
		"unstated second, dear to hit": {limits: limits{{N: 5, Per: time.Second}}, rows: 750, share: 0.9, refused: 0.02},
		"unstated spacing, dear to hit": {
			limits: limits{{N: 40, Burst: 2, Per: time.Second}}, rows: 6000, share: 0.87, refused: 0.005,
		},
		"unstated slots": {
			limits: limits{{N: 12, Unit: sluice.InFlight}}, noWait: true, rows: 800, share: 0.96, refused: 0.02,
		},
		"slots behind headers": {
			dialect: sluicetest.OpenAI,
			limits:  limits{{N: 12, Unit: sluice.InFlight}, {N: 9000, Burst: 9000, Per: time.Minute}}, noWait: true,
			rows: 1500, share: 0.96, refused: 0.03,
		},
		"declared too high": {
			limits: limits{{N: 10, Burst: 10, Per: time.Second}}, noWait: true, declared: []string{"30/s"}, rows: 1000,
			share: 0.96, refused: 0.06,
		},
		"declared tokens refunded": {
			limits:   limits{{N: 6000, Burst: 6000, Unit: sluice.Tokens, Per: time.Second}},
			charging: sluicetest.PromptPlusCap, refund: true, declared: []string{"6000 tokens/s burst 6000"}, rows: 1500,
			share: 0.95, refused: 0.005,
		},
		"declared window of kept tokens": {
			limits: limits{{N: 20_000, Unit: sluice.Tokens, Per: time.Second}}, charging: sluicetest.PromptPlusCap,
			noWait: true, declared: []string{"20k tokens/s"}, rows: 1400, share: 0.94, refused: 0.01,
		},
		"declared tokens kept": {
			limits:   limits{{N: 6000, Burst: 6000, Unit: sluice.Tokens, Per: time.Second}},
			charging: sluicetest.PromptPlusCap, noWait: true, declared: []string{"6000 tokens/s burst 6000"}, rows: 1000,
			share: 0.95, refused: 0.02,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				config := typical(c.dialect, c.limits...)
				config.Charging, config.Refund, config.NoRetryAfter = c.charging, c.refund, c.noWait
				newRig(t, config, c.declared...).score(c.rows, c.share, c.refused)
			})
		})
	}
}

func TestFindsOutWhetherTheCapIsKept(t *testing.T) {
	for _, refund := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			config := typical(sluicetest.Groq, drained(300_000, sluice.Tokens))
			config.MinOutput, config.MaxOutput, config.Refund = 150, 150, refund
			r := newRig(t, config)
			r.maxTokens = 1000
			r.score(1000, 0.98, 0.005)
			if m := r.snapshot().Models[0]; m.Charging != (sluice.Charging{Kept: !refund}) || m.MeanOutput != 150 {
				t.Errorf("refund %v: learned %+v", refund, m)
			}
		})
	}
}

// With no reset in its headers, a limit by the second is guessed to be by the minute.
func TestAGuessedPeriodGivesWayToWhatIsAccepted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, typical(sluicetest.GitHub, sluicetest.Limit{N: 30, Per: time.Second, Fixed: true}))
		r.transport.Base = roundTripper(func(req *http.Request) (*http.Response, error) {
			resp, err := r.provider.RoundTrip(req)
			if err == nil {
				resp.Header.Del("X-Ratelimit-Reset")
			}
			return resp, err
		})
		r.score(3600, 0.85, 0.01)
	})
}

func TestFollowsAnUnstatedLimitUpAndDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket := func(n int) sluicetest.Limit { return sluicetest.Limit{N: n, Burst: n, Per: time.Second} }
		config := typical(sluicetest.Plain, bucket(20))
		config.NoRetryAfter = true
		r := newRig(t, config)
		time.AfterFunc(30*time.Second, func() { r.provider.SetLimits(bucket(5)) })
		time.AfterFunc(90*time.Second, func() { r.provider.SetLimits(bucket(40)) })
		r.scoreAgainst(150*time.Second, 20*30+5*60+40*60, 0.8, 0.03)
	})
}

func TestYieldsToUnseenTrafficAndTakesTheQuotaBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, typical(sluicetest.OpenAI, drained(1200, sluice.Requests)))
		go func() {
			time.Sleep(10 * time.Second)
			for range 300 {
				for !r.provider.Spend("m", 0, 0) {
					time.Sleep(time.Millisecond)
				}
				time.Sleep(time.Second / 15)
			}
		}()
		r.scoreAgainst((1000+300-36)*time.Second/20, 1000, 0.975, 0.01)
	})
}

func TestDailyLimitIsOneLongVisiblePause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const wait = 3*time.Minute + 10500*time.Millisecond
		var calls atomic.Int64
		config := typical(sluicetest.Groq, sluicetest.Limit{N: 14_400, Burst: 14_400, Per: day})
		config.Script = func(sluicetest.Call) sluicetest.Reply {
			if calls.Add(1) != 41 {
				return sluicetest.Reply{}
			}
			return sluicetest.Reply{
				Status: http.StatusTooManyRequests,
				Delay:  time.Millisecond,
				Body: `{"error":{"message":"Rate limit reached for model m on tokens per day (TPD): Limit 500000, ` +
					`Used 499900, Requested 1202. Please try again in 3m10.5s.","type":"tokens","code":"rate_limit_exceeded"}}`,
			}
		}
		r := newRig(t, config, "1 concurrent")
		r.transport.MaxAttempts = 1
		time.AfterFunc(time.Minute, func() {
			s := r.snapshot()
			isDaily := func(l sluice.LimitStatus) bool { return l.Limit.N == 14_400 && l.Limit.Per == day }
			if !slices.ContainsFunc(s.Limits, isDaily) {
				t.Errorf("limits: %v", s.Limits)
			}
			if s.Hold.Cause != sluice.Paused || s.Hold.Limit.N != 500_000 || s.Hold.Wait < 2*time.Minute || s.Waiting != 3 {
				t.Errorf("%d wait: %v", s.Waiting, s.Hold)
			}
		})
		r.askAll(prompts(43))
		arrivals := r.provider.Arrivals()
		if gap := arrivals[41].At.Sub(arrivals[40].At); len(arrivals) != 44 || gap < wait || gap > wait+time.Second {
			t.Errorf("%d calls, with a pause of %v", len(arrivals), gap)
		}
		if strings.Count(r.logged(), "level=WARN") != 1 {
			t.Errorf("log: %s", r.logged())
		}
	})
}

func TestSmallDailyLimitIsSpentToTheLastCall(t *testing.T) {
	for _, latency := range []time.Duration{0, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			config := typical(sluicetest.Groq, sluicetest.Limit{N: 20, Burst: 20, Per: day})
			config.MinLatency, config.MaxLatency = latency, 2*latency
			r := newRig(t, config)
			r.scoreAgainst(5*time.Second, 20, 1, 0)
			if share := r.snapshot().Limits[0].Share; share < 0.99 {
				t.Errorf("share of the quota used: %v", share)
			}
		})
	}
}

func TestJunkIsNoInformation(t *testing.T) {
	requests := func(limit, remaining, reset string) http.Header {
		return http.Header{
			"X-Ratelimit-Limit-Requests":     {limit},
			"X-Ratelimit-Remaining-Requests": {remaining},
			"X-Ratelimit-Reset-Requests":     {reset},
		}
	}
	for name, c := range map[string]struct {
		header http.Header
		times  int64
		most   time.Duration
	}{
		"minus one":          {requests("-1", "-1", "0"), 100, 5 * time.Second},
		"not numbers":        {requests("NaN", "1e999", "soon"), 100, 5 * time.Second},
		"huge":               {requests("999999999999", "999999999999", "1ms"), 100, 5 * time.Second},
		"Retry-After on 200": {http.Header{"Retry-After": {"59"}}, 100, 5 * time.Second},
		"one a day, once":    {requests("1", "0", "24h"), 1, 72 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var calls atomic.Int64
				config := typical(sluicetest.Plain, sluicetest.Limit{N: 25, Per: time.Second})
				config.Script = func(sluicetest.Call) (reply sluicetest.Reply) {
					if calls.Add(1) <= c.times {
						reply.Header = c.header
					}
					return reply
				}
				newRig(t, config, "25/s").scoreAgainst(c.most, 100, 1, 0)
			})
		})
	}
}

func TestRefusalThatNamesNoWaitIsNoTightLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		r := newRig(t, sluicetest.Config{Script: func(sluicetest.Call) sluicetest.Reply {
			if time.Since(start) > 10*time.Second {
				return sluicetest.Reply{}
			}
			return sluicetest.Reply{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After-Ms": {"0"}}}
		}})
		if got := r.ask("hello"); got.status != http.StatusOK || r.provider.Stats().Calls > 15 ||
			time.Since(start) > 20*time.Second {
			t.Errorf("status %d after %d calls and %v", got.status, r.provider.Stats().Calls, time.Since(start))
		}
	})
}

func TestCallsThatWaitForTheirConnectionsDoNotArriveTogether(t *testing.T) {
	for limit, truth := range map[string]sluicetest.Limit{
		"10/s": {N: 10, Per: time.Second}, "10/s burst 10": {N: 10, Burst: 10, Per: time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, typical(sluicetest.Plain, truth), limit)
			r.transport.Base = roundTripper(func(req *http.Request) (*http.Response, error) {
				time.Sleep(1500*time.Millisecond - time.Since(r.start)) // All calls wait for one connection.
				httptrace.ContextClientTrace(req.Context()).GotConn(httptrace.GotConnInfo{Reused: true})
				return r.provider.RoundTrip(req)
			})
			r.score(400, 0.93, 0)
		})
	}
}

// A first burst can be over before any reading shows whether the unused part of a cap comes back.
func TestAFirstBurstDoesNotCountOnRefunds(t *testing.T) {
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			tokens := sluicetest.Limit{N: 250_000, Burst: 250_000, Unit: sluice.Tokens, Per: time.Minute}
			config := typical(sluicetest.Groq, tokens)
			config.Seed = seed
			newRig(t, config).score(1200, 0.98, 0.002)
		})
	}
}
