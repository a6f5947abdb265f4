package monitor

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice"
)

// A load is what the limiter says of a model.
type load struct {
	// waits has the largest first. If no call waits, it may have a pause or a spent limit that a new one would meet.
	waits      []sluice.WaitStatus
	Waiting    int           `json:"waiting"`
	OldestWait time.Duration `json:"oldest_wait_ns"`
	InFlight   int           `json:"in_flight"` // of all who share the store
	// usedElsewhere is set if another process has called the model lately.
	usedElsewhere bool
}

// hold is what most calls wait for.
func (l load) hold() sluice.Hold {
	if len(l.waits) == 0 {
		return sluice.Hold{}
	}
	return l.waits[0].Hold
}

// meet notes what a new call would wait for, if no call waits and nothing is known to last longer.
func (l *load) meet(hold sluice.Hold) {
	if l.Waiting == 0 && hold.Wait > l.hold().Wait {
		l.waits = []sluice.WaitStatus{{Hold: hold}}
	}
}

// snapshots reads the accounts that have open calls, and so many of those that were used lately.
func (m *Monitor) snapshots(mostIdle int, usedWithin time.Duration) (snapshots []sluice.Snapshot) {
	readers := map[string]func() sluice.Snapshot{}
	m.mu.Lock()
	all := slices.SortedFunc(maps.Values(m.series), func(a, b *series) int { return b.lastUsed.Compare(a.lastUsed) })
	for _, s := range all {
		if s.snapshot != nil && readers[s.account] == nil && len(readers) < mostIdle && time.Since(s.lastUsed) <= usedWithin {
			readers[s.account] = s.snapshot
		}
	}
	for _, s := range all {
		for c := range s.open {
			readers[c.account] = c.snapshot
		}
	}
	m.mu.Unlock()
	for _, read := range readers {
		snapshots = append(snapshots, read())
	}
	return snapshots
}

func (m *Monitor) setLoadsLocked(now time.Time, snapshots []sluice.Snapshot) {
	for _, s := range m.series {
		s.load = load{}
	}
	for _, snapshot := range snapshots {
		for _, model := range snapshot.Models {
			elsewhere := slices.ContainsFunc(snapshot.Members, func(member sluice.MemberStatus) bool {
				return !member.Self && member.Model == model.Name
			})
			if !elsewhere && model.Waiting == 0 && model.InFlight == 0 && model.Hold.Cause == sluice.NotHeld {
				continue
			}
			s := m.seriesLocked(snapshot.Account, model.Name)
			if elsewhere || s.lastUsed.IsZero() {
				s.lastUsed = now
			}
			s.usedElsewhere = elsewhere
			s.waits = append(s.waits, model.Waits...)
			s.Waiting += model.Waiting
			s.OldestWait = max(s.OldestWait, model.OldestWait)
			s.InFlight += model.InFlight
			s.meet(model.Hold)
		}
	}
}

// setSpentLocked marks the series that a spent limit covers. After a restart there may be none, so it starts one.
func (m *Monitor) setSpentLocked(now time.Time, snapshots []sluice.Snapshot, routes []Route) {
	for _, snapshot := range snapshots {
		for _, l := range snapshot.Limits {
			hold := sluice.Hold{Cause: sluice.AtLimit, Limit: l.Limit, Source: l.Source, Wait: l.Reset}
			if l.Remaining > 0 || !blocks(hold) || !binds(l, snapshot.Account, routes) {
				continue
			}
			covered := slices.DeleteFunc(slices.Collect(maps.Values(m.series)), func(s *series) bool {
				return s.account != label(snapshot.Account) || !l.Limit.Covers(s.model)
			})
			if len(covered) == 0 {
				covered = append(covered, m.seriesLocked(snapshot.Account, cmp.Or(l.Limit.Model, "*")))
				covered[0].lastUsed = now
			}
			for _, s := range covered {
				s.meet(hold)
			}
		}
	}
}

// binds reports whether a limit surely holds this proxy's calls. A probed one may be on trial, and a declared one may
// be another process's.
func binds(l sluice.LimitStatus, account string, routes []Route) bool {
	declares := func(r Route) bool { return r.Host == hostOf(account) && slices.Contains(r.Limits, l.Limit) }
	return l.Source == sluice.FromHeaders || l.Source == sluice.FromRefusal || slices.ContainsFunc(routes, declares)
}
