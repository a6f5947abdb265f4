package proxy

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/filestore"
	"github.com/sluice/sluice/sluicehttp"
	"github.com/sluice/sluice/sluicetest"
)

// These limits of the monitor are documented.
const (
	maxSeries     = 200
	maxLabelBytes = 120
	charted       = 3 * time.Minute
)

// startBusy returns a proxy that, 2.5 s ago, sent two calls and held one back.
func startBusy(t *testing.T) *rig {
	transport := limited(t, "2/m", "9/m per user")
	transport.Account = "team"
	r := startInBubble(t, sluicetest.New(sluicetest.Config{
		Dialect: sluicetest.OpenAI,
		Limits:  []sluicetest.Limit{{N: 60_000, Burst: 60_000, Unit: sluice.Tokens, Per: time.Minute}},
	}), setup{Transport: transport})
	for range 3 {
		go r.chat("m")
		synctest.Wait()
	}
	time.Sleep(2500 * time.Millisecond)
	return r
}

func TestStatusTellsWhatHoldsCallsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := gjson.Get(startBusy(t).get("/status.json").body, "accounts.0")
		for path, want := range map[string]string{
			"name":                       "provider.test/team",
			"limits.0.name":              "2 requests/m",
			"limits.0.history":           "[100,100]",
			"limits.1.per_user":          "true",
			"models.0.name":              "m",
			"models.0.sentence":          "1 call is waiting for the limit of 2 requests/m; the next goes in 58 s.",
			"models.0.history.#.waiting": "[1,1]",
			"models.0.history.#.sent":    "[2]",
			"models.0.limits.0.source":   "headers",
			"models.0.limits.0.capacity": "60000",
		} {
			if got := account.Get(path).String(); got != want {
				t.Errorf("%s is %s, want %s", path, got, want)
			}
		}
	})
}

func TestMetricsCountCallsAndLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startBusy(t)
		r.get("/nowhere")
		metrics := strings.ReplaceAll(r.get("/metrics").body, `account="provider.test/team",`, "")
		for _, line := range []string{
			`sluice_attempts_total{model="m",result="accepted"} 2`,
			`sluice_wait_seconds_bucket{model="m",le="0.001"} 2`,
			`sluice_wait_seconds_count{model="m"} 2`,
			`sluice_waiting_calls{model="m"} 1`,
			`sluice_held{cause="limit",model="m"} 1`,
			`sluice_limit_remaining{limit="2/m",model="",source="declared"} 0`,
			`sluice_limit_size{limit="tokens/1m0s",model="m",source="headers"} 60000`,
			`sluice_proxy_refusals_total{reason="no-route"} 1`,
			`sluice_proxy_open_calls 1`,
		} {
			if !strings.Contains(metrics, "\n"+line+"\n") {
				t.Errorf("no line %s", line)
			}
		}
		if t.Failed() {
			t.Log(metrics)
		}
	})
}

func TestCallersCannotMakeLabelsGrow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInBubble(t, sluicetest.New(sluicetest.Config{}), setup{Transport: limited(t, "1000/s")})
		const calls = maxSeries + 50
		for i := range calls {
			model := fmt.Sprint(i, "\"\n", strings.Repeat("한", 100))
			r.chat(model, fmt.Sprint("Authorization: Bearer ", testKey, i)).want(t, http.StatusOK, "")
		}
		got := r.get("/metrics")
		got.want(t, http.StatusOK, "")
		for metric, want := range map[string]int{
			"\nsluice_waiting_calls{":               maxSeries + 1,
			"\nsluice_limit_size{":                  maxSeries,
			`model="(other)",result="accepted"} 50`: 1,
		} {
			if n := strings.Count(got.body, metric); n != want {
				t.Errorf("%q occurs %d times, want %d", metric, n, want)
			}
		}
		all := got.body + r.get("/status.json").body
		if strings.Contains(all, testKey) || strings.Contains(all, strings.Repeat("한", maxLabelBytes/3)) {
			t.Error("a key or an unbounded name is shown")
		}
	})
}

func TestIdleSeriesAreDroppedAndHistoryIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInBubble(t, sluicetest.New(sluicetest.Config{}), setup{})
		r.chat("idle")
		for range 7 {
			time.Sleep(10 * time.Minute)
			r.chat("busy")
		}
		time.Sleep(time.Minute)
		r.wantStatus(map[string]string{
			"accounts.0.models.#.name":      `["busy"]`,
			"accounts.0.models.0.history.#": "180",
		})
		if sent := r.monitor.Totals().Calls; sent != 8 {
			t.Errorf("the total is %d", sent)
		}
	})
}

// A countingStore counts what reaches a store.
type countingStore struct {
	sluice.Store
	appends atomic.Int64
}

func (s *countingStore) Append(ctx context.Context, account string, w sluice.Write) (sluice.Tail, error) {
	s.appends.Add(1)
	return s.Store.Append(ctx, account, w)
}

func TestManyRejectedKeysLeaveTheProxyIdleAndMakeRoom(t *testing.T) {
	files, err := filestore.Open(t.TempDir(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer files.Close()
	synctest.Test(t, func(t *testing.T) {
		store := &countingStore{Store: files}
		provider := sluicetest.New(sluicetest.Config{Key: testKey})
		r := startInBubble(t, provider, setup{Transport: &sluicehttp.Transport{Store: store}})
		for i := range maxSeries + 50 {
			r.chat("m", fmt.Sprint("Authorization: Bearer wrong-", i)).want(t, http.StatusUnauthorized, "")
		}
		appendsIn := func(span time.Duration) int64 {
			before := store.appends.Load()
			time.Sleep(span)
			return store.appends.Load() - before
		}
		appendsIn(20 * time.Second)
		if n := appendsIn(10 * time.Second); n > 10*16 {
			t.Errorf("the store was asked %d times in 10 s", n)
		}
		appendsIn(charted)
		if n := appendsIn(time.Minute); n > 0 {
			t.Errorf("later, the store was still asked %d times a minute", n)
		}
		r.chat("real").want(t, http.StatusOK, "")
		r.wantStatus(map[string]string{"accounts.#.models.#.name": `[["real"]]`})
	})
}
