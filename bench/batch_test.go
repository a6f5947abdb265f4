//go:build linux

package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/sluicetest"
)

// A batchRig is the sluice command and a provider with no quota and no latency.
type batchRig struct {
	b        *testing.B
	dir, url string
	status   int // with which commands must exit
}

func newBatchRig(b *testing.B) batchRig {
	return newBatchRigFor(b, sluicetest.New(sluicetest.Config{Dialect: sluicetest.OpenAI, MinOutput: 20, MaxOutput: 120}))
}

func newBatchRigFor(b *testing.B, provider http.Handler) batchRig {
	server := httptest.NewServer(provider)
	b.Cleanup(server.Close)
	r := batchRig{b: b, dir: b.TempDir(), url: server.URL}
	out, err := exec.Command("go", "build", "-C", "..", "-o", r.dir, "./cmd/sluice").CombinedOutput()
	if err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	return r
}

func batchText(row int) string {
	return fmt.Sprint("Review ", row, strings.Repeat(" of a kettle", 10+row%50))
}

func (r batchRig) input(rows int) (name string) {
	line := func(row int) string { return fmt.Sprint(row, ",", batchText(row)) }
	return r.write(fmt.Sprint(rows, ".csv"), "id,text", rows, line)
}

func (r batchRig) write(name, header string, rows int, line func(row int) string) string {
	file, err := os.Create(filepath.Join(r.dir, name))
	if err != nil {
		r.b.Fatal(err)
	}
	defer file.Close()
	w := bufio.NewWriter(file)
	fmt.Fprintln(w, header)
	for row := range rows {
		fmt.Fprintln(w, line(row))
	}
	if err := w.Flush(); err != nil {
		r.b.Fatal(err)
	}
	return name
}

var peakMemory = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

type batchCost struct{ seconds, cpu, megabytes float64 }

// sluice runs a command. It samples the peak memory, because the kernel's figure
// for a child that has ended would include this process's.
func (r batchRig) sluice(args ...string) (c batchCost) {
	var stderr bytes.Buffer
	cmd := exec.Command(filepath.Join(r.dir, "sluice"), args...)
	cmd.Dir, cmd.Stderr, cmd.Env = r.dir, &stderr, []string{"HOME=" + r.dir, "OPENAI_API_KEY=k"}
	start, done := time.Now(), make(chan error)
	if err := cmd.Start(); err != nil {
		r.b.Fatal(err)
	}
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case err := <-done:
			if cmd.ProcessState.ExitCode() != r.status {
				r.b.Fatalf("%v, want exit status %d\n%s", err, r.status, &stderr)
			}
			c.seconds = time.Since(start).Seconds()
			c.cpu = (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
			return c
		case <-time.After(50 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			if m := peakMemory.FindSubmatch(status); m != nil {
				kB, _ := strconv.ParseFloat(string(m[1]), 64)
				c.megabytes = kB * 1024 / 1e6
			}
		}
	}
}

// args start a command that runs a job on the provider.
func (r batchRig) args(out string, more ...string) []string {
	return append([]string{"run", "--provider", "openai", "--base-url", r.url, "--out", out}, more...)
}

func (r batchRig) run(input, out string, more ...string) batchCost {
	return r.sluice(append(r.args(out, input, "--model", "m", "--prompt", "{{text}}"), more...)...)
}

// bareLoop makes the same calls with 64 goroutines, and saves nothing.
func (r batchRig) bareLoop(rows int) (seconds float64) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	defer client.CloseIdleConnections()
	var next atomic.Int64
	var wg sync.WaitGroup
	start := time.Now()
	for range 64 {
		wg.Go(func() {
			for row := int(next.Add(1)); row <= rows; row = int(next.Add(1)) {
				const format = `{"model":"m","max_tokens":1024,"messages":[{"role":"user","content":%q}]}`
				body := fmt.Sprintf(format, batchText(row))
				resp, err := client.Post(r.url+"/chat/completions", "application/json", strings.NewReader(body))
				if err != nil {
					r.b.Error(err)
					return
				}
				_, _ = io.Copy(io.Discard, resp.Body) // only the time matters
				resp.Body.Close()
			}
		})
	}
	wg.Wait()
	return time.Since(start).Seconds()
}

