package batch_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/batch"
)

// BenchmarkRow is what the engine spends on a row: loading it, saving its
// answer and reading it back.
func BenchmarkRow(b *testing.B) {
	texts := numbered(b.N)
	for i := range texts {
		texts[i] += strings.Repeat(" word", 80)
	}
	b.ReportAllocs()
	b.ResetTimer()
	job, _ := newJob(b, texts)
	_, err := job.Run(b.Context(), echo, batch.Options{})
	must(b, err)
	for _, err := range job.Results() {
		must(b, err)
	}
}
