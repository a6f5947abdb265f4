package limiter

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/limiter/learn"
	"github.com/sluice/sluice/internal/limiter/quota"
)

const (
	storeTimeout = 2 * time.Second
	// A log is compacted once it is this long, and longer than its snapshot.
	minLogBytes = 256 << 10
	// recordOverhead is about what a store adds to each record.
	recordOverhead = 32
)

// A replica is a limiter's link to the shared log that its state follows.
// The limiter's lock guards it.
type replica struct {
	store   Store
	account string
	logger  *slog.Logger

	// mayWrite is set once the log was read and found fit for this release to write to.
	mayWrite bool
	position Position
	// seq is the number of the last record that was sent.
	seq                     uint64
	logBytes, snapshotBytes int
	// logTime was the time on the store's clock shortly before heardAt, on the limiter's.
	logTime, heardAt int64
	// wroteAt is when the lease was last renewed.
	wroteAt int64
	// failure is why the last round failed; they have failed since failedAt.
	failure  error
	failedAt int64

	// The next record carries the outbox, by sendBy at the latest, and up to batchSize waiters.
	outbox    []quota.Op
	sendBy    int64
	batchSize int
	// listeners hear how the next round ends.
	listeners []chan error
	// due asks for a round even if there is nothing to write.
	due bool

	running bool

	// These buffers are reused from round to round.
	incoming   quota.Record
	ops, spare []quota.Op
	verdicts   []quota.Hold
}

func newReplica(c Config) *replica {
	return &replica{store: c.Store, account: c.Account, logger: cmp.Or(c.Logger, slog.Default()), batchSize: minBatch}
}

