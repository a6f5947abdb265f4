package storetest

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/sluicehttp"
	"github.com/sluice/sluice/sluicetest"
)

func TestSharing(t *testing.T) {
	t.Parallel()
	conform(t, sharedBackends, map[string]func(*testing.T, backend){
		"SharesSpend":                 sharesSpend,
		"CountsOthersUnderOwnLimits":  countsOthersUnderOwnLimits,
		"SharesUsersLimits":           sharesUsersLimits,
		"SharesSlotsAndRefunds":       sharesSlotsAndRefunds,
		"SharesWhatIsLearned":         sharesWhatIsLearned,
		"KeepsSpendAcrossARestart":    keepsSpendAcrossARestart,
		"RestoresALostLog":            restoresALostLog,
		"ServesHigherPrioritiesFirst": servesHigherPrioritiesFirst,
		"StoresNoKey":                 storesNoKey,
	})
}

// There are enough calls for the log to be compacted on the way.
func sharesSpend(t *testing.T, b backend) {
	const limit = "12000/d"
	call := sluice.Request{User: strings.Repeat("u", 60)}
	if n := race(call, b.limiter(limit), b.limiter(limit), b.limiter(limit)); n != 12000 {
		t.Errorf("%d calls were admitted, want 12000", n)
	}
	if size := len(b.dump()); size > 12000*len(call.User)/2 {
		t.Errorf("the store holds %d bytes; it was not compacted", size)
	}
	b.limiter(limit).wantRoom(call, 0)
}

func countsOthersUnderOwnLimits(t *testing.T, b backend) {
	strict, lax := b.limiter("5/d"), b.limiter("8/d")
	strict.acquire(sluice.Request{}).Release()
	for range 2 {
		check(t, lax.Wait(t.Context(), sluice.Request{}))
	}
	strict.wantRoom(sluice.Request{}, 2)
	lax.wantRoom(sluice.Request{}, 3)
}

func sharesUsersLimits(_ *testing.T, b backend) {
	one, two := b.limiter("5/d", "3/d per user"), b.limiter("5/d", "3/d per user")
	one.acquire(sluice.Request{User: "A"}).Release()
	two.wantRoom(sluice.Request{User: "A"}, 2)
	one.wantRoom(sluice.Request{User: "A"}, 0)
	one.wantRoom(sluice.Request{User: "B"}, 2)
}

func sharesSlotsAndRefunds(t *testing.T, b backend) {
	one, two := b.limiter("1 concurrent", "100 tokens/d"), b.limiter("1 concurrent", "100 tokens/d")
	permit := one.acquire(sluice.Request{Input: 100})
	granted := make(chan *sluice.Permit, 1)
	two.queue(sluice.Request{Input: 50}, granted)
	permit.Settle(sluice.Usage{Input: 20})
	receive(t, granted)
	one.wantRoom(sluice.Request{}, 0)
	check(t, two.Close()) // This frees the slot and keeps the charge.
	one.wantRoom(sluice.Request{Input: 10}, 3)
}

func sharesWhatIsLearned(t *testing.T, b backend) {
	paused, other := sluice.Request{Model: "paused"}, sluice.Request{Model: "other"}
	first := b.learner()
	permit := first.acquire(other)
	reading := sluice.Reading{Unit: sluice.Requests, N: 1000, Per: 24 * time.Hour, Used: 1}
	permit.Report(sluice.Feedback{Readings: []sluice.Reading{reading}})
	permit.Release()
	permit = first.acquire(paused)
	permit.Report(sluice.Feedback{Outcome: sluice.Throttled, RetryAfter: time.Hour})
	permit.Release()
	check(t, first.Close())

	second := b.learner()
	second.wantRoom(paused, 0)
	hold, err := second.Delay(paused)
	check(t, err)
	if hold.Cause != sluice.Paused || hold.Wait < 55*time.Minute || hold.Wait > 65*time.Minute {
		t.Errorf("the hold is %q, want a pause of an hour", hold)
	}
	if limits := second.Snapshot().Limits; !slices.ContainsFunc(limits, func(s sluice.LimitStatus) bool {
		return s.Source == sluice.FromHeaders && s.Limit.N == 1000 && s.Limit.Model == other.Model
	}) {
		t.Errorf("the limits are %+v, want the one from the headers", limits)
	}
	second.acquire(other).Release()

	check(t, b.learner().Forget(t.Context()))
	second.acquire(paused).Release()
}

func keepsSpendAcrossARestart(t *testing.T, b backend) {
	for range 7 {
		l := b.limiter("10/d")
		check(t, l.Wait(t.Context(), sluice.Request{}))
		check(t, l.Close())
	}
	b.limiter("10/d").wantRoom(sluice.Request{}, 3)
}

func restoresALostLog(_ *testing.T, b backend) {
	one, two := b.limiter("10/d", "3 concurrent"), b.limiter("10/d", "3 concurrent")
	two.acquire(sluice.Request{})
	permit := one.acquire(sluice.Request{})
	b.wipe()
	one.acquire(sluice.Request{})
	two.wantRoom(sluice.Request{}, 0)
	permit.Release()
	one.sync()
	two.wantRoom(sluice.Request{}, 7)
}

func servesHigherPrioritiesFirst(t *testing.T, b backend) {
	batch, app := b.limiter("100 tokens/d"), b.limiter("100 tokens/d")
	all := batch.acquire(sluice.Request{Input: 100})
	rows, calls := make(chan *sluice.Permit, 10), make(chan *sluice.Permit, 3)
	for range cap(rows) {
		batch.queue(sluice.Request{Input: 10, Priority: -1}, rows)
	}
	for range cap(calls) {
		app.queue(sluice.Request{Input: 20}, calls)
	}
	all.Cancel()
	for range cap(calls) {
		receive(t, calls)
	}
	for range 4 {
		receive(t, rows)
	}
	batch.sync()
	if waiting := batch.Snapshot().Waiting; waiting != 6 {
		t.Errorf("%d rows still wait, want 6", waiting)
	}
}

func storesNoKey(t *testing.T, b backend) {
	const key, prompt = "sk-0123456789abcdefghij", "a private prompt"
	transport := &sluicehttp.Transport{Base: sluicetest.New(sluicetest.Config{}), Store: b.open(), MaxAttempts: 1}
	for _, call := range []struct{ url, header, value string }{
		{"https://one.test/v1/chat/completions", "Authorization", "Bearer " + key},
		{"https://two.test/v1/messages", "X-Api-Key", key},
		{"https://three.test/v1beta/models/m:generateContent?key=" + key, "Accept", "*/*"},
		{"https://user:" + key + "@four.test/other", "Accept", "*/*"},
	} {
		body := `{"model":"m","max_tokens":9,"messages":[{"role":"user","content":"` + prompt + `"}]}`
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, call.url, strings.NewReader(body))
		check(t, err)
		req.Header.Set(call.header, call.value)
		resp, err := (&http.Client{Transport: transport}).Do(req)
		check(t, err)
		_, err = io.Copy(io.Discard, resp.Body)
		check(t, err)
		resp.Body.Close()
	}
	check(t, transport.Close())

	stored := b.dump()
	for _, host := range []string{"one.test", "two.test", "three.test", "four.test"} {
		if !strings.Contains(stored, host) {
			t.Errorf("the store has no account for %s", host)
		}
	}
	if strings.Contains(stored, key[3:13]) || strings.Contains(stored, prompt) {
		t.Errorf("the store holds the key or the prompt: %q", stored)
	}
}
