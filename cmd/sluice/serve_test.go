//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/sluicetest"
)

// A proxyUser runs commands that share a home, and so a store, against one simulated provider.
type proxyUser struct {
	t        *testing.T
	home     string
	provider *sluicetest.Provider
	upstream string
}

func newProxyUser(t *testing.T, c sluicetest.Config) *proxyUser {
	t.Parallel()
	provider := sluicetest.New(c)
	upstream := httptest.NewServer(provider)
	t.Cleanup(upstream.Close)
	return &proxyUser{t, t.TempDir(), provider, upstream.URL}
}

func (u *proxyUser) sluice(args ...string) *exec.Cmd {
	cmd := exec.Command("sluice", args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + u.home, "GORACE=atexit_sleep_ms=0"}
	return cmd
}

// A servedProxy is a running "sluice serve".
type servedProxy struct {
	*exec.Cmd
	url    string
	stderr sharedText
}

// A sharedText can be read while a process writes to it.
type sharedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *sharedText) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *sharedText) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (u *proxyUser) serve(args ...string) *servedProxy {
	address := fmt.Sprint("127.0.0.1:", testserver.Port(u.t))
	p := &servedProxy{url: "http://" + address}
	p.Cmd = u.sluice(append([]string{"serve", "--upstream", "ai=" + u.upstream + "/v1"}, args...)...)
	p.Env, p.Stderr = append(p.Env, "SLUICE_LISTEN="+address), &p.stderr
	err := p.Start()
	if err != nil {
		u.t.Fatal(err)
	}
	u.t.Cleanup(func() { _, _ = p.Process.Kill(), p.Wait() })
	testserver.Eventually(u.t, "the proxy to start", func() bool { return p.get("/healthz") == "ok\n" })
	return p
}

