package limiter

import "github.com/sluice/sluice/internal/limiter/quota"

// A batch is some waiters that were taken from the front of the queue to be decided together, in their order.
type batch struct {
	tickets []*ticket
	// admissions holds the operation that asks for each.
	admissions []quota.Op
	// models holds the model of the batch's calls under each limit that covers some calls but not all.
	models map[meterKey]string
}

// A meterKey names a limit, by its index, and the user whose spend it counts.
type meterKey struct {
	limit int
	user  string
}

// accepts reports whether a call can join the batch. The state keeps a call behind a refused one only if both are
// for one model, or if the limit covers all calls. So calls for two models under any other limit are asked for apart.
func (b *batch) accepts(limits []quota.Limit, c *quota.Call) bool {
	for i := range limits {
		limit, key := &limits[i], meterKey{limit: i}
		if !limit.PerUser && limit.Model == "" || !limit.Covers(c) {
			continue
		}
		if limit.PerUser {
			key.user = c.User
		}
		if model, found := b.models[key]; found && model != c.Model {
			return false
		}
		if b.models == nil {
			b.models = map[meterKey]string{}
		}
		b.models[key] = c.Model
	}
	return true
}

func (b *batch) reset() {
	clear(b.tickets)
	clear(b.models)
	b.tickets, b.admissions = b.tickets[:0], b.admissions[:0]
}

// takeBatchLocked moves up to size waiters from the queue into the batch, and reports whether there were any.
func (l *Limiter) takeBatchLocked(size int) bool {
	b, now, stateNow := &l.batch, l.now(), l.stateNowLocked()
	next := l.queue.Next(now)
	for next != nil && len(b.tickets) < size && b.accepts(l.limits, next.Call) {
		t := next.Value
		admission := quota.Admission{Call: t.Call, Try: t.Try}
		if t.Call.Adaptive {
			advice := l.adviseLocked(stateNow, t.Call)
			admission.Terms = termsOf(&advice)
			admission.Terms.Guard = l.state.Guard(t.Call.Model, &advice.Slack)
		}
		t.admittedAt = now
		l.queue.Take(next, l.weightLocked(&t.Call, &admission.Terms))
		b.tickets = append(b.tickets, t)
		b.admissions = append(b.admissions, quota.Op{Kind: quota.OpAdmit, Permit: t.permit, Admission: admission})
		next = l.queue.Next(now)
	}
	for i := range b.admissions {
		a := &b.admissions[i].Admission
		a.Followed = next != nil && next.Call.Model == a.Call.Model && next.Call.Priority == a.Call.Priority
	}
	return len(b.tickets) > 0
}

// weightLocked returns what a call counts against its user's fair share.
func (l *Limiter) weightLocked(c *quota.Call, terms *quota.Terms) float64 {
	weight := max(l.state.Weight(c, terms), 1)
	if c.Adaptive {
		return max(weight, l.learner.Weight(c))
	}
	return weight
}
