package sluice_test

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/limiter/quota"
	"github.com/sluice/sluice/sluicehttp"
	"github.com/sluice/sluice/sluicetest"
)

// A skewedStore makes one process's learner think differently from the others,
// as that of another build would. It alters only what the log carries for
// learners: prompts seem a tenth longer, and every third answer teaches nothing.
type skewedStore struct{ sluice.Store }

func (s skewedStore) Append(ctx context.Context, account string, w sluice.Write) (sluice.Tail, error) {
	tail, err := s.Store.Append(ctx, account, w)
	tail.Records = slices.Clone(tail.Records)
	for i := range tail.Records {
		var r quota.Record
		if err := r.Decode(tail.Records[i].Data); err != nil {
			return tail, err
		}
		for j := range r.Ops {
			op := &r.Ops[j]
			op.End.Usage.Input += op.End.Usage.Input / 10
			if op.Feedback.Outcome == quota.Accepted && op.Permit%3 == 0 {
				op.Feedback = quota.Feedback{Outcome: quota.Failed}
			}
		}
		tail.Records[i].Data = r.Encode(nil)
	}
	return tail, err
}

func TestLearnersThatDifferShareAStore(t *testing.T) {
	unstated := sluicetest.Config{
		Limits:     []sluicetest.Limit{{N: 20, Per: time.Second, Burst: 20, Hidden: true}},
		MinLatency: 500 * time.Millisecond, MaxLatency: 1500 * time.Millisecond,
	}
	stated := sluicetest.Config{
		Dialect:    sluicetest.OpenAI,
		Limits:     []sluicetest.Limit{{N: 50_000, Unit: sluice.Tokens, Per: time.Minute, Burst: 50_000}},
		MinLatency: 500 * time.Millisecond, MaxLatency: 1500 * time.Millisecond,
	}
	const slots, daily = 32, 600
	for name, c := range map[string]struct {
		provider sluicetest.Config
		declared []string
		// most is the number of calls that the declared limits allow, if they set one.
		most int
	}{
		"unstated rate":       {unstated, []string{"32 concurrent"}, 0},
		"stated tokens":       {stated, []string{"32 concurrent"}, 0},
		"declared daily":      {unstated, []string{"32 concurrent", "600/d"}, daily},
		"declared for tokens": {stated, []string{"32 concurrent", "40k tokens/m"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			equal, differing := runPair(t, c.provider, c.declared, false), runPair(t, c.provider, c.declared, true)
			t.Logf("equal learners: %d served, %d refused; differing: %d served, %d refused",
				equal.Served, equal.Refused, differing.Served, differing.Refused)
			if differing.Served < equal.Served*95/100 || equal.Served < 500 {
				t.Error("throughput was lost")
			}
			if differing.PeakInFlight > slots || c.most > 0 && differing.Calls != c.most {
				t.Errorf("%d calls were made, %d at once, under %q", differing.Calls, differing.PeakInFlight, c.declared)
			}
			if differing.Refused > 2*equal.Refused+differing.Calls/100 {
				t.Error("too many calls were refused")
			}
		})
	}
}

// runPair lets two processes call a provider as fast as they may for 70 seconds.
func runPair(t *testing.T, provider sluicetest.Config, declared []string, differ bool) (stats sluicetest.Stats) {
	const callers = 24
	body := `{"model":"m","max_tokens":50,"messages":[{"role":"user","content":"` + strings.Repeat("word ", 100) + `"}]}`
	synctest.Test(t, func(t *testing.T) {
		store, server := &testStore{latency: time.Millisecond}, sluicetest.New(provider)
		stores := []sluice.Store{store, store}
		if differ {
			stores = []sluice.Store{foreignStore{store}, skewedStore{foreignStore{store}}}
		}
		ctx, cancel := context.WithTimeout(t.Context(), 70*time.Second)
		defer cancel()
		var wg sync.WaitGroup
		for _, store := range stores {
			transport := &sluicehttp.Transport{
				Base: server, Store: store, Limits: parse(t, declared...), MaxWait: 48 * time.Hour,
			}
			defer transport.Close()
			for range callers {
				wg.Go(func() {
					for ctx.Err() == nil {
						post(ctx, transport, body)
						// A call that cannot leave before the deadline fails at once, and fake time must still pass.
						time.Sleep(time.Millisecond)
					}
				})
			}
		}
		wg.Wait()
		stats = server.Stats()
	})
	return stats
}

func post(ctx context.Context, transport http.RoundTripper, body string) {
	const url = "https://api.test/v1/chat/completions"
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if resp, err := transport.RoundTrip(req); err == nil {
		_, _ = io.Copy(io.Discard, resp.Body) // The provider's books say whether it was answered.
		resp.Body.Close()
	}
}
