package job_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

// muddling is a model that gives most rows of a pack of 20 a neighbour's answer.
var muddling = sluicetest.Packs{Attention: 2}

func TestAStopNeverMakesTheSpotCheckLookBetter(t *testing.T) {
	c := config{Dialect: sluicetest.OpenAI, Packs: muddling, Batches: &batches{Duration: time.Hour}}
	simulate(t, "while the checks are out in a batch", 200, c, func(r *rig) {
		r.spec.Fields, r.spec.Pack, r.spec.BatchAPI = moodFields, 20, true
		status := r.interruptAfter(90 * time.Minute).Job
		equal(r, "answered", status.Answered, 200)
		equal(r, "open checks", status.Marked, 10)
		r.interruptAfter(time.Hour) // The rows that differed are being asked once more.
		_, _ = stop[*job.PackError](r)
	})
	simulate(t, "killed every few calls", 100, config{Packs: muddling}, func(r *rig) {
		r.spec.Fields, r.spec.Pack = moodFields, 20
		for n := 3; r.killAt(n, true); {
			n++
		}
		_, _ = stop[*job.PackError](r)
		plan, err := job.Plan(r.Context(), r.spec, r.options())
		r.check(err)
		within(r, "rows that are condemned", plan.Job.Marked, 20, 100)

		r.spec.Pack = 0
		plan, err = job.Plan(r.Context(), r.spec, r.options())
		r.check(err)
		equal(r, "calls of the dry run", plan.Calls, plan.Job.Pending+plan.Job.Marked)
		within(r, "calls", r.finish(0).Run.Sent, plan.Calls, plan.Calls+20) // An open check may take two.
		r.checkAnswers(r.moodAnswer)
	})
}

func TestADoubtIsSettledAlthoughNoPackIsLeft(t *testing.T) {
	// One batch buys all the packs, and the first eight checks are too few to prove the harm.
	c := config{Dialect: sluicetest.OpenAI, Packs: sluicetest.Packs{Attention: 3}, Batches: &batches{}}
	simulate(t, "a quarter is changed", 100, c, func(r *rig) {
		r.spec.Fields, r.spec.Pack, r.spec.BatchAPI = moodFields, 5, true
		_, err := stop[*job.PackError](r)
		within(r, "rows checked", err.Checked, 9, 100)
	})
}

func TestAnswersThatWereAcceptedAreNotAskedAgain(t *testing.T) {
	simulate(t, "keep going", 200, config{Packs: muddling}, func(r *rig) {
		r.spec.Fields, r.spec.Pack = moodFields, 20
		_, _ = stop[*job.PackError](r)
		r.spec.KeepGoing = true
		r.finish(0)
		r.spec.KeepGoing, r.spec.Pack = false, 0
		equal(r, "calls", r.finish(0).Run.Sent, 0)
	})
}

func TestCondemnedAnswersAreAskedAgainWithoutTheirJournal(t *testing.T) {
	simulate(t, "under a key", 100, config{Packs: muddling}, func(r *rig) {
		r.keyed()
		r.spec.Key, r.spec.Fields, r.spec.Pack = "text", moodFields, 20
		_, _ = stop[*job.PackError](r)
		r.loseJournal()
		r.spec.Pack = 0
		r.finish(0)
		for i, row := range strings.Split(r.query("out.db", "SELECT text || '=' || mood FROM results"), ", ") {
			text, mood, _ := strings.Cut(row, "=")
			if !strings.Contains(r.moodAnswer(text), `"`+mood+`"`) {
				r.Fatalf("row %d is %s", i, row)
			}
		}
	})
}

func TestARowIsCheckedAtTheTargetThatAnsweredIt(t *testing.T) {
	always := func(mood string) config {
		return config{Model: sluicetest.Model{Answer: func(string) string { return `{"mood":"` + mood + `","why":""}` }}}
	}
	simulate(t, "two models that differ", 800, always("good"), func(r *rig) {
		_, other := r.provider("other", always("bad"))
		r.spec.Fields, r.spec.Pack, r.spec.Targets = moodFields, 10, []job.Target{other}
		summary := r.finish(0)
		equal(r, "checks that differed", summary.Pack.Differed, 0)
		within(r, "answers of the second target", summary.Targets[1].Answers, 100, 700)
	})
}

func TestLargePacksAreEarned(t *testing.T) {
	const rows = 12_000
	for attention, want := range map[int]struct{ size, calls int }{0: {95, 350}, 30: {25, 800}} {
		c := scarceRequests(sluicetest.Packs{Attention: attention}, 0)
		simulate(t, fmt.Sprint("attention ", attention), rows, c, func(r *rig) {
			r.spec.Fields, r.spec.Pack = moodFields, job.AutoPack
			r.writeOnce()
			summary := r.finish(0)
			within(r, "size", summary.Pack.Size, want.size, want.size+5)
			within(r, "calls", summary.Run.Sent, rows/100, want.calls)
			r.checkAnswers(r.moodAnswer)
		})
	}
}
