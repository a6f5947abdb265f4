package proxy

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/proxy/monitor"
	"github.com/sluice/sluice/sluicetest"
)

func TestCallsWaitInsteadOfFailing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := sluicetest.Limit{N: 10, Unit: sluice.Requests, Per: 30 * time.Second}
		provider := sluicetest.New(sluicetest.Config{Limits: []sluicetest.Limit{limit}})
		r := startInBubble(t, provider, setup{Transport: limited(t, "10/30s")})
		begin := time.Now()
		var callers sync.WaitGroup
		for range 30 {
			callers.Go(func() { r.chat("m").want(t, http.StatusOK, "") })
		}
		callers.Wait()
		wantElapsed(t, "all were answered", begin, 60*time.Second, 62*time.Second)
		got := r.monitor.Totals()
		counted := got.Calls == 30 && got.Results[monitor.Accepted] == 30 && got.Waits == 30
		if !counted || got.Longest < time.Minute || got.Output != int64(provider.Stats().Output) {
			t.Errorf("totals are %+v, the provider's %+v", got, provider.Stats())
		}
	})
}

func TestAPauseIsSatOutByAllWhoHaveTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider := sluicetest.New(sluicetest.Config{Record: true, Script: func(c sluicetest.Call) (reply sluicetest.Reply) {
			if c.Try == 1 {
				reply = sluicetest.Reply{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"7"}}}
			}
			return reply
		}})
		r := startInBubble(t, provider, setup{})
		begin := time.Now()
		var patient sync.WaitGroup
		for range 4 {
			patient.Go(func() { r.chat("m", "X-Stainless-Read-Timeout: 60").want(t, http.StatusOK, "") })
			synctest.Wait()
		}

		hasty := r.chat("m", "X-Stainless-Read-Timeout: 2")
		wantElapsed(t, "the hasty caller was answered", begin, 0, 2*time.Second-1)
		hasty.want(t, http.StatusTooManyRequests, "deadline")
		wait, _ := strconv.Atoi(hasty.header.Get("Retry-After"))
		wantElapsed(t, "it was told to come back", begin.Add(-time.Duration(wait)*time.Second), 7*time.Second, 9*time.Second)
		if gjson.Get(hasty.body, "error.code").String() != "rate_limit_exceeded" {
			t.Errorf("not the provider's error shape: %s", hasty.body)
		}

		patient.Wait()
		wantElapsed(t, "the others were answered", begin, 7*time.Second, 12*time.Second)
		if arrivals := provider.Arrivals(); len(arrivals) != 5 || arrivals[1].At.Sub(begin) < 7*time.Second {
			t.Errorf("the provider got %v", arrivals)
		}
	})
}

func TestDroppedStreamsAreCancelledAndFreeTheirSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider := sluicetest.New(sluicetest.Config{MinLatency: 10 * time.Minute, MinOutput: 100})
		r := startInBubble(t, provider, setup{Transport: limited(t, "2 concurrent")})
		drop := make(chan struct{})
		for range 10 {
			go func() {
				res, err := r.client.Do(r.request(http.MethodPost, chatPath, chatBody("m", true)))
				if err != nil {
					t.Error(err)
					return
				}
				defer res.Body.Close()
				_, err = io.ReadFull(res.Body, make([]byte, 1))
				if err != nil {
					t.Error(err)
				}
				<-drop
			}()
		}
		for dropped := range 11 {
			synctest.Wait() // no time passes
			if got := provider.Stats(); got.Cancelled != dropped || got.InFlight != min(2, 10-dropped) {
				t.Fatalf("after %d streams were dropped, the provider counted %+v", dropped, got)
			}
			if dropped < 10 {
				drop <- struct{}{}
			}
		}
	})
}

func TestACallerThatHangsUpFreesItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider := sluicetest.New(sluicetest.Config{})
		r := startInBubble(t, provider, setup{Transport: limited(t, "1/10s")})
		begin := time.Now()
		r.chat("m").want(t, http.StatusOK, "")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		r.send(r.request(http.MethodPost, chatPath, chatBody("m", false)).WithContext(ctx))
		r.chat("m").want(t, http.StatusOK, "")
		wantElapsed(t, "the next caller was answered", begin, 10*time.Second, 11*time.Second)
		if calls := provider.Stats().Calls; calls != 2 {
			t.Errorf("the provider got %d calls", calls)
		}
	})
}

func TestUserAndPriorityHeadersDecideWhoGoesNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInBubble(t, sluicetest.New(sluicetest.Config{}), setup{Transport: limited(t, "1/s", "1/m per user")})
		answered := make(chan string)
		for _, caller := range [][2]string{{"a", "0"}, {"a", "0"}, {"b", "0"}, {"c", "5"}} {
			go func() {
				r.chat("m", "Sluice-User: "+caller[0], "Sluice-Priority: "+caller[1]).want(t, http.StatusOK, "")
				answered <- caller[0]
			}()
			synctest.Wait()
		}
		if got := []string{<-answered, <-answered, <-answered, <-answered}; !slices.Equal(got, []string{"a", "c", "b", "a"}) {
			t.Errorf("the order was %v", got)
		}
	})
}
