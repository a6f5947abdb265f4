package ledger

// slots finds how many calls a server takes at once.
type slots struct {
	Ceiling ceiling
	// Refused is the last call that found the server full, and Cut the last one
	// admitted before a timeout lowered the ceiling.
	Refused, Cut uint64
}

func (s *slots) check(open int64, model string, h *Hold) {
	if s.Ceiling.N > 0 && open >= s.Ceiling.allows() {
		h.add(onEvent, ModelScope, AtLimit, Probed, new(s.limit(model)))
	}
}

func (s *slots) limit(model string) Limit {
	return Limit{Rate: Rate{N: s.Ceiling.N}, Unit: InFlight, Model: model}
}

// refused notes an overload, with so many calls open now. A lone one may be
// chance; a full server also refuses the next call.
func (s *slots) refused(t *trace, open int64) {
	again := s.Refused != 0 && max(t.Call, s.Refused)-min(t.Call, s.Refused) <= 1
	s.Refused = t.Call
	if trial := s.Ceiling.Step > 0 && s.Ceiling.refused(t.Open); trial || !again && s.Ceiling.N == 0 {
		return
	}
	// The calls that left with it may be on their way back too.
	if n := min(t.Open, open) - 1; again && s.Ceiling.N == 0 || n < s.Ceiling.N && (again || t.Open > s.Ceiling.N) {
		s.Ceiling.set(n)
	}
}

// timedOut notes a call that a server kept waiting while it ended others. A
// server that queues can clear no more than those within the timeout.
func (s *slots) timedOut(t *trace, calls uint64, ended int64) {
	if t.Call > s.Cut && ended/2 < t.Open {
		s.Cut = calls
		s.Ceiling.set(ended / 2)
	}
}
