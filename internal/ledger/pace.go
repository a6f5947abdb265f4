package ledger

import (
	"cmp"
	"math"
)

const (
	// firstRate is the calls a second that a model gets before anything is known.
	firstRate = 16
	// firstBurst calls may go at once.
	firstBurst = 4
	// rampStep is added to the rate for each call, so it doubles every 0.35 s.
	rampStep = 2
	topRate  = 1e7
)

// A pace spaces calls, so that a limit which nothing states is met gently.
//
// It ramps up until a refusal that nothing explains. From then on it probes:
// after each spell it starts from a rate that was shown to work, climbs
// to near the one that failed, creeps up to that, and speeds up beyond it.
type pace struct {
	Rate float64
	// Next is when the next call is due.
	Next int64
	// Saved is when the present burst must be over.
	Saved int64
	// Gap is the recent time between calls, and Last the time of the last one.
	Gap  float64
	Last int64
	// Crowd is a count of calls that fades as they arrive. Lag is the longest
	// that a recent call took to leave.
	Crowd float64
	Lag   int64

	Probing bool
	Spells  int64
	// Failed is the rate that was refused. The climb is from Floor towards Goal.
	// Climb counts its calls, and Span is how many it should take.
	Failed, Floor, Goal float64
	Climb, Span         float64
	// Calls and Time total the earlier runs and the time that they took, scaled
	// down to a short memory. LastCalls and Sample are those of the last run,
	// timed from the spell before it. The newest spell began at SpellAt.
	Calls, Time     float64
	LastCalls       float64
	Sample, SpellAt int64
	// Accepted is the count of accepted calls at that spell, and Before at the one before.
	Accepted, Before uint64
}

func newPace() pace { return pace{Rate: firstRate} }

func (p *pace) interval() int64 { return int64(float64(second) / p.Rate) }

func (p *pace) check(now int64, model string, paced bool, h *Hold) {
	switch {
	case p.Probing && now < p.Next:
		h.add(p.Next-now, ModelScope, AtLimit, Probed, new(p.limit(model)))
	case !p.Probing && !paced:
		h.add(max(p.Next-now, 0), ModelScope, Ramping, Probed, &Limit{})
	}
}

func (p *pace) limit(model string) Limit {
	r := Rate{N: int64(p.Rate + 0.5), Per: second, Burst: 1}
	if p.Rate < 10 {
		r.N, r.Per = max(int64(p.Rate*60+0.5), 1), minute
	}
	return Limit{Rate: r, Model: model}
}

// crowd is about how many calls have left but may not have arrived.
func (p *pace) crowd(now int64) float64 {
	return p.Crowd * max(0, 1-float64(now-p.Last)/float64(jitter+p.Lag))
}

// admit counts a call, raises the ramp by step, and returns how many calls left just before.
func (p *pace) admit(now int64, step float64) (crowd float64) {
	interval := p.interval()
	pressed := now < p.Next+interval+jitter
	elapsed := float64(now - p.Last)
	crowd = p.crowd(now)
	if p.Last != 0 {
		p.Gap += (min(elapsed, 2*max(p.Gap, float64(interval))) - p.Gap) / 4
	}
	p.Crowd, p.Last, p.Lag = crowd+1, now, int64(float64(p.Lag)*fade(now-p.Last, second))

	// Timers are late, so fast calls may catch up a little.
	credit := min(2*millisecond, 32*interval)
	if interval > 4*millisecond {
		credit = 0
	}
	if !p.Probing && (now > p.Next+second/4 || now < p.Saved) { // a burst is earned by rest, not by lateness
		if now >= p.Saved {
			p.Saved = now + jitter
		}
		credit = max(credit, (firstBurst-1)*interval)
	}
	p.Next = min(max(p.Next, now-credit), now) + interval
	switch {
	case p.Probing && pressed:
		p.climb()
	case !p.Probing:
		p.Rate = min(p.Rate+step, topRate)
	}
	return crowd
}

