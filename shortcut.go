package sluice

import (
	"slices"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// Allow and Wait have two shortcuts for a limiter in memory, which they try before
// the general path. BenchmarkDecision holds them to their targets.

// isPlain reports whether every call simply spends from the same few rates.
func isPlain(config *Config, limits []quota.Limit) bool {
	special := func(l quota.Limit) bool { return l.PerUser || l.Model != "" || l.Unit == quota.InFlight }
	return config.Store == nil && !config.Adaptive && !slices.ContainsFunc(limits, special)
}

// spend charges a call to a plain limiter. If it returns false, the general path decides.
func (l *Limiter) spend(now int64, r *Request) bool {
	l.mu.Lock()
	spent := l.plain && l.queue.Len() == 0 && r.valid() && l.state.Spend(now, l.member, int64(r.Input), int64(r.Output))
	l.mu.Unlock()
	return spent
}

// noteRefusalLocked lets Allow repeat a refusal without the lock, if it holds for
// every call. A flood of calls then does not slow down those who need the lock.
func (l *Limiter) noteRefusalLocked(h *quota.Hold) {
	if l.plain && h.Cause == quota.AtLimit && h.Limit.Unit == quota.Requests {
		l.refusesUntil.Store(l.state.Now() + h.Wait)
	}
}
