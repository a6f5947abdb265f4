package learn

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// play makes a call for each letter, of which an x gets a bare refusal. It reports whether the last began a pause.
func (d *driver) play(calls string) (paused bool) {
	for _, letter := range calls {
		var reply quota.Feedback
		if letter == 'x' {
			reply.Outcome = quota.Throttled
		}
		id := d.send()
		d.now += millisecond
		d.reply(id, reply)
	}
	return d.hold().Cause == quota.Paused
}

func TestOnlyARunOfRefusalsIsTakenForALimit(t *testing.T) {
	calm, noisy := strings.Repeat(".", 50), strings.Repeat("x....x..x......", 10)
	for calls, want := range map[string]bool{
		calm + "x":             false,
		calm + "xx":            true,
		calm + "x.........x":   false,
		"xx":                   false,
		"xxxxx":                true,
		noisy + "xxxx":         false,
		noisy + "xxxxxxxxxxxx": true,
	} {
		if got := newDriver().play(calls); got != want {
			t.Errorf("after %s, paused is %v", calls, got)
		}
	}
}

func TestACutIsUndoneIfStraysGoOn(t *testing.T) {
	d := newDriver()
	d.play(strings.Repeat(".", 200) + "xx.")
	if limits, _ := d.Status(d.now); len(limits) != 1 {
		t.Fatalf("a run of refusals implied %v", limits)
	}
	d.play(strings.Repeat("....x", 6))
	if limits, _ := d.Status(d.now); len(limits) != 0 {
		t.Errorf("it still believes in %v", limits)
	}
}
