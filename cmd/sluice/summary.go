package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
)

// A summary is what a run says at its end.
type summary struct {
	job       batch.Status
	run       batch.Tally
	took      time.Duration
	quota     []sluice.Snapshot
	seen      *observer
	price     batch.Price
	maxTokens int    // 0 if the flag does not set the cap
	dest      string // empty if the results could not be written
}

// A sheet prints lines of a label and a value.
type sheet struct {
	strings.Builder
}

func (s *sheet) add(label, format string, args ...any) {
	fmt.Fprintf(s, "%-9s %s\n", label, strings.ReplaceAll(printable(fmt.Sprintf(format, args...)), "\n", " "))
}

func (s *sheet) addRows(job batch.Status) {
	text := fmt.Sprintf("%s: %s answered, %s skipped, %s failed, %s pending",
		number(job.Rows), number(job.Answered), number(job.Skipped), number(job.Failed), number(job.Pending))
	if job.Retrying > 0 {
		text += fmt.Sprintf(" (%s to be retried)", number(job.Retrying))
	}
	s.add("rows", "%s", text)
	if job.Duplicates > 0 {
		s.add("shared", "%s with the same request as an earlier one", count(job.Duplicates, "row"))
	}
	for _, cause := range causesByCount(job.Causes) {
		s.add("failed", "%s %s", number(job.Causes[cause]), cause)
	}
}

func (s *sheet) addAbandoned(job batch.Status) {
	if job.Abandoned > 0 {
		s.add("unsure", "%s possibly billed: sent, but timed out, cut off or in flight when a run ended", count(job.Abandoned, "call"))
	}
}

func (s *sheet) addTokens(t batch.Tally) {
	if t.InputTokens+t.OutputTokens > 0 {
		s.add("tokens", "%s input, %s output", number(t.InputTokens), number(t.OutputTokens))
	}
}

func causesByCount(causes map[string]int) []string {
	names := slices.Sorted(maps.Keys(causes))
	slices.SortStableFunc(names, func(a, b string) int { return causes[b] - causes[a] })
	return names
}

func (s summary) print(w io.Writer) {
	var out sheet
	out.addRows(s.job)
	if s.run.Sent == 0 {
		out.add("calls", "none sent")
	} else {
		out.add("calls", "%s sent in %s, %s refused (%.1f%%)", number(s.run.Sent), roughly(s.took),
			number(s.seen.refused), 100*float64(s.seen.refused)/float64(s.run.Sent))
	}
	out.addAbandoned(s.job)
	out.addTokens(s.run)
	if s.price != (batch.Price{}) {
		out.add("cost", "%s in this run, %s in all runs", money(s.run.Cost), money(s.job.Spent(s.price)))
	}
	if s.run.Sent > 0 {
		s.addQuota(&out)
	}
	if s.dest != "" {
		out.add("results", "%s", s.dest)
	}
	fmt.Fprint(w, out.String())
}

var sourcePhrases = map[sluice.Source]string{
	sluice.Declared: "declared", sluice.FromHeaders: "from headers", sluice.FromRefusal: "from a refusal", sluice.Probed: "found by probing",
}

func (s summary) addQuota(out *sheet) {
	listed := false
	for _, account := range s.quota {
		for _, l := range account.Limits {
			text := fmt.Sprintf("%s (%s)", limitText(l.Limit), sourcePhrases[l.Source])
			if l.Limit.Unit != sluice.InFlight {
				text += fmt.Sprintf(": %.0f%% used", 100*l.Share)
			}
			out.add("limit", "%s", text)
			listed = true
		}
	}
	if !listed {
		out.add("limit", "none was declared or found")
	}
	tightest, known := tightestLimit(s.quota)
	if !known {
		return
	}
	out.add("quota", "%.0f%% used, by the tightest limit", 100*tightest.Share)
	if lower, gain := s.lowerCap(tightest); gain >= 1.2 {
		out.add("advice", "the provider counts --max-tokens %d against its limit, and the longest answer had %d tokens; --max-tokens %d would be up to %.1f times as fast",
			s.maxTokens, s.seen.longest, lower, gain)
	}
}

// tightestLimit leaves out caps on calls in flight, whose share is that of a moment.
func tightestLimit(quota []sluice.Snapshot) (tightest sluice.LimitStatus, known bool) {
	for _, account := range quota {
		for _, l := range account.Limits {
			if l.Limit.Unit != sluice.InFlight && (!known || l.Share > tightest.Share) {
				tightest, known = l, true
			}
		}
	}
	return tightest, known
}

// lowerCap returns a cap that leaves room above the longest answer, and by what
// factor it would raise the rate that the tightest limit allows.
func (s summary) lowerCap(tightest sluice.LimitStatus) (lower int, gain float64) {
	const step = 16
	// A short job can leave much of a limit unused while it sits out a refusal.
	binds := tightest.Share >= 0.5 || tightest.Remaining < tightest.Limit.N/10
	if !binds || s.maxTokens == 0 || s.run.Answers == 0 || s.seen.longest == 0 {
		return 0, 1
	}
	lower = (s.seen.longest*5/4/step + 1) * step
	for _, account := range s.quota {
		for _, model := range account.Models {
			if tightest.Limit.Model == "" || tightest.Limit.Model == model.Name {
				usage := sluice.Usage{Input: s.run.InputTokens / s.run.Answers, Output: s.run.OutputTokens / s.run.Answers}
				now, then := charge(tightest.Limit.Unit, model.Charging, usage, s.maxTokens), charge(tightest.Limit.Unit, model.Charging, usage, lower)
				gain = max(gain, float64(now)/float64(max(then, 1)))
			}
		}
	}
	return lower, gain
}

// charge returns what a call takes from a limit for good.
func charge(unit sluice.Unit, c sluice.Charging, usage sluice.Usage, outputCap int) int {
	if c.Kept && c.Basis != sluice.PromptOnly && outputCap > 0 {
		usage.Output = outputCap
	}
	switch {
	case unit == sluice.Tokens && c.Kept && c.Basis == sluice.PromptOrCap:
		return max(usage.Input, usage.Output)
	case unit == sluice.InputTokens, unit == sluice.Tokens && c.Kept && c.Basis == sluice.PromptOnly:
		return usage.Input
	case unit == sluice.Tokens:
		return usage.Input + usage.Output
	case unit == sluice.OutputTokens:
		return usage.Output
	}
	return 1
}

// limitText is a limit as providers state it: a bucket that holds one period's
// worth needs no word about its burst.
func limitText(l sluice.Limit) string {
	if l.Burst == l.N {
		l.Burst = 0
	}
	return l.String()
}

func number(n int) string { return humanize.Comma(int64(n)) }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

func money(amount float64) string {
	if amount < 1 {
		return fmt.Sprintf("%.4f", amount)
	}
	return fmt.Sprintf("%.2f", amount)
}

// roughly gives a duration no more digits than a person wants.
func roughly(d time.Duration) string {
	switch {
	case d >= 48*time.Hour:
		return fmt.Sprintf("%.1f days", d.Hours()/24)
	case d >= time.Hour:
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	case d >= time.Minute:
		return d.Round(time.Second).String()
	}
	return fmt.Sprintf("%.1fs", d.Seconds())
}
