package sink

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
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

// align moves the rows in which a user has written to where the input, whose rows have the wanted identities, has
// them now. It deletes all others that are not in their place, since a user's unique index would not let two rows
// trade their values. It reports whether any row has yet to be written anew.
func (s *storedTable) align(ctx context.Context, tx *sql.Tx, wanted []identity) (displaced bool, err error) {
	var places []place
	err = s.checkPositions(ctx, tx, func(r *storedRow) error {
		places = append(places, place{r.position, r.identity, r.holdsWork()})
		return nil
	})
	if err != nil {
		return false, err
	}
	moves, orphans := pair(places, wanted)
	if len(orphans) > 0 {
		return false, s.orphanError(orphans)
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
			gone, displaced = append(gone, p.position), true
		}
	}
	return displaced, s.rearrange(ctx, tx, gone, moves)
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

func (s *storedTable) orphanError(orphans []int64) error {
	const shown = 5
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(orphans[:min(len(orphans), shown)]), "[]"), " ", ", ")
	if len(orphans) > shown {
		list += fmt.Sprintf(" and %d more", len(orphans)-shown)
	}
	return conflict(errOrphans, "rows in which you have written are changed in the input or gone from it (%s %s)",
		strings.Trim(s.stamp.Position, "_"), list)
}

// rearrange deletes some rows and moves others, in the table and its companion.
func (s *storedTable) rearrange(ctx context.Context, tx *sql.Tx, gone []int64, moves []move) error {
	position := quoteName(s.stamp.Position)
	for chunk := range slices.Chunk(gone, groupRows) {
		if err := exec(ctx, tx, "DELETE FROM %s WHERE %s", s.table.name, among(position, chunk)); err != nil {
			return err
		}
	}
	if err := s.trimCompanion(ctx, tx); err != nil || len(moves) == 0 {
		return err
	}
	if err := renumber(ctx, tx, s.table.name, position, moves); err != nil {
		return err
	}
	return renumber(ctx, tx, s.table.companion, "position", moves)
}

// forgetDeleted reports whether a user has deleted rows, and takes those out of the companion.
func (s *storedTable) forgetDeleted(ctx context.Context, tx *sql.Tx) (deleted bool, err error) {
	var rows, written int
	query := fmt.Sprintf("SELECT (SELECT count(*) FROM %s), (SELECT coalesce(max(position), 0) FROM %s)",
		s.table.name, s.table.companion)
	// Most tables have no gap in their positions, which saves a second count.
	if err := tx.QueryRowContext(ctx, query).Scan(&rows, &written); err != nil || rows >= written {
		return false, err
	}
	err = tx.QueryRowContext(ctx, "SELECT count(*) FROM "+s.table.companion).Scan(&written)
	if err != nil || rows >= written {
		return false, err
	}
	return true, s.trimCompanion(ctx, tx)
}

// trimCompanion removes the companion's rows that the table no longer has.
func (s *storedTable) trimCompanion(ctx context.Context, tx *sql.Tx) error {
	return exec(ctx, tx, "DELETE FROM %s AS w WHERE NOT EXISTS (SELECT 1 FROM %s AS t WHERE %s = w.position)",
		s.table.companion, s.table.name, s.position())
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
