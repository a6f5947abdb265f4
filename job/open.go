package job

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job/internal/buy/remote"
)

// A Job is a job that is open for reading, also while another process runs it. Its Results and DeadLetters are
// those of the [batch.Job].
type Job struct {
	*batch.Job
	// Path is that of its journal.
	Path        string
	description description
}

// Open opens the job that a name stands for; see [Find].
func Open(name string) (*Job, error) {
	path, err := Find(name)
	if err != nil {
		return nil, err
	}
	opened, err := batch.OpenReadOnly(path)
	if err != nil {
		return nil, invalid(err)
	}
	_, d, err := describe(opened)
	if err != nil {
		opened.Close()
		return nil, err
	}
	return &Job{Job: opened, Path: path, description: d}, nil
}

// A Status describes a job as its journal has it.
type Status struct {
	batch.Status
	Input string `json:"input"`
	// Models lists those of its last run.
	Models []string `json:"models,omitzero"`
	// Spent is the cost of all runs, with the tokens of those that had no prices at the last run's.
	Spent  float64 `json:"spent"`
	Priced bool    `json:"priced"`
	// Wait is set while a running job sits out a long pause, a spent limit or an outage.
	Wait *Wait `json:"wait,omitzero"`
	// Batches are those that are out at the provider, as a run last saw them.
	Batches []BatchStatus `json:"batches,omitzero"`
}

// Status reads the job's status.
func (j *Job) Status() (s Status, err error) {
	if s.Status, err = j.Job.Status(); err != nil {
		return s, err
	}
	if s.Batches, err = remote.Describe(j.Job); err != nil {
		return s, err
	}
	spec := &j.description.Spec
	for _, t := range slices.Concat([]Target{spec.first()}, spec.Targets, spec.Fallbacks) {
		if t.Model != "" {
			s.Models = append(s.Models, t.Model)
		}
	}
	price := batch.Price{Input: *cmp.Or(spec.PriceIn, new(0.0)), Output: *cmp.Or(spec.PriceOut, new(0.0))}
	s.Input, s.Spent, s.Priced = j.description.Source, s.Status.Spent(price), price != batch.Price{}

	note, err := j.Note(waitNote)
	var wait Wait
	if s.Running && json.Unmarshal([]byte(note), &wait) == nil {
		wait.Hold.Wait = max(time.Until(wait.Until), 0)
		if wait.Hold.Wait > 0 || wait.Hold.Cause == sluice.Outage {
			s.Wait = &wait
		}
	}
	return s, err
}
