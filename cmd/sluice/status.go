package main

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/batch"
)

func newStatusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status JOB",
		Short: "Show how far a job is, also while it runs",
		Long:  "Status counts a job's rows, and what all its runs have sent and spent.\n\n" + jobHelp,
		Example: `  sluice status reviews.db
  sluice status results.jsonl --json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return viewJob(args[0], func(v viewedJob) error {
				if asJSON {
					encoder := json.NewEncoder(cmd.OutOrStdout())
					encoder.SetIndent("", "  ")
					return encoder.Encode(v.status)
				}
				return printStatus(cmd.OutOrStdout(), v)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON object")
	return cmd
}

func printStatus(w io.Writer, v viewedJob) error {
	var out sheet
	switch {
	case v.status.Running:
		out.add("job", "%s is running, with %s in flight", v.path, count(v.status.InFlight, "call"))
	case v.status.Pending > 0 || v.status.Revision == 0:
		out.add("job", "%s is stopped; the command that started it continues it", v.path)
	default:
		out.add("job", "%s is finished", v.path)
	}
	out.add("input", "%s", v.Source)
	if v.Model != "" {
		out.add("model", "%s", v.Model)
	}
	out.addRows(v.status)
	out.add("calls", "%s sent", number(v.status.Sent))
	out.addAbandoned(v.status)
	out.addTokens(v.status.Tally)
	if price := v.price(); price != (batch.Price{}) {
		out.add("cost", "%s in all runs", money(v.status.Spent(price)))
	} else if v.status.Cost > 0 {
		out.add("cost", "%s in the runs that had prices", money(v.status.Cost))
	}
	_, err := fmt.Fprint(w, out.String())
	return err
}
