package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/job"
)

func newScoreCommand() *cobra.Command {
	var opts job.ScoreOptions
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "score JOB [JOB]",
		Short: "Judge a job's answers against a column, or against another job's",
		Long: `Score gives the accuracy of a job's answers against a column of its input, or the
agreement between two jobs on the rows that both have answered. It shows a 95%
interval, the commonest confusions and each job's cost, and makes no call.

` + jobHelp,
		Example: `  sluice score reviews.db --field sentiment --truth label
  sluice score a.db b.db --field sentiment --truth label --json`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && opts.Truth == "" {
				return usagef("give --truth COLUMN, or a second job to compare with")
			}
			score, err := scoreJobs(args, opts)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), score)
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), printable(scoreSheet(score)))
			return err
		},
	}
	cmd.Flags().StringVar(&opts.Field, "field", "", "`name` of the field to judge (default: the only one, or output)")
	cmd.Flags().StringVar(&opts.Truth, "truth", "", "the `column` of the input that has the right answers")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON object")
	return cmd
}

func scoreJobs(names []string, opts job.ScoreOptions) (*job.Score, error) {
	first, err := job.Open(names[0])
	if err != nil {
		return nil, err
	}
	defer first.Close()
	if len(names) > 1 {
		opts.Other, err = job.Open(names[1])
		if err != nil {
			return nil, err
		}
		defer opts.Other.Close()
	}
	return first.Score(opts)
}

func scoreSheet(s *job.Score) string {
	var blocks []string
	for _, j := range s.Jobs {
		var out sheet
		out.add("job", "%s, with %s answered and %s failed", j.Path, count(j.Answered, "row"), number(j.Failed))
		cost := "not known without prices"
		if j.Priced {
			cost = money(j.Cost)
		}
		out.add("cost", "%s, for %s tokens in and %s out", cost, number(j.InputTokens), number(j.OutputTokens))
		if j.Accuracy != nil {
			out.addMatches("accuracy", j.Accuracy, "%.40q answered as %.40q")
		}
		blocks = append(blocks, out.String())
	}

	var out sheet
	if s.Agreement != nil {
		out.addMatches("agreement", s.Agreement, "%.40q in the first, %.40q in the second")
	}
	if d := s.Difference; d != nil {
		verdict := "these rows do not show which is better"
		if d.Low > 0 {
			verdict = s.Jobs[1].Path + " is better"
		} else if d.High < 0 {
			verdict = s.Jobs[0].Path + " is better"
		}
		out.add("second", "%+.1f points (95%%: %+.1f to %+.1f); %s", 100*d.Value, 100*d.Low, 100*d.High, verdict)
	}
	if s.NoTruth > 0 {
		out.add("left out", "%s with nothing in %q", count(s.NoTruth, "row"), s.Truth)
	}
	if rest := out.String(); rest != "" {
		blocks = append(blocks, rest)
	}
	return strings.Join(blocks, "\n")
}

// addMatches adds a share with its interval, and the confusions, whose two labels go into format.
func (s *sheet) addMatches(label string, m *job.Matches, format string) {
	s.add(label, "%.1f%% (95%%: %.1f%% to %.1f%%), %s of %s",
		100*m.Value, 100*m.Low, 100*m.High, number(m.Matches), count(m.Rows, "row"))
	label = "confused"
	for _, c := range m.Confusions {
		s.add(label, "%s: %s", count(c.Rows, "row"), fmt.Sprintf(format, c.Expected, c.Got))
		label = ""
	}
}
