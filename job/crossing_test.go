package job_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

var crossings = flag.Uint64("crossings", 40, "how many seeds TestFeaturesTogether tries")

// A crossing is a job that uses several features at once, with what is needed to audit it.
type crossing struct {
	*rig
	random   *rand.Rand
	features []string
	sims     []*sluicetest.Provider
	pictures map[string][]byte
	// saved has, for each row whose answer has been seen in the journal, how often it was billed by then.
	saved map[string]int
}

var features = []string{"packs", "targets", "batches", "pictures", "keys", "budget", "kills", "fields", "faults"}

// exclusive lists the features that Sluice refuses to combine.
var exclusive = [][2]string{{"packs", "pictures"}, {"targets", "batches"}}

// TestFeaturesTogether checks the simulator's books after jobs with two to five features.
func TestFeaturesTogether(t *testing.T) {
	for seed := range *crossings {
		random := rand.New(rand.NewPCG(seed, 0))
		var chosen []string
		for _, i := range random.Perm(len(features))[:2+random.IntN(4)] {
			chosen = append(chosen, features[i])
		}
		slices.Sort(chosen)
		c := &crossing{random: random, features: chosen, saved: map[string]int{}}
		simulate(t, fmt.Sprint(seed, " ", strings.Join(chosen, "+")), 20+random.IntN(60), c.config(), func(r *rig) {
			c.rig, c.sims = r, []*sluicetest.Provider{r.sim}
			c.setUp()
			if slices.ContainsFunc(exclusive, func(pair [2]string) bool { return c.has(pair[0]) && c.has(pair[1]) }) {
				c.checkRefusal()
				return
			}
			c.runToEnd()
			if c.has("keys") {
				c.addANight()
			}
		})
	}
}

func (c *crossing) has(feature string) bool { return slices.Contains(c.features, feature) }

func (c *crossing) config() config {
	dialects := []sluicetest.Dialect{sluicetest.OpenAI, sluicetest.Anthropic, sluicetest.Groq, sluicetest.Azure}
	if !c.has("batches") {
		dialects = append(dialects, sluicetest.Gemini)
	}
	made := config{
		Seed: c.random.Uint64(), Dialect: dialects[c.random.IntN(len(dialects))], Price: usualPrice,
		Limits: []sluicetest.Limit{bucket(600, sluice.Requests, time.Minute)}, FinishAbandoned: true,
		Model: sluicetest.Model{Vision: true, MaxReasoning: 50}, Cache: &sluicetest.Cache{},
		Batches: &sluicetest.Batches{Validation: 5 * time.Second, Duration: time.Minute, PageSize: 2},
	}
	if c.has("faults") {
		made.Packs = slips(0.2)
		made.Faults = map[sluicetest.Fault]float64{
			sluicetest.ServerError: 0.02, sluicetest.BilledTimeout: 0.02, sluicetest.BilledHalfBody: 0.02,
		}
		made.Batches.NotFound, made.Batches.LostReplies, made.Batches.Missing = 0.1, 0.2, 0.03
	}
	return made
}

func (c *crossing) setUp() {
	c.prices(usualPrice, 0)
	c.spec.BatchAPI = c.has("batches")
	if c.has("packs") {
		c.spec.Pack = []job.Pack{3, 8, job.AutoPack}[c.random.IntN(3)]
	}
	if c.has("targets") {
		sim, target := c.provider("second", c.config())
		target.PriceIn, target.PriceOut = c.spec.PriceIn, c.spec.PriceOut
		c.sims, c.spec.Targets = append(c.sims, sim), []job.Target{target}
	}
	if c.has("pictures") {
		c.pictures = c.addPictures(64)
	}
	if c.has("keys") {
		c.spec.Key = "text"
	}
	if c.has("fields") {
		c.spec.Fields = []string{"why:text"} // With no closed field, no spot check asks a saved row again.
	}
	if c.has("budget") {
		c.spec.Budget.Amount = 0.5
		c.spec.MaxTokens = 100 * c.random.IntN(2)
	}
}

func (c *crossing) checkRefusal() {
	_, err := job.Run(c.Context(), c.spec, c.options())
	if e, ok := errors.AsType[*job.Error](err); !ok || e.Kind != job.Invalid {
		c.Errorf("got %v, want a refusal", err)
	}
	equal(c, "calls and batches", c.sim.Stats().Calls+c.sim.BatchStats().Created, 0)
}

