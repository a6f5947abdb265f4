package quota

import "errors"

// This file is the stored format. A field's number is never changed or reused.

// Version is the first byte of every record and snapshot.
const Version = 2

var (
	// ErrNewer reports data that a later release wrote.
	ErrNewer = errors.New("the shared state has a newer format")
	// ErrDamaged reports data that cannot be decoded.
	ErrDamaged = errors.New("the shared state is damaged")
)

// These bounds keep the arithmetic on stored numbers from overflowing.
const (
	maxStored = 1 << 55
	maxTime   = 1 << 62
)

// IsCurrent reports whether a record or a snapshot has this release's format.
func IsCurrent(data []byte) bool { return len(data) > 0 && data[0] == Version }

// IsNewer reports whether a record or a snapshot has a later release's format.
func IsNewer(data []byte) bool { return len(data) > 0 && data[0] > Version }

// read decodes a record or a snapshot.
func read(data []byte, fields func(*codec)) error {
	switch {
	case IsNewer(data):
		return ErrNewer
	case !IsCurrent(data):
		return ErrDamaged
	}
	c := codec{buf: data[1:], reading: true}
	fields(&c)
	if c.damaged {
		return ErrDamaged
	}
	return nil
}

// Encode appends the record to buf.
func (r *Record) Encode(buf []byte) []byte {
	c := codec{buf: append(buf, Version)}
	c.record(r)
	return c.buf
}

// Decode replaces the record with the one in data.
func (r *Record) Decode(data []byte) error {
	*r = Record{Ops: r.Ops[:0]}
	return read(data, func(c *codec) { c.record(r) })
}

// Snapshot encodes the state, together with a learner's own encoding of what it has learned.
func (s *State) Snapshot(learned []byte) []byte {
	c := codec{buf: []byte{Version}}
	c.state(s, new(string(learned)))
	return c.buf
}

// Restore decodes a snapshot. An empty one is a new state.
func Restore(snapshot []byte) (s *State, learned []byte, err error) {
	s = New()
	if len(snapshot) == 0 {
		return s, nil, nil
	}
	var blob string
	if err := read(snapshot, func(c *codec) { c.state(s, &blob) }); err != nil {
		return nil, nil, err
	}
	s.recount()
	return s, []byte(blob), nil
}

// recount works out the counts of open permits, which are not stored, so that they cannot be wrong.
func (s *State) recount() {
	for _, d := range s.limits {
		s.countOpen(d)
	}
	for _, m := range s.models {
		m.totals[InFlight] = 0
	}
	for id, p := range s.permits {
		s.member(id.Member).open++
		if p.call.Adaptive {
			s.model(p.call.Model).totals[InFlight]++
		}
	}
}

func (c *codec) record(r *Record) {
	number(c, 1, &r.Member)
	number(c, 2, &r.Seq)
	c.amount(3, &r.Waiting)
	list(c, 4, &r.Ops, (*codec).op)
	c.require(r.Seq != 0)
}

func (c *codec) op(op *Op) {
	number(c, 1, &op.Kind)
	number(c, 2, &op.Permit)
	switch op.Kind {
	case OpDeclare:
		c.text(3, &op.Name)
		list(c, 4, &op.Limits, (*codec).limit)
	case OpAdmit:
		c.admission(&op.Admission)
	case OpReport:
		c.feedback(&op.Feedback)
	case OpEnd:
		bounded(c, 3, &op.End.How, Cancel)
		c.amount(4, &op.End.Usage.Input)
		c.amount(5, &op.End.Usage.Output)
		c.cost(6, &op.End.Cost)
	case OpMerge:
		c.text(3, &op.Snapshot)
	}
}

func (c *codec) admission(a *Admission) {
	c.message(3, func() { c.call(&a.Call) })
	c.flag(4, &a.Try)
	c.flag(5, &a.Followed)
	if !a.Call.Adaptive {
		return
	}
	c.cost(6, &a.Terms.Cost)
	c.amount(7, &a.Terms.Headroom)
	number(c, 8, &a.Terms.Wait)
	c.time(9, &a.Terms.Guard.asOf)
	number(c, 10, &a.Terms.Guard.bounded)
	c.totals(11, &a.Terms.Guard.ceilings)
}

func (c *codec) call(call *Call) {
	c.amount(1, &call.Input)
	c.amount(2, &call.Output)
	c.text(3, &call.Model)
	c.text(4, &call.User)
	c.text(5, &call.Tier)
	number(c, 6, &call.Priority)
	c.flag(7, &call.Adaptive)
	bounded(c, 8, &call.Charging.Basis, PromptOnly)
	c.flag(9, &call.Charging.Kept)
}

func (c *codec) limit(l *Limit) {
	c.amount(1, &l.N)
	c.amount(2, &l.Per)
	c.amount(3, &l.Burst)
	c.amount(4, &l.Margin)
	bounded(c, 5, &l.Unit, InFlight)
	c.flag(6, &l.PerUser)
	c.text(7, &l.Model)
	c.text(8, &l.Tier)
	c.require(l.valid())
}

