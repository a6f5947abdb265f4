package job

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/buy/remote"
)

// A Job is a job that is open for reading, also while another process runs it.
type Job struct {
	// Path is that of its journal.
	Path        string
	job         *engine.Job
	description description
}

// Open opens the job that a name stands for; see [Find]. If its journal has several destinations, that is the one
// of a job file, or else of the last run.
func Open(name string) (*Job, error) {
	path, dest, err := find(name)
	if err != nil {
		return nil, err
	}
	journal, err := engine.OpenReadOnly(path)
	if err != nil {
		return nil, invalid(err)
	}
	j := &Job{Path: path}
	j.job, err = jobIn(journal, dest)
	if err == nil {
		_, j.description, err = describe(j.job)
	}
	if err != nil {
		return nil, errors.Join(err, journal.Close())
	}
	return j, nil
}

// Close closes the job's journal.
func (j *Job) Close() error { return j.job.Close() }

// A Status describes a job as its journal has it.
type Status struct {
	engine.Status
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
	if s.Status, err = j.job.Status(); err != nil {
		return s, err
	}
	if s.Batches, err = remote.Describe(j.job); err != nil {
		return s, err
	}
	spec := &j.description.Spec
	for _, t := range slices.Concat([]Target{spec.first()}, spec.Targets, spec.Fallbacks) {
		if t.Model != "" {
			s.Models = append(s.Models, t.Model)
		}
	}
	price := engine.Price{Input: *cmp.Or(spec.PriceIn, new(0.0)), Output: *cmp.Or(spec.PriceOut, new(0.0))}
	s.Input, s.Spent, s.Priced = j.description.Source, s.Status.Spent(price), price != engine.Price{}

	note, err := j.job.Note(waitNote)
	var wait Wait
	if s.Running && json.Unmarshal([]byte(note), &wait) == nil {
		wait.Hold.Wait = max(time.Until(wait.Until), 0)
		if wait.Hold.Wait > 0 || wait.Hold.Cause == sluice.Outage {
			s.Wait = &wait
		}
	}
	return s, err
}
