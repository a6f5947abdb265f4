package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job"
)

func newCancelCommand() *cobra.Command {
	var forget bool
	flags := givenFlags{}
	cmd := &cobra.Command{
		Use:   "cancel JOB",
		Short: "End a job's remote batches, and keep what they had finished",
		Long: `Cancel ends the batches that 'sluice run --batch-api' left at the provider, which
can take ten minutes. It saves the answers that they had finished, and deletes
their files. The other rows stay pending.

` + jobHelp,
		Example: `  sluice cancel reviews.db`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if forget {
				err = forgetBatches(cmd.Context(), args[0])
			} else {
				err = cancelBatches(cmd.Context(), args[0], flags)
			}
			if e, is := errors.AsType[*job.Error](err); is && errors.Is(err, batch.ErrRunning) {
				e.Remedy = "stop it with Ctrl-C first, which leaves its batches as they are"
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&forget, "forget", false,
		"drop batches that can no longer be reached, without telling the provider; their rows may be billed twice")
	flags.register(cmd, func(s job.Setting) bool { return s.IsSecret || s.Name == "max-wait" })
	return cmd
}

func cancelBatches(ctx context.Context, name string, flags givenFlags) error {
	summary, err := runJob(ctx, func(ctx context.Context, opts job.Options) (*job.Summary, error) {
		return job.Cancel(ctx, name, flags.apply, opts)
	})
	if summary == nil && err == nil {
		notef("the job has no batch out")
	}
	return err
}

func forgetBatches(ctx context.Context, name string) error {
	n, err := job.Forget(ctx, name)
	if err == nil {
		notef("forgot %s", count(n, "batch"))
	}
	return err
}
