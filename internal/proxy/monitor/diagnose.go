package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/send"
)

const (
	// longHold is longer than any per-minute limit holds a call. Beyond it, calls are blocked and not just paced.
	longHold = 90 * time.Second
	// slowestRefusal is the time after which a call in flight has surely been accepted.
	slowestRefusal = 3 * time.Second
	// namedWaits is how many of the things that calls wait for are named.
	namedWaits = 3

	calmHeadline      = "Nothing is wrong"
	hangHeadline      = "The provider hangs"
	reloadHeadline    = "The reload failed"
	storeDownHeadline = "The store cannot be reached"
)

// A level says how much attention something needs.
type level uint8

const (
	levelIdle    level = iota // Nothing has happened lately.
	levelOK                   // Calls are answered.
	levelWaiting              // Calls wait their turn, as they are meant to.
	levelWarning              // Some calls come to harm.
	levelError                // Most calls fail, or are blocked for long.
)

func (l level) MarshalText() ([]byte, error) {
	return []byte([...]string{"idle", "ok", "waiting", "warning", "error"}[l]), nil
}

// A finding is one answer to the question "is anything wrong, and why?".
type finding struct {
	Level    level  `json:"level"`
	Headline string `json:"headline"`
	Sentence string `json:"sentence"`
	// Account is empty for the proxy itself. Alike counts the other series that have the same finding.
	Account string `json:"account,omitempty"`
	Model   string `json:"model,omitempty"`
	Alike   int    `json:"alike,omitempty"`
	// harmed counts the calls that it concerns now.
	harmed int
}

// rank puts trouble first, and of that what harms most calls. Ties keep their order.
func rank(findings []finding) []finding {
	slices.SortStableFunc(findings, func(a, b finding) int {
		trouble := cmp.Compare(min(b.Level, levelWarning), min(a.Level, levelWarning))
		return cmp.Or(trouble, cmp.Compare(b.harmed, a.harmed))
	})
	return findings
}

// merge makes one finding of those that have the same headline, since one outage meets many keys and models.
func merge(findings []finding) []finding {
	merged := []finding{}
	for _, f := range rank(findings) {
		i := slices.IndexFunc(merged, func(first finding) bool { return first.Headline == f.Headline })
		if i < 0 {
			merged = append(merged, f)
			continue
		}
		merged[i].harmed += f.harmed
		merged[i].Level = max(merged[i].Level, f.Level)
		merged[i].Alike++
	}
	return rank(merged)
}

// diagnose returns the most important thing to say of a series. Whatever holds calls up also counts those that were
// lost in the queue, so that a cause ranks above its effect.
func diagnose(e evidence) finding {
	lost := 0
	for _, f := range e.Failures {
		if f.result == Unsent || f.cause == send.CauseHungUp {
			lost += f.calls
		}
	}
	return rank(slices.Concat(e.hangFindings(lost), e.waitFindings(lost), e.failureFindings(lost), e.calm()))[0]
}

// failureFindings tells of recent errors, and of an older one for which the limiter still holds calls back.
func (e evidence) failureFindings(lost int) (findings []finding) {
	hold := e.hold()
	// A refused call is sent again, so refusals do no harm while the provider works on other calls, or while a limit
	// that it has stated explains them.
	working := e.sinceAnswer < recently || e.atWork > slowestRefusal
	explained := hold.Limit.N > 0 && hold.Source != sluice.Probed && e.sinceAnswer < longHold
	heldUp := e.Waiting+lost > 0 && (hold.Cause != sluice.AtLimit || hold.Source == sluice.Probed)
	for _, f := range e.Failures {
		harmless := f.result == Throttled && (!f.lastWord || working || explained)
		holdsUp := heldUp && f.lastWord && f.result != Rejected
		if harmless || f.calls == 0 && !holdsUp {
			continue
		}
		headline, noun, verb := f.words()
		sentence := fmt.Sprintf("%s %s: %s", english.Plural(max(1, f.calls), noun, ""), verb, f.Message)
		found := finding{Level: levelWarning, Headline: headline, Sentence: endSentence(sentence), harmed: f.calls}
		if f.Ago >= recently {
			found.Sentence += " That was " + spell(f.Ago) + " ago."
			found.harmed = 0
		}
		if holdsUp {
			found.harmed = max(1, found.harmed) + e.Waiting + lost
		}
		if holdsUp && len(e.waits) > 0 {
			found.Sentence += " " + waitSentence(e.waits[0])
		}
		// Refusals for less than longHold may be no more than the end of a minute's quota.
		if max(found.harmed, f.calls) >= e.answered && (f.result != Throttled || e.sinceAnswer >= longHold) {
			found.Level = levelError
		}
		findings = append(findings, found)
	}
	return findings
}

// hangFindings gives only a warning, since a call that is overdue may still be answered.
func (e evidence) hangFindings(lost int) []finding {
	if e.hanging == 0 {
		return nil
	}
	usual := "It has not answered any yet."
	if e.slowest > 0 {
		usual = "Recent answers took at most " + spell(max(e.slowest, time.Second)) + "."
	}
	sentence := fmt.Sprintf("It has been silent on %s for up to %s. %s",
		english.Plural(e.hanging, "call", ""), spell(e.longestSilence), usual)
	found := finding{Level: levelWarning, Headline: hangHeadline, Sentence: sentence, harmed: e.hanging}
	if e.sinceAnswer >= recently { // The calls behind these get nowhere either.
		found.harmed += e.Waiting + lost
	}
	return []finding{found}
}

// waitFindings tells of the calls that wait or, if none does, of what a new one would meet.
func (e evidence) waitFindings(lost int) (findings []finding) {
	var turns []string
	for _, w := range e.waits {
		found := finding{Level: levelError, Sentence: waitSentence(w), harmed: w.Waiting + lost}
		switch {
		case w.Hold.Cause == sluice.StoreDown:
			found.Headline = storeDownHeadline
		case blocks(w.Hold) && !e.movedOn:
			found.Headline = "Calls are blocked"
		case w.OldestWait >= longHold && !w.Hold.Limit.PerUser:
			found.Level, found.Headline = levelWarning, "The queue is long"
			found.Sentence += " The oldest has waited " + spell(w.OldestWait) + "."
		default:
			turns = append(turns, found.Sentence)
			continue
		}
		findings = append(findings, found)
	}
	if turns == nil {
		return findings
	}
	sentence := strings.Join(turns[:min(len(turns), namedWaits)], " ")
	return append(findings, finding{Level: levelWaiting, Headline: calmHeadline, Sentence: sentence, harmed: e.Waiting})
}

// blocks reports whether a hold stops everyone's calls for long. One user at their own limit stops nobody else.
func blocks(h sluice.Hold) bool { return h.Wait >= longHold && !h.Limit.PerUser }

func (e evidence) calm() []finding {
	found := finding{Level: levelOK, Headline: calmHeadline, Sentence: "Nothing holds calls back."}
	switch {
	case e.usedElsewhere:
		found.Sentence = "Another process is calling it. Nothing waits in this proxy."
	case e.idle >= recently && slices.ContainsFunc(e.Failures, func(f failure) bool { return f.lastWord }):
		found.Level, found.Sentence = levelIdle, "Its last call failed, "+spell(e.idle)+" ago."
	case e.idle >= idleAfter:
		found.Level, found.Sentence = levelIdle, "No call for "+spell(e.idle)+"."
	}
	return []finding{found}
}
