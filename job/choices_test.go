package job_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

// refusing returns a script that turns away the calls which have a fault, in words that mean nothing.
func refusing(status int, hasFault func(call) bool) func(call) reply {
	return func(c call) reply {
		if hasFault(c) {
			return reply{Status: status, Body: `{"error":{"message":"The heron declines."}}`}
		}
		return reply{}
	}
}

func mentioning(word string) func(call) bool {
	return func(c call) bool { return strings.Contains(c.Body, word) }
}

func TestNoChoiceOfSluicesCostsARow(t *testing.T) {
	const rows, mostRefused = 150, 110 // Each of the first 16 calls may be refused three times.
	for seed := range uint64(72) {
		random := rand.New(rand.NewPCG(seed, 20))
		status := []int{400, 402, 413, 422, 429, 500}[seed%6]
		highestCap, largestGroup := 300+random.IntN(6000), 2+random.IntN(20)
		faults := map[string]func(call) bool{
			"cap":    func(c call) bool { return c.MaxTokens > highestCap },
			"schema": mentioning(`"schema":`),
			"marks":  mentioning("cache_control"),
			"group":  func(c call) bool { return len(c.Rows) > largestGroup },
		}
		chosen := []string{[]string{"cap", "schema", "marks", "group"}[seed/6%4]}
		if seed >= 48 {
			chosen = append(chosen, []string{"cap", "schema"}[random.IntN(2)])
		}
		var refused, bought atomic.Int64
		script := refusing(status, func(c call) bool {
			if slices.ContainsFunc(chosen, func(name string) bool { return faults[name](c) }) {
				refused.Add(1)
				return true
			}
			if strings.Contains(c.Prompt, "row ") {
				bought.Add(int64(max(len(c.Rows), 1)))
			}
			return false
		})
		c := config{Seed: seed, Script: script, Cache: &sluicetest.Cache{}}
		if chosen[0] == "marks" {
			c.Dialect = sluicetest.Anthropic
		}
		simulate(t, fmt.Sprint(seed, " ", status, " ", chosen), rows, c, func(r *rig) {
			r.writeOnce()
			r.spec.System, r.spec.Fields = words(2000), []string{"why:text"}
			if chosen[0] == "group" && seed < 24 {
				r.spec.System, r.spec.Fields, r.spec.Prompt, r.spec.Embed = "", nil, "", "{{text}}"
			} else if chosen[0] == "group" {
				r.spec.Pack = 25
			}
			within(r, "time", r.finish(0).Took, 0, time.Hour)
			within(r, "calls that were refused", refused.Load(), 1, mostRefused)
			// The simulated model does not understand the one pack that is tried without a system prompt.
			within(r, "rows that were bought", bought.Load(), rows, rows+int64(min(r.spec.Pack, 1)))
		})
	}
}

func TestABadRowChangesNothingAboutTheJob(t *testing.T) {
	c := config{Dialect: sluicetest.Anthropic, Cache: &sluicetest.Cache{}}
	for _, bad := range []int{1, 3} {
		c.Script = refusing(400, func(c call) bool {
			return slices.ContainsFunc(numbered(bad), func(row string) bool { return strings.HasSuffix(c.Prompt, row) })
		})
		simulate(t, fmt.Sprint(bad, " at the start"), 50, c, func(r *rig) {
			r.spec.System = words(2000)
			summary := r.finish(bad)
			within(r, "calls", summary.Run.Sent, 50, 50+8)
			within(r, "share of the input from the cache", 100*summary.Run.CachedTokens/summary.Run.InputTokens, 90, 100)
		})
	}
}

// capCharged is a provider on which the chosen cap comes down.
func capCharged(model sluicetest.Model, script func(call) reply) config {
	return config{
		Dialect: sluicetest.OpenAI, Model: model, Script: script,
		Limits: []sluicetest.Limit{bucket(30_000, sluice.Tokens, time.Minute)},
	}
}

func TestAnAnswerThatOutgrowsALoweredCapIsAskedAgainHoweverThatIsReported(t *testing.T) {
	const length = 400
	isLong := func(row int) bool { return row > 100 && row%50 == 0 }
	answer := func(prompt string) string {
		if isLong(rowNumber(prompt)) {
			return words(length)
		}
		return "short"
	}
	for name, report := range map[string]reply{
		"as a normal end":   {FinishReason: "stop"},
		"as a bad request":  {Status: 400, Body: `{"error":{"message":"Could not finish the message."}}`},
		"as invalid output": {Status: 400, Body: `{"error":{"code":"json_validate_failed","failed_generation":""}}`},
	} {
		var cutOff atomic.Int64
		script := func(c call) reply {
			if isLong(rowNumber(c.Prompt)) && c.MaxTokens < length {
				cutOff.Add(1)
				return report
			}
			return reply{}
		}
		simulate(t, name, 400, capCharged(sluicetest.Model{Answer: answer}, script), func(r *rig) {
			r.writeOnce()
			r.spec.Attempts = 1
			r.finish(0)
			r.checkAnswers(answer)
			within(r, "answers that were cut off", cutOff.Load(), 1, 10)
		})
	}
}

