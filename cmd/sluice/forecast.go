package main

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/job"
)

const (
	// Packing is suggested where it would cut the time or the cost by this factor.
	worthPacking = 2
	// A dry run shows so much of a request: enough for a whole prompt, or for the first of the texts to embed.
	promptExampleBytes = 4000
	embedExampleBytes  = 300
)

// forecastSheet is what a dry run says.
func forecastSheet(p *job.Prospect, spec job.Spec) string {
	var out sheet
	out.addInput(p.Input, p.Repeat)
	for _, address := range p.Addresses {
		out.add("target", "%s", address)
	}
	out.addRows(p.Job, "")
	calls := number(p.Calls) + " to make"
	if p.Pack > 1 {
		calls += fmt.Sprintf(", of up to %s each", count(p.Pack, "row"))
	}
	out.add("calls", "%s; none was sent", calls)
	if p.Unsendable > 0 {
		lines := strings.ReplaceAll(strings.Trim(fmt.Sprint(p.Lines), "[]"), " ", ", ")
		if len(p.Lines) < p.Unsendable {
			lines += " and more"
		}
		out.add("unfit", "%s cannot be read, or would be too large for every limit or model: %s %s",
			count(p.Unsendable, "request"), placeWord(p.Input), lines)
	}
	if p.Calls == 0 {
		return out.String()
	}
	out.addExpectedTokens(&p.Forecast)
	if p.BatchAPI {
		out.addBatches(p.Batches, p.Priced)
		out.add("batches", "take up to 24 hours each, at half the price; the time below is that of live calls")
	}
	out.addExpectedTime(p)
	switch {
	case !p.Priced:
		out.add("cost", "give --price-in and --price-out, the prices of a million tokens")
	case p.MaxOutput == 0:
		out.add("cost", "about %s", money(p.Cost))
	case p.Measured:
		out.add("cost", "about %s, or %s if every answer reached its cap", money(p.Cost), money(p.MaxCost))
	default:
		out.add("cost", "about %s if every answer reached its cap", money(p.MaxCost))
	}
	if budget := spec.Budget.Amount; budget > 0 {
		out.add("budget", "%s, of which %s is spent", money(budget), money(p.Spent))
		if p.Spent+p.FirstCost > budget {
			out.add("budget", "too little for the next call, which could cost %s", money(p.FirstCost))
		}
	}
	out.addPacking(p)
	example, exampleBytes := p.Example, promptExampleBytes
	if spec.Embed != "" {
		exampleBytes = embedExampleBytes
	}
	if len(example) > exampleBytes {
		example = strings.ToValidUTF8(example[:exampleBytes], "") + "… (--json shows all)"
	}
	out.add("request", "%s", example)
	return out.String()
}

// addInput says how the job's rows come from those of the input, and which is the longest.
func (s *sheet) addInput(in job.InputStats, repeat int) {
	var steps string
	if in.Parts > 1 {
		steps += " in " + count(in.Parts, "file")
	}
	if in.Chunks > in.Rows {
		steps += ", cut into " + count(in.Chunks, "chunk")
	}
	if repeat > 1 {
		steps += fmt.Sprintf(", each asked %d times", repeat)
	}
	if steps != "" {
		s.add("input", "%s%s", count(in.Rows, "row"), steps)
	}
	if in.Longest > 0 {
		s.add("longest", "%s, at %s %d", count(in.Longest, "character"), placeWord(in), in.LongestLine)
	}
}

// placeWord says what the position of a row in the input counts.
func placeWord(in job.InputStats) string {
	if in.Files {
		return "file"
	}
	return "line"
}

func (s *sheet) addExpectedTokens(f *job.Forecast) {
	input, output := number(f.Usage.Input)+" input", number(f.Usage.Output)
	if f.Cached > 0 {
		input += fmt.Sprintf(" (%s of them cached)", number(f.Cached))
	}
	const learn = "--sample 20 would show the real length of answers"
	switch {
	case f.Usage.Output == 0:
		s.add("tokens", "about %s", input)
	case f.Measured:
		s.add("tokens", "about %s and %s output, going by the answers so far", input, output)
	case f.MaxOutput > 0:
		s.add("tokens", "about %s and up to %s output; %s", input, number(f.MaxOutput), learn)
	default:
		s.add("tokens", "about %s and, at a guess, %s output; %s", input, output, learn)
	}
}

func (s *sheet) addExpectedTime(p *job.Prospect) {
	for _, d := range p.Demands {
		of := ""
		if d.Target != p.Demands[0].Target || d.Target != p.Demands[len(p.Demands)-1].Target {
			of = " at " + d.Target
		}
		s.add("limit", "%s%s (%s): %s needed, which takes %s",
			limitText(d.Limit), of, sourcePhrases[d.Source], number(d.Total), roughly(d.Time))
	}
	switch {
	case !p.Limited:
		s.add("time", "unknown, as no rate limit is known; give --limit, or learn them with --sample 20")
	case p.Time == 0:
		s.add("time", "no known limit would hold the job back")
	default:
		s.add("time", "about %s, bound by %s", roughly(p.Time), limitText(p.Demands[0].Limit))
	}
	if len(p.Unseen) > 0 {
		s.add("unseen", "no limit is known on %s. Providers keep some out of their headers, as Groq does tokens a "+
			"day; if your plan has one, the job may take far longer, so give it with --limit", strings.Join(p.Unseen, " or "))
	}
}

// addPacking says what --pack auto would save.
func (s *sheet) addPacking(p *job.Prospect) {
	packed := p.Packed
	switch {
	case packed == nil:
		return
	case packed.Pack < 2 && p.Limited:
		s.add("packed", "would gain little under the known limits")
		return
	case packed.Pack < 2:
		s.add("packed", "would save few tokens; the time that it would save depends on the limits, which are unknown")
		return
	}
	tokens, packedTokens := p.Usage.Input+p.Usage.Output, packed.Usage.Input+packed.Usage.Output
	text := fmt.Sprintf("%s of up to %d rows, with %s tokens",
		count(packed.Calls, "call"), packed.Pack, number(packedTokens))
	gain := float64(tokens) / float64(max(packedTokens, 1))
	if p.Time > 0 {
		text += ", in about " + roughly(packed.Time)
		gain = max(gain, p.Time.Seconds()/max(packed.Time.Seconds(), 1))
	}
	if p.Priced {
		text += ", for about " + money(packed.Cost)
	}
	s.add("packed", "%s", text)
	if gain >= worthPacking {
		s.add("advice", "--pack auto would gain that; packed answers can differ, and a spot check measures by how much")
	}
}
