package sluicehttp_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/filestore"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/redisstore"
	"github.com/sluice/sluice/sluicehttp"
)

func parseLimits(t *testing.T, texts ...string) (limits []sluice.Limit) {
	t.Helper()
	for _, text := range texts {
		limit, err := sluice.ParseLimit(text)
		if err != nil {
			t.Fatal(err)
		}
		limits = append(limits, limit)
	}
	return limits
}

// newHandler takes the user and the tier from the query.
func newHandler(t *testing.T, limits ...string) *sluicehttp.Handler {
	h := &sluicehttp.Handler{
		Limits: parseLimits(t, limits...),
		Next:   http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}),
		Identify: func(r *http.Request) sluice.Request {
			return sluice.Request{User: r.FormValue("user"), Tier: r.FormValue("tier")}
		},
		Logger: slog.New(slog.DiscardHandler),
	}
	t.Cleanup(func() { h.Close() })
	return h
}

func serve(h http.Handler, query string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/?"+query, nil))
	return w
}

func wantReply(t *testing.T, got *httptest.ResponseRecorder, status int, headers ...string) {
	t.Helper()
	if got.Code != status {
		t.Errorf("got %d %s, want %d", got.Code, got.Body, status)
	}
	for i := 0; i < len(headers); i += 2 {
		if value := got.Header().Get(headers[i]); value != headers[i+1] {
			t.Errorf("%s is %s, want %s", headers[i], value, headers[i+1])
		}
	}
}

func TestHandlerSaysWhatIsLeftAndWhenToComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "2/m per user in free", "9/m per user in pro", "100/h")
		const ann = "user=ann&tier=free"
		wantReply(t, serve(h, ann), http.StatusOK,
			"RateLimit-Policy", `"2/m per user in free";q=2;w=60, "100/h";q=100;w=3600`,
			"RateLimit", `"2/m per user in free";r=1;t=60, "100/h";r=99;t=3600`)
		time.Sleep(20500 * time.Millisecond)
		wantReply(t, serve(h, ann), http.StatusOK)
		wantReply(t, serve(h, ann), http.StatusTooManyRequests, "Retry-After", "40", "Retry-After-Ms", "39500",
			"RateLimit", `"2/m per user in free";r=0;t=40, "100/h";r=98;t=3580`)
		wantReply(t, serve(h, "user=bob&tier=free"), http.StatusOK)
		time.Sleep(39500 * time.Millisecond)
		wantReply(t, serve(h, ann), http.StatusOK)

		err := h.SetLimits(parseLimits(t, "3/m per user in free")...)
		left, _ := h.Remaining(t.Context(), sluice.Request{User: "ann", Tier: "free"})
		if err != nil || len(left) != 1 || left[0].Remaining != 1 {
			t.Errorf("after SetLimits: %v, %+v", err, left)
		}
		wantReply(t, serve(h, ann), http.StatusOK, "RateLimit-Policy", `"3/m per user in free";q=3;w=60`)
	})
}

func TestHandlersHeadersAreValidStructuredFields(t *testing.T) {
	h := newHandler(t, "5/100ms", "9 tokens/s", "3 concurrent", "5/s burst 9")
	h.Limits = append(h.Limits, sluice.Limit{N: 1, Per: time.Second, PerUser: true, Tier: "무료\"\\"})
	got := serve(h, "")
	for _, item := range []string{`"5/100ms";q=50;w=1,`, `"5/s burst 9";q=10;w=2,`} {
		if policy := got.Header().Get("RateLimit-Policy"); !strings.Contains(policy, item) {
			t.Errorf("%s is missing from %s", item, policy)
		}
	}
	for _, name := range []string{"RateLimit", "RateLimit-Policy"} {
		list, err := httpsfv.UnmarshalList(got.Header().Values(name))
		if err != nil || len(list) != len(h.Limits) {
			t.Errorf("%s: %s: %v", name, got.Header().Get(name), err)
		}
	}
}

func TestHandlerHoldsASlotUntilTheRequestEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "2 concurrent per user")
		h.Next = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })
		h.Refuse = func(w http.ResponseWriter, _ *http.Request, _ sluice.Hold) { w.WriteHeader(http.StatusTeapot) }
		for range 2 {
			go func() { wantReply(t, serve(h, "user=ann"), http.StatusOK) }()
		}
		synctest.Wait()
		wantReply(t, serve(h, "user=ann"), http.StatusTeapot, "RateLimit", `"2 concurrent per user";r=0`)
		wantReply(t, serve(h, "user=bob"), http.StatusOK)
		synctest.Wait()
		wantReply(t, serve(h, "user=ann"), http.StatusOK)
	})
}

func TestHandlerKnowsAClientByItsAddress(t *testing.T) {
	h := newHandler(t, "1/h per user")
	h.Identify = nil
	for _, client := range [][]string{
		{"192.0.2.1:1", "192.0.2.1:2", "192.0.2.1", "[::ffff:192.0.2.1]:3"},
		{"192.0.2.2:1"},
		{"[2001:db8::1]:1", "[2001:db8::2]:1"},
		{"[2001:db8:0:1::1]:1"},
	} {
		for i, address := range client {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
			r.RemoteAddr = address
			h.ServeHTTP(w, r)
			if (w.Code == http.StatusOK) != (i == 0) {
				t.Errorf("%s got %d", address, w.Code)
			}
		}
	}
}

func TestHandlerThatCannotDecideAdmitsNothing(t *testing.T) {
	h := newHandler(t)
	h.Limits = []sluice.Limit{{N: -1}}
	wantReply(t, serve(h, ""), http.StatusInternalServerError)
}

func TestHandlersShareTheirLimitsThroughAStore(t *testing.T) {
	share := func(t *testing.T, store sluice.Store) *sluicehttp.Handler {
		one, other := newHandler(t, "25/h per user"), newHandler(t, "25/h per user")
		var admitted atomic.Int64
		var clients sync.WaitGroup
		for _, h := range []*sluicehttp.Handler{one, other} {
			h.Store, h.Account = store, "api"
			for i := range 100 {
				clients.Go(func() {
					if serve(h, fmt.Sprint("user=", i%2)).Code == http.StatusOK {
						admitted.Add(1)
					}
				})
			}
		}
		clients.Wait()
		if admitted.Load() != 50 {
			t.Errorf("%d requests were admitted, want 50", admitted.Load())
		}
		return one
	}
	t.Run("files", func(t *testing.T) {
		store, err := filestore.Open(t.TempDir(), nil)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { store.Close() })
		share(t, store)
	})
	t.Run("redis", func(t *testing.T) {
		redis := testserver.StartRedis(t)
		store, err := redisstore.Open(redis.URL)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { store.Close() })
		h := share(t, store)
		redis.Stop()
		wantReply(t, serve(h, "user=new"), http.StatusServiceUnavailable, "Retry-After", "1")
		redis.Start()
	})
}
