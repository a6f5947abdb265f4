package pack

import (
	"cmp"
	"maps"
	"slices"
)

const (
	// FreeSize is the largest pack that is chosen for a user without proof. Studies find little loss of accuracy up
	// to it.
	FreeSize = 25
	// MaxChosen is the largest that can be earned. Until it is, a size above FreeSize is on trial.
	MaxChosen = 100

	// MaxChecks is the most rows that are asked again to reach a verdict. On a noisy model, chance alone can keep
	// a doubt alive until the checks have cost more than the packs have saved.
	MaxChecks = 300
	// TrialChecks rows or more earn a size, by showing that under trialBound of its answers differ, the model's own
	// noise included. It is given up once not even MaxChecks could show that.
	TrialChecks = 150
	trialBound  = 0.03

	// earlyChecks finds a fault in one answer of seven 99 times in 100. A small job gets fewer: one for each
	// rowsPerEarlyCheck rows, but enough to find a gross fault.
	earlyChecks       = 40
	rowsPerEarlyCheck = 20
	leastChecks       = 8
	// One row in rowsPerCheck of an early pack is checked, within these bounds. So the checks come from several
	// packs, and yet few packs are bought before the verdict.
	rowsPerCheck              = 3
	leastPerPack, mostPerPack = 4, 15
	// A size that fails is divided by at most steepestCut.
	steepestCut = 4
	// So many calls may always be under way, so that one that hangs does not hold up the job.
	leastCalls = 2
	// Later on, one row is checked in so many packs.
	packsPerLateCheck = 20
)

// A Class names the packs that are judged together: those of up to Size rows.
type Class struct {
	Size int `json:"size"`
	// Trial is set for a size that has to be earned.
	Trial bool `json:"trial,omitzero"`
}

// A Verdict is on a whole class. Journals hold these values.
type Verdict string

// The verdicts. Later checks can overturn Earned, and never Failed.
const (
	Earned Verdict = "earned"
	Failed Verdict = "failed"
)

// A Check is the state of one packed row that is asked again alone. It is stored with the row's answer, so the checks
// of a journal are all that a [Ledger] needs.
type Check struct {
	Class
	// Rows is the size of the row's own pack, Slot its place in that from 0, and Target who answered it.
	Rows   int    `json:"rows"`
	Slot   int    `json:"slot"`
	Target string `json:"target"`
	// Packed and Alone have the values that are compared. Alone is empty unless it differs.
	Packed  string  `json:"packed"`
	Alone   string  `json:"alone,omitzero"`
	Finding Finding `json:"finding,omitzero"`
	// Verdict is set in the check that decided it.
	Verdict Verdict `json:"verdict,omitzero"`
}

// Compare takes an answer that the row got alone. If the check stays [Open], the row is to be asked once more.
func (c *Check) Compare(answer string) {
	switch {
	case c.Alone == "" && answer == c.Packed:
		c.Finding = Same
	case c.Alone == "":
		c.Alone = answer
	case answer == c.Alone:
		c.Finding = Confirmed
	case answer == c.Packed:
		c.Finding = Noise
	default:
		c.Finding = Unstable
	}
}

// Abandon ends a check that gets no further answer. A difference that it has seen stands.
func (c *Check) Abandon() {
	c.Finding = Abandoned
	if c.Alone != "" {
		c.Finding = Confirmed
	}
}

// An Account is what is known of a class.
type Account struct {
	Class
	Tally
	Verdict Verdict
	// Largest is the largest pack from which a row was checked.
	Largest int

	// sound counts the places at the start of a pack in which no change was confirmed. It means nothing until one was.
	sound int
	// open counts the checks that this run has begun and not ended, and packs those since the last check.
	open, packs int
}

// A Ledger has the spot checks of a job. It says which rows to check, and which sizes to trust.
type Ledger struct {
	// given is the size that the user gave, or 0 if it is chosen. Early is how many checks a class gets at first.
	given, early int
	accounts     map[Class]*Account
}

// NewLedger returns an empty ledger for a job of so many rows. Given is 0 if the size of its packs is to be chosen.
func NewLedger(given, rows int) *Ledger {
	early := min(earlyChecks, max(rows/rowsPerEarlyCheck, leastChecks))
	return &Ledger{given: given, early: early, accounts: map[Class]*Account{}}
}

// Account returns the account of a class.
func (l *Ledger) Account(class Class) *Account {
	if l.accounts[class] == nil {
		l.accounts[class] = &Account{Class: class}
	}
	return l.accounts[class]
}

// Accounts lists all accounts, the smallest size first.
func (l *Ledger) Accounts() []*Account {
	return slices.SortedFunc(maps.Values(l.accounts), func(a, b *Account) int { return cmp.Compare(a.Size, b.Size) })
}

// Restore enters a check of an earlier run, in any order.
func (l *Ledger) Restore(c *Check) {
	a := l.Account(c.Class)
	if c.Finding == Confirmed && (a.Confirmed == 0 || c.Slot < a.sound) {
		a.sound = c.Slot
	}
	a.add(c.Finding)
	a.Largest = max(a.Largest, c.Rows)
	if c.Verdict != "" && a.Verdict != Failed {
		a.Verdict = c.Verdict
	}
}

// Begin enters a check that is open.
func (l *Ledger) Begin(c *Check) { l.Account(c.Class).open++ }

// End enters a check that has its finding. If that decides a verdict, End notes it in the check.
func (l *Ledger) End(c *Check) {
	l.Restore(c)
	a := l.Account(c.Class)
	a.open = max(a.open-1, 0) // An earlier run may have begun it.
	switch {
	case a.Verdict == Failed:
		return
	case a.provesHarm(), a.onTrial() && !differsUnder(trialBound, a.Differed, MaxChecks):
		c.Verdict = Failed
	case a.onTrial() && a.open == 0 && l.missing(a) == 0: // Checks that differ take longer, so none may be open.
		c.Verdict = Earned
	default:
		return
	}
	a.Verdict = c.Verdict
}

