package engine

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func numbered(n int) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = fmt.Sprint("row ", i)
	}
	return texts
}

// newJob skips the rows that are empty.
func newJob(t *testing.T, texts []string) *Job {
	journal, err := Open(filepath.Join(t.TempDir(), "job.db"))
	must(t, err)
	t.Cleanup(func() { must(t, journal.Close()) })
	job, err := journal.LastJob()
	must(t, err)
	must(t, job.Load(Input{Rows: func(yield func(Row, error) bool) {
		for i, text := range texts {
			yield(Row{Line: i + 2, Data: []byte(text), Key: KeyOf([]byte(text)), Skip: text == ""}, nil)
		}
	}}))
	return job
}

func statusOf(t *testing.T, job *Job) Status {
	status, err := job.Status()
	must(t, err)
	return status
}

// grouped is an executor that puts up to size items into a call, and splits a call that holds "bad".
type grouped struct {
	size int
	mu   sync.Mutex
	sent []string
}

func (g *grouped) Take(ready []*Item, _ Activity) int {
	if ready[0].Hint == "alone" {
		return 1
	}
	return g.size
}

func (g *grouped) Do(_ context.Context, c *Call) ([]Outcome, error) {
	if err := c.Send(); err != nil {
		return nil, err
	}
	c.Bill(Receipt{Target: "there"})
	g.mu.Lock()
	defer g.mu.Unlock()
	spoiled := slices.ContainsFunc(c.Items, func(item *Item) bool { return string(item.Data) == "bad" })
	var outcomes []Outcome
	for _, item := range c.Items {
		g.sent = append(g.sent, string(item.Data))
		outcome := Outcome{Answered: true, Output: "answer to " + string(item.Data)}
		if spoiled {
			failure := &Failure{Cause: "bad", Permanent: true}
			outcome = Outcome{Failure: failure, Again: len(c.Items) > 1, Hint: "alone"}
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes, nil
}

func TestItemsShareACallAndFailAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		texts := append(numbered(1999), "bad")
		job := newJob(t, texts)
		progress, err := job.Execute(t.Context(), &grouped{size: 10}, Options{Selection: Selection{Shuffle: true}})
		must(t, err)
		if status := statusOf(t, job); status.Answered != 1999 || status.Failed != 1 || progress.Sent != 200+10 {
			t.Fatalf("%d calls left %+v", progress.Sent, status)
		}
		alone := 0
		for r, err := range job.Results() {
			must(t, err)
			if r.Shared == 1 && r.Target == "there" {
				alone++
			}
		}
		_, markErr := job.Mark(1)
		must(t, markErr)
		progress, err = job.Execute(t.Context(), &grouped{size: 1}, Options{})
		if err != nil || alone != 9 || progress.Sent != 1990 || statusOf(t, job).Answered != 1999 {
			t.Errorf("%d rows were answered alone, and asking the others again took %d calls: %v", alone, progress.Sent, err)
		}
	})
}

func TestALargerRandomSampleContainsASmallerOne(t *testing.T) {
	texts := numbered(1000)
	texts[3], texts[500] = "", texts[1]
	job := newJob(t, texts)
	sample := func(n int) (lines []int) {
		for item, err := range job.Pending(Selection{Sample: n, Random: true}) {
			must(t, err)
			lines = append(lines, item.Line)
		}
		return lines
	}
	small, large, all := sample(50), sample(600), sample(5000)
	if len(small) != 50 || !slices.Equal(small, large[:50]) || len(all) != 998 {
		t.Errorf("samples of 50, 600 and all have %d, %d and %d items", len(small), len(large), len(all))
	}
	if slices.Min(small) > 100 || slices.Max(small) < 900 || slices.IsSorted(small) {
		t.Errorf("the sample is not spread over the input: %v", small)
	}
}

// postponing is an executor whose one call has to wait for quota again.
type postponing struct {
	*testing.T
	job *Job
}

func (postponing) Take([]*Item, Activity) int { return 1 }

func (t postponing) Do(_ context.Context, c *Call) ([]Outcome, error) {
	must(t.T, c.Send())
	c.Postpone()
	time.Sleep(time.Second)
	status := statusOf(t.T, t.job)
	if progress, _ := t.job.Progress(); status.Sent != 1 || progress.Sent != 0 || progress.InFlight != 0 {
		t.Errorf("the record has %+v, and the progress %+v", status.Tally, progress.Tally)
	}
	tx, err := t.job.DB().Begin() // The second Send must need no commit.
	must(t.T, err)
	must(t.T, c.Send())
	return []Outcome{{Answered: true}}, tx.Rollback()
}

func TestAPostponedCallStaysOnRecordAndCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(t, numbered(1))
		progress, err := job.Execute(t.Context(), postponing{t, job}, Options{})
		must(t, err)
		want := Tally{Sent: 1, Answers: 1}
		if status := statusOf(t, job); status.Tally != want || progress.Tally != want {
			t.Errorf("the record has %+v, and the progress %+v", status.Tally, progress.Tally)
		}
	})
}

func TestProgressCountsTheRetriesThatAnEarlierRunHasLeftInABatch(t *testing.T) {
	job := newJob(t, numbered(1))
	submit := func(m *Remote) RemoteBatch {
		_, err := m.Ready()
		must(t, err)
		must(t, m.Add(1, "", 0))
		batch, err := m.Record("")
		must(t, err)
		return batch
	}
	settle := func(m *Remote, batch RemoteBatch, outcome Outcome) {
		calls, err := m.Calls(batch.ID, []int{0})
		must(t, err)
		m.Settle(calls[0], []Outcome{outcome}, Receipt{})
		must(t, m.Save())
	}
	first, err := job.Remote(t.Context(), Options{})
	must(t, err)
	settle(first, submit(first), Outcome{Failure: &Failure{Cause: "chance"}})
	batch := submit(first)
	first.Close()

	second, err := job.Remote(t.Context(), Options{})
	must(t, err)
	before := second.Progress().Retrying
	settle(second, batch, Outcome{Answered: true})
	if after := second.Close().Retrying; before != 1 || after != 0 {
		t.Errorf("%d rows are to be retried before the answer, and %d after it", before, after)
	}
}
