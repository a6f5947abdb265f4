package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice"
)

// storePatience bounds each request to the store, which would otherwise be waited for.
const storePatience = 5 * time.Second

type quotaCommand struct {
	store         storeFlag
	asJSON, reset bool
}

func newQuotaCommand() *cobra.Command {
	var c quotaCommand
	cmd := &cobra.Command{
		Use:   "quota [ACCOUNT]...",
		Short: "Show the limits, what is left of them and the pauses in a store",
		Long: `Quota shows each account and model in a store: the limits and how they are
known, what is left of them, and any pause. An account is a provider's host and
a hash of the key. Naming the start of one, such as its host, leaves out the rest.`,
		Example: `  sluice quota
  sluice quota --store redis://cache:6379 --json

  # After a change of plan, forget the limits and pauses that were learned
  sluice quota --reset api.groq.com`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flagsFromEnv(cmd, "store"); err != nil {
				return err
			}
			return c.run(cmd.Context(), cmd.OutOrStdout(), args)
		},
	}
	c.store.register(cmd)
	cmd.Flags().BoolVar(&c.asJSON, "json", false, "print a JSON array with one object for each account")
	cmd.Flags().BoolVar(&c.reset, "reset", false, "first forget learned limits and pauses; spend against declared limits stays")
	return cmd
}

func (c *quotaCommand) run(ctx context.Context, out io.Writer, prefixes []string) error {
	if c.store == memoryStore {
		return usagef("a memory store is private to its process; a proxy shows its own on its status page")
	}
	store, closeStore, err := c.store.open()
	if err != nil {
		return err
	}
	defer closeStore() //nolint:errcheck // every write has been confirmed by then
	accounts, err := findAccounts(ctx, store, prefixes)
	if err != nil {
		return err
	}
	snapshots := make([]sluice.Snapshot, len(accounts))
	for i, account := range accounts {
		if snapshots[i], err = c.visit(ctx, store, account); err != nil {
			return fmt.Errorf("account %s: %w", account, err)
		}
		if c.reset {
			notef("forgot what was learned about %s", account)
		}
	}
	if c.asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(snapshots)
	}
	if len(snapshots) == 0 {
		notef("the store holds no accounts; one appears with its first call")
	}
	return printQuotas(out, snapshots)
}

func findAccounts(ctx context.Context, store sluice.Store, prefixes []string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	all, err := store.Accounts(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot read the store: %w", err)
	}
	if len(prefixes) == 0 {
		return all, nil
	}
	var accounts []string
	for _, prefix := range prefixes {
		found := slices.DeleteFunc(slices.Clone(all), func(account string) bool { return !strings.HasPrefix(account, prefix) })
		if len(found) == 0 {
			return nil, withHint(usagef("no account starts with %q", prefix), "'sluice quota' lists them")
		}
		accounts = append(accounts, found...)
	}
	slices.Sort(accounts)
	return slices.Compact(accounts), nil
}

// visit reads an account, after resetting it if that was asked for.
func (c *quotaCommand) visit(ctx context.Context, store sluice.Store, account string) (sluice.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	limiter, err := sluice.New(sluice.Config{Store: store, Account: account, Adaptive: true, Logger: slog.Default()})
	if err != nil {
		return sluice.Snapshot{}, err
	}
	defer limiter.Close()
	update := limiter.Sync
	if c.reset {
		update = limiter.Forget
	}
	if err := update(ctx); err != nil {
		return sluice.Snapshot{}, err
	}
	return limiter.Snapshot(), nil
}

func printQuotas(out io.Writer, snapshots []sluice.Snapshot) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, s := range snapshots {
		if i > 0 {
			fmt.Fprintln(table)
		}
		fmt.Fprintf(table, "%s: %d in flight\n", oneLine(s.Account), s.InFlight)
		if len(s.Limits) == 0 {
			fmt.Fprintln(table, "  no limit is known")
		} else {
			fmt.Fprintln(table, "  MODEL\tLIMIT\tSOURCE\tLEFT")
		}
		for _, l := range s.Limits {
			model := cmp.Or(l.Limit.Model, "(all)")
			l.Limit.Model = ""
			fmt.Fprintf(table, "  %s\t%s\t%v\t%s\n", oneLine(model), limitText(l.Limit), l.Source, number(l.Remaining))
		}
		for _, m := range s.Models {
			if m.Hold.Cause != sluice.NotHeld {
				m.Hold.Limit.Model = ""
				fmt.Fprintf(table, "  %s: %v\n", oneLine(cmp.Or(m.Name, "(no model)")), m.Hold)
			}
		}
	}
	return table.Flush()
}
