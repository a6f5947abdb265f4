package job_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/job"
)

// This program does all that the command would: it finds the limits, the cap and the form of request, and if it
// is killed and started again, it buys only what is missing.
func ExampleRun() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	summary, err := job.Run(context.Background(), job.Spec{
		Input:    "../examples/reviews.csv",
		Provider: job.Demo,
		Prompt:   "Review: {{text}}",
		Fields:   []string{"sentiment:positive|neutral|negative"},
		Pack:     job.AutoPack,
		Out:      filepath.Join(dir, "labelled.csv"),
	}, job.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(summary.Job.Answered, "rows answered,", summary.Job.Failed, "failed")
	// Output: 59 rows answered, 0 failed
}

// Rows can come from memory, and results can be read back into a type of the program's own.
func ExampleRows() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	type review struct {
		ID   int    `json:"id"`
		Text string `json:"text"`
	}
	spec := job.Spec{
		Input: "-", Provider: job.Demo, Prompt: "Review: {{text}}", Fields: []string{"stars:integer"},
		Out: filepath.Join(dir, "reviews.db"),
	}
	rows := job.Rows([]review{{1, "Quick and quiet."}, {2, "It leaks."}})
	_, err = job.Run(context.Background(), spec, job.Options{Stdin: rows, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		fmt.Println(err)
		return
	}

	results, err := job.Open(spec.Out)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer results.Close()
	for result, err := range results.Results() {
		var row struct {
			review
			Stars *int `json:"stars"`
		}
		if err == nil {
			err = result.Decode(&row)
		}
		fmt.Println(row.ID, row.Text, row.Stars != nil, err)
	}
	// Output:
	// 1 Quick and quiet. true <nil>
	// 2 It leaks. true <nil>
}
