package quota

const (
	// modelLife is how long a model's totals outlive its last call or pause.
	modelLife = 30 * minute
	// maxPause is the longest Retry-After that is recorded. It covers a daily limit.
	maxPause = 25 * hour
	// maxFaultPause is the same for a server that is failing, which cannot know for how long it will.
	maxFaultPause = 5 * minute
)

// A model holds the facts about the adaptive calls for one model.
type model struct {
	// totals adds up the cost of every admission, and may wrap around. Its
	// InFlight figure also falls, when a permit ends.
	totals Amounts
	usedAt int64
	// alarmAt is the time of the last report that may be a reason to hold calls back.
	alarmAt int64
	// pausedUntil is when the provider asked to be left alone until. Learners
	// decide whether to obey. It is kept here to outlive what they have learned.
	pausedUntil int64
}

func (s *State) model(name string) *model {
	m := s.models[name]
	if m == nil {
		m = new(model)
		s.models[name] = m
	}
	return m
}

// report notes the feedback on a call that was admitted at the given time.
func (m *model) report(now, admittedAt int64, f *Feedback) {
	if f.Outcome == Accepted && admittedAt > m.alarmAt {
		m.pausedUntil = 0
	}
	if !f.Outcome.alarming() {
		return
	}
	m.alarmAt = now
	longest := maxFaultPause
	if f.Outcome == Throttled {
		longest = maxPause
	}
	if f.RetryAfter > 0 && f.Outcome.Refused() {
		m.pausedUntil = max(m.pausedUntil, now+min(f.RetryAfter, longest))
	}
}

// Unlimited is the slack in a unit that no learned limit bounds.
const Unlimited = forever

// A Guard makes an admission depend on what happened between the state that its
// sender saw and the record's place in the log. It is a compare-and-swap with
// some slack. The zero value always holds.
type Guard struct {
	// asOf is the time of the state that the sender saw. There must be no alarm after it.
	asOf int64
	// The model's totals must not have passed the ceilings of the units whose bits are set in bounded.
	bounded  uint8
	ceilings Amounts
}

// Guard returns a guard that holds until more than slack is admitted for a
// model, or until one of its calls is reported to be in trouble.
func (s *State) Guard(model string, slack *Amounts) Guard {
	g := Guard{asOf: max(s.now, 1)}
	m := s.models[model]
	for unit, amount := range slack {
		if amount >= Unlimited {
			continue
		}
		g.bounded |= 1 << unit
		g.ceilings[unit] = max(amount, 0)
		if m != nil {
			g.ceilings[unit] += m.totals[unit]
		}
	}
	return g
}

func (g *Guard) holds(m *model) bool {
	if m == nil || g.asOf == 0 {
		return true
	}
	for unit, ceiling := range g.ceilings {
		// The difference stays right when a total wraps around.
		if g.bounded&(1<<unit) != 0 && ceiling-m.totals[unit] < 0 {
			return false
		}
	}
	return m.alarmAt <= g.asOf
}
