package provider

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice"
)

const (
	maxReadings = 8
	// justPassed is how long ago a reset time may be and still be meant.
	justPassed = 10 * time.Second
)

// A family is a set of headers that describe one limit.
type family struct {
	limit, remaining, reset string
	period                  string // the header in which Azure may state the period
	unit                    sluice.Unit
	per                     time.Duration // zero if the names do not state it
	style                   style
}

// A style says how a family's headers are to be understood.
type style uint8

const (
	openAIStyle    style = iota // reset has units; Azure's bare integers may be seconds or milliseconds
	anthropicStyle              // reset is an instant, too coarse to use; tokens are rounded
	namedStyle                  // the names may state the period; reset is in seconds
	plainStyle                  // a window; reset is seconds from now or an epoch time
	epochStyle                  // reset is an epoch time, and the period is most likely a minute
)

// families is tried for every provider, since gateways and mocks copy these headers.
var families = func() []family {
	var all []family
	add := func(pattern string, unit sluice.Unit, per time.Duration, s style) {
		name := func(field string) string { return http.CanonicalHeaderKey(fmt.Sprintf(pattern, field)) }
		all = append(all, family{name("limit"), name("remaining"), name("reset"), name("renewalperiod"), unit, per, s})
	}
	add("x-ratelimit-%s-requests", sluice.Requests, 0, openAIStyle)
	add("x-ratelimit-%s-tokens", sluice.Tokens, 0, openAIStyle)
	add("x-ratelimit-%s-project-tokens", sluice.Tokens, 0, openAIStyle)
	add("anthropic-ratelimit-requests-%s", sluice.Requests, 0, anthropicStyle)
	add("anthropic-ratelimit-input-tokens-%s", sluice.InputTokens, 0, anthropicStyle)
	add("anthropic-ratelimit-output-tokens-%s", sluice.OutputTokens, 0, anthropicStyle)
	add("anthropic-ratelimit-tokens-%s", sluice.Tokens, 0, anthropicStyle)
	for _, period := range []string{"minute", "hour", "day"} {
		add("x-ratelimit-%s-requests-"+period, sluice.Requests, periods[period], namedStyle)
		add("x-ratelimit-%s-tokens-"+period, sluice.Tokens, periods[period], namedStyle)
	}
	add("x-ratelimit-%s-req-minute", sluice.Requests, time.Minute, namedStyle)
	add("x-ratelimit-%s-req-10-second", sluice.Requests, 10*time.Second, namedStyle)
	add("x-ratelimit-%s-tokens-month", sluice.Tokens, periods["month"], namedStyle)
	// Fireworks has described these as limits for a second and for a minute, so their period is a guess.
	add("x-ratelimit-%s-tokens-prompt", sluice.InputTokens, 0, namedStyle)
	add("x-ratelimit-%s-tokens-cache-adjusted-prompt", sluice.InputTokens, 0, namedStyle)
	add("x-ratelimit-%s-tokens-generated", sluice.OutputTokens, 0, namedStyle)
	add("x-upstage-ratelimit-%s-requests", sluice.Requests, 0, epochStyle)
	add("x-upstage-ratelimit-%s-tokens", sluice.Tokens, 0, epochStyle)
	for _, owner := range []string{"api_key", "model_per_key", "user", "team"} { // These are LiteLLM's.
		add("x-ratelimit-"+owner+"-%s-requests", sluice.Requests, time.Minute, namedStyle)
		add("x-ratelimit-"+owner+"-%s-tokens", sluice.Tokens, time.Minute, namedStyle)
		add("x-ratelimit-"+owner+"-%s-max_parallel_requests", sluice.InFlight, 0, namedStyle)
	}
	add("x-ratelimit-%s", sluice.Requests, 0, plainStyle)
	add("x-rate-limit-%s", sluice.Requests, 0, plainStyle)
	add("x-tokenlimit-%s", sluice.Tokens, 0, plainStyle)
	return all
}()

var periods = map[string]time.Duration{
	"sec": time.Second, "second": time.Second, "min": time.Minute, "minute": time.Minute,
	"hour": time.Hour, "day": day, "month": 30 * day,
}

// Headers that only one provider sends.
const (
	mistralRequests = "X-Ratelimit-Limit-Req-Minute"
	togetherTokens  = "X-Tokenlimit-Limit"
	liteLLMModel    = "X-Litellm-Model-Group"
	// LiteLLM repeats under this prefix the headers that it passes on from a provider.
	liteLLMPassedOn = "Llm_provider-"
)

// readings returns what the headers say about limits.
func (p *Provider) readings(h http.Header, now time.Time) []sluice.Reading {
	var all []sluice.Reading
	for i := range families {
		f := &families[i]
		if first(h, f.limit) == "" {
			continue
		}
		// Anthropic's plain tokens only repeat its input and output limits.
		if f.style == anthropicStyle && f.unit == sluice.Tokens && slices.ContainsFunc(all, countsTokens) {
			continue
		}
		if r, ok := p.readFamily(f, h, now); ok {
			all = include(all, r)
		}
	}
	for _, r := range ietfReadings(h, now) {
		all = include(all, r)
	}
	return all
}

func countsTokens(r sluice.Reading) bool {
	return r.Unit == sluice.InputTokens || r.Unit == sluice.OutputTokens
}

