package quota

import (
	"maps"
	"slices"
)

// A State holds one account. Times must be positive.
type State struct {
	now    int64
	limits []*declared
	// serial numbers permits in the order of their admission.
	serial  uint64
	permits map[PermitID]*permit
	models  map[string]*model
	members map[uint64]*member
	claims  []claim
	sweepAt int64

	// The rest is this process's own, and has no part in a decision.
	observer Observer
	self     uint64
	// recent is the member that was last looked up.
	recent *member
}

// An Observer hears, in the order of the log, what becomes of every member's
// adaptive calls. Package learn has the one that limiters use.
type Observer interface {
	Admitted(now int64, id PermitID, c *Call, own bool)
	Sent(now int64, id PermitID)
	Reported(now int64, id PermitID, f *Feedback)
	Ended(now int64, id PermitID, how Ending, u Usage)
	// Pause tells of a wait that the provider asked for in a report which the observer missed.
	Pause(now int64, model string, until int64)
	Forget()
}

type nobody struct{}

func (nobody) Admitted(int64, PermitID, *Call, bool) {}
func (nobody) Sent(int64, PermitID)                  {}
func (nobody) Reported(int64, PermitID, *Feedback)   {}
func (nobody) Ended(int64, PermitID, Ending, Usage)  {}
func (nobody) Pause(int64, string, int64)            {}
func (nobody) Forget()                               {}

// New returns a state with no limits and no spend.
func New() *State {
	return &State{
		permits:  map[PermitID]*permit{},
		models:   map[string]*model{},
		members:  map[uint64]*member{},
		observer: nobody{},
	}
}

// Observe sends later events to an observer, which belongs to the member self.
func (s *State) Observe(o Observer, self uint64) { s.observer, s.self = o, self }

// CatchUp tells the observer what it must know if it followed an older state
// and missed the records since: which permits have ended, and which pauses hold.
func (s *State) CatchUp(older *State) {
	for _, id := range slices.SortedFunc(maps.Keys(older.permits), PermitID.compare) {
		if older.permits[id].call.Adaptive && s.permits[id] == nil {
			s.observer.Ended(s.now, id, Release, Usage{})
		}
	}
	for name, m := range s.models {
		known := older.models[name]
		if m.pausedUntil > s.now && (known == nil || known.pausedUntil < m.pausedUntil) {
			s.observer.Pause(s.now, name, m.pausedUntil)
		}
	}
}

// Now returns the time of the latest change.
func (s *State) Now() int64 { return s.now }

// tick keeps time from running backwards.
func (s *State) tick(now int64) int64 {
	s.now = max(s.now, now)
	return s.now
}

// sweep drops, once a minute, what can no longer affect a decision.
func (s *State) sweep(now int64) {
	if now < s.sweepAt {
		return
	}
	s.sweepAt = now + minute
	s.limits = slices.DeleteFunc(s.limits, func(d *declared) bool {
		return len(d.members) == 0 && now > d.leftAt+d.memory()
	})
	maps.DeleteFunc(s.models, func(_ string, m *model) bool {
		return m.totals[InFlight] == 0 && now > max(m.usedAt, m.pausedUntil)+modelLife
	})
}

// Keep returns how long a store must keep an account for a member with these limits.
func Keep(limits []Limit) int64 {
	keep := maxPause + modelLife
	for i := range limits {
		keep = max(keep, limits[i].memory())
	}
	return keep
}
