package main

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/stores"
)

// quotaFlags are the flags of the commands that run a proxy.
type quotaFlags struct {
	limits  limitsFlag
	store   storeFlag
	account string
	maxWait time.Duration
}

// register adds the flags to cmd. maxWait is the command's default for --max-wait.
func (q *quotaFlags) register(cmd *cobra.Command, maxWait time.Duration) {
	flags := cmd.Flags()
	flags.Var(&q.limits, "limit",
		"a limit to obey besides those learned, such as 10/s, '250k tokens/m' or '16 concurrent' (repeatable)")
	q.store.register(cmd)
	flags.StringVar(&q.account, "account", "", "count all API keys for a provider as one account of this `name`")
	flags.DurationVar(&q.maxWait, "max-wait", maxWait, "longest single pause or outage to sit out")
}

// limitsFlag collects the values of a repeated --limit.
type limitsFlag []sluice.Limit

func (f *limitsFlag) Set(text string) error {
	limit, err := sluice.ParseLimit(text)
	if err == nil {
		*f = append(*f, limit)
	}
	return err
}

func (f *limitsFlag) String() string { return strings.Join(f.GetSlice(), ", ") }

// GetSlice returns the values one by one, as pflag's own lists do.
func (f *limitsFlag) GetSlice() []string {
	texts := make([]string, len(*f))
	for i, limit := range *f {
		texts[i] = limit.String()
	}
	return texts
}

func (*limitsFlag) Type() string { return "limit" }

// storeFlag is the value of --store.
type storeFlag string

const memoryStore storeFlag = stores.Memory

func (f *storeFlag) register(cmd *cobra.Command) {
	cmd.Flags().StringVar((*string)(f), "store", "",
		"the `store` that shares the quota: memory, or a redis:// URL (default: files that this user's processes "+
			"share, in $XDG_STATE_HOME/sluice or ~/.local/state/sluice)")
}

// open returns the store, which is nil for memory, and the function that closes it.
func (f storeFlag) open() (store sluice.Store, done func() error, err error) {
	store, done, err = stores.Open(string(f), slog.Default())
	switch {
	case errors.Is(err, stores.ErrName):
		err = usagef("--store: %w", err)
	case err != nil:
		err = withHint(fmt.Errorf("cannot open the shared quota: %w", err), "--store memory runs without sharing it")
	}
	return store, done, err
}
