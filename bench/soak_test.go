package bench

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/sweep"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/sluicetest"
)

var soakFor = flag.Duration("soak", 0, "run TestSoak for this long")

const soakRate = 100 // calls in any second

var soakConfig = sluicetest.Config{
	Limits:     []sluicetest.Limit{{N: soakRate, Per: time.Second}},
	MinLatency: 50 * time.Millisecond, MaxLatency: 400 * time.Millisecond, MinOutput: 10, MaxOutput: 60,
	Faults: map[sluicetest.Fault]float64{
		sluicetest.ServerError: 0.01, sluicetest.Dropped: 0.003, sluicetest.Empty: 0.003,
	},
	Packs: sluicetest.Packs{Slips: map[sluicetest.Slip]float64{sluicetest.SkippedID: 0.02, sluicetest.RepeatedID: 0.02}},
}

// A soak is two providers, one Redis, and a binary with the race detector.
type soak struct {
	*testing.T
	provider, second    *sluicetest.Provider // The second is a further target of some jobs.
	dir, url, secondURL string
	quotaFlags          []string
	until               time.Time
}

func (s *soak) command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.dir, "sluice"), append(args, s.quotaFlags...)...)
	cmd.Dir = s.dir
	cmd.Env = []string{"HOME=" + s.dir, "OPENAI_API_KEY=k", "GROQ_API_KEY=k", "GORACE=halt_on_error=1"}
	return cmd
}

