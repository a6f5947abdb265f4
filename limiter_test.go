package sluice_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
)

func TestWindowHoldsInEverySpan(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		newRace().wait(t.Context(), open(t, c, "20/10s"), 60, sluice.Request{}).
			want(t, slices.Concat(every(20, 0, 0), every(20, 10*time.Second, 0), every(20, 20*time.Second, 0))...)
	})
}

func TestCancelledWaitersCostNothing(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		lim, r := open(t, c, "100 tokens/s burst 500"), newRace()
		lim.Allow(sluice.Request{Input: 500})
		impatient, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		r.wait(impatient, lim, 10, sluice.Request{Input: 500})
		r.wait(t.Context(), lim, 1, sluice.Request{Input: 100}).want(t, time.Second)
		if len(r.errs) != 10 || !errors.Is(r.errs[0], context.DeadlineExceeded) {
			t.Errorf("errors: %v", r.errs)
		}
	})
}

func TestWaitersFollowANewRateAtOnce(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		const ms = time.Millisecond
		lim := open(t, c, "60/m burst 1")
		r := newRace().wait(t.Context(), lim, 100, sluice.Request{})
		for _, change := range []struct {
			after time.Duration
			limit string
		}{{2500 * ms, "600/m burst 1"}, {3000 * ms, "120/m burst 1"}} {
			time.Sleep(change.after)
			if err := lim.SetLimits(parse(t, change.limit)...); err != nil {
				t.Fatal(err)
			}
		}
		r.want(t, slices.Concat(every(3, 0, 1000*ms), every(30, 2550*ms, 100*ms), every(67, 5750*ms, 500*ms))...)
	})
}

func TestChangedLimitRemembersItsSpend(t *testing.T) {
	for _, c := range []struct {
		from, to string
		room     int
	}{
		{"10/m", "15/m", 5}, {"10/m", "5/m", 0}, {"10/m", "12/h", 2},
		{"10/m burst 10", "10/m burst 100", 0}, {"10/m burst 10", "15/m", 5}, {"10/m", "10/m burst 10", 0},
		{"10/m per user", "13/m per user", 3},
	} {
		lim := open(t, sluice.Config{}, c.from)
		drain := func() (n int) {
			for lim.Allow(sluice.Request{}) {
				n++
			}
			return n
		}
		drain()
		if err := lim.SetLimits(parse(t, c.to)...); err != nil {
			t.Fatal(err)
		}
		if got := drain(); got != c.room {
			t.Errorf("from %q, spent, to %q: room for %d, want %d", c.from, c.to, got, c.room)
		}
	}
}

func TestPermitsHoldTheirTokens(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		lim, r := open(t, c, "1000 tokens/m"), newRace()
		r.enter(20, func() error {
			permit, err := lim.Acquire(t.Context(), sluice.Request{Input: 100, Output: 200})
			if err == nil {
				time.AfterFunc(3*time.Second, func() { permit.Settle(sluice.Usage{Input: 100, Output: 200}) })
			}
			return err
		})
		r.want(t, slices.Sorted(slices.Values(slices.Repeat(every(7, 0, time.Minute), 3)))[:20]...)
	})
}

func TestEndOfAPermitWakesWaiters(t *testing.T) {
	for name, c := range map[string]struct {
		limit string
		end   func(*sluice.Permit)
		want  time.Duration
	}{
		"refund":   {"1000 tokens/m", func(p *sluice.Permit) { p.Settle(sluice.Usage{Input: 400}) }, time.Second},
		"cancel":   {"1000 tokens/m for m", (*sluice.Permit).Cancel, time.Second},
		"release":  {"1000 tokens/m", (*sluice.Permit).Release, time.Minute},
		"overuse":  {"1000 tokens/m burst 1000", func(p *sluice.Permit) { p.Settle(sluice.Usage{Input: 1400}) }, time.Minute},
		"slot":     {"1 concurrent", (*sluice.Permit).Release, time.Second},
		"own slot": {"1 concurrent per user", (*sluice.Permit).Release, time.Second},
		"twice":    {"1000 tokens/m", func(p *sluice.Permit) { p.Release(); p.Cancel() }, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			eachStore(t, func(t *testing.T, config sluice.Config) {
				lim := open(t, config, c.limit)
				permit := acquire(t, lim, sluice.Request{Input: 900, Model: "m"})
				time.AfterFunc(time.Second, func() { c.end(permit) })
				newRace().wait(t.Context(), lim, 1, sluice.Request{Input: 600, Model: "m"}).want(t, c.want)
			})
		})
	}
}

func TestUserAtTheirLimitHoldsUpNobody(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		lim := open(t, c, "10/m", "2/m per user")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		greedy, others := newRace().wait(ctx, lim, 20, sluice.Request{User: "A"}), newRace()
		for _, user := range []string{"B", "C", "D"} {
			others.wait(ctx, lim, 2, sluice.Request{User: user})
		}
		for _, user := range []string{"E", "E", "F"} {
			if got := lim.Allow(sluice.Request{User: user}); got != (user == "E") {
				t.Errorf("Allow for %s: %v", user, got)
			}
		}
		greedy.want(t, 0, 0)
		others.want(t, every(6, 0, 0)...)
	})
}

