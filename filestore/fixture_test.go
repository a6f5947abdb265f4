package filestore

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice"
)

var rewrite = flag.Bool("rewrite", false, "write the fixture of the current format again; never after its release")

// Every released format has a fixture, which holds what writeFixture did.
func TestReadsTheFilesOfEveryVersion(t *testing.T) {
	if *rewrite {
		writeFixture(newRig(t), fixture(version))
	}
	for v := 1; v <= version; v++ {
		r := newRig(t)
		r.now.boot++
		r.pass(0, 10*time.Minute)
		l := r.limiter()
		r.write(r.read(fixture(v)))
		r.check(l.Sync(t.Context()))

		var got []string
		for _, s := range l.Snapshot().Limits {
			got = append(got, fmt.Sprint(s.Limit.N, " ", s.Limit.Unit, " ", s.Source))
			if s.Limit.Unit == sluice.Tokens && s.Remaining != 5000-2*300 {
				t.Errorf("version %d: %d tokens remain, want 4400", v, s.Remaining)
			}
		}
		if !slices.Contains(got, "5000 tokens declared") || !slices.Contains(got, "1000 requests headers") {
			t.Errorf("version %d: the limits are %q", v, got)
		}
		for call, want := range map[sluice.Request]sluice.Cause{
			{Model: "learned", User: "spent"}: sluice.AtLimit,
			{Model: "learned", User: "new"}:   sluice.NotHeld,
			{Model: "paused", User: "new"}:    sluice.Paused,
		} {
			if hold, err := l.Delay(call); hold.Cause != want || err != nil {
				t.Errorf("version %d: %+v is held by %v, %v; want %v", v, call, hold.Cause, err, want)
			}
		}
		if r.notices.Len() > 0 {
			t.Errorf("version %d: notices: %s", v, &r.notices)
		}
	}
}

func fixture(version int) string {
	return filepath.Join("testdata", fmt.Sprintf("v%d%s", version, logSuffix))
}

func (r *rig) limiter() *sluice.Limiter {
	store := r.open()
	l, err := sluice.New(sluice.Config{Store: store, Account: "a", Adaptive: true, Logger: store.logger, Limits: []sluice.Limit{
		{N: 5000, Unit: sluice.Tokens, Per: 24 * time.Hour},
		{N: 2, Per: 24 * time.Hour, PerUser: true},
	}})
	r.check(err)
	r.Cleanup(func() { l.Close() })
	return l
}

// writeFixture leaves a call in the snapshot and others in the records after it.
func writeFixture(r *rig, path string) {
	l := r.limiter()
	call := func(model, user string, feedback sluice.Feedback) {
		permit, err := l.Acquire(r.Context(), sluice.Request{Model: model, User: user, Input: 200, Output: 500})
		r.check(err)
		permit.Report(feedback)
		if feedback.Outcome == sluice.Accepted {
			permit.Settle(sluice.Usage{Input: 200, Output: 100})
		} else {
			permit.Cancel()
		}
		r.check(l.Sync(r.Context()))
		r.pass(time.Minute, time.Minute)
	}
	call("learned", "spent", sluice.Feedback{Readings: []sluice.Reading{{N: 1000, Per: 24 * time.Hour, Used: 1}}})
	r.check(os.Remove(r.path())) // makes the limiter send a snapshot
	call("learned", "spent", sluice.Feedback{})
	call("paused", "other", sluice.Feedback{Outcome: sluice.Throttled, RetryAfter: time.Hour})
	r.check(l.Close())
	r.check(os.WriteFile(path, r.read(r.path()), 0o644))
}
