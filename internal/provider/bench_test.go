package provider

import (
	"fmt"
	"strings"
	"testing"
)

func BenchmarkInspect(b *testing.B) {
	const line = "A line of ordinary text with one \"quoted\" word in it, and no more than that.\n"
	for _, size := range []int{100, 1 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			r := post(b, "https://api.groq.com/openai/v1/chat/completions", groq.Header(testKey))
			body := fmt.Appendf(nil, `{"model":"m","messages":[{"role":"user","content":%q}],"max_tokens":100}`,
				strings.Repeat(line, size/len(line)))
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				Inspect(r, body)
			}
		})
	}
}

func BenchmarkRead(b *testing.B) {
	c := callTo("groq", Chat)
	h := header(trio(requests, "1000", "997", "4m19.2s") + trio(tokens, "8000", "6800", "9s") +
		"Date: x\nContent-Type: x\nContent-Length: 1")
	body := []byte(`{"id":"c1","object":"chat.completion","created":1,"model":"m","choices":[{"index":0,` +
		`"message":{"role":"assistant","content":"` +
		strings.Repeat(`A line.\n`, 50) + `"},"finish_reason":"stop"}],` + usage + `}`)
	b.ReportAllocs()
	for b.Loop() {
		c.Read(200, h, body, now)
	}
}

func BenchmarkObserver(b *testing.B) {
	o := callTo("", Chat).Observe(nil)
	chunk := []byte(sse(`{"id":"c1","object":"chat.completion.chunk","created":1,"model":"m","choices":[{"index":0,` +
		`"delta":{"content":"word"},"finish_reason":null}],"usage":null}`))
	b.SetBytes(int64(len(chunk)))
	b.ReportAllocs()
	for b.Loop() {
		_, _ = o.Write(chunk)
	}
}
