// Package monitor shows what a proxy is doing, as a status page, metrics and a usage log.
//
// All three come from one model, which has a series for each model of each account. The proxy feeds it the events of
// each [Call], and the limiters' snapshots say what waits now. Nothing here can admit or hold a call.
package monitor

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/sluice/sluice"
)

const (
	samplePeriod = time.Second
	keptSamples  = 180
	charted      = keptSamples * samplePeriod

	// Callers choose keys and model names, so the number of series is bounded. Further ones are counted together.
	maxSeries  = 200
	otherLabel = "(other)"
	// A series is idle after a minute with no call. It is dropped then if others need its place, or else after an hour.
	idleAfter = time.Minute
	dropAfter = time.Hour
	// chartedIdleAccounts is how many accounts with no open call still have their limits charted. To read every one
	// each second would keep a proxy busy that has only seen many keys.
	chartedIdleAccounts = 16
)

// A Proxy is the state of the proxy at one moment, apart from its calls.
type Proxy struct {
	Routes                   []Route `json:"routes"`
	Guarded                  bool    `json:"guarded"` // by an access token
	OpenCalls, BufferedBytes int64   `json:"-"`
	// Shared has the accounts that the proxy knows only from the store, and StoreErr says why that cannot be read.
	Shared   []sluice.Snapshot `json:"-"`
	StoreErr error             `json:"-"`
}

// A Route is one of the proxy's upstreams.
type Route struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	// URLVariable is the one that the provider's SDK reads. If there is none, the page offers a call to ChatPath
	// with the key in KeyVariable.
	URLVariable string `json:"url_variable,omitempty"`
	ChatPath    string `json:"chat_path"`
	KeyVariable string `json:"key_variable"`

	Host string `json:"-"`
	// Limits are the declared ones that bind its calls. A snapshot also has those of other processes.
	Limits []sluice.Limit `json:"-"`
}

// A Monitor is safe for concurrent use.
type Monitor struct {
	usageLog  *UsageLog
	readProxy func(known []sluice.Snapshot) Proxy

	mu     sync.Mutex
	total  Totals
	called map[string]bool // by route
	series map[seriesKey]*series
	// own counts the requests that the proxy refused itself. Its host stands for all hosts.
	own      *series
	users    userCounts
	limitUse map[limitKey]history[int] // in percent
	// The latest reload failed with reloadErr, or left the settings in needRestart as they were.
	reloadErr   error
	needRestart []string
}

// New returns a monitor. The usage log may be nil. ReadProxy is called only while someone looks, with the snapshots
// that the monitor has already.
func New(usageLog *UsageLog, readProxy func(known []sluice.Snapshot) Proxy) *Monitor {
	return &Monitor{
		usageLog: usageLog, readProxy: readProxy, called: map[string]bool{},
		series: map[seriesKey]*series{}, own: newSeries(seriesKey{}), users: userCounts{},
	}
}

// Run records history until ctx ends, so that a page has some when it is opened.
func (m *Monitor) Run(ctx context.Context) {
	for ticks := time.Tick(samplePeriod); ; {
		select {
		case <-ticks:
			m.sample()
		case <-ctx.Done():
			return
		}
	}
}

// sample extends each history, and drops what has been idle for long.
func (m *Monitor) sample() {
	snapshots := m.snapshots(chartedIdleAccounts, charted)
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	m.setLoadsLocked(now, snapshots)
	for _, s := range m.series {
		s.unsampled.Waiting = s.Waiting
		s.History, s.unsampled = s.History.with(s.unsampled), point{}
	}
	use := map[limitKey]history[int]{}
	for _, l := range m.limitsLocked(snapshots) {
		use[l.key] = l.History.with(100 * l.Used / l.Capacity)
	}
	m.limitUse = use

	longestIdle := dropAfter
	if len(m.series) >= maxSeries {
		longestIdle = idleAfter
	}
	maps.DeleteFunc(m.series, func(_ seriesKey, s *series) bool { return s.idleFor(now) >= longestIdle })
	m.users.forget(now)
}

// seriesLocked returns the series that counts a model's calls, and starts it if need be.
func (m *Monitor) seriesLocked(account, model string) *series {
	key := seriesKey{label(account), label(model)}
	if m.series[key] == nil && len(m.series) >= maxSeries {
		key = seriesKey{otherLabel, otherLabel}
	}
	if s := m.series[key]; s != nil {
		return s
	}
	s := newSeries(key)
	for _, other := range m.series {
		if hostOf(other.account) == hostOf(s.account) {
			s.host = other.host
			if other.model == s.model {
				s.latency = other.latency
			}
		}
	}
	m.series[key] = s
	return s
}

// Totals returns what has happened since the monitor was made.
func (m *Monitor) Totals() Totals {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.total
}

// WasCalled reports whether any call for the route has ended.
func (m *Monitor) WasCalled(route string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.called[route]
}

// ReportReload says why a reload failed, or else which of its changes only a restart can make.
func (m *Monitor) ReportReload(err error, needRestart []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reloadErr, m.needRestart = err, needRestart
}
