package provider

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice"
)

func anthropicError(kind, message string) string {
	return fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":%q},"request_id":"r"}`, kind, message)
}

func code(c string) string { return openAIError("", c, "Sorry.") }

func saying(message string) string { return openAIError("", "", message) }

var errorSamples = []struct {
	status int
	body   string
	class  Class
	cause  string
}{
	// Groq
	{
		413, openAIError("tokens", "rate_limit_exceeded",
			"Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested 9100"), BadCall, "too-large",
	},
	{400, code("blocked_api_access"), BadAccount, "spend-cap"},
	{498, code("capacity_exceeded"), Overloaded, "overloaded"},
	{503, saying("m is over capacity"), Overloaded, "overloaded"},
	{500, `{"message":"Internal error."}`, Failed, "server-error"},
	{502, "<html><title>502 Bad Gateway</title></html>", Failed, "server-error"},
	{422, saying("Unprocessable"), BadCall, "bad-request"},
	{424, "", BadCall, "bad-request"},
	{404, code("model_not_found"), BadAccount, "unknown-model"},
	{400, code("model_decommissioned"), BadAccount, "unknown-model"},
	{400, code("json_validate_failed"), Failed, "invalid-output"},
	// OpenAI
	{429, code("rate_limit_exceeded"), RateLimited, "rate-limit"},
	{429, saying("Request too large for m on tokens per min (TPM): Limit 30000, Requested 41000."), BadCall, "too-large"},
	{429, openAIError("insufficient_quota", "", "You exceeded your current quota"), BadAccount, "no-credit"},
	{429, code("credit_balance_exhausted"), BadAccount, "no-credit"},
	{429, code("billing_not_active"), BadAccount, "no-credit"},
	{429, openAIError("insufficient_quota", "organization_spend_limit_exceeded", ""), BadAccount, "spend-cap"},
	{429, code("project_spend_limit_exceeded"), BadAccount, "spend-cap"},
	{429, code("organization_usage_limit_exceeded"), BadAccount, "spend-cap"},
	{400, code("billing_hard_limit_reached"), BadAccount, "spend-cap"},
	{429, openAIError("rate_limit_error", "slow_down", ""), RateLimited, "rate-limit"},
	{429, saying("Resource Unavailable"), Overloaded, "overloaded"},
	{503, code("server_is_overloaded"), Overloaded, "overloaded"},
	{401, code("invalid_api_key"), BadAccount, "bad-key"},
	{400, code("context_length_exceeded"), BadCall, "too-long"},
	{400, saying("Invalid value: 'insufficient_quota, rate limit'"), BadCall, "bad-request"},
	{404, saying("Previous response with id 'r' not found."), BadCall, "not-found"},
	{404, "404 page not found", BadAccount, "wrong-path"},
	{308, "", BadAccount, "wrong-path"},
	// Azure
	{429, code("RateLimitReached"), RateLimited, "rate-limit"},
	{429, code("429"), RateLimited, "rate-limit"},
	{429, saying("The service is temporarily unable to process your request."), Overloaded, "overloaded"},
	{429, saying("The system is experiencing high demand."), Overloaded, "overloaded"},
	{404, code("DeploymentNotFound"), BadAccount, "unknown-model"},
	{400, code("content_filter"), BadCall, "filtered"},
	// Anthropic
	{
		429, `{"type":"error","error":{"type":"rate_limit_error",` +
			`"details":{"error_code":"enforced_spend_limit_reached"}}}`, BadAccount, "spend-cap",
	},
	{429, anthropicError("rate_limit_error", "Too many concurrent connections."), Overloaded, "overloaded"},
	{
		400, anthropicError("invalid_request_error", "You have reached your specified API usage limits."), BadAccount,
		"spend-cap",
	},
	{400, anthropicError("invalid_request_error", "Your credit balance is too low."), BadAccount, "no-credit"},
	{400, anthropicError("invalid_request_error", "prompt is too long"), BadCall, "too-long"},
	{402, anthropicError("billing_error", ""), BadAccount, "no-credit"},
	{403, anthropicError("permission_error", ""), BadAccount, "forbidden"},
	{404, anthropicError("not_found_error", "model: m"), BadAccount, "unknown-model"},
	{413, anthropicError("request_too_large", ""), BadCall, "too-large"},
	{529, anthropicError("overloaded_error", ""), Overloaded, "overloaded"},
	{504, anthropicError("timeout_error", ""), Failed, "timeout"},
	// Gemini
	{400, `{"error":{"code":400,"message":"API key not valid.","status":"INVALID_ARGUMENT"}}`, BadAccount, "bad-key"},
	{429, `{"error":{"code":429,"message":"Quota exceeded, limit: 0"}}`, BadAccount, "no-quota"},
	{429, `{"error":{"code":429,"message":"Quota exceeded, limit: 0.5"}}`, RateLimited, "rate-limit"},
	{503, `{"error":{"code":503,"status":"UNAVAILABLE"}}`, Overloaded, "overloaded"},
	// OpenRouter
	{402, `{"error":{"code":402,"message":"Insufficient credits"}}`, BadAccount, "no-credit"},
	{402, `{"error":{"code":402,"metadata":{"limit_source":"openrouter_in_flight_budget"}}}`, Overloaded, "overloaded"},
	{403, `{"error":{"code":403,"message":"Your input was flagged"}}`, BadCall, "filtered"},
	{408, `{"error":{"code":408}}`, Failed, "timeout"},
	{
		429, `{"error":{"code":429,"message":"Provider returned error","metadata":{"provider_name":"p",` +
			`"raw":"rate-limited upstream"}}}`, RateLimited, "rate-limit",
	},
	// Mistral, Cerebras, Together
	{
		429, `{"object":"error","message":"Rate limit exceeded","type":"rate_limited","code":"1300"}`, RateLimited,
		"rate-limit",
	},
	{429, `{"message":"Requests per day limit exceeded","code":"request_quota_exceeded"}`, RateLimited, "rate-limit"},
	{429, `{"message":"Busy","code":"queue_exceeded"}`, Overloaded, "overloaded"},
	{429, openAIError("dynamic_token_limited", "", ""), RateLimited, "rate-limit"},
	// An empty balance or a spending cap that comes as a 429, and a rate limit that sounds like one
	{429, saying("Your prepayment credits are depleted."), BadAccount, "no-credit"},
	{429, saying("Your project has exceeded its monthly spending cap."), BadAccount, "spend-cap"},
	{429, saying("You exceeded your spend limit per 10 minutes."), RateLimited, "rate-limit"},
	{429, openAIError("exceeded_current_quota_error", "", ""), BadAccount, "no-credit"},
	{429, openAIError("", "1113", "Insufficient balance or no resource package."), BadAccount, "no-credit"},
	{429, `{"code":"x","error":"Your team has either used all available credits or..."}`, BadAccount, "no-credit"},
	{429, openAIError("insufficient_quota", "", "See https://h/error-code#token-limit"), RateLimited, "rate-limit"},
	// Groq's JSON that ended at the cap, and llama.cpp's text that is too long to embed
	{
		400, `{"error":{"code":"json_validate_failed","failed_generation":"max completion tokens reached before..."}}`,
		BadCall, "cut-off",
	},
	{500, saying("input (600 tokens) is too large to process."), BadCall, "too-long"},
	// Self-hosted servers and other APIs
	{503, openAIError("unavailable_error", "", "Loading model"), Overloaded, "overloaded"},
	{503, `{"error":"server busy"}`, Overloaded, "overloaded"},
	{404, `{"error":"model 'm' not found"}`, BadAccount, "unknown-model"},
	{429, "<html><title>429 Too Many Requests</title></html>", RateLimited, "rate-limit"},
	{403, `{"message":"You have exceeded a secondary rate limit."}`, RateLimited, "rate-limit"},
	// Inside a 200
	{200, `{"choices":[]}`, Failed, "empty-reply"},
	{200, `{"choices":null}`, Failed, "empty-reply"},
	{200, `{}`, Failed, "empty-reply"},
	{200, ``, Failed, "bad-reply"},
	{200, `<html>{"choices":[{}]}</html>`, Failed, "bad-reply"},
	{200, `{"choices":[{"message":{"content":"a"}}`, Failed, "bad-reply"},
	{200, `{"choices":[{"message":{"content":"a"}}],"usage":{"prompt_tokens":1}`, Failed, "bad-reply"},
	{200, strings.Repeat(`{"choices":[`, 1e4), Failed, "bad-reply"},
	{200, saying("Oops"), Failed, "server-error"},
	{200, `{"error":"oops"}`, Failed, "server-error"},
	{200, "\n  \n" + `{"error":{"code":429,"message":"slow"}}`, RateLimited, "rate-limit"},
	{200, `{"object":"error","message":"slow","type":"rate_limited"}`, RateLimited, "rate-limit"},
	{200, `{"choices":[{"error":{"code":502,"message":"down"},"message":{"content":"half"}}]}`, Failed, "server-error"},
	{200, `{"choices":[{"finish_reason":"error","message":{"content":"half"}}]}`, Failed, "server-error"},
	{200, "\n " + `{"choices":[{"message":{"content":"error"}}],"error":null}` + "\n", Answered, ""},
	{200, `{"error":{},"choices":[{"message":{"content":"a"}}]}`, Answered, ""},
}

