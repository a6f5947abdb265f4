package testserver

import (
	"sync/atomic"
	"testing"
	"time"
)

// Stopwatch returns a function that gives the time from now on, less any spells
// in which the machine stood still. Those say nothing about the code under test.
func Stopwatch(t testing.TB) (elapsed func() time.Duration) {
	const tick, stall = 10 * time.Millisecond, 200 * time.Millisecond
	var total atomic.Int64
	go func() {
		for t.Context().Err() == nil {
			before := time.Now()
			time.Sleep(tick)
			total.Add(int64(min(time.Since(before), stall)))
		}
	}()
	return func() time.Duration { return time.Duration(total.Load()) }
}
