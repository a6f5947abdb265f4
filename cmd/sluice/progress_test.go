package main

import (
	"regexp"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job"
)

func TestAStalledJobShowsItsSilenceAndNoTimeLeft(t *testing.T) {
	start := time.Now()
	m := newMeter(start)
	p := job.Progress{Progress: batch.Progress{Planned: 20, Left: 4, Tally: batch.Tally{Sent: 20, InFlight: 4}}}
	for _, c := range []struct {
		after time.Duration
		want  string
	}{
		{2 * time.Second, "8.0 rows/s, 0.5s left; nothing holds calls back"},
		{8 * time.Second, "2.0 rows/s; no reply has come for 6s"},
	} {
		now := start.Add(c.after)
		if f := m.read(p, now); f.pace+"; "+f.cause != c.want {
			t.Errorf("got %q and %q, want %q", f.pace, f.cause, c.want)
		}
	}
}

func TestTheTimeLeftIsNeverLessThanTheLimitsAllow(t *testing.T) {
	bucket := sluice.LimitStatus{Limit: sluice.Limit{N: 120, Per: time.Minute, Burst: 120}}
	window := sluice.LimitStatus{Limit: sluice.Limit{N: 120, Per: time.Minute}, Reset: 55 * time.Second}
	tokens := sluice.LimitStatus{Limit: sluice.Limit{N: 6000, Unit: sluice.Tokens, Per: time.Minute, Burst: 6000}}
	roomy := sluice.LimitStatus{Limit: sluice.Limit{N: 9000, Per: 24 * time.Hour}, Remaining: 8880, Reset: time.Hour}
	slots := sluice.LimitStatus{Limit: sluice.Limit{N: 8, Unit: sluice.InFlight}}
	target := func(limits ...sluice.LimitStatus) job.TargetStatus { return job.TargetStatus{Limits: limits} }
	const atTheRecentRate = 200 * time.Second
	for name, c := range map[string]struct {
		calls   int
		targets []job.TargetStatus
		want    time.Duration
	}{
		"a bucket":           {120, []job.TargetStatus{target(bucket)}, 40 * time.Minute},
		"a window":           {120, []job.TargetStatus{target(window)}, 39*time.Minute + 55*time.Second},
		"the tightest limit": {120, []job.TargetStatus{target(bucket, tokens, roomy)}, 80 * time.Minute},
		"packs of four":      {30, []job.TargetStatus{target(bucket)}, 10 * time.Minute},
		"two targets":        {120, []job.TargetStatus{target(bucket), target(bucket)}, 20 * time.Minute},
		"an idle fallback":   {120, []job.TargetStatus{target(bucket), {Fallback: true}}, 40 * time.Minute},
		"room for all":       {120, []job.TargetStatus{target(roomy, slots)}, atTheRecentRate},
		"an unknown limit":   {120, []job.TargetStatus{target(bucket), target()}, atTheRecentRate},
	} {
		// A burst has just brought 120 rows in five seconds, at 100 tokens each.
		tally := batch.Tally{Sent: c.calls, Answers: c.calls, InputTokens: 9000, OutputTokens: 3000}
		p := job.Progress{Progress: batch.Progress{Planned: 4920, Left: 4800, Tally: tally}, Targets: c.targets}
		start := time.Now()
		if got := newMeter(start).read(p, start.Add(5*time.Second)).left; got != c.want {
			t.Errorf("%s: %v is left, want %v", name, got, c.want)
		}
	}
}

func TestAJobThatCannotSaveSaysSoInPlaceOfItsPace(t *testing.T) {
	start := time.Now()
	p := job.Progress{
		Progress: batch.Progress{Planned: 200, Left: 10, Stall: &engine.Stall{Unsaved: 114}},
		Trouble:  job.Trouble{Journal: "k.db", Cause: "the disk is full", Remedy: "make room"},
	}
	f := newMeter(start).read(p, start.Add(time.Minute))
	const want = "114 answers cannot be saved to k.db: the disk is full; " +
		"make room, and the job goes on; a kill loses them"
	if got := f.pace + "; " + f.cause; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheSummaryCountsTheControlCallsOfAllTargets(t *testing.T) {
	summary := &job.Summary{Priced: true, Targets: []job.TargetStatus{
		{Controls: 100, ControlCost: 0.25}, {Controls: 29, ControlCost: 0.5},
	}}
	want := regexp.MustCompile(`(?m)^control +129 of those calls held no row.* 0.7500 of the cost$`)
	if got := summarySheet(summary); !want.MatchString(got) {
		t.Errorf("the summary is:\n%s", got)
	}
}
