package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/job"
)

type runCommand struct {
	flags          givenFlags
	dryRun, asJSON bool
}

func newRunCommand() *cobra.Command {
	c := runCommand{flags: givenFlags{}}
	cmd := &cobra.Command{
		Use:   "run INPUT",
		Short: "Send each row of a file to an API and save the answers",
		Long: `Run fills a prompt from each row of INPUT, sends the calls as fast as the quota
allows, and saves every answer as it arrives. Whatever stops it, the same command
continues and buys no saved answer again.

INPUT is a CSV, TSV, JSON Lines, xlsx or Parquet file, a folder or a glob, a
database with --query, or - for standard input. It can also be a job file,
JOB.toml, whose keys are these flags' names and "input"; flags override it.

Exit status: 0 all rows answered or skipped; 1 an unexpected error; 2 wrong usage
or unreadable input; 3 finished, with failed rows; 4 stopped, with rows pending;
130 interrupted.`,
		Example: `  # Try it on a simulated provider; no key is needed
  sluice run reviews.csv --provider demo --prompt 'Classify: {{text}}'

  # A typed column, many rows to a call, and first a look at what it would take
  sluice run reviews.csv --provider groq --model openai/gpt-oss-20b --prompt 'Review: {{text}}' \
    --field 'sentiment:positive|neutral|negative' --pack auto --dry-run`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), cmd.OutOrStdout(), args[0]) },
	}
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "estimate the tokens, time and cost, and send nothing")
	cmd.Flags().BoolVar(&c.asJSON, "json", false, "print the summary or the estimate as JSON, on standard output")
	c.flags.register(cmd, func(job.Setting) bool { return true })
	return cmd
}

func (c *runCommand) run(ctx context.Context, out io.Writer, input string) (err error) {
	spec := job.Spec{Input: input}
	if job.IsFile(input) {
		if spec, err = job.ReadFile(input); err != nil {
			return err
		}
	}
	if err := c.flags.apply(&spec); err != nil {
		return err
	}
	if c.dryRun {
		return c.plan(ctx, out, spec)
	}
	if c.asJSON && spec.Out == standardStream {
		return usagef("--json and --out - cannot share standard output")
	}
	summary, err := runJob(ctx, func(ctx context.Context, opts job.Options) (*job.Summary, error) {
		return job.Run(ctx, spec, opts)
	})
	if summary != nil && c.asJSON {
		err = errors.Join(err, printJSON(out, summary))
	}
	if err == nil && summary.Job.Pending > 0 && spec.Sample > 0 {
		notef("the sample is done; without --sample the same command does the other %s", count(summary.Job.Pending, "row"))
	}
	return conclude(summary, err)
}

func (c *runCommand) plan(ctx context.Context, out io.Writer, spec job.Spec) error {
	prospect, err := job.Plan(ctx, spec, job.Options{})
	if err != nil {
		return err
	}
	if c.asJSON {
		return printJSON(out, prospect)
	}
	_, err = fmt.Fprint(out, forecastSheet(prospect, spec))
	return err
}

// runJob runs a job with a display and the signals that stop it, and prints its summary.
func runJob(ctx context.Context, run func(context.Context, job.Options) (*job.Summary, error)) (*job.Summary, error) {
	signals := watchSignals(ctx)
	defer signals.stop()
	var shown progressReporter
	summary, err := run(signals.ctx, job.Options{Drain: signals.drain, Progress: func(p job.Progress) {
		signals.sending.Store(true)
		shown.show(p)
	}})
	shown.close()
	switch {
	case summary == nil:
	case stderr.asEvents:
		stderr.emit(event{Summary: &summaryEvent{summary, stderr.spellSheet(summarySheet(summary))}})
	default:
		fmt.Fprint(stderr, summarySheet(summary))
	}
	return summary, err
}

// conclude gives the exit status of a run, and says what to do next.
func conclude(summary *job.Summary, err error) error {
	if err != nil || summary == nil || summary.Job.Failed <= summary.EarlierFailed {
		return err
	}
	name := shellWord(summary.Name)
	retry := []string{"sluice retry", name}
	for _, flag := range summary.Withheld {
		retry = append(retry, "--"+flag, "...")
	}
	hint := fmt.Sprintf("'sluice failed %s' shows why, and '%s' tries again", name, strings.Join(retry, " "))
	if summary.Remedy != "" {
		hint += "; " + stderr.spell(summary.Remedy)
	}
	return withHint(&exitError{exitFailedRows, fmt.Errorf("%s failed", count(summary.Job.Failed, "row"))}, "%s", hint)
}
