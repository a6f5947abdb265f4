package buy

import (
	"cmp"
	"math"
	"slices"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/job/internal/task"
)

const (
	// firstCap leaves a reasoning model room to think.
	firstCap = 8192
	// MaxCap is the highest cap that is chosen for a user.
	MaxCap = 65_536
	// leastCap is the lowest. Below it there is nothing left to gain.
	leastCap = 16
	// leastBlindCap is as far as the cap is lowered on a guess: for a refusal that names no limit, or to fit
	// the rest of the budget.
	leastBlindCap = 512
	// A chosen cap takes no more than this share of what is left of the budget, unless the answers need it.
	budgetShare = 0.25

	// An answer that was cut off is asked again with this many times the cap. One large step wastes less than
	// several small ones, each of which is paid for.
	capStep = 16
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
	// used and wasted count the tokens of all calls, and of those that were cut off below the first cap.
	used, wasted int
	// lowered is the cap for a row where the cap is charged, or 0 if it is to be chosen anew.
	lowered, sinceChosen int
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
// and that would be asked again, among those that waste little.
func (l *lengths) choose(q *quota) int {
	outputs := make([]int, len(l.samples))
	for i, s := range l.samples {
		outputs[i] = s.Output
	}
	slices.SortFunc(outputs, func(a, b int) int { return b - a })
	n, mean := float64(len(outputs)), l.mean()
	perRow := float64(mean.Input + mean.Output)
	margin := capMargin + doubtFactor/math.Sqrt(n)*spread(outputs, mean.Output)
	// Where the larger of prompt and cap is charged, prompts that are shorter than the mean still pay for the cap.
	charge := func(outputCap int) float64 { return float64(q.held(sluice.Tokens, mean, outputCap) + outputCap/10) }

	best := max(int(float64(outputs[0])*margin), leastCap)
	if float64(l.wasted) > maxWaste*(float64(l.used)+creditShare*perRow*float64(q.left)) {
		return best
	}
	bestCharge, cut := charge(best), 0
	for _, length := range outputs[1:] {
		candidate := max(int(float64(length)*margin), leastCap)
		for outputs[cut] > candidate {
			cut++
		}
		// A few long answers among the first may be chance, so only the count beyond doubt speaks against a cap.
		sure := float64(cut) - 1 - math.Sqrt(float64(cut))
		if sure*float64(mean.Input+candidate) > plannedWaste*perRow*n {
			break
		}
		if c := charge(candidate) + float64(cut)/n*charge(capStep*candidate); c < bestCharge {
			best, bestCharge = candidate, c
		}
	}
	return best
}

// spread returns how unlike each other some lengths are, from 0 to 1. A few lengths say little about that.
func spread(lengths []int, mean int) float64 {
	const deviations, few = 3, 2
	n, squares := float64(len(lengths)), 0.0
	for _, length := range lengths {
		squares += math.Pow(float64(length-mean), 2)
	}
	return min(1, deviations*math.Sqrt(squares/n)/float64(max(mean, 1))+few/n)
}

func (t *target) lengthsOf(packed bool) *lengths { return &t.lengths[kindOf(packed)] }

// usualCap returns the cap for a call whose rows have not been cut off before.
func (t *target) usualCap(packed bool, rows int) int {
	l := t.lengthsOf(packed)
	if len(l.samples) == 0 {
		if t.lastPackCap > 0 && !packed { // One row takes no more than a whole pack.
			return t.lastPackCap
		}
		return t.firstCap
	}
	if l.lowered == 0 {
		l.lowered = l.choose(&t.quota)
		l.usual, l.longestSeen = l.mean(), l.longest()
	}
	roomy := max(t.firstCap, rows*l.longestSeen*5/4)
	usage := sluice.Usage{Input: rows * l.usual.Input, Output: rows * l.usual.Output}
	// A run that has few rows left must not go back to a cap that it has had to lower.
	t.capBinds = t.capBinds || t.quota.capBinds(t.quota.left/rows+1, usage, roomy)
	if t.capBinds {
		return min(rows*l.lowered, roomy)
	}
	return roomy
}

// ceiling returns the highest cap that the model and the limits allow beside a prompt.
func (t *target) ceiling(input int) int {
	return max(min(MaxCap, cmp.Or(t.codecs.form.MaxCap, MaxCap), t.quota.capRoom(input)), leastCap)
}

// capFor returns the cap for a request. Input is the estimate of its prompt, and inputCost the most that can cost.
func (e *Executor) capFor(r *request, input int, inputCost float64) int {
	t, rows := r.target, len(r.items)
	if e.MaxTokens > 0 {
		if r.packed {
			return min(rows*(e.MaxTokens+pack.IDTokens)+pack.IDTokens, max(t.ceiling(input), e.MaxTokens))
		}
		return e.MaxTokens
	}
	usual := min(t.usualCap(r.packed, rows), t.ceiling(input))
	if r.packed {
		t.lastPackCap = usual
	}
	offered := &t.offeredCap[kindOf(r.packed)]
	*offered = max(*offered, usual/rows)
	outputCap := min(max(usual, r.hint.Cap), t.ceiling(input))
	if t.Price.Output == 0 {
		return outputCap
	}
	// The budget holds back each call's worst cost, so near its end a roomy cap would leave it unspent.
	affordable := (r.budgetLeft - inputCost) / t.Price.Output * perMillion
	needed := max(leastBlindCap, r.hint.Cap, 2*rows*t.lengthsOf(r.packed).longestSeen)
	outputCap = int(min(float64(outputCap), max(float64(needed), budgetShare*affordable)))
	if affordable >= float64(max(leastBlindCap, 2*r.hint.Cap/capStep)) {
		outputCap = int(min(float64(outputCap), affordable))
	}
	return outputCap
}

// higherCap returns the cap with which to ask again for an answer that was cut off, or 0 if more would not help.
func (e *Executor) higherCap(r *request, a *provider.Answer) int {
	// An answer that ends well short of its cap has met the end of the context instead.
	reachedCap := a.Usage.Output == 0 || a.Usage.Output >= r.outputCap/2
	if e.MaxTokens > 0 || !r.capChosen || !reachedCap {
		return 0
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	t := r.target
	l := t.lengthsOf(r.packed)
	higher := capStep * r.outputCap
	if r.outputCap < t.firstCap {
		l.addWaste(a.Usage)
		higher = min(max(higher, l.longest()*5/4), t.firstCap)
	}
	higher = min(higher, t.ceiling(r.estimate))
	if higher <= r.outputCap {
		return 0
	}
	return higher
}

// lowerCap reports whether a request that was too large for a limit would now be sent with a lower cap.
func (e *Executor) lowerCap(r *request) bool {
	if !r.capChosen {
		return false
	}
	if !r.target.batched {
		e.refreshQuotas(true)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	t := r.target
	if ceiling := t.ceiling(r.estimate); ceiling < r.outputCap {
		return t.quota.capRoom(r.estimate) >= leastCap
	}
	// No known limit explains it. While the cap has never been accepted, it is the likelier cause.
	if t.valid > 0 || r.outputCap <= leastBlindCap || t.quota.charging.Basis == sluice.PromptOnly {
		return false
	}
	t.firstCap = min(t.firstCap, r.outputCap/2)
	return max(r.hint.Cap, t.usualCap(r.packed, len(r.items))) < r.outputCap
}

// adviseCap returns a cap below the user's that leaves room above the longest answer, and by what factor it would
// raise the rate that the tightest limit allows. Both are zero if there is little to gain.
func (t *target) adviseCap(given int) (lower int, gain float64) {
	const step, worthwhile = 16, 1.2
	l := &t.lengths[forRow]
	lower = (l.longest()*5/4/step + 1) * step
	for _, status := range t.quota.limits {
		// A short job can leave much of a limit unused while it sits out a refusal.
		binds := status.Share >= 0.5 || status.Remaining < status.Limit.N/10
		if binds && t.answers > 0 && len(l.samples) > 0 {
			now := t.quota.charging.Cost(status.Limit.Unit, l.mean(), given)
			then := t.quota.charging.Cost(status.Limit.Unit, l.mean(), lower)
			gain = max(gain, float64(now)/float64(max(then, 1)))
		}
	}
	if gain < worthwhile {
		return 0, 0
	}
	return lower, gain
}

// Reopen reports whether a dead letter was cut off at a lower cap than it would now get. It serves as
// [batch.Options.Reopen].
func (e *Executor) Reopen(cause, hintText string, outputCap int) bool {
	switch {
	case cause != provider.CauseCutOff || e.Task.Kind == task.Custom:
		return false
	case e.MaxTokens > 0:
		return outputCap < e.MaxTokens
	}
	return outputCap > 0 && !decodeHint(hintText).AtCeiling
}
