package buy

import (
	"github.com/sluice/sluice"
	"github.com/sluice/sluice/job/internal/buy/pack"
)

const (
	// The smallest pack is chosen that gets enoughGain of the gain of the largest, and none if even that gains
	// less than leastGain.
	enoughGain = 0.98
	leastGain  = 1.2
	// A larger size is tried only if it would save trialPayback times what its checks cost, since it may fail.
	trialPayback = 2
)

// A packCost says what packs of each size take from a target's quota.
type packCost struct {
	quota *quota
	// row is the usage of one row, and shared the tokens that a lone call and a pack have besides.
	row    sluice.Usage
	shared [2]int
}

// perRow returns a row's share of the scarcest resource: time under the limits, or tokens where none is known.
func (c packCost) perRow(rows int) float64 {
	row := c.row
	if rows > 1 {
		row.Input, row.Output = row.Input+pack.IDTokens, row.Output+pack.IDTokens
	}
	usage := sluice.Usage{Input: c.shared[rowOrPack(rows > 1)] + rows*row.Input, Output: rows * row.Output}
	seconds := 0.0
	for _, l := range c.quota.limits {
		if l.Limit.Unit != sluice.InFlight {
			taken := c.quota.charging.Cost(l.Limit.Unit, usage, usage.Output)
			seconds = max(seconds, float64(taken)/float64(l.Limit.N)*l.Limit.Per.Seconds())
		}
	}
	if seconds == 0 {
		return float64(usage.Input+usage.Output) / float64(rows)
	}
	return seconds / float64(rows)
}

// choose returns the number of rows for a pack: up to most, or up to trial if the rows that are left would repay that.
func (c packCost) choose(most, trial int) int {
	room := min(c.quota.tokenRoom()-c.shared[forPack], maxPackTokens)
	trial = min(trial, room/(c.row.Input+c.row.Output+2*pack.IDTokens))
	if trial > most {
		saving := float64(c.quota.left) * (c.perRow(most) - c.perRow(trial))
		if saving > trialPayback*pack.TrialChecks*c.perRow(1) {
			most = trial
		}
	}
	best := c.perRow(most)
	if c.perRow(1) < leastGain*best {
		return 1
	}
	size := most
	for size > 2 && c.perRow(size-1)*enoughGain <= best {
		size--
	}
	return size
}

// packSize returns the number of rows for a pack.
func (e *Executor) packSize() int {
	if e.Pack != AutoPack {
		return e.Pack
	}
	t := e.targets[0]
	most, trial := e.Check.sizes()
	if t.answers == 0 && t.caps.closedRow == 0 && !t.batched {
		return 1 // Free text can be of any length, and a pack that is cut off is paid for in vain.
	}
	if len(t.quota.limits) == 0 && t.answers == 0 {
		return most // Nothing is known yet, and a small pack would waste a scarce request.
	}
	if t.batched { // A batch cannot wait for a trial.
		most, trial = min(most, pack.FreeSize), 0
	}
	output := max(t.caps.lengths[forPack].usual.Output-pack.IDTokens, t.caps.lengths[forRow].usual.Output)
	if output <= 0 {
		output = e.assumedOutput()
	}
	row := sluice.Usage{Input: int(e.grouper.rowTokens), Output: output}
	return packCost{quota: &t.quota, row: row, shared: [2]int{t.shared(false), t.shared(true)}}.choose(most, trial)
}
