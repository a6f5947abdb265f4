package limiter

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/limiter/quota"
	"github.com/sluice/sluice/internal/limiter/waitq"
)

// With a store, calls are decided in rounds. Each sends all that callers have
// asked since the last as one record, so a busy limiter makes few round trips.

const (
	// A round asks for between minBatch and maxBatch waiters: more while all are admitted.
	minBatch = 2
	maxBatch = 1024
	// fullRound is how many operations make the cost of a round trip negligible.
	fullRound = 64
	// linger is how long routine news waits to share a round with the next call.
	linger = int64(time.Millisecond)
)

// A round is one trip to the store. If its write has no record, it only reads.
type round struct {
	write     Write
	compact   bool
	changes   []quota.Op
	listeners []chan error
}

// post puts a change in the next record.
func (r *replica) post(now int64, op *quota.Op) {
	routine := op.Kind == quota.OpEnd || op.Kind == quota.OpReport && op.Feedback.Outcome == quota.Accepted
	if !routine {
		r.sendBy = now
	} else if len(r.outbox) == 0 {
		r.sendBy = now + linger
	}
	r.outbox = append(r.outbox, *op)
}

// startRoundsLocked makes sure that a round follows, now or on the timer, if there is anything to do.
func (l *Limiter) startRoundsLocked() {
	r := l.replica
	switch {
	case r.running:
	case l.roundDueLocked(l.now()):
		r.running = true
		go l.runRounds()
	default:
		l.setTimerLocked(l.nextRoundAtLocked())
	}
}

func (l *Limiter) roundDueLocked(now int64) bool {
	r := l.replica
	switch {
	case l.closed:
		return len(r.listeners) > 0
	case r.failure != nil || r.due:
		return r.due
	case len(r.outbox) > 0 && (now >= r.sendBy || l.queue.Len() > 0):
		return true
	}
	return l.queue.Next(now) != nil || l.owesRecordLocked(now)
}

// owesRecordLocked reports whether a record is due even if it is empty: to renew
// the lease, or to give up the place of calls that no longer wait.
func (l *Limiter) owesRecordLocked(now int64) bool {
	renews := l.state.HoldsPermits(l.member) && now >= l.replica.wroteAt+quota.Heartbeat
	return renews || l.queue.Len() == 0 && l.state.Waits(l.member)
}

// hasNewsLocked reports whether the next round needs to write.
func (l *Limiter) hasNewsLocked(now int64) bool {
	r := l.replica
	if len(r.outbox) > 0 || l.closed {
		return len(r.outbox) > 0
	}
	undeclared := len(l.limits) > 0 && !l.state.Knows(l.member)
	// Only a write that succeeds shows that a store which failed is back.
	testsStore := r.failure != nil && r.seq > 0
	return undeclared || testsStore || l.queue.Next(now) != nil || l.owesRecordLocked(now)
}

func (l *Limiter) nextRoundAtLocked() int64 {
	r := l.replica
	switch {
	case l.closed:
		return waitq.Never
	case r.failure != nil && l.timerAt != waitq.Never:
		return l.timerAt
	case r.failure != nil:
		now := l.now()
		return now + min(max((now-r.failedAt)/4, minRecheck), quota.Heartbeat)
	}
	at := l.queue.WakeAt()
	if len(r.outbox) > 0 {
		at = min(at, r.sendBy)
	}
	if l.state.HoldsPermits(l.member) {
		at = min(at, r.wroteAt+quota.Heartbeat)
	}
	return at
}

func (l *Limiter) runRounds() {
	for {
		l.gather()
		round, due := l.beginRound()
		if !due {
			return
		}
		tail, err := l.exchange(round.write, round.compact)
		l.endRound(&round, &tail, err)
	}
}

// gather lets other callers ask first and share the round, for as long as they
// keep coming. On an idle processor it returns at once.
func (l *Limiter) gather() {
	before, asked := -1, 0
	for asked > before && asked < fullRound {
		runtime.Gosched()
		l.mu.Lock()
		before, asked = asked, l.queue.Len()+len(l.replica.outbox)
		l.mu.Unlock()
	}
}

