//go:build linux

package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// mostForInputs bounds the time for each row of a large input, against that of a tenth of its size.
const mostForInputs = 1.2

// intoNewFile returns the arguments of a job on an input that writes a file of its own.
func intoNewFile(b *testing.B, input, extension string, more ...string) []string {
	return append([]string{input, "--prompt", "{{text}}", "--out", filepath.Join(b.TempDir(), "out"+extension)}, more...)
}

// BenchmarkInputOfParts reads a folder of 1,000 Parquet files of 1,000 rows that DuckDB wrote, and writes Parquet.
func BenchmarkInputOfParts(b *testing.B) {
	const rowsInPart = 1000
	r := newBatchRig(b)
	duckDB := testserver.Need(b, "duckdb", "install DuckDB's command (conda-forge: duckdb-cli)")
	compareWithTenth(b, r, 1000*rowsInPart, mostForInputs, func(rows int) []string {
		input := filepath.Join(b.TempDir(), "parts")
		statement := fmt.Sprintf("COPY (SELECT *, (id - 1) // %d AS part FROM ("+sourceQuery+")) TO '%s' "+
			"(FORMAT parquet, PARTITION_BY part)", rowsInPart, rows, input)
		if out, err := exec.Command(duckDB, "-c", statement).CombinedOutput(); err != nil {
			b.Fatalf("%v\n%s", err, out)
		}
		return intoNewFile(b, input, ".parquet")
	})
}

// BenchmarkInputOfOneArray reads a JSON array of 1 GB, in objects of 2 kB. It needs about 4 GB of disk.
func BenchmarkInputOfOneArray(b *testing.B) {
	r := newBatchRig(b)
	text := strings.Repeat(" of a kettle", 165)
	compareWithTenth(b, r, 500_000, mostForInputs, func(rows int) []string {
		input := r.write("array.json", "[", rows, func(row int) string {
			end := ","
			if row == rows-1 {
				end = "]"
			}
			return fmt.Sprintf(`{"id": %d, "text": "Review %[1]d%s"}%s`, row, text, end)
		})
		return intoNewFile(b, input, ".jsonl")
	})
}

// BenchmarkInputInChunks cuts one text of 50 MB into pieces of 2,000 characters. It is a file, or a value in one.
func BenchmarkInputInChunks(b *testing.B) {
	r := newBatchRig(b)
	sentences := strings.Repeat(" It is about a kettle.", 90) // With its number, a paragraph fills one piece.
	for extension, save := range map[string]func(text string) string{
		".txt":   func(text string) string { return text },
		".csv":   func(text string) string { return `text` + "\n" + `"` + text + `"` },
		".jsonl": func(text string) string { return fmt.Sprintf(`{"text":%q}`, text) },
	} {
		b.Run(extension[1:], func(b *testing.B) {
			compareWithTenth(b, r, 25_000, mostForInputs, func(rows int) []string {
				var text strings.Builder
				for row := range rows {
					fmt.Fprintf(&text, "Part %5d.%s\n\n", row, sentences)
				}
				r.write("book"+extension, save(text.String()), 0, nil)
				return intoNewFile(b, "book*"+extension, ".jsonl", "--chunk", "text=2000")
			})
		})
	}
}
