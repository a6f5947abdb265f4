// Package ledger is the arithmetic of one account's quota: what is spent, what
// the provider is believed to allow, and whether a call fits.
//
// It is pure. Time is an argument, in nanoseconds, and the same operations in
// the same order give the same state. That is what lets processes share a
// ledger by replaying one log (see [Ledger.Replay]). A Ledger is not safe for
// concurrent use. Fields of unexported types are exported only for snapshots.
package ledger

import (
	"slices"
	"time"
)

const (
	millisecond = int64(time.Millisecond)
	second      = int64(time.Second)
	minute      = int64(time.Minute)
	hour        = int64(time.Hour)
	day         = 24 * hour
)

// A Ledger holds one account. Times must be positive.
type Ledger struct {
	Now    int64
	Quotas []*quota
	// Serial numbers permits in the order of their admission.
	Serial  uint64
	Flights map[Permit]*flight
	Models  map[string]*model
	// Members and Claims are used only when the ledger is shared.
	Members map[uint64]*member
	Claims  []claim
	SweepAt int64
}

// A flight is a call whose permit is open.
type flight struct {
	Serial uint64
	Call   Call
	// At is when it was admitted, and Sent when windows count it.
	At, Sent int64
	// Cost is what the declared limits hold for it.
	Cost  amounts
	Trace trace
}

// New returns a ledger with no limits and no spend.
func New() *Ledger {
	return &Ledger{Flights: map[Permit]*flight{}, Models: map[string]*model{}, Members: map[uint64]*member{}}
}

// tick keeps time from running backwards.
func (l *Ledger) tick(now int64) int64 {
	l.Now = max(l.Now, now)
	return l.Now
}

// Admit charges a call to every limit, or to none and says why. If p.ID is
// zero the charge is final; otherwise p stays open until [Ledger.End].
func (l *Ledger) Admit(now int64, p Permit, c *Call) (h Hold) {
	now = l.tick(now)
	if c.Adaptive {
		l.sweep(now)
	}
	m, cost := l.price(c)
	if l.check(now, p.Member, c, m, &cost, &h); h.Cause != NotHeld {
		return h
	}
	for _, q := range l.Quotas {
		if q.Limit.covers(c.Model) {
			meter := q.meter(now, c.User)
			meter.charge(&q.Limit.Rate, now, cost[q.Limit.Unit])
			q.Tally.Spent += float64(cost[q.Limit.Unit])
			if p.ID != 0 {
				meter.Open++
			}
		}
	}
	if p.ID == 0 && m == nil {
		return h
	}
	l.Serial++
	f := &flight{Serial: l.Serial, Call: *c, At: now, Sent: now, Cost: cost}
	if m != nil {
		l.Models[c.Model] = m
		m.admit(now, f, p.ID != 0)
	}
	if p.ID != 0 {
		l.Flights[p] = f
	} else {
		m.end(now, f, nil)
	}
	return h
}

// price returns a call's cost under the declared limits and, if the call is
// adaptive, its model.
func (l *Ledger) price(c *Call) (*model, amounts) {
	if !c.Adaptive {
		return nil, amountsOf(c.Input, c.Output)
	}
	m := l.Models[c.Model]
	if m == nil {
		m = newModel(c)
	}
	return m, m.reserve(c)
}

func (l *Ledger) check(now int64, member uint64, c *Call, m *model, cost *amounts, h *Hold) {
	var ahead amounts
	if len(l.Claims) > 0 {
		ahead = l.yield(now, member, c, h)
	}
	paced := false
	for _, q := range l.Quotas {
		if !q.Limit.covers(c.Model) || !slices.Contains(q.Members, member) {
			continue
		}
		limit := &q.Limit
		need := cost[limit.Unit]
		if need > limit.capacity() {
			if never := oversize(limit, m, c); never.Cause == TooLarge {
				*h = never
				return
			}
			need = limit.capacity()
		}
		if !limit.PerUser {
			need = min(need+ahead[limit.Unit], limit.capacity())
			paced = paced || limit.Per <= minute
			if m != nil && (limit.Unit == Tokens || limit.Unit == InputTokens) && m.Open > 0 {
				need += min(int64(m.Estimate.doubt(m.Open, m.OpenInput)), (limit.capacity()-need)/2)
			}
		}
		if wait := q.peek(now, c.User).wait(&limit.Rate, now, need); wait != 0 {
			h.add(wait, q.scope(), AtLimit, Declared, limit)
		}
	}
	if m != nil {
		m.check(now, c, &ahead, paced, h)
	}
}

