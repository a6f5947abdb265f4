package sluicehttp

import "time"

const (
	// A provider is down when different calls fail with no success among them:
	// this many one after another, or this many in all.
	failuresInTurn  = 4
	failuresAtOnce  = 16
	maxRemembered   = 4096
	shortestBackoff = 40 * time.Millisecond
	troubleForgiven = 2 * time.Minute
)

// A health tells an outage of one model from calls that fail by themselves. The
// account's lock guards it.
type health struct {
	// answered is when the newest call that succeeded was sent, and latency how long that takes.
	answered time.Time
	latency  time.Duration
	// suspects are the calls that were refused or have failed, by fingerprint,
	// so that one is known again when a layer above sends it anew.
	suspects map[uint64]*suspect
	// latest is the one that came back last.
	latest *suspect

	// since is when the present trouble began, and until when it counts as present.
	since, until time.Time
	// inTurn counts failures of calls sent after the one before had failed, at counted.
	inTurn, atOnce int
	counted        time.Time
	// logged is set once the trouble is in the log.
	logged bool
}

// withHealth calls f with the model's health.
func (a *account) withHealth(model string, f func(*health)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	h := a.health[model]
	if h == nil {
		if len(a.health) >= maxRemembered {
			clear(a.health)
		}
		h = new(health)
		a.health[model] = h
	}
	f(h)
}

// succeeded notes an answer, and reports whether it ends trouble that was logged.
func (h *health) succeeded(sent, now time.Time) (recovered bool) {
	if h.answered.IsZero() {
		h.latency = now.Sub(sent)
	}
	if h.latency += (now.Sub(sent) - h.latency) / 8; sent.After(h.answered) {
		h.answered = sent
	}
	if sent.Before(h.since) { // it says nothing about the trouble
		return false
	}
	recovered = h.logged
	h.endTrouble()
	return recovered
}

func (h *health) endTrouble() {
	*h = health{answered: h.answered, latency: h.latency, suspects: h.suspects, latest: h.latest}
}

// troubled notes a refusal or a failure, and returns how long they have gone on.
func (h *health) troubled(now time.Time, retryAfter time.Duration) time.Duration {
	if now.After(h.until) {
		h.endTrouble()
		h.since = now
	}
	h.until = now.Add(retryAfter + troubleForgiven)
	return now.Sub(h.since)
}

// A suspect is the record of a call that has not got through.
type suspect struct {
	// first is when it was first sent, and last when it last came back.
	first, last time.Time
	failures    int
	// passedOver counts the times that it came back although a call that left
	// after it was answered. Counted is when it last did, or else first.
	passedOver int
	counted    time.Time
}

// suspect returns the record for a call that has come back unanswered for the
// first time. An equal call that came back a backoff earlier is taken to be the
// same one; one that overlaps it is another caller's.
func (h *health) suspect(call uint64, sent time.Time) *suspect {
	s := h.suspects[call]
	if s == nil || sent.Sub(s.last) < shortestBackoff || sent.Sub(s.last) > troubleForgiven {
		if h.suspects == nil || len(h.suspects) >= maxRemembered {
			h.suspects = map[uint64]*suspect{}
		}
		s = &suspect{first: sent, last: sent, counted: sent}
		h.suspects[call] = s
	}
	return s
}

// cameBack notes that a suspect has again come back unanswered.
func (h *health) cameBack(s *suspect, now time.Time) {
	if h.answered.After(s.counted) {
		s.passedOver, s.counted = s.passedOver+1, now
	}
	s.last = now
}

// failed notes a failure, and reports whether all calls fail. When a call fails
// again, that says something about the call and nothing about the provider.
func (h *health) failed(s *suspect, sent, now time.Time, overloaded bool) (down bool) {
	if s.failures++; s.failures == 1 {
		if !overloaded { // a full server turns many away at once
			h.atOnce++
		}
		if !sent.Before(h.counted) {
			h.inTurn, h.counted = h.inTurn+1, now
		}
	}
	return h.inTurn >= failuresInTurn || h.atOnce >= failuresAtOnce
}
