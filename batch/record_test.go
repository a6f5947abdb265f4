package batch_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/sluice/sluice/batch"
)

func TestACallIsOnRecordBeforeItLeaves(t *testing.T) {
	job, path := newJob(t, numbered(3000))
	reader, err := batch.OpenReadOnly(path)
	must(t, err)
	defer reader.Close()
	var mu sync.Mutex
	left := 0
	_, err = job.Run(t.Context(), func(ctx context.Context, c *batch.Call) (batch.Answer, error) {
		mu.Lock()
		defer mu.Unlock()
		left++
		if left%10 == 1 {
			if status, err := reader.Status(); err != nil || status.Sent < left {
				t.Errorf("call %d left with %d on record: %v", left, status.Sent, err)
			}
		}
		return echo(ctx, c)
	}, batch.Options{})
	must(t, err)
	if status, err := reader.Status(); err != nil || status.Sent != 3000 || status.Abandoned != 0 {
		t.Errorf("at the end the record has %+v, %v", status.Tally, err)
	}
}

func TestAJobWhoseFileIsDeletedStopsAndWritesItAgain(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can lock a job without its lock file")
	}
	texts, path := numbered(2000), filepath.Join(t.TempDir(), "job.db")
	job, err := batch.Open(path)
	must(t, err)
	must(t, job.Load(input("", texts)))
	progress, err := job.Run(t.Context(), func(ctx context.Context, c *batch.Call) (batch.Answer, error) {
		if c.Line == 10 {
			must(t, errors.Join(os.Remove(path), os.Remove(path+".lock")))
			if _, err := batch.Open(path); !errors.Is(err, batch.ErrRunning) {
				t.Errorf("a second run got %v", err)
			}
		}
		return echo(ctx, c)
	}, batch.Options{Concurrency: 1})
	if closeErr := job.Close(); !errors.As(err, new(*batch.MovedError)) || !errors.As(closeErr, new(*batch.MovedError)) {
		t.Fatalf("the run ended with %v, and closing with %v", err, closeErr)
	}
	job, err = batch.Open(path)
	must(t, err)
	defer job.Close()
	if status := audit(t, job, texts); status.Answered != progress.Sent || status.Pending == 0 {
		t.Errorf("%d calls were made, and the file has %+v", progress.Sent, status)
	}
}
