package quota

import "cmp"

// A Record is a batch of operations from one member.
type Record struct {
	Member uint64
	// Seq rises with each record of a member. One that does not is ignored, so
	// a record that arrives twice, or after its sender gave up on it, is harmless.
	Seq uint64
	// Waiting counts the member's waiting calls that the record does not ask for.
	Waiting int64
	Ops     []Op
}

// An Op is one change to the state. Its Kind says which fields it uses.
type Op struct {
	Kind      Kind
	Permit    uint64
	Admission Admission
	Feedback  Feedback
	End       End
	Name      string
	Limits    []Limit
	Snapshot  string
}

// A Kind is the kind of an [Op]. The values are stored, and unknown ones are skipped.
type Kind uint8

// The kinds of operation.
const (
	OpDeclare Kind = iota + 1 // It uses Name and Limits.
	OpAdmit                   // It uses Permit and Admission.
	OpSent                    // It uses Permit.
	OpReport                  // It uses Permit and Feedback.
	OpEnd                     // It uses Permit and End.
	OpForget                  // It drops the pauses, and tells learners to forget.
	OpLeave                   // It is a member's last.
	OpMerge                   // It uses Snapshot; see [State.Repair].
)

// An Admission asks for a call to be admitted.
type Admission struct {
	Call  Call
	Terms Terms
	// Try is set for a call that will not wait, and so keeps no place.
	Try bool
	// Followed is set if more calls like it wait than its record asks for.
	Followed bool
	// granted marks a call that version 1 is known to have admitted.
	granted bool
}

// Apply carries out an operation other than an admission.
func (s *State) Apply(now int64, member uint64, op *Op) {
	now = s.tick(now)
	id := PermitID{member, op.Permit}
	switch op.Kind {
	case OpDeclare:
		s.Declare(now, member, op.Name, op.Limits)
	case OpSent:
		s.sent(now, id)
	case OpReport:
		s.report(now, id, op.Feedback)
	case OpEnd:
		s.end(now, id, &op.End)
	case OpForget:
		for _, m := range s.models {
			m.pausedUntil = 0
		}
		s.observer.Forget()
	case OpMerge:
		if older, _, err := Restore([]byte(op.Snapshot)); err == nil {
			s.merge(now, older)
		}
	}
}

// Replay applies a record of the shared log, stamped now. It appends to verdicts
// the result of each admission in the record, or nothing if the record is a repeat.
func (s *State) Replay(now int64, r *Record, verdicts []Hold) []Hold {
	silence := now - s.now
	now = s.tick(now)
	if known := s.members[r.Member]; known != nil && r.Seq <= known.seq {
		return verdicts
	}
	sender := s.member(r.Member)
	sender.seq, sender.heardAt, sender.waiting = r.Seq, now, r.Waiting
	sender.leaseEnd, sender.extended, sender.lapsed = now+Lease, false, false
	s.expireLeases(now, silence)
	s.sweep(now)

	var refused refusals
	for i := range r.Ops {
		op := &r.Ops[i]
		switch op.Kind {
		case OpAdmit:
			h := s.admitInTurn(now, sender, op, &refused)
			if h.Cause != NotHeld && !op.Admission.Try {
				sender.waiting++
			}
			verdicts = append(verdicts, h)
		case OpLeave:
			s.leave(now, r.Member)
			return verdicts
		default:
			s.Apply(now, r.Member, op)
		}
	}
	if sender.waiting == 0 {
		s.dropClaims(r.Member)
	}
	return verdicts
}

// admitInTurn decides one admission of a record, and keeps the call's place if it must wait.
func (s *State) admitInTurn(now int64, sender *member, op *Op, refused *refusals) (h Hold) {
	a, id := &op.Admission, PermitID{sender.id, op.Permit}
	sender.model, sender.priority = a.Call.Model, a.Call.Priority
	s.end(now, id, &End{How: Cancel}) // If it is open, its sender never heard that it was.
	switch {
	case a.granted:
		for _, d := range s.limits {
			d.choose(now, &a.Call)
		}
		s.charge(now, id, &a.Call, &a.Terms.Cost)
		return h
	case !sender.declared || refused.block(&a.Call):
		return Hold{Cause: Stale}
	}
	admitted := s.Admit(now, id, &a.Call, &a.Terms, &h)
	if admitted {
		if !a.Try {
			s.givePlaceUp(now, sender.id, a)
		}
		return h
	}

	all := h
	if h.Cause == NotHeld || a.Terms.Wait != 0 {
		// The sender's learner holds the call back, or must be asked again.
		all.Add(cmp.Or(a.Terms.Wait, 1), Stale, Declared, Limit{})
	}
	if !a.Try && h.Cause != TooLarge {
		*refused = append(*refused, refusal{&a.Call, all.Scope})
		if all.Scope != UserScope {
			s.keepPlace(now, sender.id, a, &all)
		}
	}
	if h.Cause == NotHeld {
		return Hold{Cause: Stale}
	}
	return h
}

// refusals lists the calls of a record that must wait. Later calls for the same model do not pass them.
type refusals []refusal

type refusal struct {
	call  *Call
	scope Scope
}

func (list refusals) block(c *Call) bool {
	for _, r := range list {
		sameModel := r.call.Model == c.Model
		if r.scope == AccountScope || sameModel && (r.scope == ModelScope || r.call.User == c.User) {
			return true
		}
	}
	return false
}
