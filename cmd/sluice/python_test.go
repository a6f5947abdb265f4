//go:build unix

package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

// pythonProviders are the kinds of simulated provider that the Python tests can ask for.
var pythonProviders = map[string]sluicetest.Config{
	"plain":     {},
	"groq":      {Dialect: sluicetest.Groq, Limits: smallTokenQuota},
	"openai":    {Dialect: sluicetest.OpenAI, Limits: smallQuota},
	"anthropic": {Dialect: sluicetest.Anthropic, Limits: smallQuota},
}

// Each of these has room for about 20 calls now, and for 50 more each second. Groq's headers state no limit on
// requests a minute, so its limit is on tokens.
var (
	smallQuota      = []sluicetest.Limit{{N: 3000, Per: time.Minute, Burst: 3000, Spent: 2980}}
	smallTokenQuota = []sluicetest.Limit{{N: 27_000, Unit: sluice.Tokens, Per: time.Minute, Burst: 27_000, Spent: 26_820}}
)

// A providerFarm serves a new simulated provider under each /KIND/NAME/. Below that, GET stats counts its calls.
// A prompt that starts with "ECHO " is answered with the rest, and one that holds HOLD only after GET release.
type providerFarm struct{ providers sync.Map }

func (f *providerFarm) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	prefix := "/" + r.PathValue("kind") + "/" + r.PathValue("name")
	provider, exists := f.providers.Load(prefix)
	if !exists {
		provider, _ = f.providers.LoadOrStore(prefix, newFarmedProvider(pythonProviders[r.PathValue("kind")]))
	}
	http.StripPrefix(prefix, provider.(http.Handler)).ServeHTTP(w, r)
}

func newFarmedProvider(config sluicetest.Config) http.Handler {
	config.Key = testKey
	config.Script = func(c sluicetest.Call) sluicetest.Reply {
		if text, isEcho := strings.CutPrefix(c.Prompt, "ECHO "); isEcho {
			return sluicetest.Reply{Text: text}
		}
		return misbehave(c)
	}
	provider := sluicetest.New(config)
	var held atomic.Int64
	released := make(chan struct{})
	mux := http.NewServeMux()
	mux.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if bytes.Contains(body, []byte("HOLD")) {
			held.Add(1)
			select {
			case <-released:
			case <-r.Context().Done():
			}
		}
		provider.ServeHTTP(w, r)
	})
	mux.HandleFunc("GET /release", func(http.ResponseWriter, *http.Request) { close(released) })
	mux.HandleFunc("GET /stats", func(w http.ResponseWriter, _ *http.Request) {
		s := provider.Stats()
		fmt.Fprintf(w, `{"Calls":%d,"Served":%d,"Refused":%d,"Tokens":%d,"Held":%d}`,
			s.Calls, s.Served, s.Refused, s.Input+s.Output, held.Load())
	})
	return mux
}

// pythonCommand runs Python with the package on its path, this test's binary inside that, and a providerFarm.
func pythonCommand(t testing.TB, modules []string, args ...string) *exec.Cmd {
	python := testserver.Python(t, append(modules, "narwhals")...)
	dir := t.TempDir()
	sources, _ := filepath.Glob("../../python/sluice/*.py")
	must(t, os.MkdirAll(filepath.Join(dir, "sluice", "bin"), 0o700))
	for _, source := range sources {
		text, err := os.ReadFile(source)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, "sluice", filepath.Base(source)), text, 0o600))
	}
	binary, err := exec.LookPath("sluice")
	must(t, err)
	must(t, os.Symlink(binary, filepath.Join(dir, "sluice", "bin", "sluice")))
	mux := http.NewServeMux()
	mux.Handle("/{kind}/{name}/", new(providerFarm))
	farm := httptest.NewServer(mux)
	t.Cleanup(farm.Close)

	cmd := exec.CommandContext(t.Context(), python, args...)
	cmd.Dir = "../.."
	cmd.Env = append(os.Environ(), "PYTHONPATH="+dir, "PROVIDERS="+farm.URL, "PROVIDER_KEY="+testKey,
		"GORACE=atexit_sleep_ms=0")
	return cmd
}

// To run some of these tests, set PYTEST_ADDOPTS='-k NAME'.
func TestThePythonPackage(t *testing.T) {
	for name, modules := range map[string][]string{
		"frames":   {"pandas", "polars", "pyarrow", "pydantic"},
		"endings":  {"ipykernel", "pandas", "pydantic"},
		"proxy":    {"anthropic", "groq", "openai"},
		"manual":   {"groq", "pandas", "pydantic"},
		"building": {"build", "hatch_vcs"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := "python/tests/test_" + name + ".py"
			readFile(t, "../../"+file) // Go's cache of test results must know that this one depends on the file.
			cmd := pythonCommand(t, append(modules, "pytest"),
				"-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp", t.TempDir(), file)
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}

func TestPythonKnowsEverySetting(t *testing.T) {
	var jobSettings []string
	for _, setting := range job.Settings() {
		if setting.Name != "prompt" && !slices.Contains(notForPipe, setting.Name) {
			jobSettings = append(jobSettings, setting.Name)
		}
	}
	var proxySettings []string
	scratch := &cobra.Command{}
	new(proxyFlags).register(scratch, "")
	scratch.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "upstream" {
			proxySettings = append(proxySettings, flag.Name)
		}
	})

	const path = "python/sluice/_settings.py"
	source := readFile(t, "../../"+path)
	for class, want := range map[string][]string{"Settings": jobSettings, "ProxySettings": proxySettings} {
		body := regexp.MustCompile(`(?s)class ` + class + `\(.*?\n\n\n`).Find(source)
		var got []string
		for _, m := range regexp.MustCompile(`(?m)^    (\w+): `).FindAllSubmatch(body, -1) {
			got = append(got, strings.ReplaceAll(string(m[1]), "_", "-"))
		}
		for _, name := range slices.Concat(got, want) {
			if slices.Contains(got, name) != slices.Contains(want, name) {
				t.Errorf("%s: class %s and the command disagree on the setting %q", path, class, name)
			}
		}
	}
}

// The benchmark's program checks its own targets.
func BenchmarkPython(b *testing.B) {
	cmd := pythonCommand(b, []string{"pandas"}, "python/tests/benchmark.py")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	must(b, cmd.Run())
}
