package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/job"
)

// jobHelp explains the argument of the commands that work on an existing job.
const jobHelp = `JOB is the job's job file or its journal. Unless --journal placed that, the
results file will do too, and so will the input file of a job that has the
default --out or writes to PostgreSQL.`

// viewJob runs f on the job that name stands for.
func viewJob(name string, f func(*job.Job, job.Status) error) error {
	j, err := job.Open(name)
	if err != nil {
		return err
	}
	defer j.Close()
	status, err := j.Status()
	if err != nil {
		return err
	}
	return f(j, status)
}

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
			return viewJob(args[0], func(j *job.Job, status job.Status) error {
				if asJSON {
					return printJSON(cmd.OutOrStdout(), status)
				}
				_, err := fmt.Fprint(cmd.OutOrStdout(), statusSheet(args[0], j.Path, status))
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON object")
	return cmd
}

func statusSheet(name, path string, s job.Status) string {
	var out sheet
	switch {
	case s.Running && len(s.Batches) > 0:
		out.add("job", "%s is running, and waits for %s", path, count(len(s.Batches), "batch"))
	case len(s.Batches) > 0:
		out.add("job", "%s has %s out at the provider; the command that started it collects the answers, and "+
			"'sluice cancel' stops the work", path, count(len(s.Batches), "batch"))
	case s.Running:
		out.add("job", "%s is running, with %s in flight", path, count(s.InFlight, "call"))
	case s.Pending+s.Marked > 0 || s.Loaded == 0:
		out.add("job", "%s is stopped; the command that started it continues it", path)
	default:
		out.add("job", "%s is finished", path)
	}
	if s.Wait != nil {
		out.add("waiting", "%s", waitText(s.Wait))
	}
	out.add("input", "%s", s.Input)
	if len(s.Models) > 0 {
		out.add("model", "%s", strings.Join(s.Models, ", "))
	}
	out.addRows(s.Status, name)
	out.addBatches(s.Batches, s.Priced)
	out.add("calls", "%s sent", number(s.Sent))
	out.addAbandoned(s.Status)
	out.addTokens(s.Tally)
	if s.Priced {
		out.add("cost", "%s in all runs", money(s.Spent))
	} else if s.Cost > 0 {
		out.add("cost", "%s in the runs that had prices", money(s.Cost))
	}
	return out.String()
}
