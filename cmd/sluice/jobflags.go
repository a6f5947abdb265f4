package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job"
)

// A jobFlag sets the setting of the same name in a [job.Spec].
type jobFlag struct {
	name string
	kind flagKind
	// usage names the flag's value in backquotes.
	usage string
}

type flagKind uint8

const (
	oneValue flagKind = iota
	repeatable
	noValue
)

// A flagGroup is a section of the help.
type flagGroup struct {
	title string
	flags []jobFlag
}

var jobFlagGroups = []flagGroup{
	{"A first job needs only these", []jobFlag{
		{"provider", oneValue, "`name` of the provider: " + strings.Join(job.Providers(), ", ")},
		{"model", oneValue, "`name` of the model"},
		{"prompt", oneValue, "`text` to send for each row, in which {{name}} stands for a column"},
		{"field", repeatable, "a typed column to ask for, as `name:type`: text, integer, number, boolean, list, " +
			"a|b|c, 'list of a|b|c', or @file for a file of choices; a ? after the type allows null"},
	}},
	{"What to ask", []jobFlag{
		{"prompt-file", oneValue, "read the prompt from a `file`"},
		{"system", oneValue, "system prompt `text`"},
		{"system-file", oneValue, "read the system prompt from a `file`"},
		{"schema", oneValue, "ask for answers that fit the JSON Schema in a `file`"},
		{"structured", oneValue, "the `way` to ask for fields: auto, schema, json or prompt (default auto)"},
		{"attach", repeatable, "send an image or PDF with each prompt: a `path` such as {{path}}, or a {{column}} of bytes"},
		{"attach-root", repeatable, "let attachments come from this `folder` too, besides the input's"},
		{"embed", oneValue, "get an embedding of this `text` for each row, instead of an answer to a prompt"},
		{"temperature", oneValue, "sampling temperature, as a `number` (default: the provider's)"},
		{"param", repeatable, "another request field, as `name=value`, such as top_p=0.9"},
		{"max-tokens", oneValue, "cap on one row's answer, as a `number` of tokens (default: Sluice chooses)"},
	}},
	{"More rows for less", []jobFlag{
		{"pack", oneValue, "send `N` rows in one call, or auto; this can change answers (default 1)"},
		{"target", repeatable, "also buy from this `provider/model[=URL]`, side by side with the first"},
		{"fallback", repeatable, "buy from this `provider/model[=URL]` only what the others cannot do"},
		{"batch-api", noValue, "buy through the provider's Batch API, at half the price"},
		{"deadline", oneValue, "with the Batch API, be done within this `time`, with live calls if need be"},
	}},
	{"Money", []jobFlag{
		{"sample", oneValue, "run only the first `N` rows; their answers count towards the full run"},
		{"random", noValue, "draw the sample from the whole input, always the same"},
		{"price-in", oneValue, "`price` of a million input tokens"},
		{"price-out", oneValue, "`price` of a million output tokens"},
		{"price-cached", oneValue, "`price` of a million cached input tokens (default: that of other input)"},
		{"budget", oneValue, "the most that all runs of the job may cost, as an `amount`; 5/run is for each run"},
		{"redo", noValue, "go ahead although new settings or another input outdate answers"},
	}},
	{"Input", []jobFlag{
		{"query", oneValue, "the `SQL` that gives the rows of a database"},
		{"key", oneValue, "the `column` that identifies a row, so that results accumulate from run to run"},
		{"format", oneValue, "`format` of INPUT: " + job.InputFormats() + "; files makes a row of each file " +
			"of a folder (default: by its name)"},
		{"columns", repeatable, "column `names` of a file that has no header, separated by commas"},
		{"encoding", oneValue, "`name` of the text encoding, such as cp949 (default: UTF-8)"},
		{"sheet", oneValue, "`name` of the sheet in a workbook"},
		{"skip-rows", oneValue, "pass over `N` rows under the header"},
		{"trust-quotes", noValue, "read a quoted cell as one, even if its lines look like rows"},
		{"chunk", oneValue, "make a row of each piece of a long text, as `column=N` with N the most characters"},
		{"repeat", oneValue, "make `N` rows of each row, each with an answer of its own"},
		{"keep-duplicates", noValue, "make a call for each row, even if another has the same prompt"},
	}},
	{"Results", []jobFlag{
		{"out", oneValue, "`destination`: a .db, " + job.OutputExtensions() + " file, a postgres:// URL, " +
			"or - for standard output (default: INPUT with the extension .db)"},
		{"table", oneValue, "`name` of the table in a database (default " + job.DefaultTable + ")"},
		{"journal", oneValue, "the `file` that keeps the job (default: the .db, or a file beside the results)"},
		{"no-formula-guard", noValue, "write CSV text as it is, even if a spreadsheet would run it as a formula"},
	}},
	{"The provider and its quota", []jobFlag{
		{"base-url", oneValue, "the provider's `address`, as its SDK takes it"},
		{"key-env", oneValue, "the `variable` that holds the key (default: the provider's own)"},
		{"header", repeatable, "a request header, as `'Name: value'`; write a secret as {{env:NAME}}"},
		{"limit", repeatable, "a `limit` to obey besides those learned, such as 10/s or '250k tokens/m'"},
		{"store", oneValue, "the `store` that shares the quota: memory, or a redis:// URL (default: files that " +
			"this user's processes share)"},
		{"account", oneValue, "count all API keys for a provider as one account of this `name`"},
		{"priority", oneValue, fmt.Sprintf("calls with a higher `number` go first; others have 0 (default %d)",
			job.DefaultPriority)},
	}},
	{"Failures", []jobFlag{
		{"attempts", oneValue, fmt.Sprintf("`number` of tries before a row fails; limits and outages use none "+
			"(default %d)", batch.DefaultAttempts)},
		{"timeout", oneValue, "longest `time` to wait for one reply (default " + roughly(job.DefaultTimeout) + ")"},
		{"max-wait", oneValue, "longest `time` to sit out a pause or outage (default " + roughly(job.DefaultMaxWait) + ")"},
		{"keep-going", noValue, "go on even if row after row fails, or packs change the answers"},
	}},
	{"Any other JSON API", []jobFlag{
		{"url", oneValue, "call this `address`, which may hold {{name}} and {{env:NAME}}"},
		{"body", oneValue, "`JSON` to POST, which may hold those too (default: GET)"},
		{"extract", oneValue, "`path` of the answer in the reply, such as data.0.text (default: the whole reply)"},
	}},
}