// beginRound prepares the next round. If none is due, it hands over to the timer.
func (l *Limiter) beginRound() (next round, due bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r, now := l.replica, l.now()
	if !l.roundDueLocked(now) {
		r.running = false
		l.setTimerLocked(l.nextRoundAtLocked())
		return next, false
	}
	next.write.After = r.position
	news := l.hasNewsLocked(now)
	if news && !r.mayWrite {
		r.due = true // This round reads, and the listeners wait for the next one, which writes.
		return next, true
	}
	next.listeners, r.listeners, r.due = r.listeners, nil, false
	if !news {
		return next, true
	}

	next.changes, r.outbox = r.outbox, r.spare[:0]
	r.ops = r.ops[:0]
	if !l.state.Knows(l.member) {
		r.ops = append(r.ops, quota.Op{Kind: quota.OpDeclare, Name: l.config.Name, Limits: l.limits})
	}
	r.ops = append(r.ops, next.changes...)
	// After a failure, ask for nothing until the store is back. An admission
	// that it carries out unheard would be wasted.
	if r.failure == nil {
		l.takeBatchLocked(r.batchSize)
		r.ops = append(r.ops, l.batch.admissions...)
	}
	l.refuseTriesLocked()
	r.seq++
	record := quota.Record{Member: l.member, Seq: r.seq, Waiting: int64(l.queue.Len()), Ops: r.ops}
	next.write.Record = record.Encode(make([]byte, 0, recordOverhead*(2+len(r.ops))))
	next.write.Keep = time.Duration(quota.Keep(l.limits))
	next.compact = r.position != Position{} && r.logBytes > max(minLogBytes, r.snapshotBytes)
	return next, true
}

func (l *Limiter) endRound(round *round, tail *Tail, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.replica
	wrote := len(round.write.Record) > 0
	var verdicts []quota.Hold
	if err == nil {
		verdicts, err = l.replayLocked(tail)
	}
	if err == nil && wrote && len(verdicts) != len(l.batch.tickets) && !l.closed {
		err = errors.New("the store's reply lacks the record that was added")
	}
	if err != nil {
		err = fmt.Errorf("sluice: shared store: %w", err)
		l.failRoundLocked(round, err)
	} else {
		l.recoverLocked()
	}
	if err == nil && wrote {
		r.wroteAt = l.now()
		r.resize(verdicts)
		l.concludeLocked(verdicts)
	}
	if wrote {
		r.spare = round.changes
	}
	l.refuseTriesLocked()
	for _, done := range round.listeners {
		done <- err
	}
}

// resize sets the size of the next batch by the verdicts on the last.
func (r *replica) resize(verdicts []quota.Hold) {
	blocked := slices.IndexFunc(verdicts, func(h quota.Hold) bool {
		return h.Cause != quota.NotHeld && h.Scope != quota.UserScope
	})
	if blocked >= 0 { // Asking for more is pointless while the rest stand behind that call.
		r.batchSize = max(blocked+1, minBatch)
	} else {
		r.batchSize = min(max(r.batchSize, 2*len(verdicts)), maxBatch)
	}
}

// cancel takes back an admission that nobody will use, if it has a permit.
func (r *replica) cancel(t *ticket) {
	if t.permit != 0 {
		r.outbox = append(r.outbox, quota.Op{Kind: quota.OpEnd, Permit: t.permit, End: quota.End{How: quota.Cancel}})
	}
}

func (l *Limiter) recoverLocked() {
	r := l.replica
	if r.failure != nil {
		after := time.Duration(l.now() - r.failedAt).Round(time.Millisecond)
		r.logger.Info("the shared store is back", "account", r.account, "after", after)
		r.failure = nil
	}
}

// failRoundLocked arranges to repeat a round whose record may or may not be in the
// log. Its changes are safe to make twice, and its admissions are taken back.
func (l *Limiter) failRoundLocked(round *round, err error) {
	r, now := l.replica, l.now()
	newer := errors.Is(err, ErrNewerStore)
	if r.failure == nil {
		r.failedAt = now
		notice := "the shared store cannot be reached; calls wait until it is back"
		if newer {
			notice = "another release of Sluice uses the account; no call is admitted"
		}
		r.logger.Warn(notice, "account", r.account, "err", err)
	}
	r.failure, r.batchSize = err, minBatch
	r.mayWrite = r.mayWrite && !newer // A write would keep that log from expiring.
	r.outbox = slices.Concat(round.changes, r.outbox)
	if len(round.write.Record) == 0 {
		round.listeners = append(round.listeners, r.listeners...)
		r.listeners, r.due = nil, false
	}
	for _, t := range slices.Backward(l.batch.tickets) {
		r.cancel(t)
		if l.closed {
			l.finishLocked(t, ErrClosed)
		} else if !t.decided {
			l.queue.Return(&t.place)
		}
	}
	l.batch.reset()
	l.setTimerLocked(waitq.Never)

	tooLong := l.config.MaxWait > 0 && now-r.failedAt > int64(l.config.MaxWait)
	if !newer && !tooLong {
		return
	}
	for _, w := range l.queue.All() {
		if newer {
			l.finishLocked(w.Value, err)
		} else {
			l.refuseLocked(w.Value, &quota.Hold{Cause: quota.StoreDown})
		}
	}
}
