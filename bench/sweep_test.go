package bench

import (
	"cmp"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/sluicehttp"
	"github.com/sluice/sluice/sluicetest"
)

var (
	sweepSeed  = flag.Uint64("sweep.seed", 1, "seed of the random providers")
	sweepCount = flag.Int("sweep.count", 200, "number of random providers")
	sweepShow  = flag.Int("sweep.show", 3, "how many of the worst to list")
)

// A trial is one random provider and how Sluice, told nothing, did against it.
type trial struct {
	job
	about string
	// group is how much the provider reveals of the limit that binds.
	group string
	result
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func logUniform(rng *rand.Rand, from, to float64) float64 {
	return from * math.Pow(to/from, rng.Float64())
}

func randomTrial(rng *rand.Rand) *trial {
	const maxRows = 12_000
	rate := logUniform(rng, 3.0/60, 500) // calls a second
	latency := time.Duration(logUniform(rng, 0.05, 4) * float64(time.Second))
	languages := pick(rng, []string{"english"}, []string{"korean"}, []string{"english", "korean"}, []string{"russian", "numbers"})
	tr := &trial{group: "headers", job: job{
		maxTokens: pick(rng, 200, 256, 1024, 4096),
		callers:   4096,
		provider: sluicetest.Config{
			Seed: rng.Uint64(), Dialect: sluicetest.Dialect(rng.IntN(int(sluicetest.GitHub) + 1)),
			Charging:   pick(rng, sluicetest.PromptPlusCap, sluicetest.LargerOfTwo, sluicetest.PromptOnly, sluicetest.AsGenerated),
			Refund:     rng.IntN(2) == 0,
			MinLatency: latency * 6 / 10, MaxLatency: latency * 14 / 10, Jitter: pick[time.Duration](rng, 1, 10, 20) * time.Millisecond,
			MinOutput: 20, MaxOutput: 180,
		},
	}}
	c := &tr.provider
	limit := sluicetest.Limit{Per: time.Minute}
	shape := pick(rng, "bucket", "bucket", "window", "fixed")
	var others []sluicetest.Limit
	plenty := func(n int, unit sluice.Unit, per time.Duration) {
		others = append(others, sluicetest.Limit{N: n, Burst: n, Unit: unit, Per: per})
	}
	switch c.Dialect {
	case sluicetest.Plain, sluicetest.IETF, sluicetest.GitHub:
		if rate >= 2 {
			limit.Per = pick(rng, time.Second, time.Second, 10*time.Second, time.Minute)
		}
		c.NoRetryAfter = rng.IntN(2) == 0
		if c.Dialect == sluicetest.Plain {
			tr.group = "nothing"
		}
	case sluicetest.Together:
		rate, limit.Per = max(rate, 2), time.Second
	case sluicetest.OpenRouter:
		shape, tr.group = "fixed", "refusals"
	case sluicetest.Gemini:
		limit.Unit, tr.group = pick(rng, sluice.Requests, sluice.InputTokens), "refusals"
	case sluicetest.Anthropic:
		shape, c.Charging = "bucket", sluicetest.AsGenerated
		limit.Unit = pick(rng, sluice.Requests, sluice.InputTokens, sluice.OutputTokens)
	case sluicetest.Groq:
		shape, limit.Unit = "bucket", pick(rng, sluice.Requests, sluice.Tokens, sluice.Tokens)
		if plenty(5_000_000, sluice.Requests, 24*time.Hour); limit.Unit == sluice.Requests {
			tr.group = "refusals"
			plenty(int(rate*60*50_000), sluice.Tokens, time.Minute)
		}
	default:
		if limit.Unit = pick(rng, sluice.Requests, sluice.Tokens, sluice.Tokens); limit.Unit == sluice.Tokens {
			plenty(int(rate*60*20), sluice.Requests, time.Minute)
		}
	}
	if shape != "bucket" { // the job must span a few periods
		rate = min(rate, maxRows/3.6/limit.Per.Seconds())
	}

	sample := makePrompts(rng, 50, languages...)
	input := 4
	for _, prompt := range sample {
		input += sluicetest.Tokens(prompt) / len(sample)
	}
	cost, largest := 1, 1
	switch limit.Unit {
	case sluice.InputTokens:
		cost, largest = input, 5*input
	case sluice.OutputTokens:
		cost, largest = 100, 1000
	case sluice.Tokens:
		cost, largest = input+100, 5*input+tr.maxTokens
		if !c.Refund {
			cost = map[sluicetest.Charging]int{
				sluicetest.PromptPlusCap: input + tr.maxTokens, sluicetest.LargerOfTwo: max(input, tr.maxTokens),
				sluicetest.PromptOnly: input, sluicetest.AsGenerated: input + 100,
			}[c.Charging]
		}
	}
	limit.N = max(int(math.Round(rate*limit.Per.Seconds()))*cost, largest)
	rate = float64(limit.N) / float64(cost) / limit.Per.Seconds()
	rows := min(int(max(rate*max(120, 3.5*limit.Per.Seconds()), 300)), maxRows)
	switch shape {
	case "bucket":
		if limit.Burst = limit.N; rng.IntN(2) == 0 || limit.N/cost > rows/3 {
			limit.Spent = limit.N * 98 / 100
		}
	case "fixed":
		limit.Fixed, limit.Phase = true, time.Duration(rng.Int64N(int64(limit.Per)))
	}
	c.Limits = append([]sluicetest.Limit{limit}, others...)
	tr.prompts = makePrompts(rng, rows, languages...)
	tr.about = fmt.Sprintf("%v, %s of %v (%.3g calls/s), %d spent, charging %d, refund %v, no wait given %v, cap %d, latency %v, %v, %d rows",
		c.Dialect, shape, sluice.Limit{N: limit.N, Unit: limit.Unit, Per: limit.Per}, rate, limit.Spent,
		c.Charging, c.Refund, c.NoRetryAfter, tr.maxTokens, latency.Round(time.Millisecond), languages, rows)
	return tr
}

func (j *job) throughSluice(limits ...sluice.Limit) func(http.RoundTripper) asker {
	return func(provider http.RoundTripper) asker {
		return j.post(&sluicehttp.Transport{Base: provider, Limits: limits, Logger: slog.New(slog.DiscardHandler)})
	}
}

// TestSweep runs Sluice, told nothing, against random providers in fake time.
func TestSweep(t *testing.T) {
	trials := make([]*trial, *sweepCount)
	t.Run("provider", func(t *testing.T) {
		for i := range trials {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				t.Parallel()
				tr := randomTrial(rand.New(rand.NewPCG(*sweepSeed, uint64(i))))
				synctest.Test(t, func(t *testing.T) { tr.result = tr.run(t, tr.throughSluice()) })
				if tr.lost > 0 {
					t.Errorf("%d rows lost: %s", tr.lost, tr.about)
				}
				tr.about, tr.prompts, trials[i] = fmt.Sprint(i, ": ", tr.about), nil, tr
			})
		}
	})

	// The bounds on the worst catch a collapse. They are wide because, under a
	// window, a job of a few periods can lose a whole one for want of a few calls.
	for _, want := range []struct {
		group                                    string
		share, worstShare, refused, worstRefused float64
	}{
		{"headers", 0.985, 0.6, 0.002, 0.15},
		{"refusals", 0.98, 0.6, 0.01, 0.15},
		{"nothing", 0.93, 0.6, 0.04, 0.15},
	} {
		group := slices.DeleteFunc(slices.Clone(trials), func(tr *trial) bool { return tr == nil || tr.group != want.group })
		if len(group) == 0 {
			continue
		}
		rank := func(badness func(*trial) float64) (median, worst *trial) {
			slices.SortFunc(group, func(a, b *trial) int { return cmp.Compare(badness(b), badness(a)) })
			for _, tr := range group[:min(*sweepShow, len(group))] {
				t.Logf("  %5.1f%% of ideal, %4.1f%% refused: %s", 100*tr.share, 100*tr.refused, tr.about)
			}
			return group[len(group)/2], group[0]
		}
		median, slowest := rank(func(tr *trial) float64 { return -tr.share })
		typical, rudest := rank(func(tr *trial) float64 { return tr.refused })
		t.Logf("limit shown in %s, %d providers: share of ideal %.1f%% median, %.1f%% worst; refused %.2f%% median, %.2f%% worst",
			want.group, len(group), 100*median.share, 100*slowest.share, 100*typical.refused, 100*rudest.refused)
		if median.share < want.share || slowest.share < want.worstShare || typical.refused > want.refused || rudest.refused > want.worstRefused {
			t.Errorf("want %+v", want)
		}
	}
}
