package bench

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
	sluicejob "github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

const (
	gainRows = 2000
	// plainCap is the ideal client's cap. It leaves room for an occasional long answer.
	plainCap = 1024
)

// A gainCase is one job under one quota.
type gainCase struct {
	name     string
	provider string
	config   sluicetest.Config
	// instructions and text are the words that all rows share, and that each has of its own.
	instructions, text int
	// packed says that the answers are labels, and that the job asks for packs.
	packed bool
	// least is how many times the ideal client's rows Sluice must get.
	least float64
}

// emptyBucket starts nearly spent, so that a job shows the steady rate and not a burst.
func emptyBucket(n int, unit sluice.Unit) []sluicetest.Limit {
	return []sluicetest.Limit{{N: n, Burst: n, Unit: unit, Per: time.Minute, Spent: n * 9 / 10}}
}

var gainCases = []gainCase{
	{"Labels, 60 requests a minute", "openai",
		sluicetest.Config{Dialect: sluicetest.OpenAI, Limits: emptyBucket(60, sluice.Requests)}, 60, 20, true, 10},
	{"Labels with long instructions, 30k tokens a minute", "groq",
		sluicetest.Config{Dialect: sluicetest.Groq, Limits: emptyBucket(30_000, sluice.Tokens), Refund: true},
		1200, 20, true, 7},
	{"Long instructions that the provider can cache", "anthropic", sluicetest.Config{
		Dialect: sluicetest.Anthropic, Limits: emptyBucket(50_000, sluice.InputTokens), Cache: &sluicetest.Cache{},
	}, 1500, 60, false, 12},
	{"Short answers, where the cap is charged", "openai", sluicetest.Config{
		Dialect: sluicetest.OpenAI, Limits: emptyBucket(60_000, sluice.Tokens), MinOutput: 20, MaxOutput: 60,
	}, 20, 60, false, 5},
	{"Long rows and answers, 100k tokens a minute", "groq", sluicetest.Config{
		Dialect: sluicetest.Groq, Limits: emptyBucket(100_000, sluice.Tokens), Refund: true, MinOutput: 200, MaxOutput: 600,
	}, 20, 600, false, 0.97},
	{"Free text, not packed, 60 requests a minute", "openai", sluicetest.Config{
		Dialect: sluicetest.OpenAI, Limits: emptyBucket(60, sluice.Requests), MinOutput: 50, MaxOutput: 300,
	}, 60, 20, false, 0.97},
}

func (c *gainCase) newProvider() *sluicetest.Provider {
	config := c.config
	config.MinLatency, config.MaxLatency = 800*time.Millisecond, 2400*time.Millisecond
	return sluicetest.New(config)
}

func (c *gainCase) shared() string {
	return strings.Repeat("Mind the rule. ", c.instructions/3) + "Row: "
}

func (c *gainCase) rows() (texts []string) {
	for i := range gainRows {
		texts = append(texts, fmt.Sprint(i, strings.Repeat(" some more words", c.text/6+i%(c.text/3))))
	}
	return texts
}

// run returns the time that Sluice takes for the job.
func (c *gainCase) run(t *testing.T) time.Duration {
	input := filepath.Join(t.TempDir(), "rows.csv")
	if err := os.WriteFile(input, []byte("text\n"+strings.Join(c.rows(), "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	spec := sluicejob.Spec{
		Input: input, Out: input + ".jsonl", Store: "memory",
		Provider: c.provider, BaseURL: "http://localhost", Model: "m", Prompt: c.shared() + "{{text}}",
	}
	if c.packed {
		spec.Pack, spec.Fields = sluicejob.AutoPack, []string{"label:a|b|c|d"}
	}
	summary, err := sluicejob.Run(t.Context(), spec, sluicejob.Options{
		Base: c.newProvider(), Logger: slog.New(slog.DiscardHandler), Getenv: func(string) string { return "" },
	})
	if err != nil || summary.Job.Answered != gainRows {
		t.Fatalf("%v, %+v", err, summary)
	}
	return summary.Took
}

func TestGainOverOneCallARow(t *testing.T) {
	for _, c := range gainCases {
		synctest.Test(t, func(t *testing.T) {
			var prompts []string
			for _, text := range c.rows() {
				prompts = append(prompts, c.shared()+text)
			}
			ideal, err := c.newProvider().Ideal("m", plainCap, prompts)
			if err != nil {
				t.Fatal(err)
			}
			gain := ideal.Seconds() / c.run(t).Seconds()
			fmt.Printf("| %s | %.1fx |\n", c.name, gain)
			if gain < c.least {
				t.Errorf("%s: %.2f times the ideal client's rows, want %v", c.name, gain, c.least)
			}
		})
	}
}
