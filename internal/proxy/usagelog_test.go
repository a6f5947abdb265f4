package proxy

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/proxy/monitor"
	"github.com/sluice/sluice/sluicetest"
)

// A usageLine has the documented fields of the usage log.
type usageLine struct {
	Time                                     time.Time
	Route, Account, Model, User, Tier, Error string
	Status, Attempts                         int

	InputTokens      int     `json:"input_tokens"`
	CachedTokens     int     `json:"cached_tokens"`
	OutputTokens     int     `json:"output_tokens"`
	TokensUnreported bool    `json:"tokens_unreported"`
	WaitSeconds      float64 `json:"wait_seconds"`
	WaitCause        string  `json:"wait_cause"`
	WaitLimit        string  `json:"wait_limit"`
	ProviderSeconds  float64 `json:"provider_seconds"`
}

func openUsageLog(t *testing.T, path string) *monitor.UsageLog {
	t.Helper()
	log := monitor.NewUsageLog(slog.New(slog.DiscardHandler))
	err := log.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func readUsageLog(t *testing.T, path string) (lines []usageLine) {
	t.Helper()
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if strings.Contains(line, testKey) || strings.Contains(line, "private prompt") {
			t.Errorf("a secret is in %s", line)
		}
		var parsed usageLine
		err := json.Unmarshal([]byte(line), &parsed)
		if err != nil {
			t.Fatalf("%v in %s", err, line)
		}
		lines = append(lines, parsed)
	}
	return lines
}

func TestUsageLogHasOneLineForEachCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "usage.jsonl")
		log := openUsageLog(t, path)
		provider := sluicetest.New(sluicetest.Config{
			MinLatency: 2 * time.Second,
			Script: func(c sluicetest.Call) sluicetest.Reply {
				if c.Model == "broken" {
					return errorReply(500, "server_error", "No luck with private prompt and "+testKey)
				}
				return sluicetest.Reply{}
			},
		})
		transport := limited(t, "1/10s for m")
		transport.Account = "team"
		r := startInBubble(t, provider, setup{Transport: transport, UsageLog: log})

		r.chat("m", "Sluice-User: ann \"1\"", "Sluice-Tier: pro")
		first := provider.Stats()
		streamed := strings.Replace(chatBody("m", true), "{", `{"stream_options":{"include_usage":true},`, 1)
		waited := r.send(r.request(http.MethodPost, chatPath, streamed)).header.Get("Sluice-Waited")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		r.send(r.request(http.MethodPost, chatPath, chatBody("m", false)).WithContext(ctx))
		synctest.Wait()
		r.chat("m", "Sluice-Max-Wait: 0")
		r.chat("broken")
		r.get("/ai/../x?key=" + testKey)
		synctest.Wait()
		err := log.Close()
		if err != nil || waited != "8.2" {
			t.Errorf("Close gave %v, and the second call waited %s", err, waited)
		}

		const account, limit = "provider.test/team", "1/10s for m"
		want := []usageLine{
			{Model: "m", User: `ann "1"`, Tier: "pro", Status: 200, Attempts: 1, ProviderSeconds: 2},
			{Model: "m", Status: 200, Attempts: 1, ProviderSeconds: 2, WaitSeconds: 8.2, WaitCause: "limit"},
			{Model: "m", Status: 499, Error: "hung-up", WaitSeconds: 1, WaitCause: "limit"},
			{Model: "m", Status: 429, Error: "max-wait", WaitCause: "limit"},
			{Model: "broken", Status: 500, Error: "server-error", Attempts: 3, ProviderSeconds: 6, WaitCause: "retry"},
			{Status: 400, Error: "bad-request"},
		}
		got := readUsageLog(t, path)
		if len(got) != len(want) {
			t.Fatalf("the log has %+v", got)
		}
		want[4].WaitSeconds = got[4].WaitSeconds // A backoff is random.
		for i, line := range want {
			line.Time, line.Route = got[i].Time, "ai"
			if line.Model != "" {
				line.Account = account
			}
			if line.WaitCause == "limit" {
				line.WaitLimit = limit
			}
			if line.Status == http.StatusOK {
				line.InputTokens, line.OutputTokens = first.Input, first.Output
			}
			if got[i] != line {
				t.Errorf("line %d is\n%+v, want\n%+v", i, got[i], line)
			}
		}
	})
}

func TestUsageLogHasCachedTokensAndSaysWhenThereAreNoFigures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "usage.jsonl")
		log := openUsageLog(t, path)
		r := startInBubble(t, sluicetest.New(sluicetest.Config{Script: func(c sluicetest.Call) sluicetest.Reply {
			if c.Model == "silent" {
				return sluicetest.Reply{Body: `{"content":[]}`}
			}
			const usage = `{"input_tokens":10,"cache_read_input_tokens":2000,"output_tokens":5}`
			return sluicetest.Reply{Body: `{"content":[],"usage":` + usage + `}`}
		}}), setup{UsageLog: log})
		for _, model := range []string{"cached", "silent"} {
			r.send(r.request(http.MethodPost, "/ai/messages", chatBody(model, false), "Anthropic-Version: 2023-06-01"))
			synctest.Wait()
		}
		_ = log.Close()
		got := readUsageLog(t, path)
		if got[0].InputTokens != 2010 || got[0].CachedTokens != 2000 || got[0].TokensUnreported {
			t.Errorf("the cached call is %+v", got[0])
		}
		if !got[1].TokensUnreported {
			t.Errorf("the call with no figures is %+v", got[1])
		}
	})
}
