package sluice

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/sluice/sluice/internal/ledger"
)

const (
	storeTimeout = 2 * time.Second
	// A log is compacted once it is this long, and longer than its snapshot.
	minLogBytes = 256 << 10
)

// A replica is a limiter's link to the shared log that its ledger follows.
// The limiter's lock guards it.
type replica struct {
	store   Store
	account string
	logger  *slog.Logger

	position                Position
	seq                     uint64
	logBytes, snapshotBytes int
	// heardAt is when the log was last read, on the limiter's clock.
	heardAt int64
	// failure is why the last exchange failed; they have failed since failedAt.
	failure  error
	failedAt int64
	// These are reused from round to round.
	incoming   ledger.Record
	ops, spare []ledger.Op

	// The next record carries the outbox, by sendBy at the latest, and up to batch waiters.
	outbox []ledger.Op
	sendBy int64
	batch  int
	// tries are the Allow calls among the waiters.
	tries []*ticket
	// listeners hear how the next exchange ends.
	listeners []chan error
	// due asks for an exchange even if there is nothing to say.
	due bool
	// blocked is the first waiter while a limit that all share refuses it.
	blocked   *ticket
	blockedTo int64

	running bool
	asking  int // waiters in the exchange under way
	open    int // permits, whose lease must be renewed
}

func newReplica(c Config) *replica {
	return &replica{store: c.Store, account: c.Account, logger: cmp.Or(c.Logger, slog.Default()), batch: minBatch}
}

// Sync waits until the store has this limiter's changes and the limiter has
// everyone else's. Without a store it returns nil.
func (l *Limiter) Sync(ctx context.Context) error {
	if l.shared == nil {
		return nil
	}
	l.mu.Lock()
	if l.closed {
		l.mu.Unlock()
		return ErrClosed
	}
	done := l.listen()
	l.mu.Unlock()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *Limiter) listen() <-chan error {
	done := make(chan error, 1)
	l.shared.listeners, l.shared.due = append(l.shared.listeners, done), true
	l.kick()
	return done
}

// refresh asks for news if there has been none for a while.
func (l *Limiter) refresh() {
	if r := l.shared; r != nil && !l.closed && l.now()-r.heardAt > ledger.Recheck {
		r.due = true
		l.kick()
	}
}

// leave sends a closed limiter's last record. It returns nil if there is none.
func (l *Limiter) leave() <-chan error {
	r := l.shared
	if r == nil || r.seq == 0 && !r.running {
		return nil
	}
	r.outbox = append(r.outbox, ledger.Op{Kind: ledger.OpLeave})
	return l.listen()
}

// exchange adds a record to the log and replays all that is new. It returns the
// results of the record's admissions. It releases the lock while it waits.
func (l *Limiter) exchange(ops []ledger.Op) ([]ledger.Hold, error) {
	r := l.shared
	r.seq++
	record := ledger.Record{Member: l.member, Seq: r.seq, Ops: ops}
	w := Write{After: r.position, Record: record.Encode(make([]byte, 0, 32+24*len(ops))), Keep: time.Duration(ledger.Keep(l.limits))}
	compact := r.logBytes > max(minLogBytes, r.snapshotBytes)
	for {
		tail, err := l.append(w, compact)
		switch {
		case err != nil:
			return nil, err
		case !tail.Lost:
			return l.replay(&tail)
		case compact:
			return nil, errors.New("the store did not take a snapshot")
		}
		r.logger.Warn("the store has lost the quota; restoring it", "account", r.account)
		compact = true
	}
}

// append works without the lock. Only the round under way changes the ledger
// and the replica's own fields.
func (l *Limiter) append(w Write, compact bool) (Tail, error) {
	l.mu.Unlock()
	defer l.mu.Lock()
	r := l.shared
	if compact {
		w.Snapshot = l.ledger.Snapshot()
		r.logBytes, r.snapshotBytes = 0, len(w.Snapshot)
	}
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	return r.store.Append(ctx, r.account, w)
}

func (l *Limiter) replay(tail *Tail) (holds []ledger.Hold, err error) {
	r := l.shared
	old := l.ledger
	if tail.Restart {
		restored, err := ledger.Restore(tail.Snapshot)
		r.logBytes, r.snapshotBytes = 0, len(tail.Snapshot)
		if errors.Is(err, ledger.ErrDamaged) {
			r.logger.Warn("starting the quota afresh", "account", r.account, "err", err)
			restored, r.logBytes = ledger.New(), minLogBytes+len(tail.Snapshot) // replace it soon
		} else if err != nil {
			return nil, err
		}
		l.ledger = restored
	}
	for _, record := range tail.Records {
		r.logBytes += len(record.Data) + 32
		switch err := r.incoming.Decode(record.Data); {
		case errors.Is(err, ledger.ErrNewer):
			return nil, err
		case err != nil: // every member skips it
		case r.incoming.Member == l.member && r.incoming.Seq == r.seq:
			if tail.Restart {
				r.outbox = append(r.outbox, l.ledger.Repair(old, l.member)...)
			}
			holds = l.ledger.Replay(record.Time, &r.incoming, holds)
		default:
			l.ledger.Replay(record.Time, &r.incoming, nil)
		}
	}
	r.position, r.heardAt = tail.End, l.now()
	return holds, nil
}
