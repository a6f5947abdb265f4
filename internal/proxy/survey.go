package proxy

import (
	"cmp"
	"time"

	"github.com/sluice/sluice"
)

// A survey is the state of the limiters now, under the monitor's bounded names.
type survey struct {
	loads  map[seriesKey]load
	limits []limitState
}

// A load is what a series has open now.
type load struct {
	waiting, inFlight int
	hold              sluice.Hold
}

func (l load) active() bool { return l != load{} }

// A limitKey identifies a limit while its size is being learned. The model is
// empty for a limit on the whole account.
type limitKey struct {
	seriesKey
	unit     sluice.Unit
	per      time.Duration
	source   sluice.Source
	declared sluice.Limit // a user may declare several that differ only in size
}

type limitState struct {
	limitKey
	sluice.LimitStatus
}

// capacity is the most that can be spent at once.
func (l limitState) capacity() float64 { return float64(max(1, cmp.Or(l.Limit.Burst, l.Limit.N))) }

func (l limitState) used() float64 {
	return min(max(0, l.capacity()-float64(l.Remaining)), l.capacity())
}

// surveyLocked leaves out the limits of accounts and models that have no series.
func (m *monitor) surveyLocked(snapshots []sluice.Snapshot) survey {
	now := survey{loads: map[seriesKey]load{}}
	for _, snapshot := range snapshots {
		for _, model := range snapshot.Models {
			if add := (load{model.Waiting, model.InFlight, model.Hold}); add.active() {
				key := m.trackLocked(snapshot.Account, model.Name)
				sum := now.loads[key]
				now.loads[key] = load{sum.waiting + add.waiting, sum.inFlight + add.inFlight, cmp.Or(sum.hold, add.hold)}
			}
		}
	}
	accounts := map[string]bool{}
	for key := range m.series {
		accounts[key.account] = true
	}
	seen := map[limitKey]bool{}
	for _, snapshot := range snapshots {
		for _, status := range snapshot.Limits {
			l := status.Limit
			key := limitKey{seriesKey: seriesKey{label(snapshot.Account), label(l.Model)}, unit: l.Unit, per: l.Per, source: status.Source}
			if status.Source == sluice.Declared {
				key.declared = l
			}
			if !seen[key] && (m.series[key.seriesKey] != nil || l.Model == "" && accounts[key.account]) {
				seen[key] = true
				now.limits = append(now.limits, limitState{key, status})
			}
		}
	}
	return now
}
