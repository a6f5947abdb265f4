package buy

import (
	"cmp"
	"math/bits"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider/codec"
)

const (
	// A 429 or a server error may be chance. It counts as a refusal once one row has had so many in a row.
	refusalsInARow = 3
	// lowestTrialCap is below every model's maximum, and fits beside most prompts.
	lowestTrialCap = 256
	// A search asks at most so many rows in a call. Two are the least that have the form of a pack.
	trialGroup = 2
	// estimateError is the factor by which one text may have more tokens than another with the same estimate.
	estimateError = 4
)

// A target's suspects record which of Sluice's choices have been accepted at a target. Until one has, a refusal
// makes it a suspect, and starts a [formSearch].
type suspects struct {
	search formSearch
	// row is the first item of the search's calls, or zero until it takes the next.
	row engine.Key
	// refused describes the request that started the search.
	refused shape

	// formWorks says, for single rows and for packs, whether the form has been accepted.
	formWorks [2]bool
	// largestCap is the highest cap that has been accepted.
	largestCap int
	// longest is the accepted request that has taken the most of the model's context.
	longest extent
	// refusals counts those of requests that had a suspect.
	refusals int
	// limited is set once the plainest request has had a 429 too, and until a request is accepted.
	limited bool
	// doubtedMaxCap is set once the bound on the cap has been tried again.
	doubtedMaxCap bool
}

// A shape is what Sluice has chosen about a request.
type shape struct {
	form   codec.Form
	size   int // It counts the items.
	packed bool
	// chosenCap is 0 if the cap is the user's.
	chosenCap int
	// isTrial marks a call of the search.
	isTrial bool
}

// An extent is the part of a model's context that a request takes: its estimated input, and its cap.
type extent struct{ input, cap int }

func (e extent) total() int { return e.input + e.cap }

// fitsWithin reports whether a request is surely no longer than another.
func (e extent) fitsWithin(other extent) bool {
	return e.input*estimateError <= other.input && e.cap <= other.cap
}

func (s *suspects) searching() bool { return s.search.state != idle }

// shapeFor returns the form for a call, and the cap that it must have if it is a trial.
func (s *suspects) shapeFor(first engine.Key) shape {
	if !s.searching() || first != s.row {
		return shape{form: s.search.form}
	}
	form := s.search.trial()
	return shape{form: form, chosenCap: min(s.refused.chosenCap, cmp.Or(form.MaxCap, MaxCap)), isTrial: true}
}

// inDoubt reports whether a request has a choice that was never accepted.
func (s *suspects) inDoubt(r shape) bool {
	return r.isTrial || !s.formWorks[rowOrPack(r.packed)] || r.chosenCap > s.largestCap
}

// take returns how many of the ready items go into a call of the search. That is 0 while its row is out.
func (s *suspects) take(first engine.Key, nothingRuns bool) int {
	if nothingRuns && first != s.row {
		s.release(s.row)
	}
	s.row = cmp.Or(s.row, first)
	if first != s.row {
		return 0
	}
	return min(s.refused.size, trialGroup)
}

// release lets the search go on with another row, if it had this one.
func (s *suspects) release(row engine.Key) {
	if row == s.row {
		s.row = engine.Key{}
		s.search.changeRow()
	}
}

// accept notes that the server has taken a request, whatever its model then wrote. It returns what to tell the user.
func (s *suspects) accept(r shape) (notes []string) {
	s.limited = false
	switch {
	case r.isTrial && s.searching():
		s.row = engine.Key{}
		s.search.accept()
		if s.searching() {
			return nil
		}
		notes = s.search.notes
	case r.form != s.search.form:
		return nil
	case r.packed == s.refused.packed && (!s.formWorks[rowOrPack(r.packed)] || r.chosenCap >= s.refused.chosenCap):
		s.search.state = idle // It was one row that the server refused.
	}
	s.formWorks[rowOrPack(r.packed)] = true
	s.largestCap = max(s.largestCap, r.chosenCap)
	return notes
}

// refuse notes a refusal, and reports whether the request's rows are to be asked again because it may not be their
// fault. The codec is the one that wrote the request, or nil if a row spells that out.
func (s *suspects) refuse(r shape, row engine.Key, c *codec.Codec, keepStructured bool, message string) (again bool) {
	switch {
	case r.isTrial && s.searching():
		return !s.search.refuse(message)
	case r.form != s.search.form, s.searching() && s.inDoubt(r):
		return true
	case !s.inDoubt(r):
		return false
	}
	// Searches become rarer, so a job of bad rows spends few calls on them.
	s.refusals++
	if bits.OnesCount(uint(s.refusals)) != 1 {
		return false
	}
	var capNames codec.Choice
	var others []codec.Choice
	if c != nil && !s.formWorks[rowOrPack(r.packed)] {
		capNames, others = c.CapNames(), c.Choices(keepStructured)
	}
	s.row, s.refused = row, r
	caps := capChoice(r.form, r.chosenCap, max(s.largestCap, lowestTrialCap), message)
	return s.search.begin(caps, capNames, others, message)
}

// doubtMaxCap lifts the bound on the cap, once, when an answer has been cut off at it. The true one may be higher.
func (s *suspects) doubtMaxCap(cutOffAt int) {
	if form := &s.search.form; cutOffAt == form.MaxCap && !s.doubtedMaxCap && !s.searching() {
		form.MaxCap, s.doubtedMaxCap, s.refusals = 0, true, 0
	}
}
