package sweep

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/sluicetest"
)

// A condition is something that happens to a job besides its provider's limits.
type condition struct {
	name string
	// apply changes a trial, and describes how.
	apply func(*trial, *rand.Rand) string
	// median and worst are the least shares of the ideal throughput, over all providers.
	median, worst float64
}

var conditions = []condition{
	{"calm", func(*trial, *rand.Rand) string { return "" }, 0.98, 0.5},
	{"noise", (*trial).addNoise, 0.9, 0.5},
	{"bursts", (*trial).addBursts, 0.9, 0.5},
	{"stranger", (*trial).addStranger, 0.9, 0.4},
	{"stalls", (*trial).addStalls, 0.9, 0.4},
	{"slow", (*trial).addSlowConnections, 0.9, 0.4},
	{"change", (*trial).changeLimit, 0.85, 0.35},
	{"declared", (*trial).declareLimit, 0.9, 0.4},
}

func seconds(rng *rand.Rand, from, to float64) time.Duration {
	return time.Duration(logUniform(rng, from, to) * float64(time.Second))
}

func (tr *trial) addNoise(rng *rand.Rand) string {
	tr.network.noise = rng.Float64() / 4
	tr.network.retryAfter = pick(rng, 0, 0, 0, time.Second)
	tr.network.noiseFrom = pick(rng, 0, 0, len(tr.Prompts)/3)
	n := &tr.network
	return fmt.Sprintf("%.1f%% from row %d, wait %v", 100*n.noise, n.noiseFrom, n.retryAfter)
}

func (tr *trial) addBursts(rng *rand.Rand) string {
	tr.network.bursts = spells{every: seconds(rng, 20, 60), length: seconds(rng, 0.1, 2)}
	return fmt.Sprint("of ", tr.network.bursts.length, " every ", tr.network.bursts.every)
}

func (tr *trial) addStalls(rng *rand.Rand) string {
	tr.network.stalls = spells{every: seconds(rng, 10, 60), length: seconds(rng, 0.05, 1)}
	return fmt.Sprint("of ", tr.network.stalls.length, " every ", tr.network.stalls.every)
}

func (tr *trial) addSlowConnections(rng *rand.Rand) string {
	tr.network.slowShare, tr.network.slowest = logUniform(rng, 0.01, 0.3), seconds(rng, 0.1, 1.5)
	return fmt.Sprintf("%.0f%%, up to %v", 100*tr.network.slowShare, tr.network.slowest)
}

// addStranger lets another client try to spend a share of the limit, evenly. The ideal client is left the rest.
func (tr *trial) addStranger(rng *rand.Rand) string {
	share := logUniform(rng, 0.05, 0.4)
	input, output := tr.cost, 0
	if tr.Provider.Limits[0].Unit == sluice.OutputTokens {
		input, output = 0, tr.cost
	}
	tr.meanwhile = func(p *sluicetest.Provider, done <-chan struct{}) (stretch float64) {
		spent := 0
		for tr.Provider.Limits[0].Unit != sluice.InFlight && sleep(time.Duration(1e9/tr.rate/share), done) {
			if p.Spend(Model, input, output) {
				spent++
			}
		}
		return 1 + float64(spent)/float64(len(tr.Prompts))
	}
	return fmt.Sprintf("wants %.0f%%", 100*share)
}

// changeLimit halves or doubles the limit when a third of the job is done.
func (tr *trial) changeLimit(rng *rand.Rand) string {
	limits := slices.Clone(tr.Provider.Limits)
	factor := pick(rng, 0.5, 2)
	if limits[0].N/2 < tr.largest {
		factor = 2
	}
	limits[0].N = int(float64(limits[0].N) * factor)
	limits[0].Burst = min(limits[0].Burst, 1) * limits[0].N
	tr.meanwhile = func(p *sluicetest.Provider, done <-chan struct{}) (stretch float64) {
		for p.Stats().Served < len(tr.Prompts)/3 {
			if !sleep(time.Duration(1e10/tr.rate), done) {
				return 1
			}
		}
		before := float64(p.Stats().Served) / float64(len(tr.Prompts))
		p.SetLimits(limits...)
		return before + (1-before)/factor
	}
	return fmt.Sprint("by ", factor)
}

func (tr *trial) declareLimit(*rand.Rand) string {
	tr.Provider.Limits[0].Spent = 0 // Whoever declares a limit says that all of it is theirs.
	l := tr.Provider.Limits[0]
	tr.declared = []sluice.Limit{{N: l.N, Unit: l.Unit, Per: l.Per, Burst: l.Burst}}
	return tr.declared[0].String()
}

// sleep returns false if it was cut short.
func sleep(d time.Duration, done <-chan struct{}) bool {
	select {
	case <-time.After(d):
		return true
	case <-done:
		return false
	}
}
