package quota

import (
	"math/big"
	"testing"

	"pgregory.net/rapid"
)

// A reference is one limit, computed from the whole list of charges with exact
// fractions. It shares nothing with a meter.
type reference struct {
	Limit
	charges []*charge
}

type charge struct {
	at, amount int64
	user       string
	open       bool
}

// room is what the user could spend at the given time, if nothing more happens.
func (r *reference) room(now int64, user string) *big.Rat {
	spent, last := new(big.Rat), int64(0)
	drain := func(to int64) {
		refill := new(big.Rat).Mul(big.NewRat(to-last, r.Per), big.NewRat(r.N, 1))
		last = to
		if spent.Sub(spent, refill).Sign() < 0 {
			spent.SetInt64(0)
		}
	}
	for _, c := range r.charges {
		switch {
		case r.PerUser && c.user != user:
			continue
		case r.Unit == InFlight && !c.open:
			continue
		case r.Burst > 0:
			drain(c.at)
		case r.Unit != InFlight && c.at+r.Per <= now:
			continue
		}
		spent.Add(spent, big.NewRat(c.amount, 1))
	}
	if r.Burst == 0 {
		return spent.Sub(big.NewRat(r.N, 1), spent)
	}
	drain(now)
	return spent.Sub(big.NewRat(r.Burst, 1), spent)
}

func (r *reference) cost(input, output int64) int64 {
	costs := map[Unit]int64{Requests: 1, InFlight: 1, Tokens: input + output, InputTokens: input, OutputTokens: output}
	return costs[r.Unit]
}

type references []*reference

// fit reports whether a call fits every limit.
func (refs references) fit(now int64, c *Call) bool {
	for _, r := range refs {
		need := r.cost(c.Input, c.Output)
		if (r.Model == "" || r.Model == c.Model) && r.room(now, c.User).Cmp(big.NewRat(need, 1)) < 0 {
			return false
		}
	}
	return true
}

// drawLimits draws limits whose sizes are near scale and whose periods are near span.
func drawLimits(t *rapid.T, scale, span int64, plain bool) (limits []Limit) {
	for unit := range UnitCount {
		if plain && unit == InFlight {
			continue
		}
		for range rapid.IntRange(0, 1).Draw(t, "limits of the unit") {
			l, size := Limit{Unit: unit}, scale
			if unit == Requests || unit == InFlight {
				size = 1
			}
			l.N = rapid.Int64Range(1, 10*size).Draw(t, "n")
			if unit != InFlight {
				l.Per = rapid.Int64Range(millisecond, max(span, millisecond)).Draw(t, "per")
				l.Burst = rapid.OneOf(rapid.Just[int64](0), rapid.Int64Range(1, 10*size)).Draw(t, "burst")
			}
			if !plain {
				l.PerUser, l.Model = rapid.Bool().Draw(t, "per user"), rapid.SampledFrom([]string{"", "a"}).Draw(t, "model")
			}
			limits = append(limits, l)
		}
	}
	return limits
}

func TestStateAgreesWithExactModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		scale := rapid.SampledFrom([]int64{3, 1000, 1e14}).Draw(t, "scale")
		span := rapid.SampledFrom([]int64{millisecond, second, 366 * 24 * hour}).Draw(t, "span")
		plain := rapid.Bool().Draw(t, "plain")
		limits := drawLimits(t, scale, span, plain)
		var refs references
		for _, limit := range limits {
			refs = append(refs, &reference{Limit: limit})
		}
		l, now := New(), hour
		l.Declare(now, 1, "", limits)
		open := map[uint64]map[*reference]*charge{}
		var ids []uint64
		amount := rapid.Int64Range(0, 4*scale)

		for id := range uint64(rapid.IntRange(1, 80).Draw(t, "steps")) {
			now += rapid.OneOf(rapid.Int64Range(0, 1), rapid.Int64Range(0, span/2)).Draw(t, "elapsed")
			if len(ids) > 0 && rapid.Bool().Draw(t, "end a permit") {
				i := rapid.IntRange(0, len(ids)-1).Draw(t, "which")
				how, u := Ending(rapid.IntRange(0, 2).Draw(t, "how")), Usage{amount.Draw(t, "input"), amount.Draw(t, "output")}
				l.end(now, PermitID{1, ids[i]}, &End{how, u, CostOf(u.Input, u.Output)})
				for r, c := range open[ids[i]] {
					final := map[Ending]int64{Release: c.amount, Settle: r.cost(u.Input, u.Output)}[how]
					c.open = false
					if final > c.amount {
						r.charges = append(r.charges, &charge{at: now, amount: final - c.amount, user: c.user})
					} else if final < c.amount {
						c.amount = final
					}
				}
				ids = append(ids[:i], ids[i+1:]...)
				continue
			}

			c := &Call{Input: amount.Draw(t, "input"), Output: amount.Draw(t, "output"),
				User:  rapid.SampledFrom([]string{"", "u"}).Draw(t, "user"),
				Model: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "model")}
			p := PermitID{1, rapid.SampledFrom([]uint64{0, id + 1}).Draw(t, "permit")}
			foreseen := l.Check(now, 1, c, nil)
			var h Hold
			if !plain || p.Number != 0 || !l.Spend(now, 1, c.Input, c.Output) {
				h = admit(l, now, p, c)
			}
			if h != foreseen {
				t.Fatalf("Check said %+v and Admit %+v", foreseen, h)
			}
			if h.Cause != NotHeld {
				if refs.fit(now, c) {
					t.Fatalf("waste: refused a call that fits: %+v", h)
				}
				if h.Wait > 0 && h.Wait < forever/2 && refs.fit(now+h.Wait-1, c) {
					t.Fatalf("waste: the call fits before its wait is over: %+v", h)
				}
				if h.Wait > 0 && h.Wait < forever/2 && l.Check(now+h.Wait, 1, c, nil).Wait > 0 {
					t.Fatalf("the call must wait again after its wait: %+v", h)
				}
				continue
			}
			if !refs.fit(now, c) {
				t.Fatal("excess: admitted a call that does not fit")
			}
			made := map[*reference]*charge{}
			for _, r := range refs {
				if r.Model == "" || r.Model == c.Model {
					made[r] = &charge{now, r.cost(c.Input, c.Output), c.User, p.Number != 0}
					r.charges = append(r.charges, made[r])
				}
			}
			if p.Number != 0 {
				open[p.Number], ids = made, append(ids, p.Number)
			}
		}
	})
}

func admit(s *State, now int64, id PermitID, c *Call) (h Hold) {
	s.Admit(now, id, c, nil, &h)
	return h
}

// drive asks for a call as soon as each is allowed, and returns the times.
func drive(rate Rate, calls int) (l *State, times []int64) {
	l, now := New(), hour
	l.Declare(now, 1, "", []Limit{{Rate: rate}})
	for len(times) < calls {
		if h := admit(l, now, PermitID{Member: 1}, &Call{}); h.Cause == NotHeld {
			times, now = append(times, now), now+1
		} else {
			now += h.Wait
		}
	}
	return l, times
}

func TestBucketDoesNotDrift(t *testing.T) {
	const calls = 300_002
	_, times := drive(Rate{N: 3, Per: second, Burst: 2}, calls) // A third of a second is no whole number of nanoseconds.
	if got, want := times[calls-1]-times[0], 100_000*second; got != want {
		t.Errorf("%d calls took %d ns, want %d", calls, got, want)
	}
}

func TestLargeWindowHasBoundedMemoryAndLosesLittle(t *testing.T) {
	const n, periods = 100_000, 5
	l, now := New(), hour
	l.Declare(now, 1, "", []Limit{{Rate: Rate{N: n, Per: second}}})
	var times []int64
	for ; now < hour+periods*second; now += second / n / 2 { // Twice the limit is on offer.
		if admit(l, now, PermitID{Member: 1}, &Call{}).Cause == NotHeld {
			times = append(times, now)
		}
	}
	for i := n; i < len(times); i++ {
		if times[i]-times[i-n] < second {
			t.Fatalf("call %d is the %dth within a second", i, n+1)
		}
	}
	if len(times) < periods*n*999/1000 {
		t.Errorf("admitted %d calls of %d", len(times), periods*n)
	}
	if size := cap(l.limits[0].meter.log); size > 5*exactEntries {
		t.Errorf("the log has room for %d entries", size)
	}
}

func TestIdleUsersAreForgottenOnlyWhenThatGivesThemNothing(t *testing.T) {
	l, now := New(), hour
	l.Declare(now, 1, "", []Limit{{Rate: Rate{N: 1, Per: hour}, PerUser: true}})
	admits := func(user rune) bool {
		return admit(l, now, PermitID{Member: 1}, &Call{User: string(user)}).Cause == NotHeld
	}
	for user := range rune(5000) {
		admits(user)
	}
	now += hour - 1
	if admits(0) {
		t.Error("a user was forgotten within the period")
	}
	now += 2 * hour
	if !admits(9999) || len(l.limits[0].users.list) != 1 {
		t.Errorf("%d users are remembered long after their calls", len(l.limits[0].users.list))
	}
}