func TestClassesAndCauses(t *testing.T) {
	for _, tt := range errorSamples {
		r := callTo("", Chat).Read(tt.status, nil, []byte(tt.body), now)
		if r.Class != tt.class || r.Cause != tt.cause || (r.Message == "") != (r.Class == Answered) {
			t.Errorf("%d %.120s:\n got %d %q %q, want %d %q", tt.status, tt.body, r.Class, r.Cause, r.Message, tt.class,
				tt.cause)
		}
	}
}

func TestEachFormatHasItsOwnIdeaOfAnAnswer(t *testing.T) {
	tests := []struct {
		api          API
		status       int
		header, body string
		class        Class
	}{
		{Responses, 200, "", `{"status":"queued","error":null,"output":[]}`, Answered},
		{Responses, 200, "", `{"status":"failed","error":{"code":"server_error"},"output":[]}`, Failed},
		{Embeddings, 200, "", `{"data":[]}`, Failed},
		{Messages, 200, "", `{"content":[],"stop_reason":"refusal"}`, Answered},
		{Messages, 200, "", `{"choices":[]}`, Failed},
		{Gemini, 200, "", `{"usageMetadata":{}}`, Failed},
		{Gemini, 200, "", `{"promptFeedback":{"blockReason":"SAFETY"}}`, Answered},
		{Unrecognised, 200, "", `<html>`, Answered},
		{Unrecognised, 200, "", `{"line":3,"error":"a field like any other"}`, Answered},
		{Unrecognised, 404, "", `{"message":"no such model car"}`, BadCall},
		{Unrecognised, 403, "", "", BadCall},
		{Unrecognised, 403, "x-ratelimit-remaining: 0", "", RateLimited},
		{Unrecognised, 403, "Retry-After: 60", "", RateLimited},
		{Unrecognised, 401, "", "", BadAccount},
	}
	for _, tt := range tests {
		c := callTo("", tt.api)
		if r := c.Read(tt.status, header(tt.header), []byte(tt.body), now); r.Class != tt.class {
			t.Errorf("%v: got %+v", tt, r)
		}
		if r := c.ReadHeader(tt.status, header(tt.header), now); tt.status != 200 && r.Class != tt.class {
			t.Errorf("%v: from the headers alone, got %+v", tt, r)
		}
	}
}

