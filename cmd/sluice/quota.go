package main

import (
	"cmp"
	"context"
	"errors"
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
	// forUser is set if the limits are to be shown as this request's user finds them.
	forUser bool
	request sluice.Request
}

func newQuotaCommand() *cobra.Command {
	var c quotaCommand
	cmd := &cobra.Command{
		Use:   "quota [ACCOUNT]...",
		Short: "Show the limits, what is left of them and the pauses in a store",
		Long: `Quota shows each account and model in a store: the limits and how they are
known, what is left of them, any pause, and who is using them. An account is a
provider's host and a hash of the key. Naming the start of one, such as its
host, leaves out the rest.`,
		Example: `  sluice quota
  sluice quota --store redis://cache:6379 --json

  # What one user has left
  sluice quota --user alice --tier free

  # After a change of plan, forget the limits and pauses that were learned
  sluice quota --reset api.groq.com`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flagsFromEnv(cmd, "store"); err != nil {
				return err
			}
			c.forUser = cmd.Flags().Changed("user")
			if c.request.Tier != "" && !c.forUser {
				return usagef("--tier needs --user")
			}
			return c.run(cmd.Context(), cmd.OutOrStdout(), args)
		},
	}
	c.store.register(cmd)
	cmd.Flags().BoolVar(&c.asJSON, "json", false, "print a JSON array with one object for each account")
	cmd.Flags().BoolVar(&c.reset, "reset", false,
		"first forget learned limits and pauses; spend against declared limits stays")
	cmd.Flags().StringVar(&c.request.User, "user", "", "show what is left for the user with this `name`")
	cmd.Flags().StringVar(&c.request.Tier, "tier", "", "with --user, show only the tier with this `name`")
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
	snapshots := []sluice.Snapshot{}
	var unreadable error
	for _, account := range accounts {
		snapshot, err := c.visit(ctx, store, account)
		switch {
		case errors.Is(err, sluice.ErrNewerStore) && c.reset:
			err = deleteAccount(ctx, store, account)
		case errors.Is(err, sluice.ErrNewerStore):
			unreadable = withHint(fmt.Errorf("account %s: %w", account, err),
				"to go back to this release instead, 'sluice quota --reset %s' deletes the account and its spend", account)
			continue
		case err == nil:
			snapshots = append(snapshots, snapshot)
		}
		if err != nil {
			return fmt.Errorf("account %s: %w", account, err)
		}
	}
	if len(accounts) == 0 && !c.asJSON {
		notef("the store holds no accounts; one appears with its first call")
	}
	return cmp.Or(c.print(out, snapshots), unreadable)
}

// deleteAccount is the only way to reset an account whose format cannot be read.
func deleteAccount(ctx context.Context, store sluice.Store, account string) error {
	deleter, ok := store.(interface {
		Delete(ctx context.Context, account string) error
	})
	if !ok {
		return errors.ErrUnsupported
	}
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	if err := deleter.Delete(ctx, account); err != nil {
		return err
	}
	notef("deleted %s with its spend, because a newer Sluice wrote it", account)
	return nil
}

func findAccounts(ctx context.Context, store sluice.Store, prefixes []string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	all, err := store.Accounts(ctx)
	if errors.Is(err, sluice.ErrNewerStore) { // One such file must not hide the other accounts.
		notef("%v", err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the store: %w", err)
	}
	if len(prefixes) == 0 {
		return all, nil
	}
	var accounts []string
	for _, prefix := range prefixes {
		found := slices.DeleteFunc(slices.Clone(all), func(account string) bool {
			return !strings.HasPrefix(account, prefix)
		})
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
	// The limiter would log the failures that it also returns.
	quiet := slog.New(slog.DiscardHandler)
	limiter, err := sluice.New(sluice.Config{Store: store, Account: account, Adaptive: true, Logger: quiet})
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
	if c.reset {
		notef("forgot what was learned about %s", account)
	}
	snapshot := limiter.Snapshot()
	snapshot.Members = slices.DeleteFunc(snapshot.Members, func(m sluice.MemberStatus) bool { return m.Self })
	if c.forUser {
		snapshot.Limits, err = limiter.Remaining(ctx, c.request)
	}
	return snapshot, err
}

func (c *quotaCommand) print(out io.Writer, snapshots []sluice.Snapshot) error {
	if c.asJSON {
		return printJSON(out, snapshots)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, s := range snapshots {
		if i > 0 {
			fmt.Fprintln(table)
		}
		fmt.Fprintf(table, "%s: %d in flight\n", oneLine(s.Account), s.InFlight)
		printLimits(table, s.Limits)
		for _, m := range s.Models {
			if m.Hold.Cause != sluice.NotHeld {
				m.Hold.Limit.Model = ""
				fmt.Fprintf(table, "  %s: %v\n", oneLine(cmp.Or(m.Name, "(no model)")), m.Hold)
			}
		}
		for _, m := range s.Members {
			fmt.Fprintf(table, "  used by %s: %s, %s, %d in flight, %d waiting\n", oneLine(cmp.Or(m.Name, "a process")),
				count(m.Calls, "call"), count(m.Tokens, "token"), m.InFlight, m.Waiting)
		}
	}
	return table.Flush()
}

func printLimits(table io.Writer, limits []sluice.LimitStatus) {
	if len(limits) == 0 {
		fmt.Fprintln(table, "  no limit is known")
		return
	}
	fmt.Fprintln(table, "  MODEL\tLIMIT\tSOURCE\tLEFT")
	for _, l := range limits {
		model := cmp.Or(l.Limit.Model, "(all)")
		l.Limit.Model = ""
		left := number(l.Remaining)
		if l.Reset >= time.Second {
			left += fmt.Sprintf(", more in %v", l.Reset.Round(time.Second))
		}
		fmt.Fprintf(table, "  %s\t%s\t%v\t%s\n", oneLine(model), oneLine(limitText(l.Limit)), l.Source, left)
	}
}