func (l *Limit) valid() bool {
	if l.Unit == InFlight {
		return l.N > 0 && l.Per == 0 && l.Burst == 0
	}
	return l.N > 0 && l.Per > 0
}

func (c *codec) state(s *State, learned *string) {
	c.time(1, &s.now)
	number(c, 2, &s.serial)
	c.time(3, &s.sweepAt)
	list(c, 4, &s.limits, func(c *codec, d **declared) {
		if c.reading {
			*d = new(declared)
		}
		c.declared(*d)
	})
	table(c, 5, s.permits, (*codec).permit)
	table(c, 6, s.models, (*codec).model)
	table(c, 7, s.members, (*codec).member)
	list(c, 8, &s.claims, (*codec).claim)
	c.text(9, learned)
}

func (c *codec) declared(d *declared) {
	c.message(1, func() { c.limit(&d.Limit) })
	c.require(d.valid())
	list(c, 2, &d.members, func(c *codec, id *uint64) { number(c, 1, id) })
	c.time(3, &d.leftAt)
	number(c, 4, &d.countsAfter)
	c.message(5, func() { c.meter(&d.meter) })
	c.time(6, &d.tally.since)
	bounded(c, 7, &d.tally.spent, forever)
	number(c, 8, &d.sweepSize)
	number(c, 9, &d.sweepAt)
	users := d.users.list
	list(c, 10, &users, func(c *codec, u *user) {
		c.text(1, &u.name)
		c.message(2, func() { c.meter(&u.meter) })
	})
	if c.reading {
		for _, u := range users {
			d.users.add(u.name, u.meter)
		}
	}
}

func (c *codec) meter(m *meter) {
	c.debt(1, 2, &m.debt)
	c.time(3, &m.last)
	c.time(4, &m.expired)
	log, lows := m.log[m.head:], []low(nil)
	if m.lows != nil {
		lows = *m.lows
	}
	list(c, 5, &log, (*codec).entry)
	list(c, 6, &lows, func(c *codec, l *low) {
		c.time(1, &l.at)
		c.debt(2, 3, &l.debt)
	})
	if !c.reading {
		return
	}
	m.log = log
	for _, e := range log {
		m.sum += e.amount
		c.require(m.sum <= forever)
	}
	if len(lows) > 0 {
		m.lows = new(lows)
	}
}

func (c *codec) debt(hiField, loField uint64, debt *uint128) {
	bounded(c, hiField, &debt.hi, 2*maxDebtHi)
	number(c, loField, &debt.lo)
}

func (c *codec) entry(e *entry) {
	c.time(1, &e.at)
	bounded(c, 2, &e.amount, forever)
}

func (c *codec) permit(id *PermitID, p *permit) {
	number(c, 1, &id.Member)
	number(c, 2, &id.Number)
	number(c, 3, &p.serial)
	c.message(4, func() { c.call(&p.call) })
	c.time(5, &p.admittedAt)
	c.time(6, &p.sentAt)
	c.cost(7, &p.cost)
	c.flag(8, &p.refused)
}

func (c *codec) model(name *string, m *model) {
	c.text(1, name)
	c.totals(2, &m.totals)
	c.time(3, &m.usedAt)
	c.time(4, &m.alarmAt)
	c.time(5, &m.pausedUntil)
}

func (c *codec) member(id *uint64, m *member) {
	number(c, 1, &m.id)
	*id = m.id
	c.text(2, &m.name)
	number(c, 3, &m.seq)
	c.time(4, &m.heardAt)
	c.time(5, &m.leaseEnd)
	c.flag(6, &m.declared)
	c.flag(7, &m.extended)
	c.flag(8, &m.lapsed)
	number(c, 9, &m.waiting)
	number(c, 10, &m.calls)
	number(c, 11, &m.tokens)
	c.text(12, &m.model)
	number(c, 13, &m.priority)
}

func (c *codec) claim(cl *claim) {
	number(c, 1, &cl.member)
	c.text(2, &cl.model)
	number(c, 3, &cl.priority)
	c.cost(4, &cl.cost)
	c.flag(5, &cl.allModels)
	c.time(6, &cl.dueAt)
}

func (c *codec) amount(field uint64, v *int64) { bounded(c, field, v, maxStored) }
func (c *codec) time(field uint64, v *int64)   { bounded(c, field, v, maxTime) }

// totals codes amounts as a message whose fields are the units, counted from one.
func (c *codec) totals(field uint64, a *Amounts) {
	c.message(field, func() {
		for unit := range a {
			number(c, uint64(unit)+1, &a[unit])
		}
	})
}

func (c *codec) cost(field uint64, a *Amounts) {
	c.totals(field, a)
	for _, amount := range a {
		c.require(amount >= 0 && amount <= 2*maxStored)
	}
}
