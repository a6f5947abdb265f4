package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/batch"
)

const (
	failedExamples = 5
	replyExcerpt   = 600 // bytes
)

type failedCommand struct {
	cause       string
	all, asJSON bool
}

func newFailedCommand() *cobra.Command {
	var c failedCommand
	cmd := &cobra.Command{
		Use:   "failed JOB",
		Short: "Show a job's failed rows, grouped by cause",
		Long:  "Failed shows the rows in a job's dead-letter queue: for each its line in the\ninput, what went wrong and the reply as it came.\n\n" + jobHelp,
		Example: `  sluice failed reviews.db
  sluice failed reviews.db --cause cut-off --all
  sluice failed reviews.db --json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return viewJob(args[0], func(v viewedJob) error { return c.print(cmd.OutOrStdout(), v) })
		},
	}
	cmd.Flags().StringVar(&c.cause, "cause", "", "show only the rows that failed for this `cause`")
	cmd.Flags().BoolVar(&c.all, "all", false, "show every row and whole replies, not the first few")
	cmd.Flags().BoolVar(&c.asJSON, "json", false, "print every row as a line of JSON")
	return cmd
}

// chooseCauses returns all of a job's causes, or the one that --cause names.
func chooseCauses(status batch.Status, cause string) ([]string, error) {
	causes := causesByCount(status.Causes)
	switch {
	case cause == "" || len(causes) == 0:
		return causes, nil
	case status.Causes[cause] == 0:
		return nil, withHint(usagef("no row failed for the cause %q", cause), "the causes are %s", strings.Join(causes, ", "))
	}
	return []string{cause}, nil
}

func (c *failedCommand) print(w io.Writer, v viewedJob) error {
	causes, err := chooseCauses(v.status, c.cause)
	if err != nil {
		return err
	}
	if len(causes) == 0 {
		notef("no row has failed")
	}
	out := bufio.NewWriter(w)
	for _, cause := range causes {
		if !c.asJSON {
			fmt.Fprintf(out, "%s: %s\n", printable(cause), count(v.status.Causes[cause], "row"))
		}
		shown := 0
		for r, err := range v.DeadLetters(cause) {
			if err != nil {
				return err
			}
			if shown++; shown > failedExamples && !c.all && !c.asJSON {
				fmt.Fprintf(out, "  and %s more; --all shows them\n", number(v.status.Causes[cause]-failedExamples))
				break
			}
			if err := c.printRow(out, r); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}

func (c *failedCommand) printRow(w io.Writer, r batch.Result) error {
	raw := string(r.Failure.Raw)
	if c.asJSON {
		return json.NewEncoder(w).Encode(struct {
			Line     int    `json:"line"`
			Cause    string `json:"cause"`
			Message  string `json:"message"`
			Attempts int    `json:"attempts"`
			Reply    string `json:"reply"`
		}{r.Line, r.Failure.Cause, r.Failure.Message, r.Attempts, raw})
	}
	if raw = oneLine(raw); len(raw) > replyExcerpt && !c.all {
		raw = strings.ToValidUTF8(raw[:replyExcerpt], "") + "…"
	}
	_, err := fmt.Fprintf(w, "  line %d, after %s: %s\n", r.Line, count(r.Attempts, "attempt"), oneLine(r.Failure.Message))
	if err == nil && raw != "" {
		_, err = fmt.Fprintf(w, "    reply: %s\n", raw)
	}
	return err
}

func oneLine(text string) string { return printable(strings.Join(strings.Fields(text), " ")) }
