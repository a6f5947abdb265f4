package main

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/results"
)

type retryCommand struct {
	jobFlags
	cause string
}

func newRetryCommand() *cobra.Command {
	var c retryCommand
	cmd := &cobra.Command{
		Use:   "retry JOB",
		Short: "Try a job's failed rows again",
		Long: `Retry gives the rows in a job's dead-letter queue a new set of attempts, and
updates the results. It leaves pending rows to 'sluice run'.

It uses the flags of the job's last run, except those given here. Flags that may
hold a secret were not recorded, and it asks for them.

` + jobHelp,
		Example: `  sluice retry reviews.db
  sluice retry reviews.db --cause cut-off --max-tokens 4096`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&c.cause, "cause", "", "retry only the rows that failed for this `cause`")
	c.register(cmd)
	// These shape the answers, so they take only the values that the job has.
	for _, name := range append([]string{"prompt-file", "system-file"}, shapingFlags...) {
		flags.Lookup(name).Hidden = true
	}
	flags.Lookup("out").Usage = "the job's postgres:// `URL`, if it holds a user or a password"
	return cmd
}

func (c *retryCommand) run(cmd *cobra.Command, arg string) (err error) {
	path, err := findJob(arg)
	if err != nil {
		return err
	}
	job, err := openJob(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, job.Close()) }()
	status, d, err := describe(job)
	if err != nil {
		return err
	}
	causes, err := chooseCauses(status, c.cause)
	if err != nil {
		return err
	}
	if len(causes) == 0 {
		notef("no row has failed")
		return nil
	}
	if err := c.replay(cmd, d, path); err != nil {
		return err
	}
	s := sender{jobFlags: &c.jobFlags, job: job, signals: watchSignals(cmd.Context())}
	defer s.signals.stop()
	if s.asker, err = c.asker(true); err != nil {
		return err
	}
	if s.asker.Settings() != d.Settings {
		return withHint(usagef("a retry cannot change what shapes the answers"), "use 'sluice run' with the new settings and --redo")
	}
	if s.dest, err = c.out.destination(d.Source); err != nil {
		return err
	}
	s.dest.journal = path
	defer s.dest.close()
	if err := s.dest.ready(s.signals.ctx, job, d.Layout); err != nil {
		return err
	}
	s.options = c.options(s.asker)
	s.options.OnlyRetry = true
	s.options.Retry = func(cause string) bool { return slices.Contains(causes, cause) }
	return s.send()
}

// replay fills the flags that were not given from the job's last run.
func (c *retryCommand) replay(cmd *cobra.Command, d description, journal string) error {
	if _, toServer := d.Flags["out"]; c.set.Changed("out") && (!toServer || !results.IsPostgres(c.out.dest)) {
		return withHint(usagef("a retry updates the job's own results"), "'sluice export' writes them elsewhere")
	} else if !toServer {
		c.out.dest = strings.TrimSuffix(journal, journalExt)
	}
	if missing := slices.DeleteFunc(d.withheld(), c.set.Changed); len(missing) > 0 {
		return usagef("give --%s again: what may hold a secret is not recorded", strings.Join(missing, " and --"))
	}
	for _, name := range slices.Sorted(maps.Keys(d.Flags)) {
		if c.set.Changed(name) {
			continue
		}
		for _, value := range d.Flags[name] {
			if err := c.set.Set(name, value); err != nil {
				return err
			}
		}
	}
	return flagsFromEnv(cmd, quotaFlagNames...)
}
