package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/internal/ask"
)

// estimate does a dry run. It loads the input into a copy of the job, so it
// sees the answers that exist and changes nothing.
func (c *runCommand) estimate(cmd *cobra.Command, input string, dest *destination, asker *ask.Asker) error {
	dir, err := os.MkdirTemp("", "sluice-dry-run")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	scratch := filepath.Join(dir, "job.db")
	if _, err := os.Stat(dest.journal); err == nil {
		if err := viewJob(dest.journal, func(v viewedJob) error {
			_, err := v.DB().Exec(`VACUUM INTO ?`, scratch)
			return err
		}); err != nil {
			return err
		}
	}
	job, err := batch.Open(scratch)
	if err != nil {
		return err
	}
	defer job.Close()
	_, opts, err := c.load(job, input, dest, asker)
	if err != nil {
		return err
	}
	f := forecast{asker: asker}
	if f.status, err = job.Status(); err != nil {
		return err
	}
	for data, err := range job.Plan(opts) {
		if err == nil && f.calls == 0 {
			f.first = asker.Most(data)
			f.quota, f.demands, err = c.knownQuota(cmd.Context(), asker, data)
		}
		if err == nil {
			err = f.add(data)
		}
		if err != nil {
			return err
		}
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), f.sheet(c.price, c.budget))
	return err
}

// knownQuota returns the declared limits, and those that the store has learned
// for the account of a row's call. It declares nothing to the store.
func (c *runCommand) knownQuota(ctx context.Context, asker *ask.Asker, data []byte) (sluice.Snapshot, []demand, error) {
	call, err := asker.Inspect(data)
	if err != nil {
		return sluice.Snapshot{}, nil, err
	}
	if c.provider == demoName {
		c.quota.store = memoryStore
	}
	store, closeStore, err := c.quota.store.open()
	if err != nil {
		return sluice.Snapshot{}, nil, err
	}
	defer closeStore() //nolint:errcheck // nothing was spent
	limiter, err := sluice.New(sluice.Config{Store: store, Account: call.Account.Name(c.quota.account), Adaptive: true, Logger: slog.Default()})
	if err != nil {
		return sluice.Snapshot{}, nil, err
	}
	defer limiter.Close()
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	if err := limiter.Sync(ctx); err != nil {
		return sluice.Snapshot{}, nil, fmt.Errorf("cannot read the store: %w", err)
	}
	quota := limiter.Snapshot()
	var demands []demand
	for _, limit := range c.quota.limits {
		if !slices.ContainsFunc(quota.Limits, func(l sluice.LimitStatus) bool { return l.Source == sluice.Declared && l.Limit == limit }) {
			quota.Limits = append(quota.Limits, sluice.LimitStatus{Limit: limit, Remaining: cmp.Or(limit.Burst, limit.N)})
		}
	}
	for _, l := range ownLimits(quota.Limits, c.quota.limits) {
		if l.Limit.Unit != sluice.InFlight {
			demands = append(demands, demand{LimitStatus: l})
		}
	}
	return quota, demands, nil
}

// A forecast adds up the calls that a run would make.
type forecast struct {
	asker   *ask.Asker
	status  batch.Status
	quota   sluice.Snapshot
	demands []demand

	calls    int
	first    sluice.Usage // the most that the first call can use
	expected sluice.Usage
	capped   int // output tokens if every answer reached its cap
}

// A demand is what the calls would take from one limit.
type demand struct {
	sluice.LimitStatus
	total int
}

func (f *forecast) add(data []byte) error {
	call, err := f.asker.Inspect(data)
	if err != nil {
		return err
	}
	usage := sluice.Usage{Input: call.Input, Output: call.Output}
	if f.learned() {
		usage.Output = min(f.status.OutputTokens/f.status.Answers, cmp.Or(call.Output, math.MaxInt))
	}
	f.calls++
	f.expected.Input += usage.Input
	f.expected.Output += usage.Output
	f.capped += max(call.Output, usage.Output)
	charging := call.Provider.Charging
	for _, model := range f.quota.Models {
		if model.Name == call.Model {
			charging = model.Charging
		}
	}
	for i := range f.demands {
		if d := &f.demands[i]; d.Limit.Model == "" || d.Limit.Model == call.Model {
			d.total += charge(d.Limit.Unit, charging, usage, call.Output)
		}
	}
	return nil
}

// learned reports whether earlier runs show how long an answer is.
func (f *forecast) learned() bool { return f.status.Answers > 0 && f.status.OutputTokens > 0 }

// time returns how long the limit takes to let the demand through.
func (d demand) time() time.Duration {
	periods := float64(max(0, d.total-d.Remaining)) / float64(d.Limit.N)
	if d.Limit.Burst == 0 {
		periods = math.Ceil(periods) // a window gives nothing back until it has passed
	}
	return seconds(periods * d.Limit.Per.Seconds())
}

func (f *forecast) sheet(price batch.Price, budget float64) string {
	var out sheet
	out.addRows(f.status)
	out.add("calls", "%s to make; none was sent", number(f.calls))
	if f.calls == 0 {
		return out.String()
	}
	if f.learned() {
		out.add("tokens", "about %s input and %s output, going by the answers so far", number(f.expected.Input), number(f.expected.Output))
	} else {
		out.add("tokens", "about %s input and up to %s output; --sample 20 would show the real length of answers", number(f.expected.Input), number(f.capped))
	}
	demands := slices.DeleteFunc(f.demands, func(d demand) bool { return d.total == 0 })
	slices.SortStableFunc(demands, func(a, b demand) int { return cmp.Compare(b.time(), a.time()) })
	for _, d := range demands {
		out.add("limit", "%s (%s): %s needed, which takes %s", limitText(d.Limit), sourcePhrases[d.Source], number(d.total), roughly(d.time()))
	}
	switch {
	case len(demands) == 0:
		out.add("time", "unknown, as no rate limit is known; give --limit, or learn them with --sample 20")
	case demands[0].time() == 0:
		out.add("time", "no known limit would hold the job back")
	default:
		out.add("time", "about %s, bound by %s", roughly(demands[0].time()), limitText(demands[0].Limit))
	}
	most := price.Of(sluice.Usage{Input: f.expected.Input, Output: f.capped})
	switch {
	case price == batch.Price{}:
		out.add("cost", "give --price-in and --price-out, the prices of a million tokens")
	case f.learned():
		out.add("cost", "about %s, or %s if every answer reached its cap", money(price.Of(f.expected)), money(most))
	default:
		out.add("cost", "about %s if every answer reached its cap", money(most))
	}
	if budget > 0 {
		spent := f.status.Spent(price)
		out.add("budget", "%s, of which %s is spent", money(budget), money(spent))
		if next := price.Of(f.first); spent+next > budget {
			out.add("budget", "too little for the next call, which could cost %s", money(next))
		}
	}
	return out.String()
}
