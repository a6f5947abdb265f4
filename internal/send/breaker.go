package send

import (
	"sync"
	"time"

	"github.com/sluice/sluice"
)

const (
	// An outage is suspected when different calls fail with no answer among them: this many one after
	// another, or this many in all.
	failuresInTurn = 4
	failuresAtOnce = 16
	// maxRemembered bounds the models of an account and the failing calls of a model that are kept in mind.
	maxRemembered = 4096
	// An equal call that leaves sooner than this after one came back is another caller's, not a retry.
	shortestBackoff = 40 * time.Millisecond
	// Trouble is over once nothing has gone wrong for this long.
	troubleForgiven = 2 * time.Minute
	// latencyWeight makes the mean latency follow about the last eight answers.
	latencyWeight = 8
)

// A breaker is the circuit breaker of one model. It answers one question: did this call fail, or the provider?
//
// The evidence is always another call, one that is not itself in doubt. A failure is the call's own if a call
// that left after it is answered, and the provider's if such a call fails too. A job can make up that other
// call (see [Call.Control]). An application's transport cannot, and goes by the calls that happen to follow.
// While the breaker is open, the limiter pauses the model and lets single calls through.
type breaker struct {
	mu sync.Mutex
	// answered is when the newest call that succeeded was sent, answeredAt when the last came back, and latency how
	// long such calls take.
	answered, answeredAt time.Time
	latency              time.Duration
	// histories holds the calls that were refused or have failed, by fingerprint. Latest came back last.
	histories map[uint64]*history
	latest    *history
	// redeemedAt is when one of them was last answered after all.
	redeemedAt time.Time
	trouble    trouble

	// active counts the calls that wait for quota or are in flight, and so may still bring evidence.
	active int
	// controlling is set while a control call is under way. Refuted is when the last that brought no answer
	// was sent, and blocked the last that got a 403 or a 404.
	controlling      bool
	refuted, blocked time.Time
	// changed, if set, is closed at the next event that may settle a question.
	changed chan struct{}
}

// A trouble is a series of refusals and failures with no answer among them.
type trouble struct {
	// since is when it began, and until when it counts as present.
	since, until time.Time
	// failures counts them all. AtOnce counts different calls, and inTurn those that were sent after the one
	// before had failed, which was at counted.
	failures, atOnce, inTurn int
	counted                  time.Time
	// open is set once a control call has failed, and logged once the trouble is in the log.
	open, logged bool
}

// A history is the record of a call that has not got through.
type history struct {
	// first is when it was first sent, and last when it last came back.
	first, last time.Time
	failures    int
	// overtaken counts the times that it came back although a call that left after it was answered, by
	// their weights.
	// Counted is when it last did, or else first.
	overtaken int
	counted   time.Time
}

func (b *breaker) meanLatency() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.latency
}

func (b *breaker) isOpen() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.trouble.open
}

// isSurelyDown reports whether an outage has lasted too long to be a run of bad luck.
func (b *breaker) isSurelyDown() bool {
	const longerThanChance = 30 * time.Second
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.trouble.open && time.Since(b.trouble.since) > longerThanChance
}

// neverWorked reports whether calls have failed and none was ever answered.
func (b *breaker) neverWorked() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.answered.IsZero() && b.trouble.failures > 0
}

func (b *breaker) enter() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.active++
}

func (b *breaker) leave() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.active--
	b.notifyLocked()
}

func (b *breaker) notifyLocked() {
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}

// succeededLocked notes an answer, and reports whether it ends trouble that was logged.
func (b *breaker) succeededLocked(sent, now time.Time) (recovered bool) {
	if b.answered.IsZero() {
		b.latency = now.Sub(sent)
	}
	b.latency += (now.Sub(sent) - b.latency) / latencyWeight
	b.answeredAt = now
	if sent.After(b.answered) {
		b.answered = sent
	}
	if sent.Before(b.trouble.since) {
		return false // It left before the trouble, and says nothing about it.
	}
	recovered = b.trouble.logged
	b.trouble = trouble{}
	return recovered
}

// troubledLocked notes a refusal or a failure, and returns how long they have gone on.
func (b *breaker) troubledLocked(sent, now time.Time, retryAfter time.Duration) time.Duration {
	if sent.After(b.trouble.until) {
		b.trouble = trouble{since: now}
	}
	b.trouble.until = now.Add(retryAfter + troubleForgiven)
	return now.Sub(b.trouble.since)
}

// cameBackLocked notes that an attempt brought no answer, in the history of its call.
func (b *breaker) cameBackLocked(a *attempt, outcome sluice.Outcome, now time.Time) {
	if a.history == nil {
		fingerprint := a.fingerprint()
		h := b.histories[fingerprint]
		if h == nil || a.sent.Sub(h.last) < shortestBackoff || a.sent.Sub(h.last) > troubleForgiven {
			if b.histories == nil || len(b.histories) >= maxRemembered {
				b.histories = map[uint64]*history{}
			}
			h = &history{first: a.sent, counted: a.sent}
			b.histories[fingerprint] = h
		}
		a.history = h
	}
	if b.answered.After(a.history.counted) {
		a.history.overtaken += b.weightLocked(a.history, outcome)
		a.history.counted = now
	}
	a.history.last = now
}

// weightLocked says how much it tells against a call that it has come back once more while others are answered.
func (b *breaker) weightLocked(h *history, outcome sluice.Outcome) int {
	switch {
	case outcome != sluice.Throttled || !b.redeemedAt.After(h.first):
		return 2
	case b.latest != h && b.latest.last.After(b.answeredAt): // It is one of a run of refusals, as at a limit.
		return 0
	}
	return 1 // Other calls have been refused and then answered, so this may be bad luck.
}

// failedLocked notes a failure, and reports whether an outage is to be suspected. When a call fails again,
// that says something about the call and nothing about the provider.
func (b *breaker) failedLocked(h *history, sent, now time.Time, overloaded bool) (suspected bool) {
	t := &b.trouble
	t.failures++
	h.failures++
	if h.failures == 1 && !overloaded { // A full server turns many away at once.
		t.atOnce++
	}
	if h.failures == 1 && !sent.Before(t.counted) {
		t.inTurn++
		t.counted = now
	}
	return t.inTurn >= failuresInTurn || t.atOnce >= failuresAtOnce
}
