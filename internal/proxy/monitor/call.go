package monitor

import (
	"cmp"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/send"
)

const (
	// impatience is the silence before which a caller who hangs up has only changed their mind.
	impatience = 500 * time.Millisecond
	// causeSilence is that of a caller who hung up after a silence longer than any recent answer.
	causeSilence = "silence"
)

// A Call follows one request to a route, from [Monitor.Begin] to [Call.End].
type Call struct {
	monitor *Monitor
	// These are set when the call is opened.
	series   *series
	account  string
	snapshot func() sluice.Snapshot

	sentAt time.Time
	// silentSince is when the call began to wait for the provider's next byte, in Unix nanoseconds, or zero.
	silentSince atomic.Int64
	// countedAt is when the call was last counted as harmed, so that its retries do not pass for more calls.
	countedAt time.Time

	line                      usageLine
	waited, took, longestWait time.Duration
	hold                      sluice.Hold // of the longest wait
}

// Begin starts to follow a call.
func (m *Monitor) Begin(route, user, tier string) *Call {
	user, tier = shorten(user, maxLoggedName), shorten(tier, maxLoggedName)
	return &Call{monitor: m, line: usageLine{Route: route, User: user, Tier: tier}}
}

// Opened says which account the call is about to wait for, and how to get that account's snapshots.
func (c *Call) Opened(account, model string, snapshot func() sluice.Snapshot) {
	c.monitor.mu.Lock()
	defer c.monitor.mu.Unlock()
	c.series, c.account, c.snapshot = c.monitor.seriesLocked(account, model), account, snapshot
	c.series.open[c] = true
	c.monitor.total.Calls++
}

// Outlook returns the slowest recent answer of the call's model, if there is one, and how many calls are in flight.
func (c *Call) Outlook() (slowest time.Duration, known bool, inFlight int) {
	c.monitor.mu.Lock()
	defer c.monitor.mu.Unlock()
	s := c.series
	return s.latency.slowest, !s.latency.slowestAt.IsZero(), len(s.inFlight)
}

// Sending says that an attempt begins.
func (c *Call) Sending() {
	c.monitor.mu.Lock()
	defer c.monitor.mu.Unlock()
	c.sentAt = time.Now()
	c.silentSince.Store(c.sentAt.UnixNano())
	c.series.inFlight[c] = true
}

// Responded takes the response that goes to the caller, and follows its body, so that a stream which stalls is noticed.
func (c *Call) Responded(res *http.Response) {
	c.line.Status = res.StatusCode
	c.silentSince.Store(0)
	if res.StatusCode != http.StatusSwitchingProtocols { // Such a connection may rightly be silent for hours.
		res.Body = &watchedBody{res.Body, c}
	}
}

type watchedBody struct {
	io.ReadCloser
	call *Call
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.call.silentSince.Store(time.Now().UnixNano())
	defer b.call.silentSince.Store(0)
	return b.ReadCloser.Read(p)
}

// silence says how long the call has been waiting for the provider's next byte.
func (c *Call) silence(now time.Time) time.Duration {
	if since := c.silentSince.Load(); since != 0 {
		return now.Sub(time.Unix(0, since))
	}
	return 0
}

// Observe counts an attempt that has ended, or a call that ended while it waited.
func (c *Call) Observe(e send.Event) {
	m, s := c.monitor, c.series
	if s == nil {
		c.Refused(e.Status, e.Cause, e.Message)
		return
	}
	now, result := time.Now(), resultOf(e)
	m.mu.Lock()
	defer m.mu.Unlock()
	c.addToLine(e)
	delete(s.inFlight, c)
	m.total.add(result, e)
	s.add(now, result, e)
	if e.Sent {
		m.users.add(now, s.account, e)
	}
	if result == Accepted {
		s.hear(c.sentAt, nil, true)
		m.own.host.answers.add(now.Unix(), 1)
		m.own.host.lastAnswer = now
		return
	}
	c.countFailure(now, result, e)
}

