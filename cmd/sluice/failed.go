package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/job"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/batch"
)

const (
	failedExamples = 5
	replyExcerpt   = 600 // bytes
)

type resultList = iter.Seq2[job.Result, error]

type failedCommand struct {
	cause       string
	all, asJSON bool
}

func newFailedCommand() *cobra.Command {
	var c failedCommand
	cmd := &cobra.Command{
		Use:   "failed JOB",
		Short: "Show a job's failed rows, grouped by cause",
		Long: `Failed shows a job's failed rows, and the pending rows whose last attempt
failed: for each its line in the input, what went wrong and the reply as it
came.

` + jobHelp,
		Example: `  sluice failed reviews.db
  sluice failed reviews.db --cause cut-off --all
  sluice failed reviews.db --json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return viewJob(args[0], func(j *job.Job, status job.Status) error {
				return c.print(cmd.OutOrStdout(), j, status)
			})
		},
	}
	cmd.Flags().StringVar(&c.cause, "cause", "", "show only the rows that failed for this `cause`")
	cmd.Flags().BoolVar(&c.all, "all", false, "show every row and whole replies, not the first few")
	cmd.Flags().BoolVar(&c.asJSON, "json", false, "print every row as a line of JSON")
	return cmd
}

func (c *failedCommand) print(w io.Writer, j *job.Job, status job.Status) error {
	all := maps.Clone(status.Causes)
	for cause, rows := range status.RetryCauses {
		all[cause] += rows
	}
	causes := commonestFirst(all)
	if c.cause != "" && len(causes) > 0 {
		if all[c.cause] == 0 {
			return withHint(usagef("no row failed for the cause %q", c.cause), "the causes are %s", strings.Join(causes, ", "))
		}
		causes = []string{c.cause}
	}
	if len(causes) == 0 {
		notef("no row has failed")
	}
	out := bufio.NewWriter(w)
	for _, cause := range causes {
		if err := c.printGroup(out, cause, "", status.Causes[cause], j.DeadLetters(cause)); err != nil {
			return err
		}
		const pending = ", still pending"
		if err := c.printGroup(out, cause, pending, status.RetryCauses[cause], j.Retries(cause)); err != nil {
			return err
		}
	}
	return out.Flush()
}

func (c *failedCommand) printGroup(w io.Writer, cause, remark string, n int, rows resultList) error {
	if n > 0 && !c.asJSON {
		fmt.Fprintf(w, "%s: %s%s\n", printable(cause), count(n, "row"), remark)
	}
	shown := 0
	for r, err := range rows {
		if err != nil {
			return err
		}
		if shown == failedExamples && !c.all && !c.asJSON {
			fmt.Fprintf(w, "  and %s more; --all shows them\n", number(n-failedExamples))
			break
		}
		shown++
		if err := c.printRow(w, r); err != nil {
			return err
		}
	}
	return nil
}

func (c *failedCommand) printRow(w io.Writer, r job.Result) error {
	raw := string(r.Failure.Raw)
	if c.asJSON {
		return json.NewEncoder(w).Encode(struct {
			Line     int         `json:"line"`
			File     string      `json:"file,omitzero"`
			Cause    string      `json:"cause"`
			Message  string      `json:"message"`
			Attempts int         `json:"attempts"`
			Reply    string      `json:"reply"`
			Status   batch.State `json:"status"`
		}{r.Line, r.File(), r.Failure.Cause, r.Failure.Message, r.Attempts, raw, r.State})
	}
	raw = oneLine(raw)
	if len(raw) > replyExcerpt && !c.all {
		raw = strings.ToValidUTF8(raw[:replyExcerpt], "") + "…"
	}
	after := ""
	if r.Attempts > 0 {
		after = ", after " + count(r.Attempts, "attempt")
	}
	place := cmp.Or(oneLine(r.File()), fmt.Sprint("line ", r.Line))
	_, err := fmt.Fprintf(w, "  %s%s: %s\n", place, after, oneLine(r.Failure.Message))
	if err == nil && raw != "" {
		_, err = fmt.Fprintf(w, "    reply: %s\n", raw)
	}
	return err
}

func oneLine(text string) string { return printable(strings.Join(strings.Fields(text), " ")) }

// commonestFirst returns the causes in counts.
func commonestFirst(counts map[string]int) []string {
	causes := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(causes, func(a, b string) int { return counts[b] - counts[a] })
	return causes
}
