//go:build unix

package main

import (
	"os"
	"os/exec"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// Each library writes files, runs jobs on them, and must read its own columns back as it wrote them.
func TestDataLibrariesGetTheirFilesBack(t *testing.T) {
	python := testserver.Python(t, "pandas", "polars", "duckdb", "datasets", "PIL")
	for _, library := range []string{"pandas", "polars", "duckdb", "datasets"} {
		t.Run(library, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			cmd := exec.CommandContext(t.Context(), python, "testdata/libraries.py", library, dir)
			cmd.Env = append(os.Environ(), "HOME="+dir, "HF_HUB_OFFLINE=1", "HF_HUB_DISABLE_TELEMETRY=1")
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}
