//go:build unix

package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/sluicehttp"
	"github.com/sluice/sluice/sluicetest"
)

var tierUsers = flag.Int("tier-users", 300, "how many users call the two proxies that are reloaded under load")

// The users are dealt out to these tiers in turn. Each user asks for two calls more than the tier allows.
var tiers = []struct {
	name  string
	calls int
}{{"free", 1}, {"team", 2}, {"pro", 4}}

// tierConfig gives the same allowance over another period for each reload, so that each has spend to carry over.
func tierConfig(redisURL string, reload int) string {
	var limits []string
	for _, tier := range tiers {
		limits = append(limits, fmt.Sprintf(`"%d/%dh per user in %s"`, tier.calls, 1+reload%3, tier.name))
	}
	return fmt.Sprintf("store = %q\nusage-log = 'usage.jsonl'\nlimit = [%s]\n", redisURL, strings.Join(limits, ", "))
}

func TestTwoProxiesHoldEveryUserToTheirTierWhileReloading(t *testing.T) {
	u := newProxyUser(t, sluicetest.Config{MinOutput: 10, MaxOutput: 60, MaxLatency: 10 * time.Millisecond})
	redis := testserver.StartRedis(t)
	var proxies [2]*servedProxy
	dirs := [2]string{t.TempDir(), t.TempDir()}
	for i, dir := range dirs {
		writeConfig(t, filepath.Join(dir, "sluice.toml"), "%s", tierConfig(redis.URL, 0))
		proxies[i] = u.serve("--config", filepath.Join(dir, "sluice.toml"))
	}
	var calls []int // by the number of their user
	for user := range *tierUsers {
		for range tiers[user%len(tiers)].calls + 2 {
			calls = append(calls, user)
		}
	}
	rand.Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })

	const callers, reloads = 32, 10
	client := &http.Client{Transport: sluicehttp.NewBase()}
	defer client.CloseIdleConnections()
	answers := make([]atomic.Int64, *tierUsers)
	var taken atomic.Int64
	var load sync.WaitGroup
	for range callers {
		load.Go(func() {
			for n := int(taken.Add(1)); n <= len(calls); n = int(taken.Add(1)) {
				user := calls[n-1]
				status, err := proxies[n%2].post(client, "ai", "Sluice-Max-Wait: 60",
					fmt.Sprint("Sluice-User: ", user), "Sluice-Tier: "+tiers[user%len(tiers)].name)
				if status == http.StatusOK {
					answers[user].Add(1)
				} else if status != http.StatusTooManyRequests {
					t.Errorf("a call was dropped: %d, %v", status, err)
				}
			}
		})
	}
	for reload := 1; reload <= reloads; reload++ {
		due := int64(reload * len(calls) / (reloads + 1))
		testserver.Eventually(t, "the load to go on", func() bool { return taken.Load() >= due })
		writeConfig(t, filepath.Join(dirs[reload%2], "sluice.toml"), "%s", tierConfig(redis.URL, reload))
		proxies[reload%2].reload(t, "reloaded")
	}
	load.Wait()

	for user := range answers {
		if got, tier := answers[user].Load(), tiers[user%len(tiers)]; got != int64(tier.calls) {
			t.Errorf("user %d in %s had %d answers, want %d", user, tier.name, got, tier.calls)
		}
	}
	var logged usageTotals
	for i, p := range proxies {
		_ = p.Process.Signal(syscall.SIGTERM)
		_ = p.Wait()
		logged.add(t, filepath.Join(dirs[i], "usage.jsonl"))
	}
	books := u.provider.Stats()
	t.Logf("%d users, %d reloads: %+v", *tierUsers, reloads, logged)
	if want := (usageTotals{len(calls), books.Calls, books.Input, books.Output}); logged != want {
		t.Errorf("the usage logs add up to %+v, want %+v", logged, want)
	}
}

type usageTotals struct{ calls, attempts, input, output int }

func (u *usageTotals) add(t *testing.T, path string) {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		var call struct {
			Attempts int `json:"attempts"`
			Input    int `json:"input_tokens"`
			Output   int `json:"output_tokens"`
		}
		err := json.Unmarshal([]byte(line), &call)
		if err != nil {
			t.Fatal(err)
		}
		u.calls++
		u.attempts += call.Attempts
		u.input += call.Input
		u.output += call.Output
	}
}
