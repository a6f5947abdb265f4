package quota

import (
	"slices"
)

// minUsersToSweep is how many users a limit keeps before it looks for idle ones.
const minUsersToSweep = 1024

// A declared is a declared limit and its spend. It counts the calls of every
// member, and holds back only the members that declared it.
type declared struct {
	Limit
	members []uint64
	// leftAt is when the last member left.
	leftAt int64
	// countsAfter is the serial of the last permit that it did not count.
	countsAfter uint64
	// meter is the spend of all. For a per-user limit it stays empty, and stands for any new user.
	meter meter
	tally tally

	users userTable
	// Idle users are dropped when there are sweepSize users, or at sweepAt.
	sweepSize int
	sweepAt   int64
	// recent is the meter of recentUser. One decision looks a user up several times.
	recentUser string
	recent     *meter
	// chosen is the meter for the call that is being admitted.
	chosen *meter
}

func (d *declared) binds(member uint64) bool { return slices.Contains(d.members, member) }

// find returns the meter that a user's calls are checked against, and creates none.
func (d *declared) find(user string) *meter {
	if !d.PerUser {
		return &d.meter
	}
	return d.findUser(user)
}

func (d *declared) findUser(user string) *meter {
	if d.recent == nil || user != d.recentUser {
		d.recentUser, d.recent = user, d.users.find(user)
	}
	if d.recent == nil {
		return &d.meter
	}
	return d.recent
}

// meterOf returns the meter that a user's calls are charged to, advanced to now.
func (d *declared) meterOf(now int64, user string) *meter {
	m := d.find(user)
	if d.PerUser && m == &d.meter {
		m = d.addUser(now, user)
	}
	m.advance(&d.Rate, now)
	return m
}

func (d *declared) addUser(now int64, user string) *meter {
	if len(d.users.list) >= d.sweepSize || now >= d.sweepAt {
		d.sweepUsers(now)
	}
	d.recentUser, d.recent = user, d.users.add(user, meter{})
	return d.recent
}

// sweepUsers forgets the users who would gain nothing by being forgotten.
func (d *declared) sweepUsers(now int64) {
	for i := range d.users.list {
		d.users.list[i].meter.advance(&d.Rate, now)
	}
	d.users.dropIdle()
	d.sweepSize = max(2*len(d.users.list), minUsersToSweep)
	d.sweepAt = now + max(d.memory(), minute)
}

// drop removes a member, and reports whether that left the limit with none.
func (d *declared) drop(now int64, member uint64) bool {
	i := slices.Index(d.members, member)
	if i < 0 {
		return false
	}
	d.members = slices.Delete(d.members, i, i+1)
	d.leftAt = now
	return len(d.members) == 0
}

// counted reports whether a permit was charged to the limit.
func (d *declared) counted(p *permit) bool { return p.serial > d.countsAfter && d.Covers(&p.call) }

// Declare names a member and replaces the limits that it obeys. A new limit
// starts from the spend of the one most like it, so a change gives no free burst.
func (s *State) Declare(now int64, id uint64, name string, limits []Limit) {
	now = s.tick(now)
	m := s.member(id)
	m.name, m.declared = name, true
	replaced := func(d *declared) bool { return d.binds(id) && !slices.Contains(limits, d.Limit) }
	for _, limit := range limits {
		d := s.findLimit(limit)
		if d == nil {
			d = s.newLimit(now, limit, replaced)
			s.limits = append(s.limits, d)
		}
		if !d.binds(id) {
			d.members = append(d.members, id)
			d.meter.advance(&d.Rate, now)
			d.tally = tally{since: now, spent: d.meter.used(&d.Rate)}
		}
	}
	s.limits = slices.DeleteFunc(s.limits, func(d *declared) bool { return replaced(d) && d.drop(now, id) })
}

func (s *State) findLimit(limit Limit) *declared {
	for _, d := range s.limits {
		if d.Limit == limit {
			return d
		}
	}
	return nil
}

func (s *State) newLimit(now int64, limit Limit, replaced func(*declared) bool) *declared {
	d := &declared{Limit: limit, countsAfter: s.serial}
	if limit.Unit == InFlight {
		d.countsAfter = 0
	} else if like := s.mostLike(limit, replaced); like != nil {
		d.inherit(now, like, replaced(like))
	}
	s.countOpen(d)
	return d
}

func (d *declared) inherit(now int64, from *declared, replaces bool) {
	d.countsAfter = from.countsAfter
	if !d.PerUser {
		from.meter.advance(&from.Rate, now)
		d.meter = from.meter.convert(&from.Rate, &d.Rate, now, replaces)
		return
	}
	for i := range from.users.list {
		u := &from.users.list[i]
		u.meter.advance(&from.Rate, now)
		if !u.meter.idle() {
			d.users.add(u.name, u.meter.convert(&from.Rate, &d.Rate, now, replaces))
		}
	}
}

// countOpen tells the meters of a new or restored limit of their open permits.
func (s *State) countOpen(d *declared) {
	for _, p := range s.permits {
		if !d.counted(p) {
			continue
		}
		m := &d.meter
		if d.PerUser {
			m = d.users.find(p.call.User)
		}
		if m == nil {
			m = d.users.add(p.call.User, meter{})
		}
		m.open++
	}
}

// mostLike finds the limit that counts the same calls over the nearest period.
// Unless it is being replaced, it must have the same period and tier.
func (s *State) mostLike(limit Limit, replaced func(*declared) bool) (best *declared) {
	// nearer compares the ratios of two periods to the limit's, by cross-multiplying.
	nearer := func(a, b int64) bool {
		left := mul(max(a, limit.Per), min(b, limit.Per))
		right := mul(max(b, limit.Per), min(a, limit.Per))
		return left.less(right)
	}
	for _, d := range s.limits {
		if d.Unit != limit.Unit || d.Model != limit.Model || d.PerUser != limit.PerUser {
			continue
		}
		tiersOverlap := d.Tier == limit.Tier || d.Tier == "" || limit.Tier == ""
		alike := d.Per == limit.Per && d.Tier == limit.Tier || replaced(d) && tiersOverlap
		if alike && (best == nil || nearer(d.Per, best.Per)) {
			best = d
		}
	}
	return best
}
