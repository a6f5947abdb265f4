package quota

import "testing"

func TestGuardHoldsUntilItsSlackIsUsedOrThereIsTrouble(t *testing.T) {
	call := Op{Kind: OpAdmit, Permit: 2, Admission: Admission{
		Call: Call{Model: "m", Adaptive: true}, Terms: Terms{Cost: CostOf(10, 0)},
	}}
	otherModel := call
	otherModel.Admission.Call.Model = "n"
	report := func(o Outcome) Op { return Op{Kind: OpReport, Permit: 1, Feedback: Feedback{Outcome: o}} }
	for name, c := range map[string]struct {
		unit      Unit
		slack     int64
		meanwhile []Op
		want      Cause
	}{
		"nothing happens":          {Requests, 0, nil, NotHeld},
		"another call is first":    {Requests, 0, []Op{call}, Stale},
		"there is slack for it":    {Requests, 1, []Op{call}, NotHeld},
		"it is for another model":  {Requests, 0, []Op{otherModel}, NotHeld},
		"its tokens just fit":      {Tokens, 10, []Op{call}, NotHeld},
		"its tokens do not":        {Tokens, 9, []Op{call}, Stale},
		"it takes the last slot":   {InFlight, 0, []Op{call}, Stale},
		"it takes a freed slot":    {InFlight, 0, []Op{{Kind: OpEnd, Permit: 1}, call}, NotHeld},
		"a call is answered":       {Requests, 9, []Op{report(Accepted)}, NotHeld},
		"a call is rate limited":   {Requests, 9, []Op{report(Throttled)}, Stale},
		"a call is found at fault": {Requests, 9, []Op{report(Rejected)}, NotHeld},
	} {
		s, first := New(), call
		first.Permit = 1
		s.Replay(hour, &Record{Member: 1, Seq: 1, Ops: []Op{{Kind: OpDeclare}, first}}, nil)
		slack := Amounts{Unlimited, Unlimited, Unlimited, Unlimited, Unlimited}
		slack[c.unit] = c.slack
		guarded := call
		guarded.Admission.Terms.Guard = s.Guard("m", &slack)

		s.Replay(hour+1, &Record{Member: 1, Seq: 2, Ops: c.meanwhile}, nil)
		got := s.Replay(hour+2, &Record{Member: 2, Seq: 1, Ops: []Op{{Kind: OpDeclare}, guarded}}, nil)
		if got[0].Cause != c.want {
			t.Errorf("%s: the cause is %d, want %d", name, got[0].Cause, c.want)
		}
	}
}

func TestModelPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"gpt-4", "gpt-4", true}, {"gpt-4", "gpt-4o", false}, {"gpt-4*", "gpt-4", true}, {"gpt-4*", "gpt-4o-mini", true},
		{"gpt-4*", "my-gpt-4", false}, {"*:free", "org/model:free", true}, {"*:free", "a:free-ish", false},
		{"*llama*", "meta/llama-3", true}, {"a*b*c", "abcbc", true}, {"a*a", "a", false}, {"a*b*c", "acb", false},
		{"*", "", true}, {"m[1]?", "m[1]?", true},
	} {
		if got := matches(c.pattern, c.name); got != c.want {
			t.Errorf("matches(%q, %q) = %v", c.pattern, c.name, got)
		}
	}
}
