package quota

import "slices"

const (
	// maxLows bounds the lows that a bucket remembers.
	maxLows = 32
	// maxDebtHi stops a debt from overflowing. By then the wait is forever anyway.
	maxDebtHi = 1 << 60
)

func (m *meter) refill(r *Rate, now int64) {
	if now <= m.last {
		return
	}
	m.debt = m.debt.minus(mul(now-m.last, r.N))
	m.last = now
	if m.open > 0 {
		m.noteLow(now, m.debt)
	}
}

func (m *meter) bucketWait(r *Rate, cost int64) int64 {
	allowed := mul(r.Burst-cost, r.Per)
	if r.Margin > 0 {
		// If the first call of a burst reaches the provider late, its refill starts late too.
		allowed = allowed.minus(mul(r.Margin, r.N).min(allowed.half()))
	}
	short := m.debt.minus(allowed)
	if short.isZero() {
		return 0
	}
	return short.ceil(r.N)
}

func (m *meter) borrow(r *Rate, cost int64) {
	if m.debt.hi < maxDebtHi {
		m.debt = m.debt.plus(mul(cost, r.Per))
	}
}

// A low is a moment at which a bucket's debt was lower than at any time since.
type low struct {
	at   int64
	debt uint128
}

// refund gives back at most the lowest debt since the charge. A bucket that
// came close to full has already refilled the rest, and may have lent it out.
func (m *meter) refund(r *Rate, at, amount int64) {
	refund := mul(amount, r.Per)
	var lows []low
	if m.lows != nil {
		lows = *m.lows
	}
	i := slices.IndexFunc(lows, func(l low) bool { return l.at > at })
	if i >= 0 {
		refund = refund.min(lows[i].debt)
		*m.lows = lows[:i]
		for _, l := range lows[i:] {
			m.noteLow(l.at, l.debt.minus(refund))
		}
	}
	m.debt = m.debt.minus(refund)
}

// noteLow keeps the lows rising in both time and debt, so that the first one
// after any moment is the lowest debt since then.
func (m *meter) noteLow(now int64, debt uint128) {
	if m.lows == nil {
		m.lows = new([]low)
	}
	lows := *m.lows
	for len(lows) > 0 && !lows[len(lows)-1].debt.less(debt) {
		lows = lows[:len(lows)-1]
	}
	lows = append(lows, low{now, debt})
	if len(lows) > maxLows {
		lows = mergeClosest(lows)
	}
	*m.lows = lows
}

// mergeClosest lets the two closest lows share the lower debt, which can only make a refund smaller.
func mergeClosest(lows []low) []low {
	gap := func(i int) uint128 { return lows[i].debt.minus(lows[i-1].debt) }
	closest := 1
	for i := 2; i < len(lows); i++ {
		if gap(i).less(gap(closest)) {
			closest = i
		}
	}
	lows[closest-1].at = lows[closest].at
	return slices.Delete(lows, closest, closest+1)
}
