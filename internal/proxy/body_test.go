package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/sluicehttp"
	"github.com/sluice/sluice/sluicetest"
)

func announce(length int) string {
	return fmt.Sprintf("POST /ai/files HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", length)
}

func readReply(conn net.Conn) reply {
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return reply{err: err}
	}
	defer res.Body.Close()
	return reply{status: res.StatusCode, header: res.Header}
}

func TestBodySizeIsLimited(t *testing.T) {
	const limit = 20_000
	r := start(t, &recorder{}, setup{MaxBody: limit})
	for _, chunked := range []bool{false, true} {
		post := func(size int) reply {
			req := r.request(http.MethodPost, "/ai/files", strings.Repeat("x", size))
			if chunked {
				req.ContentLength = -1
			}
			return r.send(req)
		}
		post(limit).want(t, http.StatusOK, "")
		post(limit+1).want(t, http.StatusRequestEntityTooLarge, "body-size")
	}
	// The refusal does not wait for the body.
	readReply(r.raw(announce(limit+1))).want(t, http.StatusRequestEntityTooLarge, "body-size")
}

func TestOpenCallsAreLimitedInNumberAndBytes(t *testing.T) {
	body := len(chatBody("m", false))
	for flag, c := range map[string]setup{
		"--max-calls":    {MaxCalls: 2},
		"--max-buffered": {MaxBuffered: int64(3*body - 1)},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := startInBubble(t, sluicetest.New(sluicetest.Config{MinLatency: time.Second}), c)
			first, second := inBackground(func() reply { return r.chat("m") }), inBackground(func() reply { return r.chat("m") })
			synctest.Wait()
			begin := time.Now()
			third := r.chat("m")
			third.want(t, http.StatusServiceUnavailable, "busy")
			wantElapsed(t, "the refusal came", begin, 0, 0)
			if !strings.Contains(third.body, flag) || third.header.Get("Retry-After") == "" {
				t.Errorf("got %v %s", third.header, third.body)
			}
			r.get("/healthz").want(t, http.StatusOK, "")
			first().want(t, http.StatusOK, "")
			second().want(t, http.StatusOK, "")
			synctest.Wait()
			r.chat("m").want(t, http.StatusOK, "")
		})
	}
}

func TestAnAnnouncedBodyHoldsLittleOfTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInBubble(t, sluicetest.New(sluicetest.Config{}), setup{MaxBuffered: 1 << 20})
		r.raw(announce(1 << 20))
		synctest.Wait()
		r.chat("m").want(t, http.StatusOK, "")
	})
}

func TestSlowSendersAreDropped(t *testing.T) {
	const timeout = DefaultClientTimeout
	for name, c := range map[string]struct {
		piece, pieces int // one is sent each second
		status        int
		reason        string
		after         time.Duration
	}{
		"silent":          {0, 0, http.StatusRequestTimeout, "slow-client", timeout},
		"trickling":       {1, 60, http.StatusRequestTimeout, "slow-client", timeout},
		"stalled halfway": {30 * minBodyRate, 1, http.StatusRequestTimeout, "slow-client", timeout},
		"slow but steady": {minBodyRate, 60, http.StatusOK, "", 59 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := startInBubble(t, sluicetest.New(sluicetest.Config{}), setup{})
				begin := time.Now()
				conn := r.raw(announce(60 * minBodyRate))
				sending := inBackground(func() reply {
					for range c.pieces {
						_, _ = io.WriteString(conn, strings.Repeat("x", c.piece))
						time.Sleep(time.Second)
					}
					return reply{}
				})
				readReply(conn).want(t, c.status, c.reason)
				wantElapsed(t, "the reply came", begin, c.after, c.after+time.Second)
				conn.Close()
				sending()
				if held := r.buffered.used.Load(); held != 0 {
					t.Errorf("%d bytes are still held", held)
				}
			})
		})
	}
}

func TestUnfinishedHeadersAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInBubble(t, sluicetest.New(sluicetest.Config{}), setup{})
		begin := time.Now()
		_, _ = io.ReadAll(r.raw("GET /ai/models HTTP/1.1\r\n"))
		wantElapsed(t, "the connection closed", begin, DefaultClientTimeout, DefaultClientTimeout+time.Second)
	})
}

func TestAStreamMayOutlastTheClientTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInBubble(t, sluicetest.New(sluicetest.Config{MinLatency: time.Hour, MinOutput: 100}),
			setup{Transport: &sluicehttp.Transport{Timeout: time.Hour}})
		got := r.send(r.request(http.MethodPost, chatPath, chatBody("m", true)))
		if got.err != nil || !strings.Contains(got.body, "[DONE]") {
			t.Errorf("got %v after %s", got.err, got.body)
		}
	})
}

func TestAReaderThatStallsLosesItsStream(t *testing.T) {
	r := start(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		for piece := make([]byte, 64<<10); req.Context().Err() == nil; {
			_, _ = w.Write(piece)
		}
	}), setup{ClientTimeout: time.Second})
	r.raw(announce(0))
	testserver.Eventually(t, "the call to end", func() bool {
		return r.monitor.WasCalled("ai") && r.calls.used.Load() == 0
	})
}
