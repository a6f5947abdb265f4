package buy

import (
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
)

// cappedTarget has a limit on tokens that charges as given, and so many rows to do.
func cappedTarget(tokens, rows int, charging sluice.Charging) *target {
	limit := sluice.Limit{N: tokens, Burst: tokens, Unit: sluice.Tokens, Per: time.Minute}
	return &target{
		mu:    new(sync.Mutex),
		quota: quota{limits: []sluice.LimitStatus{{Limit: limit, Remaining: tokens}}, charging: charging, left: rows},
	}
}

func TestTheCapComesDownOnlyWhereItIsChargedAgainstALimitThatBinds(t *testing.T) {
	for name, c := range map[string]struct {
		target  *target
		lowered bool
	}{
		"charged and scarce":   {cappedTarget(100_000, 1000, sluice.Charging{Kept: true}), true},
		"held until refunded":  {cappedTarget(100_000, 1000, sluice.Charging{}), true},
		"not charged":          {cappedTarget(100_000, 1000, sluice.Charging{Basis: sluice.PromptOnly}), false},
		"charged, with plenty": {cappedTarget(100_000_000, 1000, sluice.Charging{Kept: true}), false},
	} {
		for range 100 {
			c.target.caps.lengths[forRow].add(sluice.Usage{Input: 50, Output: 40}, 1)
		}
		got := c.target.caps.usual(&c.target.quota, false, 1)
		if c.lowered && (got < 40 || got > 80) || !c.lowered && got != firstCap {
			t.Errorf("%s: the cap is %d", name, got)
		}
	}
}

func TestAskingAgainWastesUnderThreePerCentOfTheTokens(t *testing.T) {
	const rows, input = 3000, 80
	for name, length := range map[string]func(*rand.Rand) int{
		"even":        func(r *rand.Rand) int { return 20 + r.IntN(40) },
		"exponential": func(r *rand.Rand) int { return 1 + int(200*r.ExpFloat64()) },
		"rarely long": func(r *rand.Rand) int { return 40 + 900*(r.IntN(100)/99) },
		"often long":  func(r *rand.Rand) int { return 40 + 900*(r.IntN(8)/7) },
		"reasoning":   func(r *rand.Rand) int { return 600 + r.IntN(5400) },
	} {
		for seed := range uint64(10) {
			rng := rand.New(rand.NewPCG(seed, 1))
			target := cappedTarget(100_000, rows, sluice.Charging{Kept: true})
			used, wasted, charged := 0, 0, 0
			for range rows {
				output := length(rng)
				r := &request{question: &question{items: make([]*engine.Item, 1)}, target: target, estimate: input}
				for r.outputCap = target.caps.usual(&target.quota, false, 1); r.outputCap <= output; {
					wasted += input + r.outputCap
					charged += input + r.outputCap
					r.chosenCap = r.outputCap
					r.outputCap = r.higherCap(sluice.Usage{Input: input, Output: r.outputCap})
				}
				used += input + output
				charged += input + r.outputCap
				target.caps.lengths[forRow].add(sluice.Usage{Input: input, Output: output}, 1)
				target.quota.left--
			}
			if wasted*100 > 3*(used+wasted) || charged >= rows*(input+firstCap) {
				t.Errorf("%s, seed %d: %d tokens were used, %d wasted and %d charged", name, seed, used, wasted, charged)
			}
		}
	}
}

func TestTheCapStaysAboveCommonLengthsAndBelowRareOnes(t *testing.T) {
	const longestCommon, rare = 60, 900
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 1))
		target := cappedTarget(100_000, 1000, sluice.Charging{Kept: true})
		for i := range 800 {
			output := 20 + rng.IntN(longestCommon-19)
			if i%80 == 79 {
				output = rare
			}
			target.caps.lengths[forRow].add(sluice.Usage{Input: 100, Output: output}, 1)
			got := target.caps.usual(&target.quota, false, 1)
			if got <= longestCommon || got >= rare {
				t.Fatalf("seed %d: after %d answers, the cap is %d", seed, i+1, got)
			}
		}
	}
}

func TestTheSizeOfACallIsFoundInAFewTries(t *testing.T) {
	for _, accepted := range []int{1, 7, 32, 100, 512, 2048} {
		g := grouper{size: firstEmbedTexts, patience: firstPatience}
		texts, rejected := 0, 0
		for range 200 {
			n := min(g.size, 2048)
			if n > accepted {
				rejected++
				g.failed(n)
				continue
			}
			texts += n
			g.succeeded(n)
		}
		if rejected > 20 || texts < 160*accepted {
			t.Errorf("a server that takes %d got %d texts in 200 calls, and rejected %d calls", accepted, texts, rejected)
		}
	}
}
