package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/job"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
)

// A sheet prints lines of a label and a value.
type sheet struct {
	strings.Builder
}

func (s *sheet) add(label, format string, args ...any) {
	fmt.Fprintf(s, "%-9s %s\n", label, strings.ReplaceAll(printable(fmt.Sprintf(format, args...)), "\n", " "))
}

// addRows counts a job's rows. Name is what other commands find the job by, or "" if it is not as they would find it.
func (s *sheet) addRows(status batch.Status, name string) {
	text := fmt.Sprintf("%s: %s answered, %s skipped, %s failed, %s pending",
		number(status.Rows), number(status.Answered), number(status.Skipped), number(status.Failed), number(status.Pending))
	if status.Retrying > 0 {
		text += fmt.Sprintf(" (%s to be retried)", number(status.Retrying))
	}
	s.add("rows", "%s", text)
	if status.Duplicates > 0 {
		s.add("shared", "%s with the same request as an earlier one", count(status.Duplicates, "row"))
	}
	if status.Outdated > 0 {
		text := count(status.Outdated, "answer") + " from earlier settings"
		if name != "" {
			text += fmt.Sprintf("; 'sluice retry %s --cause outdated' asks them again", shellWord(name))
		}
		s.add("outdated", "%s", text)
	}
	if status.Marked > 0 {
		s.add("doubted", "%s to be asked again by the next run", count(status.Marked, "answer"))
	}
	for _, cause := range commonestFirst(status.Causes) {
		s.add("failed", "%s %s", number(status.Causes[cause]), cause)
	}
}

// addBatches lists the batches that are out.
func (s *sheet) addBatches(batches []job.BatchStatus, priced bool) {
	for _, b := range batches {
		text := fmt.Sprintf("%s: %s with %s, submitted %s ago", b.ID, b.State, count(b.Rows, "row"),
			roughly(time.Since(b.Submitted)))
		if b.ID == "" {
			text = "not confirmed yet" + text
		}
		if b.Done > 0 {
			text += fmt.Sprintf("; %s of %s done", number(b.Done), count(b.Requests, "request"))
		}
		if priced {
			text += "; costs at most " + money(b.MaxCost)
		}
		s.add("batch", "%s", text)
	}
}

func (s *sheet) addAbandoned(status batch.Status) {
	if status.Abandoned > 0 {
		s.add("unsure", "%s possibly billed: the reply was lost, or a run ended while it was in flight",
			count(status.Abandoned, "call"))
	}
}

func (s *sheet) addTokens(t batch.Tally) {
	cached := ""
	if t.CachedTokens > 0 {
		cached = fmt.Sprintf(" (%s of them cached)", number(t.CachedTokens))
	}
	if t.InputTokens+t.OutputTokens > 0 {
		s.add("tokens", "%s input%s, %s output", number(t.InputTokens), cached, number(t.OutputTokens))
	}
}

// summarySheet is what a run says at its end.
func summarySheet(s *job.Summary) string {
	var out sheet
	out.addRows(s.Job, s.Name)
	if s.Unanswered > 0 {
		out.add("earlier", "%s of the table still wait for an answer, and this journal lacks them; "+
			"a run whose input has them asks them", count(s.Unanswered, "more row"))
	}
	refused := 0
	for _, t := range s.Targets {
		refused += t.Refused
	}
	if s.Run.Sent == 0 {
		out.add("calls", "none sent")
	} else {
		out.add("calls", "%s sent in %s, %s refused (%.1f%%)", number(s.Run.Sent), roughly(s.Took),
			number(refused), 100*float64(refused)/float64(s.Run.Sent))
	}
	out.addControls(s)
	out.addBatches(s.Batches, s.Priced)
	out.addAbandoned(s.Job)
	out.addTokens(s.Run)
	if s.Priced {
		out.add("cost", "%s in this run, %s in all runs", money(s.Run.Cost), money(s.Spent))
	}
	if o := s.Overhead; o != nil {
		text := fmt.Sprintf("%s input and %s output tokens", number(o.Usage.Input), number(o.Usage.Output))
		if s.Priced {
			text += ", for " + money(o.Cost) + ","
		}
		out.add("overhead", "%s of all runs stand on no row", text)
	}
	if s.Pack != nil {
		out.add("packs", "up to %d rows; %.1f answers a call, spot checks included", s.Pack.Size,
			float64(s.Pack.Answers)/float64(max(s.Run.Sent, 1)))
		out.addCheck(s.Pack)
	}
	for _, t := range s.Targets {
		if len(s.Targets) > 1 {
			out.add("target", "%s", targetText(t))
		}
		if s.Run.Sent > 0 || t.Hold.Wait >= job.LongWait {
			out.addQuota(t)
		}
	}
	if s.Results != "" {
		out.add("results", "%s", s.Results)
	}
	return out.String()
}

func (s *sheet) addControls(summary *job.Summary) {
	calls, cost := 0, 0.0
	for _, t := range summary.Targets {
		calls += t.Controls
		cost += t.ControlCost
	}
	if calls == 0 {
		return
	}
	text := number(calls) + " of those calls held no row, and only tested whether the provider was down"
	if summary.Priced {
		text += ", for " + money(cost) + " of the cost"
	}
	s.add("control", "%s", text)
}

func (s *sheet) addCheck(p *job.PackStatus) {
	switch {
	case !p.Comparable:
		s.add("check", "none, as no field has a fixed set of values to compare")
	case p.Checked == 0:
		s.add("check", "none, as too few rows were answered")
	default:
		s.add("check", "of %s asked again alone, %d differed; packing changes %.1f%% of answers "+
			"beyond the model's own noise (95%% interval %.1f%% to %.1f%%)",
			count(p.Checked, "row"), p.Differed, 100*p.Changed, 100*p.Low, 100*p.High)
	}
}

func targetText(t job.TargetStatus) string {
	text := t.Name + ": " + count(t.Answers, "answer")
	switch {
	case t.Stopped != "":
		text += "; not used further: " + t.Stopped
	case t.Hold.Cause == sluice.Outage:
		text += "; it is down: " + t.Message
	}
	return text
}

func (s *sheet) addQuota(t job.TargetStatus) {
	for _, l := range t.Limits {
		text := fmt.Sprintf("%s (%s)", limitText(l.Limit), sourcePhrases[l.Source])
		if l.Limit.Unit != sluice.InFlight {
			text += fmt.Sprintf(": %.0f%% used", 100*l.Share)
		}
		s.add("limit", "%s", text)
	}
	if len(t.Limits) == 0 {
		s.add("limit", "none was declared or found")
	}
	if share, known := tightestShare(t); known {
		s.add("quota", "%.0f%% used, by the tightest limit", 100*share)
	}
	if t.Advice > 0 {
		s.add("advice", "the provider counts --max-tokens against its limit, and the longest answer had %d tokens; "+
			"--max-tokens %d would be up to %.1f times as fast, and without the flag Sluice chooses",
			t.Longest, t.Advice, t.Gain)
	}
}

// tightestShare leaves out caps on calls in flight, whose share is that of a moment.
func tightestShare(t job.TargetStatus) (share float64, known bool) {
	for _, l := range t.Limits {
		if l.Limit.Unit != sluice.InFlight {
			share, known = max(share, l.Share), true
		}
	}
	return share, known
}
