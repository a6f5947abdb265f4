package sink

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/data/table"
)

// open readies the table within one transaction, so that a conflict which is
// found late still leaves it as it was.
func (m *mirror) open(ctx context.Context, tx *sql.Tx, status engine.Status) error {
	found, err := m.table.dialect.inspect(ctx, tx)
	if err != nil {
		return err
	}
	before := ""
	if found.exists {
		before = found.stamp
		err = m.reopen(ctx, tx, found, status)
	} else {
		err = m.create(ctx, tx)
	}
	if err != nil {
		return err
	}
	if err := m.bindKey(ctx, tx); err != nil {
		return err
	}
	m.stamp.Revision = m.written
	m.updateStamp(status)
	if m.stamp.String() == before {
		return nil
	}
	return m.table.dialect.setStamp(ctx, tx, m.stamp.String())
}

// updateStamp makes the stamp that of the job's present rows.
func (m *mirror) updateStamp(status engine.Status) {
	m.stamp.Version, m.stamp.Job, m.stamp.Loaded = stampVersion, status.ID, status.Loaded
	m.stamp.Input, m.stamp.Selected = m.layout.Input, len(m.selection.States) > 0
	m.stamp.Key, m.stamp.Settings = m.layout.Key, status.Settings
	m.stamp.Memo = m.options.Memo
}

// wanted returns the columns that the table should have.
func (m *mirror) wanted() ([]column, error) {
	var users []string
	for _, c := range m.userColumns {
		users = append(users, c.name)
	}
	return m.selection.pick(m.layout.columns(m.table.dialect.fit, m.stamp.Position, users))
}

func (m *mirror) create(ctx context.Context, tx *sql.Tx) error {
	columns, err := m.wanted()
	if err != nil {
		return err
	}
	var definitions []string
	for _, c := range columns {
		typeName, err := m.table.dialect.typeName(ctx, tx, c.typ)
		if err != nil {
			return err
		}
		definitions = append(definitions, quoteName(c.name)+" "+typeName)
		m.addSlot(c, typeName)
	}
	m.stamp.Position, err = m.table.dialect.create(ctx, tx, strings.Join(definitions, ", "), namesOf(columns))
	if err != nil {
		return err
	}
	return m.table.createCompanion(ctx, tx)
}

func (m *mirror) addSlot(c column, typeName string) {
	m.stamp.Slots = append(m.stamp.Slots, slot{Name: c.name, Type: typeName, Role: m.roleOf(c)})
	m.bindings = append(m.bindings, binding{c, typeName})
}

func (m *mirror) roleOf(c column) role {
	offset := c.index - len(m.layout.Input)
	switch {
	case offset < 0:
		return inputRole
	case offset == outputOffset:
		return outputRole
	case offset == modelOffset && m.layout.Model:
		return modelRole
	}
	return ""
}

// reopen takes up a table that exists.
func (m *mirror) reopen(ctx context.Context, tx *sql.Tx, found catalog, status engine.Status) (err error) {
	m.stamp, err = parseStamp(found.stamp)
	if err != nil {
		return err
	}
	if err := m.table.dialect.lock(ctx, tx); err != nil {
		return err
	}
	switch {
	case m.stamp.Version == 1:
		err = m.upgradeFormat1(ctx, tx, found, status)
	case !found.hasCompanion:
		err = conflict(errUntraceable, "its companion table %s is missing, which tells your changes from the job's",
			m.table.companion)
	default:
		m.bindSlots(found)
	}
	if err != nil {
		return err
	}

	sameRows := m.stamp.Job == status.ID && m.stamp.Loaded == status.Loaded &&
		!m.stamp.Selected && len(m.selection.States) == 0
	displaced := false
	if m.layout.Key == "" && !sameRows {
		wanted, err := m.identities(m.stamp.Input)
		if err != nil {
			return err
		}
		if displaced, err = m.align(ctx, tx, wanted); err != nil {
			return err
		}
	}
	slots := slices.Clone(m.stamp.Slots)
	if err := m.alter(ctx, tx); err != nil {
		return err
	}
	if displaced || m.layout.Key == "" && !slices.Equal(m.stamp.Input, m.layout.Input) {
		// Until every row is rewritten, a note would be put on the wrong one.
		return m.sync(func(group []row) error { return m.write(ctx, tx, group) })
	}

	// A table that has lost rows, or changed its shape, is written from the start. A keyed one has no rows to move, so
	// it needs only those that were loaded since.
	follows := sameRows
	if m.layout.Key != "" {
		isTakenOver := m.stamp.Key == "" || m.stamp.isAhead(status)
		follows, m.stamp.HasOlderRows = !isTakenOver && !m.stamp.Selected, m.stamp.HasOlderRows || isTakenOver
	}
	if !follows || !slices.Equal(slots, m.stamp.Slots) {
		return nil
	}
	lost, err := m.forgetDeleted(ctx, tx)
	if !lost {
		m.written = m.stamp.Revision
	}
	return err
}

// checkOwner refuses another job's table. A job may take over what another of its journal has written, as its own
// destination. A keyed table outlives journals, so it belongs to any job with the same key and settings.
func (m *mirror) checkOwner(status engine.Status) error {
	key, opts := m.stamp.Key, &m.options
	ofJournal := m.stamp.Job == status.ID || opts.IsOwn && strings.HasPrefix(m.stamp.Job, status.JournalID)
	sameSettings := slices.Contains(opts.Settings, m.stamp.Settings)
	switch {
	case key == "" && ofJournal:
		return nil
	case key == "":
		return foreignTable()
	case table.Match([]string{key}, opts.Key) < 0:
		return conflict(errOtherKey, "its rows have accumulated under the key %.60q", key)
	case m.stamp.isAhead(status) && !opts.IsOwn:
		return conflict(errUntraceable, "it was last written from another journal, and may have newer rows than this one")
	case m.stamp.isAhead(status) && !sameSettings && !opts.Redo:
		return conflict(errOtherSettings, "its answers were bought with another prompt, model or setting")
	}
	return nil
}

// checkNewKey refuses a key that the rows of a table which had none do not differ in.
func (m *mirror) checkNewKey(ctx context.Context, tx *sql.Tx, found catalog) error {
	var names []string
	for _, c := range found.columns {
		names = append(names, c.name)
	}
	i := table.Match(names, m.options.Key)
	if m.options.Key == "" || m.stamp.Key != "" || i < 0 {
		return nil
	}
	query := fmt.Sprintf("SELECT count(%s) - count(DISTINCT %[1]s) FROM %s", quoteName(names[i]), m.table.name)
	var repeats int
	if err := tx.QueryRowContext(ctx, query).Scan(&repeats); err != nil || repeats == 0 {
		return err
	}
	return conflict(errRepeatedKey, "some of its rows have the same %.60q, so that cannot be their key", names[i])
}

// bindKey finds the key's column and makes it unique.
func (m *mirror) bindKey(ctx context.Context, tx *sql.Tx) error {
	if m.layout.Key == "" {
		return nil
	}
	index := table.Match(m.layout.Input, m.layout.Key)
	i := slices.IndexFunc(m.bindings, func(b binding) bool { return b.index == index })
	if index < 0 || i < 0 {
		return conflict(errColumn, "the key %.60q must be among its columns", m.layout.Key)
	}
	m.key = &m.bindings[i]
	if err := m.table.dialect.indexKey(ctx, tx, m.key.name); err != nil {
		return fmt.Errorf("its column %.60q cannot be made unique: %w", m.key.name, err)
	}
	return nil
}
