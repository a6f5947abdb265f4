package quota

// A meter is the spend under one limit. It does not hold its Rate, which a
// million users may share. The zero value has spent nothing.
//
// Callers advance a meter to the present before they read or change it.
type meter struct {
	// debt is a bucket's missing tokens, times the period.
	debt uint128
	// last is when a bucket was last refilled, or when a window's newest entry began.
	last int64
	// lows bounds a bucket's refunds. It is a pointer because most users' meters never need it.
	lows *[]low
	// log holds, from head on, a window's charges.
	log  []entry
	head int32
	// open counts the permits that may still be settled.
	open int32
	// sum is the total of a window's entries, and expired the time of the last one that left it.
	sum, expired int64
	// oldest, unless it is zero, is the time of a window's first entry, which is not
	// empty. It saves most decisions from reading the log, which is seldom in the cache.
	oldest int64
}

type entry struct{ at, amount int64 }

func (m *meter) advance(r *Rate, now int64) {
	if r.isBucket() {
		m.refill(r, now)
	} else {
		m.slide(r, now)
	}
}

// advanced returns a copy of the meter at a later time, for reading only. A
// replica must not run ahead of its log, so questions never advance the meter itself.
func (m meter) advanced(r *Rate, now int64) meter {
	open := m.open
	m.open = 0 // With no open permit, advancing does not write to the lows that the copy shares.
	m.advance(r, now)
	m.open = open
	return m
}

// wait returns the time until cost, which is at most the capacity, fits.
func (m *meter) wait(r *Rate, now, cost int64) int64 {
	switch {
	case r.isBucket():
		return m.bucketWait(r, cost)
	case r.isWindow():
		return m.windowWait(r, now, cost)
	case int64(m.open)+cost > r.N:
		return UntilPermitEnds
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
		m.reduce(at, -change)
	}
}

// used returns what is spent, rounded up. It exceeds the capacity after overuse.
func (m *meter) used(r *Rate) int64 {
	switch {
	case r.isBucket():
		return m.debt.ceil(r.Per)
	case r.isWindow():
		return m.sum
	}
	return int64(m.open)
}

// idle reports whether the meter is as good as a new one.
func (m *meter) idle() bool { return m.open == 0 && m.sum == 0 && m.debt.isZero() }

// convert returns a meter for another rate that remembers this one's spend, but
// not its open permits. A bucket that replaces it keeps its level, so that a
// larger burst has to be earned.
func (m *meter) convert(from, to *Rate, now int64, replaces bool) meter {
	next := meter{last: now}
	switch {
	case from.isWindow() && to.isWindow():
		next.log = append(next.log, m.log[m.head:]...)
		next.sum, next.expired = m.sum, m.expired
	case !replaces || !to.isBucket():
		next.charge(to, now, m.used(from))
	case from.isBucket():
		whole := m.debt.floor(from.Per)
		fraction := int64(m.debt.minus(mul(whole, from.Per)).lo)
		next.debt = mul(whole+to.Burst, to.Per).
			plus(uint128{lo: uint64(mul(fraction, to.Per).ceil(from.Per))}).
			minus(mul(from.Burst, to.Per))
	default:
		next.charge(to, now, max(0, to.Burst-from.N+m.sum))
	}
	return next
}
