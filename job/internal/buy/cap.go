package buy

import (
	"cmp"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/job/internal/buy/pack"
)

const (
	// firstCap leaves a reasoning model room to think.
	firstCap = 8192
	// MaxCap is the highest cap that is chosen for a user.
	MaxCap = 65_536
	// leastCap is the lowest. Below it there is nothing left to gain.
	leastCap = 16
	// leastBlindCap is as far as the cap is lowered to fit the rest of the budget.
	leastBlindCap = 512
	// A chosen cap takes no more than this share of what is left of the budget, unless the answers need it.
	budgetShare = 0.25
	// An answer that was cut off is asked again with this many times the cap. One large step wastes less than
	// several small ones, each of which is paid for.
	capStep = 16
	// Where a high cap costs little, it is generousFactor times the length that is expected, and no less than
	// leastGenerousCap. A model that rambles gets up to that factor more, in case its answer comes last.
	generousFactor   = 4
	leastGenerousCap = 256
)

// A capChooser chooses the output cap of a target's calls.
type capChooser struct {
	// closedRow is the length of a row's answer if all its fields have a fixed set of values, and otherwise 0.
	closedRow int
	// selfHosted is set for a server whose models may be small.
	selfHosted bool
	// budgeted is set if each call's cap is held back from a budget.
	budgeted bool

	lengths [2]lengths
	// reasons is set once the model has been seen to think before it answers.
	reasons     bool
	lastPackCap int
	// binds is set once the cap is found to be charged against a limit that binds.
	binds bool
	// offered is the highest cap for a row that calls have been given since they were last recalled.
	offered [2]int
	// lowFrom is the size of the shortest prompt that has needed a low cap, or 0.
	lowFrom int
	// hopelessFrom is the size of the shortest that was refused even with one, or 0.
	hopelessFrom int
}

// expectsBrief reports whether only a model that rambles would give a long answer.
func (c *capChooser) expectsBrief() bool {
	answered := len(c.lengths[forRow].samples)+len(c.lengths[forPack].samples) > 0
	return c.closedRow > 0 && !c.reasons && (c.selfHosted || answered)
}

// roomy returns the cap for a call where nothing speaks for a lower one.
func (c *capChooser) roomy(packed bool, rows int) int {
	l := &c.lengths[rowOrPack(packed)]
	roomy := max(firstCap, rows*l.longestSeen*5/4)
	generous := func(perRow int) int { return min(max(generousFactor*rows*perRow, leastGenerousCap), roomy) }
	switch {
	case c.expectsBrief():
		return generous(max(c.closedRow+pack.IDTokens, l.longestSeen))
	case c.budgeted && len(l.samples) > 0: // A kill loses what the calls in flight hold back.
		return generous(l.longestSeen)
	}
	return roomy
}

// usual returns the cap for a call whose rows have not been cut off before.
func (c *capChooser) usual(q *quota, packed bool, rows int) int {
	l := &c.lengths[rowOrPack(packed)]
	if len(l.samples) == 0 {
		if c.lastPackCap > 0 && !packed { // One row takes no more than a whole pack.
			return min(c.lastPackCap, c.roomy(packed, rows))
		}
		return c.roomy(packed, rows)
	}
	if l.lowered == 0 {
		weight := 1
		if c.expectsBrief() { // Thoughts vary with the call, but a pack of closed answers is a sample of each row.
			weight = rows
		}
		l.lowered = l.choose(q, weight)
		l.usual, l.longestSeen = l.mean(), l.longest()
	}
	roomy := c.roomy(packed, rows)
	usage := sluice.Usage{Input: rows * l.usual.Input, Output: rows * l.usual.Output}
	// A run that has few rows left must not go back to a cap that it has had to lower.
	c.binds = c.binds || q.capBinds(q.left/rows+1, usage, roomy)
	if c.binds {
		return min(rows*l.lowered, roomy)
	}
	return roomy
}

// choose returns the cap for a call whose prompt has about so many tokens.
func (c *capChooser) choose(q *quota, h hint, packed bool, rows, input, ceiling int) int {
	usual := min(c.usual(q, packed, rows), ceiling)
	if packed {
		c.lastPackCap = usual
	}
	offered := &c.offered[rowOrPack(packed)]
	*offered = max(*offered, usual/rows)
	if !packed && (h.LowCap || c.lowFrom > 0 && input >= c.lowFrom) {
		usual = min(usual, c.low())
	}
	return min(max(usual, h.Cap), ceiling)
}

