package sink

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/data/table"
)

// encodeAnswer returns an answer as a companion keeps it. A vector is too large to keep twice.
func encodeAnswer(a engine.Answer, layout Layout) string {
	if layout.Embedding {
		a.Output = ""
	}
	text, _ := json.Marshal(a) // It holds only texts, numbers and a time.
	return string(text)
}

// Holdings implements [Sink].
func (t *Table) Holdings(ctx context.Context, job *engine.Job, layout Layout) (Holdings, error) {
	if t.isMissing() {
		return Holdings{}, nil
	}
	status, err := job.Status()
	if err != nil {
		return Holdings{}, err
	}
	var found catalog
	err = t.transact(ctx, func(tx *sql.Tx) error {
		found, err = t.dialect.inspect(ctx, tx)
		return err
	})
	s := &storedTable{table: t}
	s.stamp, _ = parseStamp(found.stamp) // Opening a table that is not ours reports that.
	if err != nil || !found.hasCompanion || s.stamp.Key == "" {
		return Holdings{}, err
	}
	s.bindSlots(found)
	h := Holdings{IsAhead: s.stamp.isAhead(status), Memo: s.stamp.Memo}
	if t.inJournal {
		return h, nil
	}
	h.Recall = func(keys []engine.Key) (answers map[engine.Key]engine.Answer, err error) {
		err = t.transact(ctx, func(tx *sql.Tx) error {
			answers, err = s.recall(ctx, tx, keys, layout)
			return err
		})
		return answers, err
	}
	h.Format2Keys = func(ids []string) (keys map[string]engine.Key, err error) {
		err = t.transact(ctx, func(tx *sql.Tx) error {
			keys, err = s.format2Keys(ctx, tx, ids)
			return err
		})
		return keys, err
	}
	return h, nil
}

// answerColumn is the expression for the answer that a row of the companion keeps.
func (s *storedTable) answerColumn() string {
	if s.stamp.Version < stampVersion {
		return "NULL"
	}
	return "w.answer"
}

// recall returns the model's own answers, and never a cell that a user has corrected.
func (s *storedTable) recall(
	ctx context.Context, tx *sql.Tx, keys []engine.Key, layout Layout,
) (map[engine.Key]engine.Answer, error) {
	requests := make([]string, len(keys))
	for i := range keys {
		requests[i] = s.table.dialect.bytes(keys[i][:])
	}
	query := fmt.Sprintf("SELECT position, request, %s FROM %s AS w WHERE request IN (%s)",
		s.answerColumn(), s.table.companion, strings.Join(requests, ", "))
	answers := map[engine.Key]engine.Answer{}
	// inCells has the facts of the answers whose output is only in the table, by position.
	inCells := map[int64]engine.Answer{}
	var position int64
	var key engine.Key
	var text sql.NullString
	err := eachRow(ctx, tx, query, nil, []any{&position, &key, &text}, func() error {
		var a engine.Answer
		if json.Unmarshal([]byte(text.String), &a) == nil && !layout.Embedding {
			answers[key] = a
		} else {
			inCells[position] = a
		}
		return nil
	})
	if err != nil || len(inCells) == 0 {
		return answers, err
	}
	output := slices.IndexFunc(s.stamp.Slots, func(s slot) bool { return s.Role == outputRole })
	model := slices.IndexFunc(s.stamp.Slots, func(s slot) bool { return s.Role == modelRole })
	return answers, s.scan(ctx, tx, among(s.position(), slices.Collect(maps.Keys(inCells))), func(r *storedRow) error {
		if output < 0 || r.edited(output) {
			return nil
		}
		a, usable := inCells[r.position], false
		if model >= 0 {
			a.Target = textOf(r.values[model])
		}
		if a.Output, usable = s.answerIn(r.values[output], layout); usable {
			answers[engine.Key(r.request)] = a
		}
		return nil
	})
}

// answerIn returns the answer in a cell, if the job's columns can be made from it.
func (s *storedTable) answerIn(value any, layout Layout) (answer string, ok bool) {
	switch {
	case value == nil:
		return "", false
	case layout.Embedding:
		answer, err := s.table.dialect.vector(value)
		return answer, err == nil
	}
	answer, ok = value.(string)
	return answer, ok && (len(layout.Fields) == 0 || table.ValidJSON(answer))
}

// countUnanswered returns how many more rows a keyed table has waiting for an answer than its journal knows of.
func (m *mirror) countUnanswered(ctx context.Context) (rows int, err error) {
	state := slices.IndexFunc(m.bindings, func(b binding) bool { return b.index == len(m.layout.Input)+statusOffset })
	status, err := m.job.Status()
	if err != nil || m.key == nil || state < 0 || !m.options.IsOwn || m.table.inJournal && !m.stamp.HasOlderRows {
		return 0, err
	}
	query := fmt.Sprintf(`SELECT (SELECT count(*) FROM %s AS w JOIN %s AS t ON %s = w.position
		WHERE w.request IS NULL AND CAST(t.%s AS text) = 'pending') + (SELECT count(*) FROM %[1]s WHERE marked = 1)`,
		m.table.companion, m.table.name, m.position(), quoteName(m.bindings[state].name))
	err = m.table.transact(ctx, func(tx *sql.Tx) error { return tx.QueryRowContext(ctx, query).Scan(&rows) })
	return max(rows-status.Pending-status.Marked, 0), err
}
