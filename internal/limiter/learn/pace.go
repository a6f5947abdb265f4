package learn

import (
	"math"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// A pace spaces calls evenly, which is safe under every shape of limit.
//
// At first it is a slow start: every call raises the rate. If refusals show a limit on the
// rate, it approaches that along a cubic curve, as TCP's CUBIC does, and then probes beyond.
type pace struct {
	// Rate is in calls a second, and Next is when the next call is due.
	Rate float64
	Next int64
	// Ceiling bounds the rate.
	Ceiling float64
	// Burst is how many calls may still go ahead of the pace. It is negative if a rest has earned none.
	Burst float64
	// Goal is the highest rate that may be the limit, or zero during a slow start.
	Goal float64
	// Calls counts those since the last refusal, and Span is how many it takes to reach the goal.
	Calls, Span float64
}

func (p *pace) interval() int64 { return int64(float64(second) / min(p.Rate, p.Ceiling)) }

// advise returns the time until the next call is due, and how many more may go at once.
func (p *pace) advise(now int64) (wait int64, spare float64) {
	if p.Burst >= 1 {
		return 0, p.Burst - 1
	}
	return max(p.Next-now, 0), max(p.burstAfter(now)-1, float64(min(now-p.Next, timerSlack))/float64(p.interval()))
}

// burstAfter is the burst that a rest has earned.
func (p *pace) burstAfter(now int64) float64 {
	if p.Goal == 0 && p.Burst >= 0 && p.Ceiling == topRate && now > p.Next+moment {
		return firstBurst
	}
	return p.Burst
}

// admit counts a call. A slow start adds step to the rate.
func (p *pace) admit(now int64, step float64) {
	interval := p.interval()
	pressed := now < p.Next+interval+jitter
	p.Burst = max(p.burstAfter(now)-1, 0)
	if now < p.Next || now > p.Next+jitter {
		p.Next = now + interval
	} else {
		p.Next = max(p.Next, now-timerSlack) + interval
	}
	switch {
	case p.Goal == 0:
		p.Rate = min(p.Rate+step, topRate)
	case pressed:
		p.Calls++
		x := p.Calls/p.Span - 1
		exponent := 3.0
		if x > 1 { // Well beyond the goal, the limit must have risen, and may be anywhere.
			exponent = 9
		}
		planned := p.Goal * (1 + backoffDepth*math.Pow(x, exponent))
		p.Rate = min(planned, p.Rate+min(climbStep*p.Rate, rampStep), topRate)
	}
}

// hasten raises the rate of a slow start.
func (p *pace) hasten(rate float64) {
	if p.Goal == 0 && rate > p.Rate {
		before := p.interval()
		p.Rate = min(rate, topRate)
		p.Next -= before - p.interval()
	}
}

// restart begins a slow start again, well below a rate that has just been used.
func (p *pace) restart(used float64) {
	if p.Goal == 0 {
		p.Rate, p.Next, p.Burst = max(used*restartShare, firstRate), 0, -1
	}
}

// search aims at a limit that lies between two rates. The climb takes span calls.
func (p *pace) search(low, high, span float64) {
	p.Rate, p.Goal = max(low*(1-backoffDepth), slowestRate), max(high, slowestRate)
	p.Next, p.Burst, p.Calls = 0, 0, 0
	p.Span = span
}

// hold goes at once to a rate that is believed to be right, and probes beyond it after half a span.
func (p *pace) hold(rate, span float64) {
	p.search(rate, rate, span)
	p.Rate, p.Calls = p.Goal, span/2
}

func (p *pace) describe(model string) quota.Limit {
	r := quota.Rate{N: int64(math.Round(p.Rate)), Per: second, Burst: 1}
	if p.Rate < 10 { // Whole calls a second would be too coarse.
		r.N, r.Per = max(int64(math.Round(p.Rate*60)), 1), minute
	}
	return quota.Limit{Rate: r, Model: model}
}
