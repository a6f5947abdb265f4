package learn

import (
	"maps"
	"math"
	"slices"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// A tally compares what a limit has offered with what was spent. Room is what was free at Since.
type tally struct {
	Since       int64
	Room, Spent float64
}

// A ModelStatus describes what is known of a model.
type ModelStatus struct {
	Name                 string
	InFlight, MeanOutput int64
	Pause                quota.Hold
	Charging             quota.Charging
}

// Status describes the learned limits and the models, in the order of the models' names.
func (l *Learner) Status(now int64) (limits []quota.LimitStatus, models []ModelStatus) {
	now = max(now, l.Now)
	for _, name := range slices.Sorted(maps.Keys(l.Models)) {
		m := l.Models[name]
		s := ModelStatus{Name: name, MeanOutput: int64(math.Round(m.Estimate.Output.Value)), Charging: m.Charging}
		s.InFlight = m.Open
		m.Pause.advise(now, &query{}, &s.Pause)
		models = append(models, s)
		for _, learned := range m.Limits {
			limits = append(limits, learned.status(now, name))
		}
		if m.Pace.Goal > 0 {
			wait, _ := m.Pace.advise(now)
			share := float64(m.History.since(now-second-m.Pace.interval())) / (m.Pace.Rate + 1)
			s := quota.LimitStatus{Limit: m.Pace.describe(name), Source: quota.Probed, Reset: wait, Share: min(share, 1)}
			if wait == 0 {
				s.Remaining = 1
			}
			limits = append(limits, s)
		}
		if n := m.Slots.N; n > 0 {
			limits = append(limits, quota.LimitStatus{
				Limit: m.Slots.describe(name), Source: m.Slots.Source,
				Remaining: max(n-m.Open, 0), Share: min(float64(m.Open)/float64(n), 1),
			})
		}
	}
	return limits, models
}

func (l *limit) status(now int64, model string) quota.LimitStatus {
	h := *l.best()
	h.advance(now)
	room := max(h.N-h.used(), 0)
	s := quota.LimitStatus{Limit: l.describe(model), Source: l.Source, Remaining: int64(room + epsilon)}
	s.Reset = h.wait(min(float64(s.Remaining+1), h.N))
	// What was offered has been spent, is still there, or has lapsed unused.
	periods := float64(now-l.Tally.Since) / float64(h.Per)
	if h.hasLog() {
		periods = math.Floor(periods)
	}
	offered := l.Tally.Room + h.N*periods
	s.Share = min((l.Tally.Spent+h.Held)/max(offered, 1), 1)
	if offered < h.N { // Others have used most of it, and that counts as spent.
		s.Share = max(s.Share, 1-room/h.N)
	}
	return s
}
