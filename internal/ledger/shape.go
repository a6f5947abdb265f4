package ledger

// periods are the round spans that limits are counted over.
var periods = [...]int64{
	second, 2 * second, 3 * second, 5 * second, 10 * second, 15 * second, 20 * second, 30 * second,
	minute, 2 * minute, 5 * minute, 10 * minute, 15 * minute, 30 * minute, hour, day,
}

// roundUp returns the shortest round period that is at least d.
func roundUp(d int64) int64 {
	for _, p := range periods {
		if p >= d {
			return p
		}
	}
	return d
}

// Margin is how much longer than a provider's window Sluice counts a call,
// since calls take different times to arrive.
func Margin(period int64) int64 { return min(max(period/50, 25*millisecond), 500*millisecond) }

// A shape works out a stated limit's period and kind. In a bucket the time
// until it is full is the used share of the period; in a window it is not.
type shape struct {
	Per     int64
	Window  bool
	Assumed bool
	// Stated is the period that the provider gave, or that was assumed for it.
	Stated int64
	// Votes is the evidence for a bucket of the stated period, then of each round one.
	Votes [1 + len(periods)]int8
	// Longest is the longest reset seen, which a window's period cannot be below.
	Longest int64
	Voted   bool
}

func (s *shape) period(i int) int64 {
	if i == 0 {
		return s.Stated
	}
	return periods[i-1]
}

func (s *shape) learn(r *Reading, fresh bool) {
	if fresh || s.Assumed && !r.Assumed && s.Stated != r.Per {
		*s = shape{Stated: r.Per, Assumed: r.Assumed}
	}
	s.Assumed = s.Assumed && r.Assumed
	s.Longest = max(s.Longest, max(r.Reset, r.Wait)-r.Resolution)
	s.vote(r)
	if !s.Voted {
		s.Per, s.Window = s.Stated, r.Window
		return
	}
	best := 0
	for i := 1; s.Assumed && i < len(s.Votes); i++ {
		if s.Votes[i] > s.Votes[best] && s.Votes[0] < 0 {
			best = i
		}
	}
	s.Per, s.Window = s.period(best), s.Votes[best] < 0 || s.Votes[best] == 0 && r.Window
	if s.Window {
		s.Per = s.Stated
		if s.Assumed {
			s.Per = roundUp(s.Longest)
		}
	}
}

func (s *shape) vote(r *Reading) {
	n := float64(r.N)
	var span, least, most float64 // span is the time to refill from least to most
	switch {
	case r.Reset > 0 && r.Used >= 0:
		span, least, most = float64(r.Reset), float64(r.Used-1-r.Rounding), float64(r.Used+r.Rounding)
		if r.Used >= r.N {
			most = 2 * n // it may be in debt
		}
	case r.Wait > 0 && r.Unit == Requests:
		span, most = float64(r.Wait), 2
	case r.Wait > 0 && r.Used >= 0:
		span, most = float64(r.Wait), max(float64(r.Used)-n, 0)+n/4
	default:
		return
	}
	s.Voted = true
	slack := float64(r.Resolution) + span/100
	for i := range s.Votes {
		each := float64(s.period(i)) / n
		switch {
		case span+slack < least*each || span-slack > most*each:
			s.Votes[i] = max(s.Votes[i]-2, -8)
		case most < 0.8*n && slack < float64(s.period(i))/8:
			// A nearly spent window, or a coarse reset, fits a bucket by accident.
			s.Votes[i] = min(s.Votes[i]+1, 4)
		}
	}
}
