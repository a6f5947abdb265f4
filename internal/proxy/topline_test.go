package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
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

// wantStatus checks values of status.json, by their paths. A value may be a part of what is there.
func (r *rig) wantStatus(values map[string]string) {
	r.t.Helper()
	status := r.get("/status.json").body
	for path, want := range values {
		if got := gjson.Get(status, path).String(); !strings.Contains(got, want) {
			r.t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}

// wantMetrics checks for whole lines, which are given without the account.
func (r *rig) wantMetrics(lines ...string) {
	r.t.Helper()
	account := gjson.Get(r.get("/status.json").body, "accounts.0.name").Str
	metrics := strings.ReplaceAll(r.get("/metrics").body, fmt.Sprintf("account=%q,", account), "")
	for _, line := range lines {
		if !strings.Contains(metrics, "\n"+line+"\n") {
			name, _, _ := strings.Cut(strings.ReplaceAll(line, "{", " "), " ")
			r.t.Errorf("no line %s among %q", line, regexp.MustCompile("(?m)^"+name+".*").FindAllString(metrics, -1))
		}
	}
}

// wantTopLine checks the level and the headline of the first finding, and a part of its sentence.
func (r *rig) wantTopLine(level, headline, sentence string) {
	r.t.Helper()
	r.wantStatus(map[string]string{
		"findings.0.level": level, "findings.0.headline": headline, "findings.0.sentence": sentence,
	})
}

func (r *rig) wantNothingWrong() {
	r.t.Helper()
	r.wantStatus(map[string]string{"findings": "[]"})
}

// prompt is the time within which the top line follows a change.
const prompt = 15 * time.Second

func errorReply(status int, code, message string) sluicetest.Reply {
	return sluicetest.Reply{Status: status, Body: fmt.Sprintf(`{"error":{"message":%q,"code":%q}}`, message, code)}
}

func TestAFailingProviderIsAnErrorUntilItAnswers(t *testing.T) {
	for _, c := range []struct {
		status       int
		code, result string
	}{
		{500, "server_error", "failed"},
		{401, "invalid_api_key", "rejected"},
		{404, "model_not_found", "rejected"},
		{400, "invalid_value", "rejected"},
		{429, "insufficient_quota", "rejected"},
		{429, "rate_limit_exceeded", "throttled"},
		{503, "overloaded_error", ""}, // It is throttled at first, and then an outage.
	} {
		t.Run(c.code, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var broken atomic.Bool
				provider := sluicetest.New(sluicetest.Config{Script: func(sluicetest.Call) sluicetest.Reply {
					if broken.Load() {
						return errorReply(c.status, c.code, "Its own words about "+testKey)
					}
					return sluicetest.Reply{}
				}})
				r := startInBubble(t, provider, setup{})
				r.chat("m").want(t, http.StatusOK, "")
				broken.Store(true)
				for range 5 {
					r.chat("m", "X-Stainless-Timeout: 20")
					time.Sleep(15 * time.Second)
				}
				time.Sleep(2 * time.Minute) // Silence is no recovery.
				r.wantStatus(map[string]string{
					"findings.0.level":    "error",
					"findings.0.sentence": fmt.Sprintf("got %d: Its own words about [key].", c.status),
				})
				r.wantMetrics(`sluice_trouble{model="m"} 2`, `sluice_attempts_total{model="m",result="accepted"} 1`)
				if errors := provider.Stats().Calls - 1; c.result != "" {
					r.wantMetrics(fmt.Sprintf(`sluice_attempts_total{model="m",result=%q} %d`, c.result, errors))
				}

				broken.Store(false)
				r.chat("m").want(t, http.StatusOK, "")
				time.Sleep(prompt)
				r.wantNothingWrong()
			})
		})
	}
}

