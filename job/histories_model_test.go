package job_test

import (
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/job"
)

// This file says what the manual promises after each step of a history. It knows only what a user can: the commands,
// the results, the summaries and the provider's bills.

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
		m.destinations[p] = &destination{kept: map[string]keptAnswer{}}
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

// checkRun checks an attempt that got as far as its calls.
func (h *history) checkRun(a *attempt) {
	d, name := h.destination(a.place), filepath.Clean(a.summary.Name)
	if h.journals[name] == nil {
		h.journals[name] = &ledger{answers: map[need]bool{}, bought: map[*sale]bool{}}
	}
	journal := h.journals[name]
	if d.journal != nil && d.journal != journal {
		h.broken("a destination keeps its journal", "it now has %s", name)
	}
	a.hadBatches = journal.batches != nil
	h.checkConsent(a, d)
	free := h.freeAnswers(a, d, journal)
	d.journal, d.last, d.loaded, d.promised = journal, &a.command, &a.question, nil
	if !slices.Contains(h.asked, a.question) {
		h.asked = append(h.asked, a.question)
	}
	d.load(a, h.rows)
	h.checkEnding(a)
	h.checkPurchases(a, d, free)
	h.checkBudget(a, journal)

	before := d.seen
	d.seen = a.place.read(h.T)
	h.checkWork(before, d.seen, a.keyed)
	if a.mishap == killed || a.mishap == dropped { // The results may lag behind the journal.
		for _, row := range d.rows {
			row.sale = nil
		}
		return
	}
	results := h.checkRows(a, d, before)
	h.checkProgress(a, d)
	h.checkSummary(a, d)
	if a.details && !journal.hasLostCalls && journal.batches == nil {
		h.checkDetails(a, d, results)
	}
}

