package main

import (
	"testing"
	"time"

	"github.com/sluice/sluice/batch"
)

func TestAStalledJobShowsItsSilenceAndNoTimeLeft(t *testing.T) {
	start := time.Now()
	m := newMeter(start, batch.Counts{Rows: 20, Pending: 20})
	p := batch.Progress{Counts: batch.Counts{Rows: 20, Answered: 16, Pending: 4}, Tally: batch.Tally{Sent: 20, InFlight: 4}}
	for _, c := range []struct {
		after time.Duration
		want  string
	}{{2 * time.Second, "8.0 rows/s, 0.5s left; nothing holds calls back"}, {8 * time.Second, "2.0 rows/s; no reply has come for 6s"}} {
		now := start.Add(c.after)
		if f := m.read(p, nil, now); f.pace+"; "+f.holdText(now) != c.want {
			t.Errorf("got %q and %q, want %q", f.pace, f.holdText(now), c.want)
		}
	}
}
