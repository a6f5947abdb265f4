package sink

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"slices"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job/internal/data/table"
)

// errStopped ends a scan whose consumer wants no more.
var errStopped = errors.New("stopped")

// Known returns the answers in a keyed table that is ahead of a job's journal,
// as it is when the journal was lost. It returns nil for any other table.
// layout is that of the rows which are about to be loaded.
func (t *Table) Known(ctx context.Context, job *batch.Job, layout Layout) (iter.Seq2[batch.Known, error], error) {
	status, err := job.Status()
	if err != nil {
		return nil, err
	}
	var found catalog
	err = t.transact(ctx, func(tx *sql.Tx) error {
		found, err = t.dialect.inspect(ctx, tx)
		return err
	})
	if err != nil || !found.exists || !found.hasCompanion {
		return nil, err
	}
	m := newMirror(t, job, layout, MirrorOptions{})
	m.stamp, _ = parseStamp(found.stamp) // NewMirror reports a table that is not ours.
	if m.stamp.Key == "" || !m.stamp.isAhead(status) {
		return nil, nil
	}
	m.bindSlots(found)
	return func(yield func(batch.Known, error) bool) {
		err := t.transact(ctx, func(tx *sql.Tx) error { return m.known(ctx, tx, yield) })
		if err != nil && !errors.Is(err, errStopped) {
			yield(batch.Known{}, err)
		}
	}, nil
}

// known yields the table's answers. Those that a user has corrected come last,
// so that they are taken only if no equal row still has the model's own.
func (m *Mirror) known(ctx context.Context, tx *sql.Tx, yield func(batch.Known, error) bool) error {
	output := slices.IndexFunc(m.stamp.Slots, func(s slot) bool { return s.Role == outputRole })
	model := slices.IndexFunc(m.stamp.Slots, func(s slot) bool { return s.Role == modelRole })
	if output < 0 {
		return nil
	}
	var corrected []batch.Known
	err := m.audit(ctx, tx, func(r *storedRow) error {
		answer, ok := m.answerIn(r.values[output])
		if !ok || len(r.request) != len(batch.Key{}) {
			return nil
		}
		known := batch.Known{Key: batch.Key(r.request), Output: answer}
		if model >= 0 {
			known.Target = textOf(r.values[model])
		}
		if r.edited(output) {
			corrected = append(corrected, known)
		} else if !yield(known, nil) {
			return errStopped
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, known := range corrected {
		if !yield(known, nil) {
			return errStopped
		}
	}
	return nil
}

// answerIn returns the answer in a cell, if the job's columns can be made from it.
func (m *Mirror) answerIn(value any) (answer string, ok bool) {
	switch {
	case value == nil || m.layout.Ready:
		return "", false
	case m.layout.Embedding:
		answer, err := m.table.dialect.vector(value)
		return answer, err == nil
	}
	answer, ok = value.(string)
	return answer, ok && (len(m.layout.Fields) == 0 || table.ValidJSON(answer))
}
