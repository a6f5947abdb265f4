package sweep

import (
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/sluicehttp"
	"github.com/sluice/sluice/sluicetest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "first seed of the random providers")
	seeds     = flag.Uint64("seeds", 1, "number of seeds")
	providers = flag.Uint64("providers", 8, "number of random providers for each seed")
	maxRows   = flag.Int("rows", 1000, "most rows in a job")
	only      = flag.String("only", "", "run only the trials whose descriptions match this")
	show      = flag.Int("show", 0, "how many of the worst trials of each group to list")
)

// newTrial returns the same trial for the same arguments, and the same provider under every condition.
func newTrial(seed, number uint64, c condition) *trial {
	rng := rand.New(rand.NewPCG(seed, number))
	tr := randomTrial(rng, *maxRows)
	tr.about = fmt.Sprintf("%d.%d %s %s: stated %s, %s", seed, number, c.name, c.apply(tr, rng), tr.group, tr.about)
	return tr
}

// play runs the trial's job through a transport that is told nothing but the declared limits.
func (tr *trial) play(t *testing.T) (result Result) {
	// On one thread, the goroutines that are due in one instant run in the same order each time.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(tr.delay)
		p := sluicetest.New(tr.Provider)
		tr.network.provider, tr.network.start, tr.network.rows = p, time.Now(), map[uint64]*row{}
		transport := &sluicehttp.Transport{Base: &tr.network, Limits: tr.declared, Logger: slog.New(slog.DiscardHandler)}
		if tr.shared {
			transport.Store = new(memoryStore)
		}
		defer transport.Close()
		done, stretch := make(chan struct{}), make(chan float64)
		go func() { stretch <- tr.meanwhile(p, done) }()
		var err error
		result, err = tr.Run(p, tr.Post(transport))
		close(done)
		result.Share *= <-stretch + tr.network.overtime(result.Ideal).Seconds()/result.Ideal.Seconds()
		if err != nil {
			t.Fatal(err)
		}
	})
	if result.Lost > 0 {
		t.Errorf("%d rows lost: %s", result.Lost, tr.about)
	}
	return result
}

// A score is what is kept of a trial.
type score struct {
	Result
	about string
	group group
}

// TestSweep runs Sluice against random providers in fake time, under each condition.
func TestSweep(t *testing.T) {
	chosen := regexp.MustCompile(*only)
	for _, c := range conditions {
		t.Run(c.name, func(t *testing.T) {
			var scores []score
			for i := range *seeds * *providers {
				tr := newTrial(*firstSeed + i / *providers, i%*providers, c)
				if chosen.MatchString(tr.about) {
					scores = append(scores, score{tr.play(t), tr.about, tr.group})
				}
			}
			if len(scores) == 0 {
				t.Skip("no trial matches")
			}
			for _, g := range []group{inHeaders, inRefusals, nowhere, penalised} {
				inGroup := slices.DeleteFunc(slices.Clone(scores), func(s score) bool { return s.group != g })
				if len(inGroup) > 0 {
					summarise(t, "stated "+string(g), inGroup, *show)
				}
			}
			share, refused := summarise(t, "all", scores, 0)
			if share.median < c.median || share.worst < c.worst {
				t.Errorf("too slow: want a median of %v and a worst case of %v", c.median, c.worst)
			}
			if refused.median > mostRefused {
				t.Errorf("too many calls refused: want a median of at most %v", mostRefused)
			}
		})
	}
}

// mostRefused bounds the median share of calls that a limit refuses, under any condition.
const mostRefused = 0.02

func TestASeedIsRepeatable(t *testing.T) {
	for number := range uint64(4) {
		c := conditions[number]
		first, second := newTrial(1, number, c), newTrial(1, number, c)
		first.shared, second.shared = false, false // A store's rounds run beside the callers, in an order of their own.
		if a, b := first.play(t), second.play(t); a != b {
			t.Errorf("%s: scored %+v and then %+v", first.about, a, b)
		}
	}
}

// A spread describes one measure over many trials. Its tail is the worst twentieth.
type spread struct{ median, mean, tail, worst float64 }

// summarise logs the worst few scores by each measure, and the spread of all.
func summarise(t *testing.T, name string, scores []score, listed int) (share, refused spread) {
	rank := func(measure func(score) float64, worstFirst float64) (s spread) {
		slices.SortStableFunc(scores, func(a, b score) int { return int(1e9 * worstFirst * (measure(a) - measure(b))) })
		for i, one := range scores {
			s.mean += measure(one) / float64(len(scores))
			if i < listed {
				t.Logf("  %5.1f%% %4.1f%% %s", 100*one.Share, 100*one.Refused, one.about)
			}
		}
		s.median, s.tail, s.worst = measure(scores[len(scores)/2]), measure(scores[len(scores)/20]), measure(scores[0])
		return s
	}
	share = rank(func(s score) float64 { return min(s.Share, 1) }, 1)
	refused = rank(func(s score) float64 { return s.Refused }, -1)
	t.Logf("%s, %d providers: share %.1f median, %.1f mean, %.1f 5th percentile, %.1f worst; "+
		"refused %.2f median, %.2f mean, %.1f worst", name, len(scores),
		100*share.median, 100*share.mean, 100*share.tail, 100*share.worst,
		100*refused.median, 100*refused.mean, 100*refused.worst)
	return share, refused
}