// Oversize returns a hold if the call can never fit one of the limits.
func (l *Ledger) Oversize(limits []Limit, c *Call) Hold {
	m, _ := l.price(c)
	for i := range limits {
		if h := oversize(&limits[i], m, c); h.Cause == TooLarge && limits[i].covers(c.Model) {
			return h
		}
	}
	return Hold{}
}

// oversize goes by the least that a call can cost. If a prediction could refuse
// every call, nothing would ever correct it.
func oversize(limit *Limit, m *model, c *Call) Hold {
	least := amountsOf(c.Input, c.Output)
	if m != nil {
		least = m.Charging.held(min(c.Input, m.Estimate.input(c.Input)), c.Output)
	}
	if least[limit.Unit] <= limit.capacity() {
		return Hold{}
	}
	return Hold{Cause: TooLarge, Limit: *limit, Cost: least[limit.Unit]}
}

// eachMeter visits the declared meters that a flight was charged to.
func (l *Ledger) eachMeter(now int64, f *flight, visit func(*quota, *meter)) {
	for _, q := range l.Quotas {
		if q.Limit.covers(f.Call.Model) && f.Serial > q.Born {
			visit(q, q.meter(now, f.Call.User))
		}
	}
}

// Sent dates a call from now, since a provider counts it when it arrives.
func (l *Ledger) Sent(now int64, p Permit) {
	f := l.Flights[p]
	if now = l.tick(now); f == nil {
		return
	}
	l.eachMeter(now, f, func(q *quota, m *meter) {
		if q.Limit.isWindow() {
			m.redate(&q.Limit.Rate, now, f.Sent, f.Cost[q.Limit.Unit])
		}
	})
	if f.Call.Adaptive {
		l.Models[f.Call.Model].sent(now, f)
	}
	f.Sent = now
}

// An Ending says what becomes of a permit's charge.
type Ending uint8

// The endings.
const (
	Release Ending = iota // the charge stays
	Settle                // it is corrected to the real usage
	Cancel                // the call was never made
)

// End closes a permit. It ignores one that is not open.
func (l *Ledger) End(now int64, p Permit, how Ending, u Usage) {
	f := l.Flights[p]
	if now = l.tick(now); f == nil {
		return
	}
	defer delete(l.Flights, p)
	final := f.Cost
	switch {
	case f.Call.Adaptive:
		final = l.endAdaptive(now, f, how, u)
	case how == Settle:
		final = amountsOf(u.Input, u.Output)
	case how == Cancel:
		final = amounts{}
	}
	l.eachMeter(now, f, func(q *quota, m *meter) {
		change, at := final[q.Limit.Unit]-f.Cost[q.Limit.Unit], f.At
		if f.Call.Adaptive { // a junk report must not stop calls for long
			change = min(change, q.Limit.capacity())
		}
		if q.Limit.isWindow() {
			at = f.Sent
		}
		m.adjust(&q.Limit.Rate, now, at, change)
		q.Tally.Spent += float64(change)
		m.Open--
	})
}

// Weight is a call's cost for fair queuing: the longest time that a limit
// which all users share takes to earn it back.
func (l *Ledger) Weight(c *Call) float64 {
	m, cost := l.price(c)
	weight := 0.0
	weigh := func(unit Unit, n, per int64) {
		weight = max(weight, float64(cost[unit])*float64(per)/float64(n))
	}
	for _, q := range l.Quotas {
		if q.Limit.covers(c.Model) && !q.Limit.PerUser {
			weigh(q.Limit.Unit, q.Limit.N, q.Limit.Per)
		}
	}
	if m != nil {
		for _, g := range m.Gauges {
			weigh(g.Unit, g.N, g.Shape.Per)
		}
	}
	return max(weight, 1)
}

// sweep drops, now and then, what can no longer affect a decision.
func (l *Ledger) sweep(now int64) {
	if now < l.SweepAt {
		return
	}
	l.SweepAt = now + minute
	l.Quotas = slices.DeleteFunc(l.Quotas, func(q *quota) bool {
		return len(q.Members) == 0 && now > q.Left+q.Limit.memory()
	})
	for name, m := range l.Models {
		if m.Open == 0 && now > m.horizon() {
			delete(l.Models, name)
		}
	}
}

// Keep returns how long a store must keep a ledger for a member with these limits.
func Keep(limits []Limit) int64 {
	keep := maxPause + learnedLife
	for i := range limits {
		keep = max(keep, limits[i].memory())
	}
	return keep
}
