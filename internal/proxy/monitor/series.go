package monitor

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/send"
)

// slowestMemory is how long one slow answer stays a model's slowest.
const slowestMemory = 10 * time.Minute

type seriesKey struct{ account, model string }

func hostOf(account string) string {
	host, _, _ := strings.Cut(account, "/")
	return host
}

// A series is what is known of one model of one account. The monitor's mutex guards it.
type series struct {
	seriesKey
	// These are shared with the series of other keys, so that a key which is replaced leaves no trouble behind.
	host    *host
	latency *latency

	counters
	unsampled point
	errors    map[errorKey]*errorCount
	// lastWord is the error, if any, of the newest attempt that has ended, which was sent at lastWordAt.
	lastWord   *errorCount
	lastWordAt time.Time

	open, inFlight       map[*Call]bool
	lastUsed, lastAnswer time.Time
	snapshot             func() sluice.Snapshot // of the account, as the last call knew it
	load                                        // from the latest snapshot
}

// Counters can be copied and then read without the lock.
type counters struct {
	total                Totals
	waitTime, answerTime prometheus.Histogram
	History              history[point] `json:"history,omitempty"`
}

func newSeries(key seriesKey) *series {
	s := &series{
		seriesKey: key, host: &host{}, latency: &latency{},
		errors: map[errorKey]*errorCount{}, open: map[*Call]bool{}, inFlight: map[*Call]bool{},
	}
	s.waitTime = newHistogram(key, "sluice_wait_seconds", "Time that attempts waited to be admitted.")
	s.answerTime = newHistogram(key, "sluice_provider_seconds", "Time that the provider took over a whole answer.")
	return s
}

func (s *series) add(now time.Time, r Result, e send.Event) {
	s.total.add(r, e)
	s.waitTime.Observe(e.Waited.Seconds())
	s.unsampled.Input += e.Usage.Input
	s.unsampled.Output += e.Usage.Output
	if e.Sent {
		s.unsampled.Sent++
	}
	if r != Accepted {
		s.unsampled.Errors++
		return
	}
	s.unsampled.Accepted++
	s.answerTime.Observe(e.Took.Seconds())
	s.lastAnswer, s.host.lastAnswer = now, now
	s.host.answers.add(now.Unix(), 1)
	if l := s.latency; e.Took > l.slowest || now.Sub(l.slowestAt) > slowestMemory {
		l.slowest, l.slowestAt = e.Took, now
	}
}

// count records an error, which need not have harmed anyone.
func (s *series) count(now time.Time, key errorKey, message string) *errorCount {
	if s.errors[key] == nil {
		s.errors[key] = &errorCount{}
	}
	e := s.errors[key]
	e.count++
	e.last, e.message = now, strings.TrimPrefix(message, "sluice: ")
	return e
}

// harm records that an error has harmed so many more calls.
func (s *series) harm(e *errorCount, at time.Time, calls int) {
	e.harmed.add(at.Unix(), calls)
	s.host.lastHarm = later(s.host.lastHarm, at)
}

// hear takes the provider's word on an attempt. An answer may come after the errors of calls that were sent later.
func (s *series) hear(sentAt time.Time, failure *errorCount, replied bool) {
	if replied {
		s.latency.repliedTo = later(s.latency.repliedTo, sentAt)
	}
	if !sentAt.Before(s.lastWordAt) {
		s.lastWord, s.lastWordAt = failure, sentAt
	}
}

func (s *series) idleFor(now time.Time) time.Duration {
	if len(s.open) > 0 {
		return 0
	}
	return now.Sub(s.lastUsed)
}

// A host is what all the series of one provider have in common.
type host struct {
	answers              tally // by the second
	lastAnswer, lastHarm time.Time
}

// A latency says how promptly one model of one provider replies.
type latency struct {
	slowest   time.Duration // of its recent answers
	slowestAt time.Time
	// repliedTo is when the newest attempt was sent that has had a reply, good or bad.
	repliedTo time.Time
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// An errorKey is a kind of error. There are few, since statuses and causes are few.
type errorKey struct {
	result Result
	status int
	cause  string
}

type errorCount struct {
	count   int
	last    time.Time
	message string // of the last
	harmed  tally  // calls, by the second
}

// A point is what happened to a series in one sample period.
type point struct {
	Waiting  int `json:"waiting,omitempty"`
	Sent     int `json:"sent,omitempty"`
	Accepted int `json:"accepted,omitempty"`
	Errors   int `json:"errors,omitempty"` // every other result
	Input    int `json:"input,omitempty"`
	Output   int `json:"output,omitempty"`
}