// Sync waits until the store has this limiter's changes and the limiter has
// everyone else's.
func (l *Limiter) Sync(ctx context.Context) error {
	if l.replica == nil {
		return nil
	}
	l.mu.Lock()
	if l.closed {
		l.mu.Unlock()
		return ErrClosed
	}
	done := l.listenLocked()
	l.mu.Unlock()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// listenLocked asks for a round, and returns a channel that tells how it ends.
func (l *Limiter) listenLocked() <-chan error {
	done := make(chan error, 1)
	l.replica.listeners = append(l.replica.listeners, done)
	l.replica.due = true
	l.startRoundsLocked()
	return done
}

// refreshLocked asks for news if there has been none for a while.
func (l *Limiter) refreshLocked() {
	if r := l.replica; r != nil && !l.closed && l.now()-r.heardAt > quota.Recheck {
		r.due = true
		l.startRoundsLocked()
	}
}

// leaveLocked sends a closed limiter's last record. It returns nil if there is nothing to wait for.
func (l *Limiter) leaveLocked() <-chan error {
	r := l.replica
	if r == nil || r.seq == 0 && !r.running {
		return nil
	}
	if r.seq > 0 {
		r.outbox = append(r.outbox, quota.Op{Kind: quota.OpLeave})
	}
	return l.listenLocked()
}

// exchange makes a round's trip to the store. It runs without the lock, which
// is safe because only the round under way changes the state.
func (l *Limiter) exchange(w Write, compact bool) (Tail, error) {
	r := l.replica
	if compact {
		l.mu.Lock()
		learned := l.learner.Encode()
		l.mu.Unlock()
		w.Snapshot = l.state.Snapshot(learned)
		r.logBytes, r.snapshotBytes = 0, len(w.Snapshot)
	}
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	tail, err := r.store.Append(ctx, r.account, w)
	switch {
	case err != nil || !tail.Lost || len(w.Record) == 0:
		return tail, err
	case compact:
		return tail, errors.New("the store did not take a snapshot")
	}
	r.logger.Warn("the store has lost the quota; restoring it", "account", r.account)
	return l.exchange(w, true)
}

// replayLocked brings the state up to the end of the log. It returns the
// verdicts on the admissions in the last record that this limiter sent.
func (l *Limiter) replayLocked(tail *Tail) ([]quota.Hold, error) {
	r := l.replica
	r.verdicts = r.verdicts[:0]
	if slices.ContainsFunc(tail.Records, func(record Record) bool { return quota.IsNewer(record.Data) }) {
		return nil, ErrNewerStore
	}
	older, records := l.state, tail.Records
	if tail.Restart {
		var err error
		records, err = l.restartLocked(tail)
		if err != nil {
			return nil, err
		}
	}
	needsRepair := tail.Restart
	for _, record := range records {
		if r.decode(record) != nil {
			continue // Every member skips a damaged record.
		}
		own := r.incoming.Member == l.member && r.incoming.Seq == r.seq
		if own && needsRepair {
			r.outbox = append(r.outbox, l.state.Repair(older, l.member)...)
			needsRepair = false
		}
		if own {
			r.verdicts = l.state.Replay(record.Time, &r.incoming, r.verdicts)
		} else {
			l.state.Replay(record.Time, &r.incoming, nil)
		}
	}
	if needsRepair {
		r.outbox = append(r.outbox, l.state.Repair(older, l.member)...)
	}
	if tail.End != (Position{}) {
		r.position = tail.End
		r.logTime, r.heardAt = max(tail.End.Time, tail.Now), l.now()
	}
	if n, old := version1Records(tail); tail.Restart && old && n == len(tail.Records) {
		r.position = Position{} // A log of version 1 can only be migrated whole.
	}
	r.mayWrite = true
	return r.verdicts, nil
}

// decode reads a record into r.incoming, and counts it towards the next compaction.
func (r *replica) decode(record Record) error {
	r.logBytes += len(record.Data) + recordOverhead
	return r.incoming.Decode(record.Data)
}

// restartLocked replaces the state with the tail's snapshot, and returns the records still to be replayed.
func (l *Limiter) restartLocked(tail *Tail) ([]Record, error) {
	r, older := l.replica, l.state
	r.logBytes, r.snapshotBytes = 0, len(tail.Snapshot)
	if n, old := version1Records(tail); old {
		l.migrateLocked(tail.Snapshot, tail.Records[:n])
		return tail.Records[n:], nil
	}
	state, learned, err := quota.Restore(tail.Snapshot)
	if errors.Is(err, quota.ErrNewer) {
		return nil, ErrNewerStore
	} else if err != nil {
		state = r.startAfresh(err)
	}
	l.state = state
	records := tail.Records
	if l.learner.Load(learned) {
		state.Observe(l.learner, l.member)
		return records, nil
	}

	// The learner goes on from what it knows, so it must not hear a record twice.
	for len(records) > 0 && records[0].Time <= r.position.Time {
		if r.decode(records[0]) == nil {
			state.Replay(records[0].Time, &r.incoming, nil)
		}
		records = records[1:]
	}
	state.Observe(l.learner, l.member)
	state.CatchUp(older)
	return records, nil
}

func (r *replica) startAfresh(cause error) *quota.State {
	r.logger.Warn("starting the quota afresh", "account", r.account, "err", cause)
	r.compactSoon()
	return quota.New()
}

func (r *replica) compactSoon() { r.logBytes += minLogBytes + r.snapshotBytes }

// version1Records reports whether a whole log begins in the first release's
// format, and counts its records up to the first in the present one.
func version1Records(tail *Tail) (n int, old bool) {
	if len(tail.Snapshot) > 0 && !quota.IsVersion1(tail.Snapshot) {
		return 0, false
	}
	old = len(tail.Snapshot) > 0
	for n < len(tail.Records) && !quota.IsCurrent(tail.Records[n].Data) {
		old = old || quota.IsVersion1(tail.Records[n].Data)
		n++
	}
	return n, old
}

func (l *Limiter) migrateLocked(snapshot []byte, records []Record) {
	log := make([]quota.Stamped, len(records))
	for i, record := range records {
		log[i] = quota.Stamped(record)
	}
	l.learner = learn.New()
	l.learner.Declare(l.limits)
	state, err := quota.Migrate(snapshot, log, l.learner)
	if err != nil {
		state = l.replica.startAfresh(err)
	}
	l.state = state
	state.Observe(l.learner, l.member)
	l.replica.compactSoon()
}
