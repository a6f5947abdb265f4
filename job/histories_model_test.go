package job_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/job"
)

// This file has what a user expects after each step of a history. It knows only what a user can: the commands, the
// results, the summaries and the provider's bills.

// A need is a request, and what sets a row's own answer to it apart from those of other rows.
type need struct {
	request
	repeat int
	owner  string
}

// A model is what a user may expect.
type model struct {
	destinations map[place]*destination
	// journals are by the name that a summary gives.
	journals map[string]*ledger
	// mergedDuplicates is set once a keyed job has stopped keeping duplicates apart. If it does so again, a row may
	// keep the answer that it has shared meanwhile, although that is also the one of the row that first had it.
	mergedDuplicates bool
	// asked lists the questions of the runs so far.
	asked []question
	// again has the requests that may be bought again at any time: a retry of them was interrupted, or their answers
	// may be spot checked.
	again map[request]bool
}

func newModel() model {
	return model{destinations: map[place]*destination{}, journals: map[string]*ledger{}, again: map[request]bool{}}
}

// A ledger is what a journal should hold.
type ledger struct {
	answers map[need]bool
	bought  map[*sale]bool
	// These sum up the provider's bills. The journal knows them exactly unless it has lost calls.
	cost          float64
	input, output int
	hasLostCalls  bool
	// batches is the command that may have left some out.
	batches *command
}

// A destination is what a place should hold.
type destination struct {
	// seen is what it held when it was last read, and last the command that wrote that.
	seen []cells
	last *command
	// rows are those that its journal has, if it still has one.
	rows    []*expectedRow
	journal *ledger
	// loaded is the question that the journal has for it.
	loaded *question
	// kept has, by ID, the need that each answer in a keyed table meets.
	kept map[string]keptAnswer
	// condemned are the packed answers that it held when a spot check failed.
	condemned map[*sale]bool
	// promised are the answers that a hint said it would get for nothing.
	promised map[need]bool
}

type keptAnswer struct {
	need
	output string
}

// An expectedRow is a row of the results.
type expectedRow struct {
	inputRow
	// needs has several while it is not known under which run's settings the row was answered. The last is the latest.
	needs []need
	// status and sale are as they were last seen. The sale of a corrected cell is not known.
	status string
	sale   *sale
	// isInput is set if it was in the last run's input.
	isInput bool
}

func (m *model) destination(p place) *destination {
	if m.destinations[p] == nil {
		m.destinations[p] = &destination{kept: map[string]keptAnswer{}, condemned: map[*sale]bool{}}
	}
	return m.destinations[p]
}

// forget expects nothing more of a journal.
func (m *model) forget(path string) {
	name := strings.TrimSuffix(path, ".sluice") // That of a file of results goes by the file's name.
	for _, d := range m.destinations {
		if d.journal == nil || d.journal == m.journals[path] || d.journal == m.journals[name] {
			d.rows, d.journal, d.promised = nil, nil, nil
		}
	}
	delete(m.journals, path)
	delete(m.journals, name)
}

func (m *model) batchesOut() *command {
	for _, name := range slices.Sorted(maps.Keys(m.journals)) {
		if c := m.journals[name].batches; c != nil {
			return c
		}
	}
	return nil
}

// promiseAnswers expects that a table gets for nothing what the journal of another has.
func (m *model) promiseAnswers(from, to place) {
	if journal := m.destination(from).journal; journal != nil {
		m.destination(to).promised = maps.Clone(journal.answers)
	}
}

func (q question) about(text string) request {
	conversation := strings.ReplaceAll(q.prompt, "{{text}}", text)
	if q.messages {
		conversation = text + " Yes. Well? " + conversation
	}
	return request{family: familyOf(q.models), fields: q.fields, conversation: plain(conversation)}
}

func (q question) asksTheSameAs(other question) bool { return q.about("x") == other.about("x") }

// expand returns the rows that a command makes of an input.
func (c command) expand(input []inputRow) (rows []*expectedRow) {
	earlier := map[need]int{}
	for _, r := range input {
		pieces := []string{r.text}
		if c.chunk {
			pieces = strings.Split(r.text, "\n\n")
		}
		for i, piece := range pieces {
			for repeat := range max(c.repeat, 1) {
				row := &expectedRow{inputRow: r, isInput: true}
				row.text = piece
				if c.chunk {
					row.chunk = i + 1
				}
				if c.repeat > 0 {
					row.repeat = repeat + 1
				}
				n := c.needOf(row)
				earlier[n]++
				if c.keepDuplicates && earlier[n] > 1 && !c.keyed {
					n.owner = fmt.Sprint(earlier[n])
				}
				row.needs = []need{n}
				rows = append(rows, row)
			}
		}
	}
	return rows
}

func (c command) needOf(row *expectedRow) need {
	n := need{request: c.about(row.text), repeat: max(row.repeat, 1)}
	if c.keyed && c.keepDuplicates {
		n.owner = row.id
	}
	return n
}

