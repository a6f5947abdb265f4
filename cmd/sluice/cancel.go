package main

import (
	"context"
	"errors"
	"fmt"
	"time"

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
		notef("forgot %s", batchCount(n))
	}
	return err
}

func batchCount(n int) string {
	if n == 1 {
		return "1 batch"
	}
	return number(n) + " batches"
}

// addBatches lists the batches that are out.
func (s *sheet) addBatches(batches []job.BatchStatus, priced bool) {
	for _, b := range batches {
		text := fmt.Sprintf("%s: %s with %s, submitted %s ago", b.ID, b.State, count(b.Rows, "row"),
			roughly(time.Since(b.Submitted)))
		if b.ID == "" {
			text = "not confirmed yet" + text
		}
		if b.Done > 0 {
			text += fmt.Sprintf("; %s of %s done", number(b.Done), count(b.Requests, "request"))
		}
		if priced {
			text += "; costs at most " + money(b.MaxCost)
		}
		s.add("batch", "%s", text)
	}
}

// batchesText says what a run waits for.
func batchesText(batches []job.BatchStatus) string {
	var rows, requests, done int
	for _, b := range batches {
		rows += b.Rows
		requests += b.Requests
		done += b.Done
	}
	text := fmt.Sprintf("waiting for %s with %s", batchCount(len(batches)), count(rows, "row"))
	if done > 0 {
		text += fmt.Sprintf(", %d%% done", 100*done/requests)
	}
	return text + "; Ctrl-C leaves batches running"
}
