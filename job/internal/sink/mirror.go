package sink

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job/internal/data/table"
)

const (
	// A group of rows is written in one transaction.
	groupRows  = 1024
	groupBytes = 4 << 20
	// groupTimeout turns a server that has frozen into one that is down.
	groupTimeout = 2 * time.Minute

	// The journal is looked at less often the longer that nothing has changed,
	// since a job may wait for days on a limit.
	shortestPause = 250 * time.Millisecond
	longestPause  = 15 * time.Second
	// pauseShare keeps the table's lag to a small part of the time between answers.
	pauseShare = 20
)

// MirrorOptions are the rarer arguments of [NewMirror].
type MirrorOptions struct {
	Selection Selection
	// Settings is a hash of what the job's requests have in common. It tells
	// whether a keyed table that another journal filled is the same job's.
	Settings string
	// Inherit lets a job go on with a keyed table that is ahead of its journal,
	// once it has loaded the answers of [Table.Known]. Redo allows that even if
	// those were bought with other Settings.
	Inherit, Redo bool
	// Logger is told when the database goes down and comes back. It may be nil.
	Logger *slog.Logger
}

// A Mirror keeps a table equal to a job's results, except for the columns that
// a user has added and the cells that a user has changed. Its writes can be
// repeated without harm, so a database that was down, or a run that was killed,
// catches up from the journal and costs no call.
type Mirror struct {
	table  *Table
	job    *batch.Job
	layout Layout
	MirrorOptions

	stamp       stamp
	bindings    []binding      // one for each slot of the stamp
	userColumns []storedColumn // those that the job does not write
	key         *binding       // nil if rows go by their place in the input

	written int64 // the revision that the table has reached
	audited bool  // The rows have been found to be where the companion has them.
	down    bool
	changes map[int64]Report // by position, because a row may be written many times
}

// A binding ties a slot to a column of the results and to one of the table.
type binding struct {
	column          // Its index is -1 if the results no longer have it, and its name "" if the table has not.
	typeName string // in the table
}

// NewMirror creates the table, or checks that it is this job's and readies it
// for the job's present rows and columns. It never drops the table, so views
// and grants stay. After [ErrForeign] or a [*ConflictError] the table is as it was.
func NewMirror(ctx context.Context, t *Table, job *batch.Job, layout Layout, opts MirrorOptions) (*Mirror, error) {
	status, err := job.Status()
	if err != nil {
		return nil, err
	}
	m := newMirror(t, job, layout, opts)
	if err := t.transact(ctx, func(tx *sql.Tx) error { return m.open(ctx, tx, status) }); err != nil {
		return nil, err
	}
	return m, nil
}

func newMirror(t *Table, job *batch.Job, layout Layout, opts MirrorOptions) *Mirror {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	return &Mirror{table: t, job: job, layout: layout, MirrorOptions: opts, changes: map[int64]Report{}}
}

// Follow writes changes as they happen. Once last is closed it writes the
// rest, waiting up to patience for a database that is down, and returns.
func (m *Mirror) Follow(ctx context.Context, last <-chan struct{}, patience time.Duration) (Report, error) {
	var deadline time.Time
	changed := time.Now()
	for {
		finishing, before := last == nil, m.written
		err := m.catchUp(ctx, finishing)
		switch {
		case ctx.Err() != nil:
			return m.report(), ctx.Err()
		case finishing && (err == nil || !m.table.dialect.transient(err)):
			return m.report(), err
		case errors.As(err, new(*ConflictError)):
			m.Logger.Warn("the table is no longer updated; answers are safe in the journal", "error", err)
			return m.report(), err
		case finishing && time.Now().After(deadline):
			return m.report(), fmt.Errorf("%w: %w", ErrUnreachable, err)
		case err != nil && !m.down:
			m.Logger.Warn("cannot write to the database; answers are safe in the journal and will follow", "error", err)
		case err == nil && m.down:
			m.Logger.Info("the database has caught up")
		}
		m.down = err != nil
		if m.down || m.written != before {
			changed = time.Now()
		}
		select {
		case <-ctx.Done():
			return m.report(), ctx.Err()
		case <-last:
			last, deadline = nil, time.Now().Add(patience)
		case <-time.After(min(max(time.Since(changed)/pauseShare, shortestPause), longestPause)):
		}
	}
}

func (m *Mirror) report() (total Report) {
	for _, r := range m.changes {
		total.Cleaned += r.Cleaned
		total.Kept += r.Kept
	}
	return total
}

// catchUp writes what has changed, each group in a transaction of its own. The
// last time, it also stamps the table with the revision that it has reached.
func (m *Mirror) catchUp(ctx context.Context, last bool) error {
	transact := func(f func(context.Context, *sql.Tx) error) error {
		ctx, cancel := context.WithTimeout(ctx, groupTimeout)
		defer cancel()
		return m.table.transact(ctx, func(tx *sql.Tx) error { return f(ctx, tx) })
	}
	err := m.sync(func(group []row) error {
		return transact(func(ctx context.Context, tx *sql.Tx) error { return m.write(ctx, tx, group) })
	})
	if err != nil || !last || m.written == m.stamp.Revision {
		return err
	}
	finished := m.stamp
	finished.Revision = m.written
	return transact(func(ctx context.Context, tx *sql.Tx) error {
		return m.table.dialect.setStamp(ctx, tx, finished.String())
	})
}

// A row is a result on its way into the table.
type row struct {
	position int64
	cells    []table.Cell
	request  batch.Key // zero unless the row is answered
}

// sync hands the results that have changed to write, in groups.
func (m *Mirror) sync(write func([]row) error) error {
	status, err := m.job.Status()
	if err != nil || status.Revision == m.written {
		return err
	}
	var group []row
	size := 0
	for r, err := range m.job.Changes(m.written) {
		if err != nil {
			return err
		}
		if !m.Selection.includes(r) {
			continue
		}
		next := row{position: int64(r.Position)}
		next.cells, err = m.layout.Cells(make([]table.Cell, 0, len(m.bindings)), r)
		if err != nil {
			return err
		}
		if r.State == batch.Answered {
			next.request = r.Key
		}
		group = append(group, next)
		size += len(r.Data) + len(r.Output)
		if len(group) < groupRows && size < groupBytes {
			continue
		}
		if err := write(group); err != nil {
			return err
		}
		group, size = group[:0], 0
	}
	if len(group) > 0 {
		if err := write(group); err != nil {
			return err
		}
	}
	m.written = status.Revision
	return nil
}
