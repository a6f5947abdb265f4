package provider

import (
	"fmt"
	"testing"
	"time"
	_ "time/tzdata"
)

// openAIError writes an error in the shape that most providers share.
func openAIError(kind, code, message string) string {
	return fmt.Sprintf(`{"error":{"message":%q,"type":%q,"param":null,"code":%q}}`, message, kind, code)
}

func limitReached(text string) string {
	return openAIError("tokens", "rate_limit_exceeded", "Rate limit reached for model `m` in organization `o` "+text)
}

func geminiRefusal(message, id, value string) string {
	return fmt.Sprintf(
		`{"error":{"code":429,"message":"You exceeded your current quota. %s","status":"RESOURCE_EXHAUSTED","details":[
		{"@type":"type.googleapis.com/google.rpc.QuotaFailure","violations":[{"quotaId":%q,"quotaValue":%q}]},
		{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"27s"}]}}`,
		message, id, value)
}

func TestRefusals(t *testing.T) {
	const s = time.Second
	tests := []struct {
		name, provider, header, body string
		class                        Class
		wait                         time.Duration
		readings                     string
	}{
		{"a key's rate at LiteLLM", "openai", "Retry-After: 60",
			openAIError("None", "429", "Rate limit exceeded for api_key: a1. Limit type: requests. "+
				"Current limit: 300, Remaining: 0. Limit resets at: 2027-01-02 10:00:00 UTC"),
			RateLimited, 0, "300/300 requests/m refusing"},
		{"a key's slots at LiteLLM", "openai", "Retry-After: 60",
			openAIError("None", "429", "Limit type: max_parallel_requests. Current limit: 4, Remaining: 0."),
			Overloaded, 0, "4/4 concurrent/0s"},
		{"a model's rate at LiteLLM", "openai", "Retry-After: 60\nDate: Mon, 02 Jan 2006 15:04:35 GMT",
			openAIError("None", "429", "Model rate limit exceeded. TPM limit=9000, current usage=9100"),
			RateLimited, 25 * s, "9100/9000 tokens/m reset 25s wait 25s ±1s refusing"},
		{"upstage", "openai", "X-Upstage-RateLimit-Retry-After-Tokens: " + epoch(12*s),
			openAIError("", "too_many_requests", "Slow down."), RateLimited, 12 * s, ""},
		{"merged with its header", "groq", trio(tokens, "8000", "590", "55.5s") + "Retry-After: 3",
			limitReached("on tokens per minute (TPM): Limit 8000, Used 7400, Requested 1000. Please try again in 2.9s."),
			RateLimited, 3 * s, "7400/8000 tokens/m reset 55.5s wait 2.9s ±1ms refusing"},
		{
			"a daily limit that no header shows",
			"groq",
			trio(requests, "14400", "14360", "4m0s") + trio(tokens, "6000", "6000"),
			limitReached("on tokens per day (TPD): Limit 500000, Used 499900, Requested 1200. Please try again in 3m10.5s."),
			RateLimited,
			190500 * time.Millisecond,
			"40/14400 requests/d? reset 4m0s ±1ms; 0/6000 tokens/m?; 499900/500000 tokens/d wait 3m10.5s ±1ms refusing",
		},
		{
			"two limits of one size",
			"groq",
			trio(requests, "1000", "10", "23h45m36s"),
			limitReached("on requests per minute (RPM): Limit 1000, Used 1000, Requested 1. Please try again in 60ms."),
			RateLimited,
			60 * time.Millisecond,
			"990/1000 requests/d? reset 23h45m36s ±1ms; 1000/1000 requests/m wait 60ms ±1ms refusing",
		},
		{
			"in debt, with no dimension",
			"groq",
			"",
			limitReached("on : Limit 6000, Used 6500, Requested ~400. Please try again in 9s."),
			RateLimited,
			9 * s,
			"6500/6000 tokens/m? wait 9s ±1ms refusing",
		},
		{
			"a wait that cannot help",
			"groq",
			"",
			limitReached("on tokens per minute (TPM): Limit 6000, Used 0, Requested ~7000. Please try again in 10s."),
			BadCall,
			0,
			"0/6000 tokens/m",
		},
		{
			"too much output",
			"groq",
			"Retry-After: 9",
			openAIError("requests", "rate_limit_exceeded",
				"Request too large for model `m` on output tokens per minute (OTPM): Limit 1000, Requested 2048."),
			BadCall,
			0,
			"-1/1000 output/m",
		},
		{
			"audio is not understood",
			"groq",
			"",
			limitReached(
				"on seconds of audio per hour (ASPH): Limit 7200, Used 7100, Requested 300. Please try again in 1m40s.",
			),
			RateLimited,
			100 * s,
			"",
		},
		{"the body corrects the period", "openai", trio(requests, "10000", "0", "24h0m0s"),
			limitReached("on requests per day (RPD): Limit 10000, Used 10000, Requested 1. Please try again in 8.64s."),
			RateLimited, 8640 * time.Millisecond, "10000/10000 requests/d reset d wait 8.64s ±1ms refusing"},
		{
			"per min",
			"openai",
			"",
			limitReached("on requests per min (RPM): Limit 3, Used 3, Requested 1. Please try again in 20s."),
			RateLimited,
			20 * s,
			"3/3 requests/m wait 20s ±1ms refusing",
		},
		{
			"anthropic",
			"anthropic",
			trio("anthropic-ratelimit-input-tokens-%s", "30000", "1000") + "Retry-After: 12",
			`{"type":"error","error":{"type":"rate_limit_error","message":"This request would exceed your rate limit ` +
				`of 30,000 input tokens per minute."}}`,
			RateLimited,
			12 * s,
			"29000/30000 input/m rounding 500 wait 12s ±1s refusing",
		},
		{
			"gemini",
			"gemini",
			"",
			geminiRefusal("Please retry in 27.81s.", "GenerateRequestsPerMinutePerProjectPerModel-FreeTier", "15"),
			RateLimited,
			27810 * time.Millisecond,
			"-1/15 requests/m wait 27.81s ±1ms refusing",
		},
		{
			"gemini in an array, rounded down",
			"gemini",
			"",
			"[" + geminiRefusal("", "GenerateContentPaidTierInputTokensPerModelPerMinute", "250000") + "]",
			RateLimited,
			28 * s,
			"-1/250000 input/m wait 28s ±1s refusing",
		},
		{
			"gemini's day",
			"gemini",
			"",
			geminiRefusal("Please retry in 27.81s.", "GenerateRequestsPerDayPerProjectPerModel-FreeTier", "20"),
			RateLimited,
			21*time.Hour + 45*time.Minute,
			"-1/20 requests/d reset 21h45m0s wait 21h45m0s ±1s refusing",
		},
		{
			"gemini with no quota",
			"gemini",
			"",
			geminiRefusal("Quota exceeded, limit: 0, model: g", "GenerateRequestsPerDayPerProjectPerModel-FreeTier", ""),
			BadAccount,
			0,
			"",
		},
		{
			"gemini with no details",
			"gemini",
			"",
			`{"error":{"code":429,"message":"Resource exhausted.","status":"RESOURCE_EXHAUSTED"}}`,
			RateLimited,
			0,
			"",
		},
		{
			"openrouter's day",
			"openrouter",
			"",
			`{"error":{"code":429,"message":"Rate limit exceeded: free-models-per-day.","metadata":{"headers":
			{"X-RateLimit-Limit":"50","X-RateLimit-Remaining":"0","X-RateLimit-Reset":"` + epoch(2*time.Hour) + `000"}}}}`,
			RateLimited,
			2 * time.Hour,
			"50/50 requests/d reset 2h0m0s ±1s refusing",
		},
		{
			"cerebras names no size",
			"cerebras",
			trio(tokens+"-minute", "60000", "100", "59.9") + trio(tokens+"-day", "900000", "800000"),
			`{"message":"Tokens per minute limit exceeded.","type":"too_many_tokens_error","param":"quota",` +
				`"code":"token_quota_exceeded"}`,
			RateLimited,
			0,
			"59900/60000 tokens/m reset 59.9s ±1ms refusing; 100000/900000 tokens/d",
		},
		{
			"mistral with no allowance",
			"mistral",
			trio("x-ratelimit-%s-req-minute", "0", "0"),
			`{"object":"error","message":"Rate limit exceeded","code":"1300"}`,
			BadAccount,
			0,
			"",
		},
		{
			"a named limit outweighs a stray word",
			"",
			"",
			"Over 5 requests per second. Lower your concurrency.",
			RateLimited,
			0,
			"-1/5 requests/1s refusing",
		},
	}
	for _, tt := range tests {
		r := callTo(tt.provider, Chat).Read(429, header(tt.header), []byte(tt.body), now)
		if got := describe(r.Readings); r.Class != tt.class || r.RetryAfter != tt.wait || got != tt.readings {
			t.Errorf("%s:\n got class %d, wait %v, %s\nwant class %d, wait %v, %s", tt.name, r.Class, r.RetryAfter, got,
				tt.class, tt.wait, tt.readings)
		}
	}
}

func TestPacificMidnightAgreesWithTheZoneDatabase(t *testing.T) {
	zone, err := time.LoadLocation("America/Los_Angeles")
	if err != nil {
		t.Fatal(err)
	}
	for at := now.Truncate(time.Hour); at.Year() < 2031; at = at.Add(time.Hour) {
		y, m, d := at.In(zone).Date()
		if got, want := pacificMidnight(at), time.Date(y, m, d+1, 0, 0, 0, 0, zone); !got.Equal(want) {
			t.Fatalf("after %v: got %v, want %v", at, got, want)
		}
	}
}
