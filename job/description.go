package job

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/data/folder"
	"github.com/sluice/sluice/job/internal/data/postgres"
	"github.com/sluice/sluice/job/internal/data/source"
	"github.com/sluice/sluice/job/internal/sink"
	"github.com/sluice/sluice/job/internal/task"
)

// A description is what a journal records about the run that last loaded a job. It holds no secret.
type description struct {
	sink.Layout
	// Source names the input, and Read describes it as it was last read.
	Source string       `json:"source"`
	Read   source.Stats `json:"read,omitzero"`
	// Blank counts, for each column that is asked about, the rows that are asked although they have nothing in it.
	Blank map[string]int `json:"blank,omitzero"`
	// Settings is the hash of all that shapes the answers. Identity and Targets are as in a [filing].
	Settings string     `json:"settings"`
	Identity identity   `json:"identity"`
	Targets  []identity `json:"targets,omitzero"`
	// Spec lacks the settings that Withheld names, because they may hold a secret.
	Spec     Spec     `json:"spec"`
	Withheld []string `json:"withheld,omitzero"`
	// AttachFrom lists the folders of the attachments, as absolute paths.
	AttachFrom []string `json:"attach_from,omitzero"`
}

func (d *description) filing() filing {
	f := filing{Settings: d.Settings, Identity: d.Identity, Targets: d.Targets, Mixed: d.Model}
	if f.Identity == (identity{}) { // Format 1 had only one target.
		f.Identity = identity{strings.ToLower(d.Spec.Provider), d.Spec.Model}
	}
	return f
}

func (d *description) simulated() bool {
	isDemo := func(t Target) bool { return strings.EqualFold(t.Provider, Demo) }
	return isDemo(d.Spec.first()) || slices.ContainsFunc(d.Spec.Targets, isDemo)
}

func (d *description) encode() string {
	text, _ := json.Marshal(d) // The Spec has been checked, so its numbers are finite.
	return string(text)
}

// describe reads a job's status and description, which is empty for a new job.
func describe(job *engine.Job) (status engine.Status, d description, err error) {
	status, err = job.Status()
	if err != nil || status.Description == "" {
		return status, d, err
	}
	var stored struct {
		description
		// Format 1 had these in place of the Spec. A setting without a value was withheld.
		Flags map[string][]string `json:"flags"`
		Sheet string              `json:"sheet"`
		// It also had the model's name under this key.
		Model json.RawMessage `json:"model"`
	}
	if json.Unmarshal([]byte(status.Description), &stored) != nil {
		return status, d, invalidf("the job belongs to another program that uses package batch")
	}
	d = stored.description
	if d.Read == (source.Stats{}) { // Before there were parts, every folder had a row for each file.
		d.Read.Files = folder.IsHeader(d.Input)
	}
	d.Model = string(stored.Model) == "true"
	if stored.Flags != nil {
		d.Spec.Sheet = stored.Sheet
	}
	for _, name := range slices.Sorted(maps.Keys(stored.Flags)) {
		if len(stored.Flags[name]) == 0 {
			d.Withheld = append(d.Withheld, name)
		} else if err := d.Spec.Set(name, stored.Flags[name]...); err != nil {
			return status, d, err
		}
	}
	return status, d, nil
}

// describe returns the description of this run, as far as it is known before the input is read.
func (s *session) describe() description {
	d := description{
		Layout: s.before.Layout, Read: s.before.Read, Blank: s.before.Blank, // These stand if the input has not changed.
		Source: s.inputName(), AttachFrom: s.attachFrom,
		Settings: s.filing.Settings, Identity: s.filing.Identity, Targets: s.filing.Targets,
	}
	d.Fields, d.Ready, d.Embedding = s.task.Answers.Fields(), s.task.Kind == task.Ready, s.task.Kind == task.Embedding
	// The column stays for as long as the answers that it tells apart.
	d.Model, d.Details = s.filing.Mixed || s.before.Model && s.before.Key != "", s.spec.Details
	d.Spec, d.Withheld = s.spec.withoutSecrets()
	d.Spec.Input = d.Source
	if !postgres.IsURL(s.dest.out) {
		d.Spec.Out = s.dest.relativeOut()
	}
	return d
}

// withoutSecrets returns the Spec as it is stored, and the names of the settings that were left out.
func (s Spec) withoutSecrets() (stored Spec, withheld []string) {
	for _, setting := range Settings() {
		field := setting.in(&s)
		var texts []string
		switch value := field.Interface().(type) {
		case string:
			texts = []string{value}
		case []string:
			texts = value
		case []Target:
			for _, t := range value {
				texts = append(texts, t.BaseURL)
			}
		}
		if slices.ContainsFunc(texts, func(text string) bool { return writesOutSecret(setting.secret, text) }) {
			withheld = append(withheld, setting.Name)
			field.SetZero()
		} else if setting.has("per-run") {
			field.SetZero()
		}
	}
	slices.Sort(withheld)
	if s.MaxWait == DefaultMaxWait {
		s.MaxWait = 0 // A later run may take it from elsewhere.
	}
	return s, withheld
}

// writesOutSecret reports whether the text of a setting may hold a secret that is not marked as one. Kind is from the
// setting's tag.
func writesOutSecret(kind, text string) bool {
	guess := task.NewSecrets(nil)
	switch kind {
	case "always":
		return text != ""
	case "address":
		return (strings.Contains(text, "://") || strings.Contains(text, "{{")) && guess.GuessURL(text)
	case "header":
		_, value, _ := strings.Cut(task.Unmarked(text), ":")
		return !slices.Contains([]string{"", "Bearer", "Basic"}, strings.TrimSpace(value))
	case "param":
		object, _ := parseParams([]string{text}) // A fault in it is reported elsewhere.
		return guess.GuessJSON(string(object))
	}
	return false
}

// harmless reports whether outdating answers is not worth asking about: they are simulated, or a few rows of the
// same file were edited.
func (d *description) harmless(before *description, e *engine.OutdatedError) bool {
	const few = 10
	if e.NewSettings {
		return before.simulated() && !d.simulated()
	}
	sameFile := sameInput(d.Source, before.Source) && d.Source != standardStream
	return e.Answers < few && sameFile && d.Spec.Sheet == before.Spec.Sheet
}

// loss says what outdates the answers.
func (d *description) loss(before *description, e *engine.OutdatedError) string {
	if !e.NewSettings {
		return fmt.Sprintf("this input would drop %d of the %s that the results hold for %s",
			e.Answers, answers(e.Total), before.Source)
	}
	var changed []string
	for _, setting := range changedSettings(&before.Spec, &d.Spec) {
		if setting.has("shaping") {
			changed = append(changed, "`"+setting.Name+"`")
		}
	}
	what := strings.Join(changed, " and ")
	switch {
	case what != "":
	case slices.Contains(d.Withheld, "url"):
		what = "`url`, `body` or `header` (a secret that is written as {{env:NAME}} can change freely)"
	default:
		what = "`param` or `target`"
	}
	return fmt.Sprintf("the change to %s outdates %s", what, answers(e.Answers))
}

func answers(n int) string {
	return english.Plural(n, "answer", "")
}

// wroteToServer reports whether the results went to PostgreSQL.
func (d *description) wroteToServer() bool {
	return slices.Contains(d.Withheld, "out") || postgres.IsURL(d.Spec.Out) || strings.HasPrefix(d.Spec.Out, "{{")
}
