package bench

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/sweep"
	"github.com/sluice/sluice/sluicehttp"
	"github.com/sluice/sluice/sluicetest"
)

var (
	realCells = flag.String("real", "", "run the cells of TestRealLimiters whose names match this; . is all")
	realLong  = flag.Duration("real.longest", 5*time.Minute, "leave out cells whose jobs are longer")
	realTrace = flag.Bool("real.trace", false, "log each refusal")
)

// A cell is one job against one limiter that others wrote.
type cell struct {
	name string
	// limit describes the limiter to the ideal client, and option chooses its variant.
	limit  sluicetest.Limit
	option string
	// span is how long the ideal client needs for the job.
	span time.Duration
	want target

	// The limiter's start function sets these. StartLate, if set, is called just before the job.
	url, key, model string
	startLate       func()
}

// A target is the least share of the ideal throughput, and the largest share of calls refused.
type target struct{ share, refused float64 }

var (
	stated       = target{0.95, 0.01}
	unstated     = target{0.85, 0.03}
	unstatedLong = target{0.95, 0.01} // The job lasts 30 periods or more.
	punished     = target{0.75, 0.03}
)

// mockTokens is what LiteLLM says that each of its mock replies has used.
const mockTokens = 30

func (c *cell) latency() (fastest, slowest time.Duration) {
	if c.limit.Unit == sluice.InFlight {
		return 100 * time.Millisecond, 700 * time.Millisecond
	}
	return 50 * time.Millisecond, 50 * time.Millisecond
}

func (c *cell) String() string {
	limit := sluice.Limit{N: c.limit.N, Unit: c.limit.Unit, Per: c.limit.Per}
	return fmt.Sprintf("%s | %v | %v", c.name, limit, c.span)
}

// threeSizes returns cells for 20 a second, 100 in 10 s and 300 a minute.
func threeSizes(name, option string, shape sluicetest.Limit, want target) (cells []*cell) {
	for _, size := range []struct {
		n         int
		per, span time.Duration
	}{
		{20, time.Second, 40 * time.Second},
		{100, 10 * time.Second, 40 * time.Second},
		{300, time.Minute, 2 * time.Minute},
	} {
		c := &cell{name: name, option: option, limit: shape, span: size.span, want: want}
		c.limit.N, c.limit.Per = size.n, size.per
		if shape.Burst > 0 {
			c.limit.Burst = size.n
		}
		if want == unstated && size.span >= 30*size.per {
			c.want = unstatedLong
		}
		cells = append(cells, c)
	}
	return cells
}

// A program runs the limiters of some cells.
type program struct {
	name  string
	start func(*testing.T, []*cell)
	cells []*cell
}

func programs() []program {
	type limit = sluicetest.Limit
	const second, minute, short = time.Second, time.Minute, 40 * time.Second
	anchored, counter := limit{Fixed: true, Anchored: true}, limit{Fixed: true, Weighted: true}
	countsRefusals := limit{Fixed: true, Weighted: true, CountsRefusals: true}
	one := func(name, option string, l limit, span time.Duration, want target) []*cell {
		return []*cell{{name: name, option: option, limit: l, span: span, want: want}}
	}
	var express []*cell
	for _, style := range []string{"legacy", "draft-6", "draft-7", "draft-8"} {
		express = append(express, threeSizes("express-rate-limit, "+style+" headers", style, anchored, stated)...)
	}
	return []program{
		{"node", startNode, slices.Concat(express,
			threeSizes("rate-limiter-flexible, bare 429", "", anchored, unstated),
			one("rate-limiter-flexible, blocks 10 s", "",
				limit{N: 20, Per: second, Fixed: true, Anchored: true, Penalty: 10 * second}, 5*minute, punished),
			one("rate-limiter-flexible, blocks 30 s, headers", "legacy",
				limit{N: 100, Per: 10 * second, Fixed: true, Anchored: true, Penalty: 30 * second}, short, stated))},
		{"httprate", startHTTPRate, threeSizes("go-chi/httprate", "", counter, stated)},
		{"haproxy", startHAProxy, slices.Concat(
			threeSizes("HAProxy, counts refusals", "http_req_rate", countsRefusals, unstated),
			threeSizes("HAProxy, counts accepted calls", "gpc0_rate", counter, unstated))},
		{"nginx", startNginx, slices.Concat(
			one("nginx, no burst", "", limit{N: 20, Per: second, Burst: 1}, short, unstated),
			one("nginx, no burst", "", limit{N: 50, Per: second, Burst: 1}, short, unstated),
			one("nginx, burst 10", "burst=10 nodelay", limit{N: 50, Per: second, Burst: 11}, short, unstatedLong))},
		{"traefik", startTraefik, slices.Concat(
			one("Traefik rateLimit, no burst", "", limit{N: 20, Per: second, Burst: 1}, short, unstated),
			threeSizes("Traefik rateLimit", "", limit{Burst: 1}, unstated),
			one("Traefik inFlightReq", "", limit{N: 2, Unit: sluice.InFlight}, short, unstated))},
		{"litellm", startLiteLLM, slices.Concat(
			one("LiteLLM, a model's limit", "rpm", limit{N: 120, Per: minute, Fixed: true, PerModel: true}, 2*minute, stated),
			one("LiteLLM, a model's limit", "tpm",
				limit{N: 120 * mockTokens, Unit: sluice.Tokens, Per: minute, Fixed: true, PerModel: true}, 2*minute, stated),
			one("LiteLLM, a key's limit", "rpm_limit",
				limit{N: 120, Per: minute, Fixed: true, Anchored: true}, 2*minute, stated),
			one("LiteLLM, a key's limit", "tpm_limit",
				limit{N: 120 * mockTokens, Unit: sluice.Tokens, Per: minute, Fixed: true, Anchored: true}, 2*minute, stated),
			one("LiteLLM, a key's limit", "max_parallel_requests", limit{N: 2, Unit: sluice.InFlight}, short, stated))},
	}
}

