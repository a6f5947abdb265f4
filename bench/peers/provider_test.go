package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestABurstAndASteadyPaceCountAlike(t *testing.T) {
	const calls = 60
	for _, pause := range []time.Duration{0, 400 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			labels := jobs[0]
			labels.instant = true
			p := newProvider(&labels)
			for range calls {
				body := strings.NewReader(`{"model":"m","messages":[{"role":"user","content":"Review 1: good"}]}`)
				p.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/v1/chat/completions", body))
				time.Sleep(pause)
			}
			refill, err := p.refillTime()
			want := labels.limit.Per * calls / time.Duration(labels.limit.N)
			if got := p.sinceFirstCall() + refill; err != nil || (got-want).Abs() > 10*time.Millisecond {
				t.Errorf("with pauses of %v: %v, %v; want %v", pause, got, err, want)
			}
		})
	}
}

func TestGradingFindsLostAndWrongRows(t *testing.T) {
	path := filepath.Join(t.TempDir(), "answers.jsonl")
	const output = `{"text":"right","label":"a"}
{"text":"wrong","answer":"b"}
{"text":"unanswered","answer":null}
`
	if err := os.WriteFile(path, []byte(output), 0o600); err != nil {
		t.Fatal(err)
	}
	lost, wrong, err := grade(path, []row{{"right", "a"}, {"wrong", "a"}, {"unanswered", "a"}, {"missing", "a"}})
	if lost != 2 || wrong != 1 || err != nil {
		t.Errorf("%d lost, %d wrong, %v; want 2 and 1", lost, wrong, err)
	}
}