func TestAnUnknownAPIsErrorInsideA200(t *testing.T) {
	for body, cause := range map[string]string{
		`{"error":{"message":"Rate limit exceeded","code":429}}`:     CauseRateLimit,
		`{"ok":false,"error":"ratelimited"}`:                         CauseRateLimit,
		`{"success":false,"message":"Too many requests"}`:            CauseRateLimit,
		`{"data":null,"errors":[{"type":"RATE_LIMITED"}]}`:           CauseRateLimit,
		`{"ok":false,"error":"missing_scope","needed":"chat:write"}`: CauseBadRequest,
		`{"error":true,"message":"no","requestId":"r"}`:              CauseBadRequest,
		`{"status":"error","message":"no"}`:                          CauseBadRequest,
		`{"code":500,"message":"oops"}`:                              CauseServerError,
		`{"error":{"code":404}}`:                                     CauseNotFound,

		`{"error":null}`:                         "",
		`{"error":false,"message":"sent"}`:       "",
		`{"error":"","errors":[]}`:               "",
		`{"error":0.03}`:                         "",
		`{"ok":false}`:                           "",
		`{"ok":true,"error":"none"}`:             "",
		`{"valid":false,"error":"no such mail"}`: "",
		`{"data":{"a":1},"errors":["partial"]}`:  "",
		`{"message":"What is a rate limit?"}`:    "",
		`{"code":200,"message":"done"}`:          "",
		`[{"error":"a row"}]`:                    "",
		`{"data":[`:                              "",
	} {
		r := callTo("", Unrecognised).Read(200, nil, []byte(body), now)
		if r.Cause != cause || (r.Class == Answered) != (cause == "") {
			t.Errorf("%s: got %+v, want %q", body, r, cause)
		}
	}
}

