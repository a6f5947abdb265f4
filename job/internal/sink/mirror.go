package sink

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sluice/sluice/job/internal/problem"

	"github.com/sluice/sluice/internal/engine"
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

// A mirror keeps a table equal to a job's results, except for the columns that a user has added and the cells that a
// user has changed. Its writes can be repeated without harm, so a database that was down, or a run that was killed,
// catches up from the journal and costs no call.
type mirror struct {
	*storedTable
	source
	options Options
	// key is nil if rows go by their place in the input.
	key *binding
	// written is the revision that the table has reached.
	written int64
	down    bool
	// changes is by position, because a row may be written many times.
	changes map[int64]Report
}

func newMirror(t *Table, job *engine.Job, layout Layout, opts Options) *mirror {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	return &mirror{
		storedTable: &storedTable{table: t}, source: source{layout.jobFor(job), layout, opts.Selection},
		options: opts, changes: map[int64]Report{},
	}
}

// follow is [Sink.Follow].
func (m *mirror) follow(ctx context.Context, last <-chan struct{}, patience time.Duration) (Report, error) {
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
		case errors.As(err, new(*problem.Error)):
			m.options.Logger.Warn("the table is no longer updated; answers are safe in the journal", "error", err)
			return m.report(), err
		case finishing && time.Now().After(deadline):
			return m.report(), fmt.Errorf("%w: %w", ErrUnreachable, err)
		case err != nil && !m.down:
			m.options.Logger.Warn("cannot write to the database; answers are safe in the journal and will follow", "error", err)
		case err == nil && m.down:
			m.options.Logger.Info("the database has caught up")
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

func (m *mirror) report() (total Report) {
	for _, r := range m.changes {
		total.Cleaned += r.Cleaned
		total.Kept += r.Kept
	}
	return total
}

// sync hands the results that have changed to write, in groups.
func (m *mirror) sync(write func([]row) error) error {
	status, err := m.job.Status()
	if err != nil || status.Revision == m.written {
		return err
	}
	for group, err := range m.groups(m.written) {
		if err == nil {
			err = write(group)
		}
		if err != nil {
			return err
		}
	}
	m.written = status.Revision
	return nil
}

// catchUp writes what has changed, each group in a transaction of its own. The
// last time, it also stamps the table with the revision that it has reached.
func (m *mirror) catchUp(ctx context.Context, last bool) error {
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
