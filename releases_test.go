package sluice_test

import (
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/limiter/quota"
)

// writeVersion1 adds a record in which a process of the first release declares 100/d and asks for one call.
func writeVersion1(t *testing.T, store sluice.Store, seq int64) {
	const member, declare, admit = 7, 0, 1
	record := []byte{1}
	for _, n := range []int64{
		member, seq, 2,
		declare, 0, 1, 100, int64(24 * time.Hour), 0, 0, 0, 0, 0,
		admit, 0, 0, 0, 0, 0, 0, 0, 0,
	} {
		record = binary.AppendVarint(record, n)
	}
	_, err := store.Append(t.Context(), "", sluice.Write{Record: record})
	check(t, err)
}

func TestALogOfTheFirstReleaseIsTakenOverWithItsSpend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(testStore)
		for seq := range int64(10) {
			writeVersion1(t, store, seq+1)
		}
		statuses, err := open(t, store.config()).Remaining(t.Context(), sluice.Request{})
		if _, records := store.counts(); err != nil || statuses[0].Remaining != 90 || records != 10 {
			t.Errorf("a watcher sees %+v, %v, and leaves %d records", statuses, err, records)
		}

		lim := open(t, store.config(), "100/d")
		check(t, lim.Wait(t.Context(), sluice.Request{}))
		writeVersion1(t, store, 11) // That release gets an error for this, and makes no call.
		if got := room(lim, sluice.Request{}) + room(open(t, store.config(), "100/d"), sluice.Request{}); got != 89 {
			t.Errorf("%d calls were left, want 89", got)
		}
	})
}

func TestANewerLogIsNeitherUsedNorKeptAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(testStore)
		running := open(t, store.config(), "9/d")
		acquire(t, running, sluice.Request{})
		_, err := store.Append(t.Context(), "", sluice.Write{Record: []byte{quota.Version + 1}})
		check(t, err)
		if err := running.Wait(t.Context(), sluice.Request{}); !errors.Is(err, sluice.ErrNewerStore) {
			t.Errorf("a running limiter got %v", err)
		}
		_, records := store.counts()
		for _, lim := range []*sluice.Limiter{running, open(t, store.config(), "9/d")} {
			if err := lim.Wait(t.Context(), sluice.Request{}); !errors.Is(err, sluice.ErrNewerStore) {
				t.Errorf("got %v", err)
			}
		}
		time.Sleep(time.Minute)
		if _, now := store.counts(); now != records {
			t.Errorf("%d records were added", now-records)
		}

		store.change(func() { store.records = nil }) // The account is deleted.
		time.Sleep(2 * time.Second)
		if got := room(running, sluice.Request{}); got != 8 {
			t.Errorf("%d calls were left, want 8", got)
		}
	})
}

// A foreignStore makes every snapshot look as if another build's learner had written its part.
type foreignStore struct{ sluice.Store }

func (s foreignStore) Append(ctx context.Context, account string, w sluice.Write) (sluice.Tail, error) {
	if len(w.Snapshot) > 0 {
		state, _, err := quota.Restore(w.Snapshot)
		if err != nil {
			return sluice.Tail{}, err
		}
		w.Snapshot = state.Snapshot([]byte("the learner of another release"))
	}
	return s.Store.Append(ctx, account, w)
}

func TestSpendAndPausesOutliveWhatWasLearned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(testStore)
		config := sluice.Config{Store: foreignStore{store}, Adaptive: true}
		busy, idle := open(t, config, "1000/d"), open(t, config, "1000/d")
		check(t, idle.Sync(t.Context()))
		permit := acquire(t, busy, sluice.Request{Model: "paused"})
		permit.Report(sluice.Feedback{Outcome: sluice.Throttled, RetryAfter: time.Hour})
		permit.Release()
		for range 99 { // Long names make the log long enough to be compacted.
			permit := acquire(t, busy, sluice.Request{User: strings.Repeat("u", 4000)})
			permit.Report(sluice.Feedback{Outcome: sluice.Accepted})
			permit.Release()
		}
		if _, records := store.counts(); records > 90 {
			t.Fatalf("the log has %d records; it was not compacted", records)
		}

		for name, lim := range map[string]*sluice.Limiter{"idle": idle, "new": open(t, config, "1000/d")} {
			statuses, err := lim.Remaining(t.Context(), sluice.Request{})
			check(t, err)
			hold, err := lim.Delay(sluice.Request{Model: "paused"})
			check(t, err)
			if statuses[0].Remaining != 900 || hold.Cause != sluice.Paused {
				t.Errorf("the %s limiter has %d calls left, and is %v", name, statuses[0].Remaining, hold)
			}
		}
	})
}