// flagsFromVariables can also be given as SLUICE_LIMIT and so on.
var flagsFromVariables = []string{"limit", "store", "account", "max-wait"}

// givenFlags holds the texts of the job's flags that were given, by name.
type givenFlags map[string][]string

// A textValue records the texts of one flag. The Spec reads them.
type textValue struct {
	jobFlag
	given givenFlags
}

func (v textValue) Set(text string) error {
	if v.kind != repeatable {
		delete(v.given, v.name)
	}
	v.given[v.name] = append(v.given[v.name], text)
	return nil
}

func (textValue) String() string { return "" }

func (v textValue) Type() string {
	if v.kind == noValue {
		return "bool"
	}
	return "string"
}

// register adds the job's flags to cmd, and lists them by group in its help. Those that hidden names are taken
// but not shown.
func (g givenFlags) register(cmd *cobra.Command, hidden ...string) {
	const helpWidth = 110
	help := "Flags:\n" + cmd.Flags().FlagUsagesWrapped(helpWidth)
	var groups strings.Builder
	for _, group := range jobFlagGroups {
		set := pflag.NewFlagSet(group.title, pflag.ContinueOnError)
		set.SortFlags = false
		for _, f := range group.flags {
			usage, shorthand := f.usage, ""
			if f.kind == repeatable {
				usage += " (repeatable)"
			}
			if f.name == "out" {
				shorthand = "o"
			}
			flag := set.VarPF(textValue{f, g}, f.name, shorthand, usage)
			if f.kind == noValue {
				flag.NoOptDefVal = "true"
			}
			flag.Hidden = slices.Contains(hidden, f.name)
		}
		cmd.Flags().AddFlagSet(set)
		if set.HasAvailableFlags() {
			groups.WriteString(group.title + ":\n" + set.FlagUsagesWrapped(helpWidth) + "\n")
		}
	}
	cmd.SetUsageFunc(func(cmd *cobra.Command) error {
		_, err := fmt.Fprintf(cmd.OutOrStderr(), "Usage:\n  %s\n\nExamples:\n%s\n\n%s%s%s", cmd.UseLine(), cmd.Example,
			&groups, help, cmd.InheritedFlags().FlagUsagesWrapped(helpWidth))
		return err
	})
	providers := cobra.FixedCompletions(job.Providers(), cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc("provider", providers) // The flag exists.
}

// apply overrides a Spec. A flag wins over it, and it wins over a variable.
func (g givenFlags) apply(spec *job.Spec) error {
	isSet := map[string]bool{
		"limit": spec.Limits != nil, "store": spec.Store != "", "account": spec.Account != "", "max-wait": spec.MaxWait != 0,
	}
	for _, name := range flagsFromVariables {
		variable := "SLUICE_" + variableName(name)
		texts := variableValues(os.Getenv(variable), name == "limit")
		if len(texts) == 0 || isSet[name] || g[name] != nil {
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
	for _, group := range jobFlagGroups {
		for _, f := range group.flags {
			text = strings.ReplaceAll(text, "`"+f.name+"`", "--"+f.name)
		}
	}
	return text
}
