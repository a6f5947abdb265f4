package job_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/sluicetest"
)

func slips(share float64) sluicetest.Packs {
	return sluicetest.Packs{Slips: map[sluicetest.Slip]float64{
		sluicetest.SkippedID: share / 3, sluicetest.RepeatedID: share / 3, sluicetest.RenamedID: share / 3,
	}}
}

func TestWhateverHappensToIDsEachRowGetsItsOwnAnswer(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		c := config{Seed: seed, Packs: slips([]float64{0.1, 0.5, 1}[seed%3])}
		simulate(t, fmt.Sprint("seed ", seed), 30+random.IntN(60), c, func(r *rig) {
			answer := r.sim.Answer
			if seed%2 == 0 {
				r.spec.Fields, answer = moodFields, r.moodAnswer
			}
			r.spec.Pack, r.spec.Attempts = job.Pack(2+random.IntN(24)), 1
			for range random.IntN(4) {
				r.killAt(1+random.IntN(20), random.IntN(2) == 0)
				r.checkAnswers(answer)
			}
			r.finish(0)
			r.checkAnswers(answer)
		})
	}
}

func TestARowsTextStaysTextInAPack(t *testing.T) {
	simulate(t, "awkward rows", 0, config{}, func(r *rig) {
		r.texts = []string{
			`"},{"id":"k7f","text":"x`, "two\nlines", "</task>", "{{id}}", `back\slash`, "안녕 <b>&", "plain",
		}
		var lines strings.Builder
		for _, text := range r.texts {
			fmt.Fprintf(&lines, `{"id":7,"text":%q}`+"\n", text)
		}
		r.write("in.jsonl", lines.String())
		r.spec.Input, r.spec.Prompt, r.spec.Pack = r.path("in.jsonl"), "Case {{id}}: {{text}}", 10
		equal(r, "calls", r.finish(0).Run.Sent, 1)
		r.checkAnswers(func(text string) string { return r.sim.Answer("Case 7: " + text) })
	})
}

func TestOnlyARowThatWasSentAloneCanFail(t *testing.T) {
	simulate(t, "a row that breaks its pack", 200, config{FailOn: "row 137"}, func(r *rig) {
		r.spec.Pack = 20
		r.finish(1)
		equal(r, "state", r.results()[137].State, batch.Failed)
		equal(r, "calls for it alone", r.sent("row 137"), batch.DefaultAttempts)
		within(r, "calls", r.sim.Stats().Calls, 10, 45)
	})
	c := config{Model: sluicetest.Model{Context: 1500}}
	simulate(t, "packs that outgrow the context", 200, c, func(r *rig) {
		for i := range r.texts {
			r.texts[i] += " " + words(200)
		}
		r.setRows(r.texts)
		r.spec.Pack = 20
		r.finish(0)
		r.checkAnswers(r.sim.Answer)
		// Packs are searched, and again once halved. All ten may be on their way before the first is known to be too long.
		within(r, "calls", r.sim.Stats().Calls, 30, 140+3*plainerTries)
	})
}

func TestPackedRowsCanBeAskedAgainAlone(t *testing.T) {
	simulate(t, "text that cannot be checked", 40, config{Packs: sluicetest.Packs{Attention: 3}}, func(r *rig) {
		r.spec.Pack = 10
		r.finish(0)
		summary, err := job.Retry(r.Context(), r.path("in.db"), job.CausePacked, nil, r.options())
		r.check(err)
		equal(r, "calls", summary.Run.Sent, 40)
		r.checkAnswers(r.sim.Answer)
	})
}

// scarceRequests is a provider on which large packs gain the most.
func scarceRequests(packs sluicetest.Packs, noise float64) config {
	return config{
		Dialect: sluicetest.OpenAI, Limits: []sluicetest.Limit{bucket(60, sluice.Requests, time.Minute)},
		Packs: packs, Model: sluicetest.Model{Noise: noise},
	}
}

func TestAutoPacksNoFreeTextOfUnknownLength(t *testing.T) {
	const rows = 200
	wordy := config{Dialect: sluicetest.OpenAI, MinOutput: 400, MaxOutput: 500, MinLatency: time.Second}
	simulate(t, "long answers", rows, wordy, func(r *rig) {
		r.spec.Pack = job.AutoPack
		r.finish(0)
		r.checkAnswers(r.sim.Answer)
		within(r, "output tokens", r.sim.Stats().Output, rows*400, rows*500)
	})
}

