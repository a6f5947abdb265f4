package quota

import (
	"cmp"
	"slices"
)

// recentMember is how long a member that has gone quiet is still listed.
const recentMember = minute

// A LimitStatus describes a limit at one moment.
type LimitStatus struct {
	Limit     Limit
	Source    Source
	Remaining int64
	// Reset is the time until Remaining next grows. It is zero if nothing is
	// spent, or if only the end of a permit frees any.
	Reset int64
	// Share is the part, from 0 to 1, of what the limit has offered that was spent.
	Share float64
}

// A tally compares what a limit has offered since a member last joined it with
// what was spent. It starts with the spend at that time, so that a limit which
// was used up earlier does not seem unused.
type tally struct{ since, spent int64 }

func (t *tally) add(amount int64) { t.spent = min(max(t.spent+amount, 0), forever) }

func (t *tally) share(r *Rate, now int64) float64 {
	periods := float64(now-t.since) / float64(r.Per)
	if r.isWindow() {
		periods = float64((now - t.since) / r.Per)
	}
	return float64(t.spent) / (float64(r.Capacity()) + float64(r.N)*periods)
}

func (d *declared) status(now int64, user string, s *LimitStatus) {
	m := d.find(user).advanced(&d.Rate, now)
	used, capacity := m.used(&d.Rate), d.Capacity()
	s.Limit, s.Remaining = d.Limit, max(capacity-used, 0)
	if used > 0 {
		s.Reset = max(m.wait(&d.Rate, now, s.Remaining+1), 0)
	}
	if d.PerUser || d.Unit == InFlight {
		s.Share = min(float64(used)/float64(capacity), 1)
	} else {
		s.Share = min(d.tally.share(&d.Rate, now), 1)
	}
}

// Limits describes every declared limit. A per-user limit is shown as a new user finds it.
func (s *State) Limits(now int64) []LimitStatus {
	list := make([]LimitStatus, len(s.limits))
	for i, d := range s.limits {
		shared := declared{Limit: d.Limit, meter: d.meter, tally: d.tally}
		shared.status(max(now, s.now), "", &list[i])
	}
	return list
}

// DescribeLimitsFor describes each of a member's declared limits that cover a call, as its user finds them.
func (s *State) DescribeLimitsFor(now int64, member uint64, c *Call, describe func(LimitStatus)) {
	for _, d := range s.limits {
		if d.Covers(c) && d.binds(member) {
			var status LimitStatus
			d.status(max(now, s.now), c.User, &status)
			describe(status)
		}
	}
}

// LimitsOf describes every declared limit as a user finds it.
func (s *State) LimitsOf(now int64, user string) []LimitStatus {
	list := make([]LimitStatus, len(s.limits))
	for i, d := range s.limits {
		d.status(max(now, s.now), user, &list[i])
	}
	return list
}

// InFlight counts the open permits.
func (s *State) InFlight() int { return len(s.permits) }

// A MemberStatus describes a member. Package sluice documents the fields.
type MemberStatus struct {
	ID                uint64
	Name, Model       string
	Priority          int64
	InFlight, Waiting int64
	Calls, Tokens     int64
	Idle              int64
	// Claimed is the cost of its first waiting call for Model.
	Claimed Amounts
}

// Members describes the observer's own member and those that were heard of lately, by name.
func (s *State) Members(now int64) (list []MemberStatus) {
	held := map[uint64]int64{}
	for id, p := range s.permits {
		held[id.Member] += p.cost[Tokens]
	}
	for _, m := range s.members {
		idle := max(now-m.heardAt, 0)
		if idle > recentMember && m.id != s.self {
			continue
		}
		status := MemberStatus{
			ID: m.id, Name: m.name, Model: m.model, Priority: m.priority,
			InFlight: m.open, Calls: m.calls, Tokens: max(0, m.tokens-held[m.id]), Idle: idle,
		}
		if idle < Lease {
			status.Waiting = m.waiting
		}
		for _, c := range s.claims {
			if c.member == m.id && c.model == m.model {
				status.Claimed = c.cost
			}
		}
		list = append(list, status)
	}
	slices.SortFunc(list, func(a, b MemberStatus) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return list
}

// Weight returns a call's cost for fair queuing: the longest time that a limit
// which all users share takes to earn it back.
func (s *State) Weight(c *Call, t *Terms) (weight float64) {
	var need demand
	need.set(c, t)
	for _, d := range s.limits {
		if d.Covers(c) && !d.PerUser {
			weight = max(weight, float64(need.cost[d.Unit])*float64(d.Per)/float64(d.N))
		}
	}
	return weight
}