func TestMessagesAreFitToShow(t *testing.T) {
	tests := []struct{ body, want string }{
		{saying("Incorrect key: " + testKey + "."), "Incorrect key: [key]."},
		{`GET /?key=sk-test%2F0123456789 failed`, "GET /?key=[key] failed"},
		{`{"detail":[{"input":"sk-test\/0123456789"}]}`, `[{"input":"[key]"}]`},
		{saying(strings.Repeat("a", 595) + testKey + "bc"), strings.Repeat("a", 595) + "[key]…"},
		{`{"error":"one\n\ttwo\u001b[2J"}`, "one two [2J"},
		{"<html><title>Blocked</title><body>…", "Blocked"},
		{"", "Bad Request"},
	}
	for _, tt := range tests {
		if got := callTo("", Chat).Read(400, nil, []byte(tt.body), now).Message; got != tt.want {
			t.Errorf("got %q, want %q", got, tt.want)
		}
	}
}

func TestUsage(t *testing.T) {
	const cachedChat = `"usage":{"prompt_tokens":100,"completion_tokens":20,"total_tokens":120,"queue_time":0.01,` +
		`"prompt_tokens_details":{"cached_tokens":60}}`
	const cachedMessage = `"usage":{"input_tokens":10,"cache_creation_input_tokens":30,"cache_read_input_tokens":60,` +
		`"output_tokens":20}`
	tests := []struct {
		provider, model string
		api             API
		body            string
		quota, billed   int // input
		output          int
	}{
		{"openai", "m", Chat, cachedChat, 100, 100, 20},
		{
			"groq", "m", Chat, `"x_groq":{"usage":{"prompt_tokens":7}},"usage_breakdown":{"usage":{"prompt_tokens":8}},` +
				cachedChat, 40, 100, 20,
		},
		{
			"", "m", Chat, `"usage":{"prompt_tokens":100,"cache_read_input_tokens":60,"completion_tokens":20,` +
				`"total_tokens":150}`, 100, 100, 50,
		},
		{
			"openai", "m", Responses, `"usage":{"input_tokens":100,"input_tokens_details":null,"output_tokens":20}`, 100, 100,
			20,
		},
		{"openai", "m", Embeddings, `"usage":{"total_tokens":8}`, 8, 8, 0},
		{"anthropic", "claude-haiku-4-5", Messages, cachedMessage, 40, 100, 20},
		{"anthropic", "claude-3-5-haiku-latest", Messages, cachedMessage, 100, 100, 20},
		{
			"gemini", "m", Gemini, `"usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":60,` +
				`"toolUsePromptTokenCount":5,"candidatesTokenCount":20,"thoughtsTokenCount":30,"totalTokenCount":155}`, 105, 105,
			50,
		},
		{"", "m", Chat, `"usage":null`, 0, 0, 0},
		{"", "m", Chat, `"usage":{"prompt_tokens":0,"completion_tokens":0}`, 0, 0, 0},
		{"", "m", Chat, `"usage":{"prompt_tokens":5,"completion_tokens":-1}`, 0, 0, 0},
		{"", "m", Chat, `"usage":{"prompt_tokens":1e30,"completion_tokens":"1"}`, 0, 0, 0},
	}
	for _, tt := range tests {
		c, body := callTo(tt.provider, tt.api), []byte("{"+tt.body+"}")
		c.Model = tt.model
		r := c.Read(200, nil, body, now)
		billed := r.Billed
		if r.Usage != (sluice.Usage{Input: tt.quota, Output: tt.output}) || r.UsageKnown != (tt.billed > 0) ||
			billed != (sluice.Usage{Input: tt.billed, Output: tt.output}) {
			t.Errorf("%v: got %+v (known: %v), billed %+v", tt, r.Usage, r.UsageKnown, billed)
		}
	}
}

