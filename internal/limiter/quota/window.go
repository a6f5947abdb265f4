package quota

import (
	"cmp"
	"slices"
)

// A window is exact up to this many entries. Further charges share an entry
// for each such fraction of the period, dated by the latest of them. That never
// admits too much, and it bounds the log at twice this length.
const exactEntries = 4096

// slide drops the entries that have left the window.
func (m *meter) slide(r *Rate, now int64) {
	cutoff := now - r.Per - r.Margin
	if m.oldest == 0 || m.oldest <= cutoff {
		m.expire(cutoff)
	}
}

func (m *meter) expire(cutoff int64) {
	m.oldest = 0
	for _, e := range m.log[m.head:] {
		if e.at > cutoff {
			if e.amount > 0 {
				m.oldest = e.at
			}
			return
		}
		m.sum -= e.amount
		m.expired = e.at
		m.head++
	}
}

func (m *meter) windowWait(r *Rate, now, cost int64) int64 {
	short := m.sum + cost - r.N
	if short <= 0 {
		return 0
	}
	if short == 1 && m.oldest != 0 {
		return m.oldest + r.Per + r.Margin - now
	}
	i := m.head
	for short > m.log[i].amount {
		short -= m.log[i].amount
		i++
	}
	return m.log[i].at + r.Per + r.Margin - now
}

func (m *meter) record(r *Rate, now, cost int64) {
	cost = min(cost, forever-m.sum)
	m.sum += cost
	live := len(m.log) - int(m.head)
	if live > 0 && now-m.last <= r.Per/exactEntries {
		newest := &m.log[len(m.log)-1]
		if now <= newest.at || live >= exactEntries && now-m.last < r.Per/exactEntries {
			newest.at = max(now, newest.at)
			newest.amount += cost
			return
		}
	}
	if len(m.log) == cap(m.log) && int(m.head) >= live {
		copy(m.log, m.log[m.head:])
		m.log, m.head = m.log[:live], 0
	}
	m.log = append(m.log, entry{now, cost})
	m.last = now
}

// reduce lowers the entry that holds a charge made at the given time, unless it has left the window.
func (m *meter) reduce(at, amount int64) {
	live := m.log[m.head:]
	i, _ := slices.BinarySearchFunc(live, at, func(e entry, at int64) int { return cmp.Compare(e.at, at) })
	if at <= m.expired || i == len(live) {
		return
	}
	amount = min(amount, live[i].amount)
	live[i].amount -= amount
	m.sum -= amount
	m.oldest = 0
}
