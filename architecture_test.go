package sluice_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// mayImport has the rules of docs/architecture.md. A name stands for a folder and all below it, and "." for the root
// package alone. A package goes by the longest name that covers it, and may import its own subfolders.
var mayImport = map[string][]string{
	"cmd/sluice": {
		".", "batch", "job", "sluicehttp", "internal/proxy", "internal/provider", "internal/stores", "internal/demo",
	},

	".":                 {"internal/limiter"},
	"internal/limiter":  {},
	"filestore":         {"."},
	"redisstore":        {"."},
	"sluicetest":        {"."},
	"internal/stores":   {".", "filestore", "redisstore"},
	"internal/demo":     {"sluicetest"},
	"internal/provider": {"."},
	"internal/send":     {".", "internal/provider"},
	"sluicehttp":        {".", "internal/send", "internal/provider"},
	"internal/proxy":    {".", "sluicehttp", "internal/send", "internal/provider"},
	"internal/testkit":  {".", "filestore", "redisstore", "sluicehttp", "sluicetest"},

	"batch":           {".", "internal/engine"},
	"internal/engine": {"."},
	"job": {
		".", "batch", "internal/engine", "internal/send", "internal/provider", "internal/stores", "internal/demo",
	},
	"job/internal/data":    {},
	"job/internal/problem": {},
	"job/internal/score":   {"job/internal/data"},
	"job/internal/keyed":   {"internal/engine", "job/internal/data"},
	"job/internal/task":    {"internal/engine", "internal/provider", "job/internal/data"},
	"job/internal/sink": {
		"internal/engine", "internal/provider/codec", "job/internal/data", "job/internal/problem", "job/internal/task/schema",
	},
	"job/internal/buy": {
		".", "internal/engine", "internal/provider", "internal/send",
		"job/internal/data/record", "job/internal/data/tempfile", "job/internal/problem", "job/internal/task",
	},
}

func covers(folder, name string) bool { return name == folder || strings.HasPrefix(name, folder+"/") }

func TestPackagesImportOnlyWhatTheDesignAllows(t *testing.T) {
	const module = "github.com/sluice/sluice"
	name := func(path string) string {
		if path == module {
			return "."
		}
		return strings.TrimPrefix(path, module+"/")
	}
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		own, rule := name(paths[0]), ""
		for folder := range mayImport {
			if covers(folder, own) && len(folder) > len(rule) {
				rule = folder
			}
		}
		if rule == "" {
			t.Errorf("%s has no rule", own)
			continue
		}
		allowed := append([]string{rule}, mayImport[rule]...)
		for _, path := range paths[1:] {
			isAllowed := func(folder string) bool { return covers(folder, name(path)) }
			if covers(module, path) && !slices.ContainsFunc(allowed, isAllowed) {
				t.Errorf("%s imports %s", own, name(path))
			}
		}
	}
}
