package engine

import (
	"database/sql"
	"iter"
	"time"
)

// A page is read at once, so that no long read keeps the journal's log from being recycled.
const (
	pageRows  = 512
	pageBytes = 1 << 20
)

// rowsAtOnce bounds the rows that are read by their IDs, since their size is not known before.
const rowsAtOnce = 64

// A Selection says which items a run works on. The zero value takes all that are pending or marked, in order.
type Selection struct {
	// Sample, if positive, restricts the run to the first so many rows of the last load's input that are not skipped.
	// With Random they are drawn from all over it instead: always the same, and a larger sample contains a smaller one.
	Sample int
	Random bool
	// Shuffle works through the rows in a fixed random order, so that a call's items are not neighbours.
	Shuffle bool
	// Reopen selects dead letters that get new attempts, by their cause, their [Outcome.Hint] and the [Receipt.Cap] of
	// the call that failed.
	Reopen func(cause, hint string, outputCap int) bool
	// SkipPending and SkipMarked leave those items alone.
	SkipPending, SkipMarked bool
}

// A cursor reads the items that a run is to work on from the journal.
type cursor struct {
	job *Job
	Selection
	hasDuplicates bool
	// The cursor goes through the indexes from next up to end.
	next, end int
	// position returns the row at an index. If it is nil, the cursor visits all rows in order.
	position func(index int) int
	// seen holds the items that the cursor has given.
	seen *idSet
	// taken holds those that were read out of turn or are out in a batch.
	taken *idSet
}

// An idSet holds the IDs of items in a bit each, since they are small numbers.
type idSet struct{ words []uint64 }

func (s *idSet) add(id int64) {
	for int(id/64) >= len(s.words) {
		s.words = append(s.words, 0)
	}
	s.words[id/64] |= 1 << (id % 64)
}

func (s *idSet) has(id int64) bool {
	return int(id/64) < len(s.words) && s.words[id/64]&(1<<(id%64)) != 0
}

func (j *Job) newCursor(status *Status, s Selection) (*cursor, error) {
	c := &cursor{job: j, Selection: s, hasDuplicates: status.Duplicates > 0, seen: new(idSet), taken: new(idSet)}
	if status.Pending+status.Marked == 0 && (status.Failed == 0 || s.Reopen == nil) {
		return c, nil
	}
	h, err := j.readHeader(j.readers)
	if err != nil {
		return nil, err
	}
	c.end = h.Rows
	if h.keyed {
		positions, err := j.keyedPositions(&h, s.Sample > 0)
		if err != nil {
			return nil, err
		}
		c.visit(positions)
	}
	if s.Sample > 0 {
		if err := c.drawSample(); err != nil {
			return nil, err
		}
	}
	if s.Shuffle && !s.Random {
		c.shuffle()
	}
	return c, nil
}

// keyedPositions lists the rows of the last load's input, and then the earlier ones that may have to be asked.
func (j *Job) keyedPositions(h *header, inputOnly bool) ([]int, error) {
	const input = `SELECT position FROM {rows} WHERE load = ? AND rank > 0 ORDER BY rank`
	positions, err := collect(query(j.readers, scanOne[int], j.sql(input), h.loaded))
	if err != nil || inputOnly {
		return positions, err
	}
	const isEarlier = ` AND (+load < ?2 OR +rank = 0)`
	text := `SELECT position FROM ` + unansweredRows + isEarlier + ` UNION SELECT position FROM ` + markedRows + isEarlier
	earlier, err := collect(query(j.readers, scanOne[int], j.sql(text), h.settings, h.loaded))
	return append(positions, earlier...), err
}

func (c *cursor) visit(positions []int) {
	c.end, c.position = len(positions), func(index int) int { return positions[index] }
}

func (c *cursor) shuffle() {
	order, before := newPermutation(c.end), *c
	c.position = func(index int) int { return before.positionAt(order.at(index)) }
}

func (c *cursor) positionAt(index int) int {
	if c.position == nil {
		return index + 1
	}
	return c.position(index)
}

// positions returns the argument that lists the rows from one index up to another.
func (c *cursor) positions(from, to int) string {
	list := make([]int, 0, to-from)
	for index := from; index < to; index++ {
		list = append(list, c.positionAt(index))
	}
	return jsonList(list)
}

// drawSample narrows the cursor. Which rows it draws at random depends only on how many rows there are and which are
// skipped, so two jobs on one input draw the same.
func (c *cursor) drawSample() error {
	if c.Random {
		c.shuffle()
	}
	text := c.job.sql(`SELECT position FROM json_each(?) p CROSS JOIN {rows} ON position = p.value WHERE item <> 0`)
	var sample []int
	for from := 0; from < c.end && len(sample) < c.Sample; from += pageRows {
		drawn, err := collect(query(c.job.readers, scanOne[int], text, c.positions(from, min(from+pageRows, c.end))))
		if err != nil {
			return err
		}
		sample = append(sample, drawn...)
	}
	c.visit(sample[:min(len(sample), c.Sample)])
	return nil
}

func (c *cursor) done() bool { return c.next >= c.end }

