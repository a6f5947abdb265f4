package quota

// Terms are the figures that an adaptive call's sender took from its learner.
// A call that is not adaptive has none, and costs exactly its tokens.
type Terms struct {
	// Cost is what the declared limits hold for the call.
	Cost Amounts
	// Headroom is how many tokens to leave free under the limits that count
	// everyone's input, because estimates of it may be too low.
	Headroom int64
	// Wait, unless it is zero, says that the sender holds the call back for this
	// long, or [UntilPermitEnds]. It asks only to keep the call's place.
	Wait  int64
	Guard Guard
}

// A demand is what a call needs of the declared limits.
type demand struct {
	cost Amounts
	// ahead is what it must leave for the calls of other members that came first.
	ahead    Amounts
	headroom int64
	adaptive bool
}

func (d *demand) set(c *Call, t *Terms) {
	if c.Adaptive {
		d.cost, d.headroom, d.adaptive = t.Cost, t.Headroom, true
	} else {
		d.cost = CostOf(c.Input, c.Output)
	}
}

// Admit charges a call to every limit and returns true, or charges it to none.
// It then adds to h what holds the call back, which is nothing if only its terms do.
func (s *State) Admit(now int64, id PermitID, c *Call, t *Terms, h *Hold) bool {
	now = s.tick(now)
	var need demand
	need.set(c, t)
	if len(s.claims) > 0 {
		need.ahead = s.yield(now, id.Member, c, h)
	}
	for _, d := range s.limits {
		m := d.choose(now, c)
		if m != nil && d.binds(id.Member) {
			d.check(m, now, &need, h)
		}
	}
	if h.Cause != NotHeld || c.Adaptive && (t.Wait != 0 || !t.Guard.holds(s.models[c.Model])) {
		return false
	}
	s.charge(now, id, c, &need.cost)
	return true
}

// Spend makes a final charge in a state with one member, whose limits are all
// rates that cover every call. It uses the meters as [State.Admit] does, and saves
// a third of the time by skipping all else. If it returns false, Admit says why.
func (s *State) Spend(now int64, member uint64, input, output int64) bool {
	now = s.tick(now)
	cost := &Amounts{Requests: 1, Tokens: input + output, InputTokens: input, OutputTokens: output}
	for _, d := range s.limits {
		r, m, need := &d.Rate, &d.meter, cost[d.Unit]
		var fits bool
		if r.isBucket() {
			m.refill(r, now)
			fits = need <= r.Burst && m.bucketWait(r, need) == 0
		} else {
			m.slide(r, now)
			fits = m.sum+need <= r.N
		}
		if !fits {
			return false
		}
	}
	for _, d := range s.limits {
		if d.isBucket() {
			d.meter.borrow(&d.Rate, cost[d.Unit])
		} else {
			d.meter.record(&d.Rate, now, cost[d.Unit])
		}
		d.tally.add(cost[d.Unit])
	}
	s.member(member).count(1, cost[Tokens])
	return true
}

// Check says what would hold a member's call back, apart from its guard and its
// sender's own wait. It changes nothing.
func (s *State) Check(now int64, member uint64, c *Call, t *Terms) (h Hold) {
	now = max(now, s.now)
	var need demand
	need.set(c, t)
	need.ahead = s.yield(now, member, c, &h)
	for _, d := range s.limits {
		if d.Covers(c) && d.binds(member) {
			m := d.find(c.User).advanced(&d.Rate, now)
			d.check(&m, now, &need, &h)
		}
	}
	return h
}

// check adds the limit to h if the meter has no room for the demand.
func (d *declared) check(m *meter, now int64, need *demand, h *Hold) {
	amount, capacity := need.cost[d.Unit], d.Capacity()
	if amount > capacity && !need.adaptive {
		h.Merge(&Hold{Cause: TooLarge, Limit: d.Limit, Cost: amount})
		return
	}
	if !d.PerUser {
		amount += need.ahead[d.Unit]
	}
	// A cost that is only a prediction goes once nothing is spent, or nothing would ever correct it.
	amount = min(amount, capacity)
	if need.headroom > 0 && !d.PerUser && (d.Unit == Tokens || d.Unit == InputTokens) {
		amount += min(need.headroom, (capacity-amount)/2)
	}
	if wait := m.wait(&d.Rate, now, amount); wait != 0 {
		wait = max(wait, 0)
		h.Merge(&Hold{Cause: AtLimit, Limit: d.Limit, Wait: wait, Scope: d.scope(), Retry: wait, narrowest: &d.Limit})
	}
}

// Oversize returns a hold if a call that costs at least this much can never fit one of the limits.
func Oversize(limits []Limit, c *Call, least *Amounts) Hold {
	for i := range limits {
		limit := &limits[i]
		if least[limit.Unit] > limit.Capacity() && limit.Covers(c) {
			return Hold{Cause: TooLarge, Limit: *limit, Cost: least[limit.Unit]}
		}
	}
	return Hold{}
}

// choose finds the meter that a call would be charged to, and advances it. It
// returns nil if the limit does not cover the call.
func (d *declared) choose(now int64, c *Call) *meter {
	m := &d.meter
	switch {
	case (d.Model != "" || d.Tier != "") && !d.Covers(c):
		d.chosen = nil
		return nil
	case d.PerUser:
		m = d.findUser(c.User)
	}
	if d.isBucket() {
		m.refill(&d.Rate, now)
	} else {
		m.slide(&d.Rate, now)
	}
	d.chosen = m
	return m
}

// charge admits a call, whose meters have been chosen.
func (s *State) charge(now int64, id PermitID, c *Call, cost *Amounts) {
	for _, d := range s.limits {
		m := d.chosen
		if m == nil {
			continue
		}
		if d.PerUser && m == &d.meter {
			m = d.addUser(now, c.User)
			m.advance(&d.Rate, now)
		}
		m.charge(&d.Rate, now, cost[d.Unit])
		d.tally.add(cost[d.Unit])
		if id.Number != 0 {
			m.open++
		}
	}
	s.member(id.Member).count(1, cost[Tokens])
	if id.Number != 0 || c.Adaptive {
		s.open(now, id, c, cost)
	}
}
