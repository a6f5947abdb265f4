package buy

import (
	"math/rand/v2"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/job/internal/task/schema"
)

const (
	// MaxAutoPack is the largest pack that is chosen for a user. Studies find little loss of accuracy up to it.
	MaxAutoPack = 25
	// The smallest pack is chosen that gets enoughGain of the gain of the largest, and none if even that gains
	// less than leastGain.
	enoughGain = 0.95
	leastGain  = 1.2
	// rowWeight makes the size of a row follow about the last so many.
	rowWeight = 64
)

// A packingMemory is what the spot checks have shown.
type packingMemory struct {
	// Trusted is the largest pack that has not failed its check, or 0 if none has failed.
	Trusted int `json:"trusted,omitzero"`
	// Check is that of the packs of up to Size rows.
	Size  int        `json:"size,omitzero"`
	Check pack.Check `json:"check,omitzero"`
}

// packing is the state of the spot check. The executor's mutex guards it.
type packing struct {
	packingMemory
	// closed is the answers' schema if they have values that can be compared. With none there is no check.
	closed *schema.Schema
	open   map[engine.Key]*spotCheck
	// largest is the largest pack that was answered in this run, and answers counts the rows of all those.
	// RowTokens is the recent size of a row.
	largest   int
	answers   int
	rowTokens float64
}

// A spotCheck is a packed row that is being asked alone. It holds the closed fields of its answers.
type spotCheck struct {
	size          int
	packed, alone string
}

func newPacking(config *Config, remembered packingMemory) packing {
	p := packing{packingMemory: remembered, open: map[engine.Key]*spotCheck{}}
	if config.IgnoreCheck && config.Pack > 1 {
		p.Trusted = 0 // The user accepts what the packs change.
	}
	if config.Pack <= 1 && config.Pack != AutoPack {
		return p
	}
	if config.Task.Answers.HasClosedValues() {
		p.closed = config.Task.Answers
	}
	size := config.Pack
	if size == AutoPack {
		size = p.ceiling()
	}
	if size != p.Size {
		p.Size, p.Check = size, pack.Check{}
	}
	return p
}

// ceiling returns the largest pack that may be chosen.
func (p *packing) ceiling() int {
	if p.Trusted > 0 {
		return min(p.Trusted, MaxAutoPack)
	}
	return MaxAutoPack
}

// holds reports whether the next pack waits for the spot check.
func (p *packing) holds(calls, rows int) bool { return p.closed != nil && p.Check.Holds(calls, rows) }

func (p *packing) noteRow(tokens int) {
	if p.rowTokens == 0 {
		p.rowTokens = float64(tokens)
	}
	p.rowTokens += (float64(tokens) - p.rowTokens) / rowWeight
}

// packSize returns the number of rows for a pack.
func (e *Executor) packSize() int {
	if e.Pack != AutoPack {
		return e.Pack
	}
	t, most := e.targets[0], e.packing.ceiling()
	output := max(t.caps.lengths[forPack].usual.Output-pack.IDTokens, t.caps.lengths[forRow].usual.Output)
	if output <= 0 {
		output = e.assumedOutput()
	}
	// cost is a row's share of the scarcest resource: time under the limits, or tokens where none is known.
	cost := func(rows int) float64 {
		perRow := sluice.Usage{Input: int(e.packing.rowTokens), Output: output}
		if rows > 1 {
			perRow.Input, perRow.Output = perRow.Input+pack.IDTokens, perRow.Output+pack.IDTokens
		}
		usage := sluice.Usage{Input: t.shared(rows > 1) + rows*perRow.Input, Output: rows * perRow.Output}
		seconds := 0.0
		for _, l := range t.quota.limits {
			if l.Limit.Unit != sluice.InFlight {
				taken := t.quota.charging.Cost(l.Limit.Unit, usage, usage.Output)
				seconds = max(seconds, float64(taken)/float64(l.Limit.N)*l.Limit.Per.Seconds())
			}
		}
		if seconds == 0 {
			return float64(usage.Input+usage.Output) / float64(rows)
		}
		return seconds / float64(rows)
	}
	if len(t.quota.limits) == 0 && t.answers == 0 {
		return most // Nothing is known yet, and a small pack would waste a scarce request.
	}
	best := cost(most)
	if cost(1) < leastGain*best {
		return 1
	}
	size := 2
	for size < most && cost(size)*enoughGain > best {
		size++
	}
	return min(size, most)
}

