package sluicetest_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/sluice/sluice/sluicetest"
	"github.com/tidwall/gjson"
)

const chatPath = "/v1/chat/completions"

type limits = []sluicetest.Limit

// bubble runs a subtest in fake time, against a new provider.
func bubble(t *testing.T, name string, c sluicetest.Config, test func(*testing.T, *sluicetest.Provider)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, sluicetest.New(c)) })
	})
}

type reply struct {
	status int
	header http.Header
	body   string
	err    error
}

func (r reply) get(path string) gjson.Result { return gjson.Get(r.body, path) }

// events returns the JSON of each event in a stream.
func (r reply) events() (events []gjson.Result) {
	for line := range strings.Lines(r.body) {
		if json, ok := strings.CutPrefix(line, "data: "); ok && !strings.HasPrefix(json, "[DONE]") {
			events = append(events, gjson.Parse(strings.TrimSpace(json)))
		}
	}
	return events
}

func newRequest(ctx context.Context, url, body string) *http.Request {
	if strings.HasPrefix(url, "/") {
		url = "http://provider.test" + url
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	return req
}

func send(via http.RoundTripper, req *http.Request) reply {
	resp, err := via.RoundTrip(req)
	if err != nil {
		return reply{err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, string(body), err}
}

func post(via http.RoundTripper, url, body string) reply {
	return send(via, newRequest(context.Background(), url, body))
}

// chatBody takes more fields as text that starts with a comma.
func chatBody(model, prompt, more string) string {
	return fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":%q}]%s}`, model, prompt, more)
}

func chat(p *sluicetest.Provider, prompt string) reply {
	return post(p, chatPath, chatBody("m", prompt, ""))
}

// sized sends a call of exactly that many input tokens, and a cap unless it is 0.
func sized(p *sluicetest.Provider, input, maxTokens int) reply {
	return post(p, chatPath, chatBody("m", strings.Repeat("a ", input-4), fmt.Sprintf(`,"max_tokens":%d`, maxTokens)))
}

// drain calls until a refusal, and returns how many calls were served.
func drain(p *sluicetest.Provider, model string) (n int) {
	for n < 1000 && post(p, chatPath, chatBody(model, "hi", "")).status == http.StatusOK {
		n++
	}
	return n
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func contains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from %s", want, got)
		}
	}
}
