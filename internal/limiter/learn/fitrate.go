package learn

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// lastStarts returns when the last few pauses began.
func (e *evidence) lastStarts() []int64 { return e.starts[max(len(e.starts)-episodes, 0):] }

// safeRate returns the mean rate between the last few refusals, at each of which the limit was spent.
// Failed is a rate that was refused.
func safeRate(e *evidence, failed float64) float64 {
	starts := e.lastStarts()
	first, last := starts[0], starts[len(starts)-1]
	if len(starts) == 1 {
		first = e.accepted[0]
	}
	return min(max(between(e.accepted, first, last), 1)*float64(second)/float64(max(last-first, 1)), failed)
}

// fitRate returns the range of rates at which a bucket, of any size, best explains the last few refusals.
func fitRate(e *evidence, safe, failed float64) (low, high float64) {
	var rates, misfits [rateSteps + 1]float64
	for i := range rates {
		rates[i] = safe * math.Pow(failed/safe, float64(i)/rateSteps)
		misfits[i] = bucketMisfit(e.accepted[:len(e.accepted)-1], e.lastStarts(), rates[i]/float64(second))
	}
	least := slices.Min(misfits[:])
	for i, misfit := range misfits {
		if misfit <= least+fitTolerance {
			low, high = cmp.Or(low, rates[i]), rates[i]
		} else if low > 0 {
			break
		}
	}
	return low, high
}

// bucketMisfit returns by how much the fullest bucket that accepted a call exceeds the emptiest that refused one.
func bucketMisfit(accepted, refusals []int64, rate float64) float64 {
	m := Meter{Shape: bucket, N: rate, Per: 1}
	fullest, emptiest := 0.0, math.Inf(1)
	for _, at := range refusals {
		n := sort.Search(len(accepted), func(i int) bool { return accepted[i] > at })
		for _, sent := range accepted[:n] {
			m.advance(sent)
			fullest = max(fullest, m.Sum)
			m.charge(1)
		}
		accepted = accepted[n:]
		m.advance(at)
		if at == refusals[0] {
			fullest = 0
		}
		emptiest = min(emptiest, m.Sum)
	}
	return max(fullest, m.Sum, 0) - emptiest
}
