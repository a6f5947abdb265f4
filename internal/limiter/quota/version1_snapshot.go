package quota

import (
	"bytes"
	"encoding/gob"
	"fmt"
)

// A snapshot of version 1 is the gob encoding of these types. Gob matches fields
// by name, so the names must stay. It skips the rest, which was learned and is learned again.
type (
	v1State struct {
		Now     int64
		Quotas  []*v1Quota
		Serial  uint64
		Flights map[v1PermitID]*v1Flight
		Models  map[string]*v1Model
		Members map[uint64]*v1Member
	}
	v1Quota struct {
		Limit   v1Limit
		Members []uint64
		Left    int64
		Born    uint64
		Meter   v1Meter
		Users   map[string]*v1Meter
	}
	v1Limit struct {
		Rate    struct{ N, Per, Burst, Margin int64 }
		Unit    Unit
		PerUser bool
		Model   string
	}
	v1Meter struct {
		Debt struct{ Hi, Lo uint64 }
		Last int64
		Log  []struct{ At, Amount int64 }
		Head int32
		Gone int64
	}
	v1PermitID struct{ Member, ID uint64 }
	v1Flight   struct {
		Serial uint64
		Call   struct {
			Input, Output int64
			Model, User   string
			Adaptive      bool
		}
		At, Sent int64
		Cost     [5]int64
		Trace    struct{ Void bool }
	}
	v1Model struct {
		Charging struct {
			Basis Basis
			Kept  bool
		}
		Pause struct{ Until int64 }
	}
	v1Member struct {
		Seq      uint64
		Due      int64
		Declared bool
	}
)

// restoreVersion1 decodes a snapshot of version 1, and the rule by which each of
// its models was charged.
func restoreVersion1(snapshot []byte) (*State, map[string]Charging, error) {
	rules := map[string]Charging{}
	if len(snapshot) == 0 {
		return New(), rules, nil
	}
	var old v1State
	if err := gob.NewDecoder(bytes.NewReader(snapshot[1:])).Decode(&old); err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	s := New()
	s.now, s.serial = old.Now, old.Serial
	for _, q := range old.Quotas {
		s.limits = append(s.limits, q.convert(old.Now))
	}
	for id, f := range old.Flights {
		c := f.Call
		s.permits[PermitID{id.Member, id.ID}] = &permit{
			serial: f.Serial, admittedAt: f.At, sentAt: f.Sent, cost: f.Cost, refused: f.Trace.Void,
			call: Call{Input: c.Input, Output: c.Output, Model: c.Model, User: c.User, Adaptive: c.Adaptive},
		}
	}
	for name, m := range old.Models {
		s.models[name] = &model{usedAt: old.Now, alarmAt: old.Now, pausedUntil: m.Pause.Until}
		rules[name] = Charging(m.Charging)
	}
	for id, m := range old.Members {
		s.members[id] = &member{id: id, seq: m.Seq, heardAt: max(m.Due-Lease, 0), leaseEnd: m.Due, declared: m.Declared}
	}
	// Reading it back checks every number, and works out the sums.
	s, _, err := Restore(s.Snapshot(nil))
	if err != nil {
		return nil, nil, err
	}
	return s, rules, nil
}

func (q *v1Quota) convert(now int64) *declared {
	d := &declared{
		Limit:   Limit{Rate: Rate(q.Limit.Rate), Unit: q.Limit.Unit, PerUser: q.Limit.PerUser, Model: q.Limit.Model},
		members: q.Members, leftAt: q.Left, countsAfter: q.Born,
		tally: tally{since: now},
	}
	d.meter = q.Meter.convert(&d.Rate)
	for user, m := range q.Users {
		d.users.add(user, m.convert(&d.Rate))
	}
	return d
}

// convert reads the log as a window's charges or as a bucket's lows, which were in whole units.
func (old *v1Meter) convert(r *Rate) meter {
	m := meter{debt: uint128{old.Debt.Hi, old.Debt.Lo}, last: old.Last, expired: old.Gone}
	for i, e := range old.Log {
		if r.isBucket() {
			m.noteLow(e.At, mul(e.Amount, r.Per))
		} else if i >= int(old.Head) {
			m.log = append(m.log, entry{e.At, e.Amount})
		}
	}
	return m
}
