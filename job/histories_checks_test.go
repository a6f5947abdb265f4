package job_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/job"
)

// This file checks what the manual promises after each step of a history.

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
	if d.last != nil && d.last.keyed && d.last.keepDuplicates && !a.keepDuplicates {
		h.mergedDuplicates = true
	}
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
	h.checkCondemned(a, d)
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

// checkEnding checks that a run has ended early only for a reason.
func (h *history) checkEnding(a *attempt) {
	switch kind := kindOf(a.err); {
	case a.err == nil:
	case kind == job.Interrupted && a.mishap != noMishap && a.mishap != rivalled:
	case kind == job.Stopped && a.budget.Amount > 0 && strings.Contains(a.err.Error(), "budget"):
	case kind == job.Stopped && h.seller.filters && strings.Contains(a.err.Error(), "all failed"):
	case kind == job.Stopped && h.seller.isCareless && errors.As(a.err, new(*job.PackError)):
	default:
		h.broken("a run goes on to its end", "%v", a.err)
	}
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
	rows := h.selected(a, d)
	if a.hadBatches { // A batch of an earlier run is finished, even if it has rows outside the sample.
		rows = append(rows, d.rows...)
	}
	for _, row := range rows {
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
			if isShared && other != n && (!a.keyed || !h.mergedDuplicates) {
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

// checkCondemned checks that a run without packs replaces the answers that a spot check has found fault with.
func (h *history) checkCondemned(a *attempt, d *destination) {
	hasFailed := errors.As(a.err, new(*job.PackError))
	shouldMend := a.err == nil && a.pack == 0 && a.sample == 0 && !a.isRetry
	for _, row := range d.rows {
		switch {
		case row.sale == nil || row.sale.pack == 1 || row.sale.request != a.about(row.text):
		case hasFailed:
			d.condemned[row.sale] = d.condemned[row.sale] || row.sale.pack == a.pack
		case shouldMend && d.condemned[row.sale] && !strings.Contains(row.text, rudeText):
			h.broken("a failed spot check is dealt with", "%s still has %+v", row.id, *row.sale)
		}
	}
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
