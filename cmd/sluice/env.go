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
	variable := flagVariable(flag.Name)
	kind := flag.Value.Type()
	for _, value := range variableValues(os.Getenv(variable), kind == "limit" || kind == "stringArray") {
		if err := flag.Value.Set(value); err != nil {
			return usagef("%s: %w", variable, err)
		}
	}
	return nil
}

// flagVariable returns the variable that stands in for a flag.
func flagVariable(name string) string { return "SLUICE_" + variableName(name) }

func variableName(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }

// variableValues returns the values in a variable's text, which for a repeatable flag is a list.
func variableValues(text string, isList bool) (values []string) {
	items := []string{text}
	if isList {
		items = listItem.FindAllString(text, -1)
	}
	for _, item := range items {
		if value := strings.TrimSpace(item); value != "" {
			values = append(values, value)
		}
	}
	return values
}
