package engine

import (
	"math"
	"testing"
)

func TestTheCanaryStepByStep(t *testing.T) {
	type step struct {
		// A row fails for a cause, perhaps for good. Stops is the verdict if no call were then left.
		row          int
		cause        string
		final        bool
		trips, stops bool
	}
	for name, steps := range map[string][]step{
		"one row again":    {{0, "a", false, false, false}, {0, "a", false, false, false}, {0, "a", true, false, false}},
		"three rows alike": {{0, "a", true, false, false}, {1, "a", true, false, false}, {2, "a", true, false, true}},
		"as many as its size": {
			{0, "a", true, false, false}, {1, "b", true, false, false}, {2, "a", true, false, false},
			{3, "a", false, true, true}, {4, "a", false, false, true},
		},
	} {
		c, items := canary{size: 4}, make([]Item, 5)
		for i, s := range steps {
			trips := c.noteFailure(&items[s.row], &Failure{Cause: s.cause})
			if s.final {
				c.held = append(c.held, heldItem{item: &items[s.row]})
			}
			if stops := c.verdict() != nil; trips != s.trips || stops != s.stops {
				t.Errorf("%s, step %d: it trips: %v, and stops: %v", name, i, trips, stops)
			}
		}
	}
}

func TestTheTighterBudgetHolds(t *testing.T) {
	const cost = 1
	for name, c := range map[string]struct {
		budget      budget
		left, spent float64
	}{
		"of all runs":           {budget{total: 10, before: 4}, 5, 5},
		"of one run":            {budget{perRun: 10, before: 40}, 9, 1},
		"of one run, in passes": {budget{perRun: 10, before: 40, earlier: 9}, 0, 10},
		"with batches out":      {budget{total: 10, inBatches: 7}, 2, 1},
	} {
		left, spent := c.budget.left(cost), c.budget.refusal(cost, 100).Spent
		if math.Abs(left-c.left) > 1e-6 || spent != c.spent {
			t.Errorf("%s: %v is left, and %v is spent", name, left, spent)
		}
	}
}
