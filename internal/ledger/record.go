package ledger

// A Record is a batch of operations from one member of a shared ledger.
type Record struct {
	Member uint64
	// Seq rises with each record of a member. One that does not is ignored, so
	// a record that arrives twice, or after its sender gave up on it, is harmless.
	Seq uint64
	Ops []Op
}

// An Op is one change to a ledger. Its Kind says which fields it uses.
type Op struct {
	Kind     Kind
	Permit   uint64
	Call     Call
	Ending   Ending
	Usage    Usage
	Feedback Feedback
	Limits   []Limit
	Snapshot string
}

// A Kind is the kind of an [Op]. The values are written to stores.
type Kind uint8

// The kinds of operation.
const (
	OpDeclare Kind = iota // Limits
	OpAdmit               // Permit, Call
	OpTry                 // as OpAdmit, for a call that will not wait
	OpSent                // Permit
	OpReport              // Permit, Feedback
	OpEnd                 // Permit, Ending, Usage
	OpForget
	OpLeave
	OpMerge // Snapshot
	kindCount
)

// Apply carries out an operation other than an admission.
func (l *Ledger) Apply(now int64, member uint64, op *Op) {
	p := Permit{member, op.Permit}
	switch op.Kind {
	case OpDeclare:
		l.Declare(now, member, op.Limits)
	case OpSent:
		l.Sent(now, p)
	case OpReport:
		l.Report(now, p, &op.Feedback)
	case OpEnd:
		l.End(now, p, op.Ending, op.Usage)
	case OpForget:
		l.forget()
	case OpMerge:
		if old, err := Restore([]byte(op.Snapshot)); err == nil {
			l.merge(now, old)
		}
	}
}

// Replay applies a record of the shared log, stamped now. It appends to holds
// the result of each admission in the record, or nothing if the record is stale.
func (l *Ledger) Replay(now int64, r *Record, holds []Hold) []Hold {
	silence := now - l.Now
	now = l.tick(now)
	from := l.Members[r.Member]
	if from == nil {
		from = new(member)
		l.Members[r.Member] = from
		l.restartTallies(now)
	} else if r.Seq <= from.Seq {
		return holds
	}
	from.Seq, from.Due, from.Spared, from.Lapsed = r.Seq, now+Lease, false, false
	l.expireLeases(now, silence)
	l.sweep(now)

	var refused []refusal
	for i := range r.Ops {
		switch op := &r.Ops[i]; op.Kind {
		case OpAdmit, OpTry:
			h := Hold{Cause: Undeclared, Retry: 1}
			if from.Declared {
				h = l.admitInTurn(now, r.Member, op, &refused)
			}
			holds = append(holds, h)
		case OpLeave:
			l.leave(now, r.Member)
			return holds
		default:
			from.Declared = from.Declared || op.Kind == OpDeclare
			l.Apply(now, r.Member, op)
		}
	}
	return holds
}

type refusal struct {
	call *Call
	hold Hold
}

// admitInTurn does not let a call pass one that was refused earlier in its record.
func (l *Ledger) admitInTurn(now int64, member uint64, op *Op, refused *[]refusal) Hold {
	c := &op.Call
	for _, r := range *refused {
		if scope := r.hold.Scope; scope == AccountScope ||
			r.call.Model == c.Model && (scope == ModelScope || r.call.User == c.User) {
			return Hold{Cause: Yielding, Scope: scope, Retry: r.hold.Retry}
		}
	}
	h := l.Admit(now, Permit{member, op.Permit}, c)
	if op.Kind == OpAdmit {
		l.claim(now, member, c, &h)
		if h.Cause != NotHeld && h.Cause != TooLarge {
			*refused = append(*refused, refusal{c, h})
		}
	}
	return h
}
