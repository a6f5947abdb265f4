//go:build unix

package main_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/sluicetest"
)

// Every call costs within a token of its worst, so a run has no slack to hide a call that
// was not on record. It is raised by one burst each time, and so binds in every run.
func TestTwoHundredKillsNeverExceedTheBudget(t *testing.T) {
	t.Parallel()
	const jobs, kills, burst, callCost = 4, 50, 10, 2000
	for seed := range uint64(jobs) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			u := newUser(t, 2*kills*burst)
			s := u.serve(sluicetest.Config{
				MinOutput: callCost - 1, MaxLatency: 3 * time.Millisecond, FinishAbandoned: true,
				Price: sluicetest.Price{Output: 1e6},
			})
			random := rand.New(rand.NewPCG(seed, 0))
			var args []string
			var budget float64
			for killed := 0; killed < kills; {
				budget += burst * callCost
				args = runArgs(s.url, "--max-tokens", fmt.Sprint(callCost), "--price-in", "0", "--price-out", "1000000",
					"--budget", fmt.Sprint(budget), "--store", "memory")
				if u.killAtCall(s, 1+random.IntN(burst), args...) {
					killed++
				}
				if s.Spent() > budget || budget > 2*kills*burst*callCost {
					t.Fatalf("after %d kills, %v is billed under a budget of %v", killed, s.Spent(), budget)
				}
			}
			u.run(exitStopped, args...).says("budget")
			testserver.Eventually(t, "the calls to end", func() bool { return s.Stats().InFlight == 0 })
			recorded := u.status("in.db").Get("cost").Num
			if s.Spent() > recorded+1e-6 || recorded > budget+1e-6 || s.Spent() < budget/2 {
				t.Errorf("%v is billed and %v on record, under a budget of %v", s.Spent(), recorded, budget)
			}
		})
	}
}

func TestNoRowGetsAnotherRowsAnswerFromSlipsAndKills(t *testing.T) {
	t.Parallel()
	const rows, kills = 150, 5
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			u := newUser(t, rows)
			slips := map[sluicetest.Slip]float64{
				sluicetest.SkippedID: 0.1, sluicetest.RepeatedID: 0.1, sluicetest.RenamedID: 0.1,
			}
			s := u.serve(sluicetest.Config{
				Seed: seed, MaxLatency: 5 * time.Millisecond, Packs: sluicetest.Packs{Slips: slips},
			})
			random := rand.New(rand.NewPCG(seed, 0))
			args := runArgs(s.url, "--pack", fmt.Sprint(3+random.IntN(6)), "--limit", "4 concurrent", "--store", "memory")
			for range kills {
				u.killAtCall(s, 1+random.IntN(12), args...)
			}
			u.run(exitOK, args...)
			u.checkAnswers("in.db", s, numbered(rows))
			if calls := s.Stats().Calls; calls >= rows {
				t.Errorf("%d calls for %d rows, so packing gained nothing", calls, rows)
			}
		})
	}
}
