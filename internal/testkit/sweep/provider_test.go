package sweep

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/sluicetest"
)

// A group says how much a provider reveals of the limit that binds.
type group string

const (
	inHeaders  group = "in headers"
	inRefusals group = "only in refusals"
	nowhere    group = "nowhere"
	penalised  group = "nowhere, and refusals are punished"
)

// A trial is a job against one random provider.
type trial struct {
	Job
	about string
	group group
	// rate is the calls a second that the limit allows. A typical call takes cost from it, and none more than largest.
	rate          float64
	cost, largest int
	// shared is set if Sluice keeps its state in a store.
	shared bool
	// delay is how far the clock's minute has run when the trial starts.
	delay    time.Duration
	network  network
	declared []sluice.Limit
	// meanwhile runs beside the job. It returns the factor by which it has stretched the ideal client's time.
	meanwhile func(p *sluicetest.Provider, done <-chan struct{}) (stretch float64)
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func logUniform(rng *rand.Rand, from, to float64) float64 {
	return from * math.Pow(to/from, rng.Float64())
}

// A draft is a trial's binding limit before it has a size.
type draft struct {
	sluicetest.Limit
	shape string
	rate  float64 // This is in calls a second.
	// others are limits that have room to spare.
	others []sluicetest.Limit
}

func (d *draft) addSpare(n float64, unit sluice.Unit, per time.Duration) {
	d.others = append(d.others, sluicetest.Limit{N: int(n), Burst: int(n), Unit: unit, Per: per})
}

func randomTrial(rng *rand.Rand, maxRows int) *trial {
	latency := seconds(rng, 0.05, 4)
	languages := pick(rng, "english", "korean", "english korean", "russian numbers")
	tr := &trial{group: inHeaders, shared: rng.IntN(2) == 0}
	tr.MaxTokens, tr.Callers = pick(rng, 200, 256, 1024, 4096), 4096
	tr.Provider = sluicetest.Config{
		Seed: rng.Uint64(), Dialect: sluicetest.Dialect(rng.IntN(int(sluicetest.Upstage) + 1)),
		Charging: pick(rng, sluicetest.PromptPlusCap, sluicetest.LargerOfTwo, sluicetest.PromptOnly, sluicetest.AsGenerated),
		Refund:   rng.IntN(2) == 0, Jitter: pick[time.Duration](rng, 1, 10, 20) * time.Millisecond,
		MinLatency: latency * 6 / 10, MaxLatency: latency * 14 / 10, MinOutput: 20, MaxOutput: 180,
	}
	c := &tr.Provider
	if rng.IntN(6) == 0 { // Most of the limiters in the world state nothing.
		c.Dialect = sluicetest.Plain
	}
	d := tr.draftLimit(rng)
	if d.Per == time.Minute && rng.IntN(5) == 0 && d.shape != "slots" { // Many calls then arrive out of order.
		c.Jitter = 200 * time.Millisecond
	}
	if d.shape != "bucket" { // The job must span a few periods.
		d.rate = min(d.rate, float64(maxRows)/3.6/d.Per.Seconds())
	}
	span := max(120, 3.5*d.Per.Seconds())
	if d.shape == "bucket" { // A job of the most rows must outlast the start.
		d.rate = min(d.rate, float64(maxRows)/24)
	}
	if tr.group == penalised {
		span = max(300, 30*d.Penalty.Seconds())
		d.rate = min(d.rate, float64(maxRows)/span)
	}

	cost, largest := tr.costs(d.Unit, Prompts(rng, 50, strings.Fields(languages)...))
	d.N = max(int(math.Round(d.rate*d.Per.Seconds()))*cost, largest)
	d.rate = float64(d.N) / float64(cost) / d.Per.Seconds()
	rows := min(int(max(d.rate*span, 300)), maxRows)
	switch d.shape {
	case "bucket":
		d.Burst = d.N
		if rng.IntN(2) == 0 || d.N/cost > rows/3 {
			d.Spent = d.N * 98 / 100
		}
	case "fixed", "counter", "calendar":
		d.Fixed, d.Weighted, d.Phase = true, d.shape == "counter", time.Duration(rng.Int64N(int64(d.Per)))
		tr.delay = d.Phase
	case "anchored":
		d.Fixed, d.Anchored = true, true
	case "slots":
		d.Limit = sluicetest.Limit{N: min(int(d.rate*latency.Seconds())+1, 64), Unit: sluice.InFlight, Hidden: true}
		rows = min(max(int(float64(d.N)/latency.Seconds()*span), 300), maxRows)
	}
	tr.rate, tr.cost, tr.largest = d.rate, cost, largest
	tr.meanwhile = func(*sluicetest.Provider, <-chan struct{}) float64 { return 1 }
	c.Limits = append([]sluicetest.Limit{d.Limit}, d.others...)
	tr.Prompts = Prompts(rng, rows, strings.Fields(languages)...)
	tr.about = fmt.Sprintf("%v, %s of %v, %d spent, phase %.1fs, counts refusals %v, penalty %v, no wait %v, "+
		"charging %d, refund %v, cap %d, latency %v, jitter %v, store %v, %d rows",
		c.Dialect, d.shape, sluice.Limit{N: d.N, Unit: d.Unit, Per: d.Per}, d.Spent, d.Phase.Seconds(), d.CountsRefusals,
		d.Penalty, c.NoRetryAfter, c.Charging, c.Refund, tr.MaxTokens, latency.Round(time.Millisecond), c.Jitter,
		tr.shared, rows)
	tr.network.seed, tr.network.jitter, c.Jitter = c.Seed, c.Jitter, 0
	return tr
}

// draftLimit draws a limit such as a provider with the trial's dialect might have.
func (tr *trial) draftLimit(rng *rand.Rand) *draft {
	c := &tr.Provider
	d := &draft{shape: pick(rng, "bucket", "bucket", "window", "fixed"), rate: logUniform(rng, 3.0/60, 500)}
	d.Per = time.Minute
	switch c.Dialect {
	case sluicetest.Plain, sluicetest.IETF, sluicetest.GitHub:
		d.shape = pick(rng, "bucket", "bucket", "window", "fixed", "anchored", "counter")
		if d.rate >= 2 {
			d.Per = pick(rng, time.Second, time.Second, 10*time.Second, time.Minute)
		}
		c.NoRetryAfter = rng.IntN(2) == 0
		d.CountsRefusals = d.shape != "bucket" && rng.IntN(4) == 0
		if d.shape == "anchored" && d.Per < time.Minute && rng.IntN(2) == 0 {
			d.Penalty = max(10*time.Second, 3*d.Per)
		}
		switch {
		case c.Dialect != sluicetest.Plain:
		case d.Penalty > 0:
			tr.group = penalised
		case rng.IntN(8) == 0:
			tr.group, d.shape = nowhere, "slots"
		default:
			tr.group = nowhere
		}
	case sluicetest.Together:
		d.rate, d.Per = max(d.rate, 2), time.Second
	case sluicetest.OpenRouter:
		d.shape, tr.group = "fixed", inRefusals
	case sluicetest.Gemini:
		d.Unit, tr.group = pick(rng, sluice.Requests, sluice.InputTokens), inRefusals
	case sluicetest.Anthropic, sluicetest.Fireworks:
		d.shape, c.Charging = "bucket", sluicetest.AsGenerated
		d.Unit = pick(rng, sluice.Requests, sluice.InputTokens, sluice.OutputTokens)
	case sluicetest.Groq:
		d.shape, d.Unit = "bucket", pick(rng, sluice.Requests, sluice.Tokens, sluice.Tokens)
		d.addSpare(5_000_000, sluice.Requests, 24*time.Hour)
		if d.Unit == sluice.Requests {
			tr.group = inRefusals
			d.addSpare(d.rate*60*50_000, sluice.Tokens, time.Minute)
		}
	case sluicetest.LiteLLM:
		d.shape, d.Unit = pick(rng, "calendar", "anchored"), pick(rng, sluice.Requests, sluice.Tokens)
		d.PerModel, c.Charging = d.shape == "calendar", sluicetest.AsGenerated
	default:
		d.Unit = pick(rng, sluice.Requests, sluice.Tokens, sluice.Tokens)
		if d.Unit == sluice.Tokens {
			d.addSpare(d.rate*60*20, sluice.Requests, time.Minute)
		}
	}
	return d
}

// costs returns what a typical call takes from a limit, and a size that every call fits into.
func (tr *trial) costs(unit sluice.Unit, sample []string) (typical, largest int) {
	const framing, output = 4, 100
	input := framing
	for _, prompt := range sample {
		input += sluicetest.Tokens(prompt) / len(sample)
	}
	switch {
	case unit == sluice.Requests:
		return 1, 1
	case unit == sluice.InputTokens:
		return input, 5 * input
	case unit == sluice.OutputTokens:
		return output, 10 * output
	case tr.Provider.Refund:
		return input + output, 5*input + tr.MaxTokens
	}
	kept := map[sluicetest.Charging]int{
		sluicetest.PromptPlusCap: input + tr.MaxTokens, sluicetest.LargerOfTwo: max(input, tr.MaxTokens),
		sluicetest.PromptOnly: input, sluicetest.AsGenerated: input + output,
	}
	return kept[tr.Provider.Charging], 5*input + tr.MaxTokens
}
