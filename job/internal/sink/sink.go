// Package sink writes a job's results as a file or a database table. They are copies of the journal, except for what a
// user has written into a table, which is kept.
package sink

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/sluice/sluice/internal/engine"
)

// A Sink is where a job's results go. A run calls its methods in this order.
type Sink interface {
	// Claim keeps other runs away until Close.
	Claim(context.Context) error
	// Check comes before the job loads new rows, while its results have this layout. It refuses a place that is not the
	// job's, so that the journal stays as it is too, and brings one of an older format up to date.
	Check(context.Context, *engine.Job, Layout, Options) error
	// Holdings returns what the place holds for a job with a key and this layout. It changes nothing.
	Holdings(context.Context, *engine.Job, Layout) (Holdings, error)
	// Open readies the place for the job's present rows.
	Open(context.Context, *engine.Job, Layout, Options) error
	// Follow writes the results: as they change if the place allows that, and otherwise once last is closed. It then
	// waits up to patience for a database that is down, and returns.
	Follow(ctx context.Context, last <-chan struct{}, patience time.Duration) (Report, error)
	Close() error
}

// Options say how to write results.
type Options struct {
	Selection Selection
	// Unguarded writes CSV and TSV text as it is, even if a spreadsheet would run it as a formula.
	Unguarded bool
	// IsOwn is set if this is the job's own destination, and not a copy. The job then goes on with a keyed table that
	// is ahead of its journal. Redo allows that even if the table's answers were bought with other settings.
	IsOwn, Redo bool
	// Key is the column that will identify the job's rows, if any. Settings are those that it will have, and what
	// earlier formats called them.
	Key      string
	Settings []string
	// Memo is what a keyed table is to keep for a run that has no journal.
	Memo json.RawMessage
	// Logger is told when a database goes down and comes back. It may be nil.
	Logger *slog.Logger
}

// Holdings are what a keyed table has of a job, which matters if the journal was lost.
type Holdings struct {
	// IsAhead is set if the table was last written from another journal, or from a later state of this one.
	IsAhead bool
	// Memo is that of the [Options] that it was last written with.
	Memo json.RawMessage
	// Recall, if set, returns the answers that it has to some requests.
	Recall func([]engine.Key) (map[engine.Key]engine.Answer, error)
	// Format2Keys returns the requests of those rows that were last written in that format, by their keys.
	Format2Keys func(ids []string) (map[string]engine.Key, error)
}

// A Report says what differs between the journal and a copy of its results.
type Report struct {
	// Guarded counts cells that were kept from running as formulas.
	Guarded int
	// Cleaned counts values from which NUL characters were removed.
	Cleaned int
	// Kept counts cells that a user had changed, and that were not overwritten.
	Kept int
	// Unanswered counts the rows of a keyed table that are pending or marked to be asked again, and that the journal
	// does not have.
	Unanswered int
}
