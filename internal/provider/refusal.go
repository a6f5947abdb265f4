package provider

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice"
)

// Providers state their limits only in prose.
var (
	// "tokens per min (TPM)", "30,000 input tokens per minute", "free-models-per-day"
	dimensionText = regexp.MustCompile(`(?i)(?:(\d[\d,]*) )?(input tokens|output tokens|tokens|requests|free-models)` +
		`[ -]per[ -](sec(?:ond)?|min(?:ute)?|hour|day|month)\b`)
	figuresText = regexp.MustCompile(`Limit (\d+)(?:, Used (\d+))?, Requested ~?(\d+)`)
	noQuotaText = regexp.MustCompile(`\blimit: 0(?:[^.\d]|\.\D|\.?$)`)
	// "try again in 1m26.4s", "retry after 6 seconds"
	delayText = regexp.MustCompile(`(?i)(?:try again|retry) (?:in|after) ` +
		`(?:((?:\d[\d.]*(?:ms|µs|h|m|s))+)\b|(\d[\d.]*) ?sec)`)
	// LiteLLM words the limits of a key and those of a model differently.
	liteLLMKeyText   = regexp.MustCompile(`Limit type: (\w+)\. Current limit: (\d+), Remaining: (\d+)`)
	liteLLMModelText = regexp.MustCompile(`(?i)\b([rt]pm) limit=(\d+)[,.] current usage=(\d+)`)
)

var units = map[string]sluice.Unit{
	"requests": sluice.Requests, "free-models": sluice.Requests,
	"tokens": sluice.Tokens, "input tokens": sluice.InputTokens, "output tokens": sluice.OutputTokens,
	"rpm": sluice.Requests, "tpm": sluice.Tokens, "max_parallel_requests": sluice.InFlight,
}

// A claim is what the body of a refusal says about one limit. N is -1 if it gives no size.
type claim struct {
	sluice.Reading
	requested int
}

// readRefusal adds to r the limits that a refusal names, and the wait that it asks for.
func (c Call) readRefusal(r *Reply, f fault, now time.Time) {
	if said, ok := f.liteLLMClaim(now); ok {
		// Its Retry-After is always the whole period, even when a slot is free a moment later.
		if said.Unit == sluice.InFlight {
			r.Class, r.Cause = Overloaded, CauseOverloaded
		}
		said.Refusing = r.Class == RateLimited
		r.Readings, r.RetryAfter = merge(r.Readings, said), said.Wait
		return
	}
	echoed := f.echoedHeader()
	if len(r.Readings) == 0 {
		r.Readings = c.Provider.readings(echoed, now)
	}
	claims := f.violations(now)
	if len(claims) == 0 {
		claims = f.proseClaim()
	}
	switch {
	case slices.ContainsFunc(claims, func(cl claim) bool { return cl.N == 0 }),
		noQuotaText.MatchString(f.message), first(f.header, mistralRequests) == "0":
		r.Class, r.Cause = BadAccount, CauseNoQuota
		return
	case slices.ContainsFunc(claims, func(cl claim) bool { return cl.N > 0 && cl.requested > cl.N }):
		r.Class, r.Cause = BadCall, CauseTooLarge
	case r.Class == Overloaded && len(claims) > 0: // a named limit outweighs a stray word
		r.Class, r.Cause = RateLimited, CauseRateLimit
	}

	var wait delay
	if r.Class != BadCall {
		inHeader, inBody := retryAfter(f.header, now), f.delay()
		r.RetryAfter, wait = max(inHeader.d, inBody.d), cmp.Or(inBody, inHeader)
	}
	for _, cl := range claims {
		cl.Refusing = r.Class == RateLimited
		if cl.Wait == 0 {
			cl.Wait, cl.Resolution = min(wait.d, maxRetryAfter), wait.resolution
		}
		r.RetryAfter = max(r.RetryAfter, cl.Wait)
		r.Readings = merge(r.Readings, cl.Reading)
	}
	if r.Class == RateLimited && r.RetryAfter == 0 {
		r.RetryAfter = max(exhaustedFor(f.header, now), exhaustedFor(echoed, now))
	}
}

// merge adds what a refusal says of a limit to the readings of its headers.
func merge(all []sluice.Reading, said sluice.Reading) []sluice.Reading {
	i := slices.IndexFunc(all, func(r sluice.Reading) bool { return sameLimit(r, said) })
	if i < 0 {
		if said.N < 1 {
			return all
		}
		return append(all[:min(len(all), maxReadings-1)], said)
	}
	r := &all[i]
	if !said.Assumed {
		r.Per, r.Assumed = said.Per, false
	}
	if said.Used >= 0 {
		r.Used, r.Rounding = said.Used, 0
	}
	r.Refusing, r.Wait, r.Resolution = said.Refusing, said.Wait, max(r.Resolution, said.Resolution)
	return all
}

func sameLimit(r, said sluice.Reading) bool {
	switch {
	case r.Unit != said.Unit || said.N > 0 && said.N != r.N:
		return false
	case r.Per == said.Per || said.Assumed:
		return true
	}
	// The header's period was a guess. Without a size to go by, it must at least be spent.
	return r.Assumed && canReset(said, r.Reset) && (said.N > 0 || r.Used >= r.N)
}