// runToEnd kills the job and raises its budget as often as it takes, and audits each step.
func (c *crossing) runToEnd() {
	const mostRuns, runsWithKills = 30, 8
	for run := range mostRuns {
		if c.has("kills") && run < runsWithKills && c.random.IntN(3) > 0 {
			c.killAt(1+c.random.IntN(12), c.random.IntN(2) == 0)
			c.audit()
			continue
		}
		summary, err := c.run()
		c.audit()
		if _, short := errors.AsType[*batch.BudgetError](err); short {
			c.spec.Budget.Amount *= 2
			continue
		}
		c.check(err)
		equal(c, "counts", summary.Job.Counts, batch.Counts{Rows: len(c.texts), Answered: len(c.texts)})
		if summary.Spent < c.billed()-rounding {
			c.Errorf("%v is on record, and %v was billed", summary.Spent, c.billed())
		}
		equal(c, "remote files and batches", c.sim.BatchStats().Stored+c.sim.BatchStats().Running, 0)
		c.checkNothingWasBoughtTwice()
		return
	}
	c.Fatalf("the job is not done after %d runs", mostRuns)
}

func (c *crossing) billed() (sum float64) {
	for _, sim := range c.sims {
		sum += sim.Spent()
	}
	return sum
}

func (c *crossing) timesBilled(text string) (n int) {
	for _, sim := range c.sims {
		n += sim.Billed(text)
	}
	return n
}

func (c *crossing) answer(text string) string {
	answer := c.sim.Answer(text)
	if c.has("pictures") {
		answer = c.sim.AnswerAbout(text, c.pictures[text])
	}
	if c.has("fields") {
		return `{"why":"` + answer + `"}`
	}
	return answer
}

// audit checks what must hold whenever the job is not running.
func (c *crossing) audit() {
	c.Helper()
	c.checkAnswers(c.answer)
	if budget := c.spec.Budget.Amount; budget > 0 && c.billed() > budget+rounding {
		c.Fatalf("%v is billed under a budget of %v", c.billed(), budget)
	}
	for i, result := range c.results() {
		text := c.texts[i]
		before, wasSaved := c.saved[text]
		if wasSaved && (result.State != batch.Answered || c.timesBilled(text) != before) {
			c.Fatalf("the saved answer of %q was lost or bought again", text)
		}
		if result.State == batch.Answered {
			c.saved[text] = c.timesBilled(text)
		}
	}
}

// checkNothingWasBoughtTwice holds unless a paid answer never arrived. A kill loses live calls, but no batch.
func (c *crossing) checkNothingWasBoughtTwice() {
	if c.has("faults") && (c.has("packs") || !c.has("batches")) || c.has("kills") && !c.has("batches") {
		return
	}
	whole := map[string]int{}
	for _, sim := range c.sims {
		for _, bill := range sim.Bills() {
			for _, text := range bill.Rows {
				if !bill.CutOff { // A chosen cap comes down to fit the last of a budget, and may prove too low.
					whole[text]++
				}
			}
		}
	}
	for _, text := range c.texts {
		equal(c, "whole answers billed for "+text, whole[text], 1)
	}
}

// addANight gives the job an input that has some new rows, and lacks most of the old ones.
func (c *crossing) addANight() {
	all := numbered(len(c.texts) + 10)
	c.texts = all
	if c.has("pictures") {
		c.pictures = c.addPictures(64)
	}
	c.setRows(all[len(all)-15:])
	c.spec.Budget.Amount = 0
	_, err := c.run()
	c.check(err)
	c.texts = all
	c.checkTable()
	for text, before := range c.saved {
		equal(c, "times billed for "+text, c.timesBilled(text), before)
	}
}

// checkTable checks that the results table has every row, beside its own answer.
func (c *crossing) checkTable() {
	j, err := batch.OpenReadOnly(c.path("in.db"))
	c.check(err)
	defer j.Close()
	for _, text := range c.texts {
		var output string
		c.check(j.DB().QueryRow(`SELECT output FROM results WHERE text = ?`, text).Scan(&output))
		equal(c, "answer to "+text, output, c.answer(text))
	}
}
