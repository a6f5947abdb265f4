package batch_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/batch"
)

// holdWriter keeps a job from saving until release is called.
func holdWriter(t *testing.T, job *batch.Job) (release func()) {
	tx, err := job.DB().Begin()
	must(t, err)
	return func() { must(t, tx.Rollback()) }
}

func TestProgressShowsWhatCannotBeSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rows, atOnce = 20, 4
		job, _ := newJob(t, numbered(rows))
		var calls atomic.Int64
		done := make(chan batch.Progress)
		go func() {
			progress, _ := job.Run(t.Context(), func(ctx context.Context, c *batch.Call) (batch.Answer, error) {
				calls.Add(1)
				return answerTo(c.Data), sleep(ctx, time.Second)
			}, batch.Options{Concurrency: atOnce})
			done <- progress
		}()
		time.Sleep(time.Second / 2)
		release := holdWriter(t, job)
		time.Sleep(10 * time.Second)
		p, _ := job.Progress()
		if p.Stall == nil || p.Stall.Unsaved != int(calls.Load()) || p.Sent != p.Answered || p.InFlight != 0 {
			t.Errorf("after %d calls the progress is %+v with %+v", calls.Load(), p, p.Stall)
		}
		release()
		if p := <-done; p.Stall != nil || p.Answered != rows {
			t.Errorf("in the end the progress is %+v", p)
		}
	})
}

func TestAJobWhoseFolderIsMovedOrDeletedLosesNothing(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let an open file's folder be moved")
	}
	for name, renamed := range map[string]bool{"renamed": true, "deleted": false} {
		t.Run(name, func(t *testing.T) {
			texts, folder := numbered(200), filepath.Join(t.TempDir(), "old")
			must(t, os.Mkdir(folder, 0o700))
			job, err := batch.Open(filepath.Join(folder, "job.db"))
			must(t, err)
			must(t, job.Load(input("", texts)))
			progress, _ := job.Run(t.Context(), func(ctx context.Context, c *batch.Call) (batch.Answer, error) {
				switch {
				case c.Line == 10 && renamed:
					must(t, os.Rename(folder, folder+"-new"))
					folder += "-new"
				case c.Line == 10:
					must(t, os.RemoveAll(folder))
				}
				return echo(ctx, c)
			}, batch.Options{Concurrency: 1})
			err = job.Close()
			moved, is := errors.AsType[*batch.MovedError](err)
			if !is || moved.WithFolder != renamed || err.Error() != moved.Error() {
				t.Fatalf("closing gave %v", err)
			}
			job, err = batch.Open(filepath.Join(folder, "job.db"))
			must(t, err)
			defer job.Close()
			if status := audit(t, job, texts); status.Answered != progress.Sent || status.Answered == 0 {
				t.Errorf("%d calls were made, and the file has %+v", progress.Sent, status)
			}
		})
	}
}