// load gives a destination the rows of an attempt.
func (d *destination) load(a *attempt, input []inputRow) {
	if !a.keyed {
		if !a.isRetry {
			d.rows = a.expand(input)
		}
		return
	}
	// Of rows that had no key, the first with each ID stays.
	byID := map[string]*expectedRow{}
	d.rows = slices.DeleteFunc(d.rows, func(row *expectedRow) bool {
		if byID[row.id] != nil {
			return true
		}
		byID[row.id] = row
		return false
	})
	for _, row := range d.rows {
		row.isInput = false
		n := a.needOf(row)
		if (row.status != "answered" || a.isRetry && a.cause != "") && n != row.needs[len(row.needs)-1] {
			row.needs = append(row.needs, n)
		}
	}
	if a.isRetry {
		return
	}
	for _, row := range a.expand(input) {
		old := byID[row.id]
		switch {
		case old == nil:
			d.rows = append(d.rows, row)
		case slices.Equal(old.needs, row.needs):
			old.inputRow, old.isInput = row.inputRow, true
		default:
			*old = *row
		}
	}
}

// freeAnswers returns the needs that an attempt must meet without buying.
func (h *history) freeAnswers(a *attempt, d *destination, journal *ledger) map[need]bool {
	free := maps.Clone(journal.answers)
	maps.Copy(free, d.promised)
	for _, row := range d.seen {
		if kept := d.kept[row["id"]]; row["status"] == "answered" && row["output"] == kept.output {
			free[kept.need] = true
		}
	}
	if a.keyed && !a.isRetry {
		d.addOwnAnswers(free, a.expand(h.rows))
	}
	if h.last == nil || d.last != nil || a.place.isFile() || !h.last.asksTheSameAs(a.question) {
		return free
	}
	if from := h.last.place; from.out == a.place.out { // It is the same job into another table.
		for _, row := range h.destination(from).rows {
			if row.status == "answered" && len(row.needs) == 1 {
				free[row.needs[0]] = true
			}
		}
	}
	return free
}

// addOwnAnswers adds the answers that rows have to themselves. They keep those when `keep-duplicates` changes.
func (d *destination) addOwnAnswers(free map[need]bool, input []*expectedRow) {
	for _, old := range d.rows {
		asks := func(row *expectedRow) bool { return row.text == old.text }
		i := slices.IndexFunc(input, asks)
		isFirst := i >= 0 && input[i].id == old.id && d.rows[slices.IndexFunc(d.rows, asks)] == old
		if isFirst && old.sale != nil && old.sale.request == input[i].needs[0].request {
			free[input[i].needs[0]] = true
		}
	}
}

// selected returns the rows that an attempt may ask.
func (h *history) selected(a *attempt, d *destination) []*expectedRow {
	rows := d.rows
	if a.sample > 0 {
		rows = a.expand(h.rows)
	}
	rows = slices.DeleteFunc(slices.Clone(rows), func(row *expectedRow) bool { return row.text == "" })
	if a.sample > 0 {
		return rows[:min(len(rows), a.sample)]
	}
	return rows
}

// isLeft reports whether a row is one that the attempt should not have left as it is.
func isLeft(a *attempt, row *expectedRow) bool {
	switch {
	case !a.isRetry:
		return row.status == "pending"
	case a.hadBatches && (row.sale == nil || row.sale.batch): // It may have been in one when the retry began.
		return false
	case a.cause == "":
		return row.status == "failed"
	case row.sale == nil:
		return a.cause == job.EveryRow && row.status != "answered"
	case a.cause == job.CausePacked:
		return row.sale.pack > 1
	case a.cause == job.CauseOutdated:
		return row.sale.request != a.about(row.text)
	}
	return row.sale.number < a.firstSale
}

// mayRefuse reports whether the manual gives a reason to refuse a run.
func (h *history) mayRefuse(a *attempt, d *destination) bool {
	switch {
	case d.last == nil:
		return false
	case d.last.keyed && !a.keyed:
		return true
	case d.journal == nil && (a.place.isFile() || !d.last.keyed): // Nothing says that the results are this job's.
		return true
	}
	rows := a.expand(h.rows)
	for _, row := range d.seen {
		isInInput := slices.ContainsFunc(rows, func(r *expectedRow) bool { return r.inputRow == row.inputRow() })
		if !d.last.keyed && !isInInput && len(workIn([]cells{row}, false)) > 0 {
			return true
		}
	}
	if a.keyed && (d.last.chunk || d.last.repeat > 0) {
		return true // Its rows share their IDs.
	}
	if a.redo {
		return false
	}
	if d.journal == nil {
		return !d.last.asksTheSameAs(a.question)
	}
	if !d.loaded.asksTheSameAs(a.question) {
		goesBack := slices.ContainsFunc(rows, func(row *expectedRow) bool {
			return d.journal.answers[row.needs[0]]
		})
		return !goesBack
	}
	// Without a key, an input may drop answers.
	return !a.keyed && slices.ContainsFunc(d.rows, func(old *expectedRow) bool {
		return !slices.ContainsFunc(rows, func(row *expectedRow) bool { return row.needs[0] == old.needs[0] })
	})
}
