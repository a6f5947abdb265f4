package proxy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/sluice/sluice/internal/proxy/monitor"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/redisstore"
	"github.com/sluice/sluice/sluicehttp"
	"github.com/sluice/sluice/sluicetest"
)

// A tab is a page in headless Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func newTab(t *testing.T) tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testserver.Need(t, "chromium", "install the chromium package")),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.WSURLReadTimeout(time.Minute),
	)
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	return tab{t, ctx}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b tab) eval(expression string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

func (b tab) waitFor(text string) {
	b.t.Helper()
	b.waitUntil(fmt.Sprintf("document.body.innerText.includes(%q)", text))
}

func (b tab) waitUntil(condition string) {
	b.t.Helper()
	testserver.Eventually(b.t, condition, func() bool { return b.eval(condition) == "true" })
}

func (b tab) want(expression, want string) {
	b.t.Helper()
	if got := b.eval(expression); got != want {
		b.t.Errorf("%s is %s, want %s", expression, got, want)
	}
}

// waitForTopLine waits for the verdict's level and words, and checks that it is on the screen.
func (b tab) waitForTopLine(level, text string) {
	b.t.Helper()
	b.waitUntil(fmt.Sprintf("verdict.dataset.level === %q && verdict.innerText.includes(%q)", level, text))
	b.want("verdict.getBoundingClientRect().top >= 0 && verdict.getBoundingClientRect().bottom < innerHeight", "true")
}

// open shows a proxy's page on a phone.
func (b tab) open(r *rig, path string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(360, 700), chromedp.Navigate("http://"+r.host+path))
}

func TestPageInABrowser(t *testing.T) {
	t.Parallel()
	browser := newTab(t)
	for name, test := range map[string]func(*testing.T, tab){
		"names stay text":             namesStayText,
		"failures are red":            failuresAreRed,
		"users and jobs are shown":    usersAndJobsAreShown,
		"lost calls are counted":      lostCallsAreCounted,
		"trouble is first, and still": troubleIsFirstAndNothingMoves,
		"long names can be read":      longNamesCanBeRead,
		"the largest queue is first":  theLargestQueueIsFirst,
		"a hang is amber":             aHangIsAmberUntilItEnds,
		"a restart is followed":       aRestartIsFollowed,
		"the first call works":        theFirstCallWorks,
	} {
		t.Run(name, func(t *testing.T) { test(t, tab{t, browser.ctx}) })
	}
}

func namesStayText(t *testing.T, browser tab) {
	r := start(t, sluicetest.New(sluicetest.Config{}), setup{Token: testToken, Transport: limited(t, "2/9m")})
	browser.do(chromedp.Navigate("about:blank"))
	console := chromedp.Console(browser.ctx)
	browser.open(r, "/token/"+testToken)
	browser.waitForTopLine("idle", "No calls yet")
	browser.waitFor("curl http://" + r.host + "/token/" + testToken + "/ai/chat/completions")

	name := `</h3><img/src=x/onerror=document.title='run'><script>document.title='run'</script>&amp;`
	for range 3 {
		go r.chat(name, "Sluice-Token: "+testToken, "Sluice-User: "+name)
	}
	browser.waitFor("1 call is waiting for the limit of 2 requests/9m")
	browser.waitFor("2 of 2 spent")
	browser.waitUntil(`[...document.querySelectorAll(".line")].filter((e) => e.getTotalLength() > 0).length === 4`)
	browser.want(`document.querySelector(".model h3").textContent`, name)
	browser.want(`document.querySelector(".users .name").textContent`, name)
	browser.want(`document.querySelectorAll("body script, main img, #verdict img").length`, "0")
	browser.want(`document.title`, "Error · Sluice")
	browser.want(`document.documentElement.scrollWidth <= innerWidth`, "true")
	browser.want(`/NaN|undefined/.test(document.body.innerHTML)`, "false")

	// Script errors, missing files and breaches of the content policy would come first.
	browser.eval(`console.log("end")`)
	for message, err := range console {
		if err != nil || message.Text != "end" {
			t.Errorf("the console has %v, %v", message, err)
		}
		break
	}

	browser.do(chromedp.Navigate("http://anyone:" + testToken + "@" + r.host + "/"))
	browser.waitFor("1 call is waiting")
	browser.do(chromedp.Navigate("about:blank"))
}