// climb raises the rate by one call's share of the planned climb.
func (p *pace) climb() {
	p.Climb++
	near := max(p.Floor, 0.9*p.Goal)
	quick, slow := min(p.Climb/max(min(p.Span, 60), 2*p.Floor), 1), p.Climb/p.Span
	cube := slow * slow * slow
	planned := p.Floor + (near-p.Floor)*quick + (p.Goal-near)*slow + near*cube*cube/12
	steepest := p.Rate / 32
	if p.Spells == 1 { // one spell says little
		steepest *= 3
	}
	p.Rate = min(planned, p.Rate+min(steepest, rampStep/2), topRate)
}

// accepted speeds up the ramp where answers come faster than it doubles.
func (p *pace) accepted(latency int64) {
	if !p.Probing {
		step := max(float64(second)/float64(max(2*latency, 1))-rampStep, 0)
		p.hasten(p.Rate + min(step, 2*p.Rate))
	}
}

func (p *pace) hasten(rate float64) {
	if !p.Probing {
		p.Rate = min(max(p.Rate, rate), topRate)
		p.Next = min(p.Next, p.Last+p.interval())
	}
}

func (p *pace) slowTo(rate float64) {
	if !p.Probing {
		p.Rate = min(p.Rate, max(rate, 1))
	}
}

// refused begins a spell that nothing explains. If calls go in bursts under a
// declared limit, its rate is the one that failed.
func (p *pace) refused(now int64, declared float64) {
	if p.Failed = declared; p.Probing || declared == 0 {
		p.Failed = min(p.Rate, 1.25*float64(second)/max(p.Gap, 1), cmp.Or(declared, topRate))
	}
	p.Calls, p.Time = p.Calls+p.LastCalls, p.Time+float64(p.Sample)
	if keep := max(16/p.Calls, float64(second)/p.Time); keep < 1 {
		p.Calls, p.Time = p.Calls*keep, p.Time*keep
	}
	if p.Sample = 0; p.SpellAt != 0 {
		p.Sample = now - p.SpellAt
	}
	p.SpellAt, p.Before = now, p.Accepted
	p.Spells++
}

// plan sets the climb that follows a spell, given how many calls were accepted
// ever and in the last minute. If a window explains the spell, the rate was not at fault.
func (p *pace) plan(spell *pause, accepted uint64, lastMinute int64, window bool) {
	if p.Accepted, p.LastCalls = accepted, 0; p.Sample > 0 {
		p.LastCalls = max(float64(accepted)-float64(p.Before), 1)
	}
	if window {
		p.Probing, p.Rate = false, max(p.Failed, firstRate)
		return
	}
	// The limit was spent at both ends of a run, so the run's mean rate is safe.
	floor, wasted := p.Failed/2, min(spell.Until-spell.Since, 2*second)
	if p.Sample > 0 {
		floor = (p.Calls + p.LastCalls) / (p.Time + float64(p.Sample)) * float64(second)
	}
	if p.Sample > 0 && spell.LastRun >= 16 {
		floor = max(floor, p.LastCalls/float64(p.Sample)*float64(second))
		if spell.Since-spell.LastStart > 2*wasted {
			floor = max(floor, 0.9*p.Failed) // it worked for a good while
		} else {
			floor = math.Sqrt(floor * p.Failed) // it lived on what the pause had saved
		}
	}
	floor = max(floor, float64(lastMinute)/60/2) // a long spell before a short run would hide that
	if spell.LastRun < 4 {
		floor = min(floor, 0.75*p.Failed) // the limit may have fallen
	}
	p.Goal = p.Failed
	if wasted >= second/2 { // too dear to rush back to
		p.Goal = min(p.Failed, 1.2*floor)
	}
	p.Probing, p.Climb = true, 0
	p.Floor = max(min(floor, 0.95*p.Failed), 1.0/600)
	p.Rate, p.Next = p.Floor, 0
	// The first spells say little. The more calls a spell wastes, the longer
	// until the next is risked.
	p.Span = max(12, 4*p.Floor*float64(wasted)/float64(second)) * float64(int64(1)<<min(p.Spells-1, 3))
}
