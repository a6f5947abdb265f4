package provider

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice"
)

func sse(events ...string) string { return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n" }

const (
	delta        = `{"choices":[{"delta":{"content":"a } \" {\"usage\":{\"prompt_tokens\":9}} \\"}}],"usage":null}`
	usage        = `"usage":{"prompt_tokens":10,"completion_tokens":5}`
	messageStart = "event: message_start\ndata: " + `{"type":"message_start","message":{"usage":{"input_tokens":8,` +
		`"cache_creation_input_tokens":2,"output_tokens":1}}}` + "\n\n"
	geminiFirst = `{"candidates":[{}],"usageMetadata":{"promptTokenCount":10,"candidatesTokenCount":1}}`
	geminiLast  = `{"candidates":[{}],"usageMetadata":{"promptTokenCount":10,"candidatesTokenCount":3,` +
		`"thoughtsTokenCount":2}}`
)

// Each stream that gives its usage has 10 tokens in and 5 out.
var streamSamples = []struct {
	name   string
	api    API
	stream string
	known  bool
	class  Class
}{
	{"chat", Chat, sse(delta, `{"choices":[],`+usage+`}`, "[DONE]"), true, Answered},
	{"chat without usage", Chat, sse(delta, "[DONE]"), false, Answered},
	{"groq", Chat, sse(delta, `{"x_groq":{`+usage+`}}`), true, Answered},
	{"groq, twice", Chat, sse(`{"x_groq":{` + usage + `},` + usage + `}`), true, Answered},
	{"comments", Chat, ": OPENROUTER PROCESSING {\"\n\n: {\ndata:{" + usage + "}", true, Answered},
	{"after a broken event", Chat, sse(`{"a":{`, `{"b":"c`, "{"+usage+"}"), true, Answered},
	{"responses", Responses, sse(`{"type":"response.created","response":{"error":null,"usage":null}}`,
		`{"type":"response.completed","response":{"error":null,"output":[{"text":"`+strings.Repeat(`\"\\x`, 3000)+
			`"}],"usage":{"input_tokens":10,"output_tokens":5}}}`), true, Answered},
	{
		"anthropic", Messages, messageStart +
			sse(`{"type":"message_delta","usage":{"input_tokens":null,"output_tokens":5}}`), true, Answered,
	},
	{"anthropic, cut short", Messages, messageStart, false, Answered},
	{"gemini", Gemini, strings.ReplaceAll(sse(geminiFirst, geminiLast), "\n", "\r\n"), true, Answered},
	{
		"gemini's array", Gemini, "[" + geminiFirst + "\n,\r\n" + strings.ReplaceAll(geminiLast, ",", ",\n  ") + "\n]",
		true, Answered,
	},
	{"an unknown API", Unrecognised, sse(`{"error":"x",` + usage + `}`), false, Answered},

	{
		"groq's error event", Chat, sse(delta) + "event: error\n" + sse(`{"error":{"message":"no","status_code":400}}`),
		false, BadCall,
	},
	{"groq stops early", Chat, sse(`{"x_groq":{"error":"stopped"}}`), false, Failed},
	{
		"openrouter's error", Chat, sse(`{"error":{"code":502,"message":"down"},"choices":[{"finish_reason":"error"}],` +
			usage + `}`), true, Failed,
	},
	{
		"nested error", Responses, sse(`{"type":"error","error":{"code":"rate_limit_exceeded","message":"slow"}}`), false,
		RateLimited,
	},
	{"flat error", Responses, sse(`{"type":"error","code":"rate_limit_exceeded","message":"slow"}`), false, RateLimited},
	{
		"failed response", Responses, sse(`{"type":"response.failed","response":{"error":{"code":"insufficient_quota"}}}`),
		false, BadAccount,
	},
	{
		"anthropic's error", Messages, messageStart + sse(anthropicError("overloaded_error", "Overloaded")), false,
		Overloaded,
	},
	{"gemini's bare error", Gemini, geminiRefusal("", "GenerateRequestsPerMinute", "5"), false, RateLimited},
}

var encodings = []string{"", "gzip", "deflate", "br", "zstd"}

func encode(t testing.TB, encoding, text string) []byte {
	t.Helper()
	var b bytes.Buffer
	var w io.WriteCloser
	switch encoding {
	case "":
		return []byte(text)
	case "gzip":
		w = gzip.NewWriter(&b)
	case "deflate":
		w = zlib.NewWriter(&b)
	case "br":
		w = brotli.NewWriterLevel(&b, 1)
	case "zstd":
		w, _ = zstd.NewWriter(&b, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	}
	if _, err := io.WriteString(w, text); err != nil || w.Close() != nil {
		t.Fatal("cannot compress with", encoding)
	}
	return b.Bytes()
}

func observe(api API, encoding string, stream []byte, chunk int) Reply {
	o := callTo("", api).Observe(header("Content-Encoding: " + encoding))
	for p := range slices.Chunk(stream, chunk) {
		_, _ = o.Write(p)
	}
	return o.End(now)
}

func TestStreams(t *testing.T) {
	for _, tt := range streamSamples {
		var want sluice.Usage
		if tt.known {
			want = sluice.Usage{Input: 10, Output: 5}
		}
		for _, encoding := range encodings {
			stream := encode(t, encoding, tt.stream)
			for _, chunk := range []int{1, 1 << 20} {
				r := observe(tt.api, encoding, stream, chunk)
				if r.Class != tt.class || r.UsageKnown != tt.known || r.Usage != want {
					t.Errorf("%s (%q, in chunks of %d): got %+v", tt.name, encoding, chunk, r)
				}
			}
		}
	}
}

func TestAStreamIsUnfinishedUntilItsLastEvent(t *testing.T) {
	const quoting = `{"choices":[{"delta":{"content":"\"finish_reason\":\"stop\" [DONE]"},"finish_reason":null}]}`
	for _, tt := range []struct {
		api         API
		start, last string
	}{
		{Chat, sse(delta, quoting), sse("[DONE]")},
		{Chat, sse(`{"choices":[{"finish_reason":""}]}`), sse(`{"choices":[{"finish_reason": "length"}]}`)},
		{Chat, ": [DONE]\n\n", sse(`{"choices":[` + strings.Repeat("0,", maxEvent) + `0]}`)},
		{Messages, messageStart, sse(`{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`)},
		{Messages, messageStart, sse(`{"type":"message_stop"}`)},
		{Responses, sse(`{"type":"response.created"}`), sse(`{"type":"response.completed"}`)},
		{Responses, "", sse(`{"response":{"incomplete_details":{"reason":"max_output_tokens"}}}`)},
		{Gemini, "[" + geminiFirst, `,{"candidates":[{"finishReason": "STOP"}]}]`},
		{Gemini, "", sse(`{"promptFeedback":{"blockReason":"SAFETY"}}`)},
	} {
		for stream, want := range map[string]bool{tt.start: true, tt.start + tt.last: false} {
			for _, encoding := range []string{"", "gzip"} {
				o := callTo("", tt.api).Observe(header("Content-Encoding: " + encoding))
				_, _ = o.Write(encode(t, encoding, stream))
				o.End(now)
				if o.Unfinished() != want {
					t.Errorf("%.200s (%q): unfinished is %v", stream, encoding, !want)
				}
			}
		}
	}
}

func TestAnObserversMemoryIsBounded(t *testing.T) {
	for _, tt := range []struct {
		encoding, start, filler, end string
		known                        bool
		most                         int
	}{
		{"", `data: {"image":"`, "A", `",` + usage + "}", true, 2 * maxString},
		{"", "data: ", "{", "\n\n" + sse("{"+usage+"}"), true, maxEvent},
		{"gzip", "", "A", "", false, maxPacked},
	} {
		o := callTo("", Chat).Observe(header("Content-Encoding: " + tt.encoding))
		_, _ = io.WriteString(o, tt.start+strings.Repeat(tt.filler, 5<<20))
		if held := len(o.events.object) + len(o.packed); held > tt.most {
			t.Errorf("%v: holds %d bytes", tt, held)
		}
		_, _ = io.WriteString(o, tt.end)
		if r := o.End(now); r.UsageKnown != tt.known {
			t.Errorf("%v: got %+v", tt, r)
		}
	}
}

func TestWhichRepliesAreStreams(t *testing.T) {
	const sized = "application/json\nContent-Length: 9"
	for _, tt := range []struct {
		api         API
		asked       bool
		contentType string
		want        bool
	}{
		{Chat, false, "text/event-stream; charset=utf-8", true},
		{Chat, false, "application/json", false},
		{Chat, true, "text/plain", true},
		{Chat, true, "application/json", true},
		{Chat, true, sized, false},
		{Chat, true, "text/html", false},
		{Gemini, true, sized, true},
	} {
		if got := (Call{API: tt.api, Stream: tt.asked}).Streams(header("Content-Type: " + tt.contentType)); got != tt.want {
			t.Errorf("%v: got %v", tt, got)
		}
	}
}

func TestDecode(t *testing.T) {
	text := strings.Repeat("some text ", 1000)
	for _, encoding := range encodings[1:] {
		packed := encode(t, encoding, text)
		if got, err := Decode(encoding, packed, len(text)); err != nil || string(got) != text {
			t.Errorf("%s: got %d bytes, %v", encoding, len(got), err)
		}
		if _, err := Decode(encoding, packed, len(text)-1); err == nil {
			t.Errorf("%s: the limit was ignored", encoding)
		}
		if _, err := Decode(encoding, packed[:len(packed)/2], len(text)); err == nil {
			t.Errorf("%s: half a body was accepted", encoding)
		}
	}
	if got, err := Decode("identity", []byte("a"), 9); err != nil || string(got) != "a" {
		t.Errorf("identity: got %q, %v", got, err)
	}
	if _, err := Decode("compress", nil, 9); err == nil {
		t.Error("an unknown encoding was accepted")
	}
}