func TestACallThatIsLargerThanTheWholeLimitIsMadeSmaller(t *testing.T) {
	for _, wait := range []string{"", "86400"} {
		script := func(c call) reply {
			if c.MaxTokens+len(c.Prompt)/4 <= 8000 {
				return reply{}
			}
			return reply{Status: 429, Body: `{"error":{"message":"No."}}`, Header: http.Header{"Retry-After": {wait}}}
		}
		simulate(t, "a cap, told to wait "+wait, 100, config{Script: script}, func(r *rig) {
			within(r, "time", r.finish(0).Took, 0, 4*time.Minute)
		})
		simulate(t, "a group, told to wait "+wait, 100, config{Script: script}, func(r *rig) {
			for i := range r.texts {
				r.texts[i] += " " + words(200)
			}
			r.setRows(r.texts)
			r.spec.Prompt, r.spec.Embed = "", "{{text}}"
			within(r, "time", r.finish(0).Took, 0, 4*time.Minute)
		})
	}
}

func TestALongPromptGetsACapThatFitsBesideIt(t *testing.T) {
	const context = 10_000
	script := func(c call) reply {
		if len(c.Prompt)/4+c.MaxTokens > context {
			return reply{Status: 400, Body: `{"error":{"message":"That is more than the context length."}}`}
		}
		return reply{}
	}
	simulate(t, "long and too long rows", 200, config{Script: script}, func(r *rig) {
		for i := 100; i < 200; i++ {
			r.texts[i] += " " + words(7000+i%2*3000)
		}
		r.setRows(r.texts)
		r.finish(50)
		within(r, "refusals", r.sim.Stats().Failed, 50, 150)
	})
}

func TestARowThatIsTooLongIsNotAskedAgainIfItsCapHasHadRoom(t *testing.T) {
	script := func(c call) (r reply) {
		if strings.Contains(c.Prompt, "row 137") {
			r = reply{Status: 400, Body: `{"error":{"message":"Too long.","code":"context_length_exceeded"}}`}
		}
		return r
	}
	simulate(t, "longer rows are accepted", 138, config{Script: script}, func(r *rig) {
		for i := range 137 {
			r.texts[i] += " " + words(200)
		}
		r.setRows(r.texts)
		r.finish(1)
		equal(r, "calls for it", r.sent("row 137"), 1)
	})
}

func TestAModelThatRamblesIsCutShortAndOneThatReasonsIsNot(t *testing.T) {
	var highestCap atomic.Int64
	rambles := func(c call) (r reply) {
		highestCap.Store(max(highestCap.Load(), int64(c.MaxTokens)))
		if c.Prompt == "row 3" {
			r.Text = words(20_000)
		}
		return r
	}
	simulate(t, "rambles", 40, config{Script: rambles}, func(r *rig) {
		r.spec.Fields = []string{"mood:good|bad"}
		equal(r, "cut off", r.finish(1).Job.Causes["cut-off"], 1)
		within(r, "the highest cap", highestCap.Load(), 100, 1024)
	})
	for _, tags := range []bool{false, true} {
		model := sluicetest.Model{MinReasoning: 2000, MaxReasoning: 5000, ThinkTags: tags, MaxCap: 6000}
		simulate(t, fmt.Sprint("reasons in tags: ", tags), 100, config{Model: model}, func(r *rig) {
			r.spec.Fields = []string{"mood:good|bad"}
			within(r, "calls", r.finish(0).Run.Sent, 100, 150)
		})
	}
}

func TestAnAnswerAboutAFileThatWasDroppedIsNotSaved(t *testing.T) {
	const textOnly = `{"choices":[{"message":{"content":"I see no file."}}],"usage":{"prompt_tokens":12}}`
	script := forRows(func(row int) bool { return row == 7 }, reply{Body: textOnly})
	simulate(t, "a gateway", 20, config{Script: script, Model: sluicetest.Model{Vision: true}}, func(r *rig) {
		r.addPictures(512)
		equal(r, "dropped", r.finish(1).Job.Causes["attachment"], 1)
	})
}