// checkConsent checks that the run did not go ahead where it should have been refused.
func (h *history) checkConsent(a *attempt, d *destination) {
	if d.last == nil {
		return
	}
	if d.last.keyed && !a.keyed && len(d.seen)+len(d.rows) > 0 {
		h.broken("a job keeps its key", "it ran without")
	}
	hasAnswers := slices.ContainsFunc(d.seen, func(row cells) bool { return row["status"] == "answered" })
	isNew := !slices.ContainsFunc(h.asked, a.asksTheSameAs)
	if hasAnswers && isNew && !a.redo && len(h.seller.sold()) > a.firstSale &&
		slices.ContainsFunc(d.rows, func(row *expectedRow) bool { return row.status == "answered" }) {
		h.broken("new settings need `redo`", "it ran without")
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

// checkEnding checks that a run has ended early only for a reason.
func (h *history) checkEnding(a *attempt) {
	switch kind := kindOf(a.err); {
	case a.err == nil:
	case kind == job.Interrupted && a.mishap != noMishap && a.mishap != rivalled:
	case kind == job.Stopped && a.budget.Amount > 0 && strings.Contains(a.err.Error(), "budget"):
	case kind == job.Stopped && h.seller.filters && strings.Contains(a.err.Error(), "all failed"):
	default:
		h.broken("a run goes on to its end", "%v", a.err)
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

// checkPurchases checks that the attempt bought at most one answer for each need that was not met.
func (h *history) checkPurchases(a *attempt, d *destination, free map[need]bool) {
	sales := h.seller.sold()
	packed := map[request]bool{}
	for _, s := range sales {
		packed[s.request] = packed[s.request] || s.pack > 1
		h.again[s.request] = h.again[s.request] || s.pack > 1 && s.fields == closedFields
	}
	needs, unmet := map[request]map[need]bool{}, map[request]int{}
	for _, row := range h.selected(a, d) {
		for _, n := range row.needs {
			if n.request != a.about(row.text) || needs[n.request][n] {
				continue
			}
			if needs[n.request] == nil {
				needs[n.request] = map[need]bool{}
			}
			needs[n.request][n] = true
			isAskedAgain := a.cause == job.EveryRow || a.cause == job.CausePacked && packed[n.request]
			if isAskedAgain || !free[n] {
				unmet[n.request]++
			}
			h.again[n.request] = h.again[n.request] || isAskedAgain && a.err != nil
		}
	}
	for _, s := range sales[a.firstSale:] {
		unmet[s.request]--
		d.journal.bought[s] = true
		switch {
		case a.hadBatches && s.batch && needs[s.request] == nil: // It finishes a batch that an earlier run has begun.
		case !slices.Contains(strings.Fields(a.models), s.model), needs[s.request] == nil && !h.again[s.request]:
			h.broken("only the job's rows are asked", "%+v", *s)
		case unmet[s.request] < 0 && !h.again[s.request]:
			h.broken("nothing is bought twice", "%+v", *s)
		case s.batch && len(needs[s.request]) == 1: // A batch outlasts the run that made it.
			maps.Copy(d.journal.answers, needs[s.request])
		}
	}
}

func (h *history) checkBudget(a *attempt, journal *ledger) {
	cost := 0.0
	for _, bill := range h.seller.Bills()[a.firstBill:] {
		cost += bill.Cost
		journal.input += bill.Input
		journal.output += bill.Output
	}
	journal.cost += cost
	journal.hasLostCalls = journal.hasLostCalls || a.mishap == killed || a.mishap == dropped
	journal.batches = nil
	if len(a.summary.Batches) > 0 || a.batchAPI && a.mishap == killed {
		journal.batches = &a.command
	}
	spent := journal.cost
	if a.budget.PerRun {
		spent = cost
	}
	if a.budget.Amount > 0 && cost > 0 && spent > a.budget.Amount {
		h.broken("the budget holds", "%v is billed", spent)
	}
}

// workIn lists what the user has written in a table. Without a key, that belongs to a row with the same input.
func workIn(rows []cells, keyed bool) map[string]string {
	work := map[string]string{}
	for _, row := range rows {
		for _, column := range []string{"mine", "output"} {
			if value := row[column]; strings.HasPrefix(value, "work") {
				work[value] = column + " of " + row["id"]
				if !keyed {
					work[value] += ", " + plain(row["text"])
				}
			}
		}
	}
	return work
}

func (h *history) checkWork(before, after []cells, keyed bool) {
	count := func(rows []cells) int { return strings.Count(fmt.Sprint(rows), ":work ") }
	if want, got := workIn(before, keyed), workIn(after, keyed); !maps.Equal(got, want) || count(before) != count(after) {
		h.broken("what the user wrote stays", "it was %v, and is %v in %d cells", want, got, count(after))
	}
}

// checkRows checks that the results have just their own rows, and returns the cells of each of d.rows.
func (h *history) checkRows(a *attempt, d *destination, before []cells) []cells {
	results := d.seen
	if a.keyed {
		results = h.matchByKey(a, d, before)
	}
	if len(results) != len(d.rows) {
		h.broken("results have just their own rows", "there are %d, want %d: %v", len(results), len(d.rows), results)
	}
	owners := map[*sale]need{}
	for i, row := range d.rows {
		got := results[i].inputRow()
		if a.keyed { // The table may have these columns from before it had a key.
			got.chunk, got.repeat = row.chunk, row.repeat
		}
		if got != row.inputRow {
			h.broken("results have just their own rows", "row %d is %v, want %+v", i+1, results[i], row.inputRow)
		}
		h.checkAnswer(a, row, results[i])
		if row.status != "answered" || len(row.needs) > 1 {
			delete(d.kept, row.id)
			continue
		}
		n := row.needs[0]
		d.journal.answers[n] = true
		if a.keyed && !a.place.isFile() {
			d.kept[row.id] = keptAnswer{n, results[i]["output"]}
		}
		if other, isShared := owners[row.sale]; row.isInput && row.sale != nil {
			if isShared && other != n {
				h.broken("a repeat or a kept duplicate has its own answer", "%s shares %+v", row.id, *row.sale)
			}
			owners[row.sale] = n
		}
	}
	return results
}

// matchByKey returns the cells of each of d.rows. It checks that all other rows are as they were before.
func (h *history) matchByKey(a *attempt, d *destination, before []cells) (results []cells) {
	others := map[string]cells{}
	for _, row := range d.seen {
		others[row["id"]] = row
	}
	if len(others) < len(d.seen) {
		h.broken("results have just their own rows", "a key is there twice: %v", d.seen)
	}
	for _, row := range d.rows {
		results = append(results, others[row.id])
		delete(others, row.id)
	}
	for _, old := range before {
		i := slices.IndexFunc(results, func(now cells) bool { return now["id"] == old["id"] })
		hasSameAnswer := i >= 0 && h.seller.saleIn(old["output"]) != nil && results[i]["output"] == old["output"]
		if hasSameAnswer && !a.place.isFile() && old["echo"] != "" && results[i]["echo"] != old["echo"] {
			h.broken("rows of earlier nights stay", "%v has become %v", old, results[i])
		}
	}
	for _, old := range before {
		isInJournal := slices.ContainsFunc(d.rows, func(row *expectedRow) bool { return row.id == old["id"] })
		if isInJournal || a.place.isFile() {
			continue
		}
		for name, value := range old {
			if now := others[old["id"]]; now[name] != value {
				h.broken("rows of earlier nights stay", "%v has become %v", old, now)
			}
		}
		delete(others, old["id"])
	}
	if len(others) > 0 {
		h.broken("results have just their own rows", "these are not: %v", others)
	}
	return results
}

// checkAnswer checks that a row's cells answer its own question, and notes what they say.
func (h *history) checkAnswer(a *attempt, row *expectedRow, got cells) {
	const promise = "a row has an answer to its own question"
	earlier, hadOneNeed := row.sale, len(row.needs) == 1
	row.status, row.sale = got["status"], h.seller.saleIn(got["output"])
	isCorrected := strings.HasPrefix(got["output"], "work")
	switch {
	case (row.status == "skipped") != (row.text == ""),
		row.status == "failed" && !strings.Contains(row.text, rudeText),
		!isCorrected && (row.status == "answered") != (row.sale != nil):
		h.broken(promise, "%v", got)
	case earlier != nil && hadOneNeed && row.status != "answered":
		h.broken("an answer stays with its row", "%v had %+v", got, *earlier)
	case row.sale == nil:
		return
	}
	row.needs = slices.DeleteFunc(row.needs, func(n need) bool { return n.request != row.sale.request })
	if len(row.needs) == 0 {
		h.broken(promise, "%v has %+v", got, *row.sale)
	}
	if row.sale.fields != "" && a.fields != "" && h.seller.saleIn(got["echo"]) != row.sale {
		h.broken(promise, "the field is of another answer: %v", got)
	}
	if model := got["model"]; model != "openai/"+row.sale.model && (model != "" || a.details || a.models == bothModels) {
		h.broken("results say which model answered", "%v", got)
	}
	if !slices.Contains(strings.Fields(a.models), row.sale.model) && row.sale.request == a.about(row.text) {
		if _, has := got["model"]; !has {
			h.broken("results say which model answered", "there is no column for it in %v", got)
		}
	}
	mayBeReplaced := !hadOneNeed || h.again[row.sale.request] || row.sale.number >= a.firstSale || len(h.destinations) > 1
	if earlier != nil && earlier != row.sale && !mayBeReplaced {
		h.broken("an answer stays with its row", "%v had %+v", got, *earlier)
	}
}

// checkProgress checks that an attempt which went on to its end has done what it was for.
func (h *history) checkProgress(a *attempt, d *destination) {
	if a.err != nil {
		return
	}
	selected := h.selected(a, d)
	for _, row := range d.rows {
		isSelected := slices.ContainsFunc(selected, func(r *expectedRow) bool { return r.inputRow == row.inputRow })
		isRefused := h.seller.filters && strings.Contains(row.text, rudeText)
		if isSelected && !isRefused && isLeft(a, row) {
			h.broken("a run does what it is for", "%s is %s, with %+v", row.id, row.status, row.sale)
		}
	}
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

func (h *history) checkNothingToRetry(a *attempt) {
	if h.last.mishap == killed || h.last.mishap == dropped {
		return
	}
	for _, row := range h.destination(a.place).rows {
		if row.text != "" && isLeft(a, row) {
			h.broken("a run does what it is for", "there was no retry of %s, with %+v", row.id, row.sale)
		}
	}
}

func (h *history) checkSummary(a *attempt, d *destination) {
	const promise = "the summary is true"
	states, outdated, unsure := map[string]int{}, 0, 0
	for _, row := range d.rows {
		states[row.status]++
		switch {
		case row.status != "answered":
		case row.sale == nil && len(row.needs) > 1:
			unsure++
		case row.needs[0].request != a.about(row.text):
			outdated++
		}
	}
	s := a.summary.Job
	got := []int{s.Rows, s.Answered, s.Skipped, s.Failed, s.Pending}
	want := []int{len(d.rows), states["answered"], states["skipped"], states["failed"], states["pending"]}
	if !slices.Equal(got, want) || s.Outdated < outdated || s.Outdated > outdated+unsure {
		h.broken(promise, "the results have %v, of which %d are outdated", states, outdated)
	}
	needs, duplicates, isSure := map[need]bool{}, 0, true
	for _, row := range d.rows {
		if row.text != "" && needs[row.needs[0]] {
			duplicates++
		}
		needs[row.needs[0]], isSure = true, isSure && len(row.needs) == 1
	}
	if isSure && s.Duplicates != duplicates {
		h.broken(promise, "the results have %d duplicates", duplicates)
	}
	waiting, marked := -states["pending"], 0
	for _, row := range d.seen {
		if sale := h.seller.saleIn(row["output"]); row["status"] == "pending" {
			waiting++
		} else if sale == nil || h.again[sale.request] {
			marked++
		}
	}
	if n := a.summary.Unanswered; n < waiting || n > waiting+marked {
		h.broken(promise, "it reports %d rows that only the table has waiting, and there are %d", n, waiting)
	}
	journal := d.journal
	isExact := !journal.hasLostCalls && journal.batches == nil
	if isExact && !isAbout(s.Cost, journal.cost) || journal.batches == nil && s.Cost < journal.cost-1e-9 {
		h.broken(promise, "it has a cost of %v, and the bill is %v", s.Cost, journal.cost)
	}
}

func isAbout(a, b float64) bool { return math.Abs(a-b) < 1e-9 }

// checkDetails checks that the rows and the overhead add up to the bill.
func (h *history) checkDetails(a *attempt, d *destination, results []cells) {
	overhead := a.summary.Overhead
	cost, input, output := overhead.Cost, float64(overhead.Usage.Input), float64(overhead.Usage.Output)
	for i, row := range d.rows {
		switch {
		case row.sale == nil && row.status == "answered" && a.keyed:
			return // There is no telling which journal paid for it.
		case row.sale == nil:
		case results[i].number("pack") != float64(row.sale.pack):
			h.broken("details are true", "%v has %+v", results[i], *row.sale)
		case !d.journal.bought[row.sale]:
			continue
		}
		cost += results[i].number("cost")
		input += results[i].number("input_tokens")
		output += results[i].number("output_tokens")
	}
	bill := d.journal
	if !isAbout(cost, bill.cost) || int(input) != bill.input || int(output) != bill.output ||
		min(overhead.Usage.Input, overhead.Usage.Output) < 0 {
		h.broken("details are true", "they come to %v, %v and %v with the overhead %+v; the bill is %v, %d and %d",
			cost, input, output, *overhead, bill.cost, bill.input, bill.output)
	}
}

// checkRefusal checks that a run was refused for a reason, and has changed nothing.
func (h *history) checkRefusal(a *attempt) {
	d := h.destination(a.place)
	if len(h.seller.sold()) > a.firstSale || !reflect.DeepEqual(a.place.read(h.T), d.seen) {
		h.broken("a refused run changes nothing", "the results were %v, and are %v", d.seen, a.place.read(h.T))
	}
	if h.batchesOut() == nil && !h.mayRefuse(a, d) {
		h.broken("a run is refused only for a reason", "%v", a.err)
	}
	if strings.Contains(a.err.Error(), "rows in which you have written") {
		// Only the table is promised to be as it was. The journal has taken the new input.
		d.load(a, h.rows)
		d.loaded = &a.question
		h.asked = append(h.asked, a.question)
	}
}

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
