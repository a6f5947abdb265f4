package learn

import "math"

// A count says how many of some calls were refused. Its odds are likelihood ratios under a binomial distribution.
type count struct{ Refused, Calls float64 }

func (c count) plus(other count) count {
	return count{c.Refused + other.Refused, c.Calls + other.Calls}
}

func (c count) share() float64 { return c.Refused / c.Calls }

// logLikelihood is that of the count if calls are refused at some share.
func (c count) logLikelihood(share float64) float64 {
	return c.Refused*math.Log(max(share, epsilon)) + (c.Calls-c.Refused)*math.Log(max(1-share, epsilon))
}

// oddsAbove is how much likelier the count is at its own share than at a lower one.
func (c count) oddsAbove(share float64) float64 {
	return math.Exp(c.logLikelihood(max(c.share(), share)) - c.logLikelihood(share))
}

// oddsOfARise is how much likelier two counts are if the share has risen between them than if it has not.
func oddsOfARise(before, after count) float64 {
	if after.share() <= before.share() {
		return 1
	}
	pooled := before.plus(after).share()
	return after.oddsAbove(pooled) * math.Exp(before.logLikelihood(before.share())-before.logLikelihood(pooled))
}
