package pack

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// checkJob runs the spot check over a job in packs of a given size, and on until no doubt is left. The model gives a
// random one of 8 labels with the probability noise and, in a pack, also with the probability harm.
func checkJob(rng *rand.Rand, rows, size int, noise, harm float64) *Account {
	answer := func(wrong float64) string {
		if rng.Float64() < wrong {
			return fmt.Sprint(rng.IntN(8))
		}
		return "0"
	}
	l := NewLedger(size, rows)
	a := l.For(size)
	check := func(n int) {
		for range n {
			c := &Check{Class: a.Class, Rows: size, Packed: answer(noise + harm)}
			for c.Finding == Open {
				c.Compare(answer(noise))
			}
			l.End(c)
		}
	}
	for i := 0; i < rows/size && a.Verdict != Failed; i++ {
		check(l.Due(a, size))
	}
	for l.Unsettled(a) > 0 && a.Checked < rows {
		check(min(l.Unsettled(a), rows-a.Checked))
	}
	return a
}

func TestTheCheckFindsHarmAndAllowsForNoise(t *testing.T) {
	const jobs = 400
	for _, c := range []struct {
		rows, size               int
		noise, harm, least, most float64
	}{
		{2000, 20, 0, 0, 0, 0}, {2000, 20, 0.1, 0, 0, 0.03}, {2000, 20, 0.4, 0, 0, 0.05},
		{2000, 20, 0, 0.17, 0.97, 1}, {2000, 20, 0.1, 0.3, 0.95, 1},
		{100, 5, 0, 0.27, 0.85, 1}, // It passes only if its first eight checks all agree.
		{40, 10, 0, 0.9, 1, 1},
	} {
		rng, failed, covered, checked := rand.New(rand.NewPCG(1, 2)), 0, 0, 0
		for range jobs {
			a := checkJob(rng, c.rows, c.size, c.noise, c.harm)
			checked += a.Checked
			if a.Verdict == Failed {
				failed++
			}
			if low, _ := a.Interval(); low == 0 {
				covered++
			}
		}
		share := float64(failed) / jobs
		t.Logf("%+v: %.3f failed, after %d checks", c, share, checked/jobs)
		if share < c.least || share > c.most || c.harm == 0 && (covered < 0.93*jobs || checked/jobs > c.rows/10) {
			t.Errorf("%+v: %d of %d intervals reach 0", c, covered, jobs)
		}
	}
}

func TestASizeIsEarnedOrLostStepByStep(t *testing.T) {
	type step struct {
		// So many checks of one place in packs of a size have a finding, and then these sizes are allowed.
		size, slot, checks int
		finding            Finding
		most, trial        int
	}
	passed := step{25, 0, 40, Same, 25, 100}
	for name, steps := range map[string][]step{
		"a steady model":         {{25, 0, 39, Same, 25, 0}, {25, 0, 1, Same, 25, 100}, {100, 0, 150, Same, 100, 0}},
		"a noisy model":          {{25, 0, 38, Same, 25, 0}, {25, 0, 2, Noise, 25, 0}},
		"muddled in a trial":     {passed, {100, 60, 4, Confirmed, 25, 60}, {60, 10, 4, Confirmed, 25, 0}},
		"noise fails a trial":    {passed, {100, 0, 3, Noise, 100, 0}, {100, 0, 1, Noise, 25, 0}},
		"muddled late in a pack": {{25, 15, 4, Confirmed, 15, 0}, {15, 11, 4, Confirmed, 11, 0}},
		"muddled all over":       {{25, 1, 4, Confirmed, 6, 0}, {6, 0, 4, Confirmed, 1, 0}},
		"earned, and then lost": {
			passed, {100, 0, 150, Same, 100, 0}, {100, 0, 5, Noise, 100, 0}, {100, 50, 30, Confirmed, 25, 50},
		},
	} {
		l := NewLedger(0, 50_000)
		var stored []*Check
		for i, s := range steps {
			class := l.For(s.size).Class
			for range s.checks {
				stored = append(stored, &Check{Class: class, Rows: s.size, Slot: s.slot, Finding: s.finding})
				l.End(stored[len(stored)-1])
			}
			restored := NewLedger(0, 50_000)
			for _, c := range slices.Backward(stored) {
				restored.Restore(c)
			}
			for _, ledger := range []*Ledger{l, restored} {
				if most, trial := ledger.Sizes(); most != s.most || trial != s.trial {
					t.Errorf("%s, step %d: the sizes are %d and %d", name, i, most, trial)
				}
			}
		}
	}
}

func TestATrialHoldsItsPacksBackUntilItIsOver(t *testing.T) {
	l := NewLedger(0, 50_000)
	a := l.For(100)
	for a.Verdict == "" {
		if !l.Holds(100, 10) {
			t.Fatalf("an eleventh pack may leave after %d checks", a.Checked)
		}
		l.End(&Check{Class: a.Class, Rows: 100, Finding: Same})
	}
	if a.Checked != TrialChecks || l.Holds(100, 1000) {
		t.Errorf("got %+v", a)
	}
}

func TestAfterAFailureTheChecksGoToTheEndOfAPack(t *testing.T) {
	l := NewLedger(0, 2000)
	first := l.For(25)
	for range fewestToFail {
		l.End(&Check{Class: first.Class, Rows: 25, Slot: 9, Finding: Confirmed})
	}
	for start := range 9 {
		if slot := l.Slot(l.For(9), 9, start, 0, leastPerPack); slot != 8 {
			t.Errorf("the first check is of place %d", slot)
		}
	}
}
