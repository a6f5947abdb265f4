package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/sluicetest"
)

// A provider is one client's account at a simulated OpenAI. It adds tool calls and a default cap to sluicetest.
type provider struct {
	job       *job
	simulated *sluicetest.Provider

	mu     sync.Mutex
	random *rand.Rand
	first  time.Time // when the first call came

	answered atomic.Int64 // rows, counted only in a job that is killed
}

func newProvider(j *job) *provider {
	p := &provider{job: j, random: rand.New(rand.NewPCG(3, 0))}
	config := sluicetest.Config{
		Dialect: sluicetest.OpenAI, Charging: j.charging, Slots: j.slots, Script: p.script,
		Price: sluicetest.Price{Input: 1, Output: 4},
	}
	if j.limit.N > 0 {
		config.Limits = []sluicetest.Limit{j.limit}
	}
	if !j.instant {
		config.MinLatency = 400 * time.Millisecond
		config.MaxLatency = 800 * time.Millisecond
		config.TokenLatency = 5 * time.Millisecond
	}
	p.simulated = sluicetest.New(config)
	return p
}

func (p *provider) script(call sluicetest.Call) sluicetest.Reply {
	return sluicetest.Reply{Text: p.job.reply(call)}
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // The client has left.
	}
	if !p.arrive() {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusTooManyRequests)
		_, _ = io.WriteString(w, `{"error":{"message":"Too many requests.","type":"rate_limit_error"}}`)
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(p.withDefaultCap(r, body)))
	p.serve(w, r, body)
	if p.job.killed {
		p.answered.Add(int64(len(rowPattern.FindAllIndex(body, -1))))
	}
}

func (p *provider) serve(w http.ResponseWriter, r *http.Request, body []byte) {
	tool := gjson.GetBytes(body, "tools.0.function.name").Str
	if tool == "" {
		p.simulated.ServeHTTP(w, r)
		return
	}
	reply := httptest.NewRecorder()
	p.simulated.ServeHTTP(reply, r)
	maps.Copy(w.Header(), reply.Header())
	w.Header().Del("Content-Length")
	w.WriteHeader(reply.Code)
	_, _ = io.WriteString(w, asToolCall(reply.Body.String(), tool))
}

// arrive notes a call, and reports whether it escapes the stray refusals.
func (p *provider) arrive() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.first.IsZero() {
		p.first = time.Now()
	}
	return p.random.Float64() >= p.job.strays
}

func (p *provider) sinceFirstCall() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.first)
}

// withDefaultCap gives the job's default cap to a request that names none.
func (p *provider) withDefaultCap(r *http.Request, body []byte) []byte {
	var fields map[string]json.RawMessage
	if p.job.defaultCap == 0 || json.Unmarshal(body, &fields) != nil {
		return body
	}
	name := "max_tokens" // The provider prefers max_completion_tokens, if that is there too.
	if strings.HasSuffix(r.URL.Path, "/responses") {
		name = "max_output_tokens"
	}
	if gjson.GetBytes(body, name).Int() == 0 {
		fields[name] = fmt.Append(nil, p.job.defaultCap)
	}
	body, _ = json.Marshal(fields) // They were just parsed.
	return body
}

// asToolCall turns the text of a chat completion into the arguments of a call to the tool.
func asToolCall(completion, tool string) string {
	text := gjson.Get(completion, "choices.0.message.content")
	if !text.Exists() {
		return completion
	}
	call := fmt.Sprintf(`null,"tool_calls":[{"id":"call","type":"function","function":{"name":%q,"arguments":%s}}]`,
		tool, text.Raw)
	changes := strings.NewReplacer(text.Raw, call, `"finish_reason":"stop"`, `"finish_reason":"tool_calls"`)
	return changes.Replace(completion)
}

// refillTime returns how long the quota needs from now to be full again. It asks with a call of its own.
func (p *provider) refillTime() (time.Duration, error) {
	limit := p.job.limit
	if limit.N == 0 {
		return 0, nil
	}
	const probe = `{"model":"m","max_tokens":1,"messages":[{"role":"user","content":"."}]}`
	reply := httptest.NewRecorder()
	start := time.Now()
	p.simulated.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(probe)))
	var correction time.Duration
	header := "X-Ratelimit-Reset-Tokens"
	switch {
	case limit.Unit == sluice.Requests:
		header = "X-Ratelimit-Reset-Requests"
		if reply.Code == http.StatusOK {
			correction = -limit.Per / time.Duration(limit.N) // The probe took a request.
		}
	case p.job.charging == sluicetest.AsGenerated:
		correction = time.Since(start) // The headers are from the probe's end.
	}
	reset, err := time.ParseDuration(reply.Header().Get(header))
	return reset + correction, err
}
