package buy

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/codec"
)

func TestTheCapStepByStep(t *testing.T) {
	type step struct {
		// An answer has so many tokens, or is cut off if that is 0. Cap is what the next call then gets.
		output, cap int
	}
	for name, c := range map[string]struct {
		chooser capChooser
		first   int
		steps   []step
	}{
		"free text":              {capChooser{}, firstCap, []step{{50, firstCap}, {0, 16 * firstCap}}},
		"under a budget":         {capChooser{budgeted: true}, firstCap, []step{{50, 256}, {200, 800}, {0, firstCap}}},
		"closed fields":          {capChooser{closedRow: 10}, firstCap, []step{{8, 256}, {0, 1024}}},
		"closed, on your server": {capChooser{closedRow: 10, selfHosted: true}, 256, []step{{8, 256}}},
		"closed, after thoughts": {capChooser{closedRow: 10, reasons: true}, firstCap, []step{{8, firstCap}}},
	} {
		q := new(quota)
		got := c.chooser.usual(q, false, 1)
		if got != c.first {
			t.Errorf("%s: the first cap is %d", name, got)
		}
		for i, s := range c.steps {
			if s.output == 0 {
				got = c.chooser.higher(hint{}, sluice.Usage{Input: 50, Output: got}, false, 1, got)
			} else {
				c.chooser.noteAnswer(q, sluice.Usage{Input: 50, Output: s.output}, false, 1)
				got = c.chooser.usual(q, false, 1)
			}
			if got != s.cap {
				t.Errorf("%s, step %d: the cap is %d", name, i, got)
			}
		}
	}
}

func TestTheCacheStepByStep(t *testing.T) {
	const shared = 2000
	type step struct {
		// After a wait, a reply has read and written so many tokens. Then so many use no quota, and marks are on or off.
		wait                time.Duration
		read, written, free int
		on                  bool
	}
	write := step{time.Second, 0, shared, shared, true}
	for name, steps := range map[string][]step{
		"written and read":   {write, {time.Second, shared, 0, shared, true}},
		"expired":            {write, {time.Hour, 0, 0, 0, true}},
		"only a part stored": {{0, 0, shared / 2, shared / 2, true}},
		"never read":         {write, write, write, {time.Second, 0, shared, 0, false}},
		"read now and then":  {write, write, write, {time.Second, shared, 0, shared, true}, write, write},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newCache(codec.Caching{MinTokens: 1024, WriteFactor: 1.25, FreeReads: true, Lifetime: time.Minute}, shared, 9)
			for i, s := range steps {
				time.Sleep(s.wait)
				reply := &provider.Reply{Billed: sluice.Usage{Input: shared + 50}, CachedInput: s.read, CacheWrites: s.written}
				c.learn(&request{estimate: shared + 50, made: time.Now()}, reply, shared)
				if free := c.freeTokens(false); free != s.free || c.on != s.on {
					t.Errorf("%s, step %d: %d tokens are free, and marks are %v", name, i, free, c.on)
				}
			}
		})
	}
}

func TestTheSizeOfACallStepByStep(t *testing.T) {
	g := grouper{size: firstEmbedTexts, patience: firstPatience}
	for i, s := range []struct {
		items int
		works bool
		next  int
	}{
		{64, true, 256}, {256, false, 128}, {128, true, 192}, {192, false, 128},
		{100, false, 128}, // That size has worked, so one of the items is at fault.
		{1, false, 192},   // It may also have been what was wrong with the larger call.
		{192, true, 768},
	} {
		if s.works {
			g.succeeded(s.items)
		} else {
			g.failed(s.items)
		}
		if g.size != s.next {
			t.Errorf("step %d: the size is %d", i, g.size)
		}
	}
}

func TestThePackSizeFollowsTheScarcestResource(t *testing.T) {
	requests := []sluice.LimitStatus{{Limit: sluice.Limit{N: 60, Per: time.Minute}}}
	for name, c := range map[string]struct {
		quota        quota
		shared, want int
	}{
		"requests":                       {quota{limits: requests, left: 1000}, 20, 25},
		"requests, and a large job":      {quota{limits: requests, left: 20_000}, 20, 98},
		"tokens, and short instructions": {quota{left: 20_000}, 20, 1},
		"tokens, and long instructions":  {quota{left: 1000}, 2000, 25},
	} {
		cost := packCost{quota: &c.quota, row: sluice.Usage{Input: 30, Output: 10}, shared: [2]int{c.shared, c.shared + 60}}
		if got := cost.choose(25, 100); got != c.want {
			t.Errorf("%s: the size is %d", name, got)
		}
	}
}

func TestARowMovesOnToOtherTargetsStepByStep(t *testing.T) {
	type step struct {
		// The row fails at a target in one of its two attempts. Then it is asked at once, and these targets are skipped.
		at, attempt int
		permanent   bool
		again       bool
		skip        []string
	}
	ab := []string{"a", "b"}
	for name, steps := range map[string][]step{
		"for good": {{0, 1, true, true, ab[:1]}, {1, 1, true, true, ab}, {2, 1, true, false, ab}},
		"by chance": {
			{0, 1, false, false, nil}, {1, 2, false, true, ab}, {2, 2, false, true, ab}, {2, 2, false, false, ab},
		},
	} {
		e := &Executor{Config: Config{Attempts: 2}, targets: []*target{
			{Target: Target{Name: "a"}}, {Target: Target{Name: "b"}}, {Target: Target{Name: "c", Fallback: true}},
			{Target: Target{Name: "d", Fallback: true}, stopped: errors.New("no credit")},
		}}
		var h hint
		for i, s := range steps {
			r := &request{question: &question{items: []*engine.Item{{Attempt: s.attempt}}}, target: e.targets[s.at]}
			if again := e.moveOn(r, &engine.Failure{Permanent: s.permanent}, &h); again != s.again ||
				!slices.Equal(h.Skip, s.skip) {
				t.Errorf("%s, step %d: got %v and %+v", name, i, again, h)
			}
		}
	}
}
