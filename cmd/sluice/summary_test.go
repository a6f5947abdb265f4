package main

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
)

func TestALowerCapIsAdvisedOnlyWhereItCostsThroughput(t *testing.T) {
	for _, c := range []struct {
		share     float64
		remaining int
		kept      bool
		want      bool
	}{
		{share: 0.9, remaining: 50_000, kept: true, want: true},
		{share: 0.3, remaining: 5000, kept: true, want: true},
		{share: 0.3, remaining: 70_000, kept: true},
		{share: 0.9, remaining: 5000},
	} {
		limit := sluice.Limit{N: 100_000, Unit: sluice.Tokens, Per: time.Minute}
		var out strings.Builder
		summary{
			run: batch.Tally{Sent: 10, Answers: 10, InputTokens: 100, OutputTokens: 50}, seen: &observer{longest: 8}, maxTokens: 1024,
			quota: []sluice.Snapshot{{
				Limits: []sluice.LimitStatus{{Limit: limit, Share: c.share, Remaining: c.remaining}},
				Models: []sluice.ModelStatus{{Charging: sluice.Charging{Kept: c.kept}}},
			}},
		}.print(&out)
		if strings.Contains(out.String(), "--max-tokens 16 would be") != c.want {
			t.Errorf("%+v:\n%s", c, &out)
		}
	}
}
