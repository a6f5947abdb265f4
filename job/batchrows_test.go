package job_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

// These tests check that a job is the same through a Batch API as it is live.

func TestRowsOfABatchFailAndAreRetriedAsLiveOnesAre(t *testing.T) {
	script := func(c call) reply {
		switch n := rowNumber(c.Prompt); {
		case n == 0 && c.Try <= 5, n == 1 && c.Try == 1:
			return reply{Text: "no JSON"}
		case n == 2 && c.Try == 1:
			return reply{Status: 500}
		}
		return reply{Text: `{"ok":true}`}
	}
	simulateBatches(t, batchProtocols, 20, config{Batches: &batches{}, Script: script}, func(r *rig) {
		r.spec.Fields = []string{"ok:boolean"}
		summary := r.finish(1)
		equal(r, "invalid answers", summary.Job.Causes["invalid-answer"], 1)
		equal(r, "bills", fmt.Sprint(r.sim.Billed("row 0"), r.sim.Billed("row 1"), r.sim.Billed("row 3")), "5 2 1")
		summary, err := job.Retry(r.Context(), r.path("in.db"), "", nil, r.options())
		r.check(err)
		equal(r, "answered after a retry", summary.Job.Answered, 20)
		equal(r, "live calls", r.sim.Stats().Calls, 0)
		r.checkCost(summary.Spent)
		r.checkNothingLeft()
	})
}

func TestAnAnswerThatABatchCutsOffIsAskedAgainWithMore(t *testing.T) {
	script := func(c call) reply {
		if rowNumber(c.Prompt) == 0 {
			return reply{Text: words(9000)}
		}
		return reply{Text: "short"}
	}
	simulateBatches(t, batchProtocols, 5, config{Batches: &batches{}, Script: script}, func(r *rig) {
		r.spec.Attempts = 1
		r.finish(0)
		equal(r, "bills", r.sim.Billed("row 0"), 2)
	})
}

func TestWrongSettingsCostOnlyATrialBatch(t *testing.T) {
	simulateBatches(t, batchProtocols, 1100, config{Batches: &batches{Duration: time.Minute}}, func(r *rig) {
		r.spec.MaxTokens = 1
		summary, _ := stop[*batch.CanaryError](r)
		equal(r, "calls", summary.Run.Sent, 200)
		equal(r, "pending", summary.Job.Pending, 1100)
		r.spec.MaxTokens = 0
		r.finish(0)
		equal(r, "batches", r.sim.BatchStats().Created, 3)
		r.checkAnswers(answerTo)
	})
}

func TestASlowTrialDoesNotHoldUpTheJob(t *testing.T) {
	simulateBatches(t, batchProtocols[:1], 1100, config{Batches: &batches{Duration: 2 * time.Hour}}, func(r *rig) {
		equal(r, "batches", len(r.interruptAfter(16*time.Minute).Batches), 2)
		time.Sleep(day)
		r.finish(0)
		r.checkBoughtOnce()
	})
}

func TestABatchFindsTheFormThatTheModelTakes(t *testing.T) {
	c := config{Batches: &batches{}, Model: sluicetest.Model{Schemas: sluicetest.JSONModeOnly}}
	simulateBatches(t, batchProtocols, 30, c, func(r *rig) {
		r.spec.Fields = []string{"mood:good|bad"}
		r.finish(0)
		// After the first, one shows that a plainer form works, and then the better ones are tried in turn.
		within(r, "batches", r.sim.BatchStats().Created, 2, 6)
		for _, text := range r.texts {
			equal(r, "bills", r.sim.Billed(text), 1)
		}
	})
}

func TestPacksInBatchesAreCheckedAndSurviveARestart(t *testing.T) {
	for _, dialect := range batchProtocols {
		simulate(t, dialect.String(), 400, config{Dialect: dialect, Batches: &batches{Duration: time.Minute}}, func(r *rig) {
			r.spec.Fields = []string{"mood:good|fair|bad"}
			r.finish(0)
			alone := r.results()

			r.spec.Journal, r.spec.Out = "", r.path("packed.db")
			r.spec.BatchAPI, r.spec.Pack = true, 10
			r.interruptAfter(time.Second)
			summary := r.finish(0)
			if summary.Pack.Checked < 20 || summary.Run.Sent != 40+summary.Pack.Checked {
				r.Errorf("%d calls checked %+v", summary.Run.Sent, summary.Pack)
			}
			j, err := job.Open(r.spec.Out)
			r.check(err)
			defer j.Close()
			i := 0
			for result, err := range j.Results() {
				r.check(err)
				equal(r, "the answer to "+r.texts[i], result.Output, alone[i].Output)
				i++
			}
		})
	}
}

func TestEmbeddingsGoManyToARequestOfABatch(t *testing.T) {
	simulate(t, "openai", 300, config{Dialect: sluicetest.OpenAI, Batches: &batches{}}, func(r *rig) {
		r.spec.Prompt, r.spec.Embed = "", "{{text}}"
		r.finish(0)
		live := r.results()
		r.spec.BatchAPI, r.spec.Params, r.spec.Redo = true, []string{"user=u"}, true
		equal(r, "calls", r.finish(0).Run.Sent, 5)
		r.checkAnswers(func(text string) string { return live[rowNumber(text)].Output })
		r.checkNothingLeft()
	})
}

func TestReadyMadeRequestsGetABatchForEachModelAndEndpoint(t *testing.T) {
	simulateBatches(t, batchProtocols[:1], 12, config{Batches: &batches{}}, func(r *rig) {
		var lines strings.Builder
		for i, text := range r.texts {
			url, body := "/v1/chat/completions", `"messages":[{"role":"user","content":"`+text+`"}]`
			if i%3 == 0 {
				url, body = "/v1/embeddings", `"input":"`+text+`"`
			}
			fmt.Fprintf(&lines, `{"custom_id":"%d","method":"POST","url":%q,"body":{"model":"m%d",%s}}`+"\n",
				i, url, i%3, body)
		}
		r.write("in.jsonl", lines.String())
		r.spec.Input, r.spec.Prompt, r.spec.Model = r.path("in.jsonl"), "", ""
		r.checkCost(r.finish(0).Spent)
		equal(r, "batches", r.sim.BatchStats().Created, 3)
		r.checkSays(r.results()[4].Output, answerTo("row 4"))
	})
}
