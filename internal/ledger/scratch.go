package ledger

import "slices"

// Looking at a meter advances it. A replica must not run ahead of its log, so
// questions about the present are put to scratch copies.

// Check says what would hold a member's call back, and changes nothing.
func (l *Ledger) Check(now int64, member uint64, c *Call) (h Hold) {
	scratch := Ledger{Claims: l.Claims}
	for _, q := range l.Quotas {
		scratch.Quotas = append(scratch.Quotas, q.scratch(c.User))
	}
	m, cost := l.price(c)
	if m != nil {
		m = m.scratch()
	}
	scratch.check(max(now, l.Now), member, c, m, &cost, &h)
	return h
}

func (m meter) scratch(r *Rate) meter {
	if r.isBucket() {
		m.Log = nil // advancing writes to a bucket's log, but not to a window's
	}
	return m
}

func (q quota) scratch(user string) *quota {
	if own := q.Users[user]; own != nil {
		q.Meter = *own
	}
	q.Meter, q.Users = q.Meter.scratch(&q.Limit.Rate), nil
	return &q
}

func (m model) scratch() *model {
	m.Gauges = slices.Clone(m.Gauges)
	for i, g := range m.Gauges {
		g = new(*g)
		g.Views = slices.Clone(g.Views)
		for j := range g.Views {
			g.Views[j].Meter = g.Views[j].Meter.scratch(g.rate())
		}
		m.Gauges[i] = g
	}
	return &m
}
