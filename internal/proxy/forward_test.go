package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/sluicehttp"
	"github.com/sluice/sluice/sluicetest"
)

func TestPathsStayUnderTheBaseURL(t *testing.T) {
	var upstream recorder
	r := start(t, &upstream, setup{})
	for path, want := range map[string]string{
		"/ai":                          "/v1",
		"/ai/":                         "/v1/",
		"/ai//models":                  "/v1/models",
		"/ai//other.test/x":            "/v1/other.test/x",
		"/ai/@other.test":              "/v1/@other.test",
		"/ai/models/meta%2Fllama":      "/v1/models/meta%2Fllama",
		"/ai/models/g:count?alt=sse":   "/v1/models/g:count?alt=sse",
		"/ai/files/a..b?z=1;y&a=%2e":   "/v1/files/a..b?z=1;y&a=%2e",
		"/ai/models?key=" + testKey:    "/v1/models?key=" + testKey,
		"/ai/files/%ED%95%9C%20%EA%B8": "/v1/files/%ED%95%9C%20%EA%B8",
	} {
		r.get(path).want(t, http.StatusOK, "")
		if got := upstream.take(t); got == nil || got.RequestURI != want {
			t.Errorf("%s went to %v, want %s", path, got, want)
		}
	}
	for _, path := range []string{
		"/..",
		"/../admin",
		"/a/../../admin",
		"/%2e%2E/admin",
		"/..%2fadmin",
		"/..%5cadmin",
		"/..;/admin",
		"/%252e%252e/admin",
	} {
		r.get("/ai"+path).want(t, http.StatusBadRequest, "bad-request")
	}
	for _, path := range []string{
		"/aid/models", "//ai/models", "/ai%2Fmodels", "/x/../ai/models", "/v1/chat/completions",
	} {
		got := r.get(path)
		got.want(t, http.StatusNotFound, "no-route")
		if !strings.Contains(got.body, "/ai") {
			t.Errorf("the refusal of %s does not list the routes: %s", path, got.body)
		}
	}
	if got := upstream.take(t); got != nil {
		t.Errorf("%s was forwarded", got.RequestURI)
	}
}

func TestOnlyEndToEndHeadersAreForwarded(t *testing.T) {
	var upstream recorder
	r := start(t, &upstream, setup{})
	kept := []string{"Authorization: Bearer " + testKey, "Anthropic-Beta: a,b", "User-Agent: sdk/1", "Accept-Encoding: br"}
	dropped := []string{
		"Sluice-User: ann", "Sluice-Priority: 2", "Sluice-Token: x", "Sluice-Tier: pro", "Sluice-Max-Wait: 60",
		"Connection: X-Hop", "X-Hop: 1", "Keep-Alive: 5", "Proxy-Authorization: x", "Expect: 100-continue",
		"Forwarded: for=a", "X-Forwarded-For: a", "X-Forwarded-Port: 1", "X-Real-Ip: a",
	}
	r.send(r.request(http.MethodPost, "/ai/files", "data", append(kept, dropped...)...)).want(t, http.StatusOK, "")
	req := upstream.take(t)
	for _, header := range kept {
		if name, value, _ := strings.Cut(header, ": "); req.Header.Get(name) != value {
			t.Errorf("%s became %q", header, req.Header.Get(name))
		}
	}
	for _, header := range dropped {
		if name, _, _ := strings.Cut(header, ": "); req.Header[name] != nil {
			t.Errorf("%s was forwarded", header)
		}
	}
	if "http://"+req.Host != r.upstream {
		t.Errorf("Host is %s", req.Host)
	}
}

func TestBodiesErrorsAndHeadersPassUnchanged(t *testing.T) {
	r := start(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		w.Header()["Content-Type"] = nil
		w.Header()["X-Ratelimit-Remaining-Tokens"] = []string{"17"}
		w.WriteHeader(http.StatusUnprocessableEntity)
		_, _ = w.Write(body)
	}), setup{})
	for _, size := range []int{0, 1, firstBuffer, firstBuffer + 1, 1<<20 + 7} {
		body := strings.Repeat("<\xff한\x00 ", size/7+1)[:size]
		for _, length := range []int64{int64(size), -1} {
			req := r.request(http.MethodPost, chatPath, body)
			if size > 0 {
				req.ContentLength = length
			}
			got := r.send(req)
			got.want(t, http.StatusUnprocessableEntity, "")
			if got.body != body || got.header.Get("X-Ratelimit-Remaining-Tokens") != "17" || got.header["Content-Type"] != nil {
				t.Errorf("%d bytes came back as %d, with %v", size, len(got.body), got.header)
			}
		}
	}
	testserver.Eventually(t, "the budgets to be whole", func() bool {
		return r.buffered.used.Load() == 0 && r.calls.used.Load() == 0
	})
}

func TestStreamsPassAsTheyCome(t *testing.T) {
	events := make(chan string)
	r := start(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, ": open\n")
		w.(http.Flusher).Flush()
		for event := range events {
			_, _ = io.WriteString(w, event)
			w.(http.Flusher).Flush()
		}
	}), setup{})
	defer close(events)
	res, err := r.client.Do(r.request(http.MethodPost, chatPath, chatBody("m", true)))
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	stream := bufio.NewReader(res.Body)
	_, _ = stream.ReadString('\n')
	for _, event := range []string{"data: {\"choices\":[{}]}\r\n\r\n", "data: {\"half", "\":1}\n\n", "data: [DONE]\n\n"} {
		events <- event
		got := make([]byte, len(event))
		_, err := io.ReadFull(stream, got)
		if err != nil || string(got) != event {
			t.Fatalf("got %q, %v; want %q", got, err, event)
		}
	}
}

