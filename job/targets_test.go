package job_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

// spentBucket starts empty, so that a job's rate can be compared with the limit's.
func spentBucket(n int, unit sluice.Unit) []sluicetest.Limit {
	return []sluicetest.Limit{{N: n, Unit: unit, Per: time.Minute, Burst: n, Spent: n}}
}

func TestUnlikeTargetsGiveTheSumOfTheirQuotas(t *testing.T) {
	const minutes, rowTokens = 20, 7 // A numbered row from 1,000 on, with its message, has 7 tokens.
	targets := []struct {
		config
		perMinute int
	}{
		{config{Dialect: sluicetest.OpenAI, Limits: spentBucket(20, sluice.Requests)}, 20},
		{config{Dialect: sluicetest.Anthropic, Limits: spentBucket(10, sluice.Requests), MinLatency: 5 * time.Second}, 10},
		{config{Dialect: sluicetest.Gemini, Limits: spentBucket(8, sluice.Requests)}, 8},
		{config{Dialect: sluicetest.Anthropic, Limits: spentBucket(12*rowTokens, sluice.InputTokens)}, 12},
		{config{Dialect: sluicetest.Cerebras, Limits: spentBucket(10, sluice.Requests)}, 10},
		{config{Dialect: sluicetest.Groq, Limits: spentBucket(5, sluice.Requests)}, 5},
		{config{Slots: 2, MinLatency: 10 * time.Second}, 12},
		{config{Dialect: sluicetest.Azure, Limits: spentBucket(30, sluice.Requests)}, 30},
	}
	for _, n := range []int{2, 4, 8} {
		simulate(t, fmt.Sprint(n, " targets"), 0, targets[0].config, func(r *rig) {
			perMinute, sims := targets[0].perMinute, []*sluicetest.Provider{r.sim}
			for i, t := range targets[1:n] {
				sim, target := r.provider(fmt.Sprint("m", i), t.config)
				r.spec.Targets, sims = append(r.spec.Targets, target), append(sims, sim)
				perMinute += t.perMinute
			}
			r.setRows(numbered(1000 + minutes*perMinute)[1000:])
			r.writeOnce()
			summary := r.finish(0)
			r.checkAnswers(r.sim.Answer)
			within(r, "share of the sum", float64(minutes*time.Minute)/float64(summary.Took), 0.98, 1.01)
			refused := 0
			for i, sim := range sims {
				equal(r, "answers of "+summary.Targets[i].Name, summary.Targets[i].Answers, sim.Stats().Served)
				refused += sim.Stats().Refused
			}
			within(r, "refusals", refused, 0, len(r.texts)/20)
		})
	}
}

const noCredit = `{"error":{"message":"You have run out of credit.","code":"insufficient_quota"}}`

// troubles are the ways in which a provider serves nothing.
var troubles = map[string]config{
	"down":          {Outages: []sluicetest.Outage{{For: 100 * day}}},
	"failing":       {Faults: map[sluicetest.Fault]float64{sluicetest.ServerError: 1}},
	"out of credit": {Script: func(call) reply { return reply{Status: 429, Body: noCredit} }},
	"a wrong key":   {Key: "another"},
	"spent for the day": {
		Dialect: sluicetest.Groq, Limits: []sluicetest.Limit{{N: 5, Per: day, Spent: 5}},
	},
}

func TestATargetInTroubleHoldsUpNoRow(t *testing.T) {
	for name, trouble := range troubles {
		for _, role := range []string{"target", "fallback"} {
			simulate(t, name+" beside a "+role, 200, trouble, func(r *rig) {
				_, other := r.provider("other", config{Dialect: sluicetest.Anthropic})
				r.check(r.spec.Set(role, other.Provider+"/other="+other.BaseURL))
				r.spec.Attempts = 1
				summary := r.finish(0)
				r.checkAnswers(r.sim.Answer)
				within(r, "time", summary.Took, 0, time.Minute)
				first := summary.Targets[0]
				equal(r, "the trouble is named", first.Stopped != "" || first.Message != "", true)
				equal(r, "who answered", r.results()[0].Target, "anthropic/other")
			})
		}
	}
}

