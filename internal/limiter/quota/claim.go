package quota

import "slices"

const (
	// Recheck is the longest that a member whose calls wait goes without asking again.
	Recheck = 250 * millisecond
	// claimGrace is how long a member may take to come for the room that it has claimed.
	claimGrace = 5 * millisecond
)

// A claim is a member's first waiting call for a model. Claims join the queues
// of all members into one.
type claim struct {
	member   uint64
	model    string
	priority int64
	cost     Amounts
	// allModels is set if the call waits for a limit that all models share.
	allModels bool
	// dueAt is when the member will ask again.
	dueAt int64
}

func (c *claim) expired(now int64) bool { return now > c.dueAt+Recheck }

// Ahead returns the cost of the calls of other members that have a call's
// priority and came before it.
func (s *State) Ahead(now int64, member uint64, c *Call) Amounts {
	var ignored Hold
	return s.yield(now, member, c, &ignored)
}

// yield holds a call back for any claim of a higher priority, and returns what
// it must leave for earlier claims of its own priority.
func (s *State) yield(now int64, member uint64, c *Call, h *Hold) (ahead Amounts) {
	earlier := true
	for i := range s.claims {
		other := &s.claims[i]
		switch {
		case other.member == member:
			earlier = earlier && other.model != c.Model
		case other.model != c.Model && !other.allModels, other.expired(now):
		case other.priority > c.Priority:
			h.Add(max(other.dueAt-now, 0)+claimGrace, Yielding, Declared, Limit{})
		case other.priority == c.Priority && earlier:
			for unit, amount := range other.cost {
				ahead[unit] = min(ahead[unit]+amount, forever)
			}
		}
	}
	return ahead
}

// keepPlace gives a call that is held its member's place, or a new one at the end.
func (s *State) keepPlace(now int64, member uint64, a *Admission, h *Hold) {
	own := s.findClaim(now, member, a.Call.Model)
	next := newClaim(member, a, h.Scope == AccountScope, now+min(h.Retry, Recheck))
	if own >= 0 {
		s.claims[own] = next
	} else {
		s.claims = append(s.claims, next)
	}
}

// givePlaceUp ends the claim of a call that was admitted. If more calls follow
// it, they take the last place.
func (s *State) givePlaceUp(now int64, member uint64, a *Admission) {
	own := s.findClaim(now, member, a.Call.Model)
	if own < 0 {
		return
	}
	allModels := s.claims[own].allModels
	s.claims = slices.Delete(s.claims, own, own+1)
	if a.Followed {
		s.claims = append(s.claims, newClaim(member, a, allModels, now))
	}
}

func newClaim(member uint64, a *Admission, allModels bool, dueAt int64) claim {
	var need demand
	need.set(&a.Call, &a.Terms)
	return claim{member, a.Call.Model, a.Call.Priority, need.cost, allModels, dueAt}
}

// findClaim drops the expired claims, and returns the index of a member's claim for a model, or -1.
func (s *State) findClaim(now int64, member uint64, model string) int {
	s.claims = slices.DeleteFunc(s.claims, func(c claim) bool { return c.expired(now) })
	return slices.IndexFunc(s.claims, func(c claim) bool { return c.member == member && c.model == model })
}

func (s *State) dropClaims(member uint64) {
	s.claims = slices.DeleteFunc(s.claims, func(c claim) bool { return c.member == member })
}
