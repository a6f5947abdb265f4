package limiter

import (
	"context"
	"time"
)

// A Store keeps, for each account, a log that all its limiters replay: a snapshot followed by records, which it puts
// in order and stamps with its own clock. It knows nothing of limits. It must be safe for concurrent use, also on one
// account.
type Store interface {
	// Append adds w.Record to the end of the account's log and returns what the
	// log holds after w.After, in one atomic step. If it returns an error, the
	// record may or may not have been added. Adding a record twice is harmless.
	Append(ctx context.Context, account string, w Write) (Tail, error)
	// Accounts lists the accounts that have a log, in order.
	Accounts(ctx context.Context) ([]string, error)
}

// A Position is a place in a log. The zero value lies before any log.
type Position struct {
	// Index is the store's own means of finding the place.
	Index int64
	// Time is the stamp of the record that ends there. It tells the place from
	// one with the same index in a log that was since rewritten or lost.
	Time int64
}

// A Write is the argument of [Store.Append].
type Write struct {
	// After is the end of the last [Tail] that the caller received.
	After Position
	// Record is the record to add. If it is empty, the call only reads: it adds
	// nothing, starts no log and does not prolong the life of one.
	Record []byte
	// Snapshot, if set, is the state at After. If the log holds After, the
	// snapshot replaces everything up to there. If there is no log, it starts
	// one. Otherwise it is ignored.
	Snapshot []byte
	// Keep is how long the log must outlive this write.
	Keep time.Duration
}

// A Tail is the result of [Store.Append].
type Tail struct {
	// Lost reports that there is no log although After is not zero and no
	// snapshot came with it. Nothing was added, and the other fields are unset.
	// The caller writes again with a snapshot, so that no spend is forgotten.
	Lost bool
	// Restart reports that Records do not follow After but Snapshot, because the
	// log does not hold After. An empty snapshot is the state of a new account.
	Restart  bool
	Snapshot []byte
	// Records ends with the record that was just added, if there is one.
	Records []Record
	// End is the end of the log. It is zero after a read that found no log.
	End Position
	// Now, after a read, is the stamp that a record would have got.
	Now int64
}

// A Record is one entry of a log.
type Record struct {
	// Time is in nanoseconds. It starts near Unix time, rises strictly from one
	// record to the next, and advances by the time that really passed.
	Time int64
	Data []byte
}
