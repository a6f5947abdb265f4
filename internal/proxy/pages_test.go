package proxy

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/sluice/sluice/filestore"
	"github.com/sluice/sluice/internal/testkit/testserver"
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
	browser.waitFor("curl http://" + r.host + "/token/$SLUICE_TOKEN/ai/chat/completions")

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
			"500": errorReply(500, "server_error", "It broke"),
			"401": errorReply(401, "invalid_api_key", "Wrong key"),
			"404": errorReply(404, "model_not_found", "No such model"),
			"429": errorReply(429, "insufficient_quota", "Pay first"),
		}[c.Model]
	}})
	closed := mustUpstream(t, "closed", fmt.Sprint("http://127.0.0.1:", testserver.Port(t)))
	for model, want := range map[string]string{
		"500": "answers 500: It broke", "401": "answers 401: Wrong key", "404": "answers 404: No such model",
		"429": "answers 429: Pay first", "closed": "gives no reply", "spent": "1 requests/d, which frees up in 24 h",
	} {
		transport := limited(t, "1/d for spent")
		transport.MaxAttempts = 1
		r := start(t, provider, setup{Transport: transport, Upstreams: []Upstream{closed}})
		path := chatPath
		if model == "closed" {
			path = "/closed/chat/completions"
		}
		r.send(r.request(http.MethodPost, path, chatBody(model, false)))
		browser.open(r, "/")
		browser.waitForTopLine("error", want)
	}
}

func usersAndJobsAreShown(t *testing.T, browser tab) {
	store, err := filestore.Open(t.TempDir(), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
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
	browser.waitUntil(`parseFloat(totals.lastElementChild.querySelector("dd").textContent) > 0`)
	r.chat("m").want(t, http.StatusServiceUnavailable, "busy")
	r.get("/nowhere")
	hangUp()
	browser.waitUntil(`/3 ×\s+Hung up while waiting/.test(document.body.innerText)`)
	browser.waitUntil(`/1 ×\s+404 no-route.*1 ×\s+503 busy.*--max-calls/s.test(own.innerText)`)
}

func troubleIsFirstAndNothingMoves(t *testing.T, browser tab) {
	r := start(t, sluicetest.New(sluicetest.Config{}), setup{Transport: limited(t, "1000/s", "1/d for z*")})
	for i := range 30 {
		r.chat(fmt.Sprint("idle-", i))
	}
	testserver.Eventually(t, "the calls to end", func() bool { return r.calls.used.Load() == 0 })
	for range idleSamplesIfShort + 1 {
		r.monitor.sample()
	}
	long := strings.Repeat("한", 50)
	for _, model := range []string{"a", "b", "c", "d", long + "하나", long + "둘"} {
		r.chat(model)
	}
	browser.open(r, "/")
	browser.waitFor("30 idle models")
	browser.want(`document.querySelectorAll(".models .model").length`, "6")
	browser.want(`document.body.innerText.includes("\uFFFD")`, "false")
	browser.want(`document.documentElement.scrollWidth <= innerWidth`, "true")

	// A model gets into trouble while someone reads further down.
	const places = `[...document.querySelectorAll(".models .model")].slice(0, 6)` +
		`.map((e) => e.dataset.name + e.getBoundingClientRect().top)`
	browser.eval(`scrollTo(0, 300)`)
	before := browser.eval(places)
	r.chat("z-blocked")
	browser.waitForTopLine("error", "z-blocked")
	browser.want(places, before)

	browser.eval(`scrollTo(0, 0)`)
	browser.waitUntil(`document.querySelector(".model").dataset.name === "z-blocked"`)
	browser.want(`document.querySelector(".model summary").getBoundingClientRect().bottom < innerHeight`, "true")

	browser.eval(`scrollTo(0, 1e6)`)
	r.Shutdown(expired())
	browser.waitForTopLine("error", "Not connected")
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
