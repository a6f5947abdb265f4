package quota

import "slices"

const (
	// Lease is how long a member's permits outlive its last record.
	Lease = 5 * second
	// Heartbeat is how often a member that holds permits writes a record.
	Heartbeat = second

	// memberLife is how long a silent member's limits stay on record.
	memberLife = hour
	// maxStoreOutage is the longest silence of all members that is put down to the store.
	maxStoreOutage = 10 * minute
)

// A member is a limiter that uses the account.
type member struct {
	id   uint64
	name string
	// seq is the number of its last record, and heardAt that record's time.
	seq     uint64
	heardAt int64
	// leaseEnd is when its permits are taken back.
	leaseEnd int64
	// declared is set once its limits are known. Until then it is admitted nothing.
	declared bool
	// extended is set once its lease was prolonged, and lapsed once its permits were taken back.
	extended, lapsed bool

	// The rest describes it to people.
	open, waiting int64
	calls, tokens int64
	// model and priority are those of the last call that it asked for.
	model    string
	priority int64
}

func (m *member) count(calls, tokens int64) {
	m.calls += calls
	m.tokens = min(max(m.tokens+tokens, 0), forever)
}

// member returns the member with an id, which it adds if need be.
func (s *State) member(id uint64) *member {
	if s.recent == nil || s.recent.id != id {
		s.lookUp(id)
	}
	return s.recent
}

func (s *State) lookUp(id uint64) {
	s.recent = s.members[id]
	if s.recent == nil {
		s.recent = &member{id: id}
		s.members[id] = s.recent
	}
}

// Knows reports whether a member's limits are on record.
func (s *State) Knows(id uint64) bool { return s.members[id] != nil && s.members[id].declared }

// Waits reports whether a member's last record left it with waiting calls.
func (s *State) Waits(id uint64) bool { return s.members[id] != nil && s.members[id].waiting > 0 }

// HoldsPermits reports whether a member has open permits, which need its lease.
func (s *State) HoldsPermits(id uint64) bool { return s.members[id] != nil && s.members[id].open > 0 }

// expireLeases takes back the permits of members that have gone silent. Their
// charges stay, because the calls may have been made. Silence is the time since
// anyone's last record.
func (s *State) expireLeases(now, silence int64) {
	storeWasAway := silence > 2*Heartbeat && silence < maxStoreOutage
	var expired []uint64
	for id, m := range s.members {
		switch {
		case now < m.leaseEnd:
		case now > m.leaseEnd+memberLife:
			expired = append(expired, id)
		case m.lapsed:
		case storeWasAway && !m.extended && m.leaseEnd > now-silence:
			m.leaseEnd, m.extended = now+2*Heartbeat, true
		default:
			expired = append(expired, id)
		}
	}
	slices.Sort(expired)
	for _, id := range expired {
		if now > s.members[id].leaseEnd+memberLife {
			s.leave(now, id)
		} else {
			s.releaseAll(now, id)
		}
	}
}

func (s *State) releaseAll(now int64, id uint64) {
	s.members[id].lapsed = true
	for _, p := range s.permitsOf(id) {
		s.end(now, p, &End{How: Release})
	}
}

// permitsOf lists a member's open permits in an order that all replicas share.
func (s *State) permitsOf(member uint64) (ids []PermitID) {
	for id := range s.permits {
		if id.Member == member {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, PermitID.compare)
	return ids
}

// leave forgets a member. Its limits stay until their spend has expired.
func (s *State) leave(now int64, id uint64) {
	s.releaseAll(now, id)
	s.dropClaims(id)
	for _, d := range s.limits {
		d.drop(now, id)
	}
	delete(s.members, id)
	s.recent = nil
}
