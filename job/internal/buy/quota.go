package buy

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice"
)

const (
	// bytesPerToken is the usual size of a token in English text.
	bytesPerToken = 4
	// quotaFreshness is how long a view of the limiters serves before it is read again.
	quotaFreshness = 100 * time.Millisecond
	// roomShare is the part of a token limit that one call may plan to take, since its prompt is only estimated.
	roomShare = 0.85
)

// A quota is what the executor knows of a target's limits. The limiter enforces them; this only informs the
// choice of caps and pack sizes.
type quota struct {
	// account and models are those that the target's calls have used.
	account string
	models  []string
	read    time.Time

	limits   []sluice.LimitStatus
	charging sluice.Charging
	hold     sluice.Hold
	// left is how many rows the run had yet to do.
	left int
}

// declare starts from what is known before any call.
func (q *quota) declare(t *Target) {
	q.models = []string{"", t.Model}
	if t.Provider != nil {
		q.charging = t.Provider.Charging
	}
	q.update(t, sluice.Snapshot{})
}

// update keeps the limits that apply to the target's own calls.
func (q *quota) update(t *Target, s sluice.Snapshot) {
	q.limits, q.hold = nil, s.Hold
	known := slices.Clone(s.Limits)
	for _, limit := range t.Limits {
		listed := func(l sluice.LimitStatus) bool { return l.Source == sluice.Declared && l.Limit == limit }
		if !slices.ContainsFunc(known, listed) {
			known = append(known, sluice.LimitStatus{Limit: limit, Remaining: size(limit)})
		}
	}
	for _, l := range known {
		// A limit that only another process declared holds back no call of this one.
		own := l.Source != sluice.Declared || slices.Contains(t.Limits, l.Limit)
		if own && slices.ContainsFunc(q.models, l.Limit.Covers) {
			q.limits = append(q.limits, l)
		}
	}
	for _, model := range s.Models {
		if model.Name != "" && slices.Contains(q.models, model.Name) {
			q.charging, q.hold = model.Charging, model.Hold
		}
	}
}

// refreshQuota reads the target's limiter again if that is due, or if force is set.
func (t *target) refreshQuota(force bool) {
	t.mu.Lock()
	due := t.Sender != nil && !t.batched && (force || time.Since(t.quota.read) >= quotaFreshness)
	if due {
		t.quota.read = time.Now()
	}
	account := t.quota.account
	t.mu.Unlock()
	if !due {
		return
	}
	snapshots := t.Sender.Snapshots()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range snapshots {
		if s.Account == account || account == "" && len(snapshots) == 1 {
			t.quota.update(&t.Target, s)
		}
	}
}

// size is the most that one call can take from a limit.
func size(l sluice.Limit) int { return cmp.Or(l.Burst, l.N) }

// capRoom returns the largest cap that fits the token limits beside a prompt.
func (q *quota) capRoom(input int) int {
	room := math.MaxInt32
	if q.charging.Basis == sluice.PromptOnly {
		return room
	}
	for _, l := range q.limits {
		fits := int(min(roomShare*float64(size(l.Limit)), math.MaxInt32))
		switch {
		case l.Limit.Unit == sluice.Tokens && q.charging.Basis == sluice.PromptAndCap:
			room = min(room, fits-input)
		case l.Limit.Unit == sluice.Tokens, l.Limit.Unit == sluice.OutputTokens:
			room = min(room, fits)
		}
	}
	return room
}

// tokenRoom returns the most tokens that one call should plan on.
func (q *quota) tokenRoom() int {
	room := math.MaxInt32
	for _, l := range q.limits {
		if l.Limit.Unit == sluice.Tokens || l.Limit.Unit == sluice.InputTokens {
			room = int(min(float64(room), roomShare*float64(size(l.Limit))))
		}
	}
	return room
}

// held returns what a call takes from a limit as it is admitted, before any refund.
func (q *quota) held(unit sluice.Unit, usage sluice.Usage, outputCap int) int {
	charging := q.charging
	charging.Kept = charging.Kept || charging.Basis != sluice.PromptOnly
	return charging.Cost(unit, usage, outputCap)
}

// capBinds reports whether the cap is charged against a limit that would hold back so many calls more than the
// limits that it plays no part in.
func (q *quota) capBinds(calls int, usage sluice.Usage, outputCap int) bool {
	var withCap, without time.Duration
	for _, l := range q.limits {
		if l.Limit.Unit == sluice.InFlight {
			continue
		}
		cost := q.held(l.Limit.Unit, usage, outputCap)
		wait := refillTime(l, float64(calls)*float64(cost))
		if cost > q.held(l.Limit.Unit, usage, usage.Output+1) {
			withCap = max(withCap, wait)
		} else {
			without = max(without, wait)
		}
	}
	return withCap > without
}

// refillTime returns how long a limit takes to let a demand through, if it refills evenly.
func refillTime(l sluice.LimitStatus, demand float64) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	periods := max(0, demand-float64(l.Remaining)) / float64(l.Limit.N)
	return time.Duration(min(periods*float64(l.Limit.Per), float64(century)))
}
