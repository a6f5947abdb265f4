package buy

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/provider/codec"
)

// A formSearch finds out whether a server refuses a request for something that Sluice chose, and for what. It
// goes only by what is accepted and what is refused.
//
//	state        the search's row is asked             accepted                  refused
//	simplifying  in a form that is as plain as can be  → restoring               the next such form; after the
//	                                                                             last, the row is bad: → idle
//	restoring    with one choice at its best option    that option stays, and    its next option; after the
//	                                                   the next choice follows;  one that was accepted before,
//	                                                   after the last: → idle    the row is bad: another row
//
// An accepted call answers its row, and the search takes the next. So no row is bought twice, and an option is given
// up only if it is refused again, for a row that is then accepted without it.
type formSearch struct {
	// form is that of all calls but the search's own.
	form  codec.Form
	state searchState
	// tried lists the forms that have been tried while simplifying, with the present one last.
	tried []codec.Form
	// plainest lists those that are tried whatever the server says.
	plainest []codec.Form
	// accepted is the best form that has been accepted.
	accepted codec.Form
	// choices are those that are left to restore in it.
	choices []codec.Choice
	// option is the index of the first choice's option that is being tried.
	option  int
	badRows int
	// notes say what has been given up.
	notes []string
}

type searchState uint8

const (
	idle searchState = iota
	simplifying
	restoring
)

// maxBadRows ends a search in which a form that was accepted is then refused again and again.
const maxBadRows = 3

// begin starts a search among the choices of a refused request. It reports whether there is anything to try.
func (s *formSearch) begin(caps, capNames codec.Choice, others []codec.Choice, message string) bool {
	*s = formSearch{form: s.form}
	// The cap comes first, so that few answers are cut off by the lowest.
	for _, choice := range append([]codec.Choice{caps, capNames}, others...) {
		if len(choice.Options) > 0 {
			s.choices = append(s.choices, choice)
		}
	}
	plain := plainestOf(s.form, others...)
	// The last keeps the cap, since a low one is refused where a parameter sets tokens aside for reasoning.
	s.plainest = []codec.Form{plainestOf(plain, caps), plainestOf(plain, caps, capNames), plain}
	s.tried = []codec.Form{s.form}
	return s.simplify(message)
}

// simplify moves on to a form that has not been refused, and reports whether there is one. If the server's message
// names a choice, only that one is made plain at first, which may save many tries.
func (s *formSearch) simplify(message string) bool {
	var named []codec.Form
	for _, choice := range s.choices {
		if choice.IsNamedIn(message) {
			named = append(named, plainestOf(s.tried[len(s.tried)-1], choice))
		}
	}
	for _, form := range append(named, s.plainest...) {
		if !slices.Contains(s.tried, form) {
			s.tried, s.state = append(s.tried, form), simplifying
			return true
		}
	}
	return false
}

func plainestOf(form codec.Form, choices ...codec.Choice) codec.Form {
	for _, choice := range choices {
		if n := len(choice.Options); n > 0 {
			choice.Options[n-1].Apply(&form)
		}
	}
	return form
}

// trial returns the form in which to ask the search's row.
func (s *formSearch) trial() codec.Form {
	if s.state == simplifying {
		return s.tried[len(s.tried)-1]
	}
	form := s.accepted
	s.choices[0].Options[s.option].Apply(&form)
	return form
}

// accept notes that the server has taken the trial.
func (s *formSearch) accept() {
	s.accepted, s.state = s.trial(), restoring
	for len(s.choices) > 0 && s.trial() == s.accepted {
		if note := s.choices[0].Options[s.option].Note; note != "" {
			s.notes = append(s.notes, note)
		}
		s.choices, s.option = s.choices[1:], 0
	}
	if len(s.choices) == 0 {
		s.form, s.state = s.accepted, idle
	}
}

// refuse notes that the server has refused the trial. It reports whether the row itself is at fault.
func (s *formSearch) refuse(message string) (rowIsBad bool) {
	switch {
	case s.state == simplifying && s.simplify(message):
		return false
	case s.state == restoring && s.trial() != s.accepted:
		s.option++
		return false
	}
	s.changeRow()
	s.badRows++
	if s.state == simplifying || s.badRows == maxBadRows {
		s.state = idle
	}
	return true
}

// changeRow notes that the search's row has gone, so that its refusals show nothing.
func (s *formSearch) changeRow() { s.option = 0 }

// capChoice lists the bounds to try on a cap that was refused, above one that is known or likely to be accepted.
// Models' maxima are mostly powers of two. A figure in the server's message may save a try.
func capChoice(form codec.Form, refused, safe int, message string) codec.Choice {
	if refused <= safe {
		return codec.Choice{}
	}
	bounds := []int{safe, largestFigure(message, refused)}
	for bound := 1; bound < refused; bound *= 2 {
		bounds = append(bounds, bound)
	}
	if safe > lowestTrialCap { // An answer needs more than that, so the gap is worth a closer look.
		bounds = append(bounds, safe*3/2, safe*5/4)
	}
	slices.Sort(bounds)
	options := []codec.Option{{Apply: func(f *codec.Form) { f.MaxCap = form.MaxCap }}}
	for _, bound := range slices.Backward(slices.Compact(bounds)) {
		if safe <= bound && bound < refused {
			options = append(options, codec.Option{
				Apply: func(f *codec.Form) { f.MaxCap = bound },
				Note:  fmt.Sprintf("the server refuses a cap of %d tokens, so the cap stays within %d", refused, bound),
			})
		}
	}
	return codec.Choice{Options: options, Fields: codec.CapFields}
}

// A figure stands alone, unlike the digits of a date or an identifier.
var figure = regexp.MustCompile(`(?:^|[^\w.-])(\d+)\b`)

// largestFigure returns the largest number in a text that is below a bound, or 0.
func largestFigure(text string, below int) (largest int) {
	for _, match := range figure.FindAllStringSubmatch(text, -1) {
		if n, err := strconv.Atoi(match[1]); err == nil && n < below {
			largest = max(largest, n)
		}
	}
	return largest
}