func TestOneFailureAmongAnswersIsOnlyAWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		r := startInBubble(t, sluicetest.New(sluicetest.Config{Script: func(sluicetest.Call) sluicetest.Reply {
			if calls.Add(1) == 5 {
				return errorReply(400, "invalid_value", "Bad temperature")
			}
			return sluicetest.Reply{}
		}}), setup{})
		for range 5 {
			r.chat("m")
		}
		r.wantStatus(map[string]string{"findings.0.level": "warning", "findings.0.sentence": "400: Bad temperature."})
	})
}

func TestASpentLimitIsAnErrorThoughNoCallWaits(t *testing.T) {
	for limit, want := range map[string]string{
		"5/d": `[{"level":"error","headline":"Calls are blocked","sentence":"A new call would wait for the limit ` +
			`of 5 requests/d; there is room again in 24 h."`,
		"5/d per user": "[]",
		"5/m":          "[]",
	} {
		synctest.Test(t, func(t *testing.T) {
			r := startInBubble(t, sluicetest.New(sluicetest.Config{}), setup{Transport: limited(t, limit)})
			for range 5 {
				r.chat("m").want(t, http.StatusOK, "")
			}
			r.wantStatus(map[string]string{"findings": want})
		})
	}
}

func TestALongQueueIsAWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInBubble(t, sluicetest.New(sluicetest.Config{}), setup{Transport: limited(t, "1/10s")})
		for range 30 {
			go r.chat("m")
		}
		time.Sleep(2 * time.Minute)
		r.wantStatus(map[string]string{"findings.0.level": "warning", "findings.0.sentence": "has waited 2 min."})
	})
}

func TestCallersWhoHangUpLeaveATrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInBubble(t, sluicetest.New(sluicetest.Config{}), setup{Transport: limited(t, "1/m")})
		r.chat("m")
		ctx, hangUp := context.WithCancel(t.Context())
		for range 54 {
			go r.send(r.request(http.MethodPost, chatPath, chatBody("m", false)).WithContext(ctx))
		}
		time.Sleep(27 * time.Second)
		r.wantStatus(map[string]string{"findings.0.level": "waiting", "accounts.0.models.0.oldest_wait_ns": "27000000000"})
		r.wantMetrics(`sluice_oldest_wait_seconds{model="m"} 27`)

		hangUp()
		synctest.Wait()
		r.wantStatus(map[string]string{
			"findings.0.sentence":                "54 callers hung up while waiting.",
			"accounts.0.models.0.errors.0.count": "54",
		})
		r.wantMetrics(`sluice_errors_total{cause="hung-up",model="m",result="gave-up",status="0"} 54`,
			`sluice_wait_seconds_count{model="m"} 55`)
	})
}

func TestTheBusiestUsersAreListedAndTheRestAddedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInBubble(t, sluicetest.New(sluicetest.Config{}), setup{})
		for user := range 10 {
			for range user + 1 {
				r.chat("m", fmt.Sprint("Sluice-User: u", user))
			}
		}
		r.wantStatus(map[string]string{
			"accounts.0.users.#.calls":  "[10,9,8,7,6,5,10]",
			"accounts.0.users.0.name":   "u9",
			"accounts.0.users.6.others": "4",
		})
		time.Sleep(5 * time.Minute)
		r.chat("m", "Sluice-User: late", "Sluice-Priority: 3")
		r.wantStatus(map[string]string{"accounts.0.users.#.name": `["late"]`, "accounts.0.users.0.priority": "3"})
	})
}

func TestTheProxysOwnTroublesAreShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInBubble(t, sluicetest.New(sluicetest.Config{MinLatency: 5 * time.Second}), setup{MaxCalls: 1})
		r.get("/favicon.ico")
		r.get("/.well-known/appspecific/com.chrome.devtools.json")
		r.wantNothingWrong()

		r.send(r.request(http.MethodPost, "/v1/chat/completions", chatBody("m", false)))
		time.Sleep(time.Minute)
		r.wantTopLine("error", "The proxy refuses calls", "1 call got 404: the path must start with one of /ai")
		r.chat("m", "Sluice-Priority: high")
		go r.chat("m")
		synctest.Wait()
		r.chat("m")
		r.chat("m")
		r.monitor.ReportReload(errors.New("line 3: no good"), nil)
		r.wantTopLine("error", "The proxy refuses calls", "2 calls got 503: the proxy has as many calls open as it may")
		r.wantStatus(map[string]string{"refusals.#.count": "[1,3,2]"})
		r.wantMetrics(`sluice_proxy_refusals_total{reason="busy"} 2`, `sluice_proxy_reload_failed 1`)

		time.Sleep(prompt)
		r.wantTopLine("warning", "The reload failed", "line 3: no good")
		r.monitor.ReportReload(nil, []string{"max-wait"})
		r.wantTopLine("warning", "A restart is needed", "max-wait")
	})
}

// stream reads a streamed answer to its end.
func (r *rig) stream(model string) {
	r.send(r.request(http.MethodPost, chatPath, chatBody(model, true)))
}

func TestAStreamThatBreaksOffIsAnError(t *testing.T) {
	for name, fault := range map[string]sluicetest.Fault{
		"the connection closes": sluicetest.Truncated, "the body ends cleanly": sluicetest.BilledHalfBody,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "usage.jsonl")
				log := openUsageLog(t, path)
				provider := sluicetest.New(sluicetest.Config{Faults: map[sluicetest.Fault]float64{fault: 1}})
				r := startInBubble(t, provider, setup{UsageLog: log})
				for range 3 {
					r.stream("m")
				}
				synctest.Wait()
				r.wantTopLine("error", "Streams break off", "3 streams broke off")
				r.wantMetrics(`sluice_errors_total{cause="broken-stream",model="m",result="failed",status="200"} 3`,
					`sluice_attempts_total{model="m",result="accepted"} 0`)
				_ = log.Close()
				if line := readUsageLog(t, path)[0]; line.Error != "broken-stream" {
					t.Errorf("the log has %+v", line)
				}
			})
		})
	}
}

func TestACallerMayLeaveALiveStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInBubble(t, sluicetest.New(sluicetest.Config{MinLatency: time.Second, MinOutput: 100}), setup{})
		res, err := r.client.Do(r.request(http.MethodPost, chatPath, chatBody("m", true)))
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.ReadFull(res.Body, make([]byte, 1))
		res.Body.Close()
		synctest.Wait()
		r.wantNothingWrong()
		r.wantMetrics(`sluice_attempts_total{model="m",result="abandoned"} 1`)
	})
}

func TestOnlySilenceIsAHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInBubble(t, sluicetest.New(sluicetest.Config{MinLatency: 5 * time.Minute, MinOutput: 200}), setup{})
		go r.stream("slow")
		time.Sleep(100 * time.Second)
		r.wantNothingWrong()

		go r.chat("silent")
		time.Sleep(40 * time.Second)
		r.wantTopLine("warning", "The provider hangs", "silent on 1 call for up to 40 s")
		r.wantMetrics(`sluice_oldest_in_flight_seconds{model="silent"} 40`, `sluice_trouble{model="silent"} 1`)
	})
}

func TestOldTroubleNeitherStaysNorHidesNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		provider := sluicetest.New(sluicetest.Config{Key: testKey, Script: func(c sluicetest.Call) sluicetest.Reply {
			switch {
			case c.Model == "a-typo":
				return errorReply(404, "model_not_found", "No such model")
			case down.Load():
				return errorReply(500, "server_error", "It broke")
			}
			return sluicetest.Reply{}
		}})
		r := startInBubble(t, provider, setup{})
		r.chat("m", "Authorization: Bearer wrong")
		time.Sleep(time.Minute)
		r.wantTopLine("error", "The provider rejects calls", "That was 60 s ago.")
		for range 5 {
			r.chat("m").want(t, http.StatusOK, "")
		}
		r.wantNothingWrong()

		r.chat("a-typo")
		r.wantTopLine("warning", "The provider rejects calls", "1 call got 404: No such model.")
		down.Store(true)
		for range 10 {
			go r.chat("m")
		}
		time.Sleep(3 * time.Second)
		r.wantTopLine("error", "The provider is failing", "got 500: It broke.")
	})
}

