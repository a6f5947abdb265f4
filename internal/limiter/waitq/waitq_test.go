package waitq

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// Waiters carry their cost.
func push(q *Queue[int], model, user string, priority, cost int) *Waiter[int] {
	w := &Waiter[int]{Value: cost, Call: &quota.Call{Model: model, User: user}, Priority: priority}
	q.Push(w)
	return w
}

// serve takes n waiters and returns their users.
func serve(q *Queue[int], now int64, n int) (users string) {
	for w := q.Next(now); w != nil && len(users) < n; w = q.Next(now) {
		q.Take(w, float64(w.Value))
		users += w.Call.User
	}
	return users
}

func TestUsersGetEqualSharesByCost(t *testing.T) {
	q := New[int]()
	for range 100 {
		push(q, "m", "B", 0, 300)
	}
	for range 100 {
		push(q, "m", "s", 0, 100)
	}
	if got, want := serve(q, 0, 8), "BsssBsss"; got != want {
		t.Errorf("served %s, want %s", got, want)
	}
	serve(q, 0, 40)
	for range 50 {
		push(q, "m", "n", 0, 100)
	}
	if got := serve(q, 0, 14); strings.Count(got, "n") > 7 || strings.Count(got, "n") < 6 {
		t.Errorf("served %s; a newcomer should get its share and have saved up nothing", got)
	}
}

func TestPriorityThenAge(t *testing.T) {
	q := New[int]()
	push(q, "m1", "c", 0, 1)
	push(q, "m2", "d", 0, 1)
	push(q, "m1", "e", -1, 1)
	push(q, "m2", "a", 2, 1)
	push(q, "m1", "b", 1, 1)
	if got := serve(q, 0, 9); got != "abcde" {
		t.Errorf("served %s", got)
	}
}

func TestParkedWaitersHoldUpNobody(t *testing.T) {
	q := New[int]()
	q.Park(push(q, "m1", "a", 0, 1), &quota.Hold{Scope: quota.ModelScope}, 20)
	push(q, "m1", "b", 0, 1)
	q.Park(push(q, "m2", "c", 0, 1), heldBy(quota.Limit{PerUser: true}), 10)
	push(q, "m2", "d", 0, 1)
	for _, step := range []struct {
		now, wakeAt int64
		want        string
	}{{9, 10, "d"}, {10, 20, "c"}, {20, Never, "ab"}} {
		if got := serve(q, step.now, 9); got != step.want || q.WakeAt() != step.wakeAt {
			t.Errorf("at %d served %q and sleeps until %d, want %+v", step.now, got, q.WakeAt(), step)
		}
	}
}

// heldBy returns the hold of a call that finds a limit spent.
func heldBy(limit quota.Limit) *quota.Hold {
	limit.N, limit.Per = 1, 1000
	s, call := quota.New(), &quota.Call{}
	s.Declare(1, 1, "", []quota.Limit{limit})
	s.Admit(1, quota.PermitID{Member: 1}, call, nil, new(quota.Hold))
	return new(s.Check(1, 1, call, nil))
}

// flowsAside counts the flows that wait at gates.
func flowsAside(q *Queue[int]) (n int) {
	for _, g := range q.opening.items {
		n += len(g.flows)
	}
	return n
}

func TestNoWaiterIsLostOrReordered(t *testing.T) {
	holds := []*quota.Hold{
		{Scope: quota.ModelScope}, heldBy(quota.Limit{}), heldBy(quota.Limit{Model: "*"}), heldBy(quota.Limit{PerUser: true}),
	}
	rapid.Check(t, func(t *rapid.T) {
		q := New[int]()
		var waiting []*Waiter[int] // They are in order of arrival.
		names := rapid.SampledFrom([]string{"a", "b", "c"})
		take := func(t *rapid.T) *Waiter[int] {
			w := q.Next(0)
			i := slices.Index(waiting, w)
			if i < 0 {
				t.Skip("all are parked")
			}
			if slices.ContainsFunc(waiting[:i], func(other *Waiter[int]) bool { return other.flow == w.flow }) {
				t.Fatal("a call passed an earlier one of its user")
			}
			q.Take(w, float64(w.Value))
			return w
		}
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				priority, cost := rapid.IntRange(0, 1).Draw(t, "priority"), rapid.IntRange(1, 9).Draw(t, "cost")
				waiting = append(waiting, push(q, names.Draw(t, "model"), names.Draw(t, "user"), priority, cost))
			},
			"take": func(t *rapid.T) {
				i := slices.Index(waiting, take(t))
				waiting = slices.Delete(waiting, i, i+1)
			},
			"take and return": func(t *rapid.T) {
				taken := []*Waiter[int]{take(t)}
				aside := flowsAside(q)
				for len(taken) < 4 && q.Next(0) != nil {
					taken = append(taken, take(t))
				}
				for _, w := range slices.Backward(taken) {
					q.Return(w)
				}
				// A flow that has been set aside meanwhile may have hidden one whose turn comes sooner.
				if flowsAside(q) == aside && q.Next(0) != taken[0] {
					t.Fatal("returning waiters did not restore the order")
				}
			},
			"remove": func(t *rapid.T) {
				if len(waiting) > 0 {
					i := rapid.IntRange(0, len(waiting)-1).Draw(t, "which")
					q.Remove(waiting[i])
					waiting = slices.Delete(waiting, i, i+1)
				}
			},
			"park": func(t *rapid.T) {
				if w := q.Next(0); w != nil {
					q.Park(w, rapid.SampledFrom(holds).Draw(t, "hold"), Never)
				}
			},
			"wake": func(t *rapid.T) {
				q.Wake(&quota.Call{User: names.Draw(t, "user"), Model: names.Draw(t, "model")})
			},
			"": func(t *rapid.T) {
				inLanes := 0
				for w, n := range q.Flows() {
					inLanes += n
					if !w.Queued() {
						t.Fatal("a lane shows a waiter that has left")
					}
				}
				if q.Len() != len(waiting) || len(q.All()) != len(waiting) || inLanes != len(waiting) {
					t.Fatalf("the queue counts %d waiters, want %d", q.Len(), len(waiting))
				}
			},
		})
		q.WakeAll()
		if served := serve(q, 0, len(waiting)+1); len(served) != len(waiting) || len(q.lanes)+len(q.gates) > 0 {
			t.Fatalf("served %d of %d, and %d lanes remain", len(served), len(waiting), len(q.lanes))
		}
	})
}

func TestUsersWhoLeaveUnservedAreForgotten(t *testing.T) {
	q := New[int]()
	push(q, "m", "urgent", 1, 1)
	for user := range rune(100) {
		q.Remove(push(q, "m", string(user), 0, 1))
	}
	if n := len(q.lanes["m"].flows); n != 1 {
		t.Errorf("%d flows are kept for one waiter", n)
	}
}
