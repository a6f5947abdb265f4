package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// The targets, as ratios to the best peer.
const (
	leastGain          = 2    // in rows an hour, over peers at their defaults, where a saving applies
	mostLead           = 1.03 // of any peer, in rows an hour
	leastProcessorGain = 10
	leastProxyGain     = 20
)

var (
	plainSluice = client{"sluice", "1"}
	autoSluice  = client{"sluice", "auto"}
	fixedSluice = client{"sluice", fmt.Sprint(tunedPack)}
)

var titles = map[string]string{
	"sluice": "Sluice", "lm-deluge": "lm-deluge", "curator": "Curator", "ondine": "Ondine", "docetl": "DocETL",
	"daft": "Daft", "data-designer": "Data Designer", "litellm": "LiteLLM",
}

func (c client) title() string {
	switch {
	case c == plainSluice:
		return "Sluice"
	case c.program == "sluice" && c.setting != defaults:
		return "Sluice --pack " + c.setting
	}
	return titles[c.program] + ", " + c.setting
}

func isPeer(r result) bool { return r.Program != "sluice" }

func isPeerAtDefaults(r result) bool { return isPeer(r) && r.Setting == defaults }

// A packed answer can differ from the one that its row gets alone, so the two kinds of run are compared apart.
func (j *job) isPlainPeer(r result) bool { return isPeer(r) && !r.client().packs(j) }

func (j *job) isPackingPeer(r result) bool { return isPeer(r) && r.client().packs(j) }

func whole(x float64) string { return humanize.Comma(int64(math.Round(x))) }

// A column shows one figure of one job.
type column struct {
	heading, job string
	cell         func(result) string
}

// print writes the tables of docs/performance.md.
func (all results) print(w io.Writer) {
	var rates []column
	for _, j := range jobs {
		rates = append(rates, column{j.name, j.name, rateCell})
	}
	clients := clientsOf(&job{saving: byPacks})
	all.printTable(w, clients, rates)
	all.printTable(w, clients, []column{
		{"Cost: labels", "labels", costCell},
		{"instructions", "instructions", costCell},
		{"restart", "restart", costCell},
		{"Rows a processor second", "unlimited", func(r result) string { return whole(r.rowsAProcessorSecond()) }},
		{"Memory, MB", "unlimited", func(r result) string { return fmt.Sprint(r.Megabytes) }},
	})
	all.printTable(w, proxies, []column{
		{"Calls a second", proxyJob, func(r result) string { return whole(r.answered() / r.Seconds) }},
		{"Failed", proxyJob, func(r result) string { return fmt.Sprint(r.Lost) }},
	})
}

// costCell gives the cost of a thousand answered rows.
func costCell(r result) string {
	if r.Lost == r.Rows {
		return "all lost"
	}
	return fmt.Sprintf("%.3f", 1000*r.Cost/r.answered())
}

// rateCell gives thousands of rows an hour, and the rows that were lost or wrong.
func rateCell(r result) string {
	if r.Lost == r.Rows {
		return "all lost"
	}
	thousands := r.rowsAnHour() / 1000
	cell := fmt.Sprintf("%.1f", thousands)
	if thousands >= 100 {
		cell = whole(thousands)
	}
	if r.Unfinished {
		cell += ", unfinished"
	}
	if r.Lost > 0 {
		cell += fmt.Sprintf(", %d lost", r.Lost)
	}
	if r.Wrong > 0 {
		cell += fmt.Sprintf(", %d wrong", r.Wrong)
	}
	return cell
}

func (all results) printTable(w io.Writer, clients []client, columns []column) {
	fmt.Fprint(w, "\n| |")
	for _, col := range columns {
		fmt.Fprintf(w, " %s |", col.heading)
	}
	fmt.Fprintf(w, "\n|---|%s\n", strings.Repeat("--:|", len(columns)))
	for _, c := range clients {
		fmt.Fprintf(w, "| %s |", c.title())
		for _, col := range columns {
			cell := "-"
			if r := all.of(col.job, c); r.Rows > 0 {
				cell = col.cell(r)
			}
			fmt.Fprintf(w, " %s |", cell)
		}
		fmt.Fprintln(w)
	}
}

// missedTargets returns an error for each target that the results miss.
func (all results) missedTargets() error {
	var missed []error
	check := func(job, what string, score func(result) float64, c client, test func(result) bool, least float64) {
		ours, theirs := all.of(job, c), all.best(job, score, test)
		if ours.Rows == 0 || theirs.Rows == 0 {
			return
		}
		if ratio := score(ours) / score(theirs); ratio < least {
			missed = append(missed, fmt.Errorf("%s: %s has %.3f times the %s of %s; the target is %.2f",
				job, c.title(), ratio, what, theirs.client().title(), least))
		}
	}
	const rate, efficiency = "rows an hour", "rows for a second of processor time"
	for _, j := range jobs {
		switch j.saving {
		case byPacks:
			check(j.name, rate, result.rowsAnHour, autoSluice, isPeerAtDefaults, leastGain)
		case byCap:
			check(j.name, rate, result.rowsAnHour, plainSluice, isPeerAtDefaults, leastGain)
		}
		check(j.name, rate, result.rowsAnHour, plainSluice, j.isPlainPeer, 1/mostLead)
		check(j.name, rate, result.rowsAnHour, autoSluice, j.isPackingPeer, 1/mostLead)
		if j.instant {
			check(j.name, efficiency, result.rowsAProcessorSecond, plainSluice, j.isPlainPeer, leastProcessorGain)
			check(j.name, efficiency, result.rowsAProcessorSecond, fixedSluice, j.isPackingPeer, leastProcessorGain)
		}
	}
	check(proxyJob, "calls a second", result.rowsAnHour, proxies[0], isPeer, leastProxyGain)
	return errors.Join(missed...)
}
