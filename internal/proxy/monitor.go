package proxy

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/sluicehttp"
)

const (
	// Callers choose keys and model names, so both their number and their
	// length are bounded. Pairs beyond maxSeries are counted as overflow until
	// others have been idle for long enough to be dropped.
	maxSeries     = 200
	maxLabelBytes = 120
	idleSamples   = 3600

	samplePeriod = time.Second
	keptSamples  = 180
)

var (
	overflow = seriesKey{"(other)", "(other)"}
	// waitBounds are the upper ends of the wait histogram's buckets, in seconds.
	waitBounds = [...]float64{0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300}
)

// Totals counts the work of a [Server].
type Totals struct {
	Calls      int64 // passed to the transport
	Refused    int64 // requests that got an error of the proxy's own
	Sent       int64 // attempts that went to a provider
	Throttled  int64 // attempts that a provider refused for its limits or its load
	Failed     int64 // attempts that went wrong in another way
	TurnedAway int64 // calls that ended unsent
	Input      int64 // tokens
	Output     int64
	Waited     time.Duration // by all calls together
	Longest    time.Duration // the longest single wait
}

func (t *Totals) add(e sluicehttp.Event) {
	t.Input += int64(e.Usage.Input)
	t.Output += int64(e.Usage.Output)
	t.Waited += e.Waited
	t.Longest = max(t.Longest, e.Waited)
	if !e.Sent {
		t.TurnedAway++
		return
	}
	t.Sent++
	switch e.Outcome {
	case sluice.Accepted, sluice.Rejected:
	case sluice.Throttled, sluice.Overloaded:
		t.Throttled++
	default:
		t.Failed++
	}
}

type seriesKey struct{ account, model string }

// A series is what is known of one model of one account.
type series struct {
	Totals
	waits [len(waitBounds) + 1]uint64

	sampled Totals // at the last sample
	idle    int    // samples in a row in which nothing happened
	history trace[point]
}

// A monitor collects what the transport reports, for the page and the metrics.
type monitor struct {
	snapshots func() []sluice.Snapshot
	received  atomic.Int64

	mu       sync.Mutex
	total    Totals
	refusals map[string]int64 // the proxy's own, by reason
	series   map[seriesKey]*series
	use      map[limitKey]trace[percent]
}

func newMonitor(snapshots func() []sluice.Snapshot) *monitor {
	return &monitor{snapshots: snapshots, refusals: map[string]int64{}, series: map[seriesKey]*series{}}
}

func (m *monitor) observe(e sluicehttp.Event) {
	bucket, _ := slices.BinarySearch(waitBounds[:], e.Waited.Seconds())
	m.mu.Lock()
	defer m.mu.Unlock()
	m.total.add(e)
	s := m.series[m.trackLocked(e.Account, e.Model)]
	s.add(e)
	s.waits[bucket]++
}

func (m *monitor) refused(reason string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refusals[reason]++
	m.total.Refused++
}

func (m *monitor) totals() Totals {
	m.mu.Lock()
	defer m.mu.Unlock()
	total := m.total
	total.Calls = m.received.Load()
	return total
}

// trackLocked returns the key of the series that counts a model's calls, and
// starts that series if need be.
func (m *monitor) trackLocked(account, model string) seriesKey {
	key := seriesKey{label(account), label(model)}
	if m.series[key] == nil && len(m.series) >= maxSeries {
		key = overflow
	}
	if m.series[key] == nil {
		m.series[seriesKey{strings.Clone(key.account), strings.Clone(key.model)}] = &series{}
	}
	return key
}

// label bounds a name and makes it valid UTF-8, as Prometheus requires.
func label(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), maxLabelBytes)], "\uFFFD")
}

// run records history until ctx ends, so that a page has some when it is opened.
func (m *monitor) run(ctx context.Context) {
	ticker := time.NewTicker(samplePeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			m.sample()
		case <-ctx.Done():
			return
		}
	}
}

// A trace holds the latest samples of something, oldest first.
type trace[T any] []T

// with returns the trace with one more sample. It changes no earlier sample,
// so a trace that was handed out can be read without the lock.
func (t trace[T]) with(sample T) trace[T] {
	return append(t[max(0, len(t)+1-keptSamples):], sample)
}

// A point is what happened to a series in one sample period.
type point struct {
	Waiting    int   `json:"waiting,omitempty"`
	Sent       int64 `json:"sent,omitempty"`
	Throttled  int64 `json:"throttled,omitempty"`
	Failed     int64 `json:"failed,omitempty"`
	TurnedAway int64 `json:"turned_away,omitempty"`
	Input      int64 `json:"input,omitempty"`
	Output     int64 `json:"output,omitempty"`
	WaitedMS   int64 `json:"waited_ms,omitempty"`
}

// A percent is how much of a limit is in use.
type percent int16

func (m *monitor) sample() {
	snapshots := m.snapshots()
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.surveyLocked(snapshots)
	for key, s := range m.series {
		load := now.loads[key]
		p := point{
			Waiting:    load.waiting,
			Sent:       s.Sent - s.sampled.Sent,
			Throttled:  s.Throttled - s.sampled.Throttled,
			Failed:     s.Failed - s.sampled.Failed,
			TurnedAway: s.TurnedAway - s.sampled.TurnedAway,
			Input:      s.Input - s.sampled.Input,
			Output:     s.Output - s.sampled.Output,
			WaitedMS:   (s.Waited - s.sampled.Waited).Milliseconds(),
		}
		s.history, s.sampled = s.history.with(p), s.Totals
		if s.idle++; p != (point{}) || load.active() {
			s.idle = 0
		} else if s.idle >= idleSamples {
			delete(m.series, key)
		}
	}
	use := make(map[limitKey]trace[percent], len(now.limits))
	for _, l := range now.limits {
		use[l.limitKey] = m.use[l.limitKey].with(percent(100*l.used()/l.capacity() + 0.5))
	}
	m.use = use
}
