package storetest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice"
)

// Each format of the log has a fixture in each store's testdata. It holds what
// WriteFixture did when it was run with the release that had that format, and is
// never written again.

const (
	// FixtureAccount is the account of a fixture.
	FixtureAccount = "a"
	// FixtureAge is how long after its last record a test must open a fixture.
	FixtureAge = 10 * time.Minute
)

const day = 24 * time.Hour

var (
	fixtureBucket  = sluice.Limit{N: 1440, Unit: sluice.InputTokens, Per: day, Burst: 1440}
	fixtureWindow  = sluice.Limit{N: 100, Per: time.Hour}
	fixtureDaily   = sluice.Limit{N: 50_000, Unit: sluice.Tokens, Per: day}
	fixturePerUser = sluice.Limit{N: 30, Per: day, PerUser: true}
	fixturePlain   = sluice.Limit{N: 3, Per: day, Model: "plain"}
)

func fixtureLimiter(t *testing.T, store sluice.Store, adaptive bool) *sluice.Limiter {
	config := sluice.Config{Store: store, Account: FixtureAccount, Adaptive: adaptive}
	config.Limits = []sluice.Limit{fixturePlain}
	if adaptive {
		config.Limits = []sluice.Limit{fixtureBucket, fixtureWindow, fixtureDaily, fixturePerUser}
	}
	l, err := sluice.New(config)
	check(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

// WriteFixture uses an account as a process that is then killed would. The same
// calls are made before and after lose, which must delete the log, so that one
// half of them ends up in a snapshot and the other in records.
func WriteFixture(t *testing.T, store sluice.Store, lose func()) {
	l := fixtureLimiter(t, store, true)
	acquire := func(model, user string) *sluice.Permit {
		permit, err := l.Acquire(t.Context(), sluice.Request{Model: model, User: user, Input: 20, Output: 500})
		check(t, err)
		return permit
	}
	for half := range 2 {
		if half == 1 {
			lose()
		}
		for range 10 {
			permit := acquire("m", "ann")
			permit.Report(sluice.Feedback{Outcome: sluice.Accepted})
			permit.Settle(sluice.Usage{Input: 20, Output: 80})
		}
		acquire("m", "bob").Cancel()
		acquire("m", "bob") // It is still in flight at the end.

		paused := fmt.Sprint("paused ", half)
		permit := acquire(paused, "bob")
		permit.Report(sluice.Feedback{Outcome: sluice.Throttled, RetryAfter: time.Hour})
		permit.Release()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		_, err := l.Acquire(ctx, sluice.Request{Model: paused, User: "bob", Input: 20})
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("a call for a paused model got %v", err)
		}
		check(t, l.Sync(t.Context()))
	}
	plain := fixtureLimiter(t, store, false)
	for range 5 {
		plain.Allow(sluice.Request{Model: "plain", User: "cy"})
	}
}

// WantFixture checks the spend and the pauses of a fixture: first as a limiter
// finds them, and then again once that limiter has written to it.
func WantFixture(t *testing.T, store sluice.Store) {
	const (
		answered, open, refused, plain = 20, 2, 2, 3
		refilled                       = int(FixtureAge / time.Minute)
	)
	want := map[sluice.Limit]int{
		fixtureBucket:  1440 - (answered+open)*20 + refilled,
		fixtureWindow:  100 - answered - open - refused - plain,
		fixtureDaily:   50_000 - answered*100 - open*520,
		fixturePerUser: 30 - open - refused,
		fixturePlain:   3 - plain,
	}
	wantLevels := func() {
		t.Helper()
		watcher, err := sluice.New(sluice.Config{Store: store, Account: FixtureAccount, Adaptive: true})
		check(t, err)
		defer watcher.Close()
		limits, err := watcher.Remaining(t.Context(), sluice.Request{User: "bob"})
		check(t, err)
		if len(limits) != len(want) {
			t.Errorf("the limits are %+v", limits)
		}
		for _, s := range limits {
			if s.Remaining != want[s.Limit] {
				t.Errorf("%d is left of %v, want %d", s.Remaining, s.Limit, want[s.Limit])
			}
		}
		for _, model := range []string{"paused 0", "paused 1"} {
			hold, err := watcher.Delay(sluice.Request{Model: model})
			check(t, err)
			if hold.Cause != sluice.Paused || hold.Wait.Round(time.Minute) != time.Hour-FixtureAge {
				t.Errorf("%s: %v; want the rest of an hour's pause", model, hold)
			}
		}
	}
	wantLevels()

	l := fixtureLimiter(t, store, true)
	for range 2 { // The second round compacts the log.
		permit, err := l.Acquire(t.Context(), sluice.Request{Model: "m", User: "ann"})
		check(t, err)
		permit.Cancel()
		check(t, l.Sync(t.Context()))
	}
	check(t, l.Close())
	wantLevels()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
