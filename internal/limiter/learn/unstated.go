package learn

// An inference is the state of the search for a limit that nothing states.
type inference struct {
	// Guess is what is believed, and Former what was when the present pause began.
	Guess, Former guess
	// Open is set while there is no belief, because the last was refused. The next call brings a new one.
	Open bool
	// Refused is the last call with which an unexplained pause began, and Run the calls between it and the one before.
	Refused, Run int64
	// Start is when the calls that led to the pause began, and Resume when it ends.
	Start, Resume int64
	// Rate is the calls a second that were refused, and Before the pace at the time.
	Rate   float64
	Before pace
	// Excused is set if the present pause is no reason to change the belief.
	Excused bool
	// OnRate is set if the limit is surely on a rate, because one was declared or the provider named a wait.
	OnRate bool
	// Tested is the period of the last window that was put on trial.
	Tested int64
	// Disproved is a guess that failed when it was acted on. Its like is not believed before Retrial.
	Disproved guess
	Retrial   int64
}

// unexplained deals with a refusal that is news, and that no stated limit accounts for.
func (m *model) unexplained(now int64, f *flight, retryAfter int64, declaredRate float64) {
	u, window := &m.Inference, m.probed()
	u.OnRate = retryAfter > 0 || declaredRate > 0
	switch {
	case retryAfter > historySpan: // The history is too short to explain it.
		u.Excused = true
		m.Pause.extend(now, retryAfter)
		return
	case m.Pause.Probes == 0:
		m.beginPause(now, f, retryAfter, declaredRate)
	case u.Resume <= m.Pause.Since: // A stated limit began this pause, and is the likeliest cause still.
		m.excuse(now, retryAfter)
		return
	case !u.Guess.Punishes && window != nil && window.Trial.Calls == 0:
		u.Excused = false // The belief had room for this probe, so it was not bad luck after all.
	}
	m.Pause.extend(now, m.nextProbe(now, retryAfter))
	u.Resume = m.Pause.Until
	if u.Excused {
		if window != nil {
			window.Trial.confirm(now, 0)
			m.schedule(window)
		}
		return
	}
	m.refuse(now, f, retryAfter)
	m.dropBelief()
	if m.Pause.Probes == 1 {
		m.resizeFormer(now)
	}
}

// beginPause notes the refusal with which a pause begins, and decides whether it counts against the belief.
// One refusal in a long run is bad luck, and one that ends a trial at once was expected.
func (m *model) beginPause(now int64, f *flight, retryAfter int64, declaredRate float64) {
	u, window := &m.Inference, m.probed()
	first, believedAgain := u.Refused == 0, u.Guess.N == u.Former.N && u.Guess.Per == u.Former.Per
	u.Run, u.Refused = max(m.Noise.Began-u.Refused, 1), f.Number
	u.Start, u.Before, u.Former = max(u.Resume, m.History.Records[0].At), m.Pace, u.Guess
	u.Rate = min(m.History.rate(u.Resume), m.Pace.Rate)
	declared := declaredRate > 0 && m.Pace.Goal == 0
	if declared {
		u.Rate = declaredRate
	}
	waitFits := u.Guess.Punishes || retryAfter <= u.Guess.Per+second
	switch {
	case window != nil && window.Trial.Calls > 0:
		passed := window.Trial.Calls - (m.History.Calls - f.Number + 1)
		if passed > window.N/2 && u.Tested != window.Per { // It had room again in mid-period.
			u.disprove(now)
		}
		u.Excused, u.Tested = passed <= 0 && waitFits, window.Per
		m.refuse(now, f, retryAfter)
	case window != nil:
		u.Excused = u.Run > max(trustedRun, episodes*window.N) && waitFits
		if believedAgain && u.Run <= 2*firstBurst { // It keeps fitting the past, and failing at once.
			u.disprove(now)
		}
	case declared: // The user's word counts for half of the run, and for all of the first.
		u.Excused = u.Run > trustedRun/2 || first
	default:
		u.Excused = m.Slots.N > 0 && u.Run > max(trustedRun, episodes*m.Slots.N)
		if !u.Excused && u.Guess.Shape == concurrent {
			u.disprove(now)
		}
	}
}

func (u *inference) disprove(now int64) { u.Disproved, u.Retrial = u.Guess, now+historySpan }

// nextProbe returns how long to pause. The more calls got through, the more probes they pay for.
func (m *model) nextProbe(now, retryAfter int64) int64 {
	u := &m.Inference
	share := maxShare
	if now > m.Pause.Since+shortPeriod {
		share = min(max(probeCalls/float64(u.Run), minShare), maxShare)
	}
	wait := m.Pause.backoff(now, u.Start, retryAfter, share)
	switch {
	case retryAfter > 0 || m.Pause.Probes > 0:
		return wait
	case u.Excused && u.OnRate: // The call only came a little early for a declared limit.
		return jitter
	case u.Guess.isShort():
		return moment
	case m.Pace.Goal > 0 || m.Slots.N > 0: // Such limits have room again at once.
		return min(wait, 2*m.Pace.interval())
	}
	return wait
}

// refuse records a refusal as evidence of an unstated limit. So are those just before it, which it has confirmed.
func (m *model) refuse(now int64, f *flight, retryAfter int64) {
	m.turnAway(now, f, refused, retryAfter)
	for number := f.Number - 1; ; number-- {
		records := m.History.from(number)
		if len(records) == 0 || records[0].Fate != stray {
			return
		}
		records[0].Fate = refused
	}
}

// turnAway records a refusal that no stated limit explains.
func (m *model) turnAway(now int64, f *flight, fate fate, retryAfter int64) {
	m.setFate(f, fate)
	if records := m.History.from(f.Number); len(records) > 0 {
		records[0].Back, records[0].Wait = now, retryAfter
	}
}
