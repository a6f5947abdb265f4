package ledger

import (
	"maps"
	"slices"
)

// A quota is a declared limit and its spend. It counts the calls of every
// member, and holds back only those who declared it.
type quota struct {
	Limit   Limit
	Members []uint64
	// Left is when the last member left.
	Left int64
	// Born is the serial of the last permit that it did not count.
	Born  uint64
	Meter meter
	Tally tally

	Users map[string]*meter
	// Users are swept when there are SweepSize of them, or at SweepAt.
	SweepSize int
	SweepAt   int64
}

func (q *quota) scope() Scope {
	switch {
	case q.Limit.PerUser:
		return UserScope
	case q.Limit.Model != "":
		return ModelScope
	}
	return AccountScope
}

// peek returns the user's meter, advanced to now, and does not create one.
func (q *quota) peek(now int64, user string) *meter {
	m := &q.Meter // of a per-user quota, it stays new
	if q.Limit.PerUser {
		if own := q.Users[user]; own != nil {
			m = own
		}
	}
	m.advance(&q.Limit.Rate, now)
	return m
}

// meter returns the user's meter, advanced to now, to be changed.
func (q *quota) meter(now int64, user string) *meter {
	if q.Limit.PerUser && q.Users[user] == nil {
		if len(q.Users) >= q.SweepSize || now >= q.SweepAt {
			q.sweep(now)
		}
		q.Users[user] = new(meter)
	}
	return q.peek(now, user)
}

// sweep forgets the users to whom that gives nothing.
func (q *quota) sweep(now int64) {
	before := len(q.Users)
	maps.DeleteFunc(q.Users, func(_ string, m *meter) bool {
		m.advance(&q.Limit.Rate, now)
		return m.idle()
	})
	if len(q.Users) <= before/4 { // a map never shrinks by itself
		q.Users = maps.Collect(maps.All(q.Users))
	}
	q.SweepSize = max(2*len(q.Users), 1024)
	q.SweepAt = now + max(q.Limit.memory(), minute)
}

// Declare replaces the limits that a member obeys. A new limit starts from the
// spend of the one most like it, so a change never gives a free burst.
func (l *Ledger) Declare(now int64, member uint64, limits []Limit) {
	now = l.tick(now)
	replaced := func(q *quota) bool { return slices.Contains(q.Members, member) && !slices.Contains(limits, q.Limit) }
	for _, limit := range limits {
		i := slices.IndexFunc(l.Quotas, func(q *quota) bool { return q.Limit == limit })
		if i < 0 {
			i, l.Quotas = len(l.Quotas), append(l.Quotas, l.newQuota(now, limit, replaced))
		}
		if q := l.Quotas[i]; !slices.Contains(q.Members, member) {
			q.Members = append(q.Members, member)
			q.Tally.restart(now, q.peek(now, "").room(&limit.Rate))
		}
	}
	l.Quotas = slices.DeleteFunc(l.Quotas, func(q *quota) bool {
		return !slices.Contains(limits, q.Limit) && q.drop(now, member)
	})
}

// drop removes a member, and reports whether that left the quota with none.
func (q *quota) drop(now int64, member uint64) bool {
	i := slices.Index(q.Members, member)
	if i < 0 {
		return false
	}
	q.Members, q.Left = slices.Delete(q.Members, i, i+1), now
	return len(q.Members) == 0
}

func (l *Ledger) newQuota(now int64, limit Limit, replaced func(*quota) bool) *quota {
	q := &quota{Limit: limit, Born: l.Serial}
	if like := l.mostLike(limit, replaced); like != nil {
		q.Born = like.Born
		q.Users = make(map[string]*meter, len(like.Users))
		for user, m := range like.Users {
			if m.advance(&like.Limit.Rate, now); !m.idle() {
				q.Users[user] = new(m.convert(&like.Limit.Rate, &limit.Rate, now, replaced(like)))
			}
		}
		if !limit.PerUser {
			q.Meter = like.Meter.convert(&like.Limit.Rate, &limit.Rate, now, replaced(like))
		}
	} else if limit.Unit == InFlight {
		q.Born = 0
		for _, f := range l.Flights {
			if q.Limit.covers(f.Call.Model) {
				q.meter(now, f.Call.User).Open++
			}
		}
	}
	return q
}

// mostLike finds the quota that counts the same calls over the nearest period.
// Unless it is being replaced, it must have the same period.
func (l *Ledger) mostLike(limit Limit, replaced func(*quota) bool) (best *quota) {
	distance := func(q *quota) float64 {
		a, b := float64(q.Limit.Per+1), float64(limit.Per+1)
		return max(a/b, b/a)
	}
	for _, q := range l.Quotas {
		same := q.Limit.Unit == limit.Unit && q.Limit.Model == limit.Model && q.Limit.PerUser == limit.PerUser
		if same && (replaced(q) || q.Limit.Per == limit.Per) && (best == nil || distance(q) < distance(best)) {
			best = q
		}
	}
	return best
}
