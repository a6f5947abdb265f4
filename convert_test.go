package sluice

import (
	"testing"

	"github.com/sluice/sluice/internal/limiter/quota"
)

func wantSameValues[A, B ~uint8](t *testing.T, pairs map[A]B) {
	for ours, stored := range pairs {
		if uint8(ours) != uint8(stored) {
			t.Errorf("%T %d is stored as %d", ours, uint8(ours), uint8(stored))
		}
	}
}

func TestEnumerationsMatchThoseThatAreStored(t *testing.T) {
	wantSameValues(t, map[Unit]quota.Unit{
		Requests: quota.Requests, Tokens: quota.Tokens, InputTokens: quota.InputTokens,
		OutputTokens: quota.OutputTokens, InFlight: quota.InFlight,
	})
	wantSameValues(t, map[Basis]quota.Basis{
		PromptAndCap: quota.PromptAndCap, PromptOrCap: quota.PromptOrCap, PromptOnly: quota.PromptOnly,
	})
	wantSameValues(t, map[Outcome]quota.Outcome{
		Accepted: quota.Accepted, Failed: quota.Failed, Throttled: quota.Throttled, Overloaded: quota.Overloaded,
		TimedOut: quota.TimedOut, Down: quota.Down, Rejected: quota.Rejected,
	})
	wantSameValues(t, map[Source]quota.Source{
		Declared: quota.Declared, FromHeaders: quota.FromHeaders, FromRefusal: quota.FromRefusal, Probed: quota.Probed,
	})
	wantSameValues(t, map[Cause]quota.Cause{
		NotHeld: quota.NotHeld, AtLimit: quota.AtLimit, Paused: quota.Paused, Outage: quota.Outage,
		Ramping: quota.Ramping, Yielding: quota.Yielding, StoreDown: quota.StoreDown,
	})
}
