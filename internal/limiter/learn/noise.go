package learn

import (
	"cmp"
	"math"
	"slices"
)

// noise tells the refusals of a limit from strays, which a gateway or a provider on shared capacity deals out at
// random. A limit that is spent stays so for a while, so its refusals come in a run. Strays keep their usual share
// of the calls at any rate, and most of them pass by themselves: the next call is accepted.
type noise struct {
	// Suspects holds, in order, the numbers of the refused calls that follow the call From.
	// Of the calls up to Heard, any refusal would have come back by now.
	Suspects    []int64
	From, Heard int64
	// Past counts the calls up to From. Of a run that was put down to a limit, only the first refusal counts. So the
	// share of strays is measured rightly even if every such verdict was wrong.
	Past count
	// Runs counts those verdicts, and Passed the past refusals that passed by themselves.
	Runs, Passed float64
	// Began is the first call of the last run. Assumed is the least share of strays that a verdict has assumed, or zero
	// once they are overturned.
	Began   int64
	Assumed float64
	// Repeats counts the times that the present probe has been refused.
	Repeats float64
}

// passes reports whether a suspect has passed by itself.
func (n *noise) passes(i int) bool {
	next := n.Suspects[i] + 1
	return next <= n.Heard && (i+1 == len(n.Suspects) || n.Suspects[i+1] > next)
}

// passed counts the suspects that have passed by themselves.
func (n *noise) passed() (passed float64) {
	for i := range n.Suspects {
		if n.passes(i) {
			passed++
		}
	}
	return passed
}

// before counts the calls before one, of which so many are suspects.
func (n *noise) before(number int64, suspects int) count {
	return n.Past.plus(count{float64(suspects) + priorStrays, float64(number-1-n.From) + priorCalls})
}

// neededOdds says how strong the evidence for a limit must be: the stronger, the more refusals have come to nothing.
func (n *noise) neededOdds(passed float64) float64 {
	doubt := (1 + n.Passed + passed) / (1 + n.Runs)
	return min(max(limitOdds*doubt*doubt, leastOdds), mostOdds)
}

// confirms takes in a refusal, and reports whether the latest ones are too many for chance. It looks for a run whose
// share of refusals is above that of the calls before it, or above any noise.
func (n *noise) confirms(number int64) bool {
	at, _ := slices.BinarySearch(n.Suspects, number)
	n.Suspects = slices.Insert(n.Suspects, at, number)
	last, passed, passedBefore := n.Suspects[len(n.Suspects)-1], n.passed(), 0.0
	for i, first := range n.Suspects[:len(n.Suspects)-1] {
		run := count{float64(len(n.Suspects) - i), float64(last - first + 1)}
		rises := run.share() >= denseRun && oddsOfARise(n.before(first, i), run) > n.neededOdds(passed)
		if rises || run.oddsAbove(mostNoise) > n.neededOdds(passedBefore) {
			n.conclude(first, i)
			return true
		}
		if n.passes(i) {
			passedBefore++
		}
	}
	if len(n.Suspects) > maxSuspects {
		n.archive(n.Suspects[0], 1)
		n.Suspects = n.Suspects[1:]
	}
	return false
}

// conclude notes that a limit has refused the calls from one on. So many suspects came before that.
func (n *noise) conclude(first int64, strays int) {
	n.Began, n.Assumed = first, min(n.before(first, strays).share(), cmp.Or(n.Assumed, 1))
	n.Passed += n.passed()
	n.archive(first, strays+1)
	n.Suspects = nil
	n.Runs++
}

// archive moves the calls up to one, of which so many were refused, into the past. That is kept short, so that
// noise which sets in is soon known for what it is.
func (n *noise) archive(upTo int64, refused int) {
	n.Past, n.From = n.Past.plus(count{float64(refused), float64(upTo - n.From)}), upTo
	kept := min(noiseMemory/n.Past.Calls, 1)
	n.Past = count{kept * n.Past.Refused, kept * n.Past.Calls}
	n.Runs, n.Passed = kept*n.Runs, kept*n.Passed
}

// overturns reports, once, that the verdicts underrated the noise: strays have gone on although the rate was cut.
func (n *noise) overturns() bool {
	since := count{n.passed(), float64(n.Heard - n.From)}
	dense := float64(len(n.Suspects)) > denseRun*since.Calls
	if n.Assumed == 0 || since.Refused < episodes || dense || since.oddsAbove(n.Assumed) < limitOdds {
		return false
	}
	n.Past, n.Runs, n.Assumed = count{}, 0, 0
	return true
}

// strayShare estimates the share of strays, on the low side.
func (n *noise) strayShare() float64 {
	// Any run may begin with a refusal that passes, at the limit's very edge.
	strays := max(n.Passed+n.passed()-n.Runs, 0)
	return min(strays/max(n.Past.Calls+float64(n.Heard-n.From), 1), mostNoise)
}

// doubtsProbe reports whether a probe that was refused must go again before that is believed.
func (n *noise) doubtsProbe() bool {
	n.Repeats++
	if math.Pow(n.strayShare(), n.Repeats) > rareNoise {
		return true
	}
	n.Repeats = 0
	return false
}

// isStray reports whether to ignore a refusal that no stated limit accounts for.
func (m *model) isStray(now int64, f *flight, retryAfter int64) (stray bool) {
	n := &m.Noise
	n.Heard = m.History.Calls - int64(m.History.since(now-2*int64(m.Pause.RefusalTime.Value)))
	firstWait := retryAfter > shortPeriod && n.Past.Calls == 0
	switch {
	case f.Number <= max(m.Pause.Stale, n.From): // It shares the cause of a refusal that came while it was on its way.
		return false
	case retryAfter > longWait:
	case m.Pause.Since != 0 && f.Number == m.Pause.Stale+1:
		stray = n.doubtsProbe()
	case n.strayShare() < rareNoise && (firstWait || m.expectsRefusal(f)):
		n.conclude(f.Number, len(n.Suspects))
	case !n.confirms(f.Number):
		return true
	}
	if len(n.Suspects) == 0 {
		n.From = m.History.Calls
	}
	return stray
}

// expectsRefusal reports whether a call went beyond a believed limit, to test it.
func (m *model) expectsRefusal(f *flight) bool {
	window := m.probed()
	atGoal := m.Pace.Goal > 0 && m.Pace.Calls >= m.Pace.Span
	return atGoal || window != nil && window.Trial.Calls > 0 || m.Slots.exceeded(max(int64(f.Open), m.Open))
}

// ignore gives a stray's turn to the next call, so that it costs the others nothing.
func (m *model) ignore(now int64, f *flight, retryAfter int64) {
	m.turnAway(now, f, stray, retryAfter)
	m.giveTurnBack(now, f)
	if m.Noise.overturns() {
		m.undoCuts()
	}
}

// undoCuts takes back all that was inferred from refusals. A limit that is real will be found again.
func (m *model) undoCuts() {
	for i := range m.History.Records {
		if r := &m.History.Records[i]; r.Fate == refused {
			r.Fate = stray
		}
	}
	m.dropBelief()
	m.Inference = inference{}
	m.Pace.Goal, m.Pace.Rate = 0, max(m.Pace.Rate, firstRate)
}