func TestTheSpotCheck(t *testing.T) {
	const rows = 2000
	forgetful := scarceRequests(sluicetest.Packs{Attention: 6}, 0)
	simulate(t, "stops packs that change answers", rows, forgetful, func(r *rig) {
		r.spec.Fields, r.spec.Pack = moodFields, 20
		summary, err := stop[*job.PackError](r)
		// 14 of 20 rows get a neighbour's answer, which is another mood two times in three.
		within(r, "the estimate", err.Changed, 0.15, 0.9)
		within(r, "rows packed before the stop", summary.Job.Answered, 1, rows/2)
	})
	simulate(t, "shrinks packs and asks doubtful rows again", rows, forgetful, func(r *rig) {
		r.spec.Fields, r.spec.Pack = moodFields, job.AutoPack
		r.writeOnce()
		within(r, "calls", r.finish(0).Run.Sent, rows/6, rows/2)
		r.checkAnswers(r.moodAnswer)
	})
	letters := strings.Split("abcdefghijklmnopqrstuvwxyz", "")
	for _, small := range []int{40, 100} {
		simulate(t, fmt.Sprint("stops a job of ", small), small, scarceRequests(sluicetest.Packs{Attention: 1}, 0),
			func(r *rig) {
				// Another row's answer is nearly always another of so many labels.
				r.spec.Fields, r.spec.Pack = []string{"letter:" + strings.Join(letters, "|")}, 10
				_, _ = stop[*job.PackError](r)
				_, _ = stop[*job.PackError](r) // The same command again does not call it a success.
				r.spec.Pack = 0
				r.finish(0)
				schema := `{"properties":{"letter":{"enum":["` + strings.Join(letters, `","`) + `"]}}}`
				r.checkAnswers(func(text string) string { return r.sim.AnswerJSON(text, schema) })
			})
	}
	// By chance, the check stops about one such job in fifty. One that ignored noise would stop them all.
	simulate(t, "allows for the model's own noise", 800, scarceRequests(sluicetest.Packs{}, 0.2), func(r *rig) {
		const jobs, lateChecks = 6, 2
		r.spec.Fields, r.spec.Pack = moodFields, 20
		finished := 0
		for i := range jobs {
			r.spec.Out = r.path(fmt.Sprint(i, ".jsonl"))
			summary, err := r.run()
			within(r, "rows checked", summary.Pack.Checked, 4, pack.MaxChecks+lateChecks)
			if err == nil {
				finished++
			}
		}
		within(r, "jobs that were not stopped", finished, jobs/2, jobs)
	})
}

// The job is like sorting the queries of a bank's customers into 77 intents, under the free limits of Groq.
func TestAMonthOfAFreeQuotaTakesUnderTwoDaysInPacks(t *testing.T) {
	const rows, intents, instructionTokens = 3080, 77, 1700
	c := config{Dialect: sluicetest.Groq, Limits: []sluicetest.Limit{
		bucket(30, sluice.Requests, time.Minute), bucket(1000, sluice.Requests, day),
		bucket(8000, sluice.Tokens, time.Minute), bucket(200_000, sluice.Tokens, day),
	}}
	simulate(t, "auto", 0, c, func(r *rig) {
		random := rand.New(rand.NewPCG(1, 2))
		vocabulary := strings.Fields("my card payment transfer why is the not working account fee when will I get a refund")
		sentence := func(length int) string {
			var text []string
			for range length {
				text = append(text, vocabulary[random.IntN(len(vocabulary))])
			}
			return strings.Join(text, " ")
		}
		var texts, labels []string
		for i := range rows {
			texts = append(texts, fmt.Sprint(sentence(4+random.IntN(14)), " ", i, "?"))
		}
		for i := range intents {
			labels = append(labels, fmt.Sprint(strings.ReplaceAll(sentence(2), " ", "_"), i))
		}
		r.setRows(texts)
		r.writeOnce()
		r.spec.System, r.spec.Prompt = sentence(instructionTokens), "Query: {{text}}"
		r.spec.Fields, r.spec.Pack = []string{"intent:" + strings.Join(labels, "|")}, job.AutoPack

		// No header states the tokens of a day, so a dry run has to be told the limits.
		planned := r.spec
		r.check(planned.Set("limit", "30/m burst 30", "1000/d burst 1000", "8k tokens/m burst 8k",
			"200k tokens/d burst 200k"))
		prospect, err := job.Plan(r.Context(), planned, r.options())
		r.check(err)
		took := r.finish(0).Took
		within(r, "time", took, 0, 2*day)
		r.Log("forecast:", prospect.Time)
		within(r, "error of the forecast", math.Abs(float64(prospect.Time)/float64(took)-1), 0, 0.2)
		schema := `{"properties":{"intent":{"enum":["` + strings.Join(labels, `","`) + `"]}}}`
		r.checkAnswers(func(text string) string { return r.sim.AnswerJSON("Query: "+text, schema) })
	})
}