func TestABare429IsARefusalAndNoPauseThatWasAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider := sluicetest.New(sluicetest.Config{Script: func(sluicetest.Call) sluicetest.Reply {
			return errorReply(429, "", "Too many requests")
		}})
		r := startInBubble(t, provider, setup{})
		for range 5 {
			go r.chat("m")
		}
		for range 20 {
			time.Sleep(5 * time.Second)
			r.wantTopLine("error", "The provider refuses calls", "got 429")
		}
		r.wantTopLine("error", "", "5 calls are waiting for")
	})
}

func openFileStore(t *testing.T) sluice.Store {
	t.Helper()
	store, err := filestore.Open(t.TempDir(), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

func TestALimitThatWasSpentBeforeARestartIsShown(t *testing.T) {
	for limit, want := range map[string]string{"5/d": "for the limit of 5 requests/d", "50/d": "[]"} {
		store := openFileStore(t)
		synctest.Test(t, func(t *testing.T) {
			provider, before, after := sluicetest.New(sluicetest.Config{}), limited(t, "5/d"), limited(t, limit)
			before.Store, after.Store = store, store
			r := startInBubble(t, provider, setup{Transport: before})
			for range 5 {
				r.chat("m").want(t, http.StatusOK, "")
			}
			before.Close()
			time.Sleep(time.Hour)
			r = startInBubble(t, provider, setup{Transport: after})
			for range 3 {
				r.wantStatus(map[string]string{"findings": want})
				time.Sleep(time.Minute)
			}
		})
	}
}

func TestEachLimitHasItsOwnCountAndTheLargestComeFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := limited(t, "1/m per user in free", "2/m per user in pro")
		r := startInBubble(t, sluicetest.New(sluicetest.Config{}), setup{Transport: transport})
		send := func(calls int, user, tier string) {
			for range calls {
				go r.chat("m", "Sluice-User: "+user, "Sluice-Tier: "+tier)
			}
			time.Sleep(time.Second)
		}
		send(2, "first", "free")
		for user := range 30 {
			send(3, fmt.Sprint("u", user), "pro")
		}
		r.wantTopLine("waiting", "Nothing is wrong", "30 calls are waiting for the limit of 2 requests/m per user in pro")
		r.wantTopLine("waiting", "", ". 1 call is waiting for the limit of 1 requests/m per user in free")
		send(42, "last", "pro")
		r.wantStatus(map[string]string{"accounts.0.queue.0.user": "last", "accounts.0.queue.0.waiting": "40"})
	})
}

func TestAnotherProcessShowsItsUsedTokensAndItsLimit(t *testing.T) {
	store := openFileStore(t)
	synctest.Test(t, func(t *testing.T) {
		provider := sluicetest.New(sluicetest.Config{MinLatency: 10 * time.Second})
		r := startInBubble(t, provider, setup{Transport: &sluicehttp.Transport{Store: store}})
		job := limited(t, "1000/d", "10k tokens/m")
		job.Base, job.Store, job.Name = provider, store, "job"
		defer job.Close()
		for range 9 {
			go func() {
				body := strings.Replace(chatBody("m", false), "200", "6000", 1)
				req := r.request(http.MethodPost, "/v1/chat/completions", body)
				req.URL.Host = "provider.test"
				if res, err := job.RoundTrip(req); err == nil {
					res.Body.Close()
				}
			}()
		}
		time.Sleep(5 * time.Second)
		r.wantStatus(map[string]string{
			"accounts.0.processes.#.tokens": "[0]", "accounts.0.processes.#.in_flight": "[1]",
			"accounts.0.processes.0.for": "for the limit of 10k tokens/m", "accounts.0.processes.0.waiting": "8",
		})
	})
}
