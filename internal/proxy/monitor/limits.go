package monitor

import (
	"cmp"
	"time"

	"github.com/sluice/sluice"
)

// A limitKey identifies a limit while its size is being learned. The model is empty for a limit on several.
type limitKey struct {
	seriesKey
	source sluice.Source
	name   string // is also its label in the metrics
}

// A limit is one that the page charts and the metrics report.
type limit struct {
	key    limitKey
	status sluice.LimitStatus

	Name     string        `json:"name"`
	Source   sluice.Source `json:"source"`
	PerUser  bool          `json:"per_user,omitempty"`
	Unit     string        `json:"unit"`
	Rate     float64       `json:"rate,omitempty"` // a second
	Used     int           `json:"used"`
	Capacity int           `json:"capacity"` // the most that can be spent at once
	History  history[int]  `json:"history,omitempty"`
}

// limitsLocked returns the limits of the accounts and models that have a series.
func (m *Monitor) limitsLocked(snapshots []sluice.Snapshot) (limits []limit) {
	shown, seen := map[seriesKey]bool{}, map[limitKey]bool{}
	for key := range m.series {
		shown[key], shown[seriesKey{account: key.account}] = true, true
	}
	for _, snapshot := range snapshots {
		for _, status := range snapshot.Limits {
			if key := keyOfLimit(snapshot.Account, status); shown[key.seriesKey] && !seen[key] {
				seen[key] = true
				limits = append(limits, newLimit(key, status, m.limitUse[key]))
			}
		}
	}
	return limits
}

func keyOfLimit(account string, status sluice.LimitStatus) limitKey {
	l := status.Limit
	key := limitKey{seriesKey{label(account), label(l.Model)}, status.Source, l.Unit.String()}
	switch {
	case status.Source == sluice.Declared && isPattern(l.Model):
		key.model, key.name = "", l.String()
	case status.Source == sluice.Declared:
		l.Model = ""
		key.name = l.String()
	case l.Per > 0:
		key.name += "/" + l.Per.String()
	}
	return key
}

func newLimit(key limitKey, status sluice.LimitStatus, use history[int]) limit {
	l := status.Limit
	capacity := max(1, cmp.Or(l.Burst, l.N))
	shown := limit{
		key: key, status: status, Name: describe(l), Source: status.Source, PerUser: l.PerUser, Unit: l.Unit.String(),
		Used: min(max(0, capacity-status.Remaining), capacity), Capacity: capacity, History: use,
	}
	// A longer quota is meant to be spent in bursts, and a pattern's traffic is not counted apart.
	if l.Per > 0 && l.Per <= time.Minute && !isPattern(l.Model) {
		shown.Rate = float64(l.N) / l.Per.Seconds()
	}
	return shown
}
