//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/sluicetest"
)

func writeConfig(t *testing.T, path, format string, args ...any) {
	t.Helper()
	err := os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600)
	if err != nil {
		t.Fatal(err)
	}
}

// reload sends SIGHUP, and waits until the proxy has said the text once more.
func (p *servedProxy) reload(t *testing.T, text string) {
	t.Helper()
	before := strings.Count(p.stderr.String(), text)
	_ = p.Process.Signal(syscall.SIGHUP)
	testserver.Eventually(t, "the proxy to say "+text, func() bool {
		return strings.Count(p.stderr.String(), text) > before
	})
}

// post makes a chat call on a route, and returns its status. Headers are given as "Name: value".
func (p *servedProxy) post(client *http.Client, route string, headers ...string) (int, error) {
	const body = `{"model":"m","messages":[{"role":"user","content":"hello"}]}`
	req, _ := http.NewRequest(http.MethodPost, p.url+"/"+route+"/chat/completions", strings.NewReader(body))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	res, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	defer res.Body.Close()
	_, err = io.Copy(io.Discard, res.Body)
	return res.StatusCode, err
}

// wantAnswers makes eight calls that will not wait for an hourly limit, and counts those that are answered.
func (p *servedProxy) wantAnswers(t *testing.T, route string, want int) {
	t.Helper()
	answered := 0
	for range 8 {
		status, _ := p.post(http.DefaultClient, route, "Sluice-Max-Wait: 30")
		if status == http.StatusOK {
			answered++
		}
	}
	if answered != want {
		t.Errorf("%d calls to %s were answered, want %d\n%s", answered, route, want, &p.stderr)
	}
}

func TestEachUpstreamHasItsOwnLimitsAndAReloadKeepsTheSpend(t *testing.T) {
	u := newProxyUser(t, sluicetest.Config{})
	own := httptest.NewServer(sluicetest.New(sluicetest.Config{}))
	defer own.Close()
	path := filepath.Join(u.home, "sluice.toml")
	// The file is as Notepad saves it.
	const config = "\uFEFFstore = 'memory'\r\nusage-log = 'usage.jsonl'\r\nmax-calls = 100\r\n%s\r\n" +
		"[[upstream]]\r\nname = 'own'\r\nurl = '%s/v1'\r\nlimit = '%d/h'\r\n" +
		"[[upstream]]\r\nname = 'beside'\r\nurl = '%[2]s/beside/v1'\r\nlimit = ['3/h', '9 concurrent']\r\n"
	writeConfig(t, path, config, "", own.URL, 2)
	p := u.serve("--config", path, "--upstream", "alias="+own.URL+"/v1")
	p.wantAnswers(t, "own", 2)
	p.wantAnswers(t, "alias", 0)
	p.wantAnswers(t, "beside", 3)
	p.wantAnswers(t, "ai", 8)

	writeConfig(t, path, config, "max-waiting = 5", own.URL, 5)
	p.reload(t, "only a restart changes max-waiting")
	wantTexts(t, p.get("/status.json"), "Only a restart changes max-waiting.")
	p.wantAnswers(t, "own", 3)

	for text, cause := range map[string]string{
		"limit = 'fast'":             "invalid limit",
		"token = 'weak'":             "the access token must be",
		"usage-log = 'absent/usage'": "cannot open the usage log",
		"[[upstream":                 "line 1",
		"":                           "the file is empty",
	} {
		writeConfig(t, path, "%s", text)
		p.reload(t, cause)
		wantTexts(t, p.get("/status.json"), "The old settings stay", cause)
	}
	p.wantAnswers(t, "own", 0)

	// A route that is removed and added again has not forgotten its spend.
	writeConfig(t, path, "store = 'memory'\nusage-log = 'usage.jsonl'")
	p.reload(t, "reloaded")
	p.wantAnswers(t, "beside", 0)
	writeConfig(t, path, "store = 'memory'\nusage-log = 'usage.jsonl'\n"+
		"[[upstream]]\nname = 'beside'\nurl = '%s/beside/v1'\nlimit = '3/h'", own.URL)
	p.reload(t, "reloaded")
	p.wantAnswers(t, "beside", 0)

	_ = p.Process.Signal(syscall.SIGTERM)
	err := p.Wait()
	log, _ := os.ReadFile(filepath.Join(u.home, "usage.jsonl"))
	if answered := strings.Count(string(log), `"status":200`); err != nil || answered != 16 {
		t.Errorf("the proxy ended with %v, and logged %d answers", err, answered)
	}
}

func TestAReloadFreesAWaitingCall(t *testing.T) {
	u := newProxyUser(t, sluicetest.Config{})
	path := filepath.Join(u.home, "sluice.toml")
	writeConfig(t, path, "limit = ['1/9m']")
	p := u.serve("--config", path)
	<-p.call("m")
	waiting := p.call("m")
	p.awaitWaiting(t)
	writeConfig(t, path, "limit = ['2/9m']")
	p.reload(t, "reloaded")
	if status := <-waiting; status != http.StatusOK {
		t.Errorf("the call got %d", status)
	}
}

func TestSIGHUPDoesNothingWithNoConfigFile(t *testing.T) {
	p := newProxyUser(t, sluicetest.Config{}).serve()
	_ = p.Process.Signal(syscall.SIGHUP)
	status := <-p.call("m")
	_ = p.Process.Signal(syscall.SIGTERM)
	err := p.Wait()
	if status != http.StatusOK || err != nil || strings.Contains(p.stderr.String(), "reload") {
		t.Errorf("the call got %d, and the proxy ended with %v\n%s", status, err, &p.stderr)
	}
}
