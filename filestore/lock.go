package filestore

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"time"
)

// lock takes the system's lock on f, which ends with the process. It polls,
// because a blocked system call could not be given up when ctx ends.
func lock(ctx context.Context, f *os.File) error {
	// The lock is held for microseconds, and the shortest sleep is a millisecond.
	const spins, longestSleep = 32, 20 * time.Millisecond
	for try := 0; ; try++ {
		if locked, err := tryLock(f); locked || err != nil {
			return err
		}
		if try < spins {
			runtime.Gosched()
			continue
		}
		select {
		case <-time.After(min(time.Duration(try-spins+1)*100*time.Microsecond, longestSleep)):
		case <-ctx.Done():
			return fmt.Errorf("another process holds its lock, and may be suspended: %w", ctx.Err())
		}
	}
}
