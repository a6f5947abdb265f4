package filestore

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/limiter/quota"
	"github.com/sluice/sluice/internal/testkit/storetest"
)

// openFixture returns a store that holds a file of testdata, some time after its last record.
func (r *rig) openFixture(name string, age time.Duration) *Store {
	store := r.open()
	r.write(r.read("testdata/" + name + logSuffix))
	l := log{file: file{path: r.path()}}
	defer l.close()
	r.check(l.lock(r.Context()))
	_, err := l.expired(r.now)
	r.check(err)
	r.now = l.last.at
	r.now.boot++
	r.pass(0, age)
	return store
}

func TestKeepsTheSpendAndPausesOfEveryVersion(t *testing.T) {
	for v := 1; v <= quota.Version; v++ {
		t.Run(fmt.Sprint(v), func(t *testing.T) {
			store := newRig(t).openFixture(fmt.Sprintf("v%d-levels", v), storetest.FixtureAge)
			start := store.now()
			began := time.Now()
			store.now = func() instant { // Waits for the ramp need a clock that runs.
				passed := int64(time.Since(began))
				return instant{start.boot, start.uptime + passed, start.wall + passed}
			}
			storetest.WantFixture(t, store)
		})
	}
}

// In this fixture the snapshot holds the spend of users, and the records a pause.
func TestKeepsTheUsersOfVersion1(t *testing.T) {
	r := newRig(t)
	store := r.openFixture("v1", storetest.FixtureAge)
	l, err := sluice.New(sluice.Config{
		Store: store, Account: "a", Adaptive: true, Logger: store.logger,
		Limits: []sluice.Limit{
			{N: 5000, Unit: sluice.Tokens, Per: 24 * time.Hour},
			{N: 2, Per: 24 * time.Hour, PerUser: true},
		},
	})
	r.check(err)
	defer l.Close()
	r.check(l.Sync(t.Context()))

	var got []string
	for _, s := range l.Snapshot().Limits {
		got = append(got, fmt.Sprint(s.Limit.N, " ", s.Limit.Unit, " ", s.Source))
		if s.Limit.Unit == sluice.Tokens && s.Remaining != 5000-2*300 {
			t.Errorf("%d tokens remain, want 4400", s.Remaining)
		}
	}
	if !slices.Contains(got, "5000 tokens declared") {
		t.Errorf("the limits are %q", got)
	}
	for call, want := range map[sluice.Request]sluice.Cause{
		{Model: "learned", User: "spent"}: sluice.AtLimit,
		{Model: "learned", User: "new"}:   sluice.NotHeld,
		{Model: "paused", User: "new"}:    sluice.Paused,
	} {
		if hold, err := l.Delay(call); hold.Cause != want || err != nil {
			t.Errorf("%+v is held by %v, %v; want %v", call, hold.Cause, err, want)
		}
	}
	if r.notices.Len() > 0 {
		t.Errorf("notices: %s", &r.notices)
	}
}
