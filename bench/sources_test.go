//go:build linux

package bench

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// sourceQuery makes rows of several types, in SQL that both PostgreSQL and DuckDB take.
const sourceQuery = `SELECT n::bigint AS id, date '2024-01-01' + (n %% 365)::int AS day,
	(n / 100.0)::numeric(10,2) AS price, 'Review ' || n || repeat(' of a kettle', (10 + n %% 50)::int) AS text
	FROM generate_series(1, %d) AS numbers (n)`

// compareWithTenth runs a job at a tenth of its size and at its whole size. It
// holds the whole to 200 MB, and to most times the time for each row.
func compareWithTenth(b *testing.B, r batchRig, rows int, most float64, args func(rows int) []string) {
	run := func(rows int) batchCost {
		common := []string{"run", "--provider", "openai", "--base-url", r.url, "--model", "m"}
		return r.sluice(append(common, args(rows)...)...)
	}
	for b.Loop() {
		tenth, whole := run(rows/10), run(rows)
		perRow, cpuPerRow := whole.seconds/tenth.seconds/10, whole.cpu/tenth.cpu/10
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(rows)/whole.seconds, "rows/s")
		b.ReportMetric(perRow, "x-time-per-row")
		b.ReportMetric(cpuPerRow, "x-cpu-per-row")
		b.ReportMetric(whole.megabytes, "MB")
		if whole.megabytes > 200 || perRow > most {
			b.Errorf("%.0f MB and %.2f times the time per row (%.2f times the CPU), want at most 200 and %.2f",
				whole.megabytes, perRow, cpuPerRow, most)
		}
	}
}

// BenchmarkPostgresMillionRows reads a query and writes a keyed table on the
// same server. It needs about 3 GB of disk.
func BenchmarkPostgresMillionRows(b *testing.B) {
	r, url := newBatchRig(b), testserver.StartPostgres(b).URL
	compareWithTenth(b, r, 1_000_000, 1.15, func(rows int) []string {
		return []string{url, "--query", fmt.Sprintf(sourceQuery, rows), "--key", "id", "--prompt", "{{text}}",
			"--out", url, "--table", fmt.Sprint("results", rand.Uint32())}
	})
}

// BenchmarkParquetMillionRows reads a file that DuckDB wrote, and writes Parquet.
func BenchmarkParquetMillionRows(b *testing.B) {
	r := newBatchRig(b)
	duckDB := testserver.Need(b, "duckdb", "install DuckDB's command (conda-forge: duckdb-cli)")
	compareWithTenth(b, r, 1_000_000, 1.15, func(rows int) []string {
		input := filepath.Join(b.TempDir(), "in.parquet")
		statement := fmt.Sprintf("COPY ("+sourceQuery+") TO '%s'", rows, input)
		if out, err := exec.Command(duckDB, "-c", statement).CombinedOutput(); err != nil {
			b.Fatalf("%v\n%s", err, out)
		}
		return []string{input, "--prompt", "{{text}}", "--out", input + ".out.parquet"}
	})
}

// BenchmarkTenThousandPictures sends a folder of pictures of 1 MB. They are hard
// links to one file, so that the disk and its cache are not what is measured.
// Each is still hashed, read and sent, since the prompt has its name.
func BenchmarkTenThousandPictures(b *testing.B) {
	r := newBatchRig(b)
	noise := image.NewGray(image.Rect(0, 0, 1000, 1000))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix) // It cannot fail.
	var file bytes.Buffer
	picture := filepath.Join(r.dir, "picture.png")
	if err := errors.Join(png.Encode(&file, noise), os.WriteFile(picture, file.Bytes(), 0o600)); err != nil {
		b.Fatal(err)
	}
	compareWithTenth(b, r, 10_000, 1.15, func(rows int) []string {
		dir := b.TempDir()
		for i := range rows {
			if err := os.Link(picture, filepath.Join(dir, fmt.Sprint(i, ".png"))); err != nil {
				b.Fatal(err)
			}
		}
		return []string{dir, "--attach", "{{path}}", "--prompt", "Describe {{name}}."}
	})
}

// BenchmarkEmbeddingsOnDisk holds 100,000 vectors of 1,536 dimensions to 300 MB
// of memory, and their file, with the journal's copy, to 2.3 times their size.
func BenchmarkEmbeddingsOnDisk(b *testing.B) {
	const rows, dimensions = 100_000, 1536
	r := newBatchRig(b)
	input := r.write("in.csv", "id,text", rows, func(row int) string {
		return fmt.Sprint(row, ",Review ", row, " of a kettle that came a week late")
	})
	for b.Loop() {
		out := filepath.Join(b.TempDir(), "out.db")
		cost := r.sluice("run", input, "--provider", "openai", "--base-url", r.url, "--model", "m",
			"--embed", "{{text}}", "--param", fmt.Sprint("dimensions=", dimensions), "--out", out)
		info, err := os.Stat(out)
		if err != nil {
			b.Fatal(err)
		}
		size := float64(info.Size()) / (rows * dimensions * 4)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(rows/cost.seconds, "rows/s")
		b.ReportMetric(size, "x-size")
		b.ReportMetric(cost.megabytes, "MB")
		if cost.megabytes > 300 || size > 2.3 {
			b.Errorf("%.0f MB and %.2f times the vectors' size, want at most 300 and 2.3", cost.megabytes, size)
		}
	}
}
