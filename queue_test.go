package sluice_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
)

func TestAPermitWakesWaitersForOtherModelsUnderItsLimit(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		lim := open(t, c, "1 concurrent for gpt-4*")
		time.AfterFunc(time.Second, acquire(t, lim, sluice.Request{Model: "gpt-4o"}).Release)
		newRace().wait(t.Context(), lim, 1, sluice.Request{Model: "gpt-4o-mini"}).want(t, time.Second)
	})
}

func TestSmallCallsForAnotherModelDoNotStarveALargeOne(t *testing.T) {
	for _, limit := range []string{"for gpt-4*", "per user", ""} {
		for _, priority := range []int{10, -1} {
			t.Run(fmt.Sprint(limit, priority), func(t *testing.T) {
				eachStore(t, func(t *testing.T, c sluice.Config) {
					lim := open(t, c, "1000 tokens/s burst 1000 "+limit)
					large := sluice.Request{Model: "gpt-4o", Input: 1000, Priority: priority}
					lim.Allow(large)
					ctx, stop := context.WithTimeout(t.Context(), time.Minute)
					defer stop()
					newRace().enter(1, func() (err error) {
						for err == nil {
							err = lim.Wait(ctx, sluice.Request{Model: "gpt-4o-mini", Input: 100, Priority: -1})
						}
						return err
					})
					r := newRace().wait(ctx, lim, 2, large)
					r.wg.Wait()
					if len(r.times) != 2 || r.times[0] > 1100*time.Millisecond || r.times[1] > 3200*time.Millisecond {
						t.Errorf("admitted at %v", r.times)
					}
				})
			})
		}
	}
}

// A queueModel is a simple model of a limiter with limits on calls in flight. It holds the calls in order of arrival.
type queueModel struct {
	limits []sluice.Limit
	mu     sync.Mutex
	calls  []*modelCall
}

type modelCall struct {
	sluice.Request
	cancel func()
	// Its goroutine sets granted, and the test then copies that to permit.
	granted, permit *sluice.Permit
}

// shares reports whether two calls draw on one meter of a limit.
func shares(limit sluice.Limit, a, b *modelCall) bool {
	return limit.Covers(a.Model) && limit.Covers(b.Model) && (!limit.PerUser || a.User == b.User)
}

// left returns the room that a limit has for a call.
func (m *queueModel) left(limit sluice.Limit, c *modelCall) int {
	left := limit.N
	for _, other := range m.calls {
		if other.permit != nil && shares(limit, c, other) {
			left--
		}
	}
	return left
}

// check wants no limit exceeded, and no call waiting although it fits. Since each call takes one slot, a call that
// fits never needs a limit that one ahead of it waits for.
func (m *queueModel) check(t *testing.T) {
	for _, c := range m.calls {
		least := slices.MinFunc(m.limits, func(a, b sluice.Limit) int { return m.left(a, c) - m.left(b, c) })
		if left := m.left(least, c); left < 0 || left > 0 && c.permit == nil {
			t.Fatalf("under %v, %+v has the permit %v and room for %d", m.limits, c.Request, c.permit != nil, left)
		}
	}
}

// checkOrder wants no call to have passed one that needs the same limits and was ahead of it.
func (m *queueModel) checkOrder(t *testing.T, admitted *modelCall) {
	for i, c := range m.calls {
		sameFlow := c.Model == admitted.Model && c.User == admitted.User && c.Priority == admitted.Priority
		wasAhead := c.Priority > admitted.Priority || sameFlow && i < slices.Index(m.calls, admitted)
		differs := func(limit sluice.Limit) bool { return limit.Covers(c.Model) && !shares(limit, c, admitted) }
		if c.permit == nil && wasAhead && !slices.ContainsFunc(m.limits, differs) {
			t.Fatalf("under %v, %+v passed %+v", m.limits, admitted.Request, c.Request)
		}
	}
}

func TestNoCallWaitsWhileItFitsAndNonePassesOneAhead(t *testing.T) {
	kinds := []string{"", "for a1", "for a*", "for *1", "per user", "per user for a*"}
	for seed := range uint64(100) {
		eachStore(t, func(t *testing.T, c sluice.Config) {
			rng := rand.New(rand.NewPCG(seed, 0))
			texts := []string{"100 concurrent"}
			for range 1 + rng.IntN(3) {
				texts = append(texts, fmt.Sprint(1+rng.IntN(3), " concurrent ", kinds[rng.IntN(len(kinds))]))
			}
			lim, m := open(t, c, texts...), &queueModel{limits: parse(t, texts...)}
			for range 60 {
				if len(m.calls) > 0 && rng.IntN(5) < 2 {
					m.end(rng.IntN(len(m.calls)))
				} else {
					model, user := []string{"a1", "a2", "b1", "b2"}[rng.IntN(4)], fmt.Sprint(rng.IntN(3))
					m.start(t.Context(), lim, sluice.Request{Model: model, User: user, Priority: rng.IntN(3)})
				}
				m.settle(t)
			}
		})
	}
}

func (m *queueModel) start(ctx context.Context, lim *sluice.Limiter, r sluice.Request) {
	ctx, cancel := context.WithCancel(ctx)
	call := &modelCall{Request: r, cancel: cancel}
	m.calls = append(m.calls, call)
	go func() {
		permit, _ := lim.Acquire(ctx, r)
		m.mu.Lock()
		defer m.mu.Unlock()
		call.granted = permit
	}()
}

func (m *queueModel) end(i int) {
	if m.calls[i].permit != nil {
		m.calls[i].permit.Release()
	}
	m.calls[i].cancel()
	m.calls = slices.Delete(m.calls, i, i+1)
}

// settle takes in the admissions that an event has led to, without letting time pass, and checks them.
func (m *queueModel) settle(t *testing.T) {
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	var admitted []*modelCall
	for _, c := range m.calls {
		if c.permit != c.granted {
			c.permit, admitted = c.granted, append(admitted, c)
		}
	}
	for _, c := range admitted {
		m.checkOrder(t, c)
	}
	m.check(t)
}
