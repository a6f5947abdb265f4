package quota

import "cmp"

// A permit is an admitted call that has not ended.
type permit struct {
	serial uint64
	call   Call
	// admittedAt is when buckets count the call, and sentAt when windows do.
	admittedAt, sentAt int64
	// cost is what the declared limits hold for it.
	cost Amounts
	// refused is set once it is known that the provider did not charge its tokens.
	refused bool
}

func (id PermitID) compare(other PermitID) int {
	return cmp.Or(cmp.Compare(id.Member, other.Member), cmp.Compare(id.Number, other.Number))
}

// open keeps track of a call that was just charged.
func (s *State) open(now int64, id PermitID, c *Call, cost *Amounts) {
	s.serial++
	p := &permit{serial: s.serial, call: *c, admittedAt: now, sentAt: now, cost: *cost}
	if id.Number != 0 {
		s.permits[id] = p
		s.member(id.Member).open++
	}
	if !c.Adaptive {
		return
	}
	s.sweep(now)
	m := s.model(c.Model)
	m.usedAt = now
	for unit := range InFlight {
		m.totals[unit] += cost[unit]
	}
	if id.Number != 0 {
		m.totals[InFlight]++
	}
	s.observer.Admitted(now, id, &p.call, id.Member == s.self)
}

// sent dates a call from now, since a provider counts it when it arrives.
func (s *State) sent(now int64, id PermitID) {
	p := s.permits[id]
	if p == nil {
		return
	}
	for _, d := range s.limits {
		if d.isWindow() && d.counted(p) {
			m := d.meterOf(now, p.call.User)
			m.reduce(p.sentAt, p.cost[d.Unit])
			m.record(&d.Rate, now, p.cost[d.Unit])
		}
	}
	p.sentAt = now
	if p.call.Adaptive {
		s.observer.Sent(now, id)
	}
}

// report notes the reply to an adaptive call. A report may be repeated, and
// another outcome may follow it, since a stream can fail after a good start.
func (s *State) report(now int64, id PermitID, f Feedback) {
	p := s.permits[id]
	if p == nil || !p.call.Adaptive {
		return
	}
	p.refused = p.refused || f.Outcome.Refused()
	s.model(p.call.Model).report(now, p.admittedAt, &f)
	s.observer.Reported(now, id, &f)
}

// An End says how a permit ends.
type End struct {
	How   Ending
	Usage Usage
	// Cost is what a settled call is charged in the end.
	Cost Amounts
}

// end closes a permit. It ignores one that is not open.
func (s *State) end(now int64, id PermitID, e *End) {
	p := s.permits[id]
	if p == nil {
		return
	}
	final := p.cost
	switch {
	case e.How == Cancel:
		final = Amounts{}
	case p.refused:
		final = CostOf(0, 0) // A refused call is still a request.
	case e.How == Settle:
		final = e.Cost
	}
	for _, d := range s.limits {
		if d.counted(p) {
			d.correct(now, p, final[d.Unit]-p.cost[d.Unit])
		}
	}
	delete(s.permits, id)
	owner := s.member(id.Member)
	owner.open--
	owner.count(final[Requests]-p.cost[Requests], final[Tokens]-p.cost[Tokens])
	if p.call.Adaptive {
		s.model(p.call.Model).totals[InFlight]--
		s.observer.Ended(now, id, e.How, e.Usage)
	}
}

// correct changes the charge of a permit that is ending.
func (d *declared) correct(now int64, p *permit, change int64) {
	if p.call.Adaptive {
		change = min(change, d.Capacity()) // A provider's absurd report must not stop calls for long.
	}
	chargedAt := p.admittedAt
	if d.isWindow() {
		chargedAt = p.sentAt
	}
	m := d.meterOf(now, p.call.User)
	m.adjust(&d.Rate, now, chargedAt, change)
	m.open--
	d.tally.add(change)
}
