//go:build linux

package bench

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/sluicetest"
)

// reportAtMost reports a metric, and fails the benchmark if it is above its target.
func reportAtMost(b *testing.B, value, target float64, unit string) {
	b.Helper()
	b.ReportMetric(value, unit)
	if value > target {
		b.Errorf("%.3f %s, want at most %v", value, unit, target)
	}
}

// BenchmarkJobOfEmbeddings holds the memory and the file of 100,000 vectors to their targets.
func BenchmarkJobOfEmbeddings(b *testing.B) {
	const rows, dimensions, bytesPerFloat = 100_000, 1536, 4
	r := newBatchRigFor(b, sluicetest.New(sluicetest.Config{
		Dialect: sluicetest.OpenAI, Embeddings: sluicetest.Embeddings{Dimensions: dimensions, MaxTokens: 300_000},
	}))
	input := r.input(rows)
	for i := 0; b.Loop(); i++ {
		out := fmt.Sprint(i, ".db")
		cost := r.sluice(r.args(out, input, "--model", "m", "--embed", "{{text}}")...)
		info := must(os.Stat(filepath.Join(r.dir, out)))
		b.ReportMetric(rows/cost.seconds, "rows/s")
		reportAtMost(b, cost.megabytes, 300, "MB")
		reportAtMost(b, float64(info.Size())/(rows*dimensions*bytesPerFloat), 2.3, "x-float32-size")
	}
}

// BenchmarkJobWithLargeReplies checks that memory follows the bytes in flight, and not the job.
func BenchmarkJobWithLargeReplies(b *testing.B) {
	reply := func(megabytes int) []byte {
		return []byte(`{"answer":"` + strings.Repeat("a", megabytes<<20) + `"}`)
	}
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	must(w.Write(reply(200)))
	w.Close()
	for _, c := range []struct {
		name, encoding string
		body           []byte
		rows, status   int
		megabytes      float64
	}{
		{"1200x1MB", "identity", reply(1), 1200, 0, 400},
		{"30x200MB-gzip", "gzip", compressed.Bytes(), 30, 3, 600},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := newBatchRigFor(b, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				time.Sleep(200 * time.Millisecond)
				w.Header().Set("Content-Encoding", c.encoding)
				_, _ = w.Write(c.body) // The client hangs up on a reply that is too large.
			}))
			r.status = c.status
			input := r.input(c.rows)
			for i := 0; b.Loop(); i++ {
				cost := r.sluice("run", input, "--url", r.url+"?id={{id}}", "--extract", "answer",
					"--attempts", "1", "--keep-going", "--out", fmt.Sprint(i, ".jsonl"))
				reportAtMost(b, cost.megabytes, c.megabytes, "MB")
			}
		})
	}
}

// BenchmarkJobOnLlama compares default flags with a limit that suits the server.
// The two take turns, and their medians are compared.
func BenchmarkJobOnLlama(b *testing.B) {
	const rows, rounds = 400, 5
	r := newBatchRig(b)
	r.url = testserver.StartLlama(b).URL + "/v1"
	input, runs := r.write("in.csv", "text", rows, func(row int) string { return fmt.Sprint("row ", row) }), 0
	run := func(more ...string) float64 {
		runs++
		flags := append([]string{"--field", "mood:good|bad", "--store", "memory"}, more...)
		return r.run(input, fmt.Sprint(runs, ".db"), flags...).seconds
	}
	var told, untold []float64
	for b.Loop() {
		for range rounds {
			told, untold = append(told, run("--limit", "4 concurrent")), append(untold, run())
		}
	}
	b.ReportMetric(rows/median(untold), "rows/s")
	reportAtMost(b, median(untold)/median(told), 1.05, "x-time-when-told")
}