// TestSoak runs jobs, some with packs and a second target, and a proxy on one quota.
// Meanwhile the provider fails now and then, the model slips in packs, the proxy
// reloads its file, and Redis keeps losing all its data.
func TestSoak(t *testing.T) {
	if *soakFor == 0 {
		t.Skip("run it with -soak 10m")
	}
	redis := testserver.StartRedis(t)
	s := &soak{T: t, dir: t.TempDir()}
	s.quotaFlags = []string{"--store", redis.URL, "--limit", fmt.Sprint(soakRate, "/s")}
	out, err := exec.Command("go", "build", "-C", "..", "-race", "-o", s.dir, "./cmd/sluice").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	s.provider, s.second = sluicetest.New(soakConfig), sluicetest.New(soakConfig)
	server, second := httptest.NewServer(s.provider), httptest.NewServer(s.second)
	defer server.Close()
	defer second.Close()
	s.url, s.secondURL, s.until = server.URL+"/v1", second.URL, time.Now().Add(*soakFor)

	address := fmt.Sprint("127.0.0.1:", testserver.Port(t))
	file := fmt.Sprintf("listen = %q\nupstream = [%q]\n", address, "openai="+s.url)
	err = os.WriteFile(filepath.Join(s.dir, "proxy.toml"), []byte(file), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	proxy := s.command("serve", "--config", "proxy.toml")
	testserver.StartProcess(t, proxy)
	testserver.Eventually(t, "the proxy listens", func() bool { return proxyMetric(address, "go_goroutines") > 0 })

	var wg sync.WaitGroup
	var starting sync.Mutex // a job refuses to start while Redis is down
	var rows, answered, failed atomic.Int64
	wg.Go(func() {
		for job := 0; time.Now().Before(s.until); job++ {
			rows.Add(int64(s.runJob(job, &starting)))
		}
	})
	for caller := range 16 {
		wg.Go(func() {
			for i := 0; time.Now().Before(s.until); i++ {
				err := s.callProxy(address, fmt.Sprint("Caller ", caller, " asks ", i), i%2 == 0)
				if err == nil {
					answered.Add(1)
				} else {
					failed.Add(1)
					t.Log(err)
				}
				time.Sleep(rand.N(400 * time.Millisecond))
			}
		})
	}
	var goroutines, memory []float64
	restarts := 0
	for tick := 1; time.Now().Before(s.until); tick++ {
		time.Sleep(time.Second)
		goroutines = append(goroutines, proxyMetric(address, "go_goroutines"))
		memory = append(memory, proxyMetric(address, "go_memstats_next_gc_bytes")/1e6)
		switch tick % 40 {
		case 10:
			starting.Lock()
			redis.Stop()
			time.Sleep(rand.N(2 * time.Second))
			redis.Start()
			starting.Unlock()
			restarts++
		case 20:
			_ = proxy.Process.Signal(syscall.SIGHUP) // A proxy that has died fails the checks below.
		case 30:
			s.provider.SetOutage(http.StatusServiceUnavailable)
		case 32:
			s.provider.SetOutage(0)
		}
	}
	s.provider.SetOutage(0)
	wg.Wait()

	stats, quarter := s.provider.Stats(), len(memory)/4
	t.Logf("%d rows; %d proxy calls answered and %d failed; %d Redis restarts; the provider counted %+v",
		rows.Load(), answered.Load(), failed.Load(), restarts, stats)
	if refused := stats.Refused + s.second.Stats().Refused; refused > 0 {
		t.Errorf("%d calls exceeded a limit", refused)
	}
	if s.second.Stats().Served == 0 {
		t.Error("the second target was never used")
	}
	if failed.Load() > answered.Load()/50 { // a stream that breaks off cannot be retried
		t.Errorf("%d proxy calls failed", failed.Load())
	}
	for name, samples := range map[string][]float64{"goroutines": goroutines, "MB of heap goal": memory} {
		early, late := median(samples[quarter:2*quarter]), median(samples[3*quarter:])
		t.Logf("the proxy's %s: %.0f in the second quarter, %.0f in the last", name, early, late)
		if late < 0 || late > 1.25*early {
			t.Errorf("the proxy's %s grew, or it has died", name)
		}
	}
}

// runJob runs a job to its end and checks that each row stands beside its own answer.
func (s *soak) runJob(job int, starting *sync.Mutex) (rows int) {
	input, out := fmt.Sprint(job, ".csv"), fmt.Sprint(job, ".jsonl")
	texts := sweep.Prompts(rand.New(rand.NewPCG(uint64(job), 0)), 1500, "english", "korean")
	err := os.WriteFile(filepath.Join(s.dir, input), []byte("text\n"+strings.Join(texts, "\n")), 0o600)
	if err != nil {
		s.Error(err)
	}
	var log bytes.Buffer
	cmd := s.command("run", input, "--provider", "openai", "--base-url", s.url, "--model", model,
		"--prompt", "{{text}}", "--out", out)
	if job%2 == 0 {
		cmd.Args = append(cmd.Args, "--target", "groq/"+model+"="+s.secondURL)
	}
	if job%4 < 2 {
		cmd.Args = append(cmd.Args, "--pack", "5")
	}
	cmd.Stderr = &log
	starting.Lock()
	time.AfterFunc(3*time.Second, starting.Unlock)
	if err := cmd.Run(); err != nil {
		s.Errorf("job %d: %v\n%s", job, err, &log)
	}
	results, _ := os.ReadFile(filepath.Join(s.dir, out))
	for decoder := json.NewDecoder(bytes.NewReader(results)); rows < len(texts); rows++ {
		var row struct{ Text, Output string }
		err := decoder.Decode(&row)
		if err != nil || row.Text != texts[rows] || row.Output != s.provider.Answer(row.Text) {
			s.Errorf("job %d, row %d: %+v, %v", job, rows, row, err)
			break
		}
	}
	return rows
}

func (s *soak) callProxy(address, prompt string, stream bool) error {
	body := fmt.Sprintf(`{"model":%q,"stream":%v,"messages":[{"role":"user","content":%q}]}`, model, stream, prompt)
	req, _ := http.NewRequest(http.MethodPost, "http://"+address+"/openai/chat/completions",
		strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer k")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && !bytes.Contains(reply, []byte(`"finish_reason":"stop"`)) {
		err = fmt.Errorf("%s: %.200q", resp.Status, reply)
	}
	return err
}