func TestABrokenStreamDoesNotLookComplete(t *testing.T) {
	faults := map[sluicetest.Fault]float64{sluicetest.Truncated: 1}
	r := start(t, sluicetest.New(sluicetest.Config{MinOutput: 50, Faults: faults}), setup{})
	if got := r.send(r.request(http.MethodPost, chatPath, chatBody("m", true))); got.err == nil {
		t.Errorf("status %d ended cleanly: %s", got.status, got.body)
	}
}

const switchingProtocols = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"

func TestUpgradedConnectionsPassBothWays(t *testing.T) {
	r := start(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, switchingProtocols)
		_, _ = io.CopyN(conn, conn, 4)
	}), setup{})
	res, err := r.client.Do(r.request(http.MethodGet, "/ai/realtime", "", "Connection: Upgrade", "Upgrade: websocket"))
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusSwitchingProtocols {
		t.Fatalf("got %s\n%s", res.Status, r.log.String())
	}
	_, _ = io.WriteString(res.Body.(io.Writer), "ping")
	if echo, _ := io.ReadAll(res.Body); string(echo) != "ping" {
		t.Errorf("got %q", echo)
	}
}

func TestRedirectsAreTranslatedAndNeverFollowed(t *testing.T) {
	var bystander recorder
	other := httptest.NewServer(&bystander)
	defer other.Close()
	r := start(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Location", req.Header.Get("To"))
		w.WriteHeader(http.StatusTemporaryRedirect)
	}), setup{Token: testToken, Upstreams: []Upstream{mustUpstream(t, "other", other.URL)}})
	route := "/token/" + testToken + "/ai"
	for to, want := range map[string]string{
		r.upstream + "/v1/a%2Fb?c=d": route + "/a%2Fb?c=d",
		"/v1/models/":                route + "/models/",
		"next":                       route + "/files/next",
		"/v10":                       r.upstream + "/v10",
		"/other/x":                   r.upstream + "/other/x",
		"../../other/x":              r.upstream + "/other/x",
		other.URL + "/v1/x":          other.URL + "/v1/x",
	} {
		got := r.get(route+"/files/1", "To: "+to)
		got.want(t, http.StatusTemporaryRedirect, "")
		if got := got.header.Get("Location"); got != want {
			t.Errorf("Location %s became %s, want %s", to, got, want)
		}
	}
	if bystander.take(t) != nil {
		t.Error("a redirect was followed")
	}
}

func TestAWrongAddressIsExplainedWithoutTheKey(t *testing.T) {
	closed := mustUpstream(t, "closed", fmt.Sprint("http://127.0.0.1:", testserver.Port(t)))
	r := start(t, &recorder{}, setup{Upstreams: []Upstream{closed}, Transport: &sluicehttp.Transport{MaxAttempts: 1}})
	got := r.send(r.request(http.MethodPost, "/closed/v1beta/models/g:generateContent?key="+testKey, "{}",
		"Authorization: "))
	got.want(t, http.StatusBadGateway, "upstream")
	message := gjson.Get(got.body, "error.message").String()
	if !strings.Contains(message, closed.Host()) || strings.Contains(got.body, testKey) ||
		got.header.Get("X-Should-Retry") != "false" {
		t.Errorf("got %v %s", got.header, got.body)
	}
}

func TestUpstreamsAreChecked(t *testing.T) {
	for _, bad := range [][2]string{
		{"", "http://a.test"}, {"a/b", "http://a.test"}, {"metrics", "http://a.test"}, {"token", "http://a.test"},
		{"a", ""}, {"a", "a.test:80"}, {"a", "ftp://a.test"}, {"a", "http://"}, {"a", "http://secret a.test"},
		{"a", "http://me:secret@a.test"}, {"a", "http://a.test?key=secret"},
	} {
		if _, err := NewUpstream(bad[0], bad[1]); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("NewUpstream(%q) = %v", bad, err)
		}
	}
	for address, want := range map[string]string{
		"https://a.test/v1/":              "https://a.test/v1",
		"http://a.test/token/secret/groq": "http://a.test/token/.../groq",
	} {
		if got := mustUpstream(t, "a", address).Address(); got != want {
			t.Errorf("%s is shown as %s", address, got)
		}
	}
}

func TestUpgradedConnectionsHoldTheirSlots(t *testing.T) {
	var open atomic.Int64
	r := start(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		open.Add(1)
		_, _ = io.WriteString(conn, switchingProtocols)
		_, _ = io.Copy(io.Discard, conn)
	}), setup{Transport: limited(t, "2 concurrent")})
	const upgrade = "GET /ai/realtime HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	wantSockets := func(opened int64, waiting string) {
		testserver.Eventually(t, waiting, func() bool {
			return open.Load() == opened && strings.Contains(r.get("/status.json").body, waiting)
		})
	}
	first := r.raw(upgrade)
	readReply(first).want(t, http.StatusSwitchingProtocols, "")
	for range 3 {
		r.raw(upgrade)
	}
	wantSockets(2, "2 calls are waiting")
	first.Close()
	wantSockets(3, "1 call is waiting")
}

func TestAnUploadAddressLeadsGooglesSDKsThroughTheRoute(t *testing.T) {
	const address = "https://uploads.test/upload/v1beta/files?upload_id=7"
	r := start(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Goog-Upload-Url", address)
	}), setup{})
	for header, want := range map[string]string{
		"X-Goog-Api-Client: google-genai-sdk/2": "http://" + r.host + "/ai/upload/v1beta/files?upload_id=7",
		"User-Agent: curl":                      address,
	} {
		if got := r.get("/ai/upload/v1beta/files", header).header.Get("X-Goog-Upload-Url"); got != want {
			t.Errorf("with %s the address is %s", header, got)
		}
	}
}
