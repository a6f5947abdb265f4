package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job/internal/buy"
	"github.com/sluice/sluice/job/internal/data/source"
	"github.com/sluice/sluice/job/internal/task"
)

// storePatience bounds the wait for a store that is only being read.
const storePatience = 5 * time.Second

// A Forecast says what a run would take: its Calls, Usage, Cost and Time, what it demands of each known limit,
// the rows that can never be sent, and an Example of a request.
type Forecast = buy.Forecast

// InputStats say how many Rows an input has, how many Chunks they make, and which is the Longest.
type InputStats = source.Stats

// A Prospect is what [Plan] finds.
type Prospect struct {
	// Job is the job as it would stand once the input is loaded.
	Job batch.Status `json:"job"`
	// Input describes the input, and Repeat is how often each of its rows or chunks is asked.
	Input  InputStats `json:"input"`
	Repeat int        `json:"repeat,omitzero"`
	Forecast
	// Packed is the forecast with [AutoPack], for a job that could be packed and is not.
	Packed *Forecast `json:"packed,omitzero"`
	// Unseen names the usual kinds of limit of which none is known, such as "tokens a day". A provider may
	// have them without saying so.
	Unseen []string `json:"unseen_limits,omitzero"`
	// Spent is what counts against the budget so far. Costs mean nothing unless Priced is set.
	Spent  float64 `json:"spent"`
	Priced bool    `json:"priced"`
	// BatchAPI says that the costs are those of the Batch API. The Time is still that of live calls.
	BatchAPI bool `json:"batch_api,omitzero"`
	// Batches are out already. The forecast includes their rows.
	Batches []BatchStatus `json:"batches,omitzero"`
}

// Plan says what [Run] would take. It reads the whole input, sends nothing, needs no key, and changes no job and
// no quota.
func Plan(ctx context.Context, spec Spec, opts Options) (_ *Prospect, err error) {
	r, err := newRunner(spec, opts, false)
	if err != nil {
		return nil, err
	}
	defer r.close()
	dir, err := os.MkdirTemp("", "sluice-dry-run")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	scratch := filepath.Join(dir, "job.db")
	defer func() { err = explainStorage(err, scratch) }()
	if r.job, err = openCopy(r.dest.journal, scratch); err != nil {
		return nil, err
	}
	defer r.job.Close()
	if err := r.load(ctx, true); err != nil {
		return nil, err
	}

	p := &Prospect{Input: r.description.Read, Repeat: r.spec.Repeat}
	if p.Job, err = r.job.Status(); err != nil {
		return nil, err
	}
	if p.Forecast, err = r.forecast(ctx, &p.Job, r.spec.Pack); err != nil {
		return nil, err
	}
	if r.task.Kind == task.Prompt && r.spec.Pack == 0 && len(r.spec.Attach) == 0 && p.Calls > 1 {
		packed, err := r.forecast(ctx, &p.Job, AutoPack)
		if err != nil {
			return nil, err
		}
		p.Packed = &packed
	}
	if r.spec.BatchAPI {
		p.BatchAPI, p.Batches = true, r.batches()
		discount(&p.Forecast)
		discount(p.Packed)
	}
	if !r.spec.Budget.PerRun {
		p.Spent = p.Job.Spent(r.batchPrice())
	}
	p.Priced = slices.ContainsFunc(r.targets, func(t target) bool { return t.Price != buy.Price{} })
	if r.task.Kind != task.Custom && !r.targets[0].simulated {
		p.Unseen = unseen(p.Demands)
	}
	return p, nil
}

// openCopy opens a copy of a journal, if there is one, so that a dry run sees its answers and changes nothing.
func openCopy(journal, path string) (*batch.Job, error) {
	original, err := batch.OpenReadOnly(journal)
	if err == nil {
		_, err = original.DB().Exec(`VACUUM INTO ?`, path)
		err = errors.Join(err, original.Close())
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, invalid(err)
	}
	return batch.Open(path)
}

func (r *runner) forecast(ctx context.Context, status *batch.Status, pack Pack) (Forecast, error) {
	memory, err := r.job.Note(r.memoryNote())
	if err != nil {
		return Forecast{}, err
	}
	e, err := r.newExecutor(status, pack, memory, func() int { return status.Pending })
	if err != nil {
		return Forecast{}, err
	}
	opts := r.batchOptions()
	opts.Shuffle, opts.Reopen, opts.MaxShared = false, e.Reopen, e.MaxShared()
	for item, err := range r.job.Pending(opts) {
		if err == nil {
			err = r.readQuotas(ctx, e, item)
		}
		if err != nil {
			return Forecast{}, err
		}
		break
	}
	meanOutput := status.OutputTokens / max(status.Answers, status.Answered-status.Duplicates, 1)
	return e.Forecast(r.job.Pending(opts), meanOutput)
}

// readQuotas tells the executor what the store has learned about the accounts that an item would use. It
// declares nothing to the store.
func (r *runner) readQuotas(ctx context.Context, e *buy.Executor, item *batch.Item) error {
	store, closeStore, err := r.openStore()
	if err != nil {
		return err
	}
	defer closeStore() //nolint:errcheck // Nothing was spent.
	for i := range r.targets {
		account, known := e.Account(i, item, r.spec.Account)
		if !known {
			continue
		}
		limiter, err := sluice.New(sluice.Config{Store: store, Account: account, Adaptive: true, Logger: r.Logger})
		if err != nil {
			return err
		}
		inTime, cancel := context.WithTimeout(ctx, storePatience)
		err = limiter.Sync(inTime)
		cancel()
		e.SetQuota(i, limiter.Snapshot())
		if err := cmp.Or(err, limiter.Close()); err != nil {
			return fmt.Errorf("cannot read the store: %w", err)
		}
	}
	return nil
}

func unseen(demands []buy.Demand) (kinds []string) {
	for _, kind := range []struct {
		name          string
		tokens, daily bool
	}{
		{"requests a minute", false, false}, {"tokens a minute", true, false},
		{"requests a day", false, true}, {"tokens a day", true, true},
	} {
		ofKind := func(d buy.Demand) bool {
			return (d.Limit.Unit != sluice.Requests) == kind.tokens && (d.Limit.Per > time.Hour) == kind.daily
		}
		if !slices.ContainsFunc(demands, ofKind) {
			kinds = append(kinds, kind.name)
		}
	}
	return kinds
}