func failuresAreRed(t *testing.T, browser tab) {
	provider := sluicetest.New(sluicetest.Config{Script: func(c sluicetest.Call) sluicetest.Reply {
		return map[string]sluicetest.Reply{
			"500":    errorReply(500, "server_error", "It broke"),
			"401":    errorReply(401, "invalid_api_key", "Wrong key"),
			"404":    errorReply(404, "model_not_found", "No such model"),
			"429":    errorReply(429, "insufficient_quota", "Pay first"),
			"broken": {Fault: sluicetest.Truncated},
		}[c.Model]
	}})
	closed := mustUpstream(t, "closed", fmt.Sprint("http://127.0.0.1:", testserver.Port(t)))
	for model, want := range map[string]string{
		"500": "got 500: It broke", "401": "got 401: Wrong key", "404": "got 404: No such model",
		"429": "got 429: Pay first", "closed": "gives no reply", "broken": "Streams break off",
		"spent": "1 requests/d; there is room again in 24 h",
	} {
		transport := limited(t, "1/d for spent")
		transport.MaxAttempts = 1
		r := start(t, provider, setup{Transport: transport, Upstreams: []Upstream{closed}})
		path := chatPath
		if model == "closed" {
			path = "/closed/chat/completions"
		}
		r.send(r.request(http.MethodPost, path, chatBody(model, model == "broken")))
		browser.open(r, "/")
		browser.waitForTopLine("error", want)
	}
}

func usersAndJobsAreShown(t *testing.T, browser tab) {
	store := openFileStore(t)
	transport := limited(t, "1/m per user in free")
	transport.Store = store
	r := start(t, sluicetest.New(sluicetest.Config{}), setup{Transport: transport})

	job := &sluicehttp.Transport{Store: store, Name: "job reviews.db", Priority: -1}
	defer job.Close()
	req := r.request(http.MethodPost, "/v1/chat/completions", chatBody("m", false))
	req.URL.Host = strings.TrimPrefix(r.upstream, "http://")
	res, err := job.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	res.Body.Close()
	browser.open(r, "/")
	browser.waitForTopLine("ok", "1 other process shares the quota")
	browser.waitUntil(`/job reviews.db\s+priority -1/.test(document.body.innerText)`)

	r.chat("m", "Sluice-User: ann", "Sluice-Tier: free")
	go r.chat("m", "Sluice-User: ann", "Sluice-Tier: free")
	r.chat("m", "Sluice-User: bob", "Sluice-Priority: 5")
	browser.waitUntil(`/ann\s+free.*bob\s+priority 5/s.test(document.querySelector(".users").innerText)`)
	browser.waitUntil(`/ann.*1 requests.m per user in free/s.test(document.querySelector(".queue").innerText)`)
	browser.waitUntil(`/job reviews.db.*This proxy/s.test(document.querySelector(".processes").innerText)`)
}

func lostCallsAreCounted(t *testing.T, browser tab) {
	r := start(t, sluicetest.New(sluicetest.Config{}), setup{Transport: limited(t, "1/80s"), MaxCalls: 3})
	r.chat("m")
	testserver.Eventually(t, "the call to end", func() bool { return r.calls.used.Load() == 0 })
	ctx, hangUp := context.WithCancel(t.Context())
	for range 3 {
		go r.send(r.request(http.MethodPost, chatPath, chatBody("m", false)).WithContext(ctx))
	}
	browser.open(r, "/")
	browser.waitForTopLine("waiting", "3 calls are waiting")
	browser.waitUntil(`/Waiting\s+3\s*oldest [\d.]+\ss/.test(totals.innerText)`)
	r.chat("m").want(t, http.StatusServiceUnavailable, "busy")
	r.get("/nowhere")
	hangUp()
	browser.waitUntil(`/3 ×\s+Hung up while waiting/.test(document.body.innerText)`)
	browser.waitUntil(`/1 ×\s+Got 404.*no-route.*1 ×\s+Got 503.*busy.*--max-calls/s.test(own.innerText)`)
}

// A replay is a page that shows statuses which were recorded in fake time.
type replay struct {
	*httptest.Server
	status atomic.Pointer[string]
}

func (b tab) replay(status string) *replay {
	files := monitor.New(nil, nil).Handler()
	r := &replay{}
	r.status.Store(&status)
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/status.json" {
			_, _ = io.WriteString(w, *r.status.Load())
		} else {
			files.ServeHTTP(w, req)
		}
	}))
	b.t.Cleanup(r.Close)
	b.open(&rig{host: r.Listener.Addr().String()}, "/")
	return r
}

