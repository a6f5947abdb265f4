package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/job"
)

func newRetryCommand() *cobra.Command {
	var cause string
	var all bool
	flags := givenFlags{}
	cmd := &cobra.Command{
		Use:   "retry JOB",
		Short: "Try a job's failed rows again",
		Long: `Retry gives a job's failed rows a new set of attempts, and updates the results.
It leaves pending rows to 'sluice run'.

It uses the flags of the job's last run, except those given here. Flags that may
hold a secret were not recorded, and it asks for them.

` + jobHelp,
		Example: `  sluice retry reviews.db
  sluice retry reviews.db --cause too-long --target gemini/gemini-2.5-flash
  sluice retry reviews.db --cause packed`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if all {
				cause = job.EveryRow
			}
			summary, err := runJob(cmd.Context(), func(ctx context.Context, opts job.Options) (*job.Summary, error) {
				return job.Retry(ctx, args[0], cause, flags.apply, opts)
			})
			switch {
			case summary != nil || err != nil:
			case cause == job.CauseOutdated:
				notef("the journal has no answer from earlier settings")
			case cause == job.CausePacked || all:
				notef("no row needs asking again")
			default:
				notef("no row has failed")
			}
			return conclude(summary, err)
		},
	}
	cmd.Flags().StringVar(&cause, "cause", "",
		"retry only the rows that failed for this `cause`; packed asks the rows of packs again, alone, "+
			"and outdated those whose answers are from earlier settings")
	cmd.Flags().BoolVar(&all, "all", false, "ask every row again, also those that have an answer")
	cmd.MarkFlagsMutuallyExclusive("cause", "all")
	flags.register(cmd, func(s job.Setting) bool { return !s.IsFixed || s.IsSecret })
	return cmd
}
