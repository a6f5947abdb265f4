package proxy

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/sluicehttp"
	"github.com/sluice/sluice/sluicetest"
)

// startBusy returns a proxy that, 2.5 s ago, sent two calls and held one back.
func startBusy(t *testing.T) *rig {
	transport := limited(t, "2/m", "9/m per user")
	transport.Account = "team"
	r := startInBubble(t, sluicetest.New(sluicetest.Config{
		Dialect: sluicetest.OpenAI,
		Limits:  []sluicetest.Limit{{N: 60_000, Burst: 60_000, Unit: sluice.Tokens, Per: time.Minute}},
	}), Config{Transport: transport})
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
			"models.0.sentence":          "1 call is waiting for room under the limit of 2 requests/m; the next goes in 58s.",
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
		r := startInBubble(t, sluicetest.New(sluicetest.Config{}), Config{Transport: limited(t, "1000/s")})
		const calls = maxSeries + 50
		for i := range calls {
			model := fmt.Sprint(i, "\"\n", strings.Repeat("한", 100))
			r.chat(model, fmt.Sprint("Authorization: Bearer ", testKey, i)).want(t, http.StatusOK, "")
		}
		r.monitor.observe(sluicehttp.Event{Account: "\xff", Model: "\xff"})
		got := r.get("/metrics")
		got.want(t, http.StatusOK, "")
		for metric, want := range map[string]int{"\nsluice_waiting_calls{": maxSeries + 1, "\nsluice_limit_size{": maxSeries, `model="(other)",result="accepted"} 50`: 1} {
			if n := strings.Count(got.body, metric); n != want {
				t.Errorf("%q occurs %d times, want %d", metric, n, want)
			}
		}
		if all := got.body + r.get("/status.json").body; strings.Contains(all, testKey) || strings.Contains(all, strings.Repeat("한", maxLabelBytes/3)) {
			t.Error("a key or an unbounded name is shown")
		}
	})
}

func TestIdleSeriesMakeRoomAndHistoryIsBounded(t *testing.T) {
	m := newMonitor(func() []sluice.Snapshot { return nil })
	m.observe(sluicehttp.Event{Account: "a", Model: "idle", Sent: true})
	for range idleSamples + 1 {
		m.observe(sluicehttp.Event{Account: "a", Model: "busy", Sent: true})
		m.sample()
	}
	models := m.accounts()[0].Models
	if len(models) != 1 || models[0].Name != "busy" || len(models[0].History) != keptSamples {
		t.Errorf("%d models are left; the first is %s, with %d samples", len(models), models[0].Name, len(models[0].History))
	}
	if sent := m.totals().Sent; sent != idleSamples+2 {
		t.Errorf("the total is %d", sent)
	}
}
