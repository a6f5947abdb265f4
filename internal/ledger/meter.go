package ledger

// A meter is the state of one limit. It does not hold its Rate, which a
// million users may share. The zero value has spent nothing.
//
// Callers advance a meter to the present before they read or change it.
type meter struct {
	// Debt is a bucket's missing tokens, times the period.
	Debt wide
	// Last is when a bucket was last refilled, or when a window's newest entry began.
	Last int64
	// Log holds, from Head on, a window's charges or a bucket's low points.
	Log  []entry
	Head int32
	// Open counts the permits that may still be settled.
	Open int32
	// Sum is the total of a window's entries, and Gone the time of the last
	// one that left it.
	Sum, Gone int64
}

type entry struct{ At, Amount int64 }

func (r *Rate) isBucket() bool { return r.Burst > 0 }
func (r *Rate) isWindow() bool { return r.Burst == 0 && r.Per > 0 }

// capacity is the largest cost that can ever fit.
func (r *Rate) capacity() int64 {
	if r.isBucket() {
		return r.Burst
	}
	return r.N
}

// memory is how long a charge that fits can have an effect.
func (r *Rate) memory() int64 { return mul(r.capacity(), r.Per).ceil(r.N) + r.Margin }

func (m *meter) advance(r *Rate, now int64) {
	if r.isBucket() {
		m.refill(r, now)
	} else {
		m.slide(r, now)
	}
}

// wait returns the time until cost, which is at most the capacity, fits.
func (m *meter) wait(r *Rate, now, cost int64) int64 {
	switch {
	case r.isBucket():
		return m.bucketWait(r, cost)
	case r.isWindow():
		return m.windowWait(r, now, cost)
	case int64(m.Open)+cost > r.N:
		return onEvent
	}
	return 0
}

// charge spends cost, even if it does not fit.
func (m *meter) charge(r *Rate, now, cost int64) {
	if r.isBucket() {
		m.borrow(r, cost)
	} else if r.isWindow() {
		m.record(r, now, cost)
	}
}

// adjust changes a charge made at the given time. Overuse is booked now. A
// refund leaves no more room than if the charge had been right from the start.
func (m *meter) adjust(r *Rate, now, at, change int64) {
	switch {
	case change > 0:
		m.charge(r, now, change)
	case change < 0 && r.isBucket():
		m.refund(r, at, -change)
	case change < 0 && r.isWindow():
		m.amend(at, change)
	}
}

// used is what is spent, rounded up. It exceeds the capacity after overuse.
func (m *meter) used(r *Rate) int64 {
	switch {
	case r.isBucket():
		return m.Debt.ceil(r.Per)
	case r.isWindow():
		return m.Sum
	}
	return int64(m.Open)
}

func (m *meter) room(r *Rate) int64 { return max(0, r.capacity()-m.used(r)) }

// idle reports whether the meter is as good as a new one.
func (m *meter) idle() bool { return m.Open == 0 && m.Sum == 0 && m.Debt == wide{} }

// convert returns a meter for another rate that remembers this one's spend.
// A bucket that takes its place keeps its level, so a larger burst has to be earned.
func (m *meter) convert(from, to *Rate, now int64, replaces bool) meter {
	m.advance(from, now)
	next := meter{Open: m.Open, Last: now}
	switch {
	case from.isWindow() && to.isWindow():
		next.Log, next.Sum, next.Gone = append(next.Log, m.Log[m.Head:]...), m.Sum, m.Gone
	case !replaces || !to.isBucket():
		next.charge(to, now, m.used(from))
	case from.isBucket():
		whole := m.Debt.floor(from.Per)
		fraction := int64(m.Debt.minus(mul(whole, from.Per)).Lo)
		next.Debt = mul(whole+to.Burst, to.Per).
			plus(wide{Lo: uint64(mul(fraction, to.Per).ceil(from.Per))}).
			minus(mul(from.Burst, to.Per))
	default:
		next.charge(to, now, max(0, to.Burst-from.N+m.Sum))
	}
	return next
}
