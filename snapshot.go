package sluice

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// maxQueueStatuses is how many groups of waiting calls a snapshot lists.
const maxQueueStatuses = 20

// Delay says what limit or pause would refuse the call now, and for how long.
// It charges nothing and does not count calls that wait. With a store, it
// answers from what the limiter last heard.
func (l *Limiter) Delay(r Request) (Hold, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var call quota.Call
	if err := l.describeLocked(&r, &call); err != nil {
		return Hold{}, err
	}
	if err := l.oversizeLocked(&call); err != nil {
		return Hold{}, err
	}
	return fromHold(new(l.holdLocked(&call))), nil
}

// Remaining says what a user has left: it describes each declared limit that
// covers the request's User, Tier and Model, or any model if that is empty. It
// charges nothing. With a store it takes a round trip, and a limiter that has no
// limits of its own lists those of the others.
func (l *Limiter) Remaining(ctx context.Context, r Request) ([]LimitStatus, error) {
	if err := l.Sync(ctx); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	var call quota.Call
	if err := l.describeLocked(&r, &call); err != nil {
		return nil, err
	}
	statuses := slices.DeleteFunc(l.state.LimitsOf(l.stateNowLocked(), r.User), func(s quota.LimitStatus) bool {
		foreign := len(l.limits) > 0 && !slices.Contains(l.limits, s.Limit)
		if r.Model == "" {
			s.Limit.Model = ""
		}
		return foreign || !s.Limit.Covers(&call)
	})
	return appendStatuses([]LimitStatus{}, statuses), nil
}

// Snapshot describes the limits, who uses them and what holds calls back. With
// a store it does not block: it shows what the limiter last heard, and asks for
// news. Call [Limiter.Sync] first to see the latest.
func (l *Limiter) Snapshot() Snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refreshLocked()
	now := l.stateNowLocked()
	s := Snapshot{
		Account:  l.config.Account,
		Waiting:  l.waitingLocked(),
		InFlight: l.state.InFlight(),
		Queue:    []QueueStatus{},
	}
	learnedLimits, learnedModels := l.learner.Status(now)
	s.Limits = appendStatuses([]LimitStatus{}, append(l.state.Limits(now), learnedLimits...))
	s.Members = l.membersLocked(now, s.Limits)

	models := map[string]*ModelStatus{}
	for _, m := range learnedModels {
		models[m.Name] = &ModelStatus{
			Name: m.Name, Hold: fromHold(&m.Pause), MeanOutput: int(m.MeanOutput), Charging: fromCharging(m.Charging),
		}
	}
	l.describeWaitersLocked(&s, models)
	s.Models = make([]ModelStatus, 0, len(models))
	for _, name := range slices.Sorted(maps.Keys(models)) {
		models[name].InFlight = int(l.state.InFlightFor(name))
		s.Models = append(s.Models, *models[name])
	}
	return s
}

// A waitGroup is the waiting calls of one user for one model at one priority.
type waitGroup struct {
	oldest *ticket
	count  int
}

// waitGroupsLocked returns the groups, from the oldest to the newest.
func (l *Limiter) waitGroupsLocked() []waitGroup {
	type key struct {
		model, user string
		priority    int64
	}
	groups := map[key]waitGroup{}
	add := func(t *ticket, count int) {
		k := key{t.call.Model, t.call.User, t.call.Priority}
		groups[k] = waitGroup{cmp.Or(groups[k].oldest, t), groups[k].count + count}
	}
	if l.replica != nil {
		for _, t := range l.replica.asking {
			add(t, 1)
		}
	}
	for first, count := range l.queue.Flows() {
		add(first.Value, count)
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b waitGroup) int {
		x, y := a.oldest, b.oldest
		return cmp.Or(cmp.Compare(x.arrivedAt, y.arrivedAt), cmp.Compare(x.call.User, y.call.User))
	})
}

// describeWaitersLocked adds the waiting calls to a snapshot and to its models.
func (l *Limiter) describeWaitersLocked(s *Snapshot, models map[string]*ModelStatus) {
	now := l.now()
	for _, group := range l.waitGroupsLocked() {
		t := group.oldest
		waited := time.Duration(now - t.arrivedAt)
		s.OldestWait = max(s.OldestWait, waited)
		hold := fromHold(new(l.queuedHoldLocked(&t.call)))
		s.Queue = append(s.Queue, QueueStatus{
			Model: t.call.Model, User: t.call.User, Tier: t.tier, Priority: int(t.call.Priority),
			Waiting: group.count, OldestWait: waited, Hold: hold,
		})
		m := models[t.call.Model]
		if m == nil {
			m = &ModelStatus{Name: t.call.Model}
			models[m.Name] = m
		}
		if m.Waiting == 0 {
			first := t
			if front := l.queue.Front(m.Name); front != nil {
				first = front.Value
			}
			m.OldestWait, m.Hold = waited, fromHold(new(l.queuedHoldLocked(&first.call)))
		}
		m.Waiting += group.count
		m.addWait(WaitStatus{hold, group.count, waited})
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

func (l *Limiter) membersLocked(now int64, limits []LimitStatus) []MemberStatus {
	members := []MemberStatus{}
	for _, m := range l.state.Members(now) {
		status := MemberStatus{
			Name: m.Name, Self: m.ID == l.member, Model: m.Model, Priority: int(m.Priority),
			InFlight: int(m.InFlight), Waiting: int(m.Waiting), Calls: int(m.Calls), Tokens: int(m.Tokens),
			Idle: time.Duration(m.Idle),
		}
		if status.Self {
			status.Waiting, status.Idle = l.waitingLocked(), 0
		} else if m.Waiting > 0 {
			status.Hold = tightest(limits, m.Model, m.Claimed)
		}
		members = append(members, status)
	}
	return members
}
