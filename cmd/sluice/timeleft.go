package main

import (
	"math"
	"sort"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/job"
)

// longestEstimate bounds the time left, far above what anyone would wait.
const longestEstimate = 1e9 * time.Second

// leastTimeLeft returns how long the known limits need to let the rest of a job through, if each row takes what the
// finished ones took. The recent rate cannot tell: it includes bursts, which do not come again.
func leastTimeLeft(p job.Progress) time.Duration {
	done := p.Planned - p.Left
	if done == 0 || len(p.Batches) > 0 {
		return 0
	}
	perRow := func(amount int) float64 { return float64(amount) / float64(done) }
	input := p.InputTokens - p.CachedTokens // Some providers do not count what they have cached.
	rowTakes := map[sluice.Unit]float64{
		sluice.Requests: perRow(p.Answers), sluice.Tokens: perRow(input + p.OutputTokens),
		sluice.InputTokens: perRow(input), sluice.OutputTokens: perRow(p.OutputTokens),
	}
	// The calls in flight have been admitted already.
	waiting := float64(p.Left) - float64(p.InFlight*done)/float64(max(p.Answers, 1))
	least := sort.Search(int(longestEstimate/time.Second), func(seconds int) bool {
		rows := 0.0
		for _, t := range p.Targets {
			if t.Stopped == "" && (!t.Fallback || t.Answers > 0) {
				rows += rowsWithin(t.Limits, rowTakes, time.Duration(seconds)*time.Second)
			}
		}
		return rows >= waiting
	})
	return time.Duration(least) * time.Second
}

// rowsWithin returns the most rows that some limits let through in a time.
func rowsWithin(limits []sluice.LimitStatus, rowTakes map[sluice.Unit]float64, d time.Duration) float64 {
	rows := math.Inf(1)
	for _, l := range limits {
		takes := rowTakes[l.Limit.Unit]
		if takes <= 0 {
			continue
		}
		periods := d.Seconds() / l.Limit.Per.Seconds()
		if l.Limit.Burst == 0 { // At best, a window gives everything back at its reset, and again after each period.
			periods = max(0, math.Floor((d-l.Reset).Seconds()/l.Limit.Per.Seconds())+1)
		}
		rows = min(rows, (float64(l.Remaining)+periods*float64(l.Limit.N))/takes)
	}
	return rows
}
