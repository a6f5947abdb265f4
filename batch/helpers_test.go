package batch_test

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"testing"

	"github.com/sluice/sluice/batch"
)

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func numbered(n int) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = fmt.Sprint("row ", i)
	}
	return texts
}

// input skips the rows that are empty.
func input(settings string, texts []string) batch.Input {
	return batch.Input{Settings: settings, Rows: func(yield func(batch.Row, error) bool) {
		for i, text := range texts {
			if !yield(batch.Row{Line: i + 2, Data: []byte(text), Request: []byte(settings + text), Skip: text == ""}, nil) {
				return
			}
		}
	}}
}

func newJob(t testing.TB, texts []string) (job *batch.Job, path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "job.db")
	job, err := batch.Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, job.Close()) })
	must(t, job.Load(input("", texts)))
	return job, path
}

func answerTo(data []byte) batch.Answer { return batch.Answer{Output: "answer to " + string(data)} }

func echo(_ context.Context, c *batch.Call) (batch.Answer, error) { return answerTo(c.Data), nil }

// A counter counts the calls for each row.
type counter struct {
	mu    sync.Mutex
	calls map[string]int
	total int
}

func (n *counter) wrap(f batch.Func) batch.Func {
	n.calls = map[string]int{}
	return func(ctx context.Context, c *batch.Call) (batch.Answer, error) {
		n.mu.Lock()
		n.calls[string(c.Data)]++
		n.total++
		n.mu.Unlock()
		return f(ctx, c)
	}
}

// audit checks that the results are the texts in order, each answer is its
// row's own, and the status agrees with them.
func audit(t fataler, job *batch.Job, texts []string) batch.Status {
	t.Helper()
	states := map[batch.State]int{}
	n, retrying := 0, 0
	for r, err := range job.Results() {
		must(t, err)
		if n >= len(texts) || r.Position != n+1 || r.Line != n+2 || string(r.Data) != texts[n] ||
			r.State == batch.Answered && r.Output != answerTo(r.Data).Output {
			t.Fatalf("result %d is %+v", n+1, r)
		}
		if r.State == batch.Pending && r.Failure != nil {
			retrying++
		}
		n++
		states[r.State]++
	}
	status, err := job.Status()
	must(t, err)
	want := batch.Counts{
		Rows: len(texts), Answered: states[batch.Answered], Skipped: states[batch.Skipped], Failed: states[batch.Failed],
		Pending: states[batch.Pending], Retrying: retrying, Duplicates: status.Duplicates,
	}
	if n != len(texts) || status.Counts != want {
		t.Fatalf("%d results have the counts %+v, and the status has %+v", n, want, status.Counts)
	}
	return status
}