// BenchmarkBatchOverhead holds a whole job to twice the time of a bare HTTP loop.
func BenchmarkBatchOverhead(b *testing.B) {
	const rows = 60_000
	r := newBatchRig(b)
	input := r.input(rows)
	var bare, ours float64
	for i := 0; b.Loop(); i++ {
		bare += r.bareLoop(rows)
		ours += r.run(input, fmt.Sprint(i, ".jsonl")).seconds
	}
	b.ReportMetric(ours/bare, "x-bare-time")
	b.ReportMetric(float64(rows*b.N)/ours, "rows/s")
	if ours > 2*bare {
		b.Errorf("the job took %.2f times as long as a bare loop, want at most 2", ours/bare)
	}
}

// BenchmarkBatchShapes times jobs that differ from the usual one in one way.
func BenchmarkBatchShapes(b *testing.B) {
	const rows, largeRows = 60_000, 300
	r := newBatchRig(b)
	prompt := []string{"--model", "m", "--prompt", "{{text}}"}
	ready := func(models int) string {
		return r.write(fmt.Sprint(models, "-models.jsonl"), "", rows, func(row int) string {
			return fmt.Sprintf(`{"custom_id":"%d","method":"POST","url":"/v1/chat/completions",`+
				`"body":{"model":"m%d","messages":[{"role":"user","content":%q}]}}`, row, row%models, batchText(row))
		})
	}
	large := r.write("large.csv", "text", largeRows, func(row int) string {
		return fmt.Sprint(row, strings.Repeat("some text ", 100_000))
	})
	usual, runs := r.input(rows), 0
	for _, c := range []struct {
		name, out string
		rows      int
		args      []string
	}{
		{"usual", ".jsonl", rows, append(prompt, usual)},
		{"store=memory", ".jsonl", rows, append(prompt, usual, "--store", "memory")},
		{"store=redis", ".jsonl", rows, append(prompt, usual, "--store", testserver.StartRedis(b).URL)},
		{"fields", ".jsonl", rows, append(prompt, usual, "--field", "mood:good|bad", "--field", "summary:text")},
		{"xlsx", ".xlsx", rows, append(prompt, usual)},
		{"ready-made", ".jsonl", rows, []string{ready(1)}},
		{"ready-made/models=1000", ".jsonl", rows, []string{ready(1000)}},
		{"prompt=1MB", ".jsonl", largeRows, append(prompt, large)},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				runs++
				cost := r.sluice(r.args(fmt.Sprint(runs, c.out), c.args...)...)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(c.rows)/cost.seconds, "rows/s")
				b.ReportMetric(cost.megabytes, "MB")
			}
		})
	}
}

// BenchmarkBatchMillionRows compares a million rows with a tenth of that. It
// needs about 3 GB of disk.
func BenchmarkBatchMillionRows(b *testing.B) {
	for _, format := range []string{"db", "jsonl"} {
		b.Run(format, func(b *testing.B) {
			r := newBatchRig(b)
			small, large := r.input(100_000), r.input(1_000_000)
			for i := 0; b.Loop(); i++ {
				out := fmt.Sprint(i, ".", format)
				tenth, whole, resume := r.run(small, "small"+out), r.run(large, out), r.run(large, out)
				perRow := whole.seconds / tenth.seconds / 10
				for unit, value := range map[string]float64{
					"rows/s": 1e6 / whole.seconds, "x-time-per-row": perRow, "x-cpu-per-row": whole.cpu / tenth.cpu / 10,
					"MB": whole.megabytes, "resume-s": resume.seconds,
					"status-s": r.sluice("status", out).seconds, "export-s": r.sluice("export", out).seconds,
				} {
					b.ReportMetric(value, unit)
				}
				if whole.megabytes > 150 || perRow > 1.15 || resume.seconds > 10 {
					b.Errorf("%.0f MB, %.2f times the time per row (%.2f times the CPU), resumed in %.1f s; "+
						"want at most 150, 1.15 and 10",
						whole.megabytes, perRow, whole.cpu/tenth.cpu/10, resume.seconds)
				}
			}
		})
	}
}