func TestAJobsVectorsAreSoundAndOfOneSize(t *testing.T) {
	vectors := func(vector func(row int) string) config {
		return config{Script: func(c call) reply {
			var data []string
			for i, text := range c.Rows {
				data = append(data, fmt.Sprintf(`{"index":%d,"embedding":%s}`, i, vector(rowNumber(text))))
			}
			return reply{Body: `{"data":[` + strings.Join(data, ",") + `]}`}
		}}
	}
	embed := func(r *rig) { r.spec.Prompt, r.spec.Embed = "", "{{text}}" }
	odd := vectors(func(row int) string { return cmp.Or(map[int]string{5: "[0,0]", 30: "[1,2,3]"}[row], "[1,2]") })
	simulate(t, "zeros, and another size in a later run", 30, odd, func(r *rig) {
		embed(r)
		r.finish(1)
		r.setRows(numbered(31))
		r.finish(2)
	})
	simulate(t, "dimensions that are ignored", 5, odd, func(r *rig) {
		embed(r)
		r.spec.Params = []string{"dimensions=8"}
		summary, err := r.run()
		equal(r, "answered", summary.Job.Answered, 0)
		equal(r, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "not the 8"), true)
	})
	simulate(t, "no usage", 30, vectors(func(int) string { return "[1,2]" }), func(r *rig) {
		embed(r)
		r.prices(sluicetest.Price{Input: 1000}, 0)
		prospect, err := job.Plan(r.Context(), r.spec, r.options())
		r.check(err)
		within(r, "cost over the forecast", r.finish(0).Spent/prospect.Cost, 0.9, 1.1)
	})
}

func TestGroupsAreSizedByWhatRepliesShow(t *testing.T) {
	const limit = 30_000
	var mu sync.Mutex
	var sizes []int
	dense := func(c call) reply {
		var data []string
		for i := range c.Rows {
			data = append(data, fmt.Sprintf(`{"index":%d,"embedding":[1]}`, i))
		}
		mu.Lock()
		defer mu.Unlock()
		sizes = append(sizes, len(c.Prompt)/2)
		const body = `{"data":[%s],"usage":{"prompt_tokens":%d}}`
		return reply{Body: fmt.Sprintf(body, strings.Join(data, ","), len(c.Prompt)/2)}
	}
	simulate(t, "two bytes a token", 6000, config{Script: dense}, func(r *rig) {
		for i := range r.texts {
			r.texts[i] += " " + words(40)
		}
		r.setRows(r.texts)
		r.writeOnce()
		r.spec.Prompt, r.spec.Embed = "", "{{text}}"
		r.check(r.spec.Set("limit", "30k tokens/2s"))
		r.finish(0)
		within(r, "the largest call", slices.Max(sizes), limit/2, limit)
	})
}

func TestAPinnedUpstreamThatIsDownIsAnOutage(t *testing.T) {
	start := sync.OnceValue(time.Now)
	script := refusing(502, func(c call) bool {
		since := time.Since(start())
		return strings.Contains(c.Body, "pinned") && since > time.Second && since < 26*time.Second
	})
	simulate(t, "for 25 seconds", 300, config{Script: script}, func(r *rig) {
		r.spec.Params = []string{`provider={"only":["pinned"]}`}
		r.finish(0)
	})
}

func TestALongSchemaCountsAsSharedText(t *testing.T) {
	c := config{Dialect: sluicetest.OpenAI, Limits: []sluicetest.Limit{bucket(40_000, sluice.Tokens, time.Minute)}}
	simulate(t, "auto", 1000, c, func(r *rig) {
		r.writeOnce()
		r.spec.BaseURL, r.hosts["api.openai.com"] = "", r.sim
		r.spec.Schema = `{"type":"object","properties":{"ok":{"type":"boolean","description":"` + words(450) + `"}}}`
		r.spec.Pack = job.AutoPack
		within(r, "calls", r.finish(0).Run.Sent, 40, 110)
	})
}

func TestABudgetGoesByWhatTheProviderSaysThatACallCost(t *testing.T) {
	const answer = `{"choices":[{"message":{"content":"a"}}],
		"usage":{"prompt_tokens":8,"completion_tokens":2,"cost":0.02}}`
	simulate(t, "OpenRouter", 1000, config{Script: func(call) reply { return reply{Body: answer} }}, func(r *rig) {
		r.spec.Provider, r.spec.MaxTokens = "openrouter", 5
		r.prices(sluicetest.Price{Input: 1000, Output: 1000}, 5)
		summary, _ := stop[*batch.BudgetError](r)
		within(r, "billed", 0.02*float64(r.sim.Stats().Calls), 4, 5)
		within(r, "on record", summary.Spent/(0.02*float64(r.sim.Stats().Calls)), 0.999, 1.001)
	})
}
