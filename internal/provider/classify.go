package provider

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice"
)

// maxRetryAfter is the longest wait that is passed on: the longest day of the year.
const maxRetryAfter = 25 * time.Hour

// statusClientClosed is what a gateway logs, and some send, when one side of it has hung up.
const statusClientClosed = 499

// A rule classes the errors that have one of its codes, or one of its statuses
// and, if it has phrases, one of those. Phrases need a status because a
// message may quote the prompt.
type rule struct {
	class    Class
	cause    string
	codes    []string
	statuses []int
	phrases  []string // in lower case
}

// rules are tried in order.
var rules = []rule{
	{
		class: Overloaded, cause: CauseOverloaded,
		codes: []string{"openrouter_in_flight_budget", "queue_exceeded", "capacity_exceeded"},
	},
	// Alibaba's limit on tokens a minute has the code and the words of OpenAI's empty balance.
	{class: RateLimited, cause: CauseRateLimit, statuses: []int{429}, phrases: []string{"#token-limit"}},
	{
		class: BadAccount, cause: CauseNoCredit,
		codes: []string{
			"credit_balance_exhausted", "billing_not_active", "exceeded_current_quota_error", "Arrearage",
		},
		statuses: []int{400, 403, 429}, phrases: []string{
			"credit balance is too low", "credits are depleted", "used all available credits", "out of credits",
			"have any credits", "insufficient balance", "insufficient credit", "insufficient funds",
			"balance is insufficient", "余额不足",
		},
	},
	{
		class: BadAccount, cause: CauseSpendCap,
		codes: []string{
			"organization_spend_limit_exceeded", "project_spend_limit_exceeded", "organization_usage_limit_exceeded",
			"billing_hard_limit_reached", "enforced_spend_limit_reached", "blocked_api_access", "budget_exceeded",
		},
		// A limit on the rate of spending is no cap, so "spend limit" alone proves nothing.
		statuses: []int{400, 403, 429}, phrases: []string{
			"you have reached your specified", "spending cap", "spend cap", "monthly spending limit",
			"monthly spend limit",
		},
	},
	{class: BadAccount, cause: CauseNoCredit, codes: []string{"insufficient_quota"}, statuses: []int{402}},
	{class: BadAccount, cause: CauseBadKey, statuses: []int{401}},
	{
		class: BadAccount, cause: CauseBadKey, codes: []string{"invalid_api_key"},
		statuses: []int{400}, phrases: []string{"api key not valid", "api key expired", "incorrect api key"},
	},
	{
		class: BadAccount, cause: CauseUnknownModel,
		codes: []string{
			"model_not_found", "model_decommissioned", "model_not_available", "invalid_model", "DeploymentNotFound",
		},
		statuses: []int{400}, phrases: []string{"is not a valid model", "model not exist", "model not found"},
	},

	{class: BadCall, cause: CauseTooLarge, codes: []string{"max_tokens_per_request"}, statuses: []int{413}},
	{class: BadCall, cause: CauseTooLarge, statuses: []int{429}, phrases: []string{"request too large"}},
	{class: Overloaded, cause: CauseOverloaded, statuses: []int{429}, phrases: []string{
		"resource unavailable", "temporarily unable to process", "high demand", "overloaded", "server busy",
		"over capacity", "at capacity", "capacity exceeded", "concurrent", "concurrency",
	}},
	{class: RateLimited, cause: CauseRateLimit, statuses: []int{429}},
	{class: RateLimited, cause: CauseRateLimit, statuses: []int{403}, phrases: []string{"rate limit"}},
	// Envoy lost its connection to the server, which may have done the work.
	{
		class: Failed, cause: CauseConnection,
		statuses: []int{503}, phrases: []string{"connection termination", "remote reset"},
	},
	{class: Overloaded, cause: CauseOverloaded, statuses: []int{498, 503, 529}},

	{
		class: BadCall, cause: CauseTooLong, codes: []string{"context_length_exceeded", "exceed_context_size_error"},
		statuses: []int{400, 422}, phrases: []string{
			"context length", "context window", "context size", "context limit", "prompt is too long",
			"maximum prompt length", "maximum input length", "exceeds the maximum number of tokens",
			"reduce the length of the messages",
		},
	},
	// llama.cpp reports a text that is too long to embed as its own fault.
	{class: BadCall, cause: CauseTooLong, statuses: []int{500}, phrases: []string{"too large to process"}},
	{
		class: BadCall, cause: CauseFiltered,
		codes:    []string{"content_filter", "content_policy_violation", "data_inspection_failed"},
		statuses: []int{403}, phrases: []string{"flagged"},
	},
	// Groq reports the model's own malformed output as a 400.
	{class: Failed, cause: CauseInvalidOutput, codes: []string{"json_validate_failed", "tool_use_failed"}},
	{class: Failed, cause: CauseTimeout, statuses: []int{408, 504}},
	{class: BadCall, cause: CauseNotFound, statuses: []int{404}, phrases: []string{"with id"}},
	{class: BadAccount, cause: CauseUnknownModel, statuses: []int{404}, phrases: []string{"model", "no endpoints found"}},
	{class: BadAccount, cause: CauseWrongPath, statuses: []int{301, 302, 303, 307, 308, 404, 405}},
	{class: BadAccount, cause: CauseForbidden, statuses: []int{403}},
}

