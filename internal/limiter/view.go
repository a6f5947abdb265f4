package limiter

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/limiter/learn"
	"github.com/sluice/sluice/internal/limiter/quota"
)

// Delay says what would hold a call back if it were its turn.
func (l *Limiter) Delay(c quota.Call) (quota.Hold, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return quota.Hold{}, ErrClosed
	}
	c.Tier = l.tierLocked(c.Tier)
	if h := l.oversizeLocked(&c); h.Cause == quota.TooLarge {
		return h, nil
	}
	return l.holdLocked(&c), nil
}

// Remaining describes the declared limits that cover a call, which stands for all models if it names none.
func (l *Limiter) Remaining(ctx context.Context, c quota.Call) ([]quota.LimitStatus, error) {
	if err := l.Sync(ctx); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, ErrClosed
	}
	c.Tier = l.tierLocked(c.Tier)
	return slices.DeleteFunc(l.state.LimitsOf(l.stateNowLocked(), c.User), func(s quota.LimitStatus) bool {
		foreign := len(l.limits) > 0 && !slices.Contains(l.limits, s.Limit)
		if c.Model == "" {
			s.Limit.Model = ""
		}
		return foreign || !s.Limit.Covers(&c)
	}), nil
}

// A View is what a limiter knows at one moment.
type View struct {
	Waiting, InFlight int
	// Limits has the declared ones first.
	Limits  []quota.LimitStatus
	Models  []learn.ModelStatus
	Members []quota.MemberStatus
	// Self is this limiter's ID among the members.
	Self uint64
	// Groups has the oldest first.
	Groups []Group
}

// A Group is the waiting calls of one user for one model at one priority.
type Group struct {
	Count int
	// Call is the oldest, with the tier that its caller named. It has waited for so long, and now waits for Hold.
	Call   quota.Call
	Waited int64
	Hold   quota.Hold
	// IsFront is set if that call is the next of its model's.
	IsFront bool
}

// View does not block. With a store it shows what the limiter last heard, and asks for news.
func (l *Limiter) View() View {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refreshLocked()
	now := l.stateNowLocked()
	learned, models := l.learner.Status(now)
	return View{
		Waiting: l.waitingLocked(), InFlight: l.state.InFlight(), Limits: append(l.state.Limits(now), learned...),
		Models: models, Members: l.state.Members(now), Self: l.member, Groups: l.groupsLocked(),
	}
}

func (l *Limiter) groupsLocked() []Group {
	type key struct {
		model, user string
		priority    int64
	}
	now, groups := l.now(), map[key]Group{}
	add := func(t *ticket, count int) {
		k := key{t.Call.Model, t.Call.User, t.Call.Priority}
		g, found := groups[k]
		if !found {
			g = Group{Call: t.Call, Waited: now - t.arrivedAt, Hold: l.queuedHoldLocked(t)}
			g.Call.Tier, g.IsFront = t.tier, l.queue.Front(k.model) == &t.place
		}
		g.Count += count
		groups[k] = g
	}
	for _, t := range l.batch.tickets {
		add(t, 1)
	}
	for first, count := range l.queue.Flows() {
		add(first.Value, count)
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Waited, a.Waited), cmp.Compare(a.Call.User, b.Call.User))
	})
}
