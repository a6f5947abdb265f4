// Sluice sends calls to an LLM API as fast as the quota allows and no faster.
//
// Run "sluice help" for its commands.
package main

import (
	"context"
	"log/slog"
	"os"
	"runtime"

	"github.com/spf13/cobra"
)

const collectorHeadroom = 24 << 20

func main() {
	os.Exit(execute(context.Background(), os.Args[1:]))
}

// execute runs one command line and returns its exit status.
func execute(ctx context.Context, args []string) int {
	// The live heap of a job or a proxy is a few megabytes, so the collector would take a sixth of a busy one's time.
	// It sizes its headroom by the live heap, and these bytes count towards that although they are never touched.
	ballast := make([]byte, collectorHeadroom)
	defer runtime.KeepAlive(ballast)

	var verbose, started bool
	root := &cobra.Command{
		Use:   "sluice",
		Short: "Send LLM API calls as fast as the quota allows and no faster",
		Long: `Sluice sends calls to an LLM API as fast as the quota allows and no faster.
It learns the limits from the provider and shares them between processes.`,
		Example: `  # Try it on a simulated provider; no key is needed
  sluice run reviews.csv --provider demo --prompt 'Classify: {{text}}'

  # Put an unchanged program behind the limiter
  sluice exec --upstream groq -- python app.py`,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			slog.SetDefault(newLogger(verbose))
			// Cobra checks these only after this hook.
			if err := cmd.ValidateRequiredFlags(); err != nil {
				return err
			}
			if err := cmd.ValidateFlagGroups(); err != nil {
				return err
			}
			started = true
			return nil
		},
	}
	root.PersistentFlags().BoolVarP(&verbose, "verbose", "v", false, "log details to standard error, with times")
	root.PersistentFlags().BoolVar(&stderr.asEvents, "events", false,
		"write progress, notes and errors to standard error as JSON Lines, for a program to read")
	root.AddCommand(newRunCommand(), newStatusCommand(), newFailedCommand(), newRetryCommand(), newCancelCommand(),
		newExportCommand(), newScoreCommand(), newServeCommand(), newExecCommand(), newQuotaCommand(), newPipeCommand(),
		newVersionCommand())
	root.SetFlagErrorFunc(flagError)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !started {
		err = withHint(usageError(err), "see '%s --help'", cmd.CommandPath())
	}
	return report(err)
}
