package quota

import "slices"

// A Stamped is an encoded record and the time that the store gave it.
type Stamped struct {
	Time int64
	Data []byte
}

// IsVersion1 reports whether a record or a snapshot has the first release's format.
func IsVersion1(data []byte) bool { return len(data) > 0 && data[0] == 1 }

// Migrate returns the state at the end of a log of version 1, with its spend,
// open permits and pauses. Every member that migrates a log gets the same state.
//
// That log holds requests for admission and not their answers, which depended on
// heuristics that are gone. A call was admitted if its permit is used later, and
// refused if it is asked for again. Any other is charged if it fits, which can
// only overstate the spend.
func Migrate(snapshot []byte, log []Stamped, o Observer) (*State, error) {
	s, rules, err := restoreVersion1(snapshot)
	if err != nil {
		return nil, err
	}
	s.Observe(o, 0)
	s.CatchUp(New())
	records := decodeVersion1(log)
	inferAnswers(records)
	for _, r := range records {
		for i := range r.Ops {
			s.addTerms(r.time, r.Member, &r.Ops[i], rules)
		}
		s.Replay(r.time, &r.Record, nil)
	}
	s.Observe(nobody{}, 0)
	return s, nil
}

type v1Record struct {
	Record
	time int64
}

// decodeVersion1 leaves out the records that are damaged or repeated, as version 1 did.
func decodeVersion1(log []Stamped) (records []v1Record) {
	lastSeq := map[uint64]uint64{}
	for _, entry := range log {
		if !IsVersion1(entry.Data) {
			continue
		}
		in := v1Reader{codec{buf: entry.Data[1:], reading: true}}
		r := v1Record{in.record(), entry.Time}
		if !in.damaged && len(in.buf) == 0 && r.Seq > lastSeq[r.Member] {
			lastSeq[r.Member] = r.Seq
			records = append(records, r)
		}
	}
	return records
}

// inferAnswers marks the admissions that were granted, and blanks those that were refused.
func inferAnswers(records []v1Record) {
	next := map[PermitID]Kind{} // It holds the kind of the next operation on each permit.
	for _, r := range slices.Backward(records) {
		for i := range slices.Backward(r.Ops) {
			op := &r.Ops[i]
			id, kind := PermitID{r.Member, op.Permit}, op.Kind
			if id.Number == 0 {
				continue
			}
			if kind == OpAdmit && next[id] == OpAdmit {
				*op = Op{}
			} else if kind == OpAdmit {
				op.Admission.granted = next[id] != 0
			}
			next[id] = kind
		}
	}
}

// addTerms fills in the figures that a sender now takes from its learner.
func (s *State) addTerms(now int64, member uint64, op *Op, rules map[string]Charging) {
	switch op.Kind {
	case OpAdmit:
		c, t := &op.Admission.Call, &op.Admission.Terms
		t.Cost = CostOf(c.Input, c.Output)
		if !c.Adaptive {
			return
		}
		if _, known := rules[c.Model]; !known {
			rules[c.Model] = c.Charging
		}
		t.Cost = rules[c.Model].Held(c.Input, c.Output)
		if m := s.models[c.Model]; m != nil {
			t.Wait = max(m.pausedUntil-now, 0)
		}
	case OpEnd:
		op.End.Cost = CostOf(op.End.Usage.Input, op.End.Usage.Output)
		if p := s.permits[PermitID{member, op.Permit}]; p != nil && p.call.Adaptive {
			op.End.Cost = rules[p.call.Model].Final(op.End.Usage, p.call.Output)
		}
	}
}

// A v1Reader reads a record of version 1, which is signed varints in a fixed order.
type v1Reader struct{ codec }

// The kinds of operation in version 1.
const (
	v1Declare = iota
	v1Admit
	v1Try
	v1Sent
	v1Report
	v1End
	v1Forget
	v1Leave
	v1Merge
)

func (in *v1Reader) record() Record {
	r := Record{Member: uint64(in.readNumber()), Seq: uint64(in.readNumber())}
	for range in.length() {
		r.Ops = append(r.Ops, in.op())
	}
	return r
}

func (in *v1Reader) op() Op {
	kind := in.upTo(v1Merge)
	op := Op{Permit: uint64(in.readNumber())}
	switch kind {
	case v1Declare:
		op.Kind = OpDeclare
		for range in.length() {
			op.Limits = append(op.Limits, in.limit())
		}
	case v1Admit, v1Try:
		op.Kind = OpAdmit
		op.Admission = in.admission()
		op.Admission.Try = kind == v1Try
	case v1Sent:
		op.Kind = OpSent
	case v1Report:
		op.Kind = OpReport
		op.Feedback = in.feedback()
	case v1End:
		op.Kind = OpEnd
		op.End = End{How: Ending(in.upTo(int64(Cancel))), Usage: Usage{in.upTo(maxStored), in.upTo(maxStored)}}
	case v1Forget:
		op.Kind = OpForget
	case v1Leave:
		op.Kind = OpLeave
	case v1Merge:
		if older, _, err := restoreVersion1([]byte(in.text())); err == nil {
			op.Kind, op.Snapshot = OpMerge, string(older.Snapshot(nil))
		}
	}
	return op
}

func (in *v1Reader) limit() Limit {
	l := Limit{
		Rate: Rate{in.upTo(maxStored), in.upTo(maxStored), in.upTo(maxStored), in.upTo(maxStored)},
		Unit: Unit(in.upTo(int64(InFlight))), PerUser: in.readNumber() != 0, Model: in.text(),
	}
	in.require(l.valid())
	return l
}

func (in *v1Reader) admission() Admission {
	c := Call{Input: in.upTo(maxStored), Output: in.upTo(maxStored), Model: in.text(), User: in.text()}
	c.Priority = in.readNumber()
	c.Charging.Basis = Basis(in.upTo(int64(PromptOnly)))
	flags := in.readNumber()
	c.Adaptive, c.Charging.Kept = flags&1 != 0, flags&2 != 0
	return Admission{Call: c, Followed: flags&4 != 0}
}

func (in *v1Reader) feedback() Feedback {
	f := Feedback{Outcome: Outcome(in.upTo(int64(Rejected))), RetryAfter: in.readNumber()}
	for range in.length() {
		r := Reading{Unit: Unit(in.readNumber())}
		for _, n := range []*int64{&r.N, &r.Per, &r.Used, &r.Rounding, &r.Reset, &r.Wait, &r.Resolution} {
			*n = in.readNumber()
		}
		flags := in.readNumber()
		r.Assumed, r.Refusing = flags&1 != 0, flags&2 != 0
		f.Readings = append(f.Readings, r)
	}
	return f
}

func (in *v1Reader) upTo(most int64) int64 {
	n := in.readNumber()
	if n < 0 || n > most {
		in.fail()
		return 0
	}
	return n
}

// length reads a count of things that take at least a byte each.
func (in *v1Reader) length() int {
	n := in.upTo(int64(len(in.buf)))
	in.require(n <= int64(len(in.buf)))
	return min(int(n), len(in.buf))
}

func (in *v1Reader) text() string {
	n := in.length()
	text := string(in.buf[:n])
	in.buf = in.buf[n:]
	return text
}
