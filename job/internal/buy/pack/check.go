package pack

import "math"

const (
	// tolerance is the share of answers that packing may change before that is called a fault.
	tolerance = 0.02
	// A share above the tolerance stays in doubt until it is proved, or is shown to be under harmless.
	harmless = 0.05
	// A fault must stand this many standard errors above the model's own noise, which takes fewestToProve differences.
	// The test is repeated after each check, so the bar rises slowly with more of them. Chance then passes it in only
	// about 2 jobs of 100.
	significance  = 2.8
	fewestToProve = 8
	// Whatever a model's noise, at most this share of checks confirms a difference by chance. Fewer than
	// fewestToFail checks prove nothing.
	mostByChance = 0.25
	fewestToFail = 4
	// z95 is the number of standard errors in a 95% interval.
	z95 = 1.96
)

// A Finding is what the check of one row has shown. Journals hold these values.
//
// Where the packed answer differs from the lone one, the row is asked alone once more. If packing played no part,
// that third answer is as likely to side with the packed one as with the other.
type Finding string

// The findings.
const (
	Open      Finding = ""
	Same      Finding = "same"
	Confirmed Finding = "confirmed" // The third answer sides with the lone one.
	Noise     Finding = "noise"     // It sides with the packed one.
	Unstable  Finding = "unstable"  // It sides with neither.
	Abandoned Finding = "abandoned" // The row got no answer alone.
)

// A Tally counts the findings for packs of one size. Confirmed less Noise estimates what packing changes beyond the
// model's own noise.
type Tally struct {
	// Checked counts the rows that were compared, and Differed those whose first two answers differed.
	Checked, Differed int
	Confirmed, Noise  int
}

func (t *Tally) add(f Finding) {
	if f == Open || f == Abandoned {
		return
	}
	t.Checked++
	if f != Same {
		t.Differed++
	}
	if f == Confirmed {
		t.Confirmed++
	}
	if f == Noise {
		t.Noise++
	}
}

// Changed estimates the share of answers that packing changes.
func (t Tally) Changed() float64 { return float64(t.excess()) / float64(max(t.Checked, 1)) }

func (t Tally) excess() int { return max(t.Confirmed-t.Noise, 0) }

// Interval returns the 95% interval of [Tally.Changed]. It joins the Wilson intervals of the two shares whose
// difference that is, by Newcombe's method.
func (t Tally) Interval() (low, high float64) {
	if t.Checked == 0 {
		return 0, 1
	}
	confirmed, confirmedBelow, confirmedAbove := wilson(t.Confirmed, t.Checked)
	noise, noiseBelow, noiseAbove := wilson(t.Noise, t.Checked)
	low = confirmed - noise - math.Hypot(confirmedBelow, noiseAbove)
	high = confirmed - noise + math.Hypot(confirmedAbove, noiseBelow)
	return max(low, 0), max(high, 0)
}

// wilson returns a share, and how far its 95% interval reaches below and above it.
func wilson(count, of int) (share, below, above float64) {
	n := float64(of)
	share = float64(count) / n
	centre := (share + z95*z95/(2*n)) / (1 + z95*z95/n)
	reach := z95 * math.Sqrt(share*(1-share)/n+z95*z95/(4*n*n)) / (1 + z95*z95/n)
	return share, share - (centre - reach), centre + reach - share
}

// provesHarm reports whether packing clearly changes answers.
func (t Tally) provesHarm() bool {
	if t.excess() == 0 {
		return false
	}
	share, below, _ := wilson(t.excess(), t.Checked)
	differences := float64(t.Confirmed + t.Noise)
	squaredBar := significance*significance + math.Log(max(differences/fewestToProve, 1))
	aboveNoise := float64(t.excess()) >= math.Sqrt(squaredBar*differences)
	aboveAnyNoise := t.Checked >= fewestToFail && share-below > mostByChance
	return aboveNoise && share-below > tolerance || aboveAnyNoise
}

// suggestsHarm reports whether more checks might prove a harm that matters.
func (t Tally) suggestsHarm() bool {
	_, high := t.Interval()
	return t.Changed() > tolerance && high > harmless
}

// differsUnder reports whether so many differences in so many checks show that their true share is under a bound.
func differsUnder(bound float64, differed, checked int) bool {
	share, _, above := wilson(differed, checked)
	return share+above < bound
}
