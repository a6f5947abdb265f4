package pack

import "math"

const (
	// tolerance is the share of answers that packing may change before that is called a fault.
	tolerance = 0.02
	// A fault must stand this many standard errors above the model's own noise. The test is repeated after
	// each check, and at this level chance still passes it in only about 2 jobs of 100.
	significance = 2.8
	// Whatever a model's noise, at most this share of checks confirms a difference by chance.
	mostByChance = 0.25
	// z95 is the number of standard errors in a 95% interval.
	z95 = 1.96

	// earlyChecks finds a fault in one answer of seven 99 times in 100. A small job gets fewer: one for each
	// rowsPerEarlyCheck rows, but enough to find a gross fault.
	earlyChecks       = 40
	rowsPerEarlyCheck = 20
	leastChecks       = 8
	// While the checks point to a fault without proving it, they go on up to this many times the early ones.
	doubtFactor = 4
	// checksPerPack is how many rows of an early pack are checked, so that the checks come from several packs.
	checksPerPack = 4
	// So many calls may always be under way, so that one that hangs does not hold up the job.
	leastCalls = 2
	// Later on, one row is checked in so many packs.
	packsPerLateCheck = 20
)

// A Check compares packed answers with those that the same rows get alone.
//
// Where the two differ, the row is asked alone once more. If packing played no part, that third answer is as
// likely to side with the packed one as with the other. So the rows where it sides with the lone answer, less
// those where it sides with the packed one, estimate what packing changes beyond the model's own noise.
type Check struct {
	// Checked counts the rows that were compared.
	Checked int `json:"checked"`
	// Differed counts those whose answers differed. Of these, the third answer sided with the lone one in
	// Confirmed rows and with the packed one in Noise rows.
	Differed  int `json:"differed"`
	Confirmed int `json:"confirmed"`
	Noise     int `json:"noise"`

	// open counts the checks that are under way, and packs those since the last check.
	open, packs int
}

// Holds reports whether a further pack is to wait while so many calls are under way, in a job of so many rows.
// Until the wanted checks are done, only the packs leave that they need. So few rows are bought in doubt, and a
// small job has packs left to settle a doubt with.
func (c *Check) Holds(calls, rows int) bool {
	missing := c.wanted(rows) - c.Checked
	return missing > 0 && calls >= max(min(missing-c.open, earlyChecks)/checksPerPack, leastCalls)
}

func (c *Check) inDoubt() bool { return c.Changed() > tolerance }

func (c *Check) wanted(rows int) int {
	wanted := min(earlyChecks, max(rows/rowsPerEarlyCheck, leastChecks))
	if c.inDoubt() {
		return doubtFactor * wanted
	}
	return wanted
}

// Begin is told of an answered pack, and returns how many of its rows to check.
func (c *Check) Begin(size, rows int) int {
	most := checksPerPack
	if c.inDoubt() {
		most = max(most, size/2)
	}
	n := min(c.wanted(rows)-c.Checked-c.open, most, size)
	c.packs++
	if n <= 0 && c.packs < packsPerLateCheck {
		return 0
	}
	n = max(n, 1)
	c.open += n
	c.packs = 0
	return n
}

// Abandon ends a check that brought no answer.
func (c *Check) Abandon() { c.open-- }

// End ends a check. Again is the third answer, and is looked at only if the first two differ.
func (c *Check) End(packed, alone, again string) {
	c.open--
	c.Checked++
	if packed == alone {
		return
	}
	c.Differed++
	switch again {
	case alone:
		c.Confirmed++
	case packed:
		c.Noise++
	}
}

// Changed estimates the share of answers that packing changes.
func (c *Check) Changed() float64 { return float64(c.excess()) / float64(max(c.Checked, 1)) }

func (c *Check) excess() int { return max(c.Confirmed-c.Noise, 0) }

// Interval returns the 95% interval of [Check.Changed]. It joins the Wilson intervals of the two shares whose
// difference that is, by Newcombe's method.
func (c *Check) Interval() (low, high float64) {
	if c.Checked == 0 {
		return 0, 1
	}
	confirmed, confirmedBelow, confirmedAbove := wilson(c.Confirmed, c.Checked)
	noise, noiseBelow, noiseAbove := wilson(c.Noise, c.Checked)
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

// Failed reports whether packing clearly changes answers.
func (c *Check) Failed() bool {
	if c.excess() == 0 {
		return false
	}
	share, below, _ := wilson(c.excess(), c.Checked)
	aboveNoise := float64(c.excess()) >= significance*math.Sqrt(float64(c.Confirmed+c.Noise))
	aboveAnyNoise := c.Checked >= checksPerPack && share-below > mostByChance
	return aboveNoise && share-below > tolerance || aboveAnyNoise
}
