package job

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/job/internal/task/schema"
)

// IsFile reports whether a path is that of a job file, by its extension.
func IsFile(path string) bool { return strings.EqualFold(filepath.Ext(path), ".toml") }

// ReadFile reads a job file. Its keys are the names of the settings, a list is an array, and each [[target]] table
// is a [Target], which "fallback = true" makes a fallback. Paths are relative to the file.
func ReadFile(path string) (spec Spec, err error) {
	text, err := readText(path)
	if err != nil {
		return spec, invalid(err)
	}
	text = strings.ReplaceAll(text, "\r", "\n")
	var keys map[string]any
	if err := toml.Unmarshal([]byte(text), &keys); err != nil {
		if syntax, is := errors.AsType[*toml.DecodeError](err); is {
			err = explainSyntax(syntax, text)
		}
		return spec, invalidf("%s: %w", path, err)
	}
	if spec, err = fromKeys(keys, filepath.Dir(path)); err != nil {
		return spec, &Error{Kind: Invalid, Err: fmt.Errorf("%s: %w", path, err), InFile: true}
	}
	return spec, nil
}

// FromKeys returns the job that the keys of a job file describe, as a decoder of TOML or JSON gives them.
func FromKeys(keys map[string]any) (Spec, error) {
	spec, err := fromKeys(keys, "")
	return spec, invalid(err)
}

// fromKeys takes paths to start at folder.
func fromKeys(keys map[string]any, folder string) (spec Spec, err error) {
	// In this order, the tables of targets come after a plain list of fallbacks and add to it.
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		if name == "target" {
			err = spec.addTargets(keys[name])
		} else {
			err = setValue(&spec, name, keys[name], folder)
		}
		if err != nil {
			return spec, err
		}
	}
	return spec, nil
}

// explainSyntax names the line of a fault. The parser misnames a character outside ASCII, such as the curly quotes
// and no-break spaces that come with pasted text.
func explainSyntax(syntax *toml.DecodeError, text string) error {
	number, column := syntax.Position()
	lines := strings.Split(text, "\n")
	line := lines[min(number, len(lines))-1]
	char, size := utf8.DecodeRuneInString(line[min(column-1, len(line)):])
	if size > 1 {
		return fmt.Errorf("line %d: the character %#U cannot stand here; type plain spaces and straight quotes, "+
			"and put text in quotes", number, char)
	}
	return fmt.Errorf("line %d: %s", number, strings.TrimPrefix(syntax.Error(), "toml: "))
}

func (s *Spec) addTargets(value any) error {
	for _, entry := range listOf(value) {
		var target Target
		var err error
		table, isTable := entry.(map[string]any)
		if !isTable {
			if target, err = parseTarget(fmt.Sprint(entry)); err != nil {
				return fmt.Errorf("`target` takes %w", err)
			}
		}
		fallback, isBool := table["fallback"].(bool)
		if isBool {
			delete(table, "fallback")
		}
		for _, name := range slices.Sorted(maps.Keys(table)) {
			if err := setValue(&target, name, table[name], ""); err != nil {
				return fmt.Errorf("in [[target]], %w; the job's own settings go above the first table", err)
			}
		}
		if fallback {
			s.Fallbacks = append(s.Fallbacks, target)
		} else {
			s.Targets = append(s.Targets, target)
		}
	}
	return nil
}

func listOf(value any) []any {
	if list, is := value.([]any); is {
		return list
	}
	return []any{value}
}

// setValue sets a setting to a TOML value. Paths start at folder.
func setValue[T Spec | Target](of *T, name string, value any, folder string) error {
	s, _, _ := findSetting(of, name)
	var texts []string
	for _, v := range listOf(value) {
		var text string
		switch v := v.(type) {
		case map[string]any, []any:
			return fmt.Errorf("%q takes text, a number or a list of those, not a table", name)
		case float64:
			text = strconv.FormatFloat(v, 'f', -1, 64)
		default:
			text = fmt.Sprint(v)
		}
		before, choices, after := schema.CutFile(text)
		switch {
		case s.has("path"), name == "schema" && !isInlineSchema(text):
			text = relativeTo(folder, text)
		case name == "field" && choices != "":
			text = before + "@" + relativeTo(folder, choices) + after
		}
		texts = append(texts, text)
	}
	return set(of, name, texts)
}

func relativeTo(folder, path string) string {
	if path == standardStream || filepath.IsAbs(path) || strings.Contains(path, "://") || strings.HasPrefix(path, "{{") {
		return path
	}
	return filepath.Join(folder, path)
}

func isInlineSchema(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), "{") }

// readText reads a small file as an editor shows it, so that saving it on another system changes nothing.
func readText(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(data) {
		return "", fmt.Errorf("%s is not UTF-8 text", path)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n"), nil
}