// proseClaim reads the limit that a message names, if any.
func (f fault) proseClaim() []claim {
	cl := claim{Reading: sluice.Reading{N: -1, Used: -1}}
	dimension, figures := dimensionText.FindStringSubmatch(f.message), figuresText.FindStringSubmatch(f.message)
	unit, typed := units[f.object.Get("type").Str]
	switch {
	case dimension != nil:
		cl.N = amount(strings.ReplaceAll(dimension[1], ",", ""))
		cl.Unit, cl.Per = units[strings.ToLower(dimension[2])], periods[strings.ToLower(dimension[3])]
	case figures != nil && typed && strings.Contains(f.message, "on : "): // the dimension was left blank
		cl.Unit, cl.Per, cl.Assumed = unit, time.Minute, true
	}
	if cl.Per == 0 {
		return nil
	}
	if figures != nil {
		cl.N, cl.Used, cl.requested = amount(figures[1]), amount(figures[2]), amount(figures[3])
	}
	return []claim{cl}
}

// liteLLMClaim reads the limit that LiteLLM's proxy names. Those of a model run over the minutes of its clock.
func (f fault) liteLLMClaim(now time.Time) (sluice.Reading, bool) {
	r := sluice.Reading{Per: time.Minute}
	key, model := liteLLMKeyText.FindStringSubmatch(f.message), liteLLMModelText.FindStringSubmatch(f.message)
	known := false
	switch {
	case key != nil:
		r.Unit, known = units[key[1]]
		r.N = amount(key[2])
		r.Used = max(r.N-amount(key[3]), 0)
	case model != nil:
		r.Unit, known = units[strings.ToLower(model[1])]
		r.N, r.Used = amount(model[2]), amount(model[3])
		rest := restOfMinute(f.header, now)
		r.Reset, r.Wait, r.Resolution = rest.d, rest.d, rest.resolution
	}
	if r.Unit == sluice.InFlight {
		r.Per = 0
	}
	return r, known && r.N > 0
}

// violations reads the quotas that a Google error lists as exceeded.
func (f fault) violations(now time.Time) []claim {
	var claims []claim
	f.detail("QuotaFailure").Get("violations").ForEach(func(_, v gjson.Result) bool {
		id := v.Get("quotaId").Str
		r := sluice.Reading{N: amount(v.Get("quotaValue").String()), Used: -1}
		switch {
		case strings.Contains(id, "InputToken"):
			r.Unit = sluice.InputTokens
		case strings.Contains(id, "OutputToken"):
			r.Unit = sluice.OutputTokens
		case strings.Contains(id, "Token"):
			r.Unit = sluice.Tokens
		case !strings.Contains(id, "Request"):
			r.N = -1
		}
		switch {
		case strings.Contains(id, "PerDay"), strings.Contains(id, "Daily"):
			// The delay that comes with it only reaches the next minute.
			r.Per, r.Wait, r.Resolution = day, pacificMidnight(now).Sub(now), time.Second
			r.Reset = r.Wait
		case strings.Contains(id, "PerMinute"):
			r.Per = time.Minute
		default:
			return true
		}
		claims = append(claims, claim{Reading: r})
		return len(claims) < maxReadings
	})
	return claims
}

// detail returns the entry of a Google error's details that has the given type.
func (f fault) detail(kind string) (found gjson.Result) {
	f.object.Get("details").ForEach(func(_, d gjson.Result) bool {
		if d.Get(`\@type`).Str == "type.googleapis.com/google.rpc."+kind {
			found = d
		}
		return !found.Exists()
	})
	return found
}

// delay returns the wait that the body asks for.
func (f fault) delay() delay {
	if m := delayText.FindStringSubmatch(f.message); m != nil {
		return secondsDelay(m[1] + m[2])
	}
	if d, err := time.ParseDuration(f.detail("RetryInfo").Get("retryDelay").Str); err == nil && d >= 0 {
		return plausible(d+time.Second, time.Second) // it was rounded down
	}
	return delay{}
}

// echoedHeader returns the headers that OpenRouter repeats in an error.
func (f fault) echoedHeader() http.Header {
	h := http.Header{}
	f.object.Get("metadata.headers").ForEach(func(name, value gjson.Result) bool {
		h.Set(name.Str, value.String())
		return true
	})
	return h
}

// pacificMidnight returns the first midnight in California after now. It
// applies the United States' rule itself, since a host may have no time zone data.
func pacificMidnight(now time.Time) time.Time {
	y, m, d := now.UTC().Date()
	for ; ; d++ {
		date := time.Date(y, m, d, 0, 0, 0, 0, time.UTC)
		sunday := func(month time.Month, from int) time.Time {
			t := time.Date(date.Year(), month, from, 0, 0, 0, 0, time.UTC)
			return t.AddDate(0, 0, int(7-t.Weekday())%7)
		}
		behind := 8 * time.Hour
		if date.After(sunday(time.March, 8)) && !date.After(sunday(time.November, 1)) {
			behind = 7 * time.Hour
		}
		if midnight := date.Add(behind); midnight.After(now) {
			return midnight
		}
	}
}
