package buy

import (
	"testing"

	"github.com/sluice/sluice/internal/provider/codec"
)

func TestTheSearchForAFormTakesTheseSteps(t *testing.T) {
	marks := codec.Choice{Fields: []string{"cache"}, Options: []codec.Option{
		{Apply: func(f *codec.Form) { f.NoCacheFields = false }},
		{Apply: func(f *codec.Form) { f.NoCacheFields = true }, Note: "no marks"},
	}}
	type form = codec.Form
	type step struct {
		trial    form
		accepted bool
		rowIsBad bool
	}
	plainest := form{MaxCap: 256, NoCacheFields: true}
	for name, c := range map[string]struct {
		steps   []step
		want    form
		message string
	}{
		"a bad row changes nothing": {steps: []step{
			{trial: plainest}, {trial: form{NoCacheFields: true}, rowIsBad: true},
		}},
		"a refusal by chance changes nothing": {steps: []step{
			{plainest, true, false}, {form{NoCacheFields: true}, true, false}, {form{}, true, false},
		}},
		"only the marks are given up": {want: form{NoCacheFields: true}, steps: []step{
			{plainest, true, false}, {form{NoCacheFields: true}, true, false},
			{trial: form{}}, {form{NoCacheFields: true}, true, false},
		}},
		"the highest cap that works is kept": {want: form{MaxCap: 512}, steps: []step{
			{plainest, true, false},
			{trial: form{NoCacheFields: true}},
			{form{MaxCap: 512, NoCacheFields: true}, true, false}, {form{MaxCap: 512}, true, false},
		}},
		"a message saves a try": {want: form{NoCacheFields: true}, message: "No Cache_Control", steps: []step{
			{form{NoCacheFields: true}, true, false}, {trial: form{}}, {form{NoCacheFields: true}, true, false},
		}},
		"a bad row convicts no choice": {steps: []step{
			{plainest, true, false},
			{trial: form{NoCacheFields: true}}, {trial: form{MaxCap: 512, NoCacheFields: true}},
			{trial: plainest, rowIsBad: true},
			{form{NoCacheFields: true}, true, false}, {form{}, true, false},
		}},
	} {
		var s formSearch
		s.begin(capChoice(form{}, 1024, lowestTrialCap, "no"), codec.Choice{}, []codec.Choice{marks}, c.message)
		for i, step := range c.steps {
			if s.state == idle || s.trial() != step.trial {
				t.Fatalf("%s, step %d: the state is %d, and the trial %+v", name, i, s.state, s.trial())
			}
			if step.accepted {
				s.accept()
			} else if s.refuse(c.message) != step.rowIsBad {
				t.Fatalf("%s, step %d: the blame is wrong", name, i)
			}
		}
		if s.state != idle || s.form != c.want || (len(s.notes) == 0) != (c.want == form{}) {
			t.Errorf("%s: got %+v", name, s)
		}
	}
}
