package job_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/sluicetest"
)

// rounding is the error to allow in a sum of money.
const rounding = 1e-9

var usualPrice = sluicetest.Price{Input: 100, Cached: 10, Output: 500}

func TestTheBudgetHoldsWhenBilledRepliesAreLost(t *testing.T) {
	for _, fault := range []sluicetest.Fault{
		sluicetest.BilledTimeout, sluicetest.BilledHalfBody, sluicetest.BilledDropped,
	} {
		// Only output is priced and every answer fills its cap, so the budget has no slack.
		c := config{MinOutput: 99, Price: sluicetest.Price{Output: 50}, Faults: map[sluicetest.Fault]float64{fault: 0.5}}
		simulate(t, fmt.Sprint("fault ", fault), 1000, c, func(r *rig) {
			r.prices(c.Price, 1)
			r.spec.MaxTokens = 100
			summary, _ := stop[*batch.BudgetError](r)
			within(r, "billed", r.sim.Spent(), 0.8, 1+rounding)
			within(r, "on record", summary.Spent, r.sim.Spent()-rounding, 1+rounding)
			within(r, "possibly billed", summary.Job.Abandoned, r.sim.Stats().Failed, r.sim.Stats().Failed)
		})
	}
}

func TestTheBudgetHoldsAndIsUsedWithAChosenCap(t *testing.T) {
	c := config{Price: usualPrice, Model: sluicetest.Model{MinReasoning: 100, MaxReasoning: 3000}}
	simulate(t, "a model that reasons", 500, c, func(r *rig) {
		r.prices(c.Price, 50)
		summary, _ := stop[*batch.BudgetError](r)
		within(r, "billed", r.sim.Spent(), 45, 50+rounding)
		within(r, "error of the record", math.Abs(summary.Spent-r.sim.Spent()), 0, rounding)
	})
}

func TestTheChosenCapComesDownWhereItIsCharged(t *testing.T) {
	const rows, perMinute = 1500, 30_000
	c := config{
		Dialect: sluicetest.Groq, MinOutput: 20, MaxOutput: 80,
		Limits: []sluicetest.Limit{bucket(perMinute, sluice.Tokens, time.Minute)},
	}
	simulate(t, "short answers", rows, c, func(r *rig) {
		r.writeOnce()
		took := r.finish(0).Took
		r.checkAnswers(r.sim.Answer)
		plain, err := r.sim.Ideal("m", 1024, r.texts)
		r.check(err)
		within(r, "gain over a cap of 1,024", float64(plain)/float64(took), 5, math.Inf(1))
		within(r, "calls that were paid for", len(r.sim.Bills()), rows, rows*103/100)
	})
}

func TestSharedTextIsCachedInEachProvidersWay(t *testing.T) {
	const rows, shared = 100, 3000
	for name, c := range map[string]config{
		"Anthropic":               {Dialect: sluicetest.Anthropic, Cache: &sluicetest.Cache{}},
		"OpenAI":                  {Dialect: sluicetest.OpenAI, Cache: &sluicetest.Cache{}},
		"OpenAI with breakpoints": {Dialect: sluicetest.OpenAI, Cache: &sluicetest.Cache{Breakpoints: true}},
		"Gemini":                  {Dialect: sluicetest.Gemini, Cache: &sluicetest.Cache{}},
		"Groq":                    {Dialect: sluicetest.Groq, Cache: &sluicetest.Cache{}},
		"Mistral":                 {Dialect: sluicetest.Mistral, Cache: &sluicetest.Cache{}},
	} {
		c.Price = usualPrice
		for _, where := range []string{"system", "prompt"} {
			simulate(t, name+" in the "+where, rows, c, func(r *rig) {
				if c.Cache.Breakpoints {
					r.useOpenAI("gpt-5.6")
				} else if c.Dialect == sluicetest.OpenAI {
					r.useOpenAI("gpt-4.1")
				}
				prefix := ""
				if where == "system" {
					r.spec.System = words(shared)
				} else {
					prefix = words(shared) + "\n"
				}
				r.spec.Prompt = prefix + "{{text}}"
				r.prices(c.Price, 0)
				summary, stats := r.finish(0), r.sim.Stats()
				r.checkAnswers(func(text string) string { return r.sim.Answer(prefix + text) })
				within(r, "share of the shared text that was read", float64(stats.CacheRead)/(rows*shared), 0.96, 1)
				within(r, "tokens written at a surcharge", stats.CacheWritten, 0, shared+10)
				equal(r, "cached tokens", summary.Run.CachedTokens, stats.CacheRead)
				within(r, "error of the cost", math.Abs(summary.Spent-r.sim.Spent()), 0, rounding)
			})
		}
	}
}

// useOpenAI puts the simulated provider where OpenAI's own is, for what is sent only there.
func (r *rig) useOpenAI(model string) {
	r.hosts["api.openai.com"] = r.sim
	r.spec.BaseURL, r.spec.Model = "", model
}

func TestNoWriteIsPaidForThatWillNeverBeRead(t *testing.T) {
	c := config{Dialect: sluicetest.OpenAI, Cache: &sluicetest.Cache{Breakpoints: true}}
	simulate(t, "long rows that share nothing", 20, c, func(r *rig) {
		r.useOpenAI("gpt-5.6")
		r.spec.Prompt = "{{text}} " + words(2000)
		r.finish(0)
		equal(r, "tokens written", r.sim.Stats().CacheWritten, 0)
	})
	c = config{Dialect: sluicetest.Anthropic, Cache: &sluicetest.Cache{}}
	simulate(t, "one row", 1, c, func(r *rig) {
		r.spec.System = words(2000)
		r.finish(0)
		equal(r, "tokens written", r.sim.Stats().CacheWritten, 0)
	})
}

func TestCachedReadsLeaveTheQuotaForMoreRows(t *testing.T) {
	const rows, shared, perMinute = 600, 3000, 30_000
	c := config{
		Dialect: sluicetest.Anthropic, Cache: &sluicetest.Cache{},
		Limits: []sluicetest.Limit{bucket(perMinute, sluice.InputTokens, time.Minute)},
	}
	simulate(t, "Anthropic", rows, c, func(r *rig) {
		r.spec.System, r.spec.Prompt = words(shared), "{{text}} "+strings.ToUpper(words(100))
		uncached := rows * shared * time.Minute / perMinute
		within(r, "gain", float64(uncached)/float64(r.finish(0).Took), 12, math.Inf(1))
		within(r, "refusals", r.sim.Stats().Refused, 0, rows/20)
	})
}
