package ledger

import (
	"cmp"
	"slices"
)

const (
	// Lease is how long a member's permits outlive its last record.
	Lease = 5 * second
	// Heartbeat is how often a member that holds permits writes a record.
	Heartbeat = second
	// Recheck is the longest that a member whose calls wait goes without asking again.
	Recheck = 250 * millisecond

	memberLife = hour
)

// A member is a limiter that shares the ledger.
type member struct {
	// Seq is the number of its last record, and Due when its lease ends.
	Seq uint64
	Due int64
	// Declared is set once its limits are known. Until then it is admitted nothing.
	Declared bool
	// Spared is set once its lease was prolonged, and Lapsed once its permits were taken back.
	Spared, Lapsed bool
}

// Knows reports whether a member's limits are on record.
func (l *Ledger) Knows(id uint64) bool { return l.Members[id] != nil && l.Members[id].Declared }

// expireLeases takes back the permits of members that have gone silent. Their
// charges stay, because the calls may have been made.
func (l *Ledger) expireLeases(now, silence int64) {
	var lapsed []uint64
	for id, m := range l.Members {
		switch {
		case now < m.Due:
		case now > m.Due+memberLife:
			lapsed = append(lapsed, id)
		case m.Lapsed:
		case !m.Spared && silence > 2*Heartbeat && silence < 10*minute && m.Due > now-silence:
			// Nobody was heard, so it may be the store that was away.
			m.Due, m.Spared = now+2*Heartbeat, true
		default:
			lapsed = append(lapsed, id)
		}
	}
	slices.Sort(lapsed)
	for _, id := range lapsed {
		if l.releaseAll(now, id); now > l.Members[id].Due+memberLife {
			l.leave(now, id)
		}
	}
}

func (l *Ledger) releaseAll(now int64, id uint64) {
	l.Members[id].Lapsed = true
	var open []Permit
	for p := range l.Flights {
		if p.Member == id {
			open = append(open, p)
		}
	}
	slices.SortFunc(open, func(a, b Permit) int { return cmp.Compare(a.ID, b.ID) })
	for _, p := range open {
		l.End(now, p, Release, Usage{})
	}
}

// leave forgets a member. Its quotas stay until their spend has expired.
func (l *Ledger) leave(now int64, id uint64) {
	l.releaseAll(now, id)
	delete(l.Members, id)
	for _, q := range l.Quotas {
		q.drop(now, id)
	}
	l.Claims = slices.DeleteFunc(l.Claims, func(c claim) bool { return c.Member == id })
}

// A claim is a member's first waiting call for a model. Claims make one queue
// of all members' queues.
type claim struct {
	Member   uint64
	Model    string
	Priority int64
	Cost     amounts
	// Wide is set if the call waits for a limit that all models share.
	Wide bool
	// Ready is when the member will ask again.
	Ready int64
}

// yield holds a call back for any claim of a higher priority, and returns what
// it must leave for earlier claims of its own priority.
func (l *Ledger) yield(now int64, member uint64, c *Call, h *Hold) (ahead amounts) {
	earlier := true
	for i := range l.Claims {
		switch other := &l.Claims[i]; {
		case other.Member == member:
			earlier = earlier && other.Model != c.Model
		case other.Model != c.Model && !other.Wide || now > other.Ready+Recheck:
		case other.Priority > c.Priority:
			h.add(max(other.Ready-now, 0)+5*millisecond, ModelScope, Yielding, Declared, &Limit{})
		case other.Priority == c.Priority && earlier:
			for unit, amount := range other.Cost {
				ahead[unit] += amount
			}
		}
	}
	return ahead
}

// claim keeps a refused call's place. An admitted call gives its place up, and
// those that follow it claim the last one.
func (l *Ledger) claim(now int64, member uint64, c *Call, h *Hold) {
	l.Claims = slices.DeleteFunc(l.Claims, func(other claim) bool { return now > other.Ready+Recheck })
	own := slices.IndexFunc(l.Claims, func(other claim) bool { return other.Member == member && other.Model == c.Model })
	wide := h.Scope == AccountScope
	switch {
	case h.Cause == NotHeld && own >= 0:
		wide = l.Claims[own].Wide
		if l.Claims, own = slices.Delete(l.Claims, own, own+1), -1; !c.Followed {
			return
		}
	case h.Cause == NotHeld, h.Cause == TooLarge, h.Scope == UserScope:
		return
	}
	_, cost := l.price(c)
	next := claim{member, c.Model, c.Priority, cost, wide, now + min(h.Retry, Recheck)}
	if own >= 0 {
		l.Claims[own] = next
	} else {
		l.Claims = append(l.Claims, next)
	}
}