// withinBudget lowers a cap towards the output that the rest of the budget affords. The budget holds back each
// call's worst cost, so near its end a roomy cap would leave it unspent.
func (c *capChooser) withinBudget(outputCap int, affordable float64, h hint, packed bool, rows int) int {
	needed := max(leastBlindCap, h.Cap, 2*rows*c.lengths[rowOrPack(packed)].longestSeen)
	outputCap = int(min(float64(outputCap), max(float64(needed), budgetShare*affordable)))
	if affordable >= float64(max(leastBlindCap, 2*h.Cap/capStep)) {
		outputCap = int(min(float64(outputCap), affordable))
	}
	return outputCap
}

// noteAnswer learns from a whole answer, and reports whether the calls that wait should get new caps.
func (c *capChooser) noteAnswer(q *quota, usage sluice.Usage, packed bool, rows int) bool {
	c.lengths[rowOrPack(packed)].add(usage, rows)
	// A call that waits with several times the cap that it would get now would take as many calls' quota.
	offered := &c.offered[rowOrPack(packed)]
	if c.usual(q, packed, rows)*3 >= 2**offered*rows {
		return false
	}
	*offered = 0
	return true
}

// higher returns the cap with which to ask again for an answer that was cut off at outputCap. It is no higher
// than that if more would not help.
func (c *capChooser) higher(h hint, usage sluice.Usage, packed bool, rows, outputCap int) int {
	l := &c.lengths[rowOrPack(packed)]
	higher := capStep * outputCap
	if outputCap < firstCap {
		l.addWaste(usage)
		higher = min(max(higher, l.longest()*5/4), firstCap)
	}
	switch {
	case h.LowCap: // There is little room beside this prompt.
		return 2 * outputCap
	case c.expectsBrief():
		return min(higher, generousFactor*c.roomy(packed, rows))
	}
	return higher
}

// low returns the cap for a row whose prompt leaves little room.
func (c *capChooser) low() int {
	if longest := c.lengths[forRow].longestSeen; longest > 0 {
		return max(2*longest, leastCap)
	}
	return lowestTrialCap
}

// lowerFor reports whether a row that was refused as too large is worth asking with a low cap, and notes that in h.
// Some servers insist that the prompt and the cap together fit the context, or the balance.
func (c *capChooser) lowerFor(h *hint, input, outputCap int) bool {
	switch {
	case h.LowCap && h.Cap > 0: // The prompt fits, and its answer does not.
		return false
	case h.LowCap:
		c.hopelessFrom = min(cmp.Or(c.hopelessFrom, input), input)
		return false
	case outputCap <= c.low(), c.hopelessFrom > 0 && input >= c.hopelessFrom:
		return false
	}
	h.LowCap, h.Cap = true, 0
	return true
}

// raiseOnce reports whether a row that has failed for no known cause under a lowered cap is worth asking with a
// roomy one, and notes that in h. Some servers report an answer that is cut off as a bad request.
func (c *capChooser) raiseOnce(h *hint, outputCap, ceiling int) bool {
	roomy := min(firstCap, ceiling)
	if outputCap >= roomy || h.Cap >= roomy || h.LowCap {
		return false
	}
	h.Cap = roomy
	return true
}

// advise returns a cap below the user's that leaves room above the longest answer, and by what factor it would
// raise the rate that the tightest limit allows. Both are zero if there is little to gain.
func (c *capChooser) advise(q *quota, given int) (lower int, gain float64) {
	const step, worthwhile = 16, 1.2
	l := &c.lengths[forRow]
	lower = (l.longest()*5/4/step + 1) * step
	for _, status := range q.limits {
		// A short job can leave much of a limit unused while it sits out a refusal.
		binds := status.Share >= 0.5 || status.Remaining < status.Limit.N/10
		if binds && len(l.samples) > 0 {
			now := q.charging.Cost(status.Limit.Unit, l.mean(), given)
			then := q.charging.Cost(status.Limit.Unit, l.mean(), lower)
			gain = max(gain, float64(now)/float64(max(then, 1)))
		}
	}
	if gain < worthwhile {
		return 0, 0
	}
	return lower, gain
}
