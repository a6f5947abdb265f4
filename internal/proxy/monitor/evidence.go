package monitor

import (
	"slices"
	"strings"
	"time"
)

const (
	// recently is how long a call is news.
	recently = tallySlots * time.Second
	// A call hangs once the provider has been silent for patienceFactor times its slowest recent answer, and for at
	// least leastPatience. Until there has been an answer, it gets firstPatience.
	patienceFactor = 3
	leastPatience  = 10 * time.Second
	firstPatience  = 30 * time.Second
	// stuckNews is how long a call counts as hanging if later ones have had replies. Calls that a past hang has left
	// behind say nothing about now, while a provider that loses some of its calls keeps making news.
	stuckNews = 4 * time.Second
)

// Evidence is all that the diagnosis of a series goes by. Times are counted back from now.
type evidence struct {
	load
	Failures       []failure     `json:"errors,omitempty"`
	OldestInFlight time.Duration `json:"oldest_in_flight_ns"`
	// answered counts the provider's recent answers, for any key and model.
	answered          int
	sinceAnswer, idle time.Duration
	// movedOn says that the provider has gone on answering other keys or models since the series' last call.
	movedOn bool

	// hanging counts the calls in flight that are overdue, and slowest is what they are measured by, or zero.
	hanging                 int
	longestSilence, slowest time.Duration
	// atWork is the age of the oldest call in flight that is not overdue.
	atWork time.Duration
}

// A failure is a kind of error that the series has had.
type failure struct {
	errorKey
	Title   string        `json:"title"`
	Count   int           `json:"count"` // since the series began
	Ago     time.Duration `json:"ago_ns"`
	Message string        `json:"message"`
	calls   int           // that it has harmed recently
	// lastWord says that it is how the newest attempt ended.
	lastWord bool
}

func (s *series) evidence(now time.Time) evidence {
	end := now
	if h := s.host; !h.lastHarm.Before(h.lastAnswer) && now.Sub(h.lastHarm) < charted {
		end = h.lastHarm // A lull is no recovery, so the calls before it stay recent.
	}
	e := evidence{
		load: s.load, answered: s.host.answers.sum(end.Unix()), sinceAnswer: now.Sub(s.lastAnswer), idle: s.idleFor(now),
		movedOn: len(s.open) == 0 && s.host.lastAnswer.Sub(s.lastUsed) >= recently, slowest: s.latency.slowest,
	}
	for key, c := range s.errors {
		_, _, verb := key.words()
		e.Failures = append(e.Failures, failure{
			errorKey: key, Title: strings.TrimSuffix(verb+" · "+key.cause, " · "), Count: c.count, Ago: now.Sub(c.last),
			Message: c.message, calls: c.harmed.sum(end.Unix()), lastWord: c == s.lastWord,
		})
	}
	slices.SortFunc(e.Failures, func(a, b failure) int { return strings.Compare(a.Title, b.Title) })

	patience := max(leastPatience, patienceFactor*e.slowest)
	if s.latency.slowestAt.IsZero() {
		patience = firstPatience
	}
	for c := range s.inFlight {
		e.OldestInFlight = max(e.OldestInFlight, now.Sub(c.sentAt))
		switch silence := c.silence(now); {
		case silence < patience:
			e.atWork = max(e.atWork, now.Sub(c.sentAt))
		case silence < patience+stuckNews || !s.latency.repliedTo.After(now.Add(-silence)):
			e.hanging++
			e.longestSilence = max(e.longestSilence, silence)
		}
	}
	return e
}
