package main

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/internal/ask"
	"github.com/sluice/sluice/internal/results"
)

type runCommand struct {
	jobFlags
	input                   inputFlags
	sample                  int
	redo, dryRun, keepGoing bool
}

func newRunCommand() *cobra.Command {
	var c runCommand
	cmd := &cobra.Command{
		Use:   "run INPUT",
		Short: "Send each row of a file to an API and save the answers",
		Long: `Run fills a prompt from each row of INPUT, sends the calls as fast as the quota
allows, and saves every answer as it arrives. Whatever stops it, the same command
continues and buys no saved answer again.

INPUT is a CSV, TSV, JSON Lines or xlsx file, or - for standard input. With no
prompt it must be a file of ready-made requests in the OpenAI Batch format.

Exit status: 0 all rows answered or skipped; 1 an unexpected error; 2 wrong usage
or unreadable input; 3 finished, with failed rows; 4 stopped, with rows pending;
130 interrupted.`,
		Example: `  # Try it on a simulated provider; no key is needed
  sluice run reviews.csv --provider demo --prompt 'Classify: {{text}}'

  # Typed columns in PostgreSQL, for at most 5 dollars
  sluice run reviews.xlsx --provider groq --model openai/gpt-oss-20b \
    --prompt 'Review: {{text}}' --field 'sentiment:positive|neutral|negative' \
    --price-in 0.05 --price-out 0.08 --budget 5 --out postgres://localhost/shop

  # Ready-made requests, and any other JSON API
  sluice run requests.jsonl --provider openai --out replies.jsonl
  sluice run words.csv --url https://api.example.com/translate --body '{"q": "{{word}}"}'`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flagsFromEnv(cmd, quotaFlagNames...); err != nil {
				return err
			}
			return c.run(cmd, args[0])
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	c.register(cmd)
	c.input.register(flags)
	flags.BoolVar(&c.dryRun, "dry-run", false, "estimate the tokens, time and cost, and send nothing")
	flags.IntVar(&c.sample, "sample", 0, "run only the first `N` rows; their answers count towards the full run")
	flags.BoolVar(&c.redo, "redo", false, "go ahead although new settings or another input outdate answers")
	flags.BoolVar(&c.keepGoing, "keep-going", false, "go on even if row after row fails in the same way")
	return cmd
}

func (c *runCommand) run(cmd *cobra.Command, input string) (err error) {
	if cmd.Flags().Changed("sample") && c.sample < 1 {
		return usagef("--sample must be at least 1")
	}
	asker, err := c.asker(!c.dryRun)
	if err != nil {
		return err
	}
	dest, err := c.out.destination(input)
	if err != nil {
		return err
	}
	if c.dryRun {
		return c.estimate(cmd, input, dest, asker)
	}
	signals := watchSignals(cmd.Context())
	defer signals.stop()
	if err := dest.connect(signals.ctx); err != nil {
		return err
	}
	defer dest.close()

	_, statErr := os.Lstat(dest.journal)
	job, err := openJob(dest.journal)
	if err != nil {
		return err
	}
	s := sender{jobFlags: &c.jobFlags, job: job, asker: asker, dest: dest, signals: signals}
	if err = c.prepare(signals.ctx, &s, input); err != nil && errors.Is(statErr, fs.ErrNotExist) {
		// A job that never began leaves nothing behind.
		defer os.Remove(dest.journal)
	}
	defer func() { err = errors.Join(err, job.Close()) }()
	if err != nil {
		return err
	}
	return s.send()
}

// prepare loads the input and readies the destination. It sends nothing.
func (c *runCommand) prepare(ctx context.Context, s *sender, input string) error {
	if err := s.dest.check(s.job); err != nil {
		return err
	}
	layout, opts, err := c.load(s.job, input, s.dest, s.asker)
	if err != nil {
		return err
	}
	s.options = opts
	return s.dest.open(ctx, s.job, layout)
}

// load brings the job's rows up to date, and says which of them to run.
func (c *runCommand) load(job *batch.Job, input string, dest *destination, asker *ask.Asker) (layout results.Layout, opts batch.Options, err error) {
	_, before, err := describe(job)
	if err != nil {
		return layout, opts, err
	}
	now := c.description(input, asker)
	now.Input = before.Input // stands if the file has not changed
	now.Sheet = c.input.Sheet
	err = c.input.load(job, input, asker, dest.format.Format, &now, func(e *batch.OutdatedError) bool {
		if c.redo || now.harmless(before, e) {
			return true
		}
		if c.dryRun {
			notef("%s; a run needs --redo", now.loss(before, e))
		}
		return c.dryRun
	})
	if e, is := errors.AsType[*batch.OutdatedError](err); is {
		remedy := "give this input another --out, or add --redo to replace the results; the old answers are kept"
		if e.NewSettings {
			remedy = "add --redo to buy them again; the old answers are kept, so going back to the old settings is free"
		}
		err = withHint(usagef("%s; nothing was sent", now.loss(before, e)), "%s", remedy)
	}
	if err != nil {
		return layout, opts, err
	}
	status, err := job.Status()
	opts = c.options(asker)
	opts.Sample = c.sample
	if now.MaxTokens > before.MaxTokens {
		opts.Retry = func(cause string) bool { return cause == ask.CauseCutOff }
	}
	if c.keepGoing {
		opts.Stall = 0
	} else if status.Answered == 0 || status.Pending >= 5*trialRows {
		// In a job that has answers, a few failing rows say nothing about its settings.
		opts.Trial = trialRows
	}
	return now.Layout, opts, err
}

const trialRows = 10