func TestBlockedModelHoldsUpNoOther(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		lim := open(t, c, "1/m for slow", "1/s")
		slow := newRace().wait(t.Context(), lim, 2, sluice.Request{Model: "slow"})
		newRace().wait(t.Context(), lim, 3, sluice.Request{Model: "fast"}).want(t, every(3, time.Second, time.Second)...)
		slow.want(t, 0, time.Minute)
	})
}

func TestLargeCallIsServedInItsTurn(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		lim := open(t, c, "100 tokens/s burst 500")
		lim.Allow(sluice.Request{Input: 500})
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		newRace().enter(16, func() (err error) {
			for err == nil {
				err = lim.Wait(ctx, sluice.Request{Input: 10})
			}
			return err
		})
		large := newRace().wait(ctx, lim, 1, sluice.Request{Input: 500})
		time.Sleep(3 * time.Second)
		if lim.Allow(sluice.Request{Input: 1}) {
			t.Error("Allow passed a waiting call")
		}
		large.want(t, 6600*time.Millisecond) // It waits for the 160 tokens ahead of it, then for its own.
	})
}

func TestPriorityThenFairShares(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		lim, r := open(t, c, "100 tokens/s burst 300"), newRace()
		lim.Allow(sluice.Request{Input: 300})
		var order atomic.Value
		order.Store("")
		for _, req := range []sluice.Request{
			{User: "l", Input: 100, Priority: -1}, {User: "B", Input: 300},
			{User: "s", Input: 100}, {User: "h", Input: 100, Priority: 1},
		} {
			r.enter(4, func() error {
				defer func() { order.Store(order.Load().(string) + req.User) }()
				return lim.Wait(t.Context(), req)
			})
		}
		r.wg.Wait()
		if order.Load() != "hhhhBsssBsBBllll" {
			t.Errorf("served %s", order.Load())
		}
	})
}

func TestRefusalsAreTyped(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		c.MaxWaiting, c.MaxWait = 2, time.Hour
		lim, ctx := open(t, c, "100 tokens/m", "1/d for rare"), t.Context()
		lim.Allow(sluice.Request{Model: "rare", Input: 100})
		failure := lim.Wait(ctx, sluice.Request{Model: "rare"})
		if err, ok := errors.AsType[*sluice.WaitError](failure); !ok || err.Hold.Limit.Model != "rare" {
			t.Errorf("a wait of a day: %v", err)
		}
		shrunk := newRace().wait(ctx, lim, 1, sluice.Request{Input: 90})
		closed := newRace().wait(ctx, lim, 1, sluice.Request{Input: 10})
		failure = lim.Wait(ctx, sluice.Request{Input: 101})
		if err, ok := errors.AsType[*sluice.TooLargeError](failure); !ok || err.Cost != 101 {
			t.Errorf("too large: %v", err)
		}
		if err := lim.Wait(ctx, sluice.Request{Input: 1}); !errors.Is(err, sluice.ErrQueueFull) {
			t.Errorf("full queue: %v", err)
		}
		if err := lim.Wait(ctx, sluice.Request{Input: -1}); !errors.Is(err, sluice.ErrBadRequest) {
			t.Errorf("negative cost: %v", err)
		}
		if err := lim.SetLimits(parse(t, "50 tokens/m")...); err != nil {
			t.Fatal(err)
		}
		shrunk.want(t)
		if !errors.As(shrunk.errs[0], new(*sluice.TooLargeError)) {
			t.Errorf("too large for a new limit: %v", shrunk.errs)
		}
		lim.Close()
		closed.want(t)
		later, allowed := lim.Wait(ctx, sluice.Request{}), lim.Allow(sluice.Request{})
		if !errors.Is(closed.errs[0], sluice.ErrClosed) || !errors.Is(later, sluice.ErrClosed) || allowed {
			t.Errorf("closed: %v", closed.errs)
		}
	})
}

func TestDelayAndSnapshotNameTheLimit(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		lim, req := open(t, c, "10/s", "1000 tokens/m"), sluice.Request{Input: 750, Model: "m"}
		lim.Allow(req)
		time.Sleep(20 * time.Second)
		hold, err := lim.Delay(req)
		if want := "at the limit 1000 tokens/m (declared), 40s to go"; err != nil || hold.String() != want {
			t.Errorf("Delay: %v, %v; want %s", hold, err, want)
		}
		r := newRace().wait(t.Context(), lim, 1, req)
		s := lim.Snapshot()
		if s.Waiting != 1 || s.Hold.Limit != hold.Limit || s.Models[0].Hold != s.Hold {
			t.Errorf("the waiter is shown as %+v", s)
		}
		if s.Limits[1].Remaining != 250 || s.Limits[1].Share != 0.75 {
			t.Errorf("Snapshot: %+v", s)
		}
		r.want(t, 40*time.Second)
	})
}

func TestARepeatedRefusalEndsWhenThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := open(t, sluice.Config{}, "2/m")
		permit := acquire(t, lim, sluice.Request{})
		for i, makeRoom := range []func(){
			func() {},
			permit.Cancel,
			func() { check(t, lim.SetLimits(parse(t, "3/m")...)) },
			func() {
				check(t, lim.SetLimits(parse(t, "1/m")...))
				lim.Allow(sluice.Request{})
				time.Sleep(time.Minute)
			},
		} {
			makeRoom()
			if got := room(lim, sluice.Request{}) + room(lim, sluice.Request{}); got != 1 {
				t.Errorf("step %d: %d calls were admitted, want 1", i, got)
			}
		}
	})
}

func TestAllowFollowsRefundsAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := open(t, sluice.Config{}, "100 tokens/s")
		permit, got := acquire(t, lim, sluice.Request{Input: 90}), ""
		try := func(tokens ...int) {
			for _, n := range tokens {
				got += map[bool]string{true: "y", false: "n"}[lim.Allow(sluice.Request{Output: n})]
			}
		}
		try(50, 50, 10, 1)
		permit.Cancel()
		try(90, 1)
		time.Sleep(time.Second)
		try(100)
		if got != "nnynyny" {
			t.Errorf("got %s", got)
		}
	})
}

// Fake timers are never late and fake time stops under contention, so this runs in real time.
func TestNoExcessUnderContention(t *testing.T) {
	const perSecond, burst = 2000, 50
	start := time.Now()
	lim := open(t, sluice.Config{}, "2000/s burst 50", "8 concurrent")
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for i := range 32 {
		wg.Go(func() {
			for admitted.Load() < 1000 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*time.Millisecond)
				if permit, err := lim.Acquire(ctx, sluice.Request{User: strings.Repeat("u", i%3)}); err == nil {
					admitted.Add(1)
					permit.Release()
				} else if lim.Allow(sluice.Request{}) {
					admitted.Add(1)
				}
				cancel()
			}
		})
	}
	wg.Wait()
	if most := burst + perSecond*time.Since(start).Seconds(); float64(admitted.Load()) > most {
		t.Errorf("admitted %d calls, want at most %.0f", admitted.Load(), most)
	}
	if s := lim.Snapshot(); s.InFlight != 0 || s.Waiting != 0 {
		t.Errorf("left behind: %+v", s)
	}
}

func TestEachLimitStartsFull(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		lim := open(t, c, "10/s", "1000/d burst 1000", "30/s burst 30")
		r := newRace().wait(t.Context(), lim, 20, sluice.Request{})
		r.want(t, slices.Concat(every(10, 0, 0), every(10, time.Second, 0))...)
	})
}

func TestUrgentCallGoesFirstUnderItsUsersLimit(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		lim := open(t, c, "100 tokens/s burst 100 per user")
		lim.Allow(sluice.Request{Input: 100})
		idle := newRace().wait(t.Context(), lim, 5, sluice.Request{Input: 10, Priority: -1})
		newRace().wait(t.Context(), lim, 1, sluice.Request{Input: 50}).want(t, time.Second/2)
		idle.want(t, every(5, 600*time.Millisecond, 100*time.Millisecond)...)
	})
}

func TestUsersOfDifferentModelsShareTheAccount(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		lim := open(t, c, "1/s burst 1")
		newRace().wait(t.Context(), lim, 100, sluice.Request{User: "a", Model: "x"})
		b := newRace().wait(t.Context(), lim, 3, sluice.Request{User: "b", Model: "y"})
		b.want(t, every(3, 2*time.Second, 2*time.Second)...)
	})
}

func TestWaitForASlotIsBounded(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		c.MaxWait = time.Minute
		lim, start := open(t, c, "1 concurrent"), time.Now()
		acquire(t, lim, sluice.Request{})
		err := lim.Wait(t.Context(), sluice.Request{})
		if !errors.As(err, new(*sluice.WaitError)) || time.Since(start).Round(time.Second) != time.Minute {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
	})
}

func TestPredictionMakesNoCallTooLarge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := open(t, sluice.Config{Adaptive: true}, "6000 tokens/m")
		acquire(t, lim, sluice.Request{Input: 20}).Settle(sluice.Usage{Input: 20, Output: 6500})
		newRace().wait(t.Context(), lim, 1, sluice.Request{Input: 20}).want(t, time.Minute+time.Second/2)
	})
}

func TestWhatWasLearnedExpires(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		c.Adaptive = true
		lim := open(t, c)
		permit := acquire(t, lim, sluice.Request{})
		permit.Report(sluice.Feedback{Outcome: sluice.Throttled, RetryAfter: 3 * time.Second})
		permit.Release()
		for _, step := range []struct {
			after  time.Duration
			limits int
		}{{time.Minute, 1}, {time.Hour, 0}} {
			time.Sleep(step.after)
			acquire(t, lim, sluice.Request{}).Release()
			if len(lim.Snapshot().Limits) != step.limits {
				t.Errorf("after %v: %v", step.after, lim.Snapshot().Limits)
			}
		}
	})
}
