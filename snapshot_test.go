package sluice_test

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
)

func TestSnapshotSaysWhoWaitsForWhat(t *testing.T) {
	eachStore(t, func(t *testing.T, c sluice.Config) {
		lim := open(t, c, "1/h per user", "2/m")
		lim.Allow(sluice.Request{User: "ann"})
		newRace().wait(t.Context(), lim, 3, sluice.Request{Model: "m", User: "ann", Tier: "free"})
		time.Sleep(10 * time.Second)
		lim.Allow(sluice.Request{User: "bob"})
		newRace().wait(t.Context(), lim, 1, sluice.Request{Model: "n", User: "cy", Priority: -1})
		time.Sleep(5 * time.Second)

		s := lim.Snapshot()
		limits := parse(t, "1/h per user", "2/m")
		want := []sluice.QueueStatus{
			{Model: "m", User: "ann", Tier: "free", Waiting: 3, OldestWait: 15 * time.Second},
			{Model: "n", User: "cy", Priority: -1, Waiting: 1, OldestWait: 5 * time.Second},
		}
		want[0].Hold = sluice.Hold{Cause: sluice.AtLimit, Limit: limits[0], Wait: time.Hour - 15*time.Second}
		want[1].Hold = sluice.Hold{Cause: sluice.AtLimit, Limit: limits[1], Wait: 45 * time.Second}
		for i := range s.Queue {
			s.Queue[i].Hold.Wait = s.Queue[i].Hold.Wait.Round(time.Second)
		}
		if !slices.Equal(s.Queue, want) {
			t.Errorf("the queue is %+v, want %+v", s.Queue, want)
		}
		if s.Waiting != 4 || s.OldestWait != 15*time.Second || s.Models[1].OldestWait != 5*time.Second {
			t.Errorf("got %+v", s)
		}

		text, err := json.Marshal(s)
		check(t, err)
		var again sluice.Snapshot
		check(t, json.Unmarshal(text, &again))
		if !reflect.DeepEqual(again, s) {
			t.Errorf("%s was read as %+v", text, again)
		}
	})
}

func TestSnapshotSaysWhoUsesTheQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(testStore)
		job := open(t, sluice.Config{Store: store, Name: "job"}, "2 concurrent")
		row := sluice.Request{Model: "m", Input: 100, Priority: -1}
		acquire(t, job, row).Settle(sluice.Usage{Input: 30})
		acquire(t, job, row).Cancel()
		acquire(t, job, row)
		acquire(t, job, row)
		ctx, giveUp := context.WithCancel(t.Context())
		newRace().wait(ctx, job, 5, row)

		watcher := open(t, sluice.Config{Store: store, Name: "watcher"})
		wantMembers := func(want ...sluice.MemberStatus) {
			t.Helper()
			time.Sleep(time.Second)
			check(t, watcher.Sync(t.Context()))
			got := watcher.Snapshot().Members
			for i := range got {
				got[i].Idle = 0
			}
			if !slices.Equal(got, want) {
				t.Errorf("the members are %+v, want %+v", got, want)
			}
		}
		status := sluice.MemberStatus{Name: "job", Model: "m", Priority: -1, InFlight: 2, Waiting: 5, Calls: 3, Tokens: 30}
		status.Hold = sluice.Hold{Cause: sluice.AtLimit, Limit: parse(t, "2 concurrent")[0]}
		wantMembers(status)
		giveUp()
		status.Waiting, status.Hold = 0, sluice.Hold{}
		wantMembers(status)
		check(t, job.Close())
		wantMembers()
	})
}

func TestALimitThatOthersSpentIsNotShownAsUnused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(testStore)
		earlier := open(t, store.config(), "30/d")
		room(earlier, sluice.Request{})
		check(t, earlier.Close())
		time.Sleep(time.Hour)

		lim := open(t, store.config(), "30/d")
		newRace().wait(t.Context(), lim, 1, sluice.Request{})
		s := lim.Snapshot()
		if limit := s.Limits[0]; limit.Share != 1 || limit.Reset != s.Hold.Wait {
			t.Errorf("the limit is %+v, and the hold %+v", limit, s.Hold)
		}
		if s.Hold.Cause != sluice.AtLimit || s.Hold.Wait.Round(time.Second) != 23*time.Hour {
			t.Errorf("the hold is %v", s.Hold)
		}
	})
}

func TestAnIdleAccountCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(testStore)
		lim := open(t, sluice.Config{Store: store, Adaptive: true}, "10/m")
		permit := acquire(t, lim, sluice.Request{})
		permit.Report(sluice.Feedback{Outcome: sluice.Rejected})
		permit.Release()
		time.Sleep(time.Second)
		trips, records := store.counts()

		time.Sleep(time.Hour)
		if now, _ := store.counts(); now != trips {
			t.Errorf("an idle limiter made %d trips to the store", now-trips)
		}
		watcher := open(t, store.config())
		for range 10 {
			lim.Snapshot()
			watcher.Snapshot()
			time.Sleep(time.Second)
		}
		check(t, watcher.Close())
		if _, now := store.counts(); now != records {
			t.Errorf("looking at the account added %d records", now-records)
		}
	})
}

func TestChargingCost(t *testing.T) {
	usage := sluice.Usage{Input: 100, Output: 20}
	for _, c := range []struct {
		charging                  sluice.Charging
		outputCap, tokens, output int
	}{
		{sluice.Charging{}, 500, 120, 20},
		{sluice.Charging{Kept: true}, 500, 600, 500},
		{sluice.Charging{Kept: true}, 0, 120, 20},
		{sluice.Charging{Basis: sluice.PromptOrCap, Kept: true}, 500, 500, 500},
		{sluice.Charging{Basis: sluice.PromptOnly, Kept: true}, 500, 100, 20},
	} {
		var got []int
		for unit := range sluice.InFlight {
			got = append(got, c.charging.Cost(unit, usage, c.outputCap))
		}
		if want := []int{1, c.tokens, 100, c.output}; !slices.Equal(got, want) {
			t.Errorf("%+v with a cap of %d costs %v, want %v", c.charging, c.outputCap, got, want)
		}
	}
}
