package job_test

import (
	"cmp"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

func TestSettingsThatCouldNotDoWhatTheySeemToAreRefused(t *testing.T) {
	for words, change := range map[string]func(*rig, *job.Spec){
		"prices of each model": func(r *rig, s *job.Spec) {
			_, dear := r.provider("dear", config{})
			s.Fallbacks = []job.Target{dear}
			r.prices(sluicetest.Price{Input: 1, Output: 1}, 5)
		},
		"cannot hold a {{column}}": func(_ *rig, s *job.Spec) {
			s.Headers = []string{"Idempotency-Key: {{text}}"}
		},
		"are the same for all rows":             func(_ *rig, s *job.Spec) { s.Params = []string{"user={{text}}"} },
		"use `repeat`":                          func(_ *rig, s *job.Spec) { s.Params = []string{"n=5"} },
		"could mean the server at":              func(r *rig, s *job.Spec) { r.check(s.Set("target", "openai/other")) },
		"`pack` cannot be used with `messages`": func(_ *rig, s *job.Spec) { s.Messages, s.Pack = "text", 5 },
	} {
		simulate(t, words, 3, config{}, func(r *rig) {
			change(r, &r.spec)
			r.refused(words)
		})
	}
	simulate(t, "in a retry", 3, config{FailOn: "row 1"}, func(r *rig) {
		r.prices(sluicetest.Price{Input: 1, Output: 1}, 5)
		r.finish(1)
		_, dear := r.provider("dear", config{})
		for words, change := range map[string]func(*job.Spec){
			"prices of each model":     func(s *job.Spec) { s.Targets = []job.Target{dear} },
			"cannot be given `sample`": func(s *job.Spec) { s.Sample = 1 },
		} {
			_, err := job.Retry(r.Context(), r.path("in.db"), "", func(s *job.Spec) error {
				change(s)
				return nil
			}, r.options())
			r.checkSays(fmt.Sprint(err), words)
		}
	})
}

func TestAJobsLimitHoldsBesideATargetsOwn(t *testing.T) {
	simulate(t, "one target", 11, config{}, func(r *rig) {
		_, target := r.provider("own", config{})
		target.Limits = []sluice.Limit{{N: 100, Per: time.Second}}
		r.spec.Provider, r.spec.Model, r.spec.BaseURL, r.spec.Targets = "", "", "", []job.Target{target}
		r.check(r.spec.Set("limit", "5/h"))
		within(r, "time", r.finish(0).Took, 2*time.Hour, 2*time.Hour+5*time.Minute)
	})
}

func TestSecretsGoOnlyWhereTheyAreMeantTo(t *testing.T) {
	const secret = "c2VjcmV0+0123/4567"
	withSecret := func(r *rig) job.Options {
		options := r.options()
		options.Getenv = func(name string) string { return map[string]string{"S": secret, "OPENAI_API_KEY": apiKey}[name] }
		return options
	}
	simulate(t, "to the first target, and no key to a private address", 40, config{}, func(r *rig) {
		var calls atomic.Int64
		_, second := r.provider("second", config{Script: func(c call) reply {
			calls.Add(1)
			equal(r, "parameters", gjson.Get(c.Body, "[top_p,user,api_key]").Raw, "[0.5]")
			equal(r, "has the key", strings.Contains(fmt.Sprint(c.Request.Header), apiKey), false)
			return reply{}
		}})
		second.KeyEnv, r.spec.KeyEnv = "", ""
		r.spec.Targets, r.spec.Params = []job.Target{second}, []string{"top_p=0.5", "user={{env:S}}", "api_key=abcdef123"}
		prospect, err := job.Plan(r.Context(), r.spec, withSecret(r))
		r.check(err)
		equal(r, "addresses", fmt.Sprint(prospect.Addresses),
			"[openai/m at http://m.test openai/second at http://second.test]")
		_, err = job.Run(r.Context(), r.spec, withSecret(r))
		r.check(err)
		within(r, "calls to the second", calls.Load(), 1, 39)
	})
	echoes := config{Script: func(c call) reply {
		escaped := strings.NewReplacer("+", `\u002B`, "/", `\/`).Replace(c.Request.Header.Get("X-Team"))
		return reply{Body: `{"a":"` + escaped + `","b":"` + c.Request.Header.Get("Ocp-Apim-Subscription-Key") + `"}`}
	}}
	simulate(t, "and are not saved from an echo", 1, echoes, func(r *rig) {
		r.spec = job.Spec{Input: r.spec.Input, Store: "memory", URL: "http://m.test/t?q={{text}}"}
		r.spec.Headers = []string{"X-Team: {{env:S}}", "Ocp-Apim-Subscription-Key: 0123456789abcdef"}
		_, err := job.Run(r.Context(), r.spec, withSecret(r))
		r.check(err)
		equal(r, "holds a secret", strings.Contains(r.results()[0].Output, "0123"), false)
	})
}

func TestANullIsNoAnswer(t *testing.T) {
	simulate(t, "extract", 1, config{Script: func(call) reply { return reply{Body: `{"a":null}`} }}, func(r *rig) {
		r.spec = job.Spec{Input: r.spec.Input, Store: "memory", URL: "http://m.test/t?q={{text}}", Extract: "a"}
		r.finish(1)
	})
}

func TestRowsWithNothingInAColumnAreCounted(t *testing.T) {
	simulate(t, "a dry run", 0, config{}, func(r *rig) {
		r.write("in.csv", "text,output\na,\nb,done\nc, \n,\n")
		r.spec.Prompt = "Judge {{output}} for {{text}}"
		prospect, err := job.Plan(r.Context(), r.spec, r.options())
		r.check(err)
		equal(r, "blank", fmt.Sprint(prospect.Blank), "map[output:2]")
	})
}

func TestAConversationIsSentAsItsTurns(t *testing.T) {
	lastTurns := config{Script: func(c call) reply {
		return reply{Text: gjson.Get(c.Body, "messages.#.content").Raw}
	}}
	const rows = `{"chat":[{"role":"user","content":"a"},{"role":"assistant","content":"b"},{"role":"user","content":"c"}]}
{"chat":[{"content":[{"type":"text","text":"a"}],"role":"user"},{"role":"assistant","content":"b"}]}
{"chat":[{"from":"human","value":"a"}]}
`
	for prompt, want := range map[string]string{"": `["a","b","c"]  `, "d": `["a","b","c","d"] ["a","b","d"] `} {
		simulate(t, "with the prompt "+prompt, 0, lastTurns, func(r *rig) {
			r.write("in.jsonl", rows)
			r.spec.Input, r.spec.Messages, r.spec.Prompt = r.path("in.jsonl"), "chat", prompt
			_, err := r.run()
			r.check(err)
			results := r.results()
			equal(r, "outputs", results[0].Output+" "+results[1].Output+" "+results[2].Output, want)
			r.checkSays(results[2].Failure.Message, "turn 1 lacks a role")
		})
	}
}

func TestDetailsAndTheOverheadAddUpToTheBill(t *testing.T) {
	price := sluicetest.Price{Input: 3, Cached: 0.3, Output: 15}
	for name, change := range map[string]func(*job.Spec){
		"live":    func(*job.Spec) {},
		"packs":   func(s *job.Spec) { s.Pack = 7 },
		"batches": func(s *job.Spec) { s.BatchAPI = true },
	} {
		c := config{Dialect: sluicetest.Anthropic, Price: price, Cache: &sluicetest.Cache{}, Batches: &batches{}}
		simulate(t, name, 0, c, func(r *rig) {
			r.setRows(append(numbered(100), "row 3"))
			r.prices(price, 0)
			r.spec.System, r.spec.Fields, r.spec.Details = words(2000), []string{"cost:low|high"}, true
			change(&r.spec)
			summary := r.finish(0)
			tokens, cost := summary.Overhead.Usage.Output, summary.Overhead.Cost
			j, err := job.Open(r.path("in.db"))
			r.check(err)
			defer j.Close()
			for result, err := range j.Results() {
				var row struct {
					Text   string
					Tokens int     `json:"output_tokens"`
					Cost   float64 `json:"sluice_cost"`
				}
				r.check(cmp.Or(err, result.Decode(&row)))
				equal(r, "text", row.Text, r.texts[result.Position-1])
				tokens, cost = tokens+row.Tokens, cost+row.Cost
			}
			equal(r, "output tokens", tokens, summary.Job.OutputTokens)
			within(r, "cost over the bill", cost/r.sim.Spent(), 0.999999, 1.000001)
			equal(r, "has overhead", summary.Overhead.Cost > 1e-9, name == "packs")
		})
	}
}