func aHangIsAmberUntilItEnds(t *testing.T, browser tab) {
	var hanging, over string
	synctest.Test(t, func(t *testing.T) {
		r := startInBubble(t, sluicetest.New(sluicetest.Config{Script: func(sluicetest.Call) sluicetest.Reply {
			return sluicetest.Reply{Delay: 45 * time.Second}
		}}), setup{})
		go r.chat("m")
		time.Sleep(40 * time.Second)
		hanging = r.get("/status.json").body
		time.Sleep(10 * time.Second)
		over = r.get("/status.json").body
	})
	page := browser.replay(hanging)
	browser.waitForTopLine("warning", "The provider hangs")
	browser.waitUntil(`/In flight\s+1\s*oldest 40\ss/.test(totals.innerText)`)
	page.status.Store(&over)
	browser.waitForTopLine("ok", "Nothing is wrong")
}

func troubleIsFirstAndNothingMoves(t *testing.T, browser tab) {
	var calm, blocked string
	synctest.Test(t, func(t *testing.T) {
		r := startInBubble(t, sluicetest.New(sluicetest.Config{}), setup{Transport: limited(t, "1000/s", "1/d for z*")})
		for i := range 30 {
			r.chat(fmt.Sprint("idle-", i))
		}
		time.Sleep(2 * time.Minute)
		long := strings.Repeat("한", 50)
		for _, model := range []string{"a", "b", "c", "d", long + "하나", long + "둘"} {
			r.chat(model)
		}
		calm = r.get("/status.json").body
		r.chat("z-blocked")
		blocked = r.get("/status.json").body
	})
	page := browser.replay(calm)
	browser.waitFor("30 idle models")
	browser.want(`document.querySelectorAll(".models .model").length`, "6")
	browser.want(`document.body.innerText.includes("\uFFFD")`, "false")
	browser.want(`document.documentElement.scrollWidth <= innerWidth`, "true")

	// A model gets into trouble while someone reads further down.
	const places = `[...document.querySelectorAll(".models .model")].slice(0, 6)` +
		`.map((e) => e.dataset.name + e.getBoundingClientRect().top)`
	browser.eval(`scrollTo(0, 300)`)
	before := browser.eval(places)
	page.status.Store(&blocked)
	browser.waitForTopLine("error", "z-blocked")
	browser.want(places, before)

	browser.eval(`scrollTo(0, 0)`)
	browser.waitUntil(`document.querySelector(".model").dataset.name === "z-blocked"`)
	browser.want(`document.querySelector(".model summary").getBoundingClientRect().bottom < innerHeight`, "true")

	browser.eval(`scrollTo(0, 1e6)`)
	page.Close()
	browser.waitForTopLine("error", "Not connected")
}

// wantVisible checks that the end of some text in an element is drawn, and not cut off by any box around it.
func (b tab) wantVisible(selector, text string) {
	b.t.Helper()
	b.want(fmt.Sprintf(`((selector, text) => [...document.querySelectorAll(selector)].some((element) => {
		const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
		while (walker.nextNode() && !walker.currentNode.data.includes(text));
		const node = walker.currentNode, end = node.textContent.lastIndexOf(text) + text.length;
		if (!node.data?.includes(text)) return false;
		const range = new Range();
		range.setStart(node, end - 1);
		range.setEnd(node, end);
		const box = range.getBoundingClientRect();
		for (let parent = node.parentElement; parent; parent = parent.parentElement) {
			const outer = parent.getBoundingClientRect();
			if (box.right > outer.right + 1 || box.bottom > outer.bottom + 1) return false;
		}
		return box.width > 0;
	}))(%q, %q)`, selector, text), "true")
}

func longNamesCanBeRead(t *testing.T, browser tab) {
	const model = "accounts/example/models/llama-v3p1-405b-instruct-fine-tuned-2025-06-"
	provider := sluicetest.New(sluicetest.Config{Script: func(c sluicetest.Call) sluicetest.Reply {
		return map[string]sluicetest.Reply{model + "02": errorReply(404, "model_not_found", "No such model")}[c.Model]
	}})
	r := start(t, provider, setup{})
	r.chat(model+"01", "Sluice-User: "+strings.Repeat("customer", 20)+"-17", "Sluice-Tier: enterprise")
	r.chat(model + "02")
	browser.open(r, "/")
	browser.waitForTopLine("error", "rejects")
	browser.wantVisible("#verdict h2", "rejects calls")
	browser.wantVisible("#verdict .subject", "06-02")
	browser.wantVisible(".model h3", "06-01")
	browser.wantVisible(".model h3", "06-02")
	browser.wantVisible(".users li", "-17")
	browser.wantVisible(".users li", "enterprise")
	browser.want(`document.documentElement.scrollWidth <= innerWidth`, "true")
}

