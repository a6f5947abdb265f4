package provider

import (
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice"
)

func within[N int | time.Duration](n, most N) bool { return n >= 0 && n <= most }

// checkSane fails if r holds anything that could stall a limiter, open it wide or leak the key.
func checkSane(t *testing.T, r Reply) {
	t.Helper()
	ok := within(r.RetryAfter, maxRetryAfter) && (r.Class != Answered || r.RetryAfter == 0)
	ok = ok && (r.Class == Answered) == (r.Cause == "") && len(r.Readings) <= maxReadings
	ok = ok && within(r.Usage.Input, maxTokens) && within(r.Usage.Output, maxTokens)
	ok = ok && len(r.Message) <= maxMessageLen+len("…") && utf8.ValidString(r.Message)
	ok = ok && !strings.Contains(r.Message, testKey)
	for _, l := range r.Readings {
		ok = ok && l.N > 0 && l.N <= maxAmount && l.Used >= -1
		ok = ok && (l.Per > 0 || l.Unit == sluice.InFlight) && l.Per <= maxSpan
		ok = ok && within(l.Reset, maxSpan) && within(l.Wait, maxRetryAfter)
		ok = ok && (!l.Refusing || r.Class == RateLimited)
	}
	if !ok {
		t.Fatalf("got %+v", r)
	}
}

func FuzzInspect(f *testing.F) {
	f.Add("/v1/chat/completions",
		`{"model":"a\/b","n":2,"max_tokens":5,"messages":[{"role":"user","content":"\u00e9\\"}]}`)
	f.Add("/models/g:generateContent/",
		`{"contents":[{"parts":[{"inlineData":{"data":"AA"}}]}],"generationConfig":{"maxOutputTokens":1}}`)
	f.Fuzz(func(t *testing.T, path, body string) {
		r := post(t, "http://h", nil)
		r.URL.Path = path
		c := Inspect(r, []byte(body))
		soundName := len(c.Model) <= maxModelLen && utf8.ValidString(c.Model)
		if !within(c.Input, maxTokens) || !within(c.Output, maxTokens) || !soundName {
			t.Fatalf("got %+v", c)
		}
	})
}

func FuzzHeaders(f *testing.F) {
	f.Add(trio(requests, "10", "9", "6s") + trio(plain, "10", "0", epoch(day)) + trio(tokens+"-day", "5", "1", "1.5") +
		"Retry-After: 1")
	f.Add("RateLimit-Policy: \"a\";q=4;w=6;pk=:YQ==:, (1 2);d=@1;s=%\"a%20\"\nRateLimit: \"a\";r=0;t=2")
	f.Add("RateLimit: limit=4, remaining=1, reset=2, d=@1\nRateLimit-Limit: 4, 4;w=1")
	f.Fuzz(func(t *testing.T, lines string) {
		for _, status := range []int{200, 403, 429} {
			checkSane(t, callTo("", Chat).ReadHeader(status, header(lines), now))
		}
	})
}

func FuzzRead(f *testing.F) {
	for _, s := range errorSamples {
		f.Add(uint16(s.status), uint8(Chat), s.body[:min(len(s.body), 500)])
	}
	f.Add(uint16(429), uint8(Gemini), geminiRefusal("Please retry in 1s. "+testKey, "GenerateRequestsPerDay", "5"))
	f.Add(uint16(429), uint8(Chat),
		limitReached("on tokens per min (TPM): Limit 8, Used 7, Requested 2. Please try again in 3s."))
	h := header(trio(tokens, "8", "1", "52s"))
	f.Fuzz(func(t *testing.T, status uint16, api uint8, body string) {
		c := callTo("groq", API(api)%(OllamaEmbeddings+1))
		checkSane(t, c.Read(int(status), h, []byte(body), now))
	})
}

func FuzzObserver(f *testing.F) {
	for _, s := range streamSamples {
		f.Add(uint8(s.api), uint8(0), []byte(s.stream[:min(len(s.stream), 500)]))
	}
	f.Fuzz(func(t *testing.T, api, chunk uint8, stream []byte) {
		whole := observe(API(api)%(OllamaEmbeddings+1), "", stream, len(stream)+1)
		checkSane(t, whole)
		pieces := observe(API(api)%(OllamaEmbeddings+1), "", stream, int(chunk)+1)
		if !reflect.DeepEqual(whole, pieces) {
			t.Fatalf("whole: %+v\nin pieces: %+v", whole, pieces)
		}
	})
}

func FuzzDecode(f *testing.F) {
	for _, encoding := range encodings[1:] {
		f.Add(encode(f, encoding, sse(delta)))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, encoding := range encodings[1:] {
			if got, _ := Decode(encoding, body, 1000); len(got) > 1000 {
				t.Fatalf("%s: got %d bytes", encoding, len(got))
			}
		}
	})
}
