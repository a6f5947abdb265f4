package provider

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
)

// describe writes readings as "used/N unit/period", with "?" for an assumed period, then what else is set.
func describe(all []sluice.Reading) string {
	var lines []string
	for _, r := range all {
		line := fmt.Sprintf("%d/%d %v/%v", r.Used, r.N, r.Unit, r.Per)
		add := func(set bool, text string) {
			if set {
				line += text
			}
		}
		add(r.Assumed, "?")
		add(r.Rounding != 0, fmt.Sprint(" rounding ", r.Rounding))
		add(r.Reset != 0, fmt.Sprint(" reset ", r.Reset))
		add(r.Wait != 0, fmt.Sprint(" wait ", r.Wait))
		add(r.Resolution != 0, fmt.Sprint(" ±", r.Resolution))
		add(r.Refusing, " refusing")
		lines = append(lines, strings.NewReplacer("24h0m0s", "d", "1h0m0s", "h", "/1m0s", "/m").Replace(line))
	}
	return strings.Join(lines, "; ")
}

// trio writes the limit, remaining and reset headers of a family, leaving out empty values.
func trio(pattern string, values ...string) (lines string) {
	for i, v := range values {
		if v != "" {
			lines += fmt.Sprintf(pattern+": %s\n", []string{"limit", "remaining", "reset"}[i], v)
		}
	}
	return lines
}

const requests, tokens, plain = "x-ratelimit-%s-requests", "x-ratelimit-%s-tokens", "x-ratelimit-%s"

func epoch(d time.Duration) string { return fmt.Sprint(now.Add(d).Unix()) }

