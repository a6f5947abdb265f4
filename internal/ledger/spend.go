package ledger

// Spend is a shortcut for the commonest [Ledger.Admit]: a final, exact charge
// in a ledger with one member, whose limits all apply to every call. If it
// returns false it has charged nothing, and Admit says why.
func (l *Ledger) Spend(now, input, output int64) bool {
	now = l.tick(now)
	cost := &amounts{1, input + output, input, output} // amountsOf would copy it, which takes 6 ns
	for i, q := range l.Quotas {
		r, m, need := &q.Limit.Rate, &q.Meter, cost[q.Limit.Unit]
		if ok := r.isBucket() && m.draw(r, now, need) || r.isWindow() && m.enter(r, now, need); !ok {
			l.unspend(now, l.Quotas[:i], cost)
			return false
		}
		q.Tally.Spent += float64(need)
	}
	return true
}

func (l *Ledger) unspend(now int64, quotas []*quota, cost *amounts) {
	for _, q := range quotas {
		q.Meter.adjust(&q.Limit.Rate, now, now, -cost[q.Limit.Unit])
		q.Tally.Spent -= float64(cost[q.Limit.Unit])
	}
}

// draw refills the bucket and charges cost if it fits, in one step. While a
// permit is open it declines, since the refill must then note its low point.
func (m *meter) draw(r *Rate, now, cost int64) bool {
	debt := m.Debt.minus(mul(now-m.Last, r.N)).plus(mul(cost, r.Per))
	if m.Open > 0 || debt.minus(mul(r.Burst, r.Per)) != (wide{}) {
		return false
	}
	m.Debt, m.Last = debt, now
	return true
}

// enter slides the window and charges cost if it fits.
func (m *meter) enter(r *Rate, now, cost int64) bool {
	if m.slide(r, now); m.Sum+cost > r.N {
		return false
	}
	m.record(r, now, cost)
	return true
}