func TestAFallbackGetsOnlyWhatTheOthersCannotDo(t *testing.T) {
	c := config{
		Dialect: sluicetest.OpenAI, Limits: spentBucket(60, sluice.Requests), Model: sluicetest.Model{Context: 190},
		Script: func(c call) reply {
			return map[string]reply{
				"row 20": {Text: "No JSON"},
				"row 30": {Body: `{"choices":[{"message":{"refusal":"I cannot"},"finish_reason":"stop"}]}`},
			}[c.Prompt]
		},
	}
	simulate(t, "too long, invalid and refused", 100, c, func(r *rig) {
		r.texts[10] = words(200)
		r.setRows(r.texts)
		fallback, target := r.provider("large", config{Dialect: sluicetest.Gemini})
		r.spec.Fallbacks, r.spec.Fields = []job.Target{target}, moodFields
		r.finish(0)
		r.checkAnswers(r.moodAnswer)
		equal(r, "calls to the fallback", fallback.Stats().Calls, 3)
		equal(r, "attempts before it", r.sent("row 20"), sameAnswerCalls)
	})
	outage := config{
		Dialect: sluicetest.OpenAI, Limits: spentBucket(60, sluice.Requests),
		Outages: []sluicetest.Outage{{From: time.Minute, For: 2 * time.Minute}},
	}
	simulate(t, "an outage that ends", 600, outage, func(r *rig) {
		fallback, target := r.provider("spare", config{Slots: 1, MinLatency: time.Second})
		r.spec.Fallbacks, r.spec.Attempts = []job.Target{target}, 1
		r.finish(0)
		within(r, "rows of the fallback, at one a second", fallback.Stats().Served, 90, 170)
	})
}

func TestOneBudgetCoversTargetsOfUnlikePrices(t *testing.T) {
	cheap, dear := sluicetest.Price{Input: 1, Output: 10}, sluicetest.Price{Input: 10, Output: 100}
	simulate(t, "two targets", 2000, config{Price: cheap, MinOutput: 99}, func(r *rig) {
		second, target := r.provider("dear", config{Dialect: sluicetest.Anthropic, Price: dear, MinOutput: 99})
		target.PriceIn, target.PriceOut = &dear.Input, &dear.Output
		r.spec.Targets, r.spec.MaxTokens = []job.Target{target}, 100
		r.prices(cheap, 1)
		summary, _ := stop[*batch.BudgetError](r)
		billed := r.sim.Spent() + second.Spent()
		within(r, "billed", billed, 0.95, 1+rounding)
		within(r, "on record", summary.Spent, billed-rounding, billed+rounding)
		equal(r, "both were used", min(r.sim.Spent(), second.Spent()) > 0, true)
	})
}

func TestTargetsComeAndGoWithoutOutdatingAnswers(t *testing.T) {
	simulate(t, "added, then removed", 20, config{Model: sluicetest.Model{Context: 100}}, func(r *rig) {
		r.texts[3] = words(200)
		r.setRows(r.texts)
		r.finish(1)
		large, target := r.provider("large", config{Dialect: sluicetest.Anthropic})
		elsewhere := func(s *job.Spec) error {
			s.Targets = []job.Target{target}
			return nil
		}
		_, err := job.Retry(r.Context(), r.path("in.db"), "too-long", elsewhere, r.options())
		r.check(err)
		equal(r, "answers of each", fmt.Sprint(r.sim.Stats().Served, large.Stats().Calls), "19 1")
		equal(r, "calls without the target", r.finish(0).Run.Sent, 0)

		j, err := job.Open(r.path("in.db"))
		r.check(err)
		defer j.Close()
		var table strings.Builder
		_, err = j.Export(r.Context(), job.ExportOptions{Writer: &table})
		r.check(err)
		equal(r, "rows that name the large model", strings.Count(table.String(), `"model":"anthropic/large"`), 1)
	})
	simulate(t, "removed by a retry", 20, config{}, func(r *rig) {
		second, target := r.provider("second", config{})
		r.spec.Targets = []job.Target{target}
		r.finish(0)
		before := second.Stats().Calls
		withoutTargets := func(s *job.Spec) error {
			s.Targets = nil
			return nil
		}
		summary, err := job.Retry(r.Context(), r.path("in.db"), job.EveryRow, withoutTargets, r.options())
		r.check(err)
		equal(r, "answers", summary.Run.Answers, 20)
		equal(r, "calls to the target that was removed", second.Stats().Calls-before, 0)
	})
}