func (p *servedProxy) get(path string) string {
	res, err := http.Get(p.url + path)
	if err != nil {
		return ""
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	return string(body)
}

// call starts a call whose status, or 0 if it has none, arrives on the channel.
func (p *servedProxy) call(model string) <-chan int {
	status := make(chan int, 1)
	go func() {
		defer close(status)
		body := `{"model":"` + model + `","messages":[{"role":"user","content":"hello"}]}`
		res, err := http.Post(p.url+"/ai/chat/completions?key=secret-key", "application/json", strings.NewReader(body))
		if err == nil {
			res.Body.Close()
			status <- res.StatusCode
		}
	}()
	return status
}

func (p *servedProxy) awaitWaiting(t *testing.T) {
	testserver.Eventually(t, "a call to wait", func() bool {
		return strings.Contains(p.get("/status.json"), "1 call is waiting")
	})
}

// endless makes calls to the model "endless" stay in flight.
func endless(c sluicetest.Call) (reply sluicetest.Reply) {
	if c.Model == "endless" {
		reply.Delay = time.Hour
	}
	return reply
}

func TestSlotsOfAKilledProxyReturnWithinTheLease(t *testing.T) {
	const lease, slack = 5 * time.Second, 2 * time.Second
	u := newProxyUser(t, sluicetest.Config{Script: endless})
	doomed, survivor := u.serve("--limit", "2 concurrent"), u.serve("--limit", "2 concurrent")
	doomed.call("endless")
	doomed.call("endless")
	testserver.Eventually(t, "both slots to be taken", func() bool { return u.provider.Stats().InFlight == 2 })

	waiter := survivor.call("m")
	select {
	case <-waiter:
		t.Fatal("a third call went while a live proxy held both slots")
	case <-time.After(lease + time.Second):
	}
	_ = doomed.Process.Kill()
	elapsed := testserver.Stopwatch(t)
	select {
	case status := <-waiter:
		if got := u.provider.Stats(); status != http.StatusOK || got.PeakInFlight != 2 || elapsed() > lease+slack {
			t.Errorf("got status %d after %v; the provider counted %+v", status, elapsed(), got)
		}
	case <-time.After(time.Minute):
		t.Error("the slots did not return")
	}
}

func TestServeDrainsOnSIGTERM(t *testing.T) {
	arrived, release := make(chan bool, 2), make(chan struct{})
	u := newProxyUser(t, sluicetest.Config{Script: func(sluicetest.Call) sluicetest.Reply {
		arrived <- true
		<-release
		return sluicetest.Reply{}
	}})
	p := u.serve("--limit", "1 concurrent")
	first := p.call("m")
	<-arrived
	second := p.call("m")
	p.awaitWaiting(t)
	_ = p.Process.Signal(syscall.SIGTERM)
	testserver.Eventually(t, "the proxy to stop listening", func() bool { return p.get("/healthz") == "" })
	close(release)
	a, b, err := <-first, <-second, p.Wait()
	if a != http.StatusOK || b != http.StatusOK || err != nil {
		t.Errorf("the calls got %d and %d, and the proxy ended with %v", a, b, err)
	}
	for text, want := range map[string]bool{
		"2 calls,":             true,
		"https://api.groq.com": true,
		"cut short":            false,
		"secret-key":           false,
	} {
		if strings.Contains(p.stderr.String(), text) != want {
			t.Errorf("%q is shown: %t\n%s", text, !want, &p.stderr)
		}
	}
}

func TestASecondSignalEndsTheDrain(t *testing.T) {
	u := newProxyUser(t, sluicetest.Config{Script: endless})
	p := u.serve("--drain", "1h")
	call := p.call("endless")
	testserver.Eventually(t, "the call to be sent", func() bool { return u.provider.Stats().InFlight == 1 })
	_ = p.Process.Signal(syscall.SIGTERM)
	_ = p.Process.Signal(syscall.SIGINT)
	status, err := <-call, p.Wait()
	if status != http.StatusServiceUnavailable || err != nil || !strings.Contains(p.stderr.String(), "1 call cut short") {
		t.Errorf("the call got %d, and the proxy ended with %v\n%s", status, err, &p.stderr)
	}
}

func TestQuotaShowsAndResetsWhatAProxyLearned(t *testing.T) {
	u := newProxyUser(t, sluicetest.Config{
		Dialect: sluicetest.Groq,
		Limits:  []sluicetest.Limit{{N: 10, Burst: 10, Unit: sluice.Requests, Per: 24 * time.Hour}},
		Script: func(c sluicetest.Call) (reply sluicetest.Reply) {
			if c.Model == "paused" {
				reply = sluicetest.Reply{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"300"}}}
			}
			return reply
		},
	})
	p := u.serve("--limit", "100/h", "--account", "team")
	<-p.call(`red\u001b[31m\tmodel`)
	paused := p.call("paused")
	quota := func(args ...string) string {
		out, err := u.sluice(append([]string{"quota"}, args...)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
	testserver.Eventually(t, "the pause to show", func() bool {
		return strings.Contains(quota(), "paused: paused by the provider, ")
	})

	table := strings.Join(strings.Fields(quota("127.0.0.1")), " ")
	for _, want := range []string{"/team: 0 in flight", "(all) 100/h declared 9", "red\uFFFD[31m model 10/d headers 9"} {
		if !strings.Contains(table, want) {
			t.Errorf("%q is missing from %q", want, table)
		}
	}
	var accounts []struct {
		Limits []struct{ Limit, Source string }
	}
	err := json.Unmarshal([]byte(quota("--json")), &accounts)
	if err != nil || len(accounts) != 1 || accounts[0].Limits[0].Limit != "100/h" {
		t.Errorf("--json gave %+v, %v", accounts, err)
	}

	if after := quota("--reset"); strings.Contains(after, "headers") || !strings.Contains(after, "100/h") {
		t.Errorf("after --reset:\n%s", after)
	}
	testserver.Eventually(t, "the reset to end the proxy's pause", func() bool { return u.provider.Stats().Calls == 3 })
	_ = p.Process.Kill()
	<-paused
}