// Open reports whether a check that this run has begun is still open.
func (l *Ledger) Open() bool {
	return slices.ContainsFunc(l.Accounts(), func(a *Account) bool { return a.open > 0 })
}

// Trusted returns the largest pack that a failed class leaves standing. Models lose track as a pack goes on, so it
// ends before the first place in which an answer was changed. It is no smaller than a class that has passed.
func (l *Ledger) Trusted(failed *Account) int {
	trusted := max(failed.Largest/steepestCut, 1)
	if failed.Confirmed > 0 {
		trusted = max(trusted, failed.sound)
	}
	for _, a := range l.accounts {
		if a.Size < failed.Largest && a.Verdict != Failed && !a.onTrial() && l.missing(a) == 0 {
			trusted = max(trusted, a.Size)
		}
	}
	return trusted
}

// ceiling returns the largest pack that may be chosen, now or after a trial.
func (l *Ledger) ceiling() int {
	most := MaxChosen
	for _, a := range l.accounts {
		if a.Verdict == Failed {
			most = min(most, l.Trusted(a))
		}
	}
	return most
}

// Sizes returns the largest pack that may be chosen now, and a larger one whose trial may begin, or else 0.
// A trial waits for the checks of the free size, since it would fail where those differ.
func (l *Ledger) Sizes() (most, trial int) {
	most = l.ceiling()
	if most <= FreeSize {
		return most, 0
	}
	if large := l.Account(Class{most, true}); large.Checked+large.open > 0 {
		return most, 0
	}
	free := l.Account(Class{Size: FreeSize})
	if l.missing(free) > 0 || float64(free.Differed) >= trialBound*float64(free.Checked) {
		return FreeSize, 0
	}
	return FreeSize, most
}

// For returns the account of a pack of so many rows. It is nil if that size has failed.
func (l *Ledger) For(rows int) *Account {
	class := Class{Size: max(rows, l.given)} // A batch of an earlier run may bring larger packs than are given.
	if l.given == 0 {
		class = Class{Size: l.ceiling(), Trial: rows > FreeSize}
		if !class.Trial {
			class.Size = min(class.Size, FreeSize)
		}
	}
	if rows > class.Size || l.Account(class).Verdict == Failed {
		return nil
	}
	return l.Account(class)
}

func (a *Account) onTrial() bool { return a.Trial && a.Verdict == "" }

// inDoubt reports whether a class gets further checks, because they might prove a harm.
func (a *Account) inDoubt() bool { return a.suggestsHarm() && a.Checked < MaxChecks }

// missing returns how many more checks a class needs before its packs go freely.
func (l *Ledger) missing(a *Account) int {
	switch {
	case a.Verdict == Failed:
		return 0
	case a.onTrial():
		needed := TrialChecks
		for needed < MaxChecks && !differsUnder(trialBound, a.Differed, needed) {
			needed++
		}
		return max(needed-a.Checked, 0)
	case a.inDoubt():
		return min(l.early, MaxChecks-a.Checked)
	}
	return max(l.early-a.Checked, 0)
}

// followsFailure reports whether a class has its size because a larger one has failed. Any harm that is left then
// lies at the end of its packs.
func (l *Ledger) followsFailure(a *Account) bool {
	return l.given == 0 && a.Size == l.ceiling() && a.Size < MaxChosen
}

func (l *Ledger) perPack(a *Account, rows int) int {
	if a.suggestsHarm() && !l.followsFailure(a) { // If the size fails, all of the pack is asked again anyway.
		return rows
	}
	return min(max(rows/rowsPerCheck, leastPerPack), mostPerPack)
}

// Holds reports whether a pack of so many rows is to wait while so many calls are under way. Until the missing checks
// are done, only the packs leave that they need, so few rows are bought in doubt.
func (l *Ledger) Holds(rows, calls int) bool {
	for _, a := range l.accounts {
		if l.given == 0 && a.Verdict == Failed && a.open > 0 && calls > 0 {
			return true // Its last checks may yet lower the size.
		}
	}
	a := l.For(rows)
	return a != nil && l.missing(a) > 0 && calls >= max((l.missing(a)-a.open)/l.perPack(a, rows), leastCalls)
}

// Due is told of an answered pack of a class, and returns how many of its rows to check.
func (l *Ledger) Due(a *Account, rows int) int {
	n := min(l.missing(a)-a.open, l.perPack(a, rows), rows)
	a.packs++
	if n <= 0 && a.packs < packsPerLateCheck {
		return 0
	}
	a.packs = 0
	return max(n, 1)
}

// Slot returns the place in a pack for check i of so many. They are evenly spaced from a start, since a row's place
// matters, or else at the end, where the harm of a larger class may reach.
func (l *Ledger) Slot(a *Account, rows, start, i, checks int) int {
	if l.followsFailure(a) {
		return rows - 1 - i
	}
	return (start + i*rows/checks) % rows
}

// Unsettled returns how many rows of a class to check when its packs have all been bought. In a doubt the number
// doubles each time, since a round may be a batch that takes hours.
func (l *Ledger) Unsettled(a *Account) int {
	if a.Verdict == Failed || a.open > 0 || a.Checked == 0 || !a.onTrial() && !a.inDoubt() {
		return 0
	}
	if a.onTrial() {
		return max(l.missing(a), 1)
	}
	return min(max(l.missing(a), a.Checked), MaxChecks-a.Checked)
}