// include adds r to all. Of two limits with one unit and period, such as an
// organisation's and a project's, it keeps the smaller.
func include(all []sluice.Reading, r sluice.Reading) []sluice.Reading {
	for i, old := range all {
		switch {
		case old.Unit != r.Unit:
		case old.N == r.N && old.Assumed && !r.Assumed && old.Used == r.Used: // one limit in two dialects
			all[i] = r
			return all
		case old.Per == r.Per && old.Assumed == r.Assumed:
			if r.N < old.N {
				all[i] = r
			}
			return all
		}
	}
	if len(all) == maxReadings {
		return all
	}
	if all == nil {
		all = make([]sluice.Reading, 0, 3)
	}
	return append(all, r)
}

func (p *Provider) readFamily(f *family, h http.Header, now time.Time) (sluice.Reading, bool) {
	r := sluice.Reading{Unit: f.unit, Per: f.per}
	guess := time.Minute
	var reset delay
	switch text := first(h, f.reset); f.style {
	case openAIStyle:
		if d := durationDelay(text); d.d <= 2*day { // these limits are for a day at most
			reset = d
		}
		if stated := span(first(h, f.period), time.Second); stated >= time.Second {
			r.Per = stated
		}
		if f.unit == sluice.Requests {
			guess = cmp.Or(p.requestsPer, guess)
		}
		if text == "" && first(h, liteLLMModel) != "" && first(h, liteLLMPassedOn+f.limit) == "" {
			r.Per, reset = time.Minute, restOfMinute(h, now)
		}
	case anthropicStyle:
		if f.unit != sluice.Requests {
			r.Rounding = 500
		}
	case namedStyle:
		reset = secondsDelay(text)
	case epochStyle:
		reset = plainReset(text, h, now)
	case plainStyle:
		reset = plainReset(text, h, now)
		epoch := number(text)
		switch {
		case p.plainPer != 0:
			guess = p.plainPer
		case first(h, togetherTokens) != "":
			guess = time.Second
		case reset.d == 0 && math.Abs(epoch-float64(now.Unix())) < justPassed.Seconds():
			// A short period has ended while the reply was on its way, or its end was rounded down.
			reset = delay{time.Millisecond, time.Second}
		case epoch >= epochSeconds && epoch < epochMillis: // as GitHub writes it
			guess = time.Hour
		}
	}
	if r.Per == 0 && r.Unit != sluice.InFlight {
		r.Per, r.Assumed = guess, true
	}
	return complete(r, first(h, f.limit), first(h, f.remaining), reset)
}

// complete fills in a reading's figures, and reports whether they make sense.
func complete(r sluice.Reading, limit, remaining string, reset delay) (sluice.Reading, bool) {
	r.N, r.Used = amount(limit), -1
	if r.N < 1 {
		return r, false
	}
	if remaining != "" {
		left := amount(remaining)
		if left < 0 || left-r.Rounding > r.N {
			return r, false
		}
		r.Used = max(r.N-left, 0)
	}
	if canReset(r, reset.d) {
		r.Reset, r.Resolution = reset.d, reset.resolution
	}
	return r, true
}

// canReset reports whether r's limit could take d to become free. A bucket in
// debt takes more than one period.
func canReset(r sluice.Reading, d time.Duration) bool { return r.Assumed || d <= 2*r.Per+time.Second }

// Only its size tells a count of seconds from an epoch time.
const (
	epochSeconds = 1e8
	epochMillis  = 1e11
)

func plainReset(text string, h http.Header, now time.Time) delay {
	ms := number(text)
	switch {
	case ms < epochSeconds:
		return secondsDelay(text)
	case ms < epochMillis:
		ms *= 1000
	case ms > 1000*epochMillis:
		return delay{}
	}
	return until(time.UnixMilli(int64(ms)), h, now)
}

// serverTime returns the present on the server's clock. The Date header is
// coarse, so it stands in for now only if the two clocks plainly differ.
func serverTime(h http.Header, now time.Time) time.Time {
	date, err := http.ParseTime(first(h, "Date"))
	if err == nil && now.Sub(date).Abs() > 2*time.Second {
		return date
	}
	return now
}

// until returns the time to an instant on the server's clock.
func until(t time.Time, h http.Header, now time.Time) delay {
	return plausible(t.Sub(serverTime(h, now)), time.Second)
}

// restOfMinute returns the time until the server's clock begins a new minute.
func restOfMinute(h http.Header, now time.Time) delay {
	return until(serverTime(h, now).Truncate(time.Minute).Add(time.Minute), h, now)
}

// retryAfter returns the wait that the headers ask for.
func retryAfter(h http.Header, now time.Time) delay {
	if d := span(first(h, "Retry-After-Ms"), time.Millisecond); d > 0 {
		return delay{d, time.Millisecond}
	}
	text := first(h, "Retry-After")
	if t, err := http.ParseTime(text); err == nil {
		return until(t, h, now)
	}
	if text == "" {
		requests := plainReset(first(h, "X-Upstage-Ratelimit-Retry-After-Requests"), h, now)
		tokens := plainReset(first(h, "X-Upstage-Ratelimit-Retry-After-Tokens"), h, now)
		return plausible(max(requests.d, tokens.d), time.Second)
	}
	return secondsDelay(text)
}

// exhaustedFor returns the time until every window that is spent has begun
// again. Other resets are of no use here: a bucket has room long before it is full.
func exhaustedFor(h http.Header, now time.Time) time.Duration {
	windows := ietfStates(h)
	for _, f := range families {
		if f.style == plainStyle {
			w := quota{limit: first(h, f.limit), remaining: first(h, f.remaining), reset: first(h, f.reset)}
			windows = append(windows, w)
		}
	}
	var wait time.Duration
	for _, w := range windows {
		if w.remaining == "0" && (w.limit == "" || amount(w.limit) > 0) {
			wait = max(wait, plainReset(w.reset, h, now).d)
		}
	}
	return wait
}
