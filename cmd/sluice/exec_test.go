//go:build unix

package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/sluicetest"
)

func TestExecPassesSignalsOn(t *testing.T) {
	u := newProxyUser(t, sluicetest.Config{})
	for name, signal := range map[string]syscall.Signal{
		"INT":  syscall.SIGINT,
		"TERM": syscall.SIGTERM,
		"USR1": syscall.SIGUSR1,
	} {
		cmd := u.sluice("exec", "--upstream", "openai="+u.upstream, "sh", "-c",
			"trap 'exit 42' "+name+"; echo ready; while :; do sleep 0.05; done")
		stdout, _ := cmd.StdoutPipe()
		err := cmd.Start()
		if err != nil {
			t.Fatal(err)
		}
		_, _ = bufio.NewReader(stdout).ReadString('\n')
		_ = cmd.Process.Signal(signal)
		err = cmd.Wait()
		if cmd.ProcessState.ExitCode() != 42 {
			t.Errorf("after SIG%s: %v", name, err)
		}
	}
}

// runExample runs a script that makes 50 calls at once, with no retries, on a
// quota that has room for 10.
func runExample(t *testing.T, dialect sluicetest.Dialect, basePath, program, script string) {
	u := newProxyUser(t, sluicetest.Config{
		Dialect: dialect, Key: "secret-key", Gzip: true,
		Limits:     []sluicetest.Limit{{N: 1200, Burst: 1200, Spent: 1190, Unit: sluice.Requests, Per: time.Minute}},
		MinLatency: 50 * time.Millisecond, MaxLatency: 200 * time.Millisecond,
	})
	prefix := strings.ToUpper(dialect.String())
	cmd := u.sluice("exec", "--upstream", dialect.String()+"="+u.upstream+basePath, "--", program, script)
	cmd.Env = append(cmd.Env, prefix+"_API_KEY=secret-key")
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "sluice: 50 calls,") || strings.Contains(string(out), "secret-key") {
		t.Fatalf("%v\n%s", err, out)
	}
	for n := range 50 {
		line := fmt.Sprintf("\n%d: %s\n", n, u.provider.Answer(fmt.Sprintf("Give one fact about the number %d.", n)))
		if !strings.Contains(string(out), line) {
			t.Errorf("the output lacks %q", line)
		}
	}
	if got := u.provider.Stats(); got.Served != 50 {
		t.Errorf("the provider counted %+v", got)
	}
}

// needNode returns the path of Node, once the SDKs are installed.
func needNode(t *testing.T) string {
	node := testserver.Need(t, "node", "install Node.js 20 or later")
	_, err := os.Stat("../../examples/node_modules/@ai-sdk/anthropic")
	if err != nil {
		const hint = "the Node SDKs are not installed: run npm ci --prefix examples"
		if os.Getenv("CI") == "true" {
			t.Fatal(hint)
		}
		t.Skip(hint)
	}
	return node
}

func TestUnmodifiedNodeSDKSeesNo429(t *testing.T) {
	runExample(t, sluicetest.OpenAI, "/v1", needNode(t), "../../examples/callers.mjs")
}

func TestUnmodifiedPythonSDKSeesNo429(t *testing.T) {
	runExample(t, sluicetest.Groq, "", testserver.Python(t, "groq"), "../../examples/callers.py")
}
