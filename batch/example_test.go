package batch_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
)

// This program can be killed and started again at any point: it then calls its
// function only for the rows that have no answer yet.
func Example() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	job, err := batch.Open(filepath.Join(dir, "words.db"))
	check(err)
	defer job.Close()

	check(job.Load(batch.Input{Rows: func(yield func(batch.Row, error) bool) {
		for i, word := range []string{"lock", "weir", "lock", "42"} {
			if !yield(batch.Row{Line: i + 1, Data: []byte(word)}, nil) {
				return
			}
		}
	}}))

	limiter, err := sluice.New(sluice.Config{Limits: []sluice.Limit{{N: 100, Per: time.Second}}})
	check(err)
	defer limiter.Close()
	progress, err := job.Run(context.Background(), func(ctx context.Context, call *batch.Call) (batch.Answer, error) {
		if err := limiter.Wait(ctx, sluice.Request{}); err != nil {
			return batch.Answer{}, err
		}
		word := string(call.Data)
		if strings.ContainsAny(word, "0123456789") {
			return batch.Answer{}, &batch.Failure{Cause: "not-a-word", Message: "it has digits", Permanent: true}
		}
		return batch.Answer{Output: strings.ToUpper(word)}, nil
	}, batch.Options{})
	check(err)

	for result, err := range job.Results() {
		check(err)
		if result.State == batch.Failed {
			fmt.Println(result.Line, result.Failure)
		} else {
			fmt.Println(result.Line, result.Output)
		}
	}
	fmt.Println(progress.Sent, "calls for", progress.Rows, "rows")
	// Output:
	// 1 LOCK
	// 2 WEIR
	// 3 LOCK
	// 4 not-a-word: it has digits
	// 3 calls for 4 rows
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
