package job

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job/internal/data/folder"
	"github.com/sluice/sluice/job/internal/data/postgres"
	"github.com/sluice/sluice/job/internal/data/source"
	"github.com/sluice/sluice/job/internal/sink"
	"github.com/sluice/sluice/job/internal/task"
)

// A description is what a journal records about the run that last loaded it. It holds no secret.
type description struct {
	sink.Layout
	// Source names the input.
	Source string `json:"source"`
	// Read describes the input as it was last read.
	Read source.Stats `json:"read,omitzero"`
	// Settings is the hash of all that shapes the answers.
	Settings string `json:"settings"`
	// Spec lacks the settings that Withheld names, because they may hold a secret.
	Spec     Spec     `json:"spec"`
	Withheld []string `json:"withheld,omitzero"`
	// Identity is what the answers are filed under, and Targets are those that were used side by side.
	Identity identity   `json:"identity"`
	Targets  []identity `json:"targets,omitzero"`
	// AttachFrom lists the folders of the attachments, as absolute paths.
	AttachFrom []string `json:"attach_from,omitzero"`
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
func describe(job *batch.Job) (status batch.Status, d description, err error) {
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
func (r *runner) describe(before *description) description {
	d := description{
		Layout: before.Layout, Read: before.Read, // These stand if the input has not changed.
		Source: r.inputName(), Settings: r.task.Settings(), Identity: r.id, AttachFrom: r.attachFrom,
	}
	for _, t := range r.targets {
		if !t.Fallback {
			d.Targets = append(d.Targets, t.identity())
		}
	}
	d.Fields, d.Ready, d.Embedding = r.task.Answers.Fields(), r.task.Kind == task.Ready, r.task.Kind == task.Embedding
	// The column stays for as long as the answers that it tells apart.
	d.Model = len(r.targets) > 1 || before.Model && before.Settings == d.Settings
	d.Spec, d.Withheld = r.spec.withoutSecrets()
	d.Spec.Input = d.Source
	if !postgres.IsURL(r.dest.out) {
		d.Spec.Out = r.dest.relativeOut()
	}
	return d
}

// withoutSecrets returns the Spec as it is stored, and the names of the settings that were left out.
func (s Spec) withoutSecrets() (stored Spec, withheld []string) {
	guess := task.NewSecrets(nil)
	inTargets := func(targets []Target) bool {
		return slices.ContainsFunc(targets, func(t Target) bool { return guess.GuessURL(t.BaseURL) })
	}
	writtenOut := func(header string) bool {
		_, value, _ := strings.Cut(task.Unmarked(header), ":")
		return !slices.Contains([]string{"", "Bearer", "Basic"}, strings.TrimSpace(value))
	}
	params, _ := parseParams(s.Params) // They have been checked.
	for name, secret := range map[string]bool{
		"url": s.URL != "", "body": s.Body != "", "header": slices.ContainsFunc(s.Headers, writtenOut),
		"param":    guess.GuessJSON(string(params)),
		"base-url": guess.GuessURL(s.BaseURL), "store": guess.GuessURL(s.Store),
		"out":    strings.Contains(s.Out, "://") && guess.GuessURL(s.Out),
		"target": inTargets(s.Targets), "fallback": inTargets(s.Fallbacks),
	} {
		if secret {
			value, _, _ := setting(&s, name)
			value.SetZero()
			withheld = append(withheld, name)
		}
	}
	slices.Sort(withheld)
	if s.MaxWait == DefaultMaxWait {
		s.MaxWait = 0 // A later run may take it from elsewhere.
	}
	// These belong to one run.
	s.Sample, s.Random, s.Redo, s.KeepGoing, s.Journal, s.Deadline = 0, false, false, false, "", 0
	return s, withheld
}

// shapingSettings are those that shape the answers.
var shapingSettings = []string{
	"provider", "model", "prompt", "embed", "attach", "system", "temperature", "param", "field", "schema", "extract",
}

// harmless reports whether outdating answers is not worth asking about: they are simulated, or a few rows of the
// same file were edited.
func (d *description) harmless(before *description, e *batch.OutdatedError) bool {
	const few = 10
	if e.NewSettings {
		return before.simulated() && !d.simulated()
	}
	return e.Answers < few && d.Source == before.Source && d.Source != standardStream && d.Spec.Sheet == before.Spec.Sheet
}

// loss says what outdates the answers.
func (d *description) loss(before *description, e *batch.OutdatedError) string {
	if !e.NewSettings {
		return fmt.Sprintf("this input would drop %d of the %s that the results hold for %s",
			e.Answers, answers(e.Total), before.Source)
	}
	var changed []string
	for _, name := range shapingSettings {
		now, _, _ := setting(&d.Spec, name)
		was, _, _ := setting(&before.Spec, name)
		if !reflect.DeepEqual(now.Interface(), was.Interface()) {
			changed = append(changed, "`"+name+"`")
		}
	}
	what := strings.Join(changed, " and ")
	switch {
	case what != "":
	case slices.Contains(d.Withheld, "url"):
		what = "`url` or `body` (a secret that is written as {{env:NAME}} can change freely)"
	default:
		what = "`param` or `target`"
	}
	return fmt.Sprintf("the change to %s outdates %s", what, answers(e.Answers))
}

func answers(n int) string {
	if n == 1 {
		return "1 answer"
	}
	return humanize.Comma(int64(n)) + " answers"
}