// queueCalls leaves so many of a user's calls waiting, behind one that has spent the user's limit.
func (r *rig) queueCalls(calls int, user, tier string) {
	r.chat("m", "Sluice-User: "+user, "Sluice-Tier: "+tier)
	for range calls {
		go r.chat("m", "Sluice-User: "+user, "Sluice-Tier: "+tier)
	}
}

func theLargestQueueIsFirst(t *testing.T, browser tab) {
	transport := limited(t, "1/8m per user in free", "1/9m per user in pro")
	r := start(t, sluicetest.New(sluicetest.Config{}), setup{Transport: transport})
	for user := range 6 {
		r.queueCalls(1, fmt.Sprint("u", user), "free")
	}
	r.queueCalls(40, "large", "pro")
	browser.open(r, "/")
	browser.waitForTopLine("waiting", "40 calls are waiting for the limit of 1 requests/9m per user in pro")
	browser.waitForTopLine("waiting", "6 calls are waiting for the limit of 1 requests/8m per user in free")
	browser.waitUntil(`/^large\s+pro\s+40 calls.*and 1 more call$/s.test(document.querySelector(".queue ul").innerText +
		document.querySelector(".queue p").innerText)`)
}

func aRestartIsFollowed(t *testing.T, browser tab) {
	provider := sluicetest.New(sluicetest.Config{})
	address := fmt.Sprint("127.0.0.1:", testserver.Port(t))
	r := start(t, provider, setup{Address: address, Token: testToken, Transport: limited(t, "1/9m per user")})
	token := "Sluice-Token: " + testToken
	r.chat("m", token, "Sluice-User: ann")
	go r.chat("m", token, "Sluice-User: ann")
	browser.open(r, "/token/"+testToken)
	browser.waitForTopLine("waiting", "1 call is waiting")
	browser.eval(`scrollTo(0, 300)`)
	r.Shutdown(expired())
	browser.waitForTopLine("error", "Not connected")

	r = start(t, provider, setup{Address: address, Token: testToken})
	browser.waitForTopLine("idle", "No calls yet")
	browser.want(`document.querySelectorAll(".account").length`, "0")
	r.Shutdown(expired())

	start(t, provider, setup{Address: address, Token: "another-" + testToken})
	browser.waitForTopLine("error", "The token is refused")
}

func theFirstCallWorks(t *testing.T, browser tab) {
	testserver.Need(t, "curl", "install the curl package")
	r := start(t, sluicetest.New(sluicetest.Config{Key: testKey}), setup{Token: testToken})
	browser.do(chromedp.Navigate("http://anyone:" + testToken + "@" + r.host + "/"))
	browser.waitFor("put it in AI_API_KEY. Set SLUICE_TOKEN")
	shell := exec.Command("sh", "-c", browser.eval(`document.querySelector("#empty code").textContent`))
	shell.Env = []string{"PATH=" + os.Getenv("PATH"), "AI_API_KEY=" + testKey, "SLUICE_TOKEN=" + testToken}
	output, err := shell.Output()
	if err != nil || !strings.Contains(string(output), `"choices"`) {
		t.Fatalf("the command gave %s, %v", output, err)
	}
	browser.waitForTopLine("ok", "1 call was answered")

	r.monitor.ReportReload(nil, []string{"max-wait"})
	browser.waitForTopLine("warning", "Only a restart changes max-wait")
}

func TestThePageFollowsRedisDownAndBack(t *testing.T) {
	t.Parallel()
	redis := testserver.StartRedis(t)
	store, err := redisstore.Open(redis.URL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	transport := limited(t, "100/h")
	transport.Store = store
	r := start(t, sluicetest.New(sluicetest.Config{}), setup{Transport: transport})
	r.chat("m").want(t, http.StatusOK, "")
	browser := newTab(t)
	browser.open(r, "/")
	browser.waitForTopLine("ok", "Nothing is wrong")
	browser.waitFor("1 of 100 spent")

	redis.Stop()
	browser.waitForTopLine("error", "The store cannot be reached") // although no call waits
	held := inBackground(func() reply { return r.chat("m") })
	browser.waitFor("1 call is waiting for the shared store")

	redis.Start() // It has lost its data, which the proxy puts back.
	held().want(t, http.StatusOK, "")
	browser.waitForTopLine("ok", "Nothing is wrong")
	browser.waitUntil(`/[23] of 100 spent/.test(document.body.innerText)`) // A write that got no reply may count too.
}

func expired() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestPageAllowsOnlyItsOwnFiles(t *testing.T) {
	r := start(t, &recorder{}, setup{})
	got := r.get("/")
	got.want(t, http.StatusOK, "")
	policy := got.header.Get("Content-Security-Policy")
	if !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
}
