package main

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// listItem matches one value in a variable for a repeatable flag. A comma
// between digits belongs to a number, as in 14,400/d.
var listItem = regexp.MustCompile(`(?:\d,\d|[^,;\n])+`)

// flagsFromEnv fills the named flags of cmd, or all if none is named, from
// variables such as SLUICE_MAX_WAIT. A flag on the command line wins.
func flagsFromEnv(cmd *cobra.Command, names ...string) (err error) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if err == nil && !flag.Changed && flag.Name != "help" && (names == nil || slices.Contains(names, flag.Name)) {
			err = setFromEnv(flag)
		}
	})
	return err
}

func setFromEnv(flag *pflag.Flag) error {
	variable := "SLUICE_" + variableName(flag.Name)
	values := []string{os.Getenv(variable)}
	if kind := flag.Value.Type(); kind == "limit" || kind == "stringArray" {
		values = listItem.FindAllString(values[0], -1)
	}
	for _, value := range values {
		if value = strings.TrimSpace(value); value == "" {
			continue
		}
		if err := flag.Value.Set(value); err != nil {
			return usagef("%s: %w", variable, err)
		}
	}
	return nil
}

func variableName(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
