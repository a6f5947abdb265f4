package quota

// Repair returns what a member must write if the state lacks a record of its
// own that an older copy has, which means that part of the log was lost.
func (s *State) Repair(older *State, member uint64) (ops []Op) {
	was, is := older.members[member], s.members[member]
	if was == nil || is != nil && is.seq >= was.seq {
		return nil
	}
	for _, id := range s.permitsOf(member) {
		if older.permits[id] == nil { // Its end was lost, and nobody else will end it.
			ops = append(ops, Op{Kind: OpEnd, Permit: id.Number, End: End{How: Release}})
		}
	}
	return append(ops, Op{Kind: OpMerge, Snapshot: string(older.Snapshot(nil))})
}

// merge takes over, from a copy of the state made before part of the log was
// lost, the spend and the pauses that are greater there. The two may overlap,
// so it cannot add them.
func (s *State) merge(now int64, older *State) {
	for _, from := range older.limits {
		d := s.findLimit(from.Limit)
		if d == nil {
			d = &declared{Limit: from.Limit, countsAfter: s.serial, leftAt: now, tally: from.tally}
			s.limits = append(s.limits, d)
		}
		if d.Unit == InFlight {
			continue
		}
		if !d.PerUser {
			d.raise(now, "", &from.meter)
		}
		for _, u := range from.users.list {
			d.raise(now, u.name, &u.meter)
		}
	}
	for name, from := range older.models {
		if from.pausedUntil > now && from.pausedUntil > s.model(name).pausedUntil {
			s.model(name).pausedUntil = from.pausedUntil
			s.model(name).alarmAt = now
			s.observer.Pause(now, name, from.pausedUntil)
		}
	}
}

// raise replaces a user's meter with another, if that has spent more.
func (d *declared) raise(now int64, user string, other *meter) {
	other.advance(&d.Rate, now)
	if other.used(&d.Rate) == 0 {
		return
	}
	own := d.meterOf(now, user)
	if other.used(&d.Rate) > own.used(&d.Rate) {
		other.open = own.open
		*own = *other
	}
}