func TestFeedback(t *testing.T) {
	for status, want := range map[int]sluice.Outcome{
		400: sluice.Accepted, 429: sluice.Throttled, 500: sluice.Failed, 503: sluice.Overloaded,
	} {
		f := callTo("", Chat).ReadHeader(status, header(trio(requests, "5", "4")), now).Feedback()
		if f.Outcome != want || len(f.Readings) != 1 {
			t.Errorf("%d: got %+v", status, f)
		}
	}
}

func TestErrorBodies(t *testing.T) {
	tests := []struct {
		call Call
		want string
	}{
		{Call{}, `{"error":{"message":"a \"b\"","type":"rate_limit_error","param":null,"code":"rate_limit_exceeded"}}`},
		{callTo("anthropic", Unrecognised), `{"type":"error","error":{"type":"rate_limit_error","message":"a \"b\""}}`},
		{callTo("gemini", Gemini), `{"error":{"code":429,"message":"a \"b\"","status":"RESOURCE_EXHAUSTED"}}`},
		{callTo("openrouter", Chat), `{"error":{"code":429,"message":"a \"b\""}}`},
		{
			callTo("mistral", Chat), `{"object":"error","message":"a \"b\"","type":"rate_limit_error","param":null,` +
				`"code":"rate_limit_exceeded"}`,
		},
	}
	for _, tt := range tests {
		if got := string(tt.call.ErrorBody(429, `a "b"`)); got != tt.want {
			t.Errorf("got %s, want %s", got, tt.want)
		}
		for _, status := range []int{400, 413, 431, 502} {
			if r := callTo("", Chat).Read(status, nil, tt.call.ErrorBody(status, "why"), now); r.Message != "why" {
				t.Errorf("%d reads back as %+v", status, r)
			}
		}
	}
}

func TestGoogleRefusesAnOversizedPromptAsItDoesAnyOther(t *testing.T) {
	body := geminiRefusal("Please retry in 49s.", "GenerateContentInputTokensPerModelPerMinute", "1000")
	for input, want := range map[int]string{1000: CauseRateLimit, 1001: CauseTooLarge} {
		c := callTo("gemini", Gemini)
		c.Input = input
		r := c.Read(429, nil, []byte(body), now)
		if r.Cause != want || (r.RetryAfter > 0) != (want == CauseRateLimit) || len(r.Readings) != 1 {
			t.Errorf("%d tokens: got %+v", input, r)
		}
	}
}

func TestCacheReadsThatUseNoQuotaAreStillBilled(t *testing.T) {
	const body = `{"content":[],"usage":{"input_tokens":1,"cache_read_input_tokens":8,"output_tokens":2}}`
	r := callTo("anthropic", Messages).Read(200, nil, []byte(body), now)
	if got := fmt.Sprint(r.Usage, r.Billed, r.CachedInput); got != "{1 2} {9 2} 8" {
		t.Errorf("got %s", got)
	}
}

func TestTheCachesFiguresAndTheCostAreRead(t *testing.T) {
	for _, tt := range []struct {
		api            API
		usage          string
		cached, writes int
		cost           float64
	}{
		{Chat, `{"prompt_tokens":9,"prompt_tokens_details":{"cached_tokens":5,"cache_write_tokens":3},"cost":2}`, 5, 3, 2},
		{Chat, `{"prompt_tokens":9,"prompt_cache_hit_tokens":99,"cost":-1}`, 9, 0, 0},
		{Messages, `{"input_tokens":1,"cache_read_input_tokens":5,"cache_creation_input_tokens":3}`, 5, 3, 0},
	} {
		r := callTo("", tt.api).Read(200, nil, []byte(`{"choices":[{}],"content":[],"usage":`+tt.usage+`}`), now)
		if r.Billed.Input != 9 || r.CachedInput != tt.cached || r.CacheWrites != tt.writes || r.Cost != tt.cost {
			t.Errorf("%s: got %+v", tt.usage, r)
		}
	}
}

func TestAGatewaysErrorPageMayHideABilledCall(t *testing.T) {
	for _, status := range []int{499, 500, 503} {
		for body, want := range map[string]bool{"<html>Oops</html>": true, "": true, saying("Oops"): false} {
			if got := callTo("", Chat).Read(status, nil, []byte(body), now).MayBeBilled(status); got != want {
				t.Errorf("%d %q: got %v", status, body, got)
			}
		}
	}
}
