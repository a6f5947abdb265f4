package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxConfigBytes is far more than a config with a thousand upstreams takes.
const maxConfigBytes = 1 << 20

// errEmptyConfig is no error when the proxy starts. On a reload the file is
// more likely being written, and to take it at its word would lift every limit.
var errEmptyConfig = errors.New("the file is empty")

// An upstreamTable is an [[upstream]] table of the config file.
type upstreamTable struct {
	name, url, account string
	limits             limitsFlag
}

// readConfig sets flags from the keys of a TOML file, and returns its
// [[upstream]] tables. It leaves alone the flags that are overridden.
func readConfig(path string, flags *pflag.FlagSet, overridden func(name string) bool) ([]upstreamTable, error) {
	keys, err := decodeConfig(path)
	if err != nil {
		return nil, err
	}
	tables, err := takeUpstreamTables(keys)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(keys, func(name string, _ any) bool { return flags.Lookup(name) != nil && overridden(name) })
	// A path is relative to the file, wherever the proxy was started.
	if log, ok := keys["usage-log"].(string); ok && log != "" && log != standardOutput && !filepath.IsAbs(log) {
		keys["usage-log"] = filepath.Join(filepath.Dir(path), log)
	}
	return tables, setFlagsFromKeys(flags, keys)
}

func decodeConfig(path string) (keys map[string]any, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // The caller names the file.
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxConfigBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxConfigBytes:
		return nil, errors.New("the file is larger than 1 MiB")
	case len(bytes.TrimSpace(text)) == 0:
		return nil, errEmptyConfig
	}
	err = toml.Unmarshal(text, &keys)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		// The line itself is not shown, as it may hold the token.
		line, _ := syntax.Position()
		return nil, fmt.Errorf("line %d: %s", line, strings.TrimPrefix(syntax.Error(), "toml: "))
	}
	return keys, err
}

// takeUpstreamTables removes the [[upstream]] tables from keys. An upstream that
// is written as the flag takes it, "NAME=URL", stays.
func takeUpstreamTables(keys map[string]any) (tables []upstreamTable, err error) {
	items, _ := keys["upstream"].([]any)
	var others []any
	for i, item := range items {
		tableKeys, isTable := item.(map[string]any)
		if !isTable {
			others = append(others, item)
			continue
		}
		table, err := readUpstreamTable(tableKeys)
		if err != nil {
			return nil, fmt.Errorf("[[upstream]] number %d: %w", i+1, err)
		}
		tables = append(tables, table)
	}
	if len(tables) > 0 {
		keys["upstream"] = others
	}
	return tables, nil
}

func readUpstreamTable(keys map[string]any) (table upstreamTable, err error) {
	flags := pflag.NewFlagSet("upstream", pflag.ContinueOnError)
	flags.StringVar(&table.name, "name", "", "")
	flags.StringVar(&table.url, "url", "", "")
	flags.StringVar(&table.account, "account", "", "")
	flags.Var(&table.limits, "limit", "")
	err = setFlagsFromKeys(flags, keys)
	if err == nil && table.name == "" {
		err = errors.New("it needs a name")
	}
	return table, err
}

// setFlagsFromKeys gives each flag the value of the key of the same name.
func setFlagsFromKeys(flags *pflag.FlagSet, keys map[string]any) error {
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		flag := flags.Lookup(name)
		if flag == nil {
			var known []string
			flags.VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
			return fmt.Errorf("unknown key %q; the keys here are %s", name, strings.Join(known, ", "))
		}
		err := setFlagFromKey(flag, keys[name])
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func setFlagFromKey(flag *pflag.Flag, value any) error {
	values, isArray := value.([]any)
	_, repeatable := flag.Value.(interface{ GetSlice() []string })
	switch {
	case !isArray:
		values = []any{value}
	case !repeatable:
		return errors.New("it takes one value, not an array")
	}
	for _, value := range values {
		switch value.(type) {
		case string, int64, float64, json.Number:
		case map[string]any:
			return errors.New("it takes no table; only [[upstream]], in double brackets, starts one")
		default:
			return errors.New("it takes a number, or text in quotes")
		}
		err := flag.Value.Set(fmt.Sprint(value))
		if err != nil {
			return err
		}
	}
	return nil
}
