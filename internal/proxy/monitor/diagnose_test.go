package monitor

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/send"
)

const sec = time.Second

var (
	serverError = errorKey{Failed, 500, "server-error"}
	badKey      = errorKey{Rejected, 401, "bad-key"}
	rateLimit   = errorKey{Throttled, 429, "rate-limit"}
	broken      = errorKey{Failed, 200, send.CauseBrokenStream}
	late        = errorKey{Unsent, 429, "deadline"}

	pause     = sluice.Hold{Cause: sluice.Paused, Wait: 20 * sec}
	stated    = sluice.Hold{Cause: sluice.Paused, Limit: perMinute.Limit, Source: sluice.FromRefusal, Wait: 40 * sec}
	perMinute = sluice.Hold{Cause: sluice.AtLimit, Limit: sluice.Limit{N: 5, Per: time.Minute}, Wait: 40 * sec}
	perDay    = sluice.Hold{Cause: sluice.AtLimit, Limit: sluice.Limit{N: 5, Per: 24 * time.Hour}, Wait: time.Hour}
	perUser   = sluice.Hold{
		Cause: sluice.AtLimit, Limit: sluice.Limit{N: 1, Per: time.Hour, PerUser: true}, Wait: time.Hour,
	}
)

// answers is the evidence of a provider whose last answer, one of so many recent ones, came some time ago.
func answers(n int, ago time.Duration) evidence {
	return evidence{answered: n, sinceAnswer: ago}
}

// failed adds a failure that has harmed so many recent calls. The latest is added first.
func (e evidence) failed(kind errorKey, calls int, ago time.Duration) evidence {
	superseded := slices.ContainsFunc(e.Failures, func(f failure) bool { return f.lastWord })
	lastWord := ago <= e.sinceAnswer && kind != late && !superseded
	f := failure{errorKey: kind, Ago: ago, Message: "Its words", calls: calls, lastWord: lastWord}
	e.Failures = append(e.Failures, f)
	return e
}

func (e evidence) wait(hold sluice.Hold, calls int, oldest time.Duration) evidence {
	e.waits = append(e.waits, sluice.WaitStatus{Hold: hold, Waiting: calls, OldestWait: oldest})
	e.Waiting += calls
	return e
}

func (e evidence) with(change func(*evidence)) evidence {
	change(&e)
	return e
}

func TestDiagnosis(t *testing.T) {
	healthy, unanswered := answers(20, 0), answers(0, time.Hour)
	othersAnswered := unanswered.with(func(e *evidence) { e.answered, e.movedOn = 20, true })
	hanging := unanswered.with(func(e *evidence) { e.hanging, e.longestSilence, e.slowest = 4, 30*sec, 2*sec })
	spent := func(e *evidence) { e.meet(perDay) }
	for _, tt := range []struct {
		name  string
		given evidence
		level level
		words string
	}{
		{"answers", healthy, levelOK, "Nothing is wrong"},
		{"no calls", unanswered.with(func(e *evidence) { e.idle = time.Hour }), levelIdle, "No call for 1 h."},

		{"a few failures", healthy.failed(serverError, 2, sec), levelWarning, "is failing: 2 calls got 500: Its words."},
		{"mostly failures", healthy.failed(serverError, 30, sec), levelError, "is failing"},
		{"failures that are over", healthy.failed(serverError, 0, 11*sec), levelOK, "Nothing is wrong"},
		{"silence is no recovery", unanswered.failed(badKey, 1, 60*sec), levelError, "That was 60 s ago."},
		{"another key works now", othersAnswered.failed(badKey, 0, 11*sec), levelOK, "Nothing is wrong"},
		{"the larger failure leads", healthy.failed(badKey, 1, 0).failed(broken, 9, sec), levelWarning, "9 streams broke"},

		{"refusals among answers", healthy.failed(rateLimit, 40, 0), levelOK, "Nothing is wrong"},
		{
			"refusals while slow calls are at work",
			unanswered.failed(rateLimit, 9, sec).with(func(e *evidence) { e.atWork = 20 * sec }), levelOK, "Nothing is wrong",
		},
		{"only refusals", unanswered.failed(rateLimit, 1, sec), levelError, "refuses calls"},
		{"refusals within a minute of answers", answers(0, 20*sec).failed(rateLimit, 1, sec), levelWarning, "refuses calls"},
		{
			"a stated limit explains them", answers(0, 20*sec).failed(rateLimit, 1, sec).wait(stated, 9, sec),
			levelWaiting, "9 calls are waiting for the provider's limit of 5 requests/m",
		},
		{
			"the calls behind a refusal count", othersAnswered.failed(rateLimit, 0, 40*sec).wait(pause, 30, sec),
			levelError, "30 calls are waiting for the provider to take calls again",
		},
		{
			"a cause leads its effect", unanswered.failed(late, 50, 0).failed(rateLimit, 0, 15*sec),
			levelError, "refuses calls",
		},
		{
			"a declared limit keeps no failure alive", othersAnswered.failed(serverError, 0, 30*sec).wait(perMinute, 9, sec),
			levelWaiting, "9 calls are waiting for the limit of 5 requests/m; the next goes in 40 s.",
		},

		{"a hang", hanging, levelWarning, "silent on 4 calls for up to 30 s. Recent answers took at most 2 s."},
		{"a hang leads an older failure", hanging.failed(serverError, 9, 30*sec), levelWarning, "hangs"},
		{"a hang leads its queue", hanging.wait(perMinute, 50, 100*sec), levelWarning, "hangs"},

		{"a long queue", healthy.wait(perMinute, 50, 100*sec), levelWarning, "The oldest has waited 100 s."},
		{"a user at their own limit", healthy.wait(perUser, 50, time.Hour), levelWaiting, "Nothing is wrong"},
		{"a spent limit", answers(0, time.Minute).with(spent), levelError, "there is room again in 1 h."},
		{"a spent limit that its callers have left", othersAnswered.with(spent), levelWaiting, "A new call would wait"},
		{"no store", healthy.wait(sluice.Hold{Cause: sluice.StoreDown}, 1, sec), levelError, "store cannot be reached"},
		{"calls that run out of time", healthy.failed(late, 3, sec), levelWarning, "turns calls away: 3 calls got 429 from"},
	} {
		got := diagnose(tt.given)
		if got.Level != tt.level || !strings.Contains(got.Headline+": "+got.Sentence, tt.words) {
			t.Errorf("%s: got %+v", tt.name, got)
		}
	}
}

func TestOneTroubleOfManyModelsCountsTogether(t *testing.T) {
	got := merge([]finding{
		{Level: levelWaiting, Headline: "calm", harmed: 900},
		{Level: levelError, Headline: "typo", harmed: 5},
		{Level: levelWarning, Headline: "outage", Model: "a", harmed: 3},
		{Level: levelError, Headline: "outage", Model: "b", harmed: 4},
	})
	want := finding{Level: levelError, Headline: "outage", Model: "b", Alike: 1, harmed: 7}
	if len(got) != 3 || got[0] != want || got[1].Headline != "typo" {
		t.Errorf("got %+v", got)
	}
}