func (r *rule) matches(f fault, message string) bool {
	if slices.ContainsFunc(f.codes, func(code string) bool { return slices.Contains(r.codes, code) }) {
		return true
	}
	return slices.Contains(r.statuses, f.status) && (r.phrases == nil || mentions(message, r.phrases...))
}

func (c Call) classify(f fault) (Class, string) {
	message := strings.ToLower(f.message)
	for i := range rules {
		r := &rules[i]
		if !r.matches(f, message) {
			continue
		}
		// At an endpoint that is not understood, these may be about one record only.
		if c.API == Unrecognised && r.class == BadAccount {
			switch {
			case f.status == http.StatusNotFound:
				return BadCall, CauseNotFound
			case r.cause == CauseWrongPath, r.cause == CauseForbidden:
				return BadCall, r.cause
			}
		}
		return r.class, r.cause
	}
	if f.status >= statusClientClosed {
		return Failed, CauseServerError
	}
	return BadCall, CauseBadRequest
}

// judge completes a reply that holds an error. The reply has the readings of its headers.
func (c Call) judge(r *Reply, f fault, now time.Time) {
	r.Class, r.Cause = c.classify(f)
	r.Message = cmp.Or(c.Tidy(f.message), http.StatusText(f.status), "no message")
	switch {
	case r.Cause == CauseForbidden && f.headersSayWait(now): // as GitHub refuses
		r.Class, r.Cause = RateLimited, CauseRateLimit
	case r.Cause == CauseInvalidOutput && f.endedAtCap():
		r.Class, r.Cause, r.Message = BadCall, CauseCutOff, "the answer was cut off at the output cap"
	case r.Class == RateLimited && c.exceedsQuota(f, now):
		r.Class, r.Cause = BadCall, CauseTooLarge
		r.Message = fmt.Sprintf("a prompt of about %d tokens is larger than the whole limit: %s", c.Input, r.Message)
	}
	overloadedAsRefusal := r.Class == Overloaded && f.status == http.StatusTooManyRequests
	switch {
	case r.Class == RateLimited, r.Cause == CauseTooLarge, overloadedAsRefusal:
		c.readRefusal(r, f, now)
	case r.Class == Overloaded, r.Class == Failed:
		r.RetryAfter = max(retryAfter(f.header, now).d, f.delay().d)
	}
	if r.RetryAfter > maxRetryAfter { // no limit is that long, so it is junk
		r.RetryAfter = 0
	}
}

func (f fault) headersSayWait(now time.Time) bool {
	return first(f.header, "X-Ratelimit-Remaining") == "0" || retryAfter(f.header, now).d > 0
}

// endedAtCap reports whether Groq rejected the model's JSON because the cap cut it short.
func (f fault) endedAtCap() bool {
	text := strings.ToLower(f.message + " " + f.object.Get("failed_generation").Str)
	return mentions(text, "max completion tokens", "maximum completion tokens", "maximum of completion tokens",
		"max tokens reached")
}

// exceedsQuota reports whether the call's prompt alone is larger than a quota that Google says was exceeded.
// Google refuses such a call as it does any other, with a delay after which it is refused again.
func (c Call) exceedsQuota(f fault, now time.Time) bool {
	return slices.ContainsFunc(f.violations(now), func(cl claim) bool {
		return (cl.Unit == sluice.InputTokens || cl.Unit == sluice.Tokens) && cl.N > 0 && c.Input > cl.N
	})
}

func mentions(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}
