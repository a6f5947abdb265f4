package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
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
	Job engine.Status `json:"job"`
	// Input describes the input, and Repeat is how often each of its rows or chunks is asked.
	Input  InputStats `json:"input"`
	Repeat int        `json:"repeat,omitzero"`
	// Blank counts, by column, the rows that are asked although they have nothing in it.
	Blank map[string]int `json:"blank,omitzero"`
	// Addresses says where each target's calls go.
	Addresses []string `json:"addresses,omitzero"`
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
	s, err := newSession(spec, opts, false)
	if err != nil {
		return nil, err
	}
	defer s.close()
	dir, err := os.MkdirTemp("", "sluice-dry-run")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	scratch := filepath.Join(dir, "job.db")
	defer func() { err = explainStorage(err, scratch) }()
	journal, err := openCopy(s.dest.journal, scratch)
	if err != nil {
		return nil, err
	}
	defer journal.Close()
	if err := s.enter(ctx, journal); err != nil {
		return nil, err
	}
	if err := s.load(ctx, true); err != nil {
		return nil, err
	}

	p := &Prospect{Input: s.description.Read, Repeat: s.spec.Repeat, Blank: s.description.Blank}
	for _, t := range s.targets {
		if t.Provider != nil {
			p.Addresses = append(p.Addresses, t.Name+" at "+s.secrets.Redact(t.address()))
		}
	}
	if err := buy.Condemn(s.buyConfig(s.spec.Pack)); err != nil {
		return nil, err
	}
	if p.Job, err = s.job.Status(); err != nil {
		return nil, err
	}
	if p.Forecast, err = s.forecast(ctx, s.spec.Pack); err != nil {
		return nil, err
	}
	if s.spec.Prompt != "" && s.spec.Pack == 0 && s.spec.Messages == "" && len(s.spec.Attach) == 0 && p.Calls > 1 {
		s.Logger = slog.New(slog.DiscardHandler) // Warnings about packs are for those who ask for them.
		packed, err := s.forecast(ctx, AutoPack)
		if err != nil {
			return nil, err
		}
		p.Packed = &packed
	}
	if s.spec.BatchAPI {
		p.BatchAPI, p.Batches = true, s.batches()
		discount(&p.Forecast)
		discount(p.Packed)
	}
	if !s.spec.Budget.PerRun {
		p.Spent = p.Job.Spent(s.price())
	}
	p.Priced = s.isPriced()
	if s.task.Kind != task.Custom && !s.targets[0].simulated {
		p.Unseen = unseen(p.Demands)
	}
	return p, nil
}

// openCopy opens a copy of a journal, if there is one, so that a dry run sees its answers and changes nothing.
func openCopy(journal, path string) (*engine.Journal, error) {
	original, err := engine.OpenReadOnly(journal)
	if err == nil {
		err = errors.Join(original.CopyTo(path), original.Close())
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, invalid(err)
	}
	return engine.Open(path)
}

func (s *session) forecast(ctx context.Context, pack Pack) (Forecast, error) {
	return buy.NewForecast(s.buyConfig(pack), s.selection(), func(account provider.Account) (sluice.Snapshot, error) {
		return s.readQuota(ctx, account.Name(s.spec.Account))
	})
}

// readQuota returns what the store has learned about an account. It declares nothing to the store.
func (s *setup) readQuota(ctx context.Context, account string) (snapshot sluice.Snapshot, err error) {
	store, closeStore, err := s.openStore()
	if err != nil {
		return snapshot, err
	}
	defer closeStore() //nolint:errcheck // Nothing was spent.
	limiter, err := sluice.New(sluice.Config{Store: store, Account: account, Adaptive: true, Logger: s.Logger})
	if err != nil {
		return snapshot, err
	}
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	err = limiter.Sync(ctx)
	snapshot = limiter.Snapshot()
	if err := cmp.Or(err, limiter.Close()); err != nil {
		return snapshot, fmt.Errorf("cannot read the store: %w", err)
	}
	return snapshot, nil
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
