package sluice

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/limiter"
	"github.com/sluice/sluice/internal/limiter/quota"
)

// maxQueueStatuses is how many groups of waiting calls a snapshot lists.
const maxQueueStatuses = 20

// Delay says what limit or pause would refuse the call now, and for how long.
// It charges nothing and does not count calls that wait. With a store, it
// answers from what the limiter last heard.
func (l *Limiter) Delay(r Request) (Hold, error) {
	if !r.valid() {
		return Hold{}, ErrBadRequest
	}
	h, err := l.core.Delay(l.toCall(&r))
	if err = cmp.Or(err, oversize(&h)); err != nil {
		return Hold{}, err
	}
	return fromHold(&h), nil
}

// Remaining says what a user has left: it describes each declared limit that
// covers the request's User, Tier and Model, or any model if that is empty. It
// charges nothing. With a store it takes a round trip, and a limiter that has no
// limits of its own lists those of the others.
func (l *Limiter) Remaining(ctx context.Context, r Request) ([]LimitStatus, error) {
	statuses, err := l.core.Remaining(ctx, l.toCall(&r))
	if err != nil {
		return nil, err
	}
	return fromStatuses(statuses), nil
}

// Snapshot describes the limits, who uses them and what holds calls back. With
// a store it does not block: it shows what the limiter last heard, and asks for
// news. Call [Limiter.Sync] first to see the latest.
func (l *Limiter) Snapshot() Snapshot {
	v := l.core.View()
	s := Snapshot{
		Account: l.account, Waiting: v.Waiting, InFlight: v.InFlight,
		Limits: fromStatuses(v.Limits), Models: []ModelStatus{}, Queue: []QueueStatus{},
	}
	s.Members = describeMembers(&v, s.Limits)
	models := map[string]*ModelStatus{}
	for _, m := range v.Models {
		models[m.Name] = &ModelStatus{
			Name: m.Name, InFlight: int(m.InFlight), Hold: fromHold(&m.Pause),
			MeanOutput: int(m.MeanOutput), Charging: fromCharging(m.Charging),
		}
	}
	s.addWaiters(v.Groups, models)
	for _, name := range slices.Sorted(maps.Keys(models)) {
		s.Models = append(s.Models, *models[name])
	}
	return s
}

// addWaiters adds the waiting calls to a snapshot and to its models.
func (s *Snapshot) addWaiters(groups []limiter.Group, models map[string]*ModelStatus) {
	for _, g := range groups {
		waited, hold := time.Duration(g.Waited), fromHold(&g.Hold)
		s.OldestWait = max(s.OldestWait, waited)
		s.Queue = append(s.Queue, QueueStatus{
			Model: g.Call.Model, User: g.Call.User, Tier: g.Call.Tier, Priority: int(g.Call.Priority),
			Waiting: g.Count, OldestWait: waited, Hold: hold,
		})
		m := models[g.Call.Model]
		if m == nil {
			m = &ModelStatus{Name: g.Call.Model}
			models[m.Name] = m
		}
		if m.Waiting == 0 || g.IsFront {
			m.Hold = hold
		}
		m.OldestWait = max(m.OldestWait, waited)
		m.Waiting += g.Count
		m.addWait(WaitStatus{hold, g.Count, waited})
	}
	slices.SortStableFunc(s.Queue, func(a, b QueueStatus) int { return cmp.Compare(b.Waiting, a.Waiting) })
	s.Queue = s.Queue[:min(len(s.Queue), maxQueueStatuses)]
	busiest := 0
	for _, name := range slices.Sorted(maps.Keys(models)) {
		if m := models[name]; m.Waiting > busiest && m.Hold.Cause != NotHeld {
			busiest, s.Hold = m.Waiting, m.Hold
		}
	}
}

// addWait is called for the oldest calls first.
func (m *ModelStatus) addWait(w WaitStatus) {
	i := slices.IndexFunc(m.Waits, func(other WaitStatus) bool {
		return other.Hold.Cause == w.Hold.Cause && other.Hold.Limit == w.Hold.Limit
	})
	if i < 0 {
		m.Waits = append(m.Waits, w)
	} else {
		m.Waits[i].Waiting += w.Waiting
		m.Waits[i].Hold.Wait = min(m.Waits[i].Hold.Wait, w.Hold.Wait)
	}
	slices.SortStableFunc(m.Waits, func(a, b WaitStatus) int { return cmp.Compare(b.Waiting, a.Waiting) })
}

// tightest names the limit that has room for the fewest calls of some cost, if it is nearly spent. The verdict on
// another limiter's call also rests on what only that limiter knows, such as the room that it leaves for others.
func tightest(limits []LimitStatus, model string, cost quota.Amounts) (hold Hold) {
	fewest := math.Inf(1)
	for _, l := range limits {
		need := int(cost[l.Limit.Unit])
		nearlySpent := l.Remaining < max(2*need, cmp.Or(l.Limit.Burst, l.Limit.N)/4)
		calls := float64(l.Remaining) / float64(need)
		if nearlySpent && calls < fewest && !l.Limit.PerUser && l.Limit.Covers(model) {
			fewest, hold = calls, Hold{Cause: AtLimit, Limit: l.Limit, Source: l.Source}
		}
	}
	return hold
}

func describeMembers(v *limiter.View, limits []LimitStatus) []MemberStatus {
	members := []MemberStatus{}
	for _, m := range v.Members {
		status := MemberStatus{
			Name: m.Name, Self: m.ID == v.Self, Model: m.Model, Priority: int(m.Priority),
			InFlight: int(m.InFlight), Waiting: int(m.Waiting), Calls: int(m.Calls), Tokens: int(m.Tokens),
			Idle: time.Duration(m.Idle),
		}
		if status.Self {
			status.Waiting, status.Idle = v.Waiting, 0
		} else if m.Waiting > 0 {
			status.Hold = tightest(limits, m.Model, m.Claimed)
		}
		members = append(members, status)
	}
	return members
}
