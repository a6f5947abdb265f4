package send

import (
	"math"
	"time"
)

const (
	// A round does not wait for its slowest tenth, which count with the time that they have taken so far.
	stragglerShare = 10
	// A round takes more calls until its mean latency is known within wantedError. It stops at maxNoisySize, or
	// at noisyTurns times the calls in flight if that is more.
	wantedError  = 0.15
	noisyTurns   = 2
	maxNoisySize = 32
)

// A round measures a group of calls that left one after another.
type round struct {
	size int // It is how many valid answers are wanted.
	open map[*slot]struct{}

	answers          int
	seconds, squares float64 // These add up the latencies and their squares.
	load, peak       int
	longest          time.Duration
}

// A measurement is what a round found.
type measurement struct {
	// load is the mean number of calls in flight, and peak the highest.
	load float64
	peak int
	// throughput is in answers a second. By Little's law it is the load over the mean latency.
	throughput float64
	longest    time.Duration
	// rough is set if it rests on very few calls.
	rough bool
}

func newRound(size int) *round { return &round{size: size, open: map[*slot]struct{}{}} }

// join returns the round if it has room for the call, and otherwise nil.
func (r *round) join(s *slot) *round {
	if r.answers+len(r.open) >= r.size {
		return nil
	}
	r.open[s] = struct{}{}
	return r
}

// leave counts a valid answer. Any other call only makes room for the next.
func (r *round) leave(s *slot, valid bool) {
	delete(r.open, s)
	if valid {
		r.add(s.load, s.latency)
	}
}

func (r *round) add(load int, latency time.Duration) {
	r.answers++
	r.seconds += latency.Seconds()
	r.squares += latency.Seconds() * latency.Seconds()
	r.load += load
	r.peak = max(r.peak, load)
	r.longest = max(r.longest, latency)
}

// result returns the measurement once it is complete. If it is to be precise, a noisy round is drawn out.
func (r *round) result(now time.Time, precise bool) (m measurement, complete bool) {
	if r.answers < r.size-r.size/stragglerShare {
		return m, false
	}
	n := float64(r.answers)
	mean := r.seconds / n
	standardError := math.Sqrt(max(r.squares/n-mean*mean, 0) / (n - 1))
	most := max(maxNoisySize, noisyTurns*r.peak)
	if standardError > wantedError*mean && r.size < most && precise {
		r.size = min(2*r.size, most)
		return m, false
	}
	for s := range r.open {
		r.add(s.load, now.Sub(s.left))
	}
	// Answers that take no time at all must not divide by zero.
	seconds := max(r.seconds, float64(r.answers)*time.Microsecond.Seconds())
	return measurement{
		load: float64(r.load) / float64(r.answers), peak: r.peak,
		throughput: float64(r.load) / seconds, longest: r.longest,
	}, true
}
