package job_test

import (
	"errors"
	"fmt"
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

// forRows returns a script that gives a reply to the numbered rows that are chosen.
func forRows(chosen func(row int) bool, r reply) func(call) reply {
	return func(c call) reply {
		if row := rowNumber(c.Prompt); row >= 0 && chosen(row) {
			return r
		}
		return reply{}
	}
}

func TestBrokenRepliesAreRetriedAndNeverSaved(t *testing.T) {
	for fault, possiblyBilled := range map[sluicetest.Fault]int{
		sluicetest.ServerError: 0,
		// A 200 that reports no usage may have been billed.
		sluicetest.Empty: 2, sluicetest.ErrorIn200: 2, sluicetest.HTML: 2,
		sluicetest.Dropped: 2, sluicetest.Truncated: 2,
		sluicetest.BilledTimeout: 2, sluicetest.BilledHalfBody: 2,
	} {
		script := func(c call) (r reply) {
			if c.Prompt == "row 7" && c.Try < 3 {
				r.Fault = fault
			}
			return r
		}
		simulate(t, fmt.Sprint("fault ", fault), 20, config{Script: script}, func(r *rig) {
			summary := r.finish(0)
			r.checkAnswers(r.sim.Answer)
			equal(r, "calls for the row", r.sent("row 7"), 3)
			within(r, "calls", r.sim.Stats().Calls, 22, 24)
			equal(r, "possibly billed", summary.Job.Abandoned, possiblyBilled)
		})
	}
}

func TestCallsThatTimeOutAreBoundedAndPossiblyBilled(t *testing.T) {
	script := forRows(func(row int) bool { return row%10 == 3 }, reply{Delay: time.Minute})
	simulate(t, "a tenth of the rows", 100, config{Script: script}, func(r *rig) {
		r.spec.Timeout = 30 * time.Second
		summary := r.finish(10)
		equal(r, "timeouts", summary.Job.Causes["timeout"], 10)
		equal(r, "possibly billed", summary.Job.Abandoned, r.sim.Stats().Cancelled)
		equal(r, "calls given up", r.sim.Stats().Cancelled, 10*batch.DefaultAttempts)
	})
}

func TestARowThatIsAlwaysTurnedAwayFails(t *testing.T) {
	for _, status := range []int{403, 404} {
		chosen := func(row int) bool { return row == 0 || row%10 == 9 }
		script := forRows(chosen, reply{Status: status, Body: "<html>blocked</html>"})
		simulate(t, fmt.Sprint(status), 200, config{Script: script}, func(r *rig) {
			r.finish(21)
			equal(r, "calls that were turned away", r.sim.Stats().Failed, 21)
			within(r, "calls", r.sim.Stats().Calls, 200, 221)
		})
	}
}

func TestRowsThatAlwaysGetAServerErrorAreNoOutage(t *testing.T) {
	for _, c := range []struct{ rows, from, to int }{{1000, 100, 250}, {200, 180, 200}, {200, 0, 40}} {
		chosen := func(row int) bool { return c.from <= row && row < c.to }
		script := forRows(chosen, reply{Fault: sluicetest.ServerError})
		simulate(t, fmt.Sprint(c), c.rows, config{Script: script}, func(r *rig) {
			summary := r.finish(c.to - c.from)
			r.checkAnswers(r.sim.Answer)
			equal(r, "calls for a failed row", r.sent(r.texts[c.to-1]), batch.DefaultAttempts)
			within(r, "time", summary.Took, 0, 10*time.Minute)
		})
	}
}

func TestAnOutageUsesNoAttempt(t *testing.T) {
	for _, status := range []int{429, 503, 500} {
		c := config{
			Dialect: sluicetest.OpenAI, Limits: []sluicetest.Limit{{N: 600, Per: time.Minute, Burst: 600, Spent: 595}},
			Outages: []sluicetest.Outage{{From: 10 * time.Second, For: 90 * time.Second, Status: status}},
		}
		simulate(t, fmt.Sprint(status), 300, c, func(r *rig) {
			r.spec.Attempts = 1
			within(r, "time", r.finish(0).Took, 100*time.Second, 135*time.Second)
			within(r, "calls", r.sim.Stats().Calls, 300, 380)
		})
	}
}

func TestAProviderThatStopsServingLeavesRowsPending(t *testing.T) {
	for _, trouble := range []reply{{Delay: time.Hour}, {Status: 403, Body: "no"}, {Status: 404, Body: "no"}} {
		for _, c := range []struct{ rows, served int }{{3, 0}, {20, 0}, {20, 8}, {3000, 100}} {
			var calls atomic.Int64
			script := func(call) (r reply) {
				if calls.Add(1) > int64(c.served) {
					r = trouble
				}
				return r
			}
			simulate(t, fmt.Sprint(trouble.Status, c), c.rows, config{Script: script}, func(r *rig) {
				r.spec.Timeout, r.spec.MaxWait = 30*time.Second, 10*time.Minute
				summary, _ := stop[*job.Error](r)
				equal(r, "answered", summary.Job.Answered, c.served)
				// Calls that leave together may overtake each other, and so get the blame.
				within(r, "failed", summary.Job.Failed, 0, min(c.served/4, trouble.Status))
				within(r, "calls in vain", r.sim.Stats().Calls-c.served, 1, 2*c.served+60)
			})
		}
	}
}

func TestEachKindOfBadRowHasItsOwnCause(t *testing.T) {
	const tooLong = `{"error":{"message":"Too long for key ` + apiKey + `","code":"context_length_exceeded"}}`
	replies := map[string]reply{
		"row 10": {Status: 400, Body: tooLong},
		"row 20": {Text: "Sure! Here it is"},
		"row 30": {Text: strings.Repeat("on and ", 200)},
		"row 40": {Body: `{"choices":[{"message":{"content":null,"refusal":"I cannot"},"finish_reason":"stop"}]}`},
	}
	simulate(t, "four kinds", 100, config{Script: func(c call) reply { return replies[c.Prompt] }}, func(r *rig) {
		r.spec.Fields, r.spec.MaxTokens = []string{"summary:text"}, 100
		r.finish(4)
		results := r.results()
		for row, want := range map[int]struct {
			cause, raw string
			calls      int
		}{
			10: {"too-long", "key [key]", 1}, 20: {"invalid-answer", "Sure!", sameAnswerCalls},
			30: {"cut-off", "on and on", 1}, 40: {"refused", "I cannot", 1},
		} {
			failure := results[row].Failure
			equal(r, "cause", failure.Cause, want.cause)
			equal(r, "the reply is kept: "+string(failure.Raw), strings.Contains(string(failure.Raw), want.raw), true)
			equal(r, "calls for "+want.cause, r.sent(r.texts[row]), want.calls)
		}
	})
}

func TestAJobWhoseEveryAnswerIsCutOffStopsAfterTensOfCalls(t *testing.T) {
	c := config{MinOutput: 100_000, MinLatency: 20 * time.Second, MaxLatency: 40 * time.Second}
	for _, maxTokens := range []int{50, 0} {
		simulate(t, fmt.Sprint("cap ", maxTokens), 5000, c, func(r *rig) {
			r.spec.MaxTokens = maxTokens
			for run := 1; run <= 2; run++ {
				summary, _ := stop[*batch.CanaryError](r)
				within(r, "calls", summary.Run.Sent, 1, 99)
				equal(r, "pending", summary.Job.Pending, 5000)
			}
			failure := r.results()[0].Failure
			equal(r, "the reply is kept", failure != nil && strings.Contains(string(failure.Raw), "Simulated"), true)
		})
	}
}

func TestFaultsOfTheAccountLeaveRowsPending(t *testing.T) {
	simulate(t, "a wrong key", 300, config{Key: "another"}, func(r *rig) {
		summary, err := stop[*job.AccountError](r)
		equal(r, "cause", err.Cause, "bad-key")
		equal(r, "counts", summary.Job.Counts, batch.Counts{Rows: 300, Pending: 300})
	})
	daily := config{Dialect: sluicetest.Groq, Limits: []sluicetest.Limit{bucket(40, sluice.Requests, day)}}
	simulate(t, "a wait beyond the longest allowed", 300, daily, func(r *rig) {
		r.spec.MaxWait = 10 * time.Minute
		summary, _ := stop[*job.WaitError](r)
		equal(r, "counts", summary.Job.Counts, batch.Counts{Rows: 300, Answered: 40, Pending: 260})
	})
}

func TestA429ForAnEmptyBalanceStopsTheJob(t *testing.T) {
	for name, body := range map[string]string{
		"Gemini": `{"error":{"code":429,"status":"RESOURCE_EXHAUSTED",` +
			`"message":"Your prepayment credits are depleted. Please go to AI Studio to manage your billing."}}`,
		"Gemini's cap": `{"error":{"code":429,"status":"RESOURCE_EXHAUSTED",` +
			`"message":"Your project has exceeded its monthly spending cap."}}`,
		"Moonshot": `{"error":{"type":"exceeded_current_quota_error",` +
			`"message":"Your account is suspended due to insufficient balance, please recharge your account"}}`,
		"Z.ai": `{"error":{"code":"1113","message":"Insufficient balance or no resource package. Please recharge."}}`,
		"xAI": `{"code":"Some resource has been exhausted",` +
			`"error":"Your team has either used all available credits or reached its monthly spending limit."}`,
	} {
		simulate(t, name, 100, config{Script: func(call) reply { return reply{Status: 429, Body: body} }}, func(r *rig) {
			summary, err := stop[*job.AccountError](r)
			equal(r, "quotes the provider: "+err.Message, err.Message != "" && strings.Contains(body, err.Message), true)
			within(r, "time", summary.Took, 0, 10*time.Second)
		})
	}
}

func TestATokenLimitThatIsWordedAsNoCreditIsAWait(t *testing.T) {
	const body = `{"error":{"type":"insufficient_quota","code":"insufficient_quota","message":"You exceeded your ` +
		`current quota, please check your plan and billing details. For details, see: ` +
		`https://www.alibabacloud.com/help/en/model-studio/error-code#token-limit"}}`
	start := sync.OnceValue(time.Now)
	script := func(call) reply {
		if time.Since(start()) < time.Minute {
			return reply{Status: 429, Body: body}
		}
		return reply{}
	}
	simulate(t, "Alibaba", 50, config{Script: script}, func(r *rig) { r.finish(0) })
}

func TestARowThatCanNeverFitHoldsUpNoOther(t *testing.T) {
	for _, dialect := range []sluicetest.Dialect{sluicetest.Gemini, sluicetest.OpenAI, sluicetest.Groq} {
		c := config{Dialect: dialect, Limits: []sluicetest.Limit{bucket(20_000, sluice.Tokens, time.Minute)}}
		simulate(t, dialect.String(), 100, c, func(r *rig) {
			r.texts[30] = words(30_000)
			r.setRows(r.texts)
			r.spec.MaxTokens = 50
			summary := r.finish(1)
			equal(r, "too large", summary.Job.Causes["too-large"], 1)
			within(r, "time", summary.Took, 0, 20*time.Second)
		})
	}
}

func TestEachAttemptAtARowCarriesTheSameIdempotencyKey(t *testing.T) {
	var mu sync.Mutex
	keys := map[string][]string{}
	script := func(c call) (r reply) {
		mu.Lock()
		defer mu.Unlock()
		for name, values := range c.Request.Header {
			if strings.EqualFold(name, "Idempotency-Key") {
				keys[values[0]] = append(keys[values[0]], c.Body)
			}
		}
		if c.Try == 1 && strings.Contains(c.Body, "row 3") {
			r.Delay = time.Hour
		}
		return r
	}
	simulate(t, "a timeout", 10, config{Script: script}, func(r *rig) {
		r.spec = job.Spec{Input: r.spec.Input, Store: "memory", URL: "http://m.test/orders", Body: `{"q":"{{text}}"}`}
		r.finish(0)
		equal(r, "attempts at the slow row", r.sent(`{"q":"row 3"}`), 2)
		equal(r, "different keys", len(keys), 10)
		for key, bodies := range keys {
			equal(r, "bodies under "+key, bodies[0], bodies[len(bodies)-1])
		}
	})
}

func TestCombinationsThatMakeNoSenseAreRefusedBeforeAnyCall(t *testing.T) {
	other := []job.Target{{Provider: "groq", Model: "other", BaseURL: "http://m.test"}}
	for name, change := range map[string]func(*job.Spec){
		"a prompt and embeddings":     func(s *job.Spec) { s.Embed = "{{text}}" },
		"packed embeddings":           func(s *job.Spec) { s.Prompt, s.Embed, s.Pack = "", "{{text}}", 5 },
		"vectors from two models":     func(s *job.Spec) { s.Prompt, s.Embed, s.Targets = "", "{{text}}", other },
		"a deadline for live calls":   func(s *job.Spec) { s.Deadline = time.Hour },
		"a provider with no batches":  func(s *job.Spec) { s.Provider, s.BatchAPI = "openrouter", true },
		"a budget with no price":      func(s *job.Spec) { s.Budget.Amount = 1 },
		"a random sample of no size":  func(s *job.Spec) { s.Random = true },
		"embeddings from Anthropic":   func(s *job.Spec) { s.Provider, s.Prompt, s.Embed = "anthropic", "", "{{text}}" },
		"a key that is not a column":  func(s *job.Spec) { s.Key = "id" },
		"a secret that is not in env": func(s *job.Spec) { s.Params = []string{"user={{env:UNSET}}"} },
	} {
		simulate(t, name, 3, config{}, func(r *rig) {
			change(&r.spec)
			_, err := job.Run(r.Context(), r.spec, r.options())
			if e, ok := errors.AsType[*job.Error](err); !ok || e.Kind != job.Invalid || r.sim.Stats().Calls > 0 {
				r.Errorf("got %v after %d calls", err, r.sim.Stats().Calls)
			}
		})
	}
}
