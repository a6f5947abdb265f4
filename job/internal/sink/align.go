package sink

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/job/internal/data/table"
)

// A place is a row of the table before the input changed.
type place struct {
	position  int64
	identity  identity
	holdsWork bool
}

// A move takes a row that holds a user's work to its new position.
type move struct {
	from, to int64
}

// align moves the rows in which a user has written to where the input has them
// now, and deletes the rows that have no place. Other rows stay, to be
// overwritten. It reports whether any row is left in another's place.
func (m *Mirror) align(ctx context.Context, tx *sql.Tx) (displaced bool, err error) {
	var places []place
	err = m.audit(ctx, tx, func(r *storedRow) error {
		places = append(places, place{r.position, r.identity, r.holdsWork()})
		return nil
	})
	if err != nil {
		return false, err
	}
	wanted, err := m.identities()
	if err != nil {
		return false, err
	}
	moves, orphans := pair(places, wanted)
	if len(orphans) > 0 {
		return false, m.orphanError(orphans)
	}

	leaving, arriving := map[int64]bool{}, map[int64]bool{}
	for _, move := range moves {
		leaving[move.from], arriving[move.to] = true, true
	}
	var gone []int64
	for _, p := range places {
		switch {
		case leaving[p.position]:
			displaced = true
		case arriving[p.position] || p.position < 1 || p.position > int64(len(wanted)) || wanted[p.position-1] == 0:
			gone = append(gone, p.position)
		case wanted[p.position-1] != p.identity:
			displaced = true
		}
	}
	return displaced, m.rearrange(ctx, tx, gone, moves)
}

// inputIndexes returns where the results have each of the named input columns.
func (m *Mirror) inputIndexes(names []string) []int {
	indexes := make([]int, len(names))
	for i, name := range names {
		indexes[i] = table.Match(m.layout.Input, name)
	}
	return indexes
}

// identities returns the identity of each row of the results, or 0 for a row
// that is not selected. They are made from the columns that the table was
// written with, so a column that the input has gained changes none.
func (m *Mirror) identities() ([]identity, error) {
	indexes := m.inputIndexes(m.stamp.Input)
	var identities []identity
	var cells []table.Cell
	for r, err := range m.job.Results() {
		if err != nil {
			return nil, err
		}
		cells, err = m.layout.inputCells(cells, r)
		if err != nil {
			return nil, err
		}
		var id identity
		if m.Selection.includes(r) {
			id = identify(cells, indexes)
		}
		identities = append(identities, id)
	}
	return identities, nil
}

// pair finds a new position for each row that holds work. Among equal rows the
// nth stays the nth, as far as there are enough of them.
func pair(places []place, wanted []identity) (moves []move, orphans []int64) {
	type equals struct {
		free    []int64 // the new positions that are not given away yet
		working int     // how many old rows that hold work are still to come
	}
	groups := map[identity]*equals{}
	for _, p := range places {
		if !p.holdsWork {
			continue
		}
		if groups[p.identity] == nil {
			groups[p.identity] = new(equals)
		}
		groups[p.identity].working++
	}
	for i, id := range wanted {
		if g := groups[id]; g != nil && id != 0 {
			g.free = append(g.free, int64(i+1))
		}
	}
	for _, p := range places {
		g := groups[p.identity]
		switch {
		case g == nil:
		case !p.holdsWork:
			if len(g.free) > g.working {
				g.free = g.free[1:]
			}
		case len(g.free) == 0:
			orphans = append(orphans, p.position)
		default:
			if g.free[0] != p.position {
				moves = append(moves, move{p.position, g.free[0]})
			}
			g.free = g.free[1:]
			g.working--
		}
	}
	return moves, orphans
}

func (m *Mirror) orphanError(orphans []int64) error {
	const shown = 5
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(orphans[:min(len(orphans), shown)]), "[]"), " ", ", ")
	if len(orphans) > shown {
		list += fmt.Sprintf(" and %d more", len(orphans)-shown)
	}
	return conflict(ErrOrphans, "rows in which you have written are changed in the input or gone from it (%s %s)",
		strings.Trim(m.stamp.Position, "_"), list)
}

// rearrange deletes some rows and moves others, in the table and its companion.
func (m *Mirror) rearrange(ctx context.Context, tx *sql.Tx, gone []int64, moves []move) error {
	position := quoteName(m.stamp.Position)
	for chunk := range slices.Chunk(gone, groupRows) {
		if err := exec(ctx, tx, "DELETE FROM %s WHERE %s", m.table.name, among(position, chunk)); err != nil {
			return err
		}
	}
	err := exec(ctx, tx, "DELETE FROM %s AS w WHERE NOT EXISTS (SELECT 1 FROM %s AS t WHERE %s = w.position)",
		m.table.companion, m.table.name, m.position())
	if err != nil || len(moves) == 0 {
		return err
	}
	if err := renumber(ctx, tx, m.table.name, position, moves); err != nil {
		return err
	}
	return renumber(ctx, tx, m.table.companion, "position", moves)
}

// renumber goes by way of negative positions, so that no two rows ever share one.
func renumber(ctx context.Context, tx *sql.Tx, name, position string, moves []move) error {
	for chunk := range slices.Chunk(moves, groupRows) {
		pairs := make([]string, len(chunk))
		for i, move := range chunk {
			pairs[i] = fmt.Sprintf("(%d, %d)", move.from, move.to)
		}
		err := exec(ctx, tx, "UPDATE %s AS t SET %[2]s = -m.column2 FROM (VALUES %s) AS m WHERE t.%[2]s = m.column1",
			name, position, strings.Join(pairs, ", "))
		if err != nil {
			return err
		}
	}
	return exec(ctx, tx, "UPDATE %s SET %[2]s = -%[2]s WHERE %[2]s < 0", name, position)
}
