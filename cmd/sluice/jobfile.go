package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/internal/ask"
	"github.com/sluice/sluice/internal/results"
)

const journalExt = ".sluice"

// jobHelp explains the argument of the commands that work on an existing job.
const jobHelp = `JOB is the job's results file or its .sluice journal. For a job with the default
--out, or one that writes to PostgreSQL, the input file will do too.`

// A description is what a job records about the command that last ran it.
type description struct {
	results.Layout
	Source    string `json:"source"`
	Sheet     string `json:"sheet,omitzero"`
	Model     string `json:"model,omitzero"`
	MaxTokens int    `json:"max_tokens"`
	Settings  string `json:"settings"`
	// Flags holds those of jobFlags that were given. One that may hold a secret
	// is listed without its values.
	Flags map[string][]string `json:"flags"`
}

// recordedFlags leaves out --out, which the journal's name tells.
var recordedFlags = []string{
	"provider", "model", "base-url", "prompt", "system", "max-tokens", "temperature", "param", "field", "schema",
	"url", "body", "extract", "header", "table", "no-formula-guard", "limit", "store", "account", "max-wait",
	"priority", "attempts", "timeout", "price-in", "price-out", "budget",
}

func (f *jobFlags) description(input string, asker *ask.Asker) description {
	d := description{
		Layout: results.Layout{Fields: asker.Fields(), Ready: asker.Ready()},
		Source: input, Model: f.model, MaxTokens: f.maxTokens, Settings: asker.Settings(), Flags: map[string][]string{},
	}
	record := func(name string, values ...string) {
		switch name {
		case "base-url", "store", "out":
			if strings.ContainsAny(values[0], "@?") {
				values = nil
			}
		case "url", "body", "header":
			values = nil
		}
		d.Flags[name] = values
	}
	f.set.Visit(func(flag *pflag.Flag) {
		if list, is := flag.Value.(interface{ GetSlice() []string }); is && slices.Contains(recordedFlags, flag.Name) {
			record(flag.Name, list.GetSlice()...)
		} else if slices.Contains(recordedFlags, flag.Name) {
			record(flag.Name, flag.Value.String())
		}
	})
	if results.IsPostgres(f.out.dest) {
		record("out", f.out.dest)
	}
	return d
}

func (d *description) encode() string {
	text, _ := json.Marshal(d) // it holds only text and numbers
	return string(text)
}

// shapingFlags are the recorded flags that shape the answers.
var shapingFlags = []string{"provider", "model", "prompt", "system", "temperature", "param", "field", "schema", "extract"}

// harmless reports whether outdating answers is not worth asking about: they
// are simulated, or a few rows of the same file were edited.
func (d *description) harmless(before description, e *batch.OutdatedError) bool {
	const few = 10
	if e.NewSettings {
		return slices.Contains(before.Flags["provider"], demoName) && !slices.Contains(d.Flags["provider"], demoName)
	}
	return e.Answers < few && d.Source == before.Source && d.Source != standardStream && d.Sheet == before.Sheet
}

// loss says what outdates the answers.
func (d *description) loss(before description, e *batch.OutdatedError) string {
	if !e.NewSettings {
		return fmt.Sprintf("this input would drop %s of the %s that the results hold for %s", number(e.Answers), count(e.Total, "answer"), before.Source)
	}
	changed := slices.DeleteFunc(slices.Clone(shapingFlags), func(name string) bool { return slices.Equal(d.Flags[name], before.Flags[name]) })
	if len(changed) == 0 {
		changed = []string{"url or --body"}
	}
	return fmt.Sprintf("the change to --%s outdates %s", strings.Join(changed, " and --"), count(e.Answers, "answer"))
}

// withheld returns the flags whose values were not recorded.
func (d *description) withheld() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.Flags)), func(name string) bool { return len(d.Flags[name]) > 0 })
}

func (d *description) price() (p batch.Price) {
	p.Input, _ = strconv.ParseFloat(strings.Join(d.Flags["price-in"], ""), 64) // 0 if it was not given
	p.Output, _ = strconv.ParseFloat(strings.Join(d.Flags["price-out"], ""), 64)
	return p
}

func describe(job *batch.Job) (status batch.Status, d description, err error) {
	if status, err = job.Status(); err == nil && status.Description != "" {
		if json.Unmarshal([]byte(status.Description), &d) != nil {
			err = usagef("the job belongs to another program that uses package batch")
		}
	}
	return status, d, err
}

func openJob(path string) (*batch.Job, error) {
	job, err := batch.Open(path)
	switch {
	case errors.Is(err, batch.ErrRunning):
		return nil, withHint(usageError(err), "'sluice status %s' shows how far it is", shellWord(path))
	case errors.Is(err, batch.ErrNotJob):
		return nil, withHint(usageError(err), "move it away, or choose another --out")
	case errors.Is(err, os.ErrNotExist), errors.Is(err, os.ErrPermission):
		return nil, usagef("cannot write %s: %w", path, errors.Unwrap(errors.Unwrap(err)))
	}
	return job, err
}

// findJob returns the journal that a JOB argument stands for.
func findJob(arg string) (string, error) {
	candidates := []string{arg + journalExt, withExt(arg, ".db"), postgresJournal(arg)}
	if filepath.Ext(arg) == journalExt || isSQLite(arg) {
		candidates = []string{arg}
	}
	for _, path := range candidates {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	if strings.Contains(arg, "://") {
		return "", usagef("name the job by its input file, not by a URL")
	}
	return "", withHint(usagef("no job found for %s", arg), "name the file that 'sluice run' wrote, such as reviews.db")
}

// A viewedJob is a job that is open for reading.
type viewedJob struct {
	*batch.Job
	path   string
	status batch.Status
	description
}

// viewJob runs f on the job that arg stands for.
func viewJob(arg string, f func(viewedJob) error) (err error) {
	var v viewedJob
	if v.path, err = findJob(arg); err != nil {
		return err
	}
	if v.Job, err = batch.OpenReadOnly(v.path); err != nil {
		return usageError(err)
	}
	defer v.Close()
	if v.status, v.description, err = describe(v.Job); err != nil {
		return err
	}
	return f(v)
}

func withExt(path, ext string) string { return strings.TrimSuffix(path, filepath.Ext(path)) + ext }

// shellWord quotes a path for a command that the user may paste.
func shellWord(path string) string {
	if !strings.ContainsAny(path, " \t\n\"'$`&|;<>()*?[]{}#!~") {
		return path
	}
	return fmt.Sprintf("'%s'", strings.ReplaceAll(path, "'", `'\''`))
}
