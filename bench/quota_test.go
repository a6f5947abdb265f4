package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/sweep"
	"github.com/sluice/sluice/sluicehttp"
	"github.com/sluice/sluice/sluicetest"
)

var chartPath = flag.String("chart", "", "write the chart of TestQuota to this SVG file")

// A contender is a way to keep a job within a quota.
type contender struct {
	name string
	new  func(t *testing.T, j *sweep.Job, provider http.RoundTripper) sweep.Asker
}

var contenders = []contender{
	{"Sluice, told nothing", throughSluice},
	{"x/time/rate, told the limits", throughRate},
	{"semaphore and backoff", throughSemaphore},
	{"official SDK's retries", throughSDK},
}

func throughSluice(t *testing.T, j *sweep.Job, provider http.RoundTripper) sweep.Asker {
	transport := &sluicehttp.Transport{Base: provider, Logger: slog.New(slog.DiscardHandler)}
	t.Cleanup(func() { transport.Close() })
	return j.Post(transport)
}

// peerCallers is the concurrency of the peers that need one chosen.
const peerCallers = 16

// withBackoff retries 429s and 5xx six times, from 1 s doubling to 60 s, with full jitter.
func withBackoff(ask sweep.Asker) sweep.Asker {
	return func(prompt string) (answer string, err error) {
		for attempt := range 7 {
			answer, err = ask(prompt)
			e, ok := errors.AsType[*sweep.StatusError](err)
			if err == nil || ok && e.Status < 500 && e.Status != http.StatusTooManyRequests {
				break
			}
			if attempt < 6 {
				time.Sleep(rand.N(min(time.Second<<attempt, time.Minute)))
			}
		}
		return answer, err
	}
}

func bounded(n int, ask sweep.Asker) sweep.Asker {
	slots := make(chan struct{}, n)
	return func(prompt string) (string, error) {
		slots <- struct{}{}
		defer func() { <-slots }()
		return ask(prompt)
	}
}

// throughRate has a limiter for each true limit. It charges tokens as a quarter
// of the prompt's bytes plus the cap, where the provider keeps that, or else the
// true mean output. It has a bucket's true burst, and paces a window evenly.
func throughRate(_ *testing.T, j *sweep.Job, provider http.RoundTripper) sweep.Asker {
	ask := j.Post(provider)
	for _, limit := range j.Provider.Limits {
		if limit.Unit == sluice.InFlight {
			ask = bounded(limit.N, ask)
			continue
		}
		cost := func(prompt string) int {
			output := (j.Provider.MinOutput + j.Provider.MaxOutput) / 2
			if limit.Unit == sluice.Tokens && !j.Provider.Refund {
				output = j.MaxTokens
			}
			costs := map[sluice.Unit]int{
				sluice.Requests: 1, sluice.OutputTokens: output, sluice.Tokens: len(prompt)/4 + output,
			}
			return costs[limit.Unit]
		}
		burst := max(limit.Burst, 1)
		lim, next := rate.NewLimiter(rate.Limit(float64(limit.N)/limit.Per.Seconds()), burst), ask
		ask = func(prompt string) (string, error) {
			if err := lim.WaitN(context.Background(), cost(prompt)); err != nil {
				return "", err
			}
			return next(prompt)
		}
	}
	return withBackoff(ask)
}

func throughSemaphore(_ *testing.T, j *sweep.Job, provider http.RoundTripper) sweep.Asker {
	return bounded(peerCallers, withBackoff(j.Post(provider)))
}

func throughSDK(_ *testing.T, j *sweep.Job, provider http.RoundTripper) sweep.Asker {
	client := openAIClient(&http.Client{Transport: provider}, "http://localhost")
	return bounded(peerCallers, func(prompt string) (string, error) {
		reply, err := client.Chat.Completions.New(context.Background(), chatParams(prompt, j.MaxTokens))
		if err != nil {
			return "", err
		}
		return reply.RawJSON(), nil
	})
}

type scenario struct {
	name string
	sweep.Job
}

