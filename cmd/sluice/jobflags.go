package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/provider"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice/job"
)

// givenFlags holds the texts of the job's flags that were given, by name.
type givenFlags map[string][]string

// A textValue records the texts of one flag. The Spec reads them.
type textValue struct {
	job.Setting
	given givenFlags
}

func (v textValue) Set(text string) error {
	if !v.IsList {
		delete(v.given, v.Name)
	}
	v.given[v.Name] = append(v.given[v.Name], text)
	return nil
}

func (textValue) String() string { return "" }

func (v textValue) Type() string {
	if v.IsSwitch {
		return "bool"
	}
	return "string"
}

// register adds the job's flags to cmd. Its help lists by group those that shown selects.
func (g givenFlags) register(cmd *cobra.Command, shown func(job.Setting) bool) {
	const helpWidth = 110
	help := "Flags:\n" + cmd.Flags().FlagUsagesWrapped(helpWidth)
	var sets []*pflag.FlagSet
	for _, setting := range job.Settings() {
		if setting.Help == "" { // The input is an argument.
			continue
		}
		if len(sets) == 0 || sets[len(sets)-1].Name() != setting.Group {
			sets = append(sets, pflag.NewFlagSet(setting.Group, pflag.ContinueOnError))
		}
		g.add(sets[len(sets)-1], setting).Hidden = !shown(setting)
	}
	var groups strings.Builder
	for _, set := range sets {
		set.SortFlags = false
		cmd.Flags().AddFlagSet(set)
		if set.HasAvailableFlags() {
			groups.WriteString(set.Name() + ":\n" + set.FlagUsagesWrapped(helpWidth) + "\n")
		}
	}
	cmd.SetUsageFunc(func(cmd *cobra.Command) error {
		_, err := fmt.Fprintf(cmd.OutOrStderr(), "Usage:\n  %s\n\nExamples:\n%s\n\n%s%s%s", cmd.UseLine(), cmd.Example,
			&groups, help, cmd.InheritedFlags().FlagUsagesWrapped(helpWidth))
		return err
	})
	providers := []string{job.Demo}
	for _, p := range provider.All() {
		providers = append(providers, p.Name)
	}
	complete := cobra.FixedCompletions(providers, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc("provider", complete) // The flag exists.
}

func (g givenFlags) add(set *pflag.FlagSet, setting job.Setting) *pflag.Flag {
	usage, shorthand := setting.Help, ""
	if setting.IsList {
		usage += " (repeatable)"
	}
	if setting.Name == "out" {
		shorthand = "o"
	}
	flag := set.VarPF(textValue{setting, g}, setting.Name, shorthand, usage)
	if setting.IsSwitch {
		flag.NoOptDefVal = "true"
	}
	return flag
}

// apply overrides a Spec. A flag wins over it, and it wins over a variable.
func (g givenFlags) apply(spec *job.Spec) error {
	for _, setting := range job.Settings() {
		name := setting.Name
		variable := flagVariable(name)
		texts := variableValues(os.Getenv(variable), setting.IsList)
		if !setting.HasVariable || len(texts) == 0 || spec.Has(name) || g[name] != nil {
			continue
		}
		if err := spec.Set(name, texts...); err != nil {
			return usagef("%s: %w", variable, err)
		}
	}
	// One of each pair replaces the other.
	for name, other := range map[string]*string{
		"prompt": &spec.PromptFile, "prompt-file": &spec.Prompt, "system": &spec.SystemFile, "system-file": &spec.System,
	} {
		if g[name] != nil {
			*other = ""
		}
	}
	for _, name := range slices.Sorted(maps.Keys(g)) {
		if err := spec.Set(name, g[name]...); err != nil {
			return err
		}
	}
	return nil
}

// asFlags rewrites the settings that the library names in backquotes as flags.
func asFlags(text string) string {
	if !strings.Contains(text, "`") {
		return text
	}
	for _, setting := range job.Settings() {
		if setting.Help != "" {
			text = strings.ReplaceAll(text, "`"+setting.Name+"`", "--"+setting.Name)
		}
	}
	return text
}
