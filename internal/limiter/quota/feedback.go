package quota

// Feedback is what a reply says about the quota. Package sluice documents its parts.
type Feedback struct {
	Outcome    Outcome
	RetryAfter int64
	Readings   []Reading
}

// An Outcome says how the provider treated a call.
type Outcome uint8

// The outcomes.
const (
	Accepted Outcome = iota
	Failed
	Throttled
	Overloaded
	TimedOut
	Down
	Rejected
)

// Refused reports whether the provider turned the call away without charging its tokens.
func (o Outcome) Refused() bool {
	return o == Throttled || o == Overloaded || o == Down || o == Rejected
}

// alarming reports whether the outcome may be a reason to hold other calls back.
func (o Outcome) alarming() bool {
	return o == Throttled || o == Overloaded || o == Down || o == TimedOut
}

// A Reading is a provider's statement about one limit. The log only carries it
// to the learners, so a new field needs no new version of the format.
type Reading struct {
	Unit                    Unit
	N, Per, Used, Rounding  int64
	Reset, Wait, Resolution int64
	Assumed, Refusing       bool
}

// feedback codes the fields of an [OpReport]. A field's number is never changed or reused.
func (c *codec) feedback(f *Feedback) {
	bounded(c, 3, &f.Outcome, Rejected)
	number(c, 4, &f.RetryAfter)
	list(c, 5, &f.Readings, func(c *codec, r *Reading) {
		number(c, 1, &r.Unit)
		number(c, 2, &r.N)
		number(c, 3, &r.Per)
		number(c, 4, &r.Used)
		number(c, 5, &r.Rounding)
		number(c, 6, &r.Reset)
		number(c, 7, &r.Wait)
		number(c, 8, &r.Resolution)
		c.flag(9, &r.Assumed)
		c.flag(10, &r.Refusing)
	})
}
