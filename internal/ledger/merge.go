package ledger

import "slices"

// Repair returns what a member must write if the ledger lacks a record of its
// own that an older copy has, which means that part of the log was lost.
func (l *Ledger) Repair(old *Ledger, member uint64) (ops []Op) {
	if was, is := old.Members[member], l.Members[member]; was == nil || is != nil && is.Seq >= was.Seq {
		return nil
	}
	for p := range l.Flights {
		if p.Member == member && old.Flights[p] == nil { // its end was lost, and nobody else will end it
			ops = append(ops, Op{Kind: OpEnd, Permit: p.ID, Ending: Release})
		}
	}
	return append(ops, Op{Kind: OpMerge, Snapshot: string(old.Snapshot())})
}

// merge takes over, from a copy of the ledger made before part of its log was
// lost, the spend and the pauses that are greater there. The two may overlap,
// so it cannot add them. Learned limits are left to be learned again.
func (l *Ledger) merge(now int64, old *Ledger) {
	for _, from := range old.Quotas {
		i := slices.IndexFunc(l.Quotas, func(q *quota) bool { return q.Limit == from.Limit })
		if i < 0 {
			i, l.Quotas = len(l.Quotas), append(l.Quotas, &quota{Limit: from.Limit, Born: l.Serial, Left: now})
		}
		q, r := l.Quotas[i], &from.Limit.Rate
		raise := func(user string) {
			if m := from.peek(now, user); r.Per > 0 && m.used(r) > q.peek(now, user).used(r) {
				own := q.meter(now, user)
				m.Open = own.Open
				*own = *m
			}
		}
		if !q.Limit.PerUser {
			raise("")
		}
		for user := range from.Users {
			raise(user)
		}
	}
	for name, from := range old.Models {
		if wait := from.Pause.Until - now; wait > 0 {
			if l.Models[name] == nil {
				l.Models[name] = newModel(&Call{Charging: from.Charging})
			}
			l.Models[name].Pause.extend(now, wait)
		}
	}
}
