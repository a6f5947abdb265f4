package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider/batchapi"
)

// A record is what the journal holds about a batch.
type record struct {
	// Label is unique, and starts the ID of each of its requests.
	Label    string    `json:"label"`
	Endpoint string    `json:"endpoint"`
	Formed   time.Time `json:"formed"`
	Requests int       `json:"requests"`
	Rows     int       `json:"rows"`
	Tokens   int       `json:"tokens"`
	Bytes    int64     `json:"bytes"`

	// File holds its requests.
	File string `json:"file,omitzero"`
	// MayHaveOrphans is set if an upload may have left another file of the same name.
	MayHaveOrphans bool `json:"strays,omitzero"`
	// Creating is when a creation was sent whose outcome is not known, and Account where it went.
	Creating time.Time `json:"creating,omitzero"`
	Account  string    `json:"account,omitzero"`

	// These are as the provider last gave them.
	RemoteID string         `json:"id,omitzero"`
	State    batchapi.State `json:"state,omitzero"`
	Done     int            `json:"done,omitzero"`
	Outputs  []string       `json:"outputs,omitzero"`

	// Cancelled is set once this job has asked for its end.
	Cancelled bool `json:"cancelled,omitzero"`
	// Collected is set once all its calls are settled, and only its files are left to delete.
	Collected bool `json:"collected,omitzero"`
}

func (rec *record) encode() string {
	text, _ := json.Marshal(rec) // It holds only texts, numbers and times.
	return string(text)
}

// A tracked batch is one that a run looks after.
type tracked struct {
	record
	id int64
	// draft has its requests until it is created. A later run does not have it.
	draft *draft

	next     time.Time
	interval time.Duration
	// absentSince is when the batch was first looked for in vain, or first unknown to a poll.
	absentSince time.Time
	// foreignIDs are the batches in the list that turned out to be somebody else's.
	foreignIDs        map[string]bool
	warnedOfLookalike bool
	// shortDownloads counts the times that its results lacked answers which the provider counts, since shortSince.
	shortDownloads  int
	shortSince      time.Time
	failedDeletions int
	// hadOutcome is set once one of its rows has been answered, or has failed.
	hadOutcome bool
}

func resume(stored engine.RemoteBatch) (*tracked, error) {
	b := &tracked{id: stored.ID}
	if err := json.Unmarshal([]byte(stored.State), &b.record); err != nil {
		return nil, errors.New("the journal's record of a batch is damaged")
	}
	return b, nil
}

func (r *runner) save(b *tracked) error { return r.Run.Update(b.id, b.encode()) }

// running reports whether the provider has accepted the batch and is not done with it.
func (b *tracked) running() bool {
	return b.State == batchapi.Running || b.State == batchapi.Cancelling
}

func (b *tracked) requestID(number int) string { return fmt.Sprint(b.Label, "-", number) }

// A Status describes a batch as it was last seen.
type Status struct {
	// ID is the provider's. It is empty until the batch is known to exist.
	ID string `json:"id"`
	// State is "submitting", "validating", "running", "cancelling" or "ended".
	State     string    `json:"state"`
	Submitted time.Time `json:"submitted"`
	Rows      int       `json:"rows"`
	// Done counts the Requests that have a result. Anthropic counts only at the end.
	Requests int `json:"requests"`
	Done     int `json:"done"`
	// MaxCost is the most that the results which have not been collected can cost.
	MaxCost float64 `json:"max_cost"`
}

// Describe lists a job's batches that are out.
func Describe(job *engine.Job) ([]Status, error) {
	all, err := job.RemoteBatches()
	if err != nil {
		return nil, err
	}
	var statuses []Status
	for _, stored := range all {
		b, err := resume(stored)
		if err != nil {
			return nil, err
		}
		s := Status{
			ID: b.RemoteID, State: string(b.State), Submitted: b.Formed,
			Rows: b.Rows, Requests: b.Requests, Done: b.Done, MaxCost: stored.Worst,
		}
		if s.State == "" {
			s.State = "submitting"
		}
		statuses = append(statuses, s)
	}
	return statuses, nil
}

// Forget drops a job's batches without a word to the provider, so that their rows can be bought again. Billed
// counts their calls as possibly billed.
func Forget(ctx context.Context, job *engine.Job, billed bool) error {
	all, err := job.RemoteBatches()
	if err != nil || len(all) == 0 {
		return err
	}
	run, err := job.Remote(ctx, engine.Options{})
	if err != nil {
		return err
	}
	defer run.Close()
	most := 0
	if billed {
		most = math.MaxInt
	}
	for _, b := range all {
		if _, err := run.Release(b.ID, most); err != nil {
			return err
		}
		if err := run.Remove(b.ID); err != nil {
			return err
		}
	}
	return nil
}
