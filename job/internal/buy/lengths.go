package buy

import (
	"math"
	"slices"

	"github.com/sluice/sluice"
)

const (
	// The cap is chosen to waste plannedWaste of the tokens on answers that are cut off. It goes back up if
	// they have come near maxWaste, counting creditShare of the tokens that the rest of the job will use.
	plannedWaste = 0.02
	maxWaste     = 0.027
	creditShare  = 0.25
	// The cap is this factor above the length that it is meant for, and up to doubtFactor over the root of the
	// number of answers more: seven times the first answer, and less than twice after sixty-four.
	capMargin   = 1.1
	doubtFactor = 6

	// maxSamples is how many recent answers the choice goes by. Once it has manySamples, it is made anew only
	// after each rechooseEvery.
	maxSamples    = 512
	manySamples   = 64
	rechooseEvery = 16
)

// A sample is the size of one call's prompt and answer, in tokens for each of its rows.
type sample struct {
	Input  int `json:"in"`
	Output int `json:"out"`
}

// lengths are what a target's answers have been like.
type lengths struct {
	samples []sample
	// used counts the tokens of all calls.
	used int
	// wasted counts the tokens of the calls that were cut off below the first cap.
	wasted int
	// lowered is the cap for a row where the cap is charged, or 0 if it is to be chosen anew.
	lowered int
	// sinceChosen counts the answers since then.
	sinceChosen int
	// usual and longestSeen are the mean and the longest answer when it was chosen.
	usual       sluice.Usage
	longestSeen int
}

func (l *lengths) add(usage sluice.Usage, rows int) {
	l.used += usage.Input + usage.Output
	if len(l.samples) == maxSamples {
		l.samples = l.samples[1:]
	}
	l.samples = append(l.samples, sample{usage.Input / rows, (usage.Output + rows - 1) / rows})
	l.sinceChosen++
	if len(l.samples) <= manySamples || l.sinceChosen >= rechooseEvery {
		l.lowered, l.sinceChosen = 0, 0
	}
}

func (l *lengths) addWaste(usage sluice.Usage) {
	l.used += usage.Input + usage.Output
	l.wasted += usage.Input + usage.Output
	l.lowered = 0
}

func (l *lengths) mean() (usage sluice.Usage) {
	for _, s := range l.samples {
		usage.Input += s.Input
		usage.Output += s.Output
	}
	n := max(len(l.samples), 1)
	return sluice.Usage{Input: usage.Input / n, Output: usage.Output / n}
}

func (l *lengths) longest() (longest int) {
	for _, s := range l.samples {
		longest = max(longest, s.Output)
	}
	return longest
}

// choose returns the cap for a row that takes least from the quota, counting the answers that it would cut off
// and that would be asked again, among those that waste little. Each sample counts for so many answers.
func (l *lengths) choose(q *quota, weight int) int {
	outputs := make([]int, len(l.samples))
	for i, s := range l.samples {
		outputs[i] = s.Output
	}
	slices.SortFunc(outputs, func(a, b int) int { return b - a })
	n, mean := float64(len(outputs)), l.mean()
	perRow := float64(mean.Input + mean.Output)
	answers := n * float64(weight)
	margin := capMargin + doubtFactor/math.Sqrt(answers)*spread(outputs, mean.Output, answers)
	// Where the larger of prompt and cap is charged, prompts that are shorter than the mean still pay for the cap.
	charge := func(outputCap int) float64 { return float64(q.held(sluice.Tokens, mean, outputCap) + outputCap/10) }

	best := max(int(float64(outputs[0])*margin), leastCap)
	if float64(l.wasted) > maxWaste*(float64(l.used)+creditShare*perRow*float64(q.left)) {
		return best
	}
	bestCharge := charge(best)
	// The margin is for answers that have not been seen, so all that are longer than the length meant count as cut off.
	for cut := 1; cut < len(outputs); cut++ {
		candidate := max(int(float64(outputs[cut])*margin), leastCap)
		// A few long answers among the first may be chance, so only the count beyond doubt speaks against a cap.
		sure := float64(cut) - 1 - math.Sqrt(float64(cut))
		if sure*float64(mean.Input+candidate) > plannedWaste*perRow*n {
			continue
		}
		if c := charge(candidate) + float64(cut)/n*charge(capStep*candidate); c < bestCharge {
			best, bestCharge = candidate, c
		}
	}
	return best
}

// spread returns how unlike each other some lengths are, from 0 to 1. A few answers say little about that.
func spread(lengths []int, mean int, answers float64) float64 {
	const deviations, few = 3, 2
	n, squares := float64(len(lengths)), 0.0
	for _, length := range lengths {
		squares += math.Pow(float64(length-mean), 2)
	}
	return min(1, deviations*math.Sqrt(squares/n)/float64(max(mean, 1))+few/answers)
}