// nextPage may return no items although more are left.
func (c *cursor) nextPage() (page []*Item, err error) {
	if c.done() { // A cursor with nothing to visit must not read the rows that a keyed job has from earlier settings.
		return nil, nil
	}
	page, c.next, err = c.read(c.next, pageRows)
	return page, err
}

// farItems returns a few items from all over the part of the input that has not been read.
func (c *cursor) farItems() (items []*Item, err error) {
	for n := 1; n <= probes && !c.Shuffle && !c.done(); n++ {
		far, _, err := c.read(c.next+(c.end-c.next-1)*n/probes, 1)
		if err != nil {
			return nil, err
		}
		items = append(items, far...)
	}
	return items, nil
}

// A candidate is a row whose item is unanswered or marked.
type candidate struct {
	// offset counts the rows from the first that was asked for.
	offset, outputCap int
	item              Item
}

// read returns up to so many items from an index on, and the index at which to go on.
func (c *cursor) read(from, most int) (page []*Item, next int, err error) {
	const selected = ` LEFT JOIN sluice_items i ON i.id = item
		WHERE item <> 0 AND (state IS NOT 1 OR marked)`
	const columns = `, line, data, item, r.key, state, attempts, round, due, cause, hint,
		iif(state = 3, (SELECT cap FROM sluice_calls WHERE id = call), NULL) FROM `
	text := `SELECT position - ?1 - 1` + columns + `{rows} r` + selected + ` AND position > ?1 ORDER BY position`
	args := []any{from}
	next = c.end
	if c.position != nil {
		next = min(from+pageRows, c.end)
		text = `SELECT p.key` + columns + `json_each(?) p CROSS JOIN {rows} r ON position = p.value` + selected
		args = []any{c.positions(from, next)}
	}
	size := 0
	for row, err := range query(c.job.readers, scanCandidate, c.job.sql(text), args...) {
		if err != nil {
			return nil, from, err
		}
		if c.selects(row) {
			page = append(page, &row.item)
			size += len(row.item.Data)
		}
		if len(page) == most || size >= pageBytes {
			next = from + row.offset + 1
			break
		}
	}
	return page, next, c.countCopies(page)
}

func scanCandidate(rows *sql.Rows) (*candidate, error) {
	c := new(candidate)
	item := &c.item
	var state, attempts, round, due, outputCap sql.NullInt64
	var cause, hint sql.NullString
	err := rows.Scan(&c.offset, &item.Line, &item.Data, &item.stored.ID, &item.Key,
		&state, &attempts, &round, &due, &cause, &hint, &outputCap)
	item.Attempt, item.Round, item.Hint = int(attempts.Int64), int(round.Int64), hint.String
	item.stored.Key, item.stored.Copies, item.stored.Cause = item.Key, 1, cause.String
	item.stored.State, item.stored.Due = itemState(state.Int64), time.UnixMilli(due.Int64)
	c.outputCap = int(outputCap.Int64)
	return c, err
}

// selects reports whether a row's item is part of the run, and readies it for that.
func (c *cursor) selects(row *candidate) bool {
	item := &row.item
	if c.seen.has(item.stored.ID) || c.taken.has(item.stored.ID) {
		return false
	}
	c.seen.add(item.stored.ID)
	switch item.stored.State {
	case stateAnswered:
		item.Answered, item.Attempt = true, 0
		return !c.SkipMarked
	case stateDead:
		reopens := c.Reopen != nil && c.Reopen(item.stored.Cause, item.Hint, row.outputCap)
		item.Attempt, item.Hint = 0, ""
		item.Round++
		return reopens
	}
	return !c.SkipPending
}

func (c *cursor) countCopies(page []*Item) error {
	if !c.hasDuplicates {
		return nil
	}
	ids := make([]int64, len(page))
	for i, item := range page {
		ids[i] = item.stored.ID
	}
	text := c.job.sql(`SELECT (SELECT count(*) FROM {rows} WHERE item = p.value) FROM json_each(?) p`)
	copies, err := collect(query(c.job.readers, scanOne[int], text, jsonList(ids)))
	for i := range copies {
		page[i].stored.Copies = copies[i]
	}
	return err
}

// all lists the cursor's items without moving it.
func (c cursor) all(yield func(*Item, error) bool) {
	c.seen = new(idSet)
	for !c.done() {
		page, err := c.nextPage()
		if err != nil {
			yield(nil, err)
			return
		}
		for _, item := range page {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// countRows returns how many rows the run sets out to do. Where the status tells that, it reads none.
func (c *cursor) countRows(status *Status) (rows int, err error) {
	if c.Sample == 0 && !c.SkipPending && !c.SkipMarked && status.Failed == 0 {
		return status.Pending + status.Marked, nil
	}
	for item, err := range c.all {
		if err != nil {
			return 0, err
		}
		rows += item.stored.Copies
	}
	return rows, nil
}

// Pending lists the items that a run would work on, in its order.
func (j *Job) Pending(s Selection) iter.Seq2[*Item, error] {
	status, err := j.Status()
	if err != nil {
		return failed[*Item](err)
	}
	c, err := j.newCursor(&status, s)
	if err != nil {
		return failed[*Item](err)
	}
	return c.all
}
