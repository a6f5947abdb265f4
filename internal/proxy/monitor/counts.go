package monitor

import (
	"time"

	"github.com/sluice/sluice/internal/send"
)

// A Result is how an attempt ended, or a call that was never sent.
type Result uint8

// The results.
const (
	Accepted  Result = iota
	Throttled        // A provider refused it for its limits or its load.
	Rejected         // A provider refused it for good, as with a wrong key.
	Failed           // It went wrong in another way.
	Abandoned        // Its caller hung up while it was in flight.
	Unsent           // Sluice turned it away.
	GaveUp           // Its caller hung up while it waited.
	Refused          // The proxy answered with an error of its own.
)

// String returns the result's label in the metrics.
func (r Result) String() string {
	return [...]string{"accepted", "throttled", "rejected", "failed", "abandoned", "unsent", "gave-up", "refused"}[r]
}

// Totals counts the work of a proxy.
type Totals struct {
	Calls           int64 // that came to a limiter
	Results         [Refused + 1]int64
	Input, Output   int64 // tokens
	Waits           int64
	Waited, Longest time.Duration // in all the waits, and in one
}

func (t *Totals) add(r Result, e send.Event) {
	t.Results[r]++
	t.Input += int64(e.Usage.Input)
	t.Output += int64(e.Usage.Output)
	t.Waits++
	t.Waited += e.Waited
	t.Longest = max(t.Longest, e.Waited)
}

const tallySlots = 10

// A tally counts within a window that slides by slots of time. Its user numbers the slots.
type tally [tallySlots]struct {
	slot int64
	n    int
}

func (t *tally) add(slot int64, n int) {
	cell := &t[slot%tallySlots]
	if cell.slot < slot {
		cell.slot, cell.n = slot, 0
	}
	if cell.slot == slot {
		cell.n += n
	}
}

// sum adds up the window that ends with a slot.
func (t *tally) sum(last int64) (n int) {
	for _, cell := range t {
		if cell.slot > last-tallySlots {
			n += cell.n
		}
	}
	return n
}

// A history holds the latest samples of something, oldest first.
type history[T any] []T

// with returns the history with one more sample. It changes no earlier sample, so a history that was handed out can
// be read without the lock.
func (h history[T]) with(sample T) history[T] {
	return append(h[max(0, len(h)+1-keptSamples):], sample)
}
