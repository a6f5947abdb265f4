//go:build linux

package bench

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// BenchmarkNight holds a night of 1,000 rows on a keyed table of a million to twice what it takes on one of 10,000.
func BenchmarkNight(b *testing.B) {
	const tonight, nights = 1000, 5
	for _, database := range []string{"SQLite", "PostgreSQL"} {
		b.Run(database, func(b *testing.B) {
			r, out := newBatchRig(b), ""
			if database == "PostgreSQL" {
				out = testserver.StartPostgres(b).URL
			}
			// run loads the rows from a first one on into the table of a size.
			run := func(size, first, rows int) batchCost {
				input := r.write(fmt.Sprint(size, ".csv"), "id,text", rows, func(row int) string {
					return fmt.Sprint(first+row, ",Ticket ", first+row)
				})
				name := fmt.Sprint("t", size)
				return r.sluice("run", input, "--provider", "openai", "--base-url", r.url, "--model", "m", "--key", "id",
					"--embed", "{{text}}", "--param", "dimensions=8", "--out", cmp.Or(out, name+".db"), "--table", name)
			}
			sizes := []int{10_000, 1_000_000}
			for _, size := range sizes {
				filled := run(size, 0, size)
				b.Logf("%d rows took %.1f s and %.0f MB", size, filled.seconds, filled.megabytes)
			}
			seconds := make([][]float64, len(sizes))
			for night := range nights {
				for i, size := range sizes { // Half of a night's rows are known.
					seconds[i] = append(seconds[i], run(size, size+(night-1)*tonight/2, tonight).seconds)
				}
			}
			median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
			small, large := median(seconds[0]), median(seconds[1])
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(large, "s")
			b.ReportMetric(large/small, "x-time")
			if large > 2*small {
				b.Errorf("a night takes %.2f s on the large table, and %.2f s on the small one", large, small)
			}
		})
	}
}