func TestHeaderReadings(t *testing.T) {
	tests := []struct{ name, provider, header, want string }{
		{"a key at LiteLLM", "openai",
			trio("x-ratelimit-api_key-%s-requests", "300", "120") +
				trio("x-ratelimit-api_key-%s-max_parallel_requests", "4", "3"),
			"180/300 requests/m; 1/4 concurrent/0s"},
		{"a model at LiteLLM", "openai", trio(requests, "300", "120") + "X-Litellm-Model-Group: m",
			fmt.Sprintf("180/300 requests/m reset %v ±1s", now.Truncate(time.Minute).Add(time.Minute).Sub(now))},
		{"a provider behind LiteLLM", "openai",
			trio(requests, "300", "120") + trio("llm_provider-"+requests, "300", "120") + "X-Litellm-Model-Group: m",
			"180/300 requests/m?"},
		{"fireworks", "openai",
			trio(tokens+"-prompt", "3600000", "3599000") + trio(tokens+"-cache-adjusted-prompt", "900000", "899500") +
				trio(tokens+"-generated", "36000"),
			"500/900000 input/m?; -1/36000 output/m?"},
		{"a reset that has just passed", "", trio(plain, "20", "5", epoch(-time.Second)), "15/20 requests/m? reset 1ms ±1s"},
		{"upstage", "openai", trio("x-upstage-ratelimit-%s-tokens", "50000", "48350", epoch(40*time.Second)),
			"1650/50000 tokens/m? reset 40s ±1s"},
		{"groq", "groq", trio(requests, "1000", "997", "4m19.2s") + trio(tokens, "8000", "6800", "8.249999999s"),
			"3/1000 requests/d? reset 4m19.2s ±1ms; 1200/8000 tokens/m? reset 8.249999999s ±1ms"},
		{"openai by the day", "openai", trio(requests, "10000", "9999", "8.64s"), "1/10000 requests/m? reset 8.64s ±1ms"},
		{"full bucket", "openai", trio(tokens, "500", "500", "0s"), "0/500 tokens/m?"},
		{
			"smaller project limit",
			"openai",
			trio(tokens, "9000", "8000", "6s") + trio("x-ratelimit-%s-project-tokens", "600", "590", "1s"),
			"10/600 tokens/m? reset 1s ±1ms",
		},
		{"azure's bare reset", "azure", trio(requests, "120", "119", "500"), "1/120 requests/m?"},
		{
			"azure's period",
			"",
			trio(requests, "50", "49", "1") + "x-ratelimit-renewalperiod-requests: 10",
			"1/50 requests/10s",
		},
		{"azure's unknown", "azure", trio(tokens, "-1", "-1", "0"), ""},
		{"remaining alone", "azure", trio(tokens, "", "70"), ""},
		{"limit alone", "azure", trio(tokens, "70"), "-1/70 tokens/m?"},
		{"anthropic", "anthropic", trio("anthropic-ratelimit-requests-%s", "50", "49", "2026-11-03T10:15:42Z") +
			trio("anthropic-ratelimit-input-tokens-%s", "30000", "28000") +
			trio("anthropic-ratelimit-output-tokens-%s", "7600", "8000") +
			trio("anthropic-ratelimit-tokens-%s", "37600", "36000") + trio("anthropic-priority-input-tokens-%s", "9", "9"),
			"1/50 requests/m?; 2000/30000 input/m? rounding 500; 0/7600 output/m? rounding 500"},
		{
			"anthropic's tokens alone",
			"",
			trio("anthropic-ratelimit-tokens-%s", "4000", "3000"),
			"1000/4000 tokens/m? rounding 500",
		},
		{
			"mistral",
			"",
			trio("x-ratelimit-%s-req-minute", "60", "59") + trio(tokens+"-minute", "5000", "4000") +
				trio(tokens+"-month", "1000000000", "999999999"),
			"1000/5000 tokens/m; 1/60 requests/m; 1/1000000000 tokens/720h0m0s",
		},
		{"mistral by ten seconds", "mistral", trio("x-ratelimit-%s-req-10-second", "10", "9"), "1/10 requests/10s"},
		{
			"cerebras",
			"cerebras",
			trio(requests+"-day", "14400", "14399", "6") + trio(tokens+"-minute", "60000", "20000", "41.207") +
				trio(tokens+"-hour", "", "5"),
			"40000/60000 tokens/m reset 41.207s ±1ms; 1/14400 requests/d reset 6s ±1s",
		},
		{"together", "", trio(plain, "10", "9", "1") + trio("x-tokenlimit-%s", "3000", "2900"),
			"1/10 requests/1s? reset 1s ±1s; 100/3000 tokens/1s?"},
		{"github", "", trio(plain, "5000", "4990", epoch(20*time.Minute)), "10/5000 requests/h? reset 20m0s ±1s"},
		{
			"server's clock is off",
			"",
			trio(plain, "60", "59", epoch(-4*time.Minute)) + "Date: Tue, 03 Nov 2026 10:10:00 GMT",
			"1/60 requests/h? reset 1m0s ±1s",
		},
		{"openrouter", "openrouter", trio(plain, "20", "0", epoch(9*time.Second)+"000"), "20/20 requests/m? reset 9s ±1s"},
		{"extra hyphen", "", trio("x-rate-limit-%s", "15", "14", "30"), "1/15 requests/m? reset 30s ±1s"},

		{"ietf 00", "", trio("ratelimit-%s", "40, 40;w=10", "12", "5"), "28/40 requests/10s reset 5s ±1s"},
		{"ietf 03", "", trio("ratelimit-%s", "40", "12", "25"), "28/40 requests/m? reset 25s ±1s"},
		{
			"ietf 06",
			"",
			trio("ratelimit-%s", "40", "12", "25") + "RateLimit-Policy: 40;w=60, 900;w=86400",
			"28/40 requests/m reset 25s ±1s; -1/900 requests/d",
		},
		{
			"ietf 07",
			"",
			"RateLimit: limit=40, remaining=12, reset=25\nRateLimit-Policy: 40;w=30",
			"28/40 requests/30s reset 25s ±1s",
		},
		{
			"ietf 10",
			"",
			"RateLimit-Policy: \"min\";q=40;w=60\nRateLimit-Policy: \"day\";q=900;w=86400;pk=:YQ==:\n" +
				`RateLimit: "day";r=800, "min";r=12;t=25`,
			"28/40 requests/m reset 25s ±1s; 100/900 requests/d",
		},
		{"ietf other units", "", `RateLimit-Policy: "a";q=9;w=1;qu="content-bytes", "b";q=4;qu="concurrent-requests"`,
			"-1/4 concurrent/0s"},
		{
			"ietf and its legacy twin",
			"",
			trio(plain, "40", "12", epoch(5*time.Second)) + "RateLimit-Policy: \"p\";q=40;w=10\nRateLimit: \"p\";r=12;t=5",
			"28/40 requests/10s reset 5s ±1s",
		},
		{"ietf malformed", "", "RateLimit-Policy: \"min;q=40\nRateLimit: ;;", ""},

		{"zero limit", "", trio(requests, "0", "0", "1s"), ""},
		{"more left than the limit", "", trio(requests, "10", "11", "1s"), ""},
		{"negative", "", trio(requests, "10", "-1", "1s"), ""},
		{"not numbers", "", trio(requests, "NaN", "1") + trio(tokens, "Inf", "1") + trio(plain, "10", "NaN"), ""},
		{"huge", "", trio(requests, "9223372036854775807", "1") + trio(tokens, "1e999", "1"), ""},
		{
			"absurd resets",
			"",
			trio(requests, "10", "9", "900h") + trio(tokens, "10", "9", "-1s") + trio(tokens+"-minute", "20", "19", "5000"),
			"1/10 requests/m?; 1/10 tokens/m?; 1/20 tokens/m",
		},
		{"reset in the past", "", trio(plain, "10", "9", epoch(-time.Hour)), "1/10 requests/h?"},
		{"Retry-After on an answer", "anthropic", "Retry-After: 30", ""},
	}
	for _, tt := range tests {
		r := callTo(tt.provider, Chat).ReadHeader(200, header(tt.header), now)
		if got := describe(r.Readings); got != tt.want || r.Class != Answered || r.RetryAfter != 0 {
			t.Errorf("%s: class %d, wait %v\n got %s\nwant %s", tt.name, r.Class, r.RetryAfter, got, tt.want)
		}
	}
}

