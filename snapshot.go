package sluice

import (
	"cmp"
	"context"
	"maps"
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
		Members:  l.membersLocked(now),
		Queue:    []QueueStatus{},
	}
	learnedLimits, learnedModels := l.learner.Status(now)
	s.Limits = appendStatuses([]LimitStatus{}, append(l.state.Limits(now), learnedLimits...))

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
		if len(s.Queue) < maxQueueStatuses {
			s.Queue = append(s.Queue, QueueStatus{
				Model: t.call.Model, User: t.call.User, Tier: t.tier, Priority: int(t.call.Priority),
				Waiting: group.count, OldestWait: waited, Hold: fromHold(new(l.queuedHoldLocked(&t.call))),
			})
		}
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
	}
	busiest := 0
	for _, name := range slices.Sorted(maps.Keys(models)) {
		if m := models[name]; m.Waiting > busiest && m.Hold.Cause != NotHeld {
			busiest, s.Hold = m.Waiting, m.Hold
		}
	}
}

func (l *Limiter) membersLocked(now int64) []MemberStatus {
	members := []MemberStatus{}
	for _, m := range l.state.Members(now) {
		status := MemberStatus{
			Name: m.Name, Self: m.ID == l.member, Model: m.Model, Priority: int(m.Priority),
			InFlight: int(m.InFlight), Waiting: int(m.Waiting), Calls: int(m.Calls), Tokens: int(m.Tokens),
			Idle: time.Duration(m.Idle),
		}
		if status.Self {
			status.Waiting, status.Idle = l.waitingLocked(), 0
		}
		members = append(members, status)
	}
	return members
}
