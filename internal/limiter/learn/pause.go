package learn

import (
	"github.com/sluice/sluice/internal/limiter/quota"
)

// A pause stops a model's calls after a refusal or during an outage. It is a circuit
// breaker: when its time is up, one call goes alone to probe whether the trouble is over.
type pause struct {
	Until int64
	// Recheck is when a call goes anyway, since a long wait may have been asked for in error.
	Recheck int64
	// Limit is the one that the provider named, if any.
	Limit  quota.Limit
	Source quota.Source
	Down   bool

	// Since is when the trouble began, or zero if there is none. Probes counts those that have failed.
	Since, Probes int64
	// Stale is the last call that left before the latest bad news. What becomes of such calls is no news.
	Stale int64
	// Probe is the call that went alone, and the next waits for it until ProbeUntil.
	Probe, ProbeUntil int64
	// Spare is how many more calls may go with the next probe. It doubles while callers hang up on their probes, as
	// those do who have waited longest.
	Spare int64
	// RefusalTime is how long a refusal takes to come back.
	RefusalTime mean
}

// probing reports whether the next call goes alone.
func (p *pause) probing(calls int64) bool { return p.Since != 0 && (p.Down || calls == p.Stale) }

// advise adds the pause to a hold. A process that has only inherited a long pause soon tests it.
func (p *pause) advise(now int64, q *query, h *quota.Hold) {
	held := quota.Hold{Cause: quota.Paused, Source: p.Source, Limit: p.Limit, Scope: quota.ModelScope}
	held.Wait = p.Until - now
	held.Retry = min(p.Until, p.Recheck) - now
	if q.inherited && held.Wait > longWait {
		// A process that exits sooner never probes, so once the pause is old any process may do so at once.
		held.Retry = min(q.firstAskedAt+settle, p.Recheck+lifetime) - now
	}
	if p.ProbeUntil-now > max(held.Retry, 0) {
		held.Retry = p.ProbeUntil - now
		if held.Wait <= 0 {
			held.Cause, held.Wait = quota.Ramping, held.Retry
		}
	}
	if p.Down {
		held.Cause = quota.Outage
	}
	if p.Since != 0 && held.Cause != quota.Ramping {
		held.Age = now - p.Since
	}
	if held.Retry > 0 {
		h.Merge(&held)
	}
}

// sendAlone keeps other calls back until a refusal of this one would have been heard.
func (p *pause) sendAlone(now, number int64) {
	if p.Down && p.Probe != 0 && p.ProbeUntil == 0 && number <= p.Probe+p.Spare {
		return
	}
	p.Probe, p.ProbeUntil = number, now+min(2*int64(p.RefusalTime.Value), second)+jitter
	if p.Down || now < p.Until {
		p.ProbeUntil = now + maxBackoff
	}
}

// ended frees the way if the call was the probe.
func (p *pause) ended(number int64) {
	if p.Probe == number && p.ProbeUntil != 0 {
		p.ProbeUntil, p.Spare = 0, min(2*p.Spare+1, memory)
	}
}

// extend pauses for at least the given time.
func (p *pause) extend(now, wait int64) {
	if now+wait > p.Until {
		p.Until = now + wait
		p.Recheck = now + recheck
		if p.Since != 0 {
			p.Recheck = now + min(max(now-p.Since, recheck), lifetime)
		}
	}
}

// failed notes that a call was turned away, and reports whether that is news.
func (p *pause) failed(now, number, calls int64, down bool) (news bool) {
	if number <= p.Stale && p.Down == down {
		return false
	}
	if p.Since != 0 && p.Down == down && (down || number == p.Stale+1) {
		p.Probes++
	} else {
		p.Since, p.Probes = now, 0
	}
	p.Until = min(p.Until, now) // What the provider says now replaces what it said before.
	p.Down, p.Stale, p.Limit = down, calls, quota.Limit{}
	p.Probe, p.ProbeUntil, p.Spare = 0, 0, 0
	return true
}

// accepted ends the trouble if the call left after it began. It reports whether that was a lasting outage.
func (p *pause) accepted(number int64) (recovered bool) {
	if number <= p.Stale {
		return false
	}
	recovered = p.Down && p.Probes > 0
	*p = pause{Stale: p.Stale, RefusalTime: p.RefusalTime}
	return recovered
}

// backoff returns the wait before the next probe, which grows by a share of the trouble's age. A window has
// room again a round period after it was first used, at start. A counter has room, and a penalty ends, a little more
// than such a period after the refusal. No wait passes either time.
func (p *pause) backoff(now, start, retryAfter int64, share float64) int64 {
	if retryAfter > 0 && p.Probes < episodes { // The provider knows best, unless it keeps being wrong.
		return retryAfter
	}
	wait := min(max(firstBackoff, int64(share*float64(now-p.Since))), maxBackoff)
	for _, per := range probedPeriods {
		for _, at := range []int64{start + per + quota.Margin(per), p.Since + per + per/lateProbeShare} {
			if at > now+jitter {
				wait = min(wait, at-now)
			}
		}
	}
	return max(wait, retryAfter)
}