func TestReadingsAreBounded(t *testing.T) {
	h := header(trio(requests, "5", "4") + trio(tokens, "5", "4"))
	for i := range 50 {
		h.Add("RateLimit-Policy", fmt.Sprintf(`"p%d";q=9;w=%[1]d`, i+1))
	}
	r := callTo("", Chat).Read(429, h, []byte(`{"error":{"message":"over 70 input tokens per day"}}`), now)
	if len(r.Readings) != maxReadings || !r.Readings[maxReadings-1].Refusing {
		t.Errorf("got %s", describe(r.Readings))
	}
}

func TestRetryAfter(t *testing.T) {
	tests := []struct {
		status       int
		header, body string
		want         time.Duration
	}{
		{429, "Retry-After: 3", "", 3 * time.Second},
		{429, "Retry-After: 0.25", "", 250 * time.Millisecond},
		{429, "Retry-After: Tue, 03 Nov 2026 10:15:07 GMT", "", 7 * time.Second},
		{429, "Retry-After: 2\nretry-after-ms: 1200", "", 1200 * time.Millisecond},
		{429, "Retry-After: 1\nretry-after-ms: 0", "", time.Second},
		{429, "Retry-After: 1", "Please try again in 1m2.5s.", 62500 * time.Millisecond},
		{429, "", "Please retry after 86400 seconds.", day},
		{429, "", "Please retry in 340.5ms.", 340500 * time.Microsecond},
		{429, "Retry-After: 200000", "", 0},
		{429, "Retry-After: 1e300\nretry-after-ms: NaN", "", 0},
		{429, "Retry-After: -5", "", 0},
		{429, trio(plain, "10", "0", "8"), "", 8 * time.Second},
		{429, trio(plain, "10", "0", "8") + "Retry-After: 2", "", 2 * time.Second},
		{429, trio(plain, "10", "3", "8"), "", 0},
		{429, trio(plain, "0", "0", "8"), "", 0},
		{429, `RateLimit: "p";r=0;t=4`, "", 4 * time.Second},
		{429, trio(requests, "10", "0", "1m0s"), "", 0}, // a bucket has room long before it is full
		{403, trio(plain, "60", "0", epoch(time.Hour)), "", time.Hour},
		{503, "Retry-After: 5", "", 5 * time.Second},
		{500, "Retry-After: 5", "", 5 * time.Second},
		{400, "Retry-After: 5", "", 0},
		{200, "Retry-After: 5", `{"error":{"code":429}}`, 0},
	}
	for _, tt := range tests {
		if got := callTo("", Chat).Read(tt.status, header(tt.header), []byte(tt.body), now).RetryAfter; got != tt.want {
			t.Errorf("%v: got %v", tt, got)
		}
	}
}