func scenarios() []scenario {
	bucket := func(n int, unit sluice.Unit) sluicetest.Limit {
		return sluicetest.Limit{N: n, Burst: n, Unit: unit, Per: time.Minute}
	}
	daily := sluicetest.Limit{N: 500_000, Burst: 500_000, Per: 24 * time.Hour}
	var all []scenario
	add := func(name string, rows, maxTokens int, c sluicetest.Config, limits ...sluicetest.Limit) {
		c.Limits, c.Jitter, c.MinOutput, c.MaxOutput = limits, 10*time.Millisecond, 20, 180
		c.MinLatency, c.MaxLatency = 400*time.Millisecond, 1200*time.Millisecond
		prompts := sweep.Prompts(rand.New(rand.NewPCG(1, 1)), rows, "english", "english", "korean")
		all = append(all, scenario{name, sweep.Job{Provider: c, Prompts: prompts, MaxTokens: maxTokens, Callers: 2048}})
	}
	add("Tokens, unused cap refunded", 4000, 1024, sluicetest.Config{Dialect: sluicetest.Groq, Refund: true}, daily,
		bucket(250_000, sluice.Tokens))
	add("Tokens, cap kept", 2000, 256, sluicetest.Config{Dialect: sluicetest.Groq}, daily, bucket(200_000, sluice.Tokens))
	add("Output tokens", 3000, 1024, sluicetest.Config{Dialect: sluicetest.Anthropic}, bucket(4000, sluice.Requests),
		bucket(80_000, sluice.OutputTokens))
	add("Requests, large quota", 12_000, 256, sluicetest.Config{Dialect: sluicetest.OpenAI}, bucket(3000, sluice.Requests))
	add("Requests, small quota", 300, 256, sluicetest.Config{Dialect: sluicetest.OpenAI}, bucket(30, sluice.Requests))
	add("Fixed minute, no headers", 2500, 256, sluicetest.Config{Dialect: sluicetest.Gemini},
		sluicetest.Limit{N: 600, Per: time.Minute, Fixed: true})
	// The rest favour the peers: there is little to learn, or no time to.
	add("Steady rate, nothing stated", 2000, 256, sluicetest.Config{NoRetryAfter: true},
		sluicetest.Limit{N: 15, Burst: 15, Per: time.Second})
	add("16 slots, nothing stated", 2000, 256, sluicetest.Config{NoRetryAfter: true},
		sluicetest.Limit{N: peerCallers, Unit: sluice.InFlight})
	add("Short job within the burst", 200, 256, sluicetest.Config{Dialect: sluicetest.OpenAI},
		bucket(3000, sluice.Requests))
	return all
}

// TestQuota compares Sluice with what a Go programmer would otherwise write,
// in fake time. With -v it prints a table.
func TestQuota(t *testing.T) {
	var table strings.Builder
	table.WriteString("\n| Provider |")
	for _, c := range contenders {
		table.WriteString(" " + c.name + " |")
	}
	table.WriteString("\n|---|" + strings.Repeat("---|", len(contenders)))
	all := scenarios()
	results := make([][]sweep.Result, len(all))
	for i, s := range all {
		table.WriteString("\n| " + s.name + " |")
		for _, c := range contenders {
			var r sweep.Result
			synctest.Test(t, func(t *testing.T) {
				p := sluicetest.New(s.Provider)
				var err error
				if r, err = s.Run(p, c.new(t, &s.Job, p)); err != nil {
					t.Fatal(err)
				}
			})
			results[i] = append(results[i], r)
			fmt.Fprintf(&table, " %.1f%% / %.1f%% / %d |", 100*r.Share, 100*r.Refused, r.Lost)
		}
		if ours := results[i][0]; ours.Lost > 0 || ours.Refused > 0.02 || ours.Share < 0.96 && len(s.Prompts) > 200 {
			t.Errorf("%s: Sluice scored %+v", s.name, ours)
		}
	}
	t.Log("share of the ideal throughput / calls refused / rows lost\n" + table.String())
	if *chartPath != "" {
		if err := os.WriteFile(*chartPath, []byte(chart(all, results)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}
