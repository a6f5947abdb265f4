package learn

import "github.com/sluice/sluice/internal/limiter/quota"

// slots is how many calls a server takes at once. Unless the server states that,
// more are tried now and then, in steps that double while they succeed.
type slots struct {
	// N is zero if there is no known limit.
	N      int64
	Source quota.Source
	// Step is the size of the trial under way, if any. The next begins after Patience calls, of which Successes are done.
	Step, Successes, Patience int64
	// Full is the last call that found the server full or timed out, and Stale the last that left before N was set.
	Full, Stale int64
	// Lag is how long after a reply the server may still count its call, and Freed when a call last ended.
	Lag, Freed int64
}

func (s *slots) set(n, calls int64) {
	*s = slots{N: max(n, 1), Source: quota.Probed, Patience: max(n, 2*firstBurst), Full: s.Full, Stale: calls}
}

// accepted notes a call that was accepted as the nth in flight.
func (s *slots) accepted(nth int64) {
	switch {
	case s.Source != quota.Probed:
	case s.Step == 0:
		s.Successes++
		if s.Successes >= s.Patience {
			s.Step, s.Successes = 1, 0
		}
	case nth > s.N:
		// A single success may be luck, since a call can end at the server before its reply is here.
		s.Successes++
		if s.Successes > s.Step {
			s.N, s.Step, s.Successes = s.N+s.Step, min(2*s.Step, s.N), 0
		}
	}
}

// exceeded reports whether the nth call in flight is one more than the server is believed to take.
func (s *slots) exceeded(nth int64) bool { return s.N > 0 && nth > s.N }

// endTrial goes back to N, and waits longer before the next trial.
func (s *slots) endTrial() {
	if s.Step > 0 {
		s.Patience = min(patienceGrowth*s.Patience, max(patienceGrowth*trustedRun, s.N))
	}
	s.Step, s.Successes = 0, 0
}

// full notes that a call found room for only n others. One such call may be chance, but a full server also turns
// away the next. Calls that left with it may be on their way back too, so n goes on falling with them.
func (s *slots) full(number, calls, n int64) {
	adjacent := s.Full != 0 && (number == s.Full+1 || number == s.Full-1)
	s.Full = number
	falling := number <= s.Stale && n < s.N && s.Successes == 0
	if n > 0 && s.Source != quota.FromHeaders && (falling || number > s.Stale && adjacent) {
		s.set(n, calls)
	}
}

// lagged notes that a server was full although a slot had been freed. The next call leaves it more time.
func (s *slots) lagged(latency int64) {
	s.Lag = min(max(2*s.Lag, millisecond), latency/mostLagShare)
}

// advise returns the time until a call may join those that are open. The last of them was sent at lastCall.
func (s *slots) advise(now, open, lastCall, latency int64) int64 {
	switch {
	case open >= s.N+s.Step:
		return quota.UntilPermitEnds
	case open >= s.N: // A trial keeps its distance, in case the limit is really one on the rate.
		return max(lastCall+latency/(open+1)-now, 0)
	case open == s.N-1:
		return max(s.Freed+s.Lag-now, 0)
	}
	return 0
}

func (s *slots) describe(model string) quota.Limit {
	return quota.Limit{Rate: quota.Rate{N: s.N}, Unit: quota.InFlight, Model: model}
}
