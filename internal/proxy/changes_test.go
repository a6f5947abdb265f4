package proxy

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/sluicehttp"
	"github.com/sluice/sluice/sluicetest"
)

// A condition is a state of the provider or of the callers' key, and the headline that names it.
type condition struct {
	headline string
	reply    sluicetest.Reply
	wrongKey bool
}

var conditions = []condition{
	{headline: "Nothing is wrong"},
	{headline: "The provider refuses calls", reply: errorReply(429, "", "Too many requests")},
	{headline: "The provider is failing", reply: errorReply(500, "server_error", "It broke")},
	{headline: "The provider hangs", reply: sluicetest.Reply{Delay: 1000 * time.Hour}},
	{headline: "Streams break off", reply: sluicetest.Reply{Fault: sluicetest.Truncated}},
	{headline: "The provider rejects calls", wrongKey: true},
}

const slowestAnswer = 2 * time.Second

// A witness says when the proxy could first know of a change. It cannot while the limiter's pause keeps a key's calls
// from the provider, nor from a call whose caller leaves before an answer is due.
type witness struct {
	provider     http.RoundTripper
	right, wrong keyRecord
}

type keyRecord struct {
	open, atProvider atomic.Int64
	// triedAt is when the latest call was sent that stayed long enough to show the provider's state.
	triedAt atomic.Int64
}

func (k *keyRecord) isHeld() bool { return k.open.Load() > k.atProvider.Load() }

func (w *witness) recordOf(req *http.Request) *keyRecord {
	if req.Header.Get("Authorization") == "Bearer wrong" {
		return &w.wrong
	}
	return &w.right
}

func (w *witness) RoundTrip(req *http.Request) (*http.Response, error) {
	key := w.recordOf(req)
	deadline, _ := time.Parse(time.RFC3339Nano, req.Header.Get("Test-Deadline"))
	if time.Until(deadline) > slowestAnswer {
		key.triedAt.Store(time.Now().UnixNano())
	}
	key.atProvider.Add(1)
	defer key.atProvider.Add(-1)
	return w.provider.RoundTrip(req)
}

// await waits a minute at most until the key in use has been tried, and the right key too if its calls are held.
func (w *witness) await(wrongKey bool) (tried bool) {
	changed := time.Now()
	for time.Since(changed) < time.Minute {
		right, wrong := w.right.triedAt.Load() > changed.UnixNano(), w.wrong.triedAt.Load() > changed.UnixNano()
		if !wrongKey && right || wrongKey && wrong && (right || !w.right.isHeld()) {
			return true
		}
		time.Sleep(100 * time.Millisecond)
	}
	return false
}

// ownDelays are the headlines for a limiter that still holds calls back after the provider has recovered.
var ownDelays = []string{"The queue is long", "Calls are blocked", "Callers give up", "Sluice turns calls away"}

func TestTheTopLineFollowsEachChange(t *testing.T) {
	const seeds, changes = 60, 8
	checked := 0
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { checked += followChanges(t, seed, changes) })
		})
	}
	t.Logf("%d of %d changes reached the proxy within a minute", checked, seeds*changes)
	if checked < seeds*changes*3/4 {
		t.Error("that is too few to judge by")
	}
}

func followChanges(t *testing.T, seed uint64, changes int) (checked int) {
	random := rand.New(rand.NewPCG(seed, 0))
	var present atomic.Pointer[condition]
	present.Store(&conditions[0])
	witness := &witness{provider: sluicetest.New(sluicetest.Config{
		Seed: seed, MinLatency: slowestAnswer / 10, MaxLatency: slowestAnswer, Key: testKey,
		Script: func(sluicetest.Call) sluicetest.Reply { return present.Load().reply },
	})}
	r := startInBubble(t, witness, setup{})

	period := time.Duration(500+random.IntN(1000)) * time.Millisecond
	timeout := []time.Duration{5 * time.Second, 30 * time.Second, time.Hour}[seed%3]
	ctx, stop := context.WithCancel(t.Context())
	var lostAt atomic.Int64 // when a call last ended with no whole reply of the provider
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	callers.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			body := fmt.Sprintf(`{"model":"m","stream":true,"messages":[{"role":"user","content":"Call %d"}]}`, i)
			deadline := time.Now().Add(timeout)
			req := r.request(http.MethodPost, chatPath, body, "Test-Deadline: "+deadline.Format(time.RFC3339Nano))
			if present.Load().wrongKey {
				req.Header.Set("Authorization", "Bearer wrong")
			}
			if seed%2 == 0 {
				req.Header.Set("X-Stainless-Timeout", fmt.Sprint(timeout.Seconds()))
			}
			callers.Go(func() {
				witness.recordOf(req).open.Add(1)
				defer witness.recordOf(req).open.Add(-1)
				ctx, cancel := context.WithDeadline(ctx, deadline)
				defer cancel()
				if got := r.send(req.WithContext(ctx)); got.err != nil || got.header.Get(sluicehttp.ErrorHeader) != "" {
					lostAt.Store(time.Now().UnixNano())
				}
			})
			time.Sleep(period)
		}
	})

	story := new(strings.Builder)
	fmt.Fprintf(story, "A call comes every %v, and gives up after %v.\n", period, timeout)
	for range changes {
		state := present.Load()
		fmt.Fprintf(story, "%s: %s\n", time.Now().Format(time.TimeOnly), state.headline)
		if witness.await(state.wrongKey) {
			checked++
			time.Sleep(prompt)
			for range 1 + random.IntN(10) {
				first := gjson.Get(r.get("/status.json").body, "findings.0")
				got := cmp.Or(first.Get("headline").Str, conditions[0].headline)
				held := witness.right.isHeld() || time.Since(time.Unix(0, lostAt.Load())) < prompt
				recovered := state == &conditions[0] || state.wrongKey
				delayed := recovered && held && slices.Contains(ownDelays, got)
				if got != state.headline && !delayed {
					t.Fatalf("%sAt %s the top line is %s", story, time.Now().Format(time.TimeOnly), first.Raw)
				}
				time.Sleep(2 * time.Second)
			}
		}
		present.Store(&conditions[random.IntN(len(conditions))])
	}
	return checked
}
