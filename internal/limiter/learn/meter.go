package learn

import (
	"cmp"
	"math"
	"slices"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// A shape is the way in which a limit frees what was spent.
type shape uint8

const (
	bucket  shape = iota // It refills evenly.
	fixed                // It forgets everything at the end of each period.
	counter              // It counts this period, and the share of the last that is still within one period.
	sliding              // It forgets each charge one period later.

	// Only guesses have these shapes.
	anchored   // It is a fixed window whose period begins with the first call after the last has ended.
	anyWindow  // It is one of the windows, but jitter hides which.
	concurrent // It frees a call when that ends.
)

// A Meter mirrors a provider's count. It must be advanced to the present before
// it is read or changed. Advancing a copy leaves the original as it was.
type Meter struct {
	Shape shape
	N     float64
	Per   int64
	Now   int64
	// Sum is what is spent. In a counter it covers the present period only, and Previous the one before.
	Sum, Previous float64
	// Floor is what counts as spent in a bucket that is full.
	Floor float64
	// Log holds the charges of a window, oldest first. A fixed window is a sliding
	// one that also has a boundary, so it is still safe while that is uncertain.
	Log []entry
	// Expired is the time of the last entry that has left the log. Those before Emptied hold nothing.
	Expired, Emptied int64
	// The present period ends between Earliest and Latest. They are zero if that is unknown.
	Earliest, Latest int64
	// A fixed window may begin with its first call, which may arrive Drift late. Unopened is set until that call.
	Drift    int64
	Unopened bool
}

// An entry totals the charges from From to At.
type entry struct {
	From, At int64
	Amount   float64
}

func (m *Meter) hasLog() bool { return m.Shape == fixed || m.Shape == sliding }

// rate is what the limit allows in a nanosecond.
func (m *Meter) rate() float64 { return m.N / float64(m.Per) }

// keeps is how long a window counts a charge.
func (m *Meter) keeps() int64 { return m.Per + quota.Margin(m.Per) }

func (m *Meter) advance(now int64) {
	if m.Shape == bucket {
		refill := float64(max(now-m.Now, 0)) * m.rate()
		m.Sum = max(m.Sum-refill, m.Floor)
	}
	m.Now = max(m.Now, now)
	if m.Latest != 0 && now >= m.Latest {
		m.passBoundaries((now-m.Latest)/m.Per + 1)
	}
	m.expire(now - m.keeps())
}

func (m *Meter) passBoundaries(n int64) {
	m.expire(m.Earliest + (n-1)*m.Per)
	m.Earliest += n * m.Per
	m.Latest += n * m.Per
	m.Unopened = m.Shape == fixed
	switch {
	case m.Shape == counter && n == 1:
		m.Sum, m.Previous = 0, m.Sum
	case m.Shape == counter:
		m.Sum, m.Previous = 0, 0
	case m.Latest-m.Earliest > m.Per:
		m.Earliest, m.Latest = 0, 0
	}
}

// expire drops the entries up to a time.
func (m *Meter) expire(upTo int64) {
	for len(m.Log) > 0 && m.Log[0].At <= upTo {
		m.Sum -= m.Log[0].Amount
		m.Expired = m.Log[0].At
		m.Log = m.Log[1:]
	}
}

func (m *Meter) used() float64 {
	if m.Shape == counter {
		return m.Sum + m.Previous*min(float64(m.Latest-m.Now)/float64(m.Per), 1)
	}
	return m.Sum
}

// wait returns the time until an amount, which is at most N, fits.
func (m *Meter) wait(amount float64) int64 {
	excess := m.used() + amount - m.N
	switch {
	case excess <= epsilon:
		return 0
	case m.Shape == bucket:
		return nanoseconds(min(excess, 2*m.N) / m.rate())
	case m.Shape == counter && m.Sum+amount <= m.N:
		return m.Latest - m.Now - int64((m.N-amount-m.Sum)/m.Previous*float64(m.Per))
	case m.Shape == counter:
		return m.Latest - m.Now + nanoseconds((m.Sum+amount-m.N)/m.Sum*float64(m.Per))
	}
	for _, e := range m.Log {
		excess -= e.Amount
		switch {
		case excess > epsilon:
		case e.At <= m.Earliest:
			return min(e.At+m.keeps(), m.Latest) - m.Now
		default:
			return e.At + m.keeps() - m.Now
		}
	}
	return 0
}

// nanoseconds rounds a wait up, and keeps it from overflowing.
func nanoseconds(wait float64) int64 { return int64(math.Ceil(min(wait, float64(1000*day)))) }

// charge spends an amount now.
func (m *Meter) charge(amount float64) {
	m.Sum += amount
	if m.Unopened && m.Latest != 0 {
		m.Latest = m.Now + m.Per + m.Drift
	}
	m.Unopened = false
	last := len(m.Log) - 1
	switch {
	case m.Shape == counter && m.Latest == 0:
		m.Earliest, m.Latest = m.Now, m.Now+m.Per
	case !m.hasLog():
	case last >= 0 && m.Now-m.Log[last].From < m.Per/logEntries && m.inPresentPeriod(m.Log[last].At):
		m.Log[last].At = m.Now
		m.Log[last].Amount += amount
	default:
		m.Log = append(m.Log, entry{m.Now, m.Now, amount})
	}
}

// inPresentPeriod reports whether the earliest possible boundary does not lie between a time and now.
func (m *Meter) inPresentPeriod(at int64) bool { return at > m.Earliest || m.Now <= m.Earliest }

// amend changes what was charged at an earlier time, unless that has expired.
func (m *Meter) amend(at int64, change float64) {
	switch {
	case m.hasLog():
		if i := m.entryFrom(at); i < len(m.Log) && at > m.Expired {
			m.Emptied = min(m.Emptied, at)
			for ; change != 0 && i < len(m.Log); i++ {
				made := max(change, -m.Log[i].Amount)
				m.Log[i].Amount += made
				m.Sum += made
				change -= made
			}
		}
	case m.Shape == counter && at < m.Latest-m.Per && m.Previous > 0:
		m.Previous = max(m.Previous+change, 0)
	default:
		m.Sum = max(m.Sum+change, 0)
	}
}

// entryFrom returns the index of the first entry that holds charges from a time on.
func (m *Meter) entryFrom(at int64) int {
	i, _ := slices.BinarySearchFunc(m.Log, at, func(e entry, at int64) int { return cmp.Compare(e.At, at) })
	return i
}

// release frees an amount, starting with the oldest charges.
func (m *Meter) release(amount float64) {
	if share := m.used() - m.Sum; share > 0 {
		m.Previous *= max(1-amount/share, 0)
		amount = max(amount-share, 0)
	}
	m.Sum = max(m.Sum-amount, 0)
	if amount <= 0 {
		return
	}
	for i := m.entryFrom(m.Emptied); i < len(m.Log) && amount > 0; i++ {
		m.Emptied = m.Log[i].At
		freed := min(amount, m.Log[i].Amount)
		m.Log[i].Amount -= freed
		amount -= freed
	}
}

// narrow takes in that the present period ends between two times. It reports whether
// that agrees with what was known, and otherwise believes the news.
func (m *Meter) narrow(earliest, latest int64) (agrees bool) {
	agrees = m.Latest == 0 || earliest <= m.Latest && latest >= m.Earliest
	if agrees && m.Latest != 0 {
		earliest, latest = max(earliest, m.Earliest), min(latest, m.Latest)
	}
	m.Earliest, m.Latest = earliest, latest
	return agrees
}