// countFailure records an error, and decides whether it has harmed the call.
func (c *Call) countFailure(now time.Time, result Result, e send.Event) {
	s, silence := c.series, c.silence(now)
	unreplied := result == Abandoned || e.Outcome == sluice.TimedOut
	if result == Abandoned {
		e.Status = 0
		if silence > max(impatience, s.latency.slowest) {
			e.Cause = causeSilence
		}
	}
	failure := s.count(now, errorKey{result, e.Status, e.Cause}, e.Message)
	if e.Sent && e.Cause != send.CauseHungUp {
		s.hear(c.sentAt, failure, !unreplied)
	}
	switch {
	case !e.Sent && e.Hold.Limit.PerUser, result == Abandoned && silence < impatience:
		// A user's own limit is meant to turn their calls away, and callers are free to leave.
	case unreplied && s.latency.repliedTo.After(now.Add(-silence)):
		// The provider has replied to later calls, so this is news of the time when it fell silent.
		s.harm(failure, now.Add(-silence), 1)
	case now.Sub(c.countedAt) < recently:
		s.harm(failure, now, 0)
	default:
		c.countedAt = now
		s.harm(failure, now, 1)
	}
}

func resultOf(e send.Event) Result {
	switch {
	case e.Cause == send.CauseHungUp && e.Sent:
		return Abandoned
	case e.Cause == send.CauseHungUp:
		return GaveUp
	case !e.Sent:
		return Unsent
	case e.Outcome == sluice.Accepted && e.Cause == "" && e.Status < http.StatusBadRequest:
		return Accepted
	case e.Cause == provider.CauseRateLimit, e.Outcome == sluice.Overloaded:
		return Throttled
	case e.Outcome == sluice.Accepted, e.Outcome == sluice.Rejected:
		return Rejected
	}
	return Failed
}

// Refused says that the proxy answered the call itself.
func (c *Call) Refused(status int, reason, message string) {
	c.line.Status, c.line.Error = status, reason
	// If the call has a series, its harm is counted there.
	c.monitor.Refused(status, reason, message, c.series == nil)
}

// Refused counts a request that the proxy answered itself. Harmful says that this is trouble for a caller.
func (m *Monitor) Refused(status int, reason, message string, harmful bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	m.total.Results[Refused]++
	failure := m.own.count(now, errorKey{Refused, status, reason}, message)
	if harmful {
		m.own.harm(failure, now, 1)
	}
}

// End says that the caller has had all that it will get.
func (c *Call) End() {
	m, now := c.monitor, time.Now()
	m.usageLog.add(c.finishLine(now))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.called[c.line.Route] = true
	if s := c.series; s != nil {
		delete(s.open, c)
		s.lastUsed = now
		if s.account != otherLabel {
			s.snapshot = c.snapshot
		}
	}
}

func (c *Call) addToLine(e send.Event) {
	line := &c.line
	line.Account, line.Model, line.Error = e.Account, e.Model, e.Cause
	if e.Sent {
		line.Attempts++
	}
	line.InputTokens += e.Billed.Input
	line.CachedTokens += e.CachedInput
	line.OutputTokens += e.Billed.Output
	if e.Status == http.StatusOK && e.Model != "" && e.Billed == (sluice.Usage{}) {
		line.TokensUnreported = true
	}
	c.waited += e.Waited
	c.took += e.Took
	if e.Waited >= c.longestWait {
		c.longestWait, c.hold = e.Waited, e.Hold
	}
}

// Waited is how long the call has waited for its attempts, in seconds.
func (c *Call) Waited() float64 { return seconds(c.waited) }

func (c *Call) finishLine(now time.Time) usageLine {
	// statusHungUp is what nginx logs for a caller that left before its reply began.
	const statusHungUp = 499
	line := c.line
	line.Time, line.Status = now.UTC().Truncate(time.Millisecond), cmp.Or(line.Status, statusHungUp)
	line.WaitSeconds, line.ProviderSeconds = seconds(c.waited), seconds(c.took)
	switch {
	case c.hold.Cause != sluice.NotHeld:
		line.WaitCause = c.hold.Cause.String()
		if c.hold.Limit.N > 0 {
			line.WaitLimit = c.hold.Limit.String()
		}
	case line.Attempts > 1:
		line.WaitCause = "retry"
	}
	return line
}

// seconds rounds down to milliseconds, as the Sluice-Waited header does.
func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }
