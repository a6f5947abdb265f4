package sluicehttp_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/sluicehttp"
	"github.com/sluice/sluice/sluicetest"
)

func TestRepliesPassUnchangedAndAreSettledOnce(t *testing.T) {
	for _, stream := range []bool{false, true} {
		for _, encoding := range []string{"identity", "gzip"} {
			synctest.Test(t, func(t *testing.T) {
				config := typical(sluicetest.Plain)
				config.Gzip = true
				r := newRig(t, config, "1000 tokens/h")
				request := func() *http.Request { return r.request(t.Context(), "hello", stream, "Accept-Encoding", encoding) }
				var sent strings.Builder
				r.transport.Base = roundTripper(func(req *http.Request) (*http.Response, error) {
					resp, err := r.provider.RoundTrip(req)
					resp.Body = struct {
						io.Reader
						io.Closer
					}{io.TeeReader(resp.Body, &sent), resp.Body}
					return resp, err
				})
				got, stats := r.do(request()), r.provider.Stats()
				if got.body == "" || got.body != sent.String() {
					t.Errorf("stream %v, %s: the body changed", stream, encoding)
				}
				if s := r.snapshot(); s.InFlight != 0 || s.Limits[0].Remaining != 1000-stats.Input-stats.Output {
					t.Errorf("stream %v, %s: %+v after %+v", stream, encoding, s, stats)
				}
			})
		}
	}
}

func TestStreamIsNotBufferedAndItsEndFreesTheSlot(t *testing.T) {
	for _, how := range []string{"close", "cancel"} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, sluicetest.Config{MinLatency: time.Minute, MinOutput: 200}, "1 concurrent")
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			resp, err := r.transport.RoundTrip(r.request(ctx, "hello", true))
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			_, err = resp.Body.Read(make([]byte, 16))
			if err != nil || time.Since(r.start) > 30*time.Second || r.snapshot().InFlight != 1 {
				t.Fatalf("the first bytes took %v: %v, %+v", time.Since(r.start), err, r.snapshot())
			}
			if how == "close" {
				resp.Body.Close()
			} else {
				cancel()
			}
			synctest.Wait()
			if r.snapshot().InFlight != 0 || r.provider.Stats().Cancelled != 1 {
				t.Errorf("after %s: %+v, %+v", how, r.snapshot(), r.provider.Stats())
			}
		})
	}
}

func TestOwnHeadersAreObeyedAndNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sluicetest.Config{Script: func(c sluicetest.Call) sluicetest.Reply {
			if h := c.Request.Header; h.Get(sluicehttp.UserHeader)+h.Get(sluicehttp.PriorityHeader) != "" {
				t.Errorf("sent %v", h)
			}
			return sluicetest.Reply{}
		}}, "1/s", "1/m per user")
		r.transport.Priority = -5
		for _, call := range [][3]string{
			{"1", "a", "0"}, {"5", "a", "9"}, {"4", "d", ""}, {"3", "b", "-1"}, {"2", "c", "1"},
		} {
			go r.ask(call[0], sluicehttp.UserHeader, call[1], sluicehttp.PriorityHeader, call[2])
			synctest.Wait()
		}
		time.Sleep(2 * time.Minute)
		var order strings.Builder
		for _, a := range r.provider.Arrivals() {
			order.WriteString(a.Prompt)
		}
		if order.String() != "12345" {
			t.Errorf("served in the order %s", &order)
		}
	})
}

func TestEachKeyIsAnAccountUnlessOneIsNamed(t *testing.T) {
	for account, want := range map[string]int{"": 2, "our-org": 1} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, sluicetest.Config{}, "1/m")
			r.transport.Account = account
			r.ask("one")
			r.ask("two", "Authorization", "Bearer another")
			got, waited := len(r.transport.Snapshots()), time.Since(r.start) >= time.Minute
			if got != want || waited != (want == 1) {
				t.Errorf("account %q: %d accounts, and the second call waited %v", account, got, time.Since(r.start))
			}
		})
	}
}

func TestIdleAccountIsDroppedOnlyWhenItsSpendHasExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sluicetest.Config{}, "1/d")
		for i, step := range []struct {
			after time.Duration
			want  int
		}{{0, 1}, {23 * time.Hour, 2}, {2 * time.Hour, 2}} {
			time.Sleep(step.after)
			r.ask("hello", "Authorization", "Bearer key"+strings.Repeat("y", i))
			if len(r.transport.Snapshots()) != step.want {
				t.Errorf("step %d: %d accounts, want %d", i, len(r.transport.Snapshots()), step.want)
			}
		}
	})
}