// TestRealLimiters runs Sluice, told nothing, against limiters that others wrote. All the cells run at once.
func TestRealLimiters(t *testing.T) {
	if *realCells == "" {
		t.Skip("it takes six minutes of real time: run it with -real .")
	}
	chosen := regexp.MustCompile(*realCells)
	var started, done sync.WaitGroup
	var all []*cell
	var results sync.Map
	everyProgram := programs()
	started.Add(len(everyProgram))
	for _, p := range everyProgram {
		cells := slices.DeleteFunc(p.cells,
			func(c *cell) bool { return !chosen.MatchString(c.String()) || c.span > *realLong })
		all = append(all, cells...)
		done.Go(func() {
			ready := sync.OnceFunc(started.Done)
			defer ready()
			if len(cells) == 0 {
				return
			}
			t.Run(p.name, func(t *testing.T) {
				p.start(t, cells)
				ready()
				started.Wait() // A program that is starting would take the processor from the others' jobs.
				var jobs sync.WaitGroup
				for _, c := range cells {
					jobs.Go(func() { results.Store(c, c.run(t)) })
				}
				jobs.Wait()
			})
		})
	}
	done.Wait()

	var table strings.Builder
	table.WriteString("\n| Limiter | Limit | Job | Share of ideal | Refused |\n|---|---|---|---|---|")
	for _, c := range all {
		stored, ran := results.Load(c)
		if !ran {
			continue
		}
		r := stored.(sweep.Result)
		fmt.Fprintf(&table, "\n| %v | %.1f%% | %.1f%% |", c, 100*r.Share, 100*r.Refused)
		if r.Lost > 0 || r.Share < c.want.share || r.Refused > c.want.refused {
			fmt.Fprintf(&table, " missed %+v, lost %d", c.want, r.Lost)
			t.Fail()
		}
	}
	t.Log(table.String())
}

// plan returns how many calls the ideal client makes within the cell's span, and how long it takes for them.
func (c *cell) plan(t *testing.T) (rows int, ideal time.Duration) {
	config := sluicetest.Config{Limits: []sluicetest.Limit{c.limit}}
	config.MinLatency, config.MaxLatency = c.latency()
	limit := &config.Limits[0]
	if limit.Unit == sluice.Tokens {
		limit.Unit, limit.N = sluice.Requests, limit.N/mockTokens
	}
	if limit.PerModel { // LiteLLM counts these by the minutes of its clock.
		limit.Phase = time.Since(time.Now().Truncate(time.Minute))
	}
	if c.model != "" { // Its mock replies all take the same time.
		config.MaxLatency = config.MinLatency
	}
	prompts := make([]string, 4096)
	for i := range prompts {
		prompts[i] = fmt.Sprint(i)
	}
	timeFor := func(rows int) time.Duration {
		took, err := sluicetest.New(config).Ideal(model, 0, prompts[:rows])
		if err != nil {
			t.Error(err)
		}
		return took
	}
	rows = sort.Search(len(prompts), func(rows int) bool { return timeFor(rows) > c.span+config.MaxLatency }) - 1
	return rows, timeFor(rows)
}

// run offers all of the job at once to a new transport. It gives up after one and a half spans.
func (c *cell) run(t *testing.T) sweep.Result {
	time.Sleep(rand.N(30 * time.Second)) // Bursts that fall together would stall each other on a small machine.
	rows, ideal := c.plan(t)
	if c.startLate != nil {
		c.startLate()
	}
	start := time.Now()
	var calls, refused, served atomic.Int64
	transport := &sluicehttp.Transport{Logger: slog.New(slog.DiscardHandler), Observe: func(e sluicehttp.Event) {
		if e.Sent {
			calls.Add(1)
		}
		if e.Sent && e.Status == http.StatusTooManyRequests {
			refused.Add(1)
			if *realTrace {
				t.Logf("%v: refused at %v, after %d answers", c, time.Since(start).Round(time.Millisecond), served.Load())
			}
		}
	}}
	defer transport.Close()
	ctx, stop := context.WithTimeout(t.Context(), c.span*3/2)
	defer stop()
	var wg sync.WaitGroup
	var lost atomic.Int64
	for range rows {
		wg.Go(func() {
			switch {
			case c.ask(ctx, transport):
				served.Add(1)
			case ctx.Err() == nil:
				lost.Add(1)
			}
		})
	}
	wg.Wait()
	return sweep.Result{
		Share:   ideal.Seconds() / time.Since(start).Seconds() * float64(served.Load()) / float64(rows),
		Refused: float64(refused.Load()) / float64(calls.Load()),
		Lost:    int(lost.Load()),
	}
}

func (c *cell) ask(ctx context.Context, transport http.RoundTripper) (served bool) {
	body := fmt.Sprintf(`{"model":%q,"max_tokens":20,"messages":[{"role":"user","content":"Is %d a prime?"}]}`,
		cmp.Or(c.model, model), rand.Int32())
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, c.url+"/v1/chat/completions", strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+cmp.Or(c.key, "none"))
	req.Header.Set("Content-Type", "application/json")
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err == nil && resp.StatusCode == http.StatusOK
}