// beginChecks picks rows of an answered pack to ask again alone.
func (e *Executor) beginChecks(r *request, outcomes []engine.Outcome) {
	e.mu.Lock()
	defer e.mu.Unlock()
	p := &e.packing
	p.largest = max(p.largest, len(r.items))
	p.answers += len(r.items)
	if p.closed == nil || len(r.items) > p.Size {
		return
	}
	for _, i := range rand.Perm(len(outcomes))[:p.Check.Begin(len(outcomes), e.Rows)] {
		if !outcomes[i].Answered {
			p.Check.Abandon()
			continue
		}
		p.open[r.items[i].Key] = &spotCheck{size: p.Size, packed: p.closed.ClosedValues(outcomes[i].Output)}
		outcomes[i].Again, outcomes[i].Hint = true, hint{Group: 1}.encode()
	}
}

// continueCheck takes the outcome of an item that was asked alone, in case it is being checked. It reports
// whether the packs have become smaller.
func (e *Executor) continueCheck(item *engine.Item, outcome *engine.Outcome) (shrunk bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	p := &e.packing
	check := p.open[item.Key]
	if check == nil || outcome.Again {
		return false
	}
	current := check.size == p.Size
	answer := p.closed.ClosedValues(outcome.Output)
	if outcome.Answered && current && check.alone == "" && answer != check.packed {
		check.alone = answer
		outcome.Again, outcome.Hint = true, hint{Group: 1}.encode()
		return false
	}
	delete(p.open, item.Key)
	switch {
	case !current:
	case !outcome.Answered:
		p.Check.Abandon()
		*outcome = engine.Outcome{} // The row keeps its packed answer, which is in no more doubt than the others.
	case check.alone == "":
		p.Check.End(check.packed, answer, "")
	default:
		p.Check.End(check.packed, check.alone, answer)
	}
	if !current || !p.Check.Failed() {
		return false
	}
	failure := p.failure()
	if e.Pack == AutoPack || !e.IgnoreCheck {
		p.Trusted = max(failure.Size/2, 1)
	}
	if e.Pack != AutoPack {
		return false
	}
	e.Logger.Warn(failure.Error()+"; those rows will be asked again", "new_size", p.Trusted)
	p.Size, p.Check, p.largest = p.ceiling(), pack.Check{}, 0
	return true
}

func (p *packing) failure() *PackError {
	low, high := p.Check.Interval()
	size := p.Size
	if p.largest > 0 {
		size = min(size, p.largest)
	}
	return &PackError{Size: size, Checked: p.Check.Checked, Changed: p.Check.Changed(), Low: low, High: high}
}

// CheckFailed returns a [*PackError] if packs of the size that the user gave change answers.
func (e *Executor) CheckFailed() error {
	if e.Pack <= 1 || e.IgnoreCheck {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.packing.Check.Failed() {
		return nil
	}
	return e.packing.failure()
}

// MaxShared returns the size of pack above which answers are to be asked again, because such packs have failed
// their check. It is 0 if none has.
func (e *Executor) MaxShared() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.packing.Trusted == 0 {
		return 0
	}
	return max(e.packing.Trusted, e.Pack) // A size that the user gave has a check of its own.
}

// A PackStatus says what the spot check has found.
type PackStatus struct {
	// Size is the largest pack that was answered at the present setting.
	Size int `json:"size"`
	// Answers counts the items that were answered in packs in this run.
	Answers int `json:"answers"`
	// Comparable is false if the answers have no field with a fixed set of values, and so cannot be checked.
	Comparable bool `json:"comparable"`
	// Checked counts the rows that were asked again alone, and Differed those that then had another answer.
	Checked  int `json:"checked"`
	Differed int `json:"differed"`
	// Changed estimates the share of answers that packing changes beyond the model's own noise. Low and High
	// are the ends of its 95% interval.
	Changed float64 `json:"changed"`
	Low     float64 `json:"low"`
	High    float64 `json:"high"`
}

// PackStatus returns nil if this run has had no answer in a pack.
func (e *Executor) PackStatus() *PackStatus {
	e.mu.Lock()
	defer e.mu.Unlock()
	p := &e.packing
	if p.largest == 0 {
		return nil
	}
	s := &PackStatus{
		Size: p.largest, Answers: p.answers, Comparable: p.closed != nil,
		Checked: p.Check.Checked, Differed: p.Check.Differed, Changed: p.Check.Changed(),
	}
	s.Low, s.High = p.Check.Interval()
	return s
}

// Trusted returns the largest pack that has not failed its check, or 0 if none has failed.
func (e *Executor) Trusted() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.packing.Trusted
}
