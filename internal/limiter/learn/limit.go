package learn

import (
	"math"
	"slices"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// A limit is one that the provider stated, or that its refusals imply. Its hypotheses
// compete to predict the readings. Only the best is obeyed.
type limit struct {
	Unit   quota.Unit
	N, Per int64
	// Assumed is set if Per is a guess.
	Assumed bool
	Source  quota.Source

	Hypotheses []hypothesis
	Best       int
	// Marks holds, for each call in flight, a mark for each hypothesis.
	Marks map[int64][]mark
	// Born is when it was first read, and FirstCall the first call that was admitted after that.
	Born, FirstCall int64
	// Readings counts them, and LastRead is when the newest call that brought one was sent.
	Readings, LastRead int64
	// Round counts the readings left in this round, and Surprises the refusals that came although it was obeyed.
	Round, Surprises int64
	// Refusals counts the pauses that it has caused. CountsRefusals is set if refused calls use it up too.
	Refusals       int64
	CountsRefusals bool
	// FreeAt is when the newest reset time has surely passed, or zero. It is doubled, since a sliding counter takes a
	// second period to forget the first.
	FreeAt int64
	// MostRoom is the most that a reading has shown to be left.
	MostRoom float64

	Trial trial
	Tally tally
}

// A trial decides when a belief is put to the test, by sending calls as if the limit were gone.
type trial struct {
	// From is when the next one begins, and Patience the time between the last two.
	From, Patience int64
	// Calls counts those that have gone beyond the limit in this one.
	Calls int64
}

// confirm ends a trial, if one is under way, and waits longer before the next.
func (t *trial) confirm(now, patience int64) {
	if now >= t.From {
		t.Patience = min(patienceGrowth*t.Patience, lifetime)
	}
	t.Patience = max(t.Patience, patience)
	t.From, t.Calls = now+t.Patience, 0
}

var rulesFor = map[quota.Unit][]quota.Charging{
	quota.Requests:     {{}},
	quota.InputTokens:  {{}},
	quota.OutputTokens: {{Basis: quota.PromptAndCap}, {Basis: quota.PromptAndCap, Kept: true}, {Basis: quota.PromptOnly}},
	quota.Tokens: {
		{Basis: quota.PromptAndCap}, {Basis: quota.PromptAndCap, Kept: true},
		{Basis: quota.PromptOrCap}, {Basis: quota.PromptOrCap, Kept: true},
		{Basis: quota.PromptOnly}, {Basis: quota.PromptOnly, Kept: true},
	},
}

// newLimit lists the hypotheses for a first reading. Of equally good ones, the first is believed.
func newLimit(now int64, r *quota.Reading, source quota.Source, expected quota.Charging, outputCap int64) *limit {
	l := &limit{Unit: r.Unit, N: r.N, Per: r.Per, Assumed: r.Assumed, Source: source, Born: now}
	shapes, drift := []shape{bucket, fixed, sliding, counter}, jitter
	if source == quota.FromHeaders && r.Reset > 0 {
		// A burst at the end of a period has to be earned, if an even pace brings the evidence.
		shapes = []shape{bucket, counter, sliding, fixed}
	}
	// A bucket keeps what is left unused. So it costs nothing to count on no refund until one is seen, if the bucket
	// holds enough calls to bring those readings.
	waitsForRefunds := r.Unit == quota.Tokens && expected.Basis != quota.PromptOnly && outputCap < r.N/firstRate
	add := func(s shape, per int64, flexible bool) {
		if s == counter && (r.Unit != quota.Requests || max(r.Reset, r.Wait) == 0) {
			return
		}
		m := Meter{Shape: s, N: float64(r.N), Per: per}
		if source == quota.FromHeaders {
			drift = quota.Margin(per)
		}
		if s == fixed {
			m.Drift = drift
		}
		for _, rule := range rulesFor[r.Unit] {
			h := hypothesis{Meter: m, Rule: rule, Flexible: flexible}
			favourite := expected
			favourite.Kept = expected.Kept || s == bucket && waitsForRefunds
			if rule != favourite && slices.Contains(rulesFor[r.Unit], favourite) {
				h.Loss = clearLead / 2
			}
			l.Hypotheses = append(l.Hypotheses, h)
		}
	}
	given := max(r.Reset, r.Wait)
	for _, s := range shapes {
		switch {
		case r.Assumed && s == bucket && r.Reset > 0:
			add(s, bucketPeriod(r, r.Per), true)
		case r.Assumed && s != bucket && given > 0:
			add(s, roundUp(given-r.Resolution), true)
		default:
			add(s, r.Per, false)
		}
	}
	if r.Assumed && r.Reset > 0 && r.Per <= minute {
		add(bucket, r.Per, false)
	}
	if r.Assumed && given == 0 && r.Per != second {
		add(sliding, second, false)
	}
	return l
}

func (l *limit) best() *hypothesis { return &l.Hypotheses[l.Best] }

// replay counts the calls that were made before the limit was known.
func (l *limit) replay(h *history) {
	l.Marks, l.FirstCall = map[int64][]mark{}, h.Calls+1
	for i := range h.Records {
		r := h.Records[i]
		if l.Source == quota.FromHeaders && h.Calls < coldCalls {
			r.At = min(r.At+max(moment-quota.Margin(l.best().Per), 0), l.Born)
		}
		r.Sent = r.At
		number := h.Calls - int64(len(h.Records)-1-i)
		l.charge(r.At, number, &r)
		if l.CountsRefusals && r.Fate != uncharged {
			r.Fate = charged
		}
		if r.Ended || r.Fate != charged {
			l.end(r.At, &flight{Number: number, Record: r}, &r)
		}
	}
}

// charge counts a call in every hypothesis.
func (l *limit) charge(now, number int64, r *Record) {
	marks := make([]mark, len(l.Hypotheses))
	for i := range l.Hypotheses {
		h := &l.Hypotheses[i]
		h.advance(now)
		marks[i] = h.mark()
		held, owed := h.costs(r, l.Unit)
		h.charge(held)
		h.Held += held
		h.Owed += owed
	}
	l.Marks[number] = marks
}

// end replaces what a call was charged by what it has cost, as the outcome describes it.
func (l *limit) end(now int64, f *flight, outcome *Record) {
	if l.Marks[f.Number] == nil {
		return
	}
	delete(l.Marks, f.Number)
	for i := range l.Hypotheses {
		h := &l.Hypotheses[i]
		held, owed := h.costs(&f.Record, l.Unit)
		h.Held, h.Owed = h.Held-held, h.Owed-owed
		if len(l.Marks) == 0 {
			h.Held, h.Owed = 0, 0
		}
		cost := held
		if outcome.Fate == uncharged || outcome.Fate != charged && !l.CountsRefusals {
			cost = 0
		} else if outcome.Settled {
			cost = min(outcome.final(h.Rule, l.Unit), h.N)
		}
		h.advance(now)
		if cost > held {
			h.charge(cost - held)
		} else if cost < held {
			h.amend(f.Sent, cost-held)
		}
		if i == l.Best {
			l.Tally.Spent += cost
		}
	}
}

// observe shows a reading to every hypothesis, and believes another only if it is clearly better.
func (l *limit) observe(now int64, o *observation) {
	marks := l.Marks[o.Number]
	o.first, o.previous = l.Readings == 0, l.LastRead
	o.sentBeforeFirst = o.Number < l.FirstCall
	o.born = l.Born
	o.opensRound = l.Round <= 0
	if o.opensRound {
		l.Round = o.open
	}
	l.Round--
	o.closesRound = l.Round == 0
	l.Readings++
	if o.Reset > 0 && o.Sent >= l.LastRead {
		l.FreeAt = now + 2*(o.Reset+o.Resolution)
	}
	l.LastRead = max(l.LastRead, o.Sent)
	l.N = o.N
	if o.Used >= 0 {
		l.MostRoom = max(l.MostRoom, float64(o.N-o.Used)+o.scale)
	}
	least := math.Inf(1)
	for i := range l.Hypotheses {
		h := &l.Hypotheses[i]
		h.advance(now)
		h.N = float64(o.N)
		h.Floor = 0
		if l.Surprises > 0 && h.Mistimed && o.Unit == quota.Requests && l.MostRoom > 2 {
			// A bucket that is full too soon holds less than its limit, as when 600 a minute means 10 a second.
			h.Floor = max(h.N-l.MostRoom, 0)
		}
		k := h.mark()
		if marks != nil {
			k = marks[i]
		} else if o.Fate == charged {
			continue
		}
		miss := min(h.observe(o, k), maxLoss)
		if !o.sentBeforePause {
			h.Loss += miss
		}
		if h.Per <= shortPeriod && h.Shape != sliding {
			h.Loss = math.Inf(1)
		}
		least = min(least, h.Loss)
	}
	if math.IsInf(least, 1) {
		return
	}
	for i := range l.Hypotheses {
		h := &l.Hypotheses[i]
		if math.IsInf(h.Loss, 1) { // It is out of the running, but can catch up if its period grows.
			h.Loss = clearLead + 1
		} else {
			h.Loss = min(h.Loss-least, maxLoss)
		}
	}
	if o.first || l.best().Loss > clearLead {
		l.Best = slices.IndexFunc(l.Hypotheses, func(h hypothesis) bool { return h.Loss < clearLead/4 })
	}
}

func (l *limit) describe(model string) quota.Limit {
	h := l.best()
	described := quota.Limit{Rate: quota.Rate{N: l.N, Per: h.Per}, Unit: l.Unit, Model: model}
	if h.Shape == bucket {
		described.Burst = l.N
	}
	return described
}
